"""The recorder's folders: bounds for a finished trace, and a finding for an unfinished one.

A finished trace is plain CTF whose times are estimates. Beside each stream that a counter
stamped lie that counter's samples, and the clock engine proves bounds from them as it is read.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unwarp.ctf.roles import FORMAT_KEY
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Findings, Place, Verdict
from unwarp.model import PLACED, Batch, Request, Trace
from unwarp.output import SIDE_FOLDER
from unwarp.readers.ctf.stream import CtfStream
from unwarp.readers.ctf.trace import METADATA, CtfTrace
from unwarp.time import OPEN_EARLY, OPEN_LATE

if TYPE_CHECKING:
    from unwarp.readers.recorded_clock import RecordedClock

#: The `format` of an unfinished recording, which has no streams until it is finished.
UNFINISHED = "recording"
#: In the environment of a trace that the recorder wrote, and of any rewrite of it.
RECORDING_KEY = "unwarp_recording"
_VERSION = 1
_BUFFERS = Path(SIDE_FOLDER, "unfinished", "buffers")
_COUNTER_STREAMS = ("cpu_", "device_")

_NOT_FINISHED = Diagnosis(
    "unfinished-recording",
    Verdict.FAULT,
    "The recorder was never closed, so its events cannot be read yet.",
    "The folder holds a recorder's buffers and no trace. Its process was killed, found the disk "
    "full when it closed, or is still running.",
    "`unwarp fix RECORDING -o OUT` recovers every committed event.",
)
_DAMAGED = Diagnosis(
    "corrupt",
    Verdict.FAULT,
    "Part of the recording could not be read when it was finished.",
    "Its buffer files were damaged, as after a power cut.",
    "The events here are intact, but an unknown number of others are missing.",
)
_NO_SAMPLES = Diagnosis(
    "missing-samples",
    Verdict.UNEXPLAINED,
    "Some times have no bounds.",
    f"The samples of their counter, in the trace's folder {SIDE_FOLDER}/, are missing or damaged.",
    "The times are the recorder's estimates. Copy the whole folder from where it was recorded.",
)


def is_unfinished(folder: Path) -> bool:
    return (folder / _BUFFERS).is_file() and not (folder / METADATA).exists()


def require_finished(path: Path) -> None:
    if is_unfinished(path):
        raise UnwarpError(path, "is a recording that was never closed", _NOT_FINISHED.advice)


def open_unfinished(folder: Path) -> Trace | None:
    """Return a trace that only says that it is unfinished, or None for any other folder."""
    if not is_unfinished(folder):
        return None
    return Trace(folder.name, folder, UNFINISHED, (), {}, [_NOT_FINISHED.at(Place(str(folder)))])


@dataclass(eq=False)
class _CounterStream(CtfStream):
    """A stream whose times came from a counter's samples."""

    samples: Path | None = None  # None if they cannot be read

    @property
    def has_bounds(self) -> bool:
        return True

    def batches(self, request: Request) -> Iterator[Batch]:
        from unwarp.readers.recorded_clock import RecordedClock

        # Bounds cost far more than times. Whoever asks only for times gets open ones.
        clock = None
        if request.fields and self.samples and self.clock:
            clock = RecordedClock(self.samples, self.clock.to_ns(0))
        for batch in super().batches(request):
            events = batch.events
            events["flags"] |= PLACED
            events["earliest_ns"], events["latest_ns"] = (
                clock.bounds(events["time_ns"]) if clock else (OPEN_EARLY, OPEN_LATE)
            )
            yield batch


@dataclass(eq=False, kw_only=True)
class RecordedTrace(CtfTrace):
    """A finished recording. A copy needs its `samples`; a rewrite must store the bounds."""

    @property
    def samples(self) -> list[Path]:
        return [s.samples for s in self.streams if isinstance(s, _CounterStream) and s.samples]

    @property
    def files(self) -> Sequence[Path]:
        return [*super().files, *self.path.glob(f"{SIDE_FOLDER}/*.samples")]

    def counters(self) -> Iterator[tuple[CtfStream, "RecordedClock"]]:
        """Yield each stream that has samples, and its clock."""
        from unwarp.readers.recorded_clock import RecordedClock

        for stream in self.streams:
            if isinstance(stream, _CounterStream) and stream.samples and stream.clock:
                yield stream, RecordedClock(stream.samples, stream.clock.to_ns(0))

    def inspect(self) -> Sequence[Finding]:
        findings = Findings(super().inspect())
        for _, clock in self.counters():
            findings.extend(clock.findings())
        return findings.worst_first()


def _members(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def with_bounds(trace: CtfTrace) -> CtfTrace:
    """Return the trace with bounds on its events, if the recorder wrote it."""
    version = trace.environment.get(RECORDING_KEY)
    if version is None or FORMAT_KEY in trace.environment:  # rewritten, with a bound in each event
        return trace
    if version != _VERSION:
        raise UnwarpError(
            trace.path / METADATA,
            f"is a recording of format version {version}, and this unwarp reads version {_VERSION}",
            "Upgrade unwarp.",
        )
    from unwarp.readers.recorded_clock import is_readable

    findings, streams = Findings(trace.findings), list(trace.streams)
    if trace.environment.get("unwarp_damaged"):
        findings.add(_DAMAGED.at(Place(str(trace.path))))
    for number, stream in enumerate(streams):
        if isinstance(stream, CtfStream) and stream.name.startswith(_COUNTER_STREAMS):
            path = trace.path / SIDE_FOLDER / f"{stream.name}.samples"
            samples = path if is_readable(path) else None
            streams[number] = _CounterStream(**_members(stream), samples=samples)
            if not samples:
                findings.add(_NO_SAMPLES.at(Place(str(path))))
    changed = replace(trace, streams=streams, findings=findings.worst_first())
    return RecordedTrace(**_members(changed))
