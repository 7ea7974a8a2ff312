"""Check that the clocks of traces opened together agree with each other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from unwarp.finding import Diagnosis, Finding, Place, Remedy, Verdict
from unwarp.guesses import evidence as guess
from unwarp.model import COUNTS_KEY, TICKS, TIMELINE_KEY, Trace
from unwarp.schema import Clock
from unwarp.spelling import LACKS_KEY
from unwarp.time import format_seconds
from unwarp.values import frozen

SAMPLED_TWICE = Diagnosis(
    "clock-mismatch/sampled-twice",
    Verdict.BENIGN,
    "Two traces give one clock slightly different offsets",
    "Each trace samples the wall clock for itself. Checked: the clock's UUID is the same, and "
    f"the difference is under {guess.SAMPLING_NS // 1000} us, which is too little for a step.",
    "Other readers show the traces that far apart. From a microsecond up, `unwarp fix` and "
    "`unwarp merge` give all the first's offset.",
)
TWO_OFFSETS = Diagnosis(
    "clock-mismatch/two-offsets",
    Verdict.FAULT,
    "Two traces give one clock different offsets",
    "The clock's UUID is the same, so the raw values compare. The wall clock moved between the "
    "two samples of the offset, as after an NTP step or a suspend.",
    "Readers show one trace shifted against the other. `unwarp fix` gives all the first's offset.",
    (Remedy.FIX,),
)
TWO_RATES = Diagnosis(
    "clock-mismatch/two-rates",
    Verdict.UNEXPLAINED,
    "Two traces give one clock different frequencies",
    "The clock's UUID and name are the same, so one frequency is wrong, or the UUID is.",
    "Correct the metadata, or relate the traces with `unwarp merge --match`.",
    (Remedy.MERGE,),
)
NOT_ABSOLUTE = Diagnosis(
    "clock-mismatch/not-absolute",
    Verdict.FAULT,
    "Other readers will refuse to open these traces together",
    "They share a clock, but only one counts as absolute. (An LTTng clock does so because of "
    "the tracer's name, without saying it.)",
    'No time is wrong. `unwarp fix` adds "absolute = true;" to the other.',
    (Remedy.FIX,),
)
UNRELATED = Diagnosis(
    "clock-mismatch/unrelated",
    Verdict.UNEXPLAINED,
    "Nothing relates the clocks of these traces",
    "They share neither a UUID nor an origin, such as the Unix epoch. Each trace may be sound "
    "alone, but other readers will refuse to open them together.",
    "Order between them means nothing. `unwarp merge` can join them, given events that must be "
    "in order (--match) or readings of both clocks (--samples).",
    (Remedy.MERGE,),
)
UNDATED = Diagnosis(
    "unclear-date/beside-another",
    Verdict.UNEXPLAINED,
    "Dates without a zone or a year are shown beside another clock's times",
    "They were read as UTC, and without a year in about 1970.",
    "Order between the traces means nothing. Give --zone and --year as needed, or let `unwarp "
    "merge --match` join them by their events.",
    (Remedy.MERGE,),
)
RAW_COUNTS = Diagnosis(
    "clock-unit/not-nanoseconds",
    Verdict.UNEXPLAINED,
    "The times are raw counts, not nanoseconds",
    "The trace does not say how long one count of its clock is.",
    "Every time and duration shown is in counts, although labelled as seconds or ns; order is "
    "not affected. Record with trace-cmd record -C mono, or with --tsc2nsec for cycles.",
)
RAW_TICKS = Diagnosis(
    "clock-unit/ticks",
    Verdict.BENIGN,
    "The times are a counter's ticks, not nanoseconds",
    "The table does not say how long one is.",
    "Every time and duration shown is in ticks; order is not affected. State the tick, as in "
    "--time-unit 125MHz, or let `unwarp merge` find it.",
)


@frozen
class Disagreement:
    """A trace's clock, and what it should be, if that is known."""

    trace: Trace
    clock: Clock
    mended: Clock | None
    finding: Finding


def _found(
    diagnosis: Diagnosis,
    trace: Trace,
    clock: Clock,
    mended: Clock | None,
    size_ns: int,
    detail: str,
) -> Disagreement:
    file = trace.files[0]
    return Disagreement(
        trace, clock, mended, diagnosis.at(Place(str(file), None, size_ns, None, detail))
    )


def disagreements(traces: Sequence[Trace]) -> Iterator[Disagreement]:
    """Compare each trace's clocks with the first that has the same identity, and with the rest."""
    clocks = [
        (trace, clock)
        for trace in traces
        for clock in dict.fromkeys(stream.clock for stream in trace.streams if stream.clock)
    ]
    for trace, clock in dict(clocks).items():
        if unit := trace.environment.get(COUNTS_KEY):
            place = Place(str(trace.files[0]), detail=f"It counts {unit}.")
            diagnosis = RAW_TICKS if unit == TICKS else RAW_COUNTS
            yield Disagreement(trace, clock, None, diagnosis.at(place))
    absolute = {clock.identity for _, clock in clocks if clock.absolute and clock.identity}
    # Where one copy of a clock is absolute, only its offset is known to reach the epoch.
    clocks.sort(key=lambda pair: not pair[1].absolute)
    firsts: dict[tuple[str, str], tuple[Trace, Clock]] = {}
    for trace, clock in clocks:
        owner, first = firsts.setdefault(
            (clock.identity or str(id(trace)), clock.name), (trace, clock)
        )
        shift_ns = clock.to_ns(0) - first.to_ns(0)
        if clock.frequency != first.frequency:
            detail = f"{clock.frequency:,} Hz here, {first.frequency:,} Hz in {owner.name}."
            yield _found(TWO_RATES, trace, clock, None, 0, detail)
        elif shift_ns:
            detail = f"Its offset is {format_seconds(shift_ns)} s from that of {owner.name}."
            offset = {"offset_seconds": first.offset_seconds, "offset_ticks": first.offset_ticks}
            size_ns, mended = abs(shift_ns), replace(clock, **offset)  # type: ignore[arg-type]
            diagnosis = SAMPLED_TWICE if size_ns < guess.SAMPLING_NS else TWO_OFFSETS
            is_kept = size_ns < guess.SAME_OFFSET_NS
            yield _found(diagnosis, trace, clock, None if is_kept else mended, size_ns, detail)
        lead_trace, lead = clocks[0]
        shared = bool(clock.identity) and clock.identity == lead.identity and not lead.absolute
        shared |= trace.environment.get(TIMELINE_KEY, 0) == lead_trace.environment.get(TIMELINE_KEY)
        if not clock.absolute and clock.identity in absolute and first.absolute:
            detail = f'The clock "{clock.name}" is absolute in {owner.name}, but not here.'
            yield _found(NOT_ABSOLUTE, trace, clock, replace(clock, absolute=True), 0, detail)
        elif trace is not lead_trace and not (
            shared or (clock.origin and clock.origin == lead.origin)
        ):
            detail = f'Its clock "{clock.name}" against "{lead.name}" of {lead_trace.name}.'
            lacking = [each for each in (trace, lead_trace) if LACKS_KEY in each.environment]
            if lacking and (lead.absolute or len(lacking) == 2):
                detail = f"{lacking[0].name} lacks its {lacking[0].environment[LACKS_KEY]}."
                yield _found(UNDATED, trace, clock, None, 0, detail)
            else:
                yield _found(UNRELATED, trace, clock, None, 0, detail)
