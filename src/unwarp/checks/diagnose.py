"""Run every check on some traces, and say what each stream needs."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from unwarp import progress
from unwarp.checks import narrow
from unwarp.checks.clocks import disagreements
from unwarp.checks.concert import Member, in_concert
from unwarp.checks.falls import Counter, judge_falls
from unwarp.checks.loss import check_losses, in_sequence
from unwarp.checks.order import Order, judge_order
from unwarp.checks.packets import PacketCheck, plainly_sound
from unwarp.checks.survey import Survey, stamp_sizes, survey
from unwarp.checks.times import Shift, Times
from unwarp.finding import Finding, Findings
from unwarp.model import Records, Stream, Trace
from unwarp.threads import map_in_order

_PART_BYTES = 32 << 20
_AHEAD_ON_EXECUTOR = 256


@dataclass
class StreamDiagnosis:
    """What is wrong with one stream, and what would put its times right."""

    stream: Stream
    survey: Survey
    findings: Findings
    shifts: list[Shift] = field(default_factory=list)
    order: Order = field(default_factory=Order)


@dataclass(frozen=True)
class Report:
    """The answer to "can I trust these timestamps?"."""

    events: int
    first_ns: int | None  # the earliest event's time; None without a clock
    last_ns: int | None
    findings: list[Finding]  # worst first

    @property
    def discarded_events(self) -> int:
        return sum(finding.lost for finding in self.findings if finding.code == "lost-events")

    @property
    def discarded_packets(self) -> int:
        return sum(finding.lost for finding in self.findings if finding.code == "lost-packets")

    @property
    def ok(self) -> bool:
        """Whether nothing is worse than `benign` or `loss`."""
        return not any(finding.verdict.is_bad for finding in self.findings)

    def with_findings(self, more: Sequence[Finding]) -> "Report":
        return replace(self, findings=Findings([*self.findings, *more]).worst_first())


def surveys_of(streams: Sequence[Stream], executor: Executor | None) -> list[Survey]:
    """Return the survey of each stream, made in parts."""
    parts = [(i, part) for i, stream in enumerate(streams) for part in stream.split(_PART_BYTES)]
    task = progress.Task("checking", sum(part.size_bytes for _, part in parts))
    ahead = _AHEAD_ON_EXECUTOR if executor else None
    results = map_in_order(survey, (part for _, part in parts), executor, ahead)
    surveys: dict[int, Survey] = {}
    for (i, part), result in zip(parts, results, strict=True):
        if surveys.setdefault(i, result) is not result:
            surveys[i].join(result)
        task.advance(part.size_bytes)
    return list(surveys.values())


def _times(result: StreamDiagnosis) -> Times:
    state = result.survey.state
    return Times(result.stream, int(state["first_ticks"]), int(state["first_ns"]))


def _look_at_narrow_stamps(result: StreamDiagnosis, counter: Counter | None) -> narrow.Narrow:
    found, sizes, state = narrow.Narrow(), stamp_sizes(result.stream), result.survey.state
    bits = min(sizes, default=64)
    if bits > 62:
        return found
    times, (packets, tallies) = _times(result), result.survey.tables()
    anchored = 64 in sizes or bool((packets["end_bits"] == 64).any())
    wraps = int(state["first_ticks"]) >> bits != int(state["previous_ticks"]) >> bits
    suspect = result.survey.steps_back or state["near_wraps"] or tallies["late"].any()
    seeded = bool((packets["begin_bits"] == 64).all())  # else the survey misses some steps
    if (suspect or (wraps and not anchored)) and (state["long_steps"] or not seeded):
        narrow.undo_false_wraps(times, packets, found)
    if wraps and not anchored:
        narrow.undo_early_wraps(
            times, bits, float(counter.period(times)) if counter else None, found
        )
    # A tracer that has a full-width header uses it after a long silence.
    if 64 not in sizes and (short := narrow.short_packets(packets, tallies, bits)):
        narrow.find_hidden_wraps(times, packets, short, found)
    return found


def _touched(packets: Records, numbers: set[int]) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    return np.isin(packets["number"], list(numbers)).reshape(-1)


def _diagnose_stream(trace: Trace, result: StreamDiagnosis, counter: Counter | None) -> None:
    stream, (packets, tallies) = result.stream, result.survey.tables()
    ordered = in_sequence(packets) if len(packets) else packets
    if len(packets):
        result.findings.extend(check_losses(stream, ordered))
    if stream.clock is None:
        return
    hidden = _look_at_narrow_stamps(result, counter)
    result.findings.extend(hidden.findings.worst_first())
    result.shifts, shifted = hidden.shifts, hidden.packets
    if result.survey.steps_back or any(shift.ticks < 0 for shift in hidden.shifts):
        times = _times(result)
        shuffled = packets["number"][ordered["number"] != packets["number"]].astype(np.int64)
        result.order = judge_order(times, hidden.shifts, shuffled)
        result.shifts += judge_falls(times, result.order, counter)
        result.findings.extend(result.order.findings.worst_first())
        for fall in result.order.falls:
            shifted.update(range(int(fall.before["packet"]), int(fall.after["packet"]) + 1))
    if len(packets) and not plainly_sound(packets, tallies):
        touched = _touched(packets, result.order.packets), _touched(packets, shifted)
        check = PacketCheck(stream, packets, tallies)
        result.findings.extend(check.findings(trace.environment, *touched))


def diagnose(
    traces: Sequence[Trace], counter: Counter | None = None, executor: Executor | None = None
) -> tuple[Report, list[StreamDiagnosis]]:
    """Return the report on some traces, and the diagnosis of each of their streams in order."""
    surveys = iter(surveys_of([stream for trace in traces for stream in trace.streams], executor))
    findings, results = Findings(), []
    for trace in traces:
        findings.extend([*trace.findings, *trace.inspect()])
        pairs = zip(trace.streams, surveys, strict=False)
        own = [StreamDiagnosis(stream, found, found.findings) for stream, found in pairs]
        look = partial(_diagnose_stream, trace, counter=counter)
        read_again = any(result.survey.steps_back for result in own)
        for _ in map_in_order(look, own) if read_again else map(look, own):
            pass
        findings.extend(each for result in own for each in result.findings.worst_first())
        results += own
        findings.extend(in_concert([Member(r.stream, r.survey.span_ns, r.shifts) for r in own]))
    findings.extend(each.finding for each in disagreements(traces))
    ends = [time_ns for result in results for time_ns in result.survey.span_ns]
    events = sum(result.survey.events for result in results)
    span = min(ends, default=None), max(ends, default=None)
    return Report(events, *span, findings.worst_first()), results
