"""Logs in UTF-16, as PowerShell saves them, are read and written through a copy in UTF-8."""

import atexit
import codecs
import shutil
import tempfile
from functools import cache
from pathlib import Path, PosixPath

from unwarp.output import UNFINISHED
from unwarp.unpack import head_of, unpacked

_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_BLOCK_BYTES = 1 << 20


def codec_of(head: bytes) -> str | None:
    """Return the codec of a text that is UTF-16, which keeps its byte order mark as a character."""
    sides = {"utf-16-le": head[1:40:2], "utf-16-be": head[:40:2]}
    bare = (name for name, high in sides.items() if not any(high) and head[:40].count(0) == 20)
    return _MARKS.get(head[:2]) or next(bare, None)


def narrow_head(head: bytes) -> bytes:
    return head.decode(codec, "replace").encode() if (codec := codec_of(head)) else head


def recode(source: Path, target: Path, old: str, new: str) -> None:
    """Copy a text in another encoding. Half a character at its end is left out."""
    decoder = codecs.getincrementaldecoder(old)("surrogatepass")
    with source.open("rb") as file, target.open("wb") as copy:
        while block := file.read(_BLOCK_BYTES):
            copy.write(decoder.decode(block).encode(new, "surrogatepass"))


class _Narrowed(PosixPath):
    """Reads as the copy. Its name, also in messages and pickles, is the original's."""

    def __fspath__(self) -> str:
        path = Path(str(self))
        return _copy_of(path, path.stat().st_size, path.stat().st_mtime_ns)


def narrowed(path: Path) -> Path:
    return _Narrowed(str(path)) if codec_of(head_of(path, 40)) else path


@cache
def _copy_of(path: Path, *_version: int) -> str:
    folder = Path(tempfile.mkdtemp(prefix="unwarp-"))
    UNFINISHED.add(folder)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    recode(unpacked(path)[0], folder / "narrow", codec_of(head_of(path, 40)) or "utf-8", "utf-8")
    return str(folder / "narrow")
