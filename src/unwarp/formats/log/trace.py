"""Open a log: choose how its times are read, and what clocks they count."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Place
from unwarp.formats import Options
from unwarp.formats.bounds import first_saved_ns
from unwarp.formats.log import diagnoses
from unwarp.formats.log.dialects import Dialect
from unwarp.formats.log.journal import MICROSECONDS, Journal, open_journal
from unwarp.formats.log.lines import WINDOW_BYTES, Source
from unwarp.formats.log.stream import LogStream
from unwarp.formats.log.survey import Survey
from unwarp.formats.log.text import Text
from unwarp.guesses import logs as guess
from unwarp.guesses.kernels import DATE_NS
from unwarp.model import Trace
from unwarp.schema import Clock, ClockKind
from unwarp.spelling import LACKS_KEY
from unwarp.spelling.dates import Calendar, are_dates
from unwarp.spelling.decimals import Decimals
from unwarp.spelling.spans import Spans, Spelling
from unwarp.spelling.stated import items_for
from unwarp.spelling.survey import calendar_of
from unwarp.time import SECOND

_UNITS = {"s": SECOND, "ms": 10**6, "us": 1000, "ns": 1}


@dataclass(eq=False, kw_only=True)
class Log(Trace):
    first: LogStream  # `merge` checks each clock apart, and the file is inspected with this one's
    holes: Sequence[tuple[int, int]]
    notes: Sequence[Finding]  # about what a copy keeps

    def inspect(self) -> Sequence[Finding]:
        if all(stream.name != self.first.name for stream in self.streams):
            return ()
        source = self.first.source
        steps = source.steps() if isinstance(source, Journal) and not self.is_ours else ()
        return [*self.notes, *steps]


def open_text(path: Path, dialect: Dialect, head: bytes, options: Options) -> Log:
    source = Text(path, dialect, ord("\r" if b"\r" in head and b"\n" not in head else "\n"))
    first = next(filter(len, source.read(0, None, WINDOW_BYTES)), None)
    if first is None:
        raise UnwarpError(path, "no line has a time that can be read")
    has_dates = 2 * are_dates(first.stamps).sum() > len(first)
    if has_dates:
        options = {"date_order": "ymd", **options} if dialect.name == "esp-idf" else options
        return _opened(replace(source, has_dates=True), Calendar(), dialect, options)
    unit_ns = dialect.unit_ns or _stated_unit(path, options) or _unit_of(path, first.stamps)
    dialect = dialect._replace(unit_ns=unit_ns)
    times_ns = Decimals(unit_ns).read(first.stamps).ns
    is_jumbled = np.mean(np.diff(times_ns, prepend=0) < 0) > guess.DELTA_FALLS
    if dialect.name == "candump" and is_jumbled and times_ns.max() < DATE_NS:
        cause = "its times are differences, as candump -td prints them"
        raise UnwarpError(path, cause, "Record with -ta or -L.")
    source = replace(source, dialect=dialect, has_dates=False)
    return _opened(source, Decimals(unit_ns), dialect, options, times_ns)


def open_json(path: Path, options: Options) -> Log:
    return _opened(open_journal(path), MICROSECONDS, Dialect("journal", ""), options)


def _stated_unit(path: Path, options: Options) -> int | None:
    for unit, _ in items_for(path, options.get("time_unit")):
        if unit.lower() not in _UNITS:
            raise UnwarpError(
                "--time-unit", f'"{unit}" is no unit of a log', "Give s, ms, us or ns."
            )
        return _UNITS[unit.lower()]
    return None


def _unit_of(path: Path, stamps: Spans) -> int:
    """A number is a date of this century in only one unit. Others with a point are seconds."""
    times = Decimals(1).read(stamps)
    usual = int(np.sort(times.ns)[len(times.ns) // 2])
    for unit_ns in _UNITS.values():
        if DATE_NS <= usual * unit_ns < 4 * DATE_NS:
            return unit_ns
    if Decimals(SECOND).read(stamps).finest_ns >= SECOND:
        cause = f'nothing tells the unit of the time "{stamps.text(0)}"'
        raise UnwarpError(path, cause, "Give --time-unit s, ms, us or ns.")
    return SECOND


def _tick_ns(dialect: Dialect, times_ns: np.ndarray | None) -> int:
    """ESP-IDF prints milliseconds, but counts FreeRTOS's ticks once its scheduler runs."""
    if dialect.name != "esp-idf" or times_ns is None:
        return 1
    gaps = np.diff(times_ns)
    gaps = gaps[gaps > 0][-guess.RTOS_GAPS :]
    return next(
        (ns for ns in guess.RTOS_TICKS_NS if 2 * np.count_nonzero(gaps % ns) <= len(gaps)), 1
    )


def _opened(
    source: Source,
    spelling: Spelling,
    dialect: Dialect,
    options: Options,
    first_ns: np.ndarray | None = None,
) -> Log:
    path, survey, lacks = (
        source.path,
        Survey(source, spelling, dialect.is_firmware),
        tuple[str, ...](),
    )
    if isinstance(spelling, Calendar):
        near_ns = first_saved_ns(Path(str(path)))
        spelling = calendar = calendar_of(path, survey.stamps, options, near_ns)
        survey.findings.extend(calendar.findings)
        lacks, is_absolute = calendar.lacks, not calendar.lacks
    else:
        deque(survey.stamps(), 0)
        is_absolute = first_ns is None or bool(first_ns.max() >= DATE_NS)
    if not survey.events:
        raise UnwarpError(path, "no line has a time that can be read")
    is_crystal = dialect.is_firmware and (first_ns is not None or dialect.name == "zephyr")
    clock = Clock(
        "",
        absolute=is_absolute,
        resolution=max(survey.resolution_ns, _tick_ns(dialect, first_ns)),
        kind=ClockKind.CRYSTAL if is_crystal and not is_absolute else ClockKind.STEERED,
    )
    clocks = survey.clocks()
    streams = [
        LogStream(survey, spelling, replace(clock, name=name), hosts if len(clocks) > 1 else None)
        for name, hosts in clocks.items()
    ]
    found = survey.findings.worst_first()
    notes = [each for each in found if each.id == diagnoses.NOISE.id]
    if isinstance(source, Text) and survey.last_end == survey.edges[-1]:
        notes.append(diagnoses.UNENDED.at(Place(str(path), survey.last_end)))
    if isinstance(source, Text) and "line" in options and not dialect.is_own:
        notes.append(diagnoses.UNUSED_PATTERN.at(Place(str(path))))
    environment = {"log": dialect.name}
    if lacks and "day" not in lacks:
        environment[LACKS_KEY] = " and ".join(lacks)
    contents = streams, environment, [each for each in found if each not in notes]
    log = Log(path.name, path, "log", *contents, first=streams[0], holes=survey.holes, notes=notes)
    log.options = _settled(path, spelling, options) | (
        {"line": options["line"]} if dialect.is_own else {}
    )
    return log


def _settled(path: Path, spelling: Spelling, options: Options) -> dict[str, str]:
    """Return the options that read a copy, whose new times may no longer decide them."""
    if isinstance(spelling, Decimals):
        return {"time_unit": next(name for name, ns in _UNITS.items() if ns == spelling.unit_ns)}
    assert isinstance(spelling, Calendar)
    items = ((key, items_for(path, options.get(key))) for key in ("zone", "year"))
    return {key: own[0][0] for key, own in items if own} | {"date_order": spelling.order}
