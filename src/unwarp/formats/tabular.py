"""Open tables as traces: what `table/` and `vcd/` share."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Place, Verdict
from unwarp.formats import Options
from unwarp.formats.bounds import first_saved_ns, saved_reading
from unwarp.guesses.kernels import DATE_NS
from unwarp.model import COUNTS_KEY, TICKS, Ints, Records, Trace
from unwarp.schema import Clock, ClockKind
from unwarp.spelling import LACKS_KEY
from unwarp.tables import open_table
from unwarp.tables.choosing import own_options
from unwarp.tables.device import ROWS, DeviceStream, name_column_of, parse_names, stem_of
from unwarp.tables.names import stated_names
from unwarp.tables.table import Table
from unwarp.tables.timing import Timing
from unwarp.tables.vcd import VcdTable
from unwarp.time import SECOND
from unwarp.unpack import unpacked

_AS_MERGED = Diagnosis(
    "missing-samples/merged-signals",
    Verdict.BENIGN,
    "A merged file is read with the signals that it was merged with.",
    "Its bounds are for the edges of those.",
    "Choose among them with --event, or merge again with another --signal.",
)


class TableStream(DeviceStream):
    """Its ticks are nanoseconds. Those of a counter whose rate is not known pass for them."""

    def __init__(self, timing: Timing) -> None:
        stem, names = stem_of(timing.table.source.path), timing.options.get("names")
        numbered = parse_names(names) if names else None
        super().__init__(timing, stem, name_column_of(timing), numbered, in_ns=True)
        if self.largest_ticks >= 2**63:
            cause = "its ticks are too large to be shown as times"
            raise UnwarpError(timing.table.source.label, cause, "Merge it with a trace.")
        calendar, seconds = timing.calendar, min(self.least_ticks // SECOND, 0)
        is_dated = not calendar.lacks if calendar else self.hz and self.largest_ticks >= DATE_NS
        kind = ClockKind.CRYSTAL if timing.table.analyser and not is_dated else ClockKind.STEERED
        self.name, self._zero_ns = ROWS, seconds * SECOND
        self.clock = Clock(
            "table",
            offset_seconds=seconds,
            absolute=bool(is_dated),
            resolution=self.tick,
            kind=kind,
        )

    def _stamp(self, events: Records, ticks: Ints) -> None:
        events["time_ns"] = events["earliest_ns"] = events["latest_ns"] = ticks
        events["ticks"] = ticks - self._zero_ns


class TableTrace(Trace):
    @classmethod
    def of(cls, stream: DeviceStream, name: str) -> "TableTrace":
        timing = stream.timing
        form = "vcd" if isinstance(timing.table, VcdTable) else "table"
        own = cls if timing.name else _Unstamped
        return own(name, Path(str(stream.files[0])), form, [stream], options=dict(timing.options))


class _Unstamped(TableTrace):
    """Its rows are counted, so it has no times to change."""

    is_writable = False


def opened(path: Path, time_column: str | None) -> Table:
    """Open a table that is a trace, and so keeps what it can of a damaged file."""
    table = open_table(Path(str(path)), expected=stated_names(time_column))
    table.salvages = True
    return table


def timed_trace(timing: Timing) -> Trace:
    trace = TableTrace.of(stream := TableStream(timing), timing.table.source.path.name)
    trace.findings, trace.environment = stream.findings, {} if stream.hz else {COUNTS_KEY: TICKS}
    lacks = timing.calendar.lacks if timing.calendar else ()
    if lacks and "day" not in lacks:
        trace.environment = {LACKS_KEY: " and ".join(lacks)}
    return trace


def open_tables(paths: Sequence[Path], options: Options) -> Iterator[Trace]:
    """A file that `merge` wrote is read as it says."""
    saved = {path: own for path in paths if (own := saved_reading(path)[1]) is not None}
    tables = {path: opened(path, saved.get(path, options).get("time_column")) for path in paths}
    others = [path for path in paths if path not in saved]
    owns = dict(zip(others, own_options([tables[path] for path in others], options), strict=True))
    for path, table in tables.items():
        timing = Timing(table, own := (owns | saved)[path])
        timing.near_ns = first_saved_ns(Path(str(path))) if path in saved else None
        trace = timed_trace(timing)
        packing = unpacked(Path(str(path)))[1]  # which `find` reports
        trace.findings = [each for each in trace.findings if each not in packing]
        if (
            path in saved
            and table.analyser
            and options.get("signal") not in (None, own.get("signal"))
        ):
            trace.findings = [*trace.findings, _AS_MERGED.at(Place(str(path)))]
        yield trace
