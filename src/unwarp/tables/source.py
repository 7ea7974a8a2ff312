"""The bytes of a table: a file that can be read twice, and its text as windows of UTF-8."""

import codecs
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from unwarp import limits
from unwarp.encoding import encoding_of
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Findings, Place, Verdict
from unwarp.model import Ints
from unwarp.tables import is_text
from unwarp.tables.cells import strings
from unwarp.unpack import unpacked

CHUNK_BYTES = 1 << 20
_SAMPLE_BYTES = 120_000  # from which the encoding is told
#: Stands for one byte that is no UTF-8 until its place is noted. It is as long as U+FFFD.
_BAD_BYTE = "\uffff"
#: Two control characters close together, or a run of what unwritten or erased memory reads as.
_GARBAGE = re.compile(
    rb"[\1-\6\16-\31\34\35][^\n]{0,40}[\1-\6\16-\31\34\35]|(?:\0|\xc3\xbf|\xef\xbf\xbd){8,}"
)
_PLAIN = b"\t\r\n" + bytes(range(32, 127))
_GARBLED = Diagnosis(
    "corrupt/garbled-row",
    Verdict.UNEXPLAINED,
    "Some rows of a table hold bytes that are no text.",
    "If damage overwrote the ends of lines there, rows were lost, and two others were joined.",
    "They were read as they stand. Look at them, and remove them if they are damaged.",
)
_UNUSED = Diagnosis(
    "skipped-lines/unused-space",
    Verdict.BENIGN,
    "A table ends in space that was never written.",
    "All its last bytes are zero, or 0xff as in erased flash.",
    "They were left out.",
)
codecs.register_error("unwarp-byte", lambda error: (_BAD_BYTE, error.start + 1))


class Source:
    """A file, unpacked. Standard input (`-`) and pipes are copied to a temporary one."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self.label = "standard input" if str(path) == "-" else str(path)
        if str(path) == "-":
            self._spool(sys.stdin.buffer)
        elif not self.path.exists():
            raise UnwarpError(path, "no such file")
        elif self.path.is_dir():
            raise UnwarpError(path, "is a folder, where a table was wanted")
        elif not self.path.is_file():
            with self.path.open("rb") as pipe:
                self._spool(pipe)
        self.path, self.findings = unpacked(self.path)
        self.size = self.path.stat().st_size  # what a logger adds from now on is not read

    def _spool(self, pipe: BinaryIO) -> None:
        with tempfile.NamedTemporaryFile(prefix="unwarp-", delete=False) as copy:
            self.path = Path(copy.name)
            weakref.finalize(self, self.path.unlink, missing_ok=True)
            shutil.copyfileobj(pipe, copy)

    def read(self, offset: int, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def chunks(
        self, size: int = CHUNK_BYTES, end: int | None = None
    ) -> Iterator[tuple[bytes, bool]]:
        """Yield pieces, and whether each is the last. That takes in a short rest."""
        end = self.size if end is None else end
        for offset in range(0, max(end - size + 1, 1), size):
            is_last = offset + 2 * size > end
            yield self.read(offset, end - offset if is_last else size), is_last

    def used_size(self) -> int:
        """Return its size without the space at its end that was never written."""
        end, last = self.size, self.read(max(self.size - 8, 0), 8)
        filler = b"\xff" if last == b"\xff" * 8 else b"\0"
        while end and last.endswith(filler):
            last = self.read(start := max(end - CHUNK_BYTES, 0), end - start)
            end = start + len(kept := last.rstrip(filler))
            last = kept or last
        return end


class Text:
    """A source that is text."""

    def __init__(self, source: Source) -> None:
        self.source, head = source, source.read(0, min(source.size, CHUNK_BYTES))
        if head.startswith(b"\xd0\xcf\x11\xe0"):
            raise UnwarpError(source.label, "is an old workbook", "Save it as xlsx or CSV.")
        used = source.used_size() if b"\n" in head or b"\r" in head else source.size
        whole = -(-used // 4) * 4 if 0 in head[:used][:8] else used  # its characters may be wide
        telling = (chunk for chunk, _ in source.chunks(_SAMPLE_BYTES, whole) if not chunk.isascii())
        self.encoding, self._start = encoding_of(next(telling, head[: min(whole, _SAMPLE_BYTES)]))
        self.unit = len("e".encode(self.encoding))
        self.size = min(-(-used // self.unit) * self.unit, source.size)
        self.head = head[self._start : self.size].decode(self.encoding, "replace")
        if not is_text(self.head[:4096]):
            raise UnwarpError(
                source.label,
                f"is not text: byte {head.index(0)} is zero",
                "Describe binary records with --layout, as in '<ticks:u64,id:u32,kind:u16,_:u16'.",
            )

    def windows(self, found: Findings) -> Iterator["Window"]:
        """Yield the text. Each window starts with what was not `used` of the one before."""
        is_utf8, bad = self.encoding == "utf-8", _BAD_BYTE.encode()
        decoder = codecs.getincrementaldecoder(self.encoding)(
            "unwarp-byte" if is_utf8 else "replace"
        )
        rest, line, offset = b"", 1, self._start
        if unused := self.source.size - self.size:
            found.add(_UNUSED.at(Place(self.source.label, self.size, detail=f"{unused:,} bytes.")))
        for number, (chunk, is_last) in enumerate(self.source.chunks(end=self.size)):
            chunk = chunk[0 if number else self._start :]
            is_plain = is_utf8 and chunk.isascii() and rest.isascii() and not decoder.getstate()[0]
            data = rest + (chunk if is_plain else decoder.decode(chunk, is_last).encode())
            data = data.rstrip(b"\x1a") if is_last else data  # DOS's end mark
            is_open = is_last and not data.endswith((b"\n", b"\r"))
            window = Window(self, data + b"\n" * is_last, line, offset, is_last, is_open)
            if not is_plain and is_utf8:
                window.bad_bytes = [each.start() for each in re.finditer(bad, data)]
                window.data = window.data.replace(bad, "\ufffd".encode())
            yield window
            found.extend(window.garbled())
            rest, used = data[window.used :], np.array([window.used])
            line, offset = int(window.lines(used)[0]), int(window.offsets(used)[0])
            if len(rest) > limits.ROW_BYTES:
                cause = f"this row does not end within {limits.ROW_BYTES >> 20} MiB"
                advice = "Look for a quote or a bracket that is never closed."
                raise UnwarpError(f"{self.source.label}:{line}", cause, advice)


@dataclass
class Window:
    """Some text, and where it starts in its file. Positions count bytes of `data`."""

    text: Text
    data: bytes  # the last window ends with a newline of our own
    line: int
    offset: int
    is_last: bool
    is_open: bool  # the file's last line has no end
    used: int = 0
    bad_bytes: Sequence[int] = ()  # where U+FFFD stands for one byte

    @cached_property
    def edges(self) -> Ints:
        """Where each whole line starts, and the last one ends: at LF, or a CR without LF."""
        data = np.frombuffer(self.data, np.uint8)
        ends = data == 10
        if b"\r" in self.data:
            ends[:-1] |= (data[:-1] == 13) & ~ends[1:]
        return np.append(0, np.flatnonzero(ends) + 1)

    def between(self, edges: Ints) -> pa.Array:
        return strings(self.data, edges)

    def lines(self, positions: Ints) -> Ints:
        return self.line - 1 + self.edges.searchsorted(positions, "right")

    def offsets(self, positions: Ints) -> Ints:
        if self.text.encoding != "utf-8":
            positions = self._bytes_before[positions]
        elif self.bad_bytes:
            positions = positions - 2 * np.searchsorted(self.bad_bytes, positions)
        return np.minimum(self.offset + positions, self.text.size)

    @cached_property
    def _bytes_before(self) -> Ints:
        unit, leads = self.text.unit, np.frombuffer(self.data, np.uint8)
        units = (leads & 0xC0 != 0x80).astype(np.int32) + (leads >= 0xF0) * (unit == 2)
        return np.append(0, np.cumsum(units * unit, dtype=np.int64))

    def place(self, start: int) -> Place:
        """Return the place of the row that starts here."""
        line, offset = (int(each(np.array([start]))[0]) for each in (self.lines, self.offsets))
        words = self.data[start : start + 60].splitlines()[0].decode(errors="ignore")
        return Place(self.text.source.label, offset, detail=f"Line {line}: {words}")

    def garbled(self) -> Iterator[Finding]:
        """Report the lines that were used although they hold garbage."""
        if self.data.translate(None, _PLAIN):
            runs = np.array([each.start() for each in _GARBAGE.finditer(self.data, 0, self.used)])
            if len(starts := np.unique(self.edges[self.edges.searchsorted(runs, "right") - 1])):
                yield _GARBLED.at_many(map(self.place, starts), len(starts), None)

    def error(self, position: int, cause: str, advice: str) -> UnwarpError:
        line = self.lines(np.array([position]))[0]
        return UnwarpError(f"{self.text.source.label}:{line}", cause, advice)
