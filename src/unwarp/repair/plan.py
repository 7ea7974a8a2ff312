"""Decide what to change in some traces and where each goes, then have them written."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unwarp.checks import concert, narrow, silences
from unwarp.checks.clocks import disagreements
from unwarp.checks.diagnose import StreamDiagnosis
from unwarp.checks.times import Shift
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Place
from unwarp.model import Trace
from unwarp.readers.ctf import damage
from unwarp.readers.ctf.trace import METADATA, CtfTrace
from unwarp.readers.ktrace.stream import KtraceStream
from unwarp.readers.recording import UNFINISHED
from unwarp.repair.ctf import repair_ctf
from unwarp.repair.ktrace import repair_ktrace
from unwarp.repair.log import Log
from unwarp.repair.recording import repair_recording
from unwarp.repair.retime import Shifted
from unwarp.schema import Clock
from unwarp.time import SECOND

#: Doubts that no repair settles, and that the repaired trace no longer shows.
_STANDING = {
    each.cause
    for each in (
        narrow.NEAR_WRAP,
        silences.UNPLACED_WRAPS,
        silences.UNPLACED_STEP,
        damage.BLIND_GAP,
        concert.UNSEEN_STEP,
        concert.UNSEEN_WRAP,
    )
}


def standing(findings: Sequence[Finding], matched: bool) -> list[Finding]:
    """Return the findings of the input that still hold for its repaired copy."""
    settled = {concert.UNSEEN_STEP.cause, concert.UNSEEN_WRAP.cause} if matched else set()
    return [finding for finding in findings if finding.cause in _STANDING - settled]


def require_writable(traces: Sequence[Trace]) -> None:
    for trace in traces:
        if not trace.is_repairable:
            raise UnwarpError(
                trace.path,
                "only CTF traces and binary ktrace files can be repaired in their own format",
                "Convert it, which sorts it too: unwarp export PATH --to ctf -o OUT",
            )


def roots_of(paths: Sequence[Path]) -> dict[Path, Path]:
    """Return where each argument goes, relative to the output. Several keep their names.

    One that repeats another, or lies inside it, is left out.
    """
    roots: dict[Path, Path] = {}
    given: dict[Path, Path] = {}
    for path in (p.parent if p.name == METADATA and p.is_file() else p for p in paths):
        given.setdefault(path.resolve(), path)
    for resolved, path in given.items():
        if any(parent in given for parent in resolved.parents):
            continue
        name = resolved.name
        while Path(name) in roots.values():
            name += "-2"
        roots[path] = Path(name)
    return roots if len(roots) > 1 else dict.fromkeys(roots, Path())


def add_offsets(
    traces: Sequence[Trace], diagnoses: Sequence[StreamDiagnosis], rules: Sequence[str]
) -> None:
    """Add to the diagnoses the shift for each CPU that makes the rules hold."""
    from unwarp.repair.skew import find_offsets

    mended = {id(each.stream): Shifted(each.stream, tuple(each.shifts)) for each in diagnoses}
    views = [replace(t, streams=[mended[id(s)] for s in t.streams]) for t in traces]
    for position, offset in find_offsets(views, rules).items():
        found = diagnoses[position]
        if found.stream.clock and found.survey.span_ns:
            sides = {"min_shift_ns": offset.least_ns, "max_shift_ns": offset.most_ns}
            known = {name: side for name, side in sides.items() if side is not None}
            first_ns = int(found.survey.state["first_ns"])
            place = Place(str(found.stream.files[0]), None, abs(offset.ns), first_ns, values=known)
            ticks = -(-abs(offset.ns) * found.stream.clock.frequency // SECOND)
            ticks = ticks if offset.ns > 0 else -ticks
            found.shifts.append(Shift(0, None, ticks, "clock-mismatch", len(known) < 2, place))


def _log_salvage(log: Log, finding: Finding) -> None:
    """Log the damage that is left out. A finding lists only its first places."""
    for place in finding.places:
        log.add("salvage", place, finding.code, finding.summary, None)
    if unlisted := finding.count - len(finding.places):
        rest = Place(finding.places[-1].file, detail=f"And {unlisted:,} more places.")
        log.add("salvage", rest, finding.code, finding.summary, None)


def write_repaired(
    traces: Sequence[Trace],
    diagnoses: Sequence[StreamDiagnosis],
    findings: Sequence[Finding],
    roots: dict[Path, Path],
    output: Path,
) -> Log:
    """Write every trace to its place under `output`, and return the edits."""

    def target(path: Path) -> Path:
        root = next(
            root
            for root in roots
            if path.is_relative_to(root) and ".." not in path.relative_to(root).parts
        )
        return output / roots[root] / path.relative_to(root)

    log, by_stream = Log(), {id(each.stream): each for each in diagnoses}
    for finding in findings:
        if finding.code in ("truncated", "corrupt", "stale-index", "stray-file"):
            _log_salvage(log, finding)
        for place in finding.places if finding.cause == damage.WILD_BEGIN.cause else ():
            old, new = place.values["stated_ticks"], place.values["assumed_ticks"]
            log.add("packet", place, "timestamp_begin", old, new, guess=True)
    clocks: dict[int, dict[Clock, Clock]] = {id(trace): {} for trace in traces}
    for each in disagreements(traces):
        if each.mended:
            own = clocks[id(each.trace)]
            changes = {k: v for k, v in vars(each.mended).items() if v != getattr(each.clock, k)}
            own[each.clock] = replace(own.get(each.clock, each.clock), **changes)
    for trace in traces:
        found = [by_stream[id(stream)] for stream in trace.streams]
        if isinstance(trace, CtfTrace):
            targets = {folder: target(folder) for folder in trace.folders}
            repair_ctf(trace, found, clocks[id(trace)], targets, log)
        elif trace.format == UNFINISHED:
            repair_recording(trace, target(trace.path), log)
        elif isinstance(stream := trace.streams[0], KtraceStream):
            target(trace.path).parent.mkdir(parents=True, exist_ok=True)
            repair_ktrace(stream, found[0], target(trace.path), log)
    return log
