"""The bytes of a table: a file that can be read twice, and its text as windows of UTF-8."""

import codecs
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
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
from unwarp.unpack import unpacked

CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 120_000  # the csv module reads no longer cell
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

    def chunks(self, size: int = CHUNK_BYTES) -> Iterator[tuple[bytes, bool]]:
        """Yield pieces, and whether each is the last. That takes in a short rest."""
        for offset in range(0, max(self.size - size + 1, 1), size):
            is_last = offset + 2 * size > self.size
            with self.path.open("rb") as file:
                file.seek(offset)
                chunk = file.read(self.size - offset if is_last else size)
            yield chunk, is_last


class Text:
    """A source that is text."""

    def __init__(self, source: Source) -> None:
        self.source, head = source, next(source.chunks())[0][:_HEAD_BYTES]
        if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            cause = "is a workbook or an archive"
            raise UnwarpError(source.label, cause, "Save or unpack it as CSV.")
        telling = (chunk for chunk, _ in source.chunks(_HEAD_BYTES) if not chunk.isascii())
        self.encoding, self._start = encoding_of(next(telling, head))
        self.head = head[self._start :].decode(self.encoding, "replace")
        start = self.head.rstrip("\0" * ("\n" in self.head))[:4096]
        if 100 * start.count("\0") > len(start):  # a serial line may add a few
            raise UnwarpError(
                source.label,
                f"is not text: byte {head.index(0)} is zero",
                "Describe binary records with --layout, as in '<ticks:u64,id:u32,kind:u16,_:u16'.",
            )

    def windows(self, found: Findings) -> Iterator["Window"]:
        """Yield the text. Each window starts with what was not `used` of the one before."""
        decoder = codecs.getincrementaldecoder(self.encoding)("replace")
        rest, line, offset = b"", 1, self._start
        for number, (chunk, is_last) in enumerate(self.source.chunks()):
            data = rest + decoder.decode(chunk[0 if number else self._start :], is_last).encode()
            data = data.rstrip(b"\0\x1a") if is_last else data  # unused space, and DOS's end mark
            is_open = is_last and not data.endswith((b"\n", b"\r"))
            yield (window := Window(self, data + b"\n" * is_last, line, offset, is_last, is_open))
            found.extend(window.garbled())
            rest, used = window.data[window.used :], np.array([window.used])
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

    @cached_property
    def edges(self) -> Ints:
        """Where each whole line starts, and the last one ends: at LF, or a CR without LF."""
        data = np.frombuffer(self.data, np.uint8)
        ends = data == 10
        if b"\r" in self.data:
            ends[:-1] |= (data[:-1] == 13) & ~ends[1:]
        return np.append(0, np.flatnonzero(ends) + 1)

    def between(self, edges: Ints) -> pa.Array:
        buffers = [None, pa.py_buffer(edges.astype(np.int32)), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.string(), len(edges) - 1, buffers)

    def lines(self, positions: Ints) -> Ints:
        return self.line - 1 + self.edges.searchsorted(positions, "right")

    def offsets(self, positions: Ints) -> Ints:
        is_utf8 = self.text.encoding == "utf-8"
        return self.offset + (positions if is_utf8 else self._bytes_before[positions])

    @cached_property
    def _bytes_before(self) -> Ints:
        unit, leads = len("e".encode(self.text.encoding)), np.frombuffer(self.data, np.uint8)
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
