"""Link every clock to the reference, directly or through others.

A clock with stated evidence goes where that evidence points. Every two clocks with matched events
get a link too. Each clock's chain with the narrowest bounds makes a tree, which gives its map,
laps and cuts. The other links are its spares, for `network.py`.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from fractions import Fraction

import numpy as np

from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.fit import fit
from unwarp.clock.limits import Limits
from unwarp.clock.map import ClockMap
from unwarp.clock.overview import quick_trip_ns
from unwarp.clock.summary import figures
from unwarp.clock.usual import as_stamped
from unwarp.errors import UnwarpError
from unwarp.merging.nodes import Link, Node
from unwarp.model import Ints
from unwarp.rules import Joined, Pairs
from unwarp.rules.spool import grouped
from unwarp.rules.ties import is_usual
from unwarp.threads import map_in_order
from unwarp.time import OPEN_EARLY, OPEN_LATE

_OPEN_WIDTH_NS = 1e15  # worse than any bounded link, yet a short open chain beats a long one
_GUIDED_WIDTH_NS = 1e12  # better than that, if usual pairs guide its estimate
_PROBES = 1000

#: For a clock and another that could be its parent, the messages between them.
Messages = Mapping[tuple[Node, Node], Evidence]


def node_numbers(pairs: Pairs, nodes: Sequence[Node]) -> tuple[Ints, Ints]:
    """Return the position in `nodes` of each pair's first event, and of its second."""
    numbers = {trace.name: at for at, node in enumerate(nodes) for trace in node.traces}
    of_stream = np.array([numbers[stream.trace_name] for stream in pairs.clocks.streams])
    return of_stream.take(pairs.first["stream"]), of_stream.take(pairs.second["stream"])


def _crossings(link: Joined, nodes: Sequence[Node]) -> Iterator[tuple[Node, Node, Ints]]:
    """Yield two clocks, and of the pairs between them both ends' outer bounds and ticks."""
    routes = defaultdict(list)
    for pairs in link.evidence():
        (senders, receivers), sent, received = node_numbers(pairs, nodes), pairs.first, pairs.second
        ticks = (end["ticks"].view(np.int64) for end in (sent, received))
        table = np.array([sent["earliest_ns"], received["latest_ns"], *ticks])
        is_closed = (table[0] != OPEN_EARLY) & (table[1] != OPEN_LATE)
        for route, chosen in grouped(senders * len(nodes) + receivers):
            routes[divmod(route, len(nodes))].append(table.take(chosen[is_closed[chosen]], 1))
    for sender, receiver in sorted(routes):
        if sender != receiver:
            yield nodes[sender], nodes[receiver], np.hstack(routes.pop((sender, receiver)))


def messages_in(links: Sequence[Joined], nodes: Sequence[Node], placed: Sequence[Node]) -> Messages:
    """Return pairs as evidence. A device can be a parent once it is `placed` on the reference."""
    parts = defaultdict(list)
    for link in links:
        for sender, receiver, (left_ns, came_ns, left_ticks, came_ticks) in _crossings(link, nodes):
            for child, ticks, own_ns, parent, times_ns in (
                (receiver, came_ticks + (receiver.tick - 1), came_ns, sender, left_ns),
                (sender, left_ticks, left_ns, receiver, came_ns),
            ):
                if not len(ticks) or (parent.is_device and parent not in placed):
                    continue
                ends = times_ns, ticks if child.is_device else own_ns
                rows = Evidence.messages(
                    child is receiver, *ends[:: 1 if child is receiver else -1]
                )
                rows = rows.usually() if is_usual(link.rule) else rows
                parts[child, nodes[0] if parent in placed else parent].append(rows)
    wholes = {key: Evidence.combined(each) for key, each in parts.items()}
    return {
        (child, parent): replace(
            rows, row=np.arange(1, len(rows) + 1), source=f"pairs of {parent.name} and {child.name}"
        )
        for (child, parent), rows in wholes.items()
        if (rows.kind != Kind.USUAL).any()
    }


def reaches(node: Node, reference: Node) -> bool:
    seen = set()
    while node.link and node not in seen:
        seen.add(node)
        node = node.link.parent
    return node is reference


class Linker:
    """Fits each link once, however often the tree is made."""

    def __init__(self, nodes: Sequence[Node], executor: Executor | None) -> None:
        self._nodes, self._executor = nodes, executor
        self._messages: Messages = {}
        self._fitted: dict[tuple[Node, Node], Link] = {}
        self._probes: dict[Node, Ints] = {}

    def link(self, messages: Messages) -> None:
        """Give a link to each clock that has none yet, if the evidence has one."""
        self._messages, stated = messages, {}
        for node in self._nodes:
            if node.stated and not node.link:
                parent, evidence = node.stated
                more = [messages[node, parent]] if (node, parent) in messages else []
                stated[node, parent] = Evidence.combined([evidence, *more]) if more else evidence
        for (node, _), link in self._fit(stated).items():
            node.link = replace(link, is_stated=True)
        talk = defaultdict[Node, list[Ints]](list)
        for (child, _), rows in messages.items():
            talk[child] += [] if child.is_device else [rows.ticks]
        for child, parts in talk.items():
            times = np.concatenate([np.empty(0, np.int64), *parts])
            self._probes[child] = np.sort(times[:: len(times) // _PROBES + 1])
        self._grow(())

    def relink(self, refuted: Collection[frozenset[Node]]) -> None:
        """Link the hosts again, without the links between some pairs of them."""
        for node in self._nodes:
            if node.link and not (node.link.is_stated or node.is_device):
                node.link = None
        self._grow(refuted)

    def _grow(self, refuted: Collection[frozenset[Node]]) -> None:
        nodes, children, heirs = self._nodes, defaultdict(list), defaultdict(list)
        for child, parent in self._messages:
            if child is not nodes[0] and frozenset((child, parent)) not in refuted:
                children[parent].append(child)
        for node in nodes:
            if node.link:
                heirs[node.link.parent].append(node)
        # A link is fitted towards the clock that is fewer hops from the reference.
        ranks, wanted = {nodes[0]: 0}, []
        for parent in (queue := [nodes[0]]):
            for child in (*heirs[parent], *(each for each in children[parent] if not each.link)):
                if child not in ranks:
                    ranks[child] = len(ranks)
                    queue.append(child)
        for parent in queue:
            for child in children[parent]:
                is_new = not child.link or not (child.is_device or parent is child.link.parent)
                if is_new and (child.is_device or ranks.get(child, -1) > ranks[parent]):
                    wanted.append((child, parent))
        self._fetch(wanted)

        offers: list[tuple[float, int, Node, Node]] = []
        joined, order = [(nodes[0], 0.0)], {key: at for at, key in enumerate(self._messages)}
        while joined or offers:
            if joined:
                parent, width_ns = joined.pop()
                joined += [(each, 0.0) for each in heirs[parent]]
                for child in (each for each in children[parent] if not each.link):
                    total_ns = width_ns + self._width_ns(child, parent)
                    heapq.heappush(offers, (total_ns, order[child, parent], child, parent))
            else:
                width_ns, _, child, parent = heapq.heappop(offers)
                if not child.link:
                    self._fetch([(child, parent)])
                    child.link = self._fitted[child, parent]
                    joined.append((child, width_ns))
        taken = {frozenset((node, node.link.parent)) for node in nodes if node.link} | {*refuted}
        for node in nodes:
            node.spares = []
        for key, link in self._fitted.items():
            if frozenset(key) not in taken and not key[0].is_device:
                key[0].spares.append(link)
                taken.add(frozenset(key))

    def _fetch(self, keys: Sequence[tuple[Node, Node]]) -> None:
        self._fitted |= self._fit({k: self._messages[k] for k in keys if k not in self._fitted})

    def _fit(self, evidence: Messages) -> dict[tuple[Node, Node], Link]:
        """A daemon on either side changes the rate between them."""
        tasks = []
        for (node, parent), rows in evidence.items():
            no_daemon = node.limits.no_daemon or not (node.is_steered or parent.is_steered)
            tasks.append((rows, replace(node.limits, no_daemon=no_daemon), node.hz))
        maps = map_in_order(_fit, tasks, self._executor, len(tasks))
        links = {}
        for (key, rows), each in zip(evidence.items(), maps, strict=True):
            streams = (node.traces[0].streams[0] for node in key if node.traces)
            are_dated = [s.has_ties and bool(s.clock and s.clock.absolute) for s in streams]
            each = as_stamped(each, rows) if are_dated == [True, True] else each
            links[key] = Link(key[1], each, is_stated=False)
        return links

    def _width_ns(self, child: Node, parent: Node) -> float:
        """Return a typical width, wherever a host talked, so that a brief link scores ill."""
        back = (child, parent) not in self._fitted and self._fitted.get((parent, child))
        if back and not back.clock_map.findings and child.limits == parent.limits:
            return _mean_width_ns(back, self._probes[child], self._messages[child, parent])
        self._fetch([(child, parent)])
        link = self._fitted[child, parent]
        if child.is_device:
            return float(figures(link.clock_map)["median_width_ns"] or _OPEN_WIDTH_NS)
        return _mean_width_ns(link, self._probes[child])


def _fit(task: tuple[Evidence, Limits, Fraction]) -> ClockMap:
    return fit(*task)


def _mean_width_ns(link: Link, readings: Ints, turned: Evidence | None = None) -> float:
    """`turned` takes the readings to the other clock, for a link that was fitted the other way."""
    if turned:
        order = np.argsort(turned.ticks)
        near = order[np.searchsorted(turned.ticks[order], readings).clip(max=len(order) - 1)]
        readings = readings + (turned.host_ns - turned.ticks)[near]
    placed = link.clock_map.apply(readings)
    is_open = (placed.earliest_ns == OPEN_EARLY) | (placed.latest_ns == OPEN_LATE)
    open_ns = _OPEN_WIDTH_NS
    if "usual" in link.clock_map.rows:
        open_ns = min(open_ns, _GUIDED_WIDTH_NS + quick_trip_ns(link.clock_map.evidence))
    return float(np.where(is_open, open_ns, placed.latest_ns - placed.earliest_ns).mean())


def unlinked_error(strays: Sequence[Node], reference: Node, links: Sequence[Joined]) -> UnwarpError:
    """Name the clocks that have no path to the reference, and the evidence that would give one."""
    advice = []
    if firsts := {link: next(iter(link)) for link in links if not is_usual(link.rule)}:
        tallies = (
            f"'{link.rule}' has {len(link):,} pairs and {pairs.ambiguous:,} ambiguous"
            for link, pairs in firsts.items()
        )
        advice.append(f"No matched pair leads there: {'; '.join(tallies)}.")
        advice += [remark for pairs in firsts.values() for remark in pairs.remarks]
    if any(node.is_device for node in strays):
        advice.append(
            "A device is joined by reads of its counter (--samples), by the times at which its "
            "rows arrived (--arrival-column), or by events that must precede or follow its own "
            "(--match 'submit < start < complete by id')."
        )
    if not all(node.is_device for node in strays):
        advice.append(
            "A host is joined by messages to and from one that has a path (--match tcp, or "
            "--match 'send < receive by id'). If it counts the same clock, say --same-clock PATH."
        )
    names = ", ".join(node.name for node in strays)
    cause = f"nothing relates the clock of {names} to that of {reference.name}"
    return UnwarpError(None, cause, "\n  ".join(advice))
