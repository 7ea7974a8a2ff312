"""Run every check on some traces, and say what each stream needs."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace

import numpy as np

from unwarp import progress
from unwarp.checks.clocks import disagreements
from unwarp.checks.concert import Member, in_concert
from unwarp.checks.counters import Counter
from unwarp.checks.falls import judge_falls
from unwarp.checks.framing import Framed, Hidden
from unwarp.checks.guessed import guessed_repairs
from unwarp.checks.order import Disorder, judge_order
from unwarp.checks.survey import Survey, survey
from unwarp.checks.times import Shift, Times
from unwarp.finding import Finding, Findings, Remedy
from unwarp.model import Retiming, Stream, Trace
from unwarp.showing import Shown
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
    order: Disorder = field(default_factory=Disorder)
    move: Retiming | None = None  # of its whole clock, which only `fix` works out


@dataclass(frozen=True)
class Report(Shown):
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


def diagnose_stream(
    stream: Stream,
    found: Survey,
    counter: Counter | None = None,
    shared_steps: Sequence[range] = (),
) -> StreamDiagnosis:
    """Look closer at whatever the survey of a stream gives grounds for."""
    result = StreamDiagnosis(stream, found, Findings(found.findings.worst_first()))
    (packets, tallies), state, hidden = found.tables(), found.state, Hidden()
    times = Times(stream, int(state["first_ticks"]), int(state["first_ns"]))
    if isinstance(stream, Framed):
        period = float(counter.period(times.clock.frequency)) if counter else None
        hidden = stream.uncover(times, state, packets, tallies, period)
    result.findings.extend(hidden.findings)
    if stream.clock is None:
        return result
    result.shifts, moved = hidden.shifts, hidden.packets
    if found.steps_back or any(shift.ticks < 0 for shift in hidden.shifts):
        result.order = judge_order(times, hidden.shifts, hidden.shuffled, shared_steps)
        mends = judge_falls(times, result.order, counter)
        # A shift that only brings a fall into view is as sure as the one that mends it.
        guesses = {shift.first: shift.guess for shift in mends}
        shown = [replace(s, guess=guesses.get(s.first, s.guess)) for s in hidden.shifts]
        result.shifts = shown + mends
        result.findings.extend(result.order.findings.worst_first())
        for fall in result.order.falls:
            moved.update(range(int(fall.before["packet"]), int(fall.after["packet"]) + 1))
    if isinstance(stream, Framed):
        touched = (np.isin(packets["number"], list(own)) for own in (result.order.packets, moved))
        result.findings.extend(stream.judge_packets(packets, tallies, *touched))
    return result


def _diagnose_trace(
    trace: Trace, surveys: Iterator[Survey], counter: Counter | None
) -> list[StreamDiagnosis]:
    """Diagnose each stream alone, then again if another's clock step may be its own too."""

    def alone(pair: tuple[Stream, Survey]) -> StreamDiagnosis:
        return diagnose_stream(*pair, counter)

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
            results[number] = diagnose_stream(each.stream, each.survey, counter, shared)
    return results


def _without_fix(finding: Finding) -> Finding:
    """Replace the advice for a trace that `unwarp fix` cannot write."""
    if {Remedy.FIX, Remedy.FIX_BY_RULE}.isdisjoint(finding.remedies):
        return finding
    advice = "This text cannot be repaired; the file that it was printed from can."
    if finding.code != "backward-step":  # sorting would hide a step or a wrap, not mend it
        return replace(finding, advice=advice, remedies=())
    advice += " `unwarp export --to ctf` writes a copy sorted by these times."
    return replace(finding, advice=advice, remedies=(Remedy.EXPORT,))


def diagnose(
    traces: Sequence[Trace], counter: Counter | None = None, executor: Executor | None = None
) -> tuple[Report, list[StreamDiagnosis]]:
    """Return the report on some traces, and the diagnosis of each of their streams in order."""
    surveys = iter(surveys_of([stream for trace in traces for stream in trace.streams], executor))
    findings, results = Findings(), []
    for trace in traces:
        own = _diagnose_trace(trace, surveys, counter)
        found = [*trace.findings, *trace.inspect(), *guessed_repairs(trace)]
        found += [finding for each in own for finding in each.findings.worst_first()]
        found += in_concert([Member(r.stream, r.survey.span_ns, r.shifts) for r in own])
        findings.extend(found if trace.is_writable else map(_without_fix, found))
        results += own
    findings.extend(each.finding for each in disagreements(traces))
    ends = [time_ns for result in results for time_ns in result.survey.span_ns]
    events = sum(result.survey.events for result in results)
    span = min(ends, default=None), max(ends, default=None)
    return Report(events, *span, findings.worst_first()), results
