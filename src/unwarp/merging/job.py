"""What to merge: hosts, devices, and the evidence that relates their clocks."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from unwarp.clock.limits import Limits

if TYPE_CHECKING:
    from unwarp.tables.timing import Timing


@dataclass(frozen=True)
class Host:
    """A trace file, or a folder of traces."""

    path: str | PathLike[str]
    _: KW_ONLY
    name: str | None = None  # of its folder in the output; by default its own
    samples: str | PathLike[str] | None = None  # an evidence file or a saved map
    host: str | None = None  # the other clock in `samples`; by default the reference
    same_clock: bool = False  # it counts the reference's clock, though nothing in it says so
    limits: Limits | None = None
    # Of a table, as the flags of these names:
    time_column: str | None = None
    time_unit: str | None = None
    signal: str | None = None


@dataclass(frozen=True)
class Device:
    """Events stamped by a counter: the rows of a file, or trace events that `retime` names."""

    path: str | PathLike[str] | None = None  # "-" is standard input
    _: KW_ONLY
    retime: Sequence[str] = ()  # each like "fpga:event(ticks)"
    name: str | None = None  # of its folder in the output; by default its file's stem
    hz: Fraction | float | str | None = None
    #: "EVENT(ticks,before,after)", "EVENT(ticks)" for arrivals, an evidence file or a saved map.
    samples: str | PathLike[str] | None = None
    arrival_column: str | None = None  # holds when each row reached the host
    host: str | None = None  # whose clock the times in files count; by default the reference
    time_column: str = "ticks"  # without such a column, the one that is plainly the time
    name_column: str | None = None  # by default "event", if there is such a column
    layout: str | None = None
    names: str | Mapping[int, str] | None = None
    start: str | None = None  # about when the first event was, if the counter leaves that open
    limits: Limits | None = None
    time_unit: str | None = None
    signal: str | None = None  # names, with commas between them


@dataclass(frozen=True, kw_only=True)
class TableHost(Host):
    """A host whose table has been opened."""

    timing: "Timing"
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class TableDevice(Device):
    """A device whose table has been opened."""

    timing: "Timing"
    is_path: bool = False  # it was given as a trace
    keeps_format: bool = False


@dataclass(frozen=True)
class Job:
    """The first host gives the reference clock. `limits` serve whoever states none."""

    hosts: Sequence[Host]
    devices: Sequence[Device] = ()
    match: Sequence[str] = ()
    rules: Sequence[str] = ()
    limits: Limits = field(default_factory=Limits)
    output: str | PathLike[str] | None = None
    file: Path | None = None  # that stated it
    to: str | None = None  # "ctf" or "same"; by default, as each format prefers
    reference: str | None = None  # the name of a clock to take instead of the first
    counter: str | None = None  # like "32@48e6", for the hosts whose stamps wrap

    @property
    def quotes_times(self) -> bool:
        """Whether some evidence holds times that a host's clock showed."""
        devices = (each.samples or each.arrival_column or each.retime for each in self.devices)
        return any(devices) or any(each.samples for each in self.hosts)

    @property
    def files(self) -> list[Path]:
        """Every file and folder that it may read."""
        parties: list[Host | Device] = [*self.hosts, *self.devices]
        given = [name for each in parties for name in (each.path, each.samples)]
        return [Path(name) for name in (*given, self.file) if name is not None]
