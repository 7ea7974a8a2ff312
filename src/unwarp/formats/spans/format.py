"""The entry points of span files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from unwarp.formats import Options
from unwarp.formats.base import SURE, Format, Rewrite
from unwarp.formats.spans.dialects import dialect_of
from unwarp.model import Trace


class Spans(Format):
    def claim(self, head: bytes) -> float:
        if head.startswith((b"\xff\xfe", b"\xfe\xff")):  # so that `open` can say what to do
            head = head.decode("utf-16", "ignore").encode()
        return SURE * bool(dialect_of(head))

    def open(self, paths: Sequence[Path], options: Options) -> Iterable[Trace]:
        from unwarp.formats.spans.stream import open_spans

        return map(open_spans, paths)

    def write(self, rewrite: Rewrite) -> None:
        from unwarp.formats.spans.write import write_spans

        write_spans(rewrite)


FORMAT = Spans()
