"""The parts and options that versions 6 and 7 of trace.dat share.

See trace-cmd.dat.v6(5) and trace-cmd.dat.v7(5). The versions differ in how the parts are found.
"""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import numpy as np

from unwarp import limits
from unwarp.finding import Finding, Place
from unwarp.formats.ftrace import damage
from unwarp.formats.ftrace.clocks import Timing
from unwarp.formats.ftrace.compression import Extent
from unwarp.formats.ftrace.cursor import Cursor, MetadataError
from unwarp.schema import ByteOrder

_MOST_FORMATS = 1 << 16  # an event's type has 16 bits


class Id(IntEnum):
    """Options, and the sections that some of them point to."""

    OPTIONS = 0  # as an option, it ends the list
    DATE = 1
    CPUSTAT = 2
    BUFFER = 3
    TRACECLOCK = 4
    UNAME = 5
    OFFSET = 7
    CPUCOUNT = 8
    VERSION = 9
    TIME_SHIFT = 12
    TSC2NSEC = 14
    HEADER_INFO = 16
    FTRACE_EVENTS = 17
    EVENT_FORMATS = 18
    KALLSYMS = 19
    PRINTK = 20
    CMDLINES = 21
    BUFFER_TEXT = 22
    BTF_FILE = 23
    MODULES_FILE = 25


@dataclass
class Buffer:
    """One tracing instance. The top one has an empty name."""

    name: str
    clock: str
    page_size: int
    cpus: list[tuple[int, Extent]]


@dataclass
class Contents:
    """Everything in a trace.dat except its events."""

    path: Path
    version: int
    byte_order: ByteOrder
    word_size: int  # the kernel's, once the page header has been read
    page_size: int
    algorithm: str = ""
    formats: list[tuple[str, bytes]] = field(default_factory=list)  # system, format file
    comms: bytes = b""
    constants: bytes = b""
    symbols: Extent | None = None  # large and seldom needed, so not yet read
    buffers: list[Buffer] = field(default_factory=list)
    latency_text: Extent | None = None
    clock: str = ""
    cpu_count: int = 0
    statistics: str = ""
    timing: Timing = field(default_factory=Timing)
    environment: dict[str, int | str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # What only a writer needs.
    head_bytes: int = 0  # how much of the file's start holds no offset
    options: list[tuple[int, bytes]] = field(default_factory=list)  # those that hold none
    sections: dict[int, tuple[int, int]] = field(default_factory=dict)  # sound ones: offset, size
    text_names: bytes = b""  # of the latency tracer's instance and clock

    def extent(self, offset: int, size: int, compressed: bool = False) -> Extent:
        order = "<" if self.byte_order == "little" else ">"
        return Extent(self.path, offset, size, self.algorithm if compressed else "", order)

    def do_without(self, error: MetadataError, offset: int) -> None:
        place = Place(str(self.path), offset, detail=f"{error.cause[0].upper()}{error.cause[1:]}.")
        self.findings.append(damage.BAD_SECTION.at(place))

    def read_headers(self, cursor: Cursor) -> None:
        cursor.expect("header_page")
        page = cursor.block(8, "the page header's format")
        cursor.expect("header_event")
        event = cursor.block(8, "the event header's format")
        if commit := re.search(rb"commit;\s*offset:8;\s*size:([48]);", page):
            self.word_size = int(commit[1])
        if re.search(rb"\blen\s*:\s*3 bits", event):
            raise cursor.error("the ring buffer has the layout of Linux 2.6.30 or older")

    def read_system(self, cursor: Cursor, system: str) -> None:
        for _ in range(cursor.count("event formats", _MOST_FORMATS - len(self.formats))):
            self.formats.append((system, cursor.block(8, "an event format")))

    def read_systems(self, cursor: Cursor) -> None:
        for _ in range(cursor.count("event systems", _MOST_FORMATS)):
            self.read_system(cursor, cursor.string("an event system's name"))

    def read_option(self, option: int, data: bytes, cursor: Cursor) -> None:
        """Take in an option that means the same in both versions. `cursor` is over `data`."""
        self.options.append((option, data))
        text = data.partition(b"\0")[0].decode(errors="replace")
        if option in (Id.DATE, Id.OFFSET):
            self.timing.offset_ns += _parse_offset(text, cursor) * (
                1000 if option == Id.DATE else 1
            )
            self.timing.dated |= option == Id.DATE
            if abs(self.timing.offset_ns) >= 1 << 62:
                raise cursor.error(f"the time offset {text} is out of range")
        elif option == Id.TSC2NSEC:
            self.timing.multiplier = cursor.number(4, "the TSC multiplier")
            self.timing.shift = cursor.count("bits of TSC shift", 63)
        elif option == Id.TIME_SHIFT:
            _read_time_shift(self.timing, cursor)
        elif option == Id.TRACECLOCK:
            self.clock = chosen_clock(data) or self.clock
        elif option == Id.CPUCOUNT:
            self.cpu_count = cursor.count("CPUs", limits.FTRACE_CPUS)
        elif option == Id.CPUSTAT:
            self.statistics += text + "\n"
        elif option in (Id.UNAME, Id.VERSION):
            self.environment["uname" if option == Id.UNAME else "trace_cmd_version"] = text


def check_page_size(size: int, cursor: Cursor) -> int:
    """Return a page size that a kernel could have used."""
    if not 256 <= size <= limits.FTRACE_CHUNK_BYTES or size & (size - 1):
        raise cursor.error(f"{size:,} bytes is not a possible page size")
    return size


def chosen_clock(listing: bytes) -> str:
    """Return the bracketed name in a copy of the kernel's `trace_clock` file."""
    match = re.search(rb"\[([\w-]{1,32})\]", listing)
    return match[1].decode() if match else ""


def _parse_offset(text: str, cursor: Cursor) -> int:
    match = re.match(r"\s*([-+]?)(?:0[xX]([0-9a-fA-F]{1,16})|(0[0-7]{0,22})|([0-9]{1,19}))", text)
    if not match:
        raise cursor.error(f"the time offset {text[:40]!r} is not a number")
    base = {2: 16, 3: 8, 4: 10}[match.lastindex or 4]
    value = int(match[1] + match[match.lastindex or 4], base)
    return value - (1 << 64) if value >= 1 << 63 else value  # written with %llx


def _read_time_shift(timing: Timing, cursor: Cursor) -> None:
    def column(count: int) -> list[int]:
        data = cursor.take(8 * count, "the guest's clock samples")
        return list(np.frombuffer(data, "<i8" if cursor.byte_order == "little" else ">i8"))

    cursor.skip(8, "the host's trace id")
    timing.interpolate = bool(cursor.number(4, "the time shift's flags") & 1)
    tables = []
    for _ in range(cursor.count("CPUs", limits.FTRACE_CPUS)):
        count = cursor.number(4, "the number of clock samples")
        tables.append([column(count) for _ in ("times", "offsets", "scalings")])
    has_fractions = cursor.left > 0  # a later addition
    for cpu, table in enumerate(tables):
        table.append(column(len(table[0])) if has_fractions else [0] * len(table[0]))
        _, distinct = np.unique(table[0], return_index=True)
        timing.samples[cpu] = np.ascontiguousarray(np.array(table, np.int64).T[distinct])
