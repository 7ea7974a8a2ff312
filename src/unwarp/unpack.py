"""Gzip, once for every reader: a packed file is a path that opens as its contents.

Readers seek and read again, so each process unpacks the file to a temporary one on first use.
"""

import atexit
import mmap
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PosixPath
from typing import NamedTuple

from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.output import UNFINISHED

_MAGIC = b"\x1f\x8b\x08"
_BLOCK_BYTES = 1 << 20
_SPARED_BYTES = 64 << 20  # of the disk that holds temporary files

_BROKEN = Diagnosis(
    "truncated/gzip",
    Verdict.FAULT,
    "The gzipped file is cut short or damaged.",
    "Its compressed data ends early, cannot be unpacked, or fails its checksum.",
    "What could be unpacked was read; after a wrong checksum, some of it is wrong. Offsets count "
    "unpacked bytes. Copy the file again if the original still exists.",
)


class _Copy(NamedTuple):
    path: str
    findings: tuple[Finding, ...]


class Unpacked(PosixPath):
    """Reads as the unpacked file. Its name, also in messages and pickles, is the packed one's."""

    def __fspath__(self) -> str:
        packed = Path(str(self))  # a path made from this one, such as its parent, is plain
        return _copy_of(packed).path if is_packed(packed) else str(self)


def is_packed(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def unpacked(path: Path) -> tuple[Path, tuple[Finding, ...]]:
    """Return a path to read a file's contents by, and what is wrong with its packing."""
    return (Unpacked(path), _copy_of(path).findings) if is_packed(path) else (path, ())


def head_of(path: Path, size: int) -> bytes:
    """Return the first bytes of a file's contents, without unpacking the rest."""
    with path.open("rb") as file:
        head = file.read(size)
    if not head.startswith(_MAGIC):
        return head
    import gzip

    parts = []
    with gzip.open(path) as file, suppress(EOFError, OSError, zlib.error):
        while size and (part := file.read1(size)):
            parts.append(part)
            size -= len(part)
    return b"".join(parts)


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def pack(path: Path) -> None:
    """Replace a file by its gzipped form. The same contents always give the same bytes."""
    import gzip
    import shutil

    with path.open("rb") as plain:
        path.unlink()
        with path.open("xb") as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            shutil.copyfileobj(plain, packed, _BLOCK_BYTES)


def _copy_of(path: Path) -> _Copy:
    status = path.stat()
    return _unpack(path, status.st_ino, status.st_size, status.st_mtime_ns)


@cache
def _unpack(path: Path, *_version: int) -> _Copy:
    import gzip
    import shutil
    import tempfile

    folder = Path(tempfile.mkdtemp(prefix="unwarp-"))
    UNFINISHED.add(folder)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    name, room = str(folder / "unpacked"), shutil.disk_usage(folder).free - _SPARED_BYTES
    with Path(name).open("wb") as copy, gzip.open(path) as packed:
        try:
            while block := packed.read1(_BLOCK_BYTES):
                if copy.tell() > room:
                    copy.truncate(0)
                    cause = f"does not fit into {folder.parent} once it is unpacked"
                    raise UnwarpError(path, cause, "Set TMPDIR to a folder with more room.")
                copy.write(block)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            return _Copy(name, (_BROKEN.at(Place(str(path), copy.tell(), detail=f"{error}.")),))
    return _Copy(name, ())
