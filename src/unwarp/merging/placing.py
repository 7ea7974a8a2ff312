"""Carry a clock's events along its chain of maps, and count what happens to them on the way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from unwarp.clock.epochs import signed
from unwarp.clock.placer import Placer
from unwarp.clock.segment import Placed
from unwarp.clock.widths import Gauge
from unwarp.finding import Diagnosis, Finding, Findings, Place, Remedy, Verdict
from unwarp.merging.landing import FAR, Landing
from unwarp.merging.network import CONTRADICTS, Network
from unwarp.merging.nodes import Link, Node
from unwarp.merging.warps import Warp
from unwarp.model import COUNTS_KEY, PLACED, Batch, Ints, Request, Retiming, Stream, Trace, later
from unwarp.time import OPEN_EARLY, SECOND, format_duration

_HELD = Diagnosis(
    "moved-events/held",
    Verdict.UNEXPLAINED,
    "Some events were moved later to keep their stream in order.",
    "Their counter goes on, but the map goes back, as it does where the reference clock was "
    "stepped back. Each has the time of the latest event before it.",
    "Their bounds still hold the mapped time. Durations among them are lost; `unwarp fix` on the "
    "reference trace, or CLOCK_MONOTONIC_RAW, avoids the step.",
    (Remedy.FIX,),
)
_OUTLIVED = Diagnosis(
    "causality/outlived",
    Verdict.FAULT,
    "Some retimed events do not fit the times at which they were recorded.",
    "Each lands after its own record, by more than a scheduled event does.",
    "Check --hz, --bits and the samples. An event must be recorded within half a lap.",
)
_AHEAD = Diagnosis(
    "moved-events/ahead",
    Verdict.BENIGN,
    "Some retimed events happened after they were recorded.",
    "So do those that are scheduled, or whose counter is read after the tracer's clock. Checked: "
    "the lead is too short to come from a wrong lap or rate.",
    "They are at the time that their counter gives.",
)


@dataclass
class Tally:
    """What was done to one stream."""

    events: int = 0
    outside: int = 0  # of the span of the evidence
    reordered: int = 0  # earlier than an event before them
    latest_ns: int = OPEN_EARLY
    findings: Findings = field(default_factory=Findings)
    gauge: Gauge = field(default_factory=Gauge)

    def count_order(self, times_ns: Ints) -> None:
        latest_ns = np.maximum.accumulate(np.maximum(times_ns, self.latest_ns))
        self.reordered += int((times_ns < latest_ns).sum())
        self.latest_ns = int(latest_ns[-1])

    def note(self, diagnosis: Diagnosis, batch: Batch, sizes_ns: Ints, verb: str) -> None:
        """Record the events whose size is above 0."""

        def place(row: np.intp) -> Place:
            event, size_ns = batch.events[row], int(sizes_ns[row])
            file = batch.streams[0].files[batch.packets["file"][event["packet"]]]
            detail = f"It is {verb} by {format_duration(size_ns)}."
            return Place(str(file), int(event["offset"]), size_ns, int(event["time_ns"]), detail)

        if len(rows := np.flatnonzero(sizes_ns > 0)):
            self.findings.add(diagnosis.at_many(map(place, rows), len(rows), int(sizes_ns.max())))


class _Chain:
    """The placers of one sequence of a clock's events. `preview` yields their readings afresh."""

    def __init__(
        self, links: Sequence[Link], preview: Callable[[], Iterator[Ints]], start_ns: int | None
    ) -> None:
        def reaching(hop: int) -> Iterator[Ints]:
            earlier = _Chain(links[:hop], preview, start_ns) if hop else None
            for each in filter(len, preview()):
                yield (earlier.place(each).time_ns if earlier else each) + links[hop].before_ns

        self._links, self.placers = links, list[Placer]()
        for hop, link in enumerate(links):
            first_ns = None if hop or start_ns is None else start_ns - link.after_ns
            self.placers.append(link.clock_map.placer(reaching(hop), first_ns))
        self.first_step_ns = np.empty(0, np.int64)  # what the first map last gave
        self.steps: list[Ints | Placed] = []  # what each map was last given

    def place(self, given: Ints | Placed, near_ns: Ints | None = None) -> Placed:
        """`near_ns` holds rough times on the first parent's clock, which decide laps and runs."""
        self.steps = []
        for link, placer in zip(self._links, self.placers, strict=True):
            self.steps.append(given)
            if isinstance(given, Placed):
                given = placer.place_bounded(_later(given, link.before_ns))
            else:
                rough_ns = None if near_ns is None else near_ns - link.after_ns
                given = placer.place(given + link.before_ns, rough_ns)
            if placer is self.placers[0]:
                self.first_step_ns = given.time_ns
            given = _later(given, link.after_ns)
        assert isinstance(given, Placed)
        return given


def _later(placed: Placed, by_ns: int) -> Placed:
    return Placed(*(later(column, by_ns) for column in placed)) if by_ns else placed


class _Holder:
    """Holds back time that the map reverses. Once the counter itself is out of order, it stops."""

    def __init__(self, bits: int) -> None:
        self._bits, self._reading, self._latest_ns, self._is_over = bits, 0, OPEN_EARLY, False

    def __call__(self, readings: Ints, times_ns: Ints) -> Ints:
        if self._is_over:
            return times_ns
        previous_ns = np.append(self._latest_ns, times_ns[:-1])
        held = times_ns
        if (times_ns < previous_ns).any():
            steps = signed(np.diff(readings, prepend=self._reading), self._bits)
            disordered = np.flatnonzero((times_ns < previous_ns) & (steps < 0))
            end = int(disordered[0]) if len(disordered) else len(times_ns)
            self._is_over, held = bool(len(disordered)), times_ns.copy()
            held[:end] = np.maximum.accumulate(np.maximum(times_ns[:end], self._latest_ns))
        self._reading, self._latest_ns = int(readings[-1]), int(held[-1])
        return held


class Placing(Retiming):
    """Places one clock's streams. The tallies are those of each stream's last whole reading."""

    gives_bounds = True

    def __init__(
        self, node: Node, network: Network | None = None, warp: Warp | None = None
    ) -> None:
        self.node, self._network, self._warp = node, network, warp
        names = [node.name, *(link.parent.name for link in node.chain())][:-1]
        #: The first clock on its way that the network places, and how many hops lead there.
        self._member = next(
            (
                (name, hops)
                for hops, name in enumerate(names)
                if network and name in network.numbers
            ),
            None,
        )
        self.tallies: dict[Stream, Tally] = {}

    def traces(self, timeline: str) -> list[Trace]:
        """Return the clock's traces on the reference's timeline."""
        retiming = self if self.node.link else None
        traces = [trace.retimed(retiming, timeline=timeline) for trace in self.node.traces]
        for link in list(self.node.chain())[-1:]:  # the times now have the reference's unit
            unit = link.parent.traces[0].environment.get(COUNTS_KEY)
            for trace in traces:
                marked = {**trace.environment, COUNTS_KEY: unit}
                trace.environment = {k: v for k, v in marked.items() if v is not None}
        return traces

    def rests_ns(self) -> dict[str, int]:
        """Return, for each trace that is moved, for how long after a stamp its clock shows it."""
        if self.node.is_device and self.node.link:
            return {
                trace.name: int(self.node.tick * SECOND / self.node.hz)
                for trace in self.node.traces
            }
        ticks_ns = sorted(self._ticks_ns.items() if self.node.link else (), key=lambda it: it[1])
        return {stream.trace_name: tick_ns - 1 for stream, tick_ns in ticks_ns}

    def findings(self) -> list[Finding]:
        return [each for tally in self.tallies.values() for each in tally.findings.worst_first()]

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        node, tally, chain = self.node, Tally(), None
        links, hold = list(node.chain()), _Holder(node.limits.bits)
        edges, rough_ns = _Chain(links, lambda: iter(()), None), None
        tick_ns, landing, far = self._ticks_ns.get(stream, 1), Landing(links[0]), Tally()

        def preview() -> Iterator[Ints]:
            return map(node.readings, stream.batches(Request()))

        for batch in stream.batches(request):
            if len(batch):
                recorded_ns = batch.events["time_ns"].copy()
                if chain is None:
                    start_ns = int(recorded_ns[0]) if node.is_retimed else node.start_ns
                    chain = _Chain(links, preview, start_ns)
                    if node.rough_ns and chain.placers[0].has_choices:
                        rough_ns = node.rough_ns()
                near_ns = next(rough_ns) if rough_ns else None
                near_ns = recorded_ns if node.is_retimed else near_ns
                placed = self._place_events(batch, chain, tick_ns, near_ns, hold, tally)
                if node.is_device:
                    landing.see(node.readings(batch), chain.first_step_ns)
                    if chain.placers[0].outside:
                        far.note(FAR, batch, landing.far_ns(chain.first_step_ns), "outside it")
                if node.is_retimed:
                    leads_ns = self._leads_ns(placed, recorded_ns)
                    is_wrong = leads_ns > landing.longest_lead_ns
                    tally.note(_OUTLIVED, batch, leads_ns * is_wrong, "off")
                    tally.note(_AHEAD, batch, leads_ns * ~is_wrong, "ahead")
                    batch.events["ticks"] = recorded_ns - node.origins_ns[stream.trace_name]
            yield batch if node.is_device else self._with_placed_packets(batch, edges, tick_ns)
        if chain:
            tally.events, tally.outside = chain.placers[0].events, chain.placers[0].outside
            fault = node.is_device and landing.fault(str(stream.files[0]))
            tally.findings.extend([fault] if fault else far.findings.worst_first())
            for placer in chain.placers:
                tally.findings.extend(placer.findings(str(stream.files[0])))
        self.tallies[stream] = tally

    def _place_events(
        self,
        batch: Batch,
        chain: _Chain,
        tick_ns: int,
        near_ns: Ints | None,
        hold: _Holder,
        tally: Tally,
    ) -> Placed:
        """Change the events' times and bounds, and return what the maps alone gave."""
        node, events, readings = self.node, batch.events, self.node.readings(batch)
        given: Ints | Placed = readings
        if not node.is_device and (tick_ns > 1 or (events["flags"] & PLACED).any()):
            rest_ns = (events["flags"] & PLACED == 0) * (tick_ns - 1)
            latest_ns = later(events["latest_ns"], rest_ns)
            given = Placed(readings + rest_ns // 2, events["earliest_ns"], latest_ns)
        elif node.tick > 1:
            given = Placed(readings + (node.tick - 1) // 2, readings, readings + node.tick - 1)
        placed = chain.place(given, near_ns)
        time_ns, earliest_ns, latest_ns = self._estimate(placed.time_ns), *placed[1:]
        crossed_ns = None
        if self._network and self._network.sides and self._member:
            name, own = self._member[0], chain.steps[self._member[1]]
            own = own if isinstance(own, Placed) else Placed(own, own, own)
            early_ns, late_ns = self._network.bounds(name, own, placed.time_ns)
            early_ns, late_ns = np.maximum(early_ns, earliest_ns), np.minimum(late_ns, latest_ns)
            crossed_ns = (early_ns - late_ns) * (early_ns > late_ns)
            earliest_ns = np.where(crossed_ns, np.minimum(earliest_ns, late_ns), early_ns)
            latest_ns = np.where(crossed_ns, np.maximum(latest_ns, early_ns), late_ns)
        # Rows that rough times put in their laps need no order, and their readings show none.
        in_any_order = near_ns is not None and node.limits.bits < 64
        events["time_ns"] = held_ns = time_ns if in_any_order else hold(readings, time_ns)
        events["earliest_ns"] = np.minimum(earliest_ns, held_ns)
        events["latest_ns"] = np.maximum(latest_ns, held_ns)
        events["flags"] |= PLACED
        tally.count_order(held_ns)
        tally.gauge.add(Placed(held_ns, events["earliest_ns"], events["latest_ns"]))
        if crossed_ns is not None:
            tally.note(CONTRADICTS, batch, crossed_ns, "between two paths that miss each other")
        if held_ns is not time_ns:
            tally.note(_HELD, batch, held_ns - time_ns, "moved")
        return placed

    def _estimate(self, tree_ns: Ints) -> Ints:
        """Return the joint estimate, given that of the clock's own chain."""
        if self._network and self._member:
            tree_ns = self._network.estimate(self._member[0], tree_ns)
        return self._warp.apply(tree_ns) if self._warp else tree_ns

    @cached_property
    def _ticks_ns(self) -> dict[Stream, int]:
        is_kept = self.node.link and self.node.link.is_apart  # not even moved to a tick's middle
        return {} if self.node.is_device or is_kept else self.node.ticks_ns()

    def _leads_ns(self, placed: Placed, recorded_ns: Ints) -> Ints:
        """Only a record on the reference clock can be compared."""
        node = self.node
        if not node.link or node.link.parent.link:
            return np.zeros_like(recorded_ns)
        return (placed.time_ns - recorded_ns) * (placed.earliest_ns > recorded_ns)

    def _with_placed_packets(self, batch: Batch, chain: _Chain, tick_ns: int) -> Batch:
        packets = batch.packets.copy()
        for edge in ("begin", "end"):
            if (has_edge := packets[f"{edge}_bits"] > 0).any():
                middles_ns = packets[f"{edge}_ns"][has_edge] + (tick_ns - 1) // 2
                packets[f"{edge}_ns"][has_edge] = self._estimate(chain.place(middles_ns).time_ns)
        return replace(batch, packets=packets)
