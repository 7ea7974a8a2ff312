"""The bytes of a table: a file that can be read twice, and its text as UTF-8."""

import codecs
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.model import Ints

CHUNK_BYTES = 1 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UNIT_BYTES = {"utf-16": 2, "utf-32": 4, "cp1252": 1}


class Source:
    """A file. Standard input (`-`) and pipes are copied to a temporary one."""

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

    def _spool(self, pipe: BinaryIO) -> None:
        with tempfile.NamedTemporaryFile(prefix="unwarp-", delete=False) as copy:
            self.path = Path(copy.name)
            weakref.finalize(self, self.path.unlink, missing_ok=True)
            shutil.copyfileobj(pipe, copy)

    def read(self, offset: int, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def chunks(self, offset: int = 0, size: int = CHUNK_BYTES) -> Iterator[bytes]:
        while chunk := self.read(offset, size):
            offset += len(chunk)
            yield chunk


@dataclass(frozen=True)
class Text:
    """A source whose encoding is known."""

    source: Source
    encoding: str
    start: int  # past the byte order mark

    @classmethod
    def of(cls, source: Source) -> "Text":
        head = source.read(0, 4096)
        for mark, encoding in _MARKS:
            if head.startswith(mark):
                return cls(source, encoding, len(mark))
        for encoding, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
            if head[high::2].count(0) > len(head) / 4 and 0 not in head[low::2]:
                return cls(source, encoding, 0)
        if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise UnwarpError(
                source.label, "is a workbook or an archive", "Save or unpack it as CSV."
            )
        if 0 in head:
            raise UnwarpError(
                source.label,
                f"is not text: byte {head.index(0)} is zero",
                "Describe binary records with --layout, as in '<ticks:u64,id:u32,kind:u16,_:u16'.",
            )
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            for chunk in source.chunks():
                if not chunk.isascii() or decoder.getstate()[0]:
                    decoder.decode(chunk)
        except UnicodeDecodeError:
            return cls(source, "cp1252", 0)
        return cls(source, "utf-8", 0)

    def chunks(self) -> Iterator[bytes]:
        """Yield the text as UTF-8."""
        decoder = codecs.getincrementaldecoder(self.encoding)("replace")
        for chunk in self.source.chunks(self.start):
            yield chunk if self.encoding == "utf-8" else decoder.decode(chunk).encode()

    def file_bytes(self, text: bytes, positions: Ints) -> Ints:
        """Return how many bytes of the file lie before some positions in a piece of UTF-8."""
        if self.encoding == "utf-8":
            return positions
        unit, data = _UNIT_BYTES[self.encoding[:6]], np.frombuffer(text, np.uint8)
        units = (data & 0xC0 != 0x80).astype(np.int32) + (data >= 0xF0) * (unit == 2)
        before: Ints = np.concatenate([[0], np.cumsum(units)])
        return before[positions] * unit
