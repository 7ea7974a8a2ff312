"""Find the records of a text log, a window of lines at a time."""

import re
from collections.abc import Iterator
from dataclasses import field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp import limits
from unwarp.decode.arrays import to_arrow, to_numpy
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding
from unwarp.formats.log import diagnoses
from unwarp.formats.log.dialects import Dialect
from unwarp.formats.log.lines import Field, Lines, Source, cut_out
from unwarp.formats.log.matches import Matches
from unwarp.formats.pasting import place_of_line
from unwarp.guesses import logs as guess
from unwarp.model import Bytes, Ints, Mask
from unwarp.spelling.dates import are_dates
from unwarp.spelling.decimals import Decimals
from unwarp.spelling.spans import Spans
from unwarp.values import frozen

_MARK = b"\xef\xbb\xbf"
_LONGEST_ESCAPE = 42
_NO_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)
#: Bytes that are in no encoding's text, and that neither terminals nor protocols put into it.
_IS_NOISE = np.isin(np.arange(256), [0, 4, 5, 6, *range(14, 27), 127, 255])
#: Zephyr's and candump's words for what they lost.
_LOSS = r"--- (?P<a>\d{1,9}) messages dropped ---|^DROPCOUNT: dropped (?P<b>\d{1,9}) CAN"


def _shown(raw: bytes, newline: int) -> Mask | None:
    """Tell which bytes a terminal shows, unless all do."""
    has_mark = _MARK[0] in raw and _MARK in raw  # one byte is found far sooner than three
    if not (has_mark or any(byte in raw for byte in {0, 13, 27} - {newline})):
        return None
    data = np.frombuffer(raw, np.uint8)
    is_shown: Mask = ((data != 13) & (data != 0)) | (data == newline)
    for mark in re.finditer(_MARK, raw):
        is_shown[slice(*mark.span())] = False
    if len(starts := np.flatnonzero((data[:-1] == 27) & (data[1:] == ord("[")))):
        stops = np.append(np.flatnonzero((data < 32) | (data >= 64)), len(data) - 1)
        ends = stops[stops.searchsorted(starts + 2).clip(max=len(stops) - 1)]
        is_whole = (data[ends] >= 64) & (data[ends] < 127) & (ends - starts < _LONGEST_ESCAPE)
        edges = np.zeros(len(data) + 1, np.int8)
        edges[starts[is_whole]] = 1
        edges[ends[is_whole] + 1] -= 1
        is_shown &= edges[:-1].cumsum(dtype=np.int8) == 0
    return is_shown


def _edges(data: Bytes, newline: int) -> tuple[Ints, Ints]:
    """Return where each line starts and ends. The last has no ending, and may be empty."""
    ends = np.flatnonzero(data == newline)
    return np.append(0, ends + 1), np.append(ends, len(data))


def _shape(start: bytes) -> list[str]:
    """Return a pattern for each run of digits, letters or blanks, and for each other byte."""
    kinds = {"digits": r"\d+", "letters": "[A-Za-z]+", "blanks": " +"}
    runs = re.finditer(rb"(?s)(?P<digits>\d+)|(?P<letters>[A-Za-z]+)|(?P<blanks> +)|.", start)
    return [kinds.get(run.lastgroup or "", rf"\x{run[0][0]:02x}") for run in runs]


@frozen
class Text(Source):
    path: Path
    dialect: Dialect
    newline: int
    has_dates: bool | None = None  # or else numbers; None: not known yet
    matches: Matches = field(default_factory=Matches, compare=False)

    @property
    def numbers(self) -> frozenset[str] | None:  # type: ignore[override]
        return None if self.dialect.is_own else frozenset(("pid", "thread", "priority"))

    @property
    def guesses_names(self) -> bool:  # type: ignore[override]
        return self.dialect.guesses_names

    def read(self, begin: int, end: int | None, window_bytes: int) -> Iterator[Lines]:
        size = self.path.stat().st_size
        end, wanted = size if end is None else end, window_bytes
        while begin < end:
            with self.path.open("rb") as file:
                file.seek(begin)
                raw = file.read(count := min(wanted, end - begin))
            if len(raw) < count:
                raise UnwarpError(self.path, "became shorter while it was read")
            window = _Window(self, raw, begin)
            stop = window.count if begin + len(raw) == end else window.last_record()
            if not stop and wanted < limits.ROW_BYTES and window.count < limits.LOG_RECORD_LINES:
                wanted *= 4
                continue
            lines = window.lines(stop or max(window.count - 1, 1), begin + len(raw) == size)
            yield lines
            begin, wanted = lines.end, window_bytes


class _Window:
    """Some bytes that start a line. `text` is what a terminal shows of them."""

    def __init__(self, source: Text, raw: bytes, base: int) -> None:
        self._source, self._raw, self._base = source, raw, base
        data, dialect = np.frombuffer(raw, np.uint8), source.dialect
        is_shown = _shown(raw, source.newline)
        self._text = data if is_shown is None else data[is_shown]
        self._starts, self._ends = edges = _edges(self._text, source.newline)
        self._raw_edges = edges if is_shown is None else _edges(data, source.newline)
        self.count = len(self._starts)
        self._lines = cut_out(self._text, self._starts, self._ends - self._starts)
        self._groups = source.matches.of(raw, self._lines, dialect)
        at, sizes = self._groups["time"]
        self._is_shaped, offsets = sizes > 0, self._starts + at
        if is_shown is not None:
            offsets = np.append(np.flatnonzero(is_shown), len(data))[offsets]
        self._stamps = Spans(data, offsets, sizes, base)
        self._is_excused = self._has(self._lines, dialect.untimed)
        self._is_timed = self._are_times() & ~self._is_excused
        # A stamp that the file's end touches may have lost digits.
        rest = self._text[self._starts[-1] + at[-1] + sizes[-1] :].tobytes()
        self._is_timed[-1] &= bool(rest.strip(b"0123456789:.,")) and not self._stops_short()

    def _stops_short(self) -> bool:
        """Whether the last line, but for its digits, is a part of recent ones and equal to none."""
        recent = self._lines[-guess.RECENT_LINES :].to_pylist()
        *others, last = ((each or b"").translate(_NO_DIGITS).rstrip() for each in recent)
        return last not in others and any(each.startswith(last) for each in others)

    def _are_times(self) -> Mask:
        has_dates, unit_ns = self._source.has_dates, self._source.dialect.unit_ns
        found = np.zeros(self.count, bool) if has_dates is False else are_dates(self._stamps)
        return found if has_dates else found | ~Decimals(unit_ns or 1).read(self._stamps).is_bad

    @staticmethod
    def _has(lines: pa.Array, pattern: str) -> Mask:
        if not pattern:
            return np.zeros(len(lines), bool)
        return to_numpy(pc.match_substring_regex(lines, pattern))

    def last_record(self) -> int:
        """Return the line that begins the last record, which may go on after the window."""
        rows = np.flatnonzero(self._is_timed[:-1])
        return int(rows[-1]) if len(rows) else 0

    def lines(self, stop: int, ends_file: bool) -> Lines:
        """Return the records before a line."""
        rows, others = (np.flatnonzero(each[:stop]) for each in (self._is_timed, ~self._is_timed))
        others = others[self._has(self._lines.take(to_arrow(others)), r"\S")]
        starts, ends = self._raw_edges
        end = self._base + int(starts[stop] if stop < self.count else len(self._raw))
        shape, findings, holes = self._shape_of(rows), [], []
        if ends_file and len(others) and others[-1] == self.count - 1 and self._is_cut(shape):
            findings.append(self._found(diagnoses.CUT, others[-1:]))
            others, holes = others[:-1], [(self._base + int(starts[-1]), end)]
        found = chain(findings, self._about(others, shape), self._noise(stop))
        filled = np.union1d(rows, others) if len(others) else rows
        lasts = filled[filled.searchsorted(np.append(rows[1:], stop)[: len(rows)]) - 1]
        data, mark = self._stamps.data, len(_MARK) * self._raw.startswith(_MARK)
        edges = np.maximum(starts[rows], mark), ends[lasts] - (data[ends[lasts] - 1] == 13)
        spans = self._spans(rows, self._ends[lasts])
        fields = {
            name: Field(sizes > 0, partial(cut_out, self._text, at, sizes))
            for name, (at, sizes) in spans.items()
        }
        is_own = self._source.dialect.is_own
        hosts = fields["host"].text() if "host" in fields and not is_own else None
        if self._source.dialect.name == "candump":
            fields["id"] = fields["event"]
        names = (
            fields.pop("event").text() if "event" in fields else pa.nulls(len(rows), pa.binary())
        )
        where = self._stamps.rows(rows), self._base + edges[0], self._base + edges[1], end
        return Lines(*where, names, fields, hosts, None, found, holes)

    def _spans(self, rows: Ints, ends: Ints) -> dict[str, tuple[Ints, Ints]]:
        """Return each field's spans. A message that ends its line takes the next ones."""
        spans, starts = dict[str, tuple[Ints, Ints]](), self._starts[rows]
        for group in sorted(self._groups, key=lambda each: each[-1].isdigit()):
            at, sizes = (each.take(rows) for each in self._groups[group])
            at, name = at + starts, group
            if group == "message":
                goes_on = (sizes == 0) | (at + sizes == self._ends[rows])
                sizes = np.where(goes_on, ends - at, sizes)
            if not self._source.dialect.is_own:
                name = group.rstrip("123")
            if name in spans:
                old_at, old = spans[name]
                at, sizes = np.where(old > 0, old_at, at), np.where(old > 0, old, sizes)
            spans[name] = at, np.maximum(sizes, 0)
        del spans["time"]
        return dict(sorted(spans.items(), key=lambda each: each[0] == "message"))

    def _shape_of(self, rows: Ints) -> list[str]:
        """Return how the last record starts, up to the byte after its stamp."""
        if not len(rows):
            return []
        size = sum(int(each[rows[-1]]) for each in self._groups["time"]) + 1
        return _shape(self._lines[int(rows[-1])].as_py()[: min(size, 200)])

    def _is_cut(self, shape: list[str]) -> bool:
        """Whether the last line, which has no ending, stops before its stamp and its head do."""
        own = _shape(self._lines[self.count - 1].as_py()[:200])
        own, shape = ([run for run in each if run != " +"] for each in (own, shape))
        is_start = own[: len(shape)] == shape[: len(own)] and own != ["[A-Za-z]+"]
        return bool(shape and is_start) or bool(self._is_shaped[-1] and not self._is_excused[-1])

    def _about(self, rows: Ints, shape: list[str]) -> Iterator[Finding]:
        """Account for the lines that have no time."""
        if not len(rows):
            return
        lines = self._lines.take(to_arrow(rows))
        is_alike = self._has(lines, "^" * bool(shape) + "".join(shape)) | self._is_shaped[rows]
        is_alike &= ~self._is_excused[rows]
        if is_alike.any():
            yield self._found(diagnoses.UNREAD, rows[is_alike])
        is_loss = self._has(lines, _LOSS)
        for row in rows[is_loss].tolist():
            found = re.search(_LOSS.encode(), self._lines[row].as_py())
            lost = int(found["a"] or found["b"]) if found else 0
            yield diagnoses.lost(self._found(diagnoses.LOST, np.array([row])).places[0], lost)
        if (plain := ~is_alike & ~is_loss).any():
            yield self._found(diagnoses.UNTIMED, rows[plain])

    def _noise(self, stop: int) -> Iterator[Finding]:
        """Find the lines that hold what is no text. Zeros at the end were only never written."""
        data = self._stamps.data[: len(self._raw.rstrip(b"\0"))]
        odd = np.flatnonzero((data < 27) | (data > 126))
        rows = self._raw_edges[0].searchsorted(odd[_IS_NOISE[data[odd]]], "right") - 1
        if len(rows := np.flatnonzero(np.bincount(rows)[:stop] >= guess.NOISE_BYTES)):
            yield self._found(diagnoses.NOISE, rows)

    def _found(self, diagnosis: Diagnosis, rows: Ints) -> Finding:
        offsets, starts = self._base + self._raw_edges[0][rows], self._starts[rows]
        places = (
            place_of_line(self._source.path, int(offset), self._text[start:][:200].tobytes())
            for offset, start in zip(offsets, starts, strict=True)
        )
        return diagnosis.at_many(places, len(rows), None)
