"""ktrace's entry points."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from unwarp.formats import Options
from unwarp.formats.base import HEAD_BYTES, Format, Rewrite
from unwarp.formats.ktrace import pasted, trace
from unwarp.formats.ktrace.layout import layouts_matching
from unwarp.formats.ktrace.stream import KtraceStream
from unwarp.formats.ktrace.write import without_deferrals, write_ktrace
from unwarp.model import Request, Stream, Trace
from unwarp.unpack import head_of

if TYPE_CHECKING:
    from unwarp.retiming.log import Log

LAYOUT = "ktrace_layout"
#: Records may carry any text that a traced program wrote, and any text may quote a listing.
_RECORDS, _LISTING = 0.9, 0.3


class Ktrace(Format):
    merges_in_kind = False

    def claim(self, head: bytes) -> float:
        return _RECORDS if trace.recognises(head) else _LISTING * pasted.recognises(head)

    def check(self, options: Options) -> None:
        layouts_matching(options[LAYOUT])

    def open(self, paths: Sequence[Path], options: Options) -> Iterator[Trace]:
        for path in paths:
            if trace.recognises(head_of(path, HEAD_BYTES)):
                yield trace.open_trace(path, options.get(LAYOUT))
            else:
                yield pasted.open_trace(path)

    def search(self, path: Path, options: Options) -> Sequence[Trace]:
        found = trace.search(path, options.get(LAYOUT))
        return [found] if found else []

    def mend(self, stream: Stream, log: Log) -> Stream:
        assert isinstance(stream, KtraceStream)
        return without_deferrals(stream, log)

    def write(self, rewrite: Rewrite) -> None:
        (stream,) = rewrite.trace.streams
        assert isinstance(stream, KtraceStream)
        target = rewrite.target(rewrite.trace.path)
        write_ktrace(stream, stream.batches(Request(fields=False)), target)


FORMAT = Ktrace()
