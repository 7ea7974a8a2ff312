"""Run every check on some traces, and say what each stream needs."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace

import numpy as np

from unwarp import progress
from unwarp.checks import narrow, silences
from unwarp.checks.clocks import disagreements
from unwarp.checks.concert import Member, in_concert
from unwarp.checks.falls import Counter, judge_falls
from unwarp.checks.loss import check_losses, in_sequence
from unwarp.checks.order import Order, judge_order
from unwarp.checks.packets import PacketCheck, plainly_sound
from unwarp.checks.quirks import Environment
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
    wraps = narrow.wraps_unchecked(state, sizes, packets)
    overrun = silences.overrun_packets(packets, tallies)
    suspect = result.survey.steps_back or state["near_wraps"] or tallies["late"].any()
    seeded = bool((packets["begin_bits"] == 64).all())  # else the survey misses some steps
    if (suspect or overrun or wraps) and (state["long_steps"] or not seeded):
        narrow.undo_false_wraps(times, packets, found)
    if wraps:
        narrow.undo_early_wraps(
            times, bits, float(counter.period(times)) if counter else None, found
        )
    if wanted := overrun + silences.short_packets(packets, tallies, sizes):
        silences.find_hidden_periods(times, packets, wanted, found)
    return found


def _touched(packets: Records, numbers: set[int]) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    return np.isin(packets["number"], list(numbers)).reshape(-1)


def diagnose_stream(
    stream: Stream,
    found: Survey,
    environment: Environment,
    counter: Counter | None = None,
    shared_steps: Sequence[range] = (),
) -> StreamDiagnosis:
    """Look closer at whatever the survey of a stream gives grounds for."""
    result = StreamDiagnosis(stream, found, Findings(found.findings.worst_first()))
    packets, tallies = found.tables()
    ordered = in_sequence(packets) if len(packets) else packets
    if len(packets):
        result.findings.extend(check_losses(stream, ordered))
    if stream.clock is None:
        return result
    hidden = _look_at_narrow_stamps(result, counter)
    result.findings.extend([*hidden.doubts.values(), *hidden.findings.worst_first()])
    result.shifts, shifted = hidden.shifts, hidden.packets
    if result.survey.steps_back or any(shift.ticks < 0 for shift in hidden.shifts):
        times = _times(result)
        shuffled = packets["number"][ordered["number"] != packets["number"]].astype(np.int64)
        result.order = judge_order(times, hidden.shifts, shuffled, shared_steps)
        result.shifts += judge_falls(times, result.order, counter)
        result.findings.extend(result.order.findings.worst_first())
        for fall in result.order.falls:
            shifted.update(range(int(fall.before["packet"]), int(fall.after["packet"]) + 1))
    if len(packets) and not plainly_sound(packets, tallies):
        touched = _touched(packets, result.order.packets), _touched(packets, shifted)
        check = PacketCheck(stream, packets, tallies)
        result.findings.extend(check.findings(environment, *touched))
    return result


def _diagnose_trace(
    trace: Trace, surveys: Iterator[Survey], counter: Counter | None
) -> list[StreamDiagnosis]:
    """Diagnose each stream alone, then again if another's clock step may be its own too."""

    def alone(pair: tuple[Stream, Survey]) -> StreamDiagnosis:
        return diagnose_stream(*pair, trace.environment, counter)

    pairs = list(zip(trace.streams, surveys, strict=False))
    reads_again = any(found.steps_back for _, found in pairs)
    results = list(map_in_order(alone, pairs) if reads_again else map(alone, pairs))
    stepped = [(each.stream.clock, step) for each in results for step in each.order.steps]
    for number, each in enumerate(results):
        if not each.order.needs_sorting:
            continue
        shared: list[range] = []
        own = each.order.steps
        for clock, step in stepped:
            is_new = all(step.stop <= old.start or old.stop <= step.start for old in own + shared)
            shared += [step] * (is_new and clock == each.stream.clock)
        if shared:
            again = each.stream, each.survey, trace.environment, counter, shared
            results[number] = diagnose_stream(*again)
    return results


def _without_fix(finding: Finding) -> Finding:
    """Reword the advice for a format that `unwarp fix` cannot write."""
    sentences = re.split(r"(?<=\.) ", finding.advice)
    kept = [sentence for sentence in sentences if "`unwarp fix" not in sentence]
    if len(kept) < len(sentences) and finding.code == "backward-step":
        kept.append("`unwarp export --to ctf` writes a copy sorted by these times.")
    return replace(finding, advice=" ".join(kept) or "This format cannot be repaired.")


def diagnose(
    traces: Sequence[Trace], counter: Counter | None = None, executor: Executor | None = None
) -> tuple[Report, list[StreamDiagnosis]]:
    """Return the report on some traces, and the diagnosis of each of their streams in order."""
    surveys = iter(surveys_of([stream for trace in traces for stream in trace.streams], executor))
    findings, results = Findings(), []
    for trace in traces:
        own = _diagnose_trace(trace, surveys, counter)
        found = [*trace.findings, *trace.inspect()]
        found += [finding for each in own for finding in each.findings.worst_first()]
        found += in_concert([Member(r.stream, r.survey.span_ns, r.shifts) for r in own])
        findings.extend(found if trace.is_repairable else map(_without_fix, found))
        results += own
    findings.extend(each.finding for each in disagreements(traces))
    ends = [time_ns for result in results for time_ns in result.survey.span_ns]
    events = sum(result.survey.events for result in results)
    span = min(ends, default=None), max(ends, default=None)
    return Report(events, *span, findings.worst_first()), results
