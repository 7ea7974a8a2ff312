"""The retiming that changes no time: it sorts."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from unwarp.model import Batch, Request, Retiming, Stream
from unwarp.retiming.log import Log
from unwarp.timeline.sorting import Dips, dips_in, sorted_batches
from unwarp.values import frozen


@frozen
class Sorted(Retiming):
    """Puts a stream in time order. With a log, each reading adds the runs of records that move.

    The events then carry their old positions in the stream's spare column.
    """

    scratch: Path  # a folder for what does not fit in memory
    log: Log | None = None
    is_guess: bool = False
    dips: Dips | None = None  # if known, they save a reading
    in_ticks = True

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        batches, done = stream.batches(request), 0
        batches = _numbered(batches, stream.spare_column) if self.log else batches
        dips = self.dips or dips_in(stream.batches(replace(request, fields=False)))
        for batch in sorted_batches(batches, self.scratch, dips):
            if self.log:
                old = batch.events[stream.spare_column].astype(np.int64)
                starts = np.append(0, np.flatnonzero(old[1:] != old[:-1] + 1) + 1)[: len(old)]
                lengths = np.diff(starts, append=len(batch))
                runs = np.column_stack([old[starts], done + starts, lengths])
                moved = runs[runs[:, 0] != runs[:, 1]].tolist()
                self.log.add_moves(str(stream.files[0]), moved, self.is_guess)
            done += len(batch)
            yield batch


def _numbered(batches: Iterator[Batch], column: str) -> Iterator[Batch]:
    done = 0
    for batch in batches:
        batch.events[column] = np.arange(done, done := done + len(batch), dtype=np.uint64)
        yield batch


def sorting_of(stream: Stream) -> Sorted | None:
    """Return the retiming by which a stream's events leave their file's order, if any."""
    return next((each for each in stream.retimings if isinstance(each, Sorted)), None)
