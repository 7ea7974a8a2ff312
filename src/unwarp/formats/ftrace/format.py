"""ftrace's entry points."""

import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from unwarp.finding import Remedy
from unwarp.formats import Options
from unwarp.formats.base import HEAD_BYTES, SURE, Format, Rewrite
from unwarp.formats.ftrace import dat, text
from unwarp.model import Request, Trace
from unwarp.unpack import head_of, unpacked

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
        from unwarp.formats.ftrace.write_dat import DatWriter
        from unwarp.formats.ftrace.write_text import restamped, write_text

        trace = rewrite.trace
        path, target = unpacked(trace.path)[0], rewrite.target(trace.path)
        findings = (*trace.findings, *rewrite.findings)
        if not (trace.is_moved or any(Remedy.FIX in each.remedies for each in findings)):
            shutil.copyfile(path, target)
            for stream in (each for each in trace.streams if each.has_bounds):
                deque(stream.batches(Request(fields=False)), 0)  # which saves them
            return
        with target.open("wb") as file:
            lines = None
            if isinstance(trace, text.TextTrace):
                lines = restamped(trace.source, trace.streams, target.parent)
                if not dat.recognises(head_of(path, HEAD_BYTES)):
                    write_text(trace.source, lines, file)
                    return
            DatWriter(rewrite, dat.read_contents(path), lines).write(file)


FORMAT = Ftrace()
