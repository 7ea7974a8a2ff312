"""Finish a recording whose recorder was never closed, with the C code that a close runs."""

from pathlib import Path

from unwarp.finding import Place
from unwarp.model import Trace
from unwarp.native.recorder import recover
from unwarp.repair.log import Log


def repair_recording(trace: Trace, target: Path, log: Log) -> None:
    """Write every committed event to a trace at `target`. The recording is only read."""
    recover(trace.path, target)
    detail = "Reservations that were never committed are counted as lost events."
    log.add("finish", Place(str(trace.path), detail=detail), "recording", "unfinished", "finished")
