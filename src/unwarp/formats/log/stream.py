"""The lines of one clock in a log, as events."""

from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np
import pyarrow as pa

from unwarp.decode.arrays import to_arrow
from unwarp.decode.rows import batch_of
from unwarp.formats.log.lines import WINDOW_BYTES, Lines, coded
from unwarp.formats.log.survey import Survey, disorder_of, kinds_in
from unwarp.model import EVENT, Batch, Ints, Request, Stream
from unwarp.schema import Clock
from unwarp.spelling.spans import Spelling

_NO_BYTES = np.zeros(0, np.uint8)


class LogStream(Stream):
    def __init__(
        self, survey: Survey, spelling: Spelling, clock: Clock, hosts: Sequence[bytes] | None
    ) -> None:
        self.source, self.spelling, self.clock = survey.source, spelling, clock
        self.name, self.trace_name = clock.name, self.source.path.name
        self.files, self.catalog = (self.source.path,), survey.catalog(clock)
        self.resolution_ns, self.disorder_ns = (
            survey.resolution_ns,
            disorder_of(survey.resolution_ns),
        )
        self._hosts, self._edges = hosts, survey.edges  # None: all the hosts
        self._kinds, self._is_number = survey.kinds, survey.is_number

    @property
    def size_bytes(self) -> int:
        return self._edges[-1] - self._edges[0]

    def parts(self, part_bytes: int) -> Sequence[Stream]:
        step, parts = max(part_bytes // WINDOW_BYTES, 1), []
        for first in range(0, len(self._edges) - 1, step):
            parts.append(part := copy(self))
            part._edges = self._edges[first : first + step + 1]
        return parts

    def own_lines(self, window_bytes: int = WINDOW_BYTES) -> Iterator[tuple[Lines, Ints]]:
        """Yield the lines of all the hosts, and which are its own."""
        for lines in self.source.read(self._edges[0], self._edges[-1], window_bytes):
            rows = np.arange(len(lines))
            if self._hosts is not None and lines.hosts is not None:
                hosts, codes = coded(lines.hosts)
                rows = rows[np.array([host in self._hosts for host in hosts], bool)[codes]]
            if len(rows):
                yield lines, rows

    def read(self, request: Request) -> Iterator[Batch]:
        for lines, rows in self.own_lines(request.window_bytes):
            events = np.zeros(len(rows), EVENT)
            times_ns = self.spelling.read(lines.stamps.rows(rows)).ns
            for column in ("time_ns", "earliest_ns", "latest_ns", "ticks"):
                events[column] = times_ns
            kinds, numbers = kinds_in(lines, self.source.guesses_names)
            ids = [self._kinds.get(kind, len(self._kinds) - 1) for kind in kinds]
            events["class_id"] = np.array(ids)[numbers[rows]]
            events["offset"], events["timestamp_bits"] = lines.starts[rows], 64
            if not request.fields:
                yield Batch.of_records(self, events, _NO_BYTES)
                continue
            columns = {name: each.text() for name, each in lines.fields.items()}
            for name, text in columns.items():
                text = text if len(rows) == len(lines) else text.take(to_arrow(rows))
                columns[name] = text.cast(pa.int64()) if self._is_number[name] else text
            yield batch_of(self, events, columns)
