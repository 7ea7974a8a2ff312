"""A bounds-checked reader of the numbers, strings and blocks in a trace.dat's metadata."""

from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.schema import ByteOrder

_LONGEST_NAME = 4096


class MetadataError(UnwarpError):
    """Some metadata is cut or damaged. Whoever can do without it goes on."""


class Cursor:
    """Reads the file itself, or bytes that came from `origin` in it."""

    def __init__(
        self, source: BinaryIO, path: Path, byte_order: ByteOrder, origin: int | None = None
    ) -> None:
        self._source, self._origin = source, origin
        self.path, self.byte_order = path, byte_order
        self.size = source.seek(0, 2)
        source.seek(0)

    @property
    def position(self) -> int:
        return self._source.tell()

    @property
    def left(self) -> int:
        return self.size - self.position

    def over(self, data: bytes, origin: int) -> "Cursor":
        """Return a cursor over a section or an option."""
        return Cursor(BytesIO(data), self.path, self.byte_order, origin)

    def error(self, cause: str) -> MetadataError:
        offset = self.position if self._origin is None else self._origin
        return MetadataError(
            f"{self.path}, byte {offset}",
            cause,
            "The events cannot be read without this. Copy or record the file again.",
        )

    def seek(self, offset: int, what: str) -> None:
        if offset > self.size:
            raise self.error(f"the file ends before {what}, at byte {offset:,}")
        self._source.seek(offset)

    def skip(self, size: int, what: str) -> None:
        self.seek(self.position + size, f"the end of {what}")

    def take(self, size: int, what: str) -> bytes:
        if size > self.left:
            raise self.error(f"{what} needs {size:,} bytes, but only {self.left:,} are left")
        if size > limits.METADATA_BYTES:
            raise self.error(f"{what} has {size:,} bytes; the limit is {limits.METADATA_BYTES:,}")
        return self._source.read(size)

    def number(self, size: int, what: str) -> int:
        return int.from_bytes(self.take(size, what), self.byte_order)

    def count(self, what: str, limit: int) -> int:
        count = self.number(4, f"the number of {what}")
        if count > limit:
            raise self.error(f"the file claims {count:,} {what}; the limit is {limit:,}")
        return count

    def block(self, length_size: int, what: str) -> bytes:
        """Read a length, then that many bytes."""
        return self.take(self.number(length_size, f"the length of {what}"), what)

    def string(self, what: str) -> str:
        start = self.position
        text, ended, _ = self._source.read(_LONGEST_NAME).partition(b"\0")
        self._source.seek(start)
        if not ended:
            raise self.error(f"{what} has no end")
        return self.take(len(text) + 1, what)[:-1].decode(errors="replace")

    def expect(self, label: str) -> None:
        if self.string(f'the label "{label}"') != label:
            raise self.error(f'the label "{label}" is missing')
