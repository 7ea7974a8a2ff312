"""Decide what to change in some traces and where each goes, then have them written."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from unwarp import formats
from unwarp.checks import concert
from unwarp.checks.clocks import disagreements
from unwarp.checks.diagnose import StreamDiagnosis
from unwarp.checks.guessed import guesses_in
from unwarp.checks.times import Shift
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Findings, Place, Remedy, Verdict
from unwarp.formats.base import Format, Rewrite
from unwarp.formats.copies import copy_files, write_copy
from unwarp.guesses.steps import LASTING_EVENTS, MOST_REORDERED
from unwarp.model import Stream, Trace
from unwarp.retiming.log import Log
from unwarp.retiming.order import Sorted
from unwarp.retiming.shifts import Offset, Shifts
from unwarp.schema import Clock
from unwarp.time import SECOND

if TYPE_CHECKING:
    from unwarp.rules.ties import Tie

_SALVAGED = ("truncated", "corrupt", "stale-index", "stray-file", "zero-tail")
_WITHHELD = Diagnosis(
    "backward-step/withheld",
    Verdict.UNEXPLAINED,
    "A trace was copied as it is, since its repair would reorder most of it on a guess",
    "If its clock fell, a sort would shuffle events that are in their true order.",
    "If a counter wraps, state it: --counter BITS@HZ. If the times are right, `unwarp export --to "
    "ctf` writes a copy sorted by them.",
    (Remedy.STATE_COUNTER, Remedy.EXPORT),
)


def standing(findings: Sequence[Finding], matched: bool) -> list[Finding]:
    """Return the findings of the input that still hold for its repaired copy."""
    settled = {concert.UNSEEN_STEP.id, concert.UNSEEN_WRAP.id} if matched else set()
    return [each for each in findings if each.outlasts_fix and each.id not in settled]


def require_writable(traces: Sequence[Trace]) -> None:
    for trace in traces:
        if not trace.is_writable:
            raise UnwarpError(
                trace.path,
                "cannot be repaired in its own format",
                "Convert it, which sorts it too: unwarp export PATH --to ctf -o OUT",
            )


def roots_of(paths: Sequence[Path]) -> dict[Path, Path]:
    """Return where each argument goes, relative to the output. Several keep their names.

    One that repeats another, or lies inside it, is left out.
    """
    roots: dict[Path, Path] = {}
    given: dict[Path, Path] = {}
    for path in map(formats.root_of, paths):
        given.setdefault(path.resolve(), path)
    for resolved, path in given.items():
        if any(parent in given for parent in resolved.parents):
            continue
        name = resolved.name
        while Path(name) in roots.values():
            name += "-2"
        roots[path] = Path(name)
    return roots if len(roots) > 1 else dict.fromkeys(roots, Path())


def shows_skewed_cpus(findings: Sequence[Finding]) -> bool:
    """Whether a format's own check calls for `add_offsets`."""
    own = (each for each in findings if each.code == "causality" and each.id != "causality/untied")
    return any(Remedy.FIX in each.remedies for each in own)


def _shifted(traces: Sequence[Trace], diagnoses: Sequence[StreamDiagnosis]) -> list[Trace]:
    mended = {
        id(each.stream): each.stream.retimed(Shifts(tuple(each.shifts)) if each.shifts else None)
        for each in diagnoses
    }
    return [replace(t, streams=[mended[id(s)] for s in t.streams]) for t in traces]


def named_ties(traces: Sequence[Trace], rules: Sequence[str]) -> dict[str, "Tie"]:
    """Return the rules that name a format's tie."""
    from unwarp.rules.rule import Rule
    from unwarp.rules.ties import Tie, resolved

    streams = [stream for trace in traces for stream in trace.streams]
    parsed = {text: resolved(Rule.parse(text), streams) for text in rules}
    return {text: rule for text, rule in parsed.items() if isinstance(rule, Tie)}


def add_moves(
    traces: Sequence[Trace], diagnoses: Sequence[StreamDiagnosis], named: Sequence["Tie"] = ()
) -> None:
    """Add to the diagnoses the moves of whole clocks that make the formats' ties hold."""
    if any(each.stream.has_ties for each in diagnoses):
        from unwarp.repair.moves import find_moves

        for position, move in find_moves(_shifted(traces, diagnoses), named).items():
            diagnoses[position].move = move


def add_offsets(
    traces: Sequence[Trace], diagnoses: Sequence[StreamDiagnosis], rules: Sequence[str]
) -> None:
    """Add to the diagnoses the shift for each CPU that makes the rules, and the formats', hold.

    A format pairs events without a key, so what only it calls for is a guess.
    """
    from unwarp.checks.causality import SKEWED
    from unwarp.repair.skew import find_offsets

    for position, offset in find_offsets(_shifted(traces, diagnoses), rules).items():
        found = diagnoses[position]
        if found.stream.clock and found.survey.span_ns:
            sides = {"min_shift_ns": offset.least_ns, "max_shift_ns": offset.most_ns}
            known = {name: side for name, side in sides.items() if side is not None}
            first_ns = int(found.survey.state["first_ns"])
            place = Place(str(found.stream.files[0]), None, abs(offset.ns), first_ns, values=known)
            ticks = -(-abs(offset.ns) * found.stream.clock.frequency // SECOND)
            ticks = ticks if offset.ns > 0 else -ticks
            guess = len(known) < 2 or not rules
            found.shifts.append(Shift(0, None, ticks, SKEWED.id, guess, place))


def _log_salvage(log: Log, finding: Finding) -> None:
    """Log the damage that is left out. A finding lists only its first places."""
    for place in finding.places:
        log.add("salvage", place, finding.code, finding.summary, None)
    if unlisted := finding.count - len(finding.places):
        rest = Place(finding.places[-1].file, detail=f"And {unlisted:,} more places.")
        log.add("salvage", rest, finding.code, finding.summary, None)


def _mended(found: StreamDiagnosis, form: Format, scratch: Path, log: Log) -> Stream:
    """Return a stream with the retimings that its diagnosis calls for."""
    stream = form.mend(found.stream, log)
    if stream.clock and found.shifts:
        shifts = Shifts(found.shifts)
        shifts.log(log, stream.clock, found.survey.events)
        stream = stream.retimed(shifts)
    if found.move:
        from unwarp.repair.moves import logged

        stream = logged(found.move, stream, found.survey.events, log)
    # A step back that is benign, but was worth reporting, is worth sorting too.
    harmless = [each for each in found.findings.worst_first() if each.verdict == Verdict.BENIGN]
    if found.order.needs_sorting or any(each.code == "backward-step" for each in harmless):
        dips = found.survey.dips if stream is found.stream else None
        stream = stream.retimed(Sorted(scratch, log, found.order.guessed > 0, dips))
    return stream


def _mended_clocks(traces: Sequence[Trace]) -> dict[int, dict[Clock, Clock]]:
    """Return the clocks to replace, by the identity of each trace."""
    clocks: dict[int, dict[Clock, Clock]] = {id(trace): {} for trace in traces}
    for each in disagreements(traces):
        if each.mended:
            own = clocks[id(each.trace)]
            changes = {k: v for k, v in vars(each.mended).items() if v != getattr(each.clock, k)}
            own[each.clock] = replace(own.get(each.clock, each.clock), **changes)
    return clocks


def is_withheld(found: Sequence[StreamDiagnosis]) -> bool:
    """Whether the repair of a trace with these streams would reorder most of it on a guess."""
    reordered, events = sum(f.order.guessed for f in found), sum(f.survey.events for f in found)
    return reordered > max(MOST_REORDERED * events, LASTING_EVENTS)


def previewed(traces: Sequence[Trace], diagnoses: Sequence[StreamDiagnosis]) -> list[Trace]:
    """Return the traces with the times of their repair. Every event keeps its place in its file."""
    by_stream, clocks = {id(each.stream): each for each in diagnoses}, _mended_clocks(traces)

    def view(trace: Trace, stream: Stream) -> Stream:
        shifts, move, old = by_stream[id(stream)].shifts, by_stream[id(stream)].move, stream.clock
        stream = formats.named(trace.format).mend(stream, Log())
        stream = stream.retimed(Shifts(shifts)) if old and shifts else stream
        stream = stream.retimed(move) if move else stream
        if old and (new := clocks[id(trace)].get(old)):
            return stream.retimed(Offset(new.to_ns(0) - old.to_ns(0)), clock=new)
        return stream

    return [
        trace
        if is_withheld([by_stream[id(stream)] for stream in trace.streams])
        else replace(trace, streams=[view(trace, stream) for stream in trace.streams])
        for trace in traces
    ]


def write_repaired(
    traces: Sequence[Trace],
    diagnoses: Sequence[StreamDiagnosis],
    roots: dict[Path, Path],
    output: Path,
) -> tuple[Log, list[Finding]]:
    """Write every trace to its place under `output`, and return the edits and those withheld."""

    def target(path: Path) -> Path:
        root = next(
            root
            for root in roots
            if path.is_relative_to(root) and ".." not in path.relative_to(root).parts
        )
        return output / roots[root] / path.relative_to(root)

    log, by_stream = Log(), {id(each.stream): each for each in diagnoses}
    withheld, clocks = [], _mended_clocks(traces)
    for trace in traces:
        form, found = formats.named(trace.format), [by_stream[id(s)] for s in trace.streams]
        own_log, logs = Log(), {stream.name: Log() for stream in trace.streams}
        if is_withheld(found):
            copy_files(trace, target)
            withheld.append(_WITHHELD.at(Place(str(trace.path))))
        else:
            known = [*trace.findings, *(f for each in found for f in each.findings.worst_first())]
            for finding in Findings(each for each in known if each.code in _SALVAGED).worst_first():
                _log_salvage(own_log, finding)
            streams = [_mended(each, form, output.parent, logs[each.stream.name]) for each in found]
            mended = replace(trace, streams=streams)
            write_copy(Rewrite(mended, target, known, clocks[id(trace)], own_log, logs))
        for stream_log in logs.values():
            own_log.extend(stream_log)
        if guesses := own_log.guesses + guesses_in(trace):
            log.guessed[str(target(trace.path).relative_to(output))] = guesses
        log.extend(own_log)
    return log, withheld
