"""Find kdump's lines in text: bare, among prose, or quoted in a reply.

Every change that is made to the text keeps its length, so that offsets stay those of the file.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unwarp.encoding import encoding_of
from unwarp.formats.ktrace.frames import read_bytes
from unwarp.formats.ktrace.types import System, types_of
from unwarp.formats.pasting import ESCAPE, LOG_PREFIX
from unwarp.model import Ints
from unwarp.time import SECOND
from unwarp.values import frozen

#: A label that several systems use gets the first one's number and name.
TYPES_BY_LABEL = {
    it.label.encode(): (number, it)
    for system in (System.OPENBSD, System.FREEBSD, System.NETBSD)
    for number, it in reversed(list(types_of(system).items()))
}
_TIME = rb"-?[1-3]?\d{1,9}\.\d{6}(?:\d{3})?"
_LABELS = b"|".join(TYPES_BY_LABEL)
LINE = re.compile(
    rb"^( *+%b(?:[ \t`]|[A-Za-z]{0,16}[>|:#]|&gt;){0,80}+)"  # indentation and marks of quotation
    rb"((\d{1,7})(?:[ \t/]++(\d{1,9}))?[ \t]++\S.{0,39}?[ \t]++"  # pid, thread, command
    rb"(?=(%b))(?:(%b)[ \t]++){1,3}(?:\d{1,4}[ \t]++)?"  # the first and last time, a cpu
    rb"(?!.*(?:\0{4}|\xff{4}))"  # such a run overwrote something, perhaps the next lines
    rb"(%b)\b[ \t]*+(\w{0,16}).*)" % (LOG_PREFIX, _TIME, _TIME, _LABELS),
    re.MULTILINE,
)
#: Enough of a record's line to show that it was one: a time or a pid, and a word like a label.
_REMAINS = re.compile(
    rb"[\0-\6\x10-\x19\x1c-\x1f]|\xff\xff|"  # no prose has these, so they overwrote something
    rb"\d\.\d{6,9}[ \t]++[A-Z]{2,}\b|\d[ \t].{0,80}[ \t](?:%b)[ \t]|^\W*+\d++[ \t].{1,50}\d\.\d{3}"
    % _LABELS
)
#: How kdump goes on with a record: a string's lines, a dump in hexadecimal, a structure.
_DATA = re.compile(LOG_PREFIX + rb'[>|:#` ]*?(?: {7}|\t|")')
_FILLED = re.compile(rb"(?m)^[ \t>|:#`]*+[^\n].*")
_LOOKALIKES = {"\u00a0": b"  ", "\u2212": b"  -", "\u2013": b"  -", "\ufeff": b"   "}
_QUOTATION = b" \t\n>|:#`"
_WINDOW = 1 << 20


def _unit(head: bytes) -> str:
    """Return the type of one character: UTF-16 is what PowerShell's `>` writes."""
    return {"utf-16-le": "<u2", "utf-16-be": ">u2"}.get(encoding_of(head)[0], "u1")


def plain(data: bytes, unit: str | None = None) -> bytes:
    """Return text with a byte for each unit, and with ASCII's spaces, minus signs and newlines."""
    if (unit := unit or _unit(data)) != "u1":
        units = np.frombuffer(data, unit, len(data) // 2)
        narrow = np.where(units < 128, units, ord("?")).astype(np.uint8)
        for lookalike, meant in _LOOKALIKES.items():
            narrow[units == ord(lookalike)] = meant[-1]
        data = narrow.tobytes()
    for lookalike, meant in _LOOKALIKES.items():
        data = data.replace(lookalike.encode(), meant)
    data = ESCAPE.sub(lambda escape: b" " * len(escape[0]), data)
    return re.sub(rb"(?<![\x80-\xff])\xa0+", lambda run: b" " * len(run[0]), data).replace(
        b"\r", b"\n"
    )


class Text:
    """A text file. Positions count units, of `unit_bytes` each."""

    def __init__(self, path: Path) -> None:
        self._path, self._unit = path, _unit(read_bytes(path, 0, 4096).tobytes())
        self.unit_bytes = np.dtype(self._unit).itemsize

    def read(self, position: int, size: int) -> bytes:
        data = read_bytes(self._path, position * self.unit_bytes, size * self.unit_bytes)
        return plain(data.tobytes(), self._unit)

    def windows(self) -> Iterator[tuple[int, bytes]]:
        """Yield runs of whole lines, with their positions."""
        position = 0
        while text := self.read(position, _WINDOW):
            if len(text) == _WINDOW:
                text = text[: text.rfind(b"\n") + 1 or None]
            yield position, text
            position += len(text)


@frozen
class Lines:
    """Columns, with a row for each of kdump's lines."""

    positions: Ints
    sizes: Ints
    after_prose: NDArray[np.bool_]
    pids: Ints
    threads: Ints
    first_times: NDArray[Any]  # as printed; the same as the last if there is one column
    last_times: NDArray[Any]
    labels: NDArray[Any]
    words: NDArray[Any]  # the first after the label


def lines_in(text: bytes, position: int) -> Lines | None:
    """Return the lines of a window that starts at `position`, if it has any."""
    pieces, stride = LINE.split(text), LINE.groups + 1
    if len(pieces) == 1:
        return None
    gaps, marks, whole, pids, threads, *rest = (pieces[i:-1:stride] for i in range(stride))
    sizes = np.array([list(map(len, column)) for column in (gaps, marks, whole)])
    filled = np.array([bool(gap.strip(_QUOTATION)) for gap in gaps])
    numbers = (np.array(pids), np.array([thread or b"0" for thread in threads]))
    return Lines(
        position + np.cumsum(sizes.sum(axis=0)) - sizes[2],
        sizes[2],
        filled,
        *(column.astype(np.int64) for column in numbers),
        *map(np.array, rest),
    )


def skipped_in(text: bytes, position: int, lines: Lines | None) -> Iterator[tuple[int, bool]]:
    """Yield where each line starts that belongs to no record, and whether it looks like one."""
    begins, ends = [0], [len(text)]
    if lines:
        rows = np.flatnonzero(np.append(lines.after_prose, True))
        begins = np.append(0, lines.positions + lines.sizes - position)[rows].tolist()
        starts = (lines.positions[rows[:-1]] - position).tolist()
        ends = [*(text.rfind(b"\n", 0, start) for start in starts), len(text)]
    for begin, end in zip(begins, ends, strict=True):
        in_record = bool(begin or position)
        for line in _FILLED.finditer(text, begin, end):
            looks_like_one = _REMAINS.search(line[0][:300]) is not None
            # A last line that has no end, and starts with a number, is what a cut left of one.
            looks_like_one |= line.end() == len(text) and bool(re.match(rb"\W*\d", line[0]))
            is_data = _DATA.match(line[0]) is not None
            if not (in_record := in_record and is_data and not looks_like_one):
                yield position + line.start(), looks_like_one


def readings_ns(printed: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return what times mean if the sign covers the whole number, and if only the seconds.

    A kdump that prints the two fields of a negative timespec, with a dot between, means the
    second. It never prints `-0`, so that is read one way only.
    """
    whole, _, digits = np.char.partition(printed, b".").T
    seconds, negative = whole.astype(np.int64), np.char.startswith(whole, b"-")
    fraction_ns = np.char.ljust(digits, 9, b"0").astype(np.int64)
    plainly = seconds * SECOND + np.where(negative, -fraction_ns, fraction_ns)
    return plainly, np.where(seconds < 0, seconds * SECOND + fraction_ns, plainly)
