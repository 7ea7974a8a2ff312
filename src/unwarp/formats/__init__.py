"""The registry of trace formats. Each is one folder here, which nothing outside it imports.

An entry says only what must be known before its folder is imported, which happens when a file
or a folder is met that it might claim.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from unwarp.formats.base import Format

#: What the user stated about the inputs, by the names of `Option`s.
Options = Mapping[str, str]


class Option(NamedTuple):
    """Something about a file that its content may leave open. Every command takes its flag."""

    name: str
    metavar: str
    help: str
    is_list: bool = False  # its flag may repeat, and the values are joined by commas

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"


class Entry(NamedTuple):
    name: str  # of its folder, whose module `format` has a `FORMAT`
    title: str  # in the list of what is read
    marker: str | None = None  # if its traces are folders: the file that each one holds
    options: tuple[Option, ...] = ()
    #: Its files often lie beside traces, so a folder's are taken only if it holds no other trace.
    is_loose: bool = False

    @property
    def format(self) -> Format:
        found: Format = import_module(f"{__name__}.{self.name}.format").FORMAT
        return found


_KTRACE_LAYOUT = Option(
    "ktrace_layout",
    "WORDS",
    "Override the detection of ktrace files: any of a system, a word size, a byte order and "
    "a header version, as in netbsd,32,big,v1.",
)
_STAMPS = Option(
    "stamps",
    "TOPIC=CLOCK,...",
    "Whose clock the stamps of a bag's topics count: other, recorder, the name of the publisher's "
    "bag, or keep to leave them as they are. As in /scan=other,/camera/*=recorder.",
)
#: For the formats that read dates with `unwarp.spelling`.
DATE_OPTIONS = (
    Option(
        "zone",
        "ZONE",
        "The zone of dates that have none: UTC, +02:00 or Europe/Berlin. For each file: "
        "a.log=UTC,b.log=Asia/Tokyo.",
    ),
    Option("year", "YEAR", "The year of a file's first date, if it has none."),
    Option("date_order", "dmy|mdy|ymd", "How to read 05/06/2024, if no other date decides."),
)
TIME_OPTIONS = (
    Option(
        "time_column",
        "NAME",
        "A table's column of ticks, decimal seconds or dates, or HI:LO for two of 32 bits. May "
        "repeat: each table takes the one that it has.",
        is_list=True,
    ),
    Option(
        "time_unit",
        "s|ms|us|ns",
        "Its unit, where the header gives none; or a tick, as 125MHz. For one file: a.csv=us.",
        is_list=True,
    ),
)
_NAME_COLUMN = Option("name_column", "NAME", "A table's column of event names.", is_list=True)
_SIGNAL = Option(
    "signal",
    "NAME",
    "A VCD's or an analyser's signal, whose edges are NAME.rise and NAME.fall. May repeat. "
    "[default: all]",
    is_list=True,
)
_LINE = Option(
    "line",
    "REGEX",
    "A text log's line. The groups `time` and `event` are its time and name; others are fields.",
)
#: Asked in this order, until one is sure.
REGISTRY = (
    Entry(
        "ctf",
        "CTF 1.8 and CTF 2 folders (LTTng, barectf, Zephyr), and firmware captures by name",
        marker="metadata",
    ),
    Entry("pcap", "pcap and pcapng captures"),
    Entry("ftrace", "trace.dat files and ftrace or systrace text"),
    Entry("ktrace", "BSD ktrace files and kdump -R text", options=(_KTRACE_LAYOUT,)),
    Entry("mcap", "MCAP bags", options=(_STAMPS,)),
    Entry("chrome", "Chrome trace JSON and PyTorch profiles"),
    Entry("spans", "spans as OTLP, Jaeger or Zipkin JSON"),
    Entry("vcd", "VCD", options=(_SIGNAL,)),
    Entry(
        "table",
        "tables as CSV, JSON Lines, Parquet and xlsx",
        options=(*TIME_OPTIONS, _NAME_COLUMN, _SIGNAL, *DATE_OPTIONS),
        is_loose=True,
    ),
    Entry("log", "text logs", options=(_LINE, TIME_OPTIONS[1], *DATE_OPTIONS), is_loose=True),
)
OPTIONS = tuple(dict.fromkeys(option for entry in REGISTRY for option in entry.options))
MARKERS = tuple(entry.marker for entry in REGISTRY if entry.marker)

_stated: ContextVar[Options] = ContextVar("options")


def named(name: str) -> Format:
    """Return the format that a trace's `format` names."""
    return next(entry for entry in REGISTRY if entry.name == name).format


def root_of(path: Path) -> Path:
    """Return what a path stands for: a folder's marker means the folder."""
    return path.parent if path.name in MARKERS and path.is_file() else path


def is_trace_folder(folder: Path) -> bool:
    """Whether every file directly inside a folder belongs to one trace."""
    return any((folder / marker).is_file() for marker in MARKERS)


def stated() -> Options:
    """Return the options of the `stating` blocks that this runs in."""
    return _stated.get({})


@contextmanager
def stating(**options: str) -> Iterator[None]:
    """Give options to the formats of all the files that are opened in this block."""
    for entry in REGISTRY:
        if any(option.name in options for option in entry.options):
            entry.format.check(options)
    token = _stated.set({**stated(), **options})
    try:
        yield
    finally:
        _stated.reset(token)
