"""Link every clock to the reference, directly or through others.

A clock with stated evidence goes where that evidence points. The others are linked by their
matched events, each along the chain whose bounds are narrowest.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from unwarp.clock.evidence import Evidence
from unwarp.clock.fit import fit
from unwarp.clock.summary import figures
from unwarp.errors import UnwarpError
from unwarp.merging.nodes import Link, Node
from unwarp.model import Ints
from unwarp.rules import Pairs
from unwarp.time import OPEN_EARLY, OPEN_LATE

_OPEN_WIDTH_NS = 1e15  # worse than any bounded link, yet a short open chain beats a long one
_PROBES = 1000

#: For a clock and another that could be its parent, the messages between them.
Messages = Mapping[tuple[Node, Node], Evidence]


def node_numbers(pairs: Pairs, nodes: Sequence[Node]) -> tuple[Ints, Ints]:
    """Return the position in `nodes` of each pair's first event, and of its second."""
    numbers = {trace.name: at for at, node in enumerate(nodes) for trace in node.traces}
    of_stream = np.array([numbers[stream.trace_name] for stream in pairs.clocks.streams])
    return of_stream[pairs.first["stream"]], of_stream[pairs.second["stream"]]


def messages_in(links: Sequence[Pairs], nodes: Sequence[Node], placed: Sequence[Node]) -> Messages:
    """Return pairs as evidence. A device can be a parent once it is `placed` on the reference."""
    parts = defaultdict(list)
    for pairs in links:
        senders, receivers = node_numbers(pairs, nodes)
        routes = senders * len(nodes) + receivers
        for route in np.unique(routes).tolist():
            sender, receiver = (nodes[at] for at in divmod(route, len(nodes)))
            sent, received = pairs.first[routes == route], pairs.second[routes == route]
            left_ns, came_ns = sent["earliest_ns"], received["latest_ns"]
            for child, own, own_ns, parent, times_ns in (
                (receiver, received, came_ns, sender, left_ns),
                (sender, sent, left_ns, receiver, came_ns),
            ):
                if child is parent or (parent.is_device and parent not in placed):
                    continue
                ends = times_ns, own["ticks"] if child.is_device else own_ns
                rows = Evidence.messages(
                    child is receiver, *ends[:: 1 if child is receiver else -1]
                )
                rows = rows[(left_ns != OPEN_EARLY) & (came_ns != OPEN_LATE)]
                if len(rows):
                    parts[child, nodes[0] if parent in placed else parent].append(rows)
    wholes = {key: Evidence.combined(each) for key, each in parts.items()}
    return {
        (child, parent): replace(
            rows, row=np.arange(1, len(rows) + 1), source=f"pairs of {parent.name} and {child.name}"
        )
        for (child, parent), rows in wholes.items()
    }


def reaches(node: Node, reference: Node) -> bool:
    seen = []
    while node.link and node not in seen:
        seen.append(node)
        node = node.link.parent
    return node is reference


def link(nodes: Sequence[Node], messages: Messages) -> None:
    """Give a link to each clock for which the evidence has one."""
    for node in nodes:
        if node.stated and not node.link:
            parent, evidence = node.stated
            more = [messages[node, parent]] if (node, parent) in messages else []
            rows = Evidence.combined([evidence, *more]) if more else evidence
            node.link = _fit(rows, node, parent)
    offers: dict[tuple[Node, Node], tuple[float, Link]] = {}
    widths_ns: dict[Node, float] = defaultdict(float)
    while True:
        usable = [
            (child, parent)
            for child, parent in messages
            if not child.link and child is not nodes[0] and reaches(parent, nodes[0])
        ]
        if not usable:
            break
        for child, parent in usable:
            if (child, parent) not in offers:
                offer = _fit(messages[child, parent], child, parent)
                width_ns = widths_ns[parent] + _width_ns(offer, child, messages)
                offers[child, parent] = width_ns, offer
        child, parent = min(usable, key=lambda key: offers[key][0])
        widths_ns[child], child.link = offers[child, parent]
    for (child, _), (_, offer) in offers.items():
        child.spares += [] if offer is child.link else [offer]


def _fit(evidence: Evidence, node: Node, parent: Node) -> Link:
    """A daemon on either side changes the rate between them."""
    no_daemon = node.limits.no_daemon or not (node.is_steered or parent.is_steered)
    return Link(parent, fit(evidence, replace(node.limits, no_daemon=no_daemon), node.hz))


def _width_ns(offer: Link, child: Node, messages: Messages) -> float:
    """Return a typical width. A host's is taken wherever it talked, so a brief link scores ill."""
    if child.is_device:
        return float(figures(offer.clock_map)["median_width_ns"] or _OPEN_WIDTH_NS)
    times = np.concatenate([rows.ticks for key, rows in messages.items() if key[0] is child])
    placed = offer.clock_map.apply(np.sort(times[:: len(times) // _PROBES + 1]))
    is_open = (placed.earliest_ns == OPEN_EARLY) | (placed.latest_ns == OPEN_LATE)
    return float(np.where(is_open, _OPEN_WIDTH_NS, placed.latest_ns - placed.earliest_ns).mean())


def unlinked_error(strays: Sequence[Node], reference: Node, links: Sequence[Pairs]) -> UnwarpError:
    """Name the clocks that have no path to the reference, and the evidence that would give one."""
    advice = []
    if links:
        tallies = (f"'{p.rule}' has {len(p):,} pairs and {p.ambiguous:,} ambiguous" for p in links)
        advice.append(f"No matched pair leads there: {'; '.join(tallies)}.")
        advice += [remark for pairs in links for remark in pairs.remarks]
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
