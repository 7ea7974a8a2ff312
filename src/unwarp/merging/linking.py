"""Link every clock to the reference, directly or through others.

A clock with stated evidence goes where that evidence points. The others are linked by their
matched events, each along the chain whose bounds are narrowest.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from unwarp.clock.diagnoses import STEP, WRONG_RATE
from unwarp.clock.evidence import Evidence
from unwarp.clock.fit import fit
from unwarp.clock.limits import Limits
from unwarp.clock.map import ClockMap
from unwarp.clock.summary import figures
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Place, Verdict
from unwarp.merging.nodes import Link, Node
from unwarp.model import Ints
from unwarp.rules import Pairs
from unwarp.time import OPEN_EARLY, OPEN_LATE

_OPEN_WIDTH_NS = 1e15  # worse than any bounded link, yet a short open chain beats a long one
_PROBES = 1000
#: On each of two hosts, the kernel lets a daemon correct the rate by 500 ppm and slew by 500 more.
_SLEWED_PPM = 2000.0

_SLEWED = Diagnosis(
    "clock-rate/slewed",
    Verdict.BENIGN,
    "A host's clock changes its rate as it does when a time daemon slews it.",
    "No free-running crystal fits the evidence. Checked: one whose rate may jump within "
    f"{_SLEWED_PPM:,.0f} ppm does, with no step. The bounds rest on that limit instead.",
    "Bounds are wider between messages. If a clock may have been stepped there, as when a virtual "
    "machine is paused, state --max-rate-change: the map is then cut instead.",
)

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
            node.link = Link(parent, _fit(rows, node))
    offers: dict[tuple[Node, Node], tuple[float, Link]] = {}
    widths_ns: dict[Node, float] = defaultdict(float)
    while True:
        usable = [
            (child, parent)
            for child, parent in messages
            if not child.link and child is not nodes[0] and reaches(parent, nodes[0])
        ]
        if not usable:
            return
        for child, parent in usable:
            if (child, parent) not in offers:
                offer = Link(parent, _fit(messages[child, parent], child))
                width_ns = widths_ns[parent] + _width_ns(offer, child, messages)
                offers[child, parent] = width_ns, offer
        child, parent = min(usable, key=lambda key: offers[key][0])
        widths_ns[child], child.link = offers[child, parent]


def _fit(evidence: Evidence, node: Node) -> ClockMap:
    """Unless its rate's limits were stated, a host that is no free crystal may be slewed."""
    limits = node.limits
    rates = {(own.max_rate_error_ppm, own.max_rate_change_ppb_s) for own in (limits, Limits())}
    if node.is_device or len(rates) > 1:
        return fit(evidence, limits, node.hz)
    freer = replace(limits, max_rate_error_ppm=_SLEWED_PPM, max_rate_change_ppb_s=None)
    if (evidence.before_ns == OPEN_EARLY).all() or (evidence.after_ns == OPEN_LATE).all():
        return fit(evidence, freer, node.hz)  # one-way evidence could never show a slew
    crystal = fit(evidence, limits, node.hz)
    if not (breaches := _breaches(crystal)):
        return crystal
    slewed = fit(evidence, freer, node.hz)
    if _breaches(slewed) or slewed.rejected_rows > crystal.rejected_rows:
        return crystal
    places = [replace(place, magnitude_ns=None, detail="") for place in breaches]
    return replace(slewed, findings=(*slewed.findings, _SLEWED.at_many(places, len(places), None)))


def _breaches(clock_map: ClockMap) -> list[Place]:
    """Return where the evidence proves a limit on the rate false."""
    ids = STEP.id, WRONG_RATE.id
    return [place for each in clock_map.findings if each.id in ids for place in each.places]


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
