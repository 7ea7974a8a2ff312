"""Open ftrace text: the kernel's `trace` file, `trace-cmd report`, and Android systrace.

The lines of all CPUs are interleaved, so each CPU's stream reads through the whole text.
That keeps memory flat, and takes time in proportion to the number of CPUs.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unwarp.errors import UnwarpError, changed
from unwarp.finding import Finding
from unwarp.formats.ftrace.cpus import CpuStream
from unwarp.formats.ftrace.sources import Source, Windows, find_source, is_html, lines_of, readable
from unwarp.formats.ftrace.survey import HAS_COUNTS, Survey, survey
from unwarp.formats.ftrace.wakeups import check_skew, latencies
from unwarp.formats.losses import Losses
from unwarp.model import COUNTS_KEY, EVENT, Batch, Latency, Request, Trace
from unwarp.native import call

_PAGE = re.compile(r'Android System Trace|linuxPerfData|class="trace-data"|^# tracer: ', re.M)
_HEADER = re.compile(r"# tracer: (\w+)|cpus=\d+\s*$")
_DUMP = "Dumping ftrace buffer:"  # ftrace_dump(), in the kernel's log


def recognises(head: bytes) -> bool:
    """Whether a file that starts like this is ftrace text. A document that quotes some is not."""
    text = readable(head)
    if is_html(text):
        return bool(_PAGE.search(text))
    lines = lines_of(text)
    if any(_HEADER.match(line) for line, *_ in lines[:5]) or (_DUMP, False, True) in lines:
        return True
    matches = [it[1] for it in lines if not it[0].startswith(("#", " =>", "=>", "CPU"))]
    return any(matches[:2]) or 2 * sum(matches) > len(matches)


class TextStream(CpuStream):
    """One CPU's lines."""

    def __init__(self, cpu: int, source: Source, found: Survey) -> None:
        super().__init__(f"cpu{cpu}", cpu, source.extent.path, found.clock, found.catalog)
        self._source, self._survey = source, found

    @property
    def size_bytes(self) -> int:
        return self._survey.cpu_bytes[self.cpu]

    def select(self, request: Request, classes: NDArray[np.bool_] | None) -> Iterator[Batch]:
        shapes = self._survey.shapes
        wanted = np.ones(len(shapes), bool) if classes is None else classes
        choice = (self.cpu, self._survey.columns, shapes, wanted, len(shapes))
        windows = Windows(self._source, request.window_bytes)
        done, consumed, is_full = np.zeros(2, np.int64), 0, False
        losses, ahead = Losses(), self._survey.losses[self._survey.losses["cpu"] == self.cpu]
        while windows.advance(consumed, is_full):
            text = windows.text
            events = np.empty(len(text) // 32 + 1, EVENT)
            # No record is more than twice its text: at worst, 4 bytes become an integer's 8.
            out = np.empty(2 * len(text) + 256 if request.fields else 0, np.uint8)
            room = (events, len(events), out if request.fields else None, len(out), done)
            consumed = call(
                "unwarp_ftrace_extract", text, len(text), windows.is_last, *choice, *room
            )
            if consumed < 0:
                raise changed(self.files[0])
            count, used = done.tolist()
            is_full = count == len(events)
            passed, ahead = np.split(
                ahead, [ahead["position"].searchsorted(windows.position + consumed)]
            )
            if count or len(passed):
                events = events[:count].copy()
                positions = events["offset"].view(np.int64) + windows.position
                losses.expect(positions.searchsorted(passed["position"]), passed["value"])
                events["offset"] = self._source.offset_of(positions)
                yield losses.mark(self._batch(events, out[:used].copy()))


@dataclass(eq=False)
class TextTrace(Trace):
    """ftrace text. It does not name its clock."""

    source: Source = field(kw_only=True)
    streams: Sequence[TextStream]

    def inspect(self) -> Sequence[Finding]:
        return check_skew(self.streams, "", self.findings)

    def latencies(self) -> Sequence[Latency]:
        return latencies(self.streams, self.findings)


def open_text(source: Source) -> Trace:
    """Survey the text, which reads all of it."""
    path, found = source.extent.path, survey(source)
    tracer = re.search(r"# tracer: (\w+)", found.header)
    if not found.cpu_bytes and re.search(r"(?m)^ *\d+\) .*\|", found.header):
        raise UnwarpError(
            path,
            "this function_graph output has no timestamps",
            "Record it again after: echo funcgraph-abstime > /sys/kernel/tracing/trace_options",
        )
    lines = found.header.replace("\r", "").splitlines()
    others = [n for n in lines if n.strip() and not re.match(r"#|CPU|cpus=|version =|TRACE:", n)]
    if not found.cpu_bytes and others:
        raise UnwarpError(
            path,
            f"no line is an ftrace event; the first is {others[0][:60]!r}",
            "Lines must read: comm-pid [cpu] seconds: event. In the kernel's trace_options, "
            "set context-info, and clear raw, hex, bin and verbose.",
        )
    streams = [TextStream(cpu, source, found) for cpu in found.cpu_bytes]
    environment = {"tracer_name": "ftrace"} | ({"tracer": tracer[1]} if tracer else {})
    if found.columns & HAS_COUNTS:
        environment[COUNTS_KEY] = "the unknown unit of stamps without a decimal point"
    return TextTrace(path.name, path, "ftrace", streams, environment, found.findings, source=source)


def open_trace(path: Path) -> Trace:
    """Open a file that `recognises` accepted."""
    return open_text(find_source(path))
