"""The rows that `sync --apply` places: all of a file's, or a pipe's as they come.

A pipe's rows are held on disk for as long as later ones could change their times. If it ends
meanwhile, they are read as a file is.
"""

import codecs
import fcntl
import io
import os
import select
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from unwarp import progress
from unwarp.clock.map import ClockMap
from unwarp.clock.settings import Readings, log_bits
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Findings
from unwarp.formats.growing import READ_BYTES
from unwarp.guesses import live as guess
from unwarp.model import Ints
from unwarp.tables.delimited import DelimitedTable
from unwarp.tables.evidence import COUNTER_NAMES, EventRows, arrival_column
from unwarp.tables.names import stated_names
from unwarp.tables.pieces import Pieces
from unwarp.tables.table import Block
from unwarp.time import SECOND

_LABEL, _TO_END = "standard input", "until it ends: "
_NO_CSV = _TO_END + "only sound CSV in UTF-8, with a column of whole ticks, is placed as it comes."
_NARROW = "until they show that they have all the counter's bits. If they do, give --bits 64."


def is_piped(path: str) -> bool:
    return path == "-" and not stat.S_ISREG(os.fstat(0).st_mode)


def _spans(clock_map: ClockMap) -> list[tuple[int, int]]:
    return [(e.origin + e.first, e.origin + e.last) for e in clock_map.epochs]


class FileRows:
    def __init__(self, path: str, options: Mapping[str, str]) -> None:
        self.rows = EventRows(path, options)

    @property
    def findings(self) -> Sequence[Finding]:
        return self.rows.findings

    def suited(self, clock_map: ClockMap) -> ClockMap:
        """Return the map for these rows, which may hold fewer of the counter's bits."""
        rows = self.rows
        rows.count_at(clock_map.hz)
        if clock_map.limits.states_bits or rows.is_spelled or not rows.table.first:
            return clock_map
        log, label = Readings(self.preview()), rows.table.source.label
        bits = log_bits(log, _spans(clock_map), clock_map.hz, label, None)
        if not bits or bits >= clock_map.limits.bits:
            return clock_map
        narrower, found = replace(clock_map.limits, bits=bits), {*clock_map.found, "bits"}
        return replace(clock_map, limits=narrower, found=tuple(sorted(found)))

    def preview(self) -> Iterator[Ints]:
        """Yield the readings that `ClockMap.placer` needs beforehand."""
        return (ticks for _, ticks in self.rows.stamped())

    def stamped(self) -> Iterator[tuple[Block, Ints]]:
        task, done = progress.Task("placing", self.rows.table.source.size), 0
        for block, ticks in self.rows.stamped():
            yield block, ticks
            task.advance(int(block.offsets[-1]) - done)
            done = int(block.offsets[-1])


class _Input(io.RawIOBase):
    """Standard input, whose start can be read twice. A long wait is explained, once."""

    def __init__(self, tell: Callable[[str], object]) -> None:
        self._kept = tempfile.TemporaryFile(prefix="unwarp-")  # noqa: SIM115
        self._keeps, self._tell = True, tell
        self._due_ns = time.monotonic_ns() + guess.PATIENCE_NS
        self.why_held = self._told = ""
        with suppress(OSError, AttributeError):  # its writer then waits less often
            fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, READ_BYTES)

    def rewind(self) -> None:
        self._keeps = False
        self._kept.seek(0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (self._keeps or self._kept.closed):
            if size := self._kept.readinto(buffer):
                return size
            self._kept.close()
        if self.why_held not in ("", self._told):
            left_ns = self._due_ns - time.monotonic_ns()
            if left_ns <= 0 or not select.select([0], [], [], left_ns / SECOND)[0]:
                self._tell(f"The rows of {_LABEL} are held {self.why_held}")
                self._told = self.why_held
        select.select([0], [], [])
        size = os.readv(0, [buffer])
        if self._keeps:
            self._kept.write(memoryview(buffer)[:size])
        return size

    def chunks(self) -> Iterator[bytes]:
        """Yield what has come, and at the end nothing."""
        while data := self.read(READ_BYTES):
            yield data
        yield b""


class _PipedRows(FileRows):
    """`head` has the header and the first rows."""

    def __init__(self, pipe: _Input, head: bytes, options: Mapping[str, str]) -> None:
        with tempfile.NamedTemporaryFile(prefix="unwarp-") as file:
            file.write(head)
            file.flush()
            super().__init__(file.name, options)
            self._first = [ticks for _, ticks in self.rows.stamped()]
        self._pipe, self._options, self._found = pipe, options, Findings()
        self._unstated: ClockMap | None = None  # the map, if it does not state a width

    @property
    def findings(self) -> Sequence[Finding]:
        return self._found.worst_first()

    def suited(self, clock_map: ClockMap) -> ClockMap:
        self._unstated = None if clock_map.limits.states_bits else clock_map
        return clock_map

    def preview(self) -> Iterator[Ints]:
        return iter(self._first)

    def stamped(self) -> Iterator[tuple[Block, Ints]]:
        pieces, log = _pieces(self._options), Readings()
        for data in self._pipe.chunks():
            table = pieces.add(data, is_last=not data)
            self._found.extend(pieces.findings)
            pieces.findings.clear()
            if table:
                self.rows.table = table
                for block, ticks in self.rows.stamped():
                    log.see(ticks)
                    self._require_no_wrap(log)
                    yield block, ticks
                self._found.extend(self.rows.findings)

    def _require_no_wrap(self, log: Readings) -> None:
        own = self._unstated
        may_wrap = own and log.wraps and log.width < own.limits.bits
        if own and may_wrap and log_bits(log, _spans(own), own.hz, _LABEL, None):
            raise UnwarpError(
                _LABEL,
                f"its counter wraps at {log.width} bits, and the evidence's does not, so the rows "
                "that were printed may be in another lap",
                f"Give --bits {log.width} and --start, or the rows as a file.",
            )


def _pieces(options: Mapping[str, str]) -> Pieces:
    expected = stated_names(options.get("time_column")) or COUNTER_NAMES
    return Pieces(_LABEL, None, expected, skips=False)


def _needs_all(rows: EventRows, clock_map: ClockMap, has_start: bool) -> str:
    """Return why the last row may change the times of the first, if it may."""
    limits, was_reset = clock_map.limits, len(clock_map.epochs) > 1
    if not isinstance(rows.table, DelimitedTable) or rows.table.analyser or rows.is_spelled:
        return _NO_CSV
    if not (was_reset or limits.bits < 64):
        halts = "the gaps between them say where the counter halted."
        return _TO_END + halts if 0 < limits.min_speed < 1 else ""
    if arrival_column(rows.table) is not None or (has_start and not was_reset):
        return ""
    if was_reset:
        return _TO_END + "the counter was reset. A column arrival_ns would say each row's run."
    return _TO_END + "the counter wraps. Give --start, or a column arrival_ns."


def _has_all_bits(log: Readings, clock_map: ClockMap) -> bool:
    """Whether readings are as wide as the evidence's, or else lie among them and not by chance."""
    limits, (firsts, lasts) = clock_map.limits, zip(*_spans(clock_map), strict=True)
    width = min(limits.bits, max(lasts).bit_length())
    if limits.states_bits:
        return True
    is_among = log.most >= min(firsts) and not log.width <= guess.USUAL_BITS < width
    return (log.width >= width or is_among) and not (log.wraps and log.width < limits.bits)


def piped_rows(
    clock_map: ClockMap, has_start: bool, options: Mapping[str, str], tell: Callable[[str], object]
) -> FileRows:
    """Read standard input until its rows can be placed."""
    pipe, pieces, log, piped = _Input(tell), _pieces(options), Readings(), None
    text = codecs.getincrementaldecoder("utf-8")()
    try:
        for data in filter(None, pipe.chunks()):
            text.decode(data)
            if not (table := pieces.add(data)):
                continue
            piped = piped or _PipedRows(pipe, pieces.whole, options)
            pieces.findings.clear()
            piped.rows.table = table
            if why := _needs_all(piped.rows, clock_map, has_start):
                pipe.why_held = why
                break
            for _, ticks in piped.rows.stamped():
                log.see(ticks)
            if _has_all_bits(log, clock_map):
                pipe.why_held = ""
                pipe.rewind()
                return piped
            pipe.why_held = _NARROW
    except (UnwarpError, UnicodeDecodeError):  # the reader of files knows more forms
        pipe.why_held = _NO_CSV
    pipe.rewind()
    sys.stdin = io.TextIOWrapper(io.BufferedReader(pipe))
    return FileRows("-", options)
