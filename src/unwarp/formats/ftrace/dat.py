"""Open trace-cmd's trace.dat, versions 6 and 7."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Place
from unwarp.formats.ftrace import damage
from unwarp.formats.ftrace.contents import Contents, check_page_size
from unwarp.formats.ftrace.cpus import PACKET_CONTEXT, UNKNOWN_CPU
from unwarp.formats.ftrace.cursor import Cursor
from unwarp.formats.ftrace.formats import COMMON_CONTEXT, Formats, parse_formats
from unwarp.formats.ftrace.pages import PageStream, Tables
from unwarp.formats.ftrace.sources import Source
from unwarp.formats.ftrace.text import open_text
from unwarp.formats.ftrace.version6 import read_version6
from unwarp.formats.ftrace.version7 import read_version7
from unwarp.formats.ftrace.wakeups import check_skew, latencies
from unwarp.model import COUNTS_KEY, Latency, Trace
from unwarp.schema import StreamClass

_MAGIC = b"\x17\x08\x44tracing"
_STATISTIC = re.compile(r"(?m)^(Buffer|CPU|overrun|commit overrun|dropped events): *(\S{1,255})")


def recognises(head: bytes) -> bool:
    """Whether a file that starts like this is a trace.dat."""
    return head.startswith(_MAGIC)


@dataclass(eq=False)
class DatTrace(Trace):
    """A trace.dat."""

    streams: Sequence[PageStream]
    instances: list[tuple[str, slice]] = field(default_factory=list)  # clock, and streams
    counters: dict[str, dict[str, int]] = field(default_factory=dict)

    def inspect(self) -> Sequence[Finding]:
        findings = list(self._unmarked_losses())
        for clock, own in self.instances:
            findings += check_skew(self.streams[own], clock, [*self.findings, *findings])
        return findings

    def latencies(self) -> Sequence[Latency]:
        known = [*self.findings, *self._unmarked_losses()]
        return [each for _, own in self.instances for each in latencies(self.streams[own], known)]

    def _unmarked_losses(self) -> Iterator[Finding]:
        """Report what the kernel's counters add to the losses that the pages show."""
        streams = {stream.name: stream for stream in self.streams}
        for name, counters in self.counters.items():
            for key, lost in counters.items():
                if key == "overrun" and name in streams:
                    lost -= int(streams[name].pages["lost"].clip(min=0).sum())
                if lost > 0:
                    detail = f'The "{key}" counter of {name} adds {lost:,} events.'
                    diagnosis = damage.OVERRUN if key == "overrun" else damage.DROPPED
                    yield diagnosis.at(Place(str(self.path), detail=detail), lost)


def _counters(statistics: str) -> dict[str, dict[str, int]]:
    """Return the kernel's counts of lost events at the end of the recording, by stream."""
    counters: dict[str, dict[str, int]] = {}
    instance = name = ""
    for key, value in _STATISTIC.findall(statistics):
        if key == "Buffer":
            instance = value
        elif key == "CPU":
            name = _stream_name(instance, f"cpu{value}")
        elif re.fullmatch(r"[1-9][0-9]{0,17}", value):
            counters.setdefault(name, {})[key] = int(value)
    return counters


def _stream_name(instance: str, cpu: str) -> str:
    return f"{instance}.{cpu}" if instance else cpu


def read_contents(path: Path) -> Contents:
    with path.open("rb") as file:
        cursor = Cursor(file, path, "little")
        cursor.skip(len(_MAGIC), "the magic")
        version = cursor.string("the file's version")
        if version not in ("6", "7"):
            raise UnwarpError(
                path,
                f"this trace.dat has version {version[:20]!r}; unwarp reads 6 and 7",
                "Convert it with: trace-cmd convert --file-version 7 -i FILE -o NEW",
            )
        cursor.byte_order = "big" if cursor.number(1, "the byte order") else "little"
        word_size = 4 if cursor.number(1, "the size of a long") == 4 else 8
        page_size = check_page_size(cursor.number(4, "the page size"), cursor)
        contents = Contents(path, int(version), cursor.byte_order, word_size, page_size)
        (read_version6 if version == "6" else read_version7)(contents, cursor)
    count = sum(len(buffer.cpus) for buffer in contents.buffers)
    if count > limits.FTRACE_CPUS:
        raise UnwarpError(
            path,
            f"the file has {count:,} CPU buffers; the limit is {limits.FTRACE_CPUS:,}",
            "It is probably damaged. Copy or record the file again.",
        )
    _separate_extents(contents)
    return contents


def _separate_extents(contents: Contents) -> None:
    """End each CPU's data where the next starts, so that no CPU is given another's events."""
    starts = sorted({extent.offset for buffer in contents.buffers for _, extent in buffer.cpus})
    following = dict(pairwise(starts))
    for buffer in contents.buffers:
        for position, (cpu, extent) in enumerate(buffer.cpus):
            end = following.get(extent.offset, extent.offset + extent.size)
            following[extent.offset] = extent.offset  # nothing is left for a second claim
            if extent.offset + extent.size > end:
                buffer.cpus[position] = cpu, replace(extent, size=end - extent.offset)
                detail = f"CPU {cpu} claims {extent.size:,} bytes from here."
                place = Place(str(contents.path), extent.offset, detail=detail)
                contents.findings.append(damage.BAD_EXTENT.at(place))


def open_trace(path: Path) -> Trace:
    """Read the metadata of a trace.dat. Its events are read when they are asked for."""
    contents = read_contents(path)
    if contents.latency_text and not any(buffer.cpus for buffer in contents.buffers):
        trace = open_text(Source(contents.latency_text))
        trace.findings = [*contents.findings, *trace.findings]
        return trace
    if text := contents.latency_text:
        detail = f"The text has {text.size:,} bytes."
        contents.findings.append(
            damage.UNREAD_TEXT.at(Place(str(path), text.offset, detail=detail))
        )
    tables = Tables(contents)
    formats: dict[str, Formats] = {}  # by clock, since the classes refer to it
    streams: dict[str, PageStream] = {}
    instances, counters = [], _counters(contents.statistics)
    for buffer in contents.buffers:
        clock = contents.timing.clock(buffer.clock)
        if buffer.cpus and buffer.clock not in formats:
            shared = StreamClass(
                len(formats), clock, packet_context=PACKET_CONTEXT, common_context=COMMON_CONTEXT
            )
            machine = (contents.byte_order, contents.word_size)
            formats[buffer.clock] = parse_formats(contents.formats, shared, *machine)
            if unit := contents.timing.unit(buffer.clock):
                contents.environment[COUNTS_KEY] = unit
        for position, (cpu, extent) in enumerate(buffer.cpus):
            label = f"unknown{position}" if cpu == UNKNOWN_CPU else f"cpu{cpu}"
            name = _stream_name(buffer.name, label)
            if name in streams:
                name = f"{name}.{len(streams)}"
            layout = (buffer.page_size, clock, formats[buffer.clock], tables)
            streams[name] = PageStream(name, cpu, extent, *layout)
            streams[name].counters = counters.get(name, {})
        instances.append((buffer.clock, slice(len(streams) - len(buffer.cpus), len(streams))))
    contents.formats, contents.options = [], []  # megabytes that every pickled stream would carry
    environment: dict[str, int | str] = {"tracer_name": "ftrace", "file_version": contents.version}
    if clocks := ", ".join(filter(None, formats)):
        environment["trace_clock"] = clocks
    return DatTrace(
        path.name,
        path,
        "ftrace",
        list(streams.values()),
        contents.environment | environment,
        contents.findings,
        instances,
        counters,
    )
