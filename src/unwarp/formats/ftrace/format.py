"""ftrace's entry points."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from unwarp.formats import Options
from unwarp.formats.base import HEAD_BYTES, SURE, Format, Rewrite
from unwarp.formats.ftrace import dat, text
from unwarp.model import Trace
from unwarp.unpack import head_of

_TEXT = 0.6  # lines of this shape may be quoted inside another format's records


class Ftrace(Format):
    merges_in_kind = False

    def claim(self, head: bytes) -> float:
        return SURE if dat.recognises(head) else _TEXT * text.recognises(head)

    def open(self, paths: Sequence[Path], options: Options) -> Iterator[Trace]:
        for path in paths:
            reader = dat if dat.recognises(head_of(path, HEAD_BYTES)) else text
            yield reader.open_trace(path)

    def write(self, rewrite: Rewrite) -> None:
        raise NotImplementedError("its traces are not writable")


FORMAT = Ftrace()
