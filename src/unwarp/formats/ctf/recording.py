"""The recorder's folders: bounds for a finished trace, and a finding for an unfinished one.

A finished trace is plain CTF whose times are estimates. Beside each stream that a counter
stamped lie that counter's samples, and the clock engine proves bounds from them as it is read.
"""

import fcntl
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Findings, Place, Remedy, Verdict
from unwarp.formats.ctf.metadata.roles import FORMAT_KEY
from unwarp.formats.ctf.read.trace import METADATA, RECORDING_KEY, CtfTrace
from unwarp.model import PLACED, Batch, Request, Retiming, Stream, Trace
from unwarp.output import SIDE_FOLDER
from unwarp.time import OPEN_EARLY, OPEN_LATE
from unwarp.values import frozen

if TYPE_CHECKING:
    from unwarp.clock.limits import Limits
    from unwarp.clock.map import ClockMap
    from unwarp.formats.ctf.recorded_clock import Counter, RecordedClock

_VERSION = 1
BUFFERS = Path(SIDE_FOLDER, "unfinished", "buffers")
_COUNTER_STREAMS = ("cpu_", "device_")

_NOT_FINISHED = Diagnosis(
    "unfinished-recording/not-finished",
    Verdict.FAULT,
    "The recorder was never closed, so its events cannot be read yet.",
    "The folder holds a recorder's buffers and no trace. Its process was killed, or found the disk "
    "full when it closed.",
    "`unwarp fix RECORDING -o OUT` recovers every committed event.",
    (Remedy.FIX,),
)
_DAMAGED = Diagnosis(
    "corrupt/damaged",
    Verdict.FAULT,
    "Part of the recording could not be read when it was finished.",
    "Its buffer files were damaged, as after a power cut.",
    "The events here are intact, but an unknown number of others are missing.",
)
_NO_SAMPLES = Diagnosis(
    "missing-samples/no-samples",
    Verdict.UNEXPLAINED,
    "Some times have no bounds.",
    f"The samples of their counter, in the trace's folder {SIDE_FOLDER}/, are missing or damaged.",
    "The times are the recorder's estimates. Copy the whole folder from where it was recorded.",
)


def is_unfinished(folder: Path) -> bool:
    return (folder / BUFFERS).is_file() and not (folder / METADATA).exists()


def is_recording(folder: Path) -> bool:
    """Whether a recorder holds the lock that it takes until it closes or dies."""
    try:
        with (folder / BUFFERS).open("rb") as buffers:
            fcntl.flock(buffers, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class Unfinished(Trace):
    """A recording that was never closed. It has no streams until it is finished."""

    @classmethod
    def of(cls, folder: Path) -> "Unfinished":
        return cls(folder.name, folder, "ctf", (), {}, [_NOT_FINISHED.at(Place(str(folder)))])

    @property
    def obstacle(self) -> UnwarpError:
        return UnwarpError(self.path, "is a recording that was never closed", _NOT_FINISHED.advice)


@frozen
class _Sampled(Retiming):
    """Bounds the times that the recorder worked out from a counter's samples."""

    samples: Path | None  # None if they cannot be read
    moves, gives_bounds, is_local = False, True, True

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        from unwarp.formats.ctf.recorded_clock import RecordedClock

        # Bounds cost far more than times. Whoever asks only for times gets open ones.
        clock = None
        if request.fields and self.samples and stream.clock:
            clock = RecordedClock(self.samples, stream.clock)
        for batch in stream.batches(request):
            events = batch.events
            events["flags"] |= PLACED
            events["earliest_ns"], events["latest_ns"] = (
                clock.bounds(events["time_ns"]) if clock else (OPEN_EARLY, OPEN_LATE)
            )
            yield batch

    def device(self, stream: Stream, unstated: "Limits") -> "Counter | None":
        """Return a device's counter, as `merging.recorded` asks for it."""
        from unwarp.formats.ctf.recorded_clock import RecordedClock

        if self.samples and stream.clock and stream.name.startswith("device_"):
            return RecordedClock(self.samples, stream.clock).counter(unstated)
        return None


@dataclass(eq=False, kw_only=True)
class RecordedTrace(CtfTrace):
    """A finished recording. A copy needs its samples; a rewrite must store the bounds."""

    @property
    def files(self) -> Sequence[Path]:
        return [*super().files, *self.path.glob(f"{SIDE_FOLDER}/*.samples")]

    def _counters(self) -> Iterator[tuple[Stream, "RecordedClock"]]:
        from unwarp.formats.ctf.recorded_clock import RecordedClock

        for stream in self.streams:
            for each in stream.retimings:
                if isinstance(each, _Sampled) and each.samples and stream.clock:
                    yield stream, RecordedClock(each.samples, stream.clock)

    def clock_maps(self) -> Iterator[tuple[Stream, Iterable["ClockMap"], int]]:
        return (
            (s, clock.maps(), clock.stretches) for s, clock in self._counters() if clock.stretches
        )

    def inspect(self) -> Sequence[Finding]:
        findings = Findings(super().inspect())
        for _, clock in self._counters():
            findings.extend(clock.findings())
        return findings.worst_first()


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
    from unwarp.formats.ctf.recorded_clock import is_readable

    findings, streams = Findings(trace.findings), list(trace.streams)
    if trace.environment.get("unwarp_damaged"):
        findings.add(_DAMAGED.at(Place(str(trace.path))))
    for number, stream in enumerate(streams):
        if stream.name.startswith(_COUNTER_STREAMS):
            path = trace.path / SIDE_FOLDER / f"{stream.name}.samples"
            samples = path if is_readable(path) else None
            streams[number] = stream.retimed(_Sampled(samples))
            if not samples:
                findings.add(_NO_SAMPLES.at(Place(str(path))))
    return RecordedTrace(**vars(replace(trace, streams=streams, findings=findings.worst_first())))
