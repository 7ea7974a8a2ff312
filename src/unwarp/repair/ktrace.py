"""Repair a ktrace file: its intact records, byte for byte but for their times."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unwarp.checks.diagnose import StreamDiagnosis
from unwarp.checks.survey import TIMES_ONLY
from unwarp.finding import Place
from unwarp.model import Batch
from unwarp.readers.ktrace.classes import WALL_CLOCK
from unwarp.readers.ktrace.stream import KtraceStream, events_of
from unwarp.repair.log import Log
from unwarp.repair.retime import in_time_order, log_shifts, shifted
from unwarp.writers.ktrace import write_ktrace


def repair_ktrace(stream: KtraceStream, found: StreamDiagnosis, target: Path, log: Log) -> None:
    """Write the repaired file.

    A deferred EMUL takes its successor's time first, so that a stable sort leaves it in front.
    """
    file = str(stream.files[0])

    def records(logged: bool) -> Iterator[Batch]:
        for frames, _ in stream.framed(TIMES_ONLY.window_bytes):
            times = frames["time_ns"] - frames["deferred_ns"]
            for row in np.flatnonzero(frames["deferred_ns"]) if logged else ():
                place = Place(file, int(frames["offset"][row]), detail="A deferred EMUL record.")
                log.add("retime", place, "time_ns", int(frames["time_ns"][row]), int(times[row]))
            yield Batch.of_records(stream, events_of(frames, times), np.zeros(0, np.uint8))

    def reading(logged: bool) -> Iterator[Batch]:
        return shifted(records(logged), WALL_CLOCK, found.shifts)

    log_shifts(log, WALL_CLOCK, found.shifts, found.survey.events)
    guess = found.order.sorting_is_guess
    write_ktrace(stream, in_time_order(reading, "ticks", target.parent, log, file, guess), target)
