"""Stream through a file of JSON documents, a window at a time, and step over damage.

After damage, reading goes on at the next document that starts a line, or at the next record of
the same array. The latter only if no other array encloses it: else the damage might hide where one
parent ends and the next begins. A line that is cut just where a record could start takes the next
line for that record, and the damage shows after it.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.jsonscan.patterns import Patterns
from unwarp.jsonscan.values import VALUE, Chunk, Hole, Kind, Position, Values
from unwarp.model import Bytes
from unwarp.native import call

_FRAME = np.dtype([("start", "i8"), ("row", "i8"), ("state", "i4"), ("kind", "i4")])
_WALK = np.dtype(
    [(name, "i8") for name in ("offset", "depth", "needs_comma", "count", "stopped_at")]
    + [("frames", _FRAME, limits.JSON_DEPTH)]
)
_BOM, _WIDE_BOMS = b"\xef\xbb\xbf", (b"\xff\xfe", b"\xfe\xff")
_PADDING = 8
_SEARCH_BYTES, _OPENING_BYTES = 16 << 10, 256
_OPENING = re.compile(rb'(?:\[\s*)?\{\s*"[^"]*"')
#: An object that is no member's value; or an array of objects, at the start of a line.
_CANDIDATE = re.compile(rb'[^:\s]\s*?(\{(?=\s*")|(?<=\n)\[(?=\s*\{))|\n(\{)(?=\s*")')
_AFTER_MEMBER = re.compile(rb'\s*(\}|,\s*")')


class _Stop(IntEnum):
    MORE = 0
    FULL = 1
    DAMAGE = 2
    TOO_DEEP = 3


def scan(
    path: Path,
    patterns: Patterns,
    begin: Position | None = None,
    end: int | None = None,
    window_bytes: int = 1 << 20,
    may_stay_open: bool = False,
) -> Iterator[Chunk]:
    """Yield what matches. No file stays open between chunks.

    `begin` and `end` read a part again: a chunk's `begin`, and the offset of a later one's `end`.
    With `may_stay_open`, a document that is an array need not be closed.
    """
    size, position, damaged = path.stat().st_size, begin or _first(path), 0
    end = size if end is None else end
    while position.offset < end or (end == size and position.frames):
        with path.open("rb", buffering=0) as file:
            window = _Window(path, file, patterns, position, size)
            holes = window.read(min(window_bytes, end + 1 - position.offset), end, may_stay_open)
        if (damaged := damaged + len(holes)) > limits.JSON_HOLES:
            raise UnwarpError(path, f"is damaged in more than {limits.JSON_HOLES:,} places")
        yield Chunk(patterns, window.values(end), holes, position, position := window.position)


def scan_bytes(data: Bytes, patterns: Patterns) -> Chunk:
    """Return what matches in some documents that are in memory."""
    window = _Window(Path("JSON"), BytesIO(data.data), patterns, Position(), len(data))
    holes = window.read(len(data), len(data), may_stay_open=False)
    return Chunk(patterns, window.values(len(data)), holes, Position(), window.position)


def _first(path: Path) -> Position:
    with path.open("rb") as file:
        head = file.read(len(_BOM))
    if head.startswith(_WIDE_BOMS):
        advice = "Convert it first: iconv -f UTF-16 -t UTF-8 FILE > NEW"
        raise UnwarpError(path, "is UTF-16, but JSON must be UTF-8", advice)
    return Position(len(_BOM) * (head == _BOM))


class _Window:
    """Some bytes of the file, and a walk through them."""

    def __init__(
        self, path: Path, file: BinaryIO, patterns: Patterns, begin: Position, file_size: int
    ) -> None:
        self._path, self._file, self._patterns = path, file, patterns
        self._begin, self._file_size = begin, file_size
        self._walk = np.zeros((), _WALK)

    @property
    def position(self) -> Position:
        frames = self._frames.copy()
        frames["row"] = np.where(is_wanted := frames["row"] >= 0, is_wanted.cumsum() - 1, -1)
        return Position(
            int(self._walk["offset"]), bool(self._walk["needs_comma"]), frames.tobytes()
        )

    @property
    def _frames(self) -> np.ndarray:
        return self._walk["frames"][: self._walk["depth"]]

    def values(self, end: int) -> Values:
        rows = self._rows[: self._walk["count"]]
        return Values(self._data, self._begin.offset, rows[: rows["start"].searchsorted(end)])

    def read(self, size: int, end: int, may_stay_open: bool) -> list[Hole]:
        """Walk as far as the window reaches, and return the holes on the way."""
        holes, stop = [], self._start(size)
        while stop == _Stop.DAMAGE and self._walk["offset"] < end:
            holes.append(self._step_over())
            if self._walk["offset"] >= min(end, self._end):
                return holes
            stop = self._go_on()
        if stop == _Stop.MORE and self._end == end == self._file_size:
            rest = self._data[self._walk["offset"] - self._begin.offset : -_PADDING].tobytes()
            kinds = self._frames["kind"].tolist()
            is_whole = not kinds or (may_stay_open and kinds == [Kind.ARRAY])
            hole = self._close(end, end)
            holes += [] if is_whole and rest.strip() in (b"", b",") else [hole]
        return holes

    def _start(self, size: int) -> _Stop:
        """Walk from the beginning, in a window that is large enough to get somewhere."""
        offset, needs_comma, packed = self._begin
        frames, walk = np.frombuffer(packed, _FRAME), self._walk
        around = frames[frames["row"] >= 0]
        while True:
            self._data = np.empty(min(size, self._file_size - offset) + _PADDING, np.uint8)
            self._file.seek(offset)
            self._end = offset + self._file.readinto(self._data[:-_PADDING].data)  # type: ignore[attr-defined]
            if self._end != offset + len(self._data) - _PADDING:
                raise UnwarpError(self._path, "has changed since it was opened", "Work on a copy.")
            self._data[-_PADDING:] = 0
            self._rows = np.empty(len(around) + len(self._data) // 8, VALUE)
            self._rows[: len(around)] = [(s, -1, 0, 0, *rest) for s, _, *rest in around.tolist()]
            walk["offset"], walk["needs_comma"], walk["count"] = offset, needs_comma, len(around)
            walk["depth"], walk["frames"][: len(frames)] = len(frames), frames
            stop = self._go_on()
            if stop == _Stop.DAMAGE or walk["offset"] > offset or self._end == self._file_size:
                return stop
            if size >= limits.JSON_RECORD_BYTES:
                cause = f"a record here is longer than {limits.JSON_RECORD_BYTES >> 20} MiB"
                raise UnwarpError(f"{self._path}, byte {offset}", cause)
            size = min(4 * size, limits.JSON_RECORD_BYTES)

    def _go_on(self) -> _Stop:
        base, found = self._begin.offset, self._patterns
        given = (self._data, base, self._end - base, found.states, found.edges, found.names)
        while True:
            stop = _Stop(call("unwarp_json_scan", self._walk, *given, self._rows, len(self._rows)))
            if stop == _Stop.TOO_DEEP:
                place = f"{self._path}, byte {self._walk['stopped_at'] - 1}"
                raise UnwarpError(place, f"values nest more than {limits.JSON_DEPTH} deep")
            if stop != _Stop.FULL:
                return stop
            rows = np.empty(2 * len(self._rows) + 1, VALUE)
            rows.view(np.uint8)[: self._rows.nbytes], self._rows = self._rows.view(np.uint8), rows

    def _close(self, end: int, at: int) -> Hole:
        """End the document, and go on from `end`."""
        closers = bytes(b"]}"[kind - Kind.ARRAY] for kind in self._frames["kind"][::-1].tolist())
        start = int(self._walk["offset"])
        self._walk["offset"], self._walk["depth"] = end, 0
        return Hole(start, end, closers + b"\n" * (start > 0), at, at == self._file_size)

    def _step_over(self) -> Hole:
        start, needs_comma, frames = self.position
        at, kinds = int(self._walk["stopped_at"]), self._frames["kind"].tolist()
        has_records = kinds == [Kind.OBJECT] * (len(kinds) - 1) + [Kind.ARRAY]
        has_records = has_records and self._patterns.holds_records(self._frames["state"][-1])
        opening = self._opening(int(self._frames["start"][0])) if kinds else None
        # A line that was cut short swallows the next, so documents are sought before `at` too.
        tried = at - 2
        for offset, starts_line in self._candidates(start):
            if starts_line and (not kinds or opening == self._opening(offset)):
                if self._trial(Position(offset), 0) is None:
                    return self._close(offset, at)
            elif has_records and offset >= tried:
                failed = self._trial(Position(offset, False, frames), len(kinds))
                if failed is None:
                    self._walk["offset"], self._walk["needs_comma"] = offset, False
                    return Hole(start, offset, b",\n" * needs_comma, at, False)
                tried = failed
        return self._close(self._file_size, at)

    def _opening(self, offset: int) -> bytes:
        """Return how a document starts, up to its first key."""
        self._file.seek(offset)
        found = _OPENING.match(self._file.read(_OPENING_BYTES))
        return found[0] if found else b""

    def _candidates(self, offset: int) -> Iterator[tuple[int, bool]]:
        """Yield where a record or a document may start, and whether a line starts there."""
        last = offset
        for block in range(max(offset - 1, 0), self._file_size, _SEARCH_BYTES):
            self._file.seek(block)
            text = self._file.read(_SEARCH_BYTES + 2 * _OPENING_BYTES)
            for found in _CANDIDATE.finditer(text):
                if block + (at := found.end() - 1) > last:
                    yield (last := block + at), text[at - 1 : at] == b"\n"

    def _trial(self, position: Position, depth: int) -> int | None:
        """Return None if reading can go on from a position, or else how far that is no use.

        An object within a record looks like a record, until there are closing brackets to spare.
        """
        size = _OPENING_BYTES
        first = position.offset
        while True:
            trial = _Window(self._path, self._file, self._patterns, position, self._file_size)
            stop, position = trial._start(size), trial.position
            if position.offset == first or (depth and trial._is_member(first)):
                return first
            if stop == _Stop.DAMAGE and trial._walk["depth"] < depth:
                at = int(trial._walk["stopped_at"])
                return at if trial._data[at - trial._begin.offset] in b",]}" else None
            if stop == _Stop.DAMAGE or not depth or trial._end == self._file_size:
                return None
            size = min(4 * size, 1 << 20)

    def _is_member(self, start: int) -> bool:
        """Whether an object that was found here is followed by what only follows a member."""
        rows = self._rows[: self._walk["count"]]
        ends = rows["end"][rows["start"] == start] - self._begin.offset
        return any(_AFTER_MEMBER.match(self._data.data, end) for end in ends.tolist())
