"""Read the events that a page embeds: their times, their places, and their fields as in `dump`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from unwarp.decode.columns import by_class
from unwarp.errors import UnwarpError
from unwarp.escapes import plain
from unwarp.model import Batch, Ints, Records, Request, Stream, concatenated
from unwarp.progress import Task
from unwarp.report.html.packing import Packed, deflated, small, wide
from unwarp.report.html.stretches import Stretch, inside
from unwarp.rules.occurrences import OCCURRENCE, stored_raw_ticks
from unwarp.values import frozen
from unwarp.writers.text import text_pages
from unwarp.writers.text_programs import Style

_POSITION_BITS = 44
#: Merged events have this in their context. The page shows it as their stamp.
_RAW_TICKS = re.compile(rb'(?m)^([^{\n]*)(?: \{raw_ticks=\d+}|(\{[^}"\n]*?) raw_ticks=\d+)')
_LONGEST_LINE, _SHORTEST_LINE, _TEXT_BYTES = 4096, 16, 64 << 20


@frozen
class Events:
    """Stream after stream, in file order, with their times as the trace has them."""

    table: Records  # of OCCURRENCE
    names: Sequence[str]
    name: Ints  # each one's position in `names`
    text: bytes  # a line for each

    @cached_property
    def _keys(self) -> Ints:
        return _keys(self.table)

    def rows_of(self, occurrences: Records) -> Ints:
        """Return the rows of some events, and -1 for those that are not here."""
        rows = self._keys.searchsorted(wanted := _keys(occurrences))
        return np.where(np.append(self._keys, -1)[rows] == wanted, rows, -1)

    def by_stream(self) -> Iterator[tuple[int, slice]]:
        numbers, starts, counts = np.unique(self.table["stream"], True, return_counts=True)
        for number, start, count in np.column_stack([numbers, starts, counts]).tolist():
            yield number, slice(start, start + count)

    def packed(self) -> dict[str, Packed]:
        table, times_ns = self.table, self.table["time_ns"]
        return {
            "time": wide(times_ns),
            "earliest": wide(table["earliest_ns"], time=times_ns),
            "latest": wide(table["latest_ns"], time=times_ns),
            "raw": wide(table["raw_ticks"], time=times_ns),
            **{name: small(table[name]) for name in ("stream", "position", "file", "offset")},
            "name": small(self.name),
        }

    def packed_text(self, room: int) -> str:
        """Return the lines, cut as short as they must be to take no more characters than that."""
        text, width = self.text, _LONGEST_LINE
        while len(packed := deflated(text)) > room and width > _SHORTEST_LINE:
            width = min(width, len(text) // len(self.table)) * room // len(packed) * 9 // 10
            text = _cut(text, width := max(width, _SHORTEST_LINE))
        return packed


def _keys(events: Records) -> Ints:
    keys: Ints = events["stream"].astype(np.int64) << _POSITION_BITS | events["position"]
    return keys


def _cut(text: bytes, width: int) -> bytes:
    return re.sub(rb"(?m)^(.{%d}).+" % width, r"\1…".encode(), text)


class _Reader:
    def __init__(self, stretches: Sequence[Stretch], count: int) -> None:
        self._stretches = np.array(stretches, np.int64)
        self._width = min(_TEXT_BYTES // (count or 1), _LONGEST_LINE)
        self.names: dict[str, int] = {}
        self.tables: list[Records] = []
        self.numbers = [np.zeros(0, np.int64)]
        self.texts: list[bytes] = []

    def _chosen(self, stream: Stream, number: int) -> Iterator[Batch]:
        done = 0
        for batch in stream.batches(Request()):
            rows = np.flatnonzero(inside(batch.events["time_ns"], self._stretches))
            if len(rows):
                self._note(taken := batch.take(rows), number, done + rows)
                yield taken
            done += len(batch)

    def _note(self, batch: Batch, stream: int, positions: Ints) -> None:
        table, numbers = np.zeros(len(batch), OCCURRENCE), np.empty(len(batch), np.int64)
        for column in ("time_ns", "earliest_ns", "latest_ns", "ticks", "offset"):
            table[column] = batch.events[column]
        table["stream"], table["position"] = stream, positions
        table["file"] = batch.packets["file"][batch.events["packet"]]
        for class_id, rows in by_class(batch):
            numbers[rows] = self.names.setdefault(batch.catalog[class_id].name, len(self.names))
            table["raw_ticks"][rows] = stored_raw_ticks(batch, class_id, rows)
        self.tables.append(table)
        self.numbers.append(numbers)

    def read(self, stream: Stream, number: int) -> None:
        label = re.escape(plain(f" {stream.name}").encode())
        before_name = re.compile(rb"(?m)^\S+(?: \[[^]\n]*])?(?:%b)? *" % label)
        start, lines, batches = len(self.tables), 0, self._chosen(stream, number)
        with suppress(UnwarpError):  # fields that cannot be decoded leave their lines empty
            for page in text_pages(batches, Style.TEXT):
                text = before_name.sub(b"", page.tobytes())
                text = _RAW_TICKS.sub(rb"\1\2", text) if stream.catalog.has_bounds else text
                self.texts.append(_cut(text, self._width))
                lines += self.texts[-1].count(b"\n")
        for _ in batches:
            pass
        self.texts.append(b"\n" * (sum(map(len, self.tables[start:])) - lines))


def read_events(streams: Sequence[Stream], stretches: Sequence[Stretch], count: int) -> Events:
    """Return the events in some stretches, which hold about `count`."""
    reader, task = _Reader(stretches, count), Task("embedding", len(streams))
    for number, stream in enumerate(streams):
        if stream.clock:
            reader.read(stream, number)
        task.advance(1)
    table = concatenated(reader.tables, OCCURRENCE)
    return Events(table, list(reader.names), np.concatenate(reader.numbers), b"".join(reader.texts))
