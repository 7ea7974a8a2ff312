"""Times as dates, in all the usual spellings; `date.h` has the grammar.

A stamp may lack its zone, its year or its whole day. A `Calendar` supplies them for one file,
by each stamp's position in it, so that any part of the file can be read alone.
"""

from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from unwarp.finding import Finding
from unwarp.model import Bytes, Ints, Mask
from unwarp.native import call
from unwarp.spelling.spans import Spans, Spelling, Times
from unwarp.spelling.stated import ORDERS
from unwarp.spelling.zones import offsets_at, offsets_of
from unwarp.time import SECOND
from unwarp.values import frozen

DAY = 86_400 * SECOND
#: As in dates.c. The three lowest bits say in which of `ORDERS` the stamp is a date.
HAS_ORDER, LACKS_ZONE, LACKS_YEAR, LACKS_DAY, IS_ELAPSED = 8, 16, 32, 64, 128
#: The year in which the C core puts a stamp that has none, and when that began.
LEAP_YEAR, LEAP_YEAR_NS = 1972, 730 * DAY
LEAP_DAY = 59  # days into a year
_YEARS = 1679, 2260  # that 64 bits of nanoseconds hold


class Shown(NamedTuple):
    """What the digits of some stamps say, as if in UTC."""

    ns: Ints
    resolution_ns: Ints
    zone_ns: Ints
    flags: Bytes

    def having(self, flag: int) -> Mask:
        return (self.flags & flag).astype(bool)


def shown_by(spans: Spans, order: str = ORDERS[0]) -> Shown:
    count = len(spans.offsets)
    ns, resolution_ns, zone_ns = np.empty((3, count), np.int64)
    shown = Shown(ns, resolution_ns, zone_ns, np.empty(count, np.uint8))
    call("unwarp_read_dates", *spans.arguments, ORDERS.index(order), *shown)
    return shown


def are_dates(spans: Spans) -> Mask:
    """Tell which stamps are dates or times of day, in any order of day and month."""
    shown = shown_by(spans)
    found: Mask = (shown.resolution_ns > 0) | shown.having(HAS_ORDER - 1)
    return found


@frozen
class Steps:
    """A count that starts at 0 and changes at some positions in a file."""

    positions: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()

    def at(self, positions: Ints) -> Ints:
        rows = np.array(self.positions, np.int64).searchsorted(positions, "right")
        return np.array((0, *self.counts), np.int64)[rows]


@frozen
class Calendar(Spelling):
    """Made by `survey.calendar_of`. A time whose zone is not known is read as if it were UTC."""

    order: str = ORDERS[0]
    zone: tzinfo | None = None
    year: int = 1970  # of the first stamp, if that has none
    new_years: Steps = Steps()
    day: int | None = None  # of the first stamp, since 1970, if stamps are times of day
    midnights: Steps = Steps()
    folds: Steps = Steps()  # 1 in the second round of a repeated hour
    #: What neither the stamps nor the user gave, of "zone", "year" and "day". If anything, the
    #: times do not count from the Unix epoch.
    lacks: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    def local(self, spans: Spans) -> Shown:
        """Return what the stamps show, each in its year and on its day."""
        shown = shown_by(spans, self.order)
        if (rows := shown.having(LACKS_YEAR)).any():
            years = (self.year + self.new_years.at(spans.positions[rows])).clip(*_YEARS)
            january, march = (_days_before(years, month) for month in (1, 3))
            since_ns = shown.ns[rows] - LEAP_YEAR_NS
            absent = (march - january == LEAP_DAY) & (since_ns // DAY > LEAP_DAY)
            shown.ns[rows] = since_ns + (january - absent) * DAY
        if self.day is not None:
            days = self.day + self.midnights.at(spans.positions)
            shown.ns[:] += DAY * shown.having(LACKS_DAY) * days
        return shown

    def read(self, spans: Spans) -> Times:
        shown = self.local(spans)
        if self.zone and (rows := shown.having(LACKS_ZONE)).any():
            folds = self.folds.at(spans.positions)
            for fold in (0, 1):
                own = rows & (folds == fold)
                shown.zone_ns[own] = offsets_of(self.zone, shown.ns[own], fold)
        return Times(shown.ns - shown.zone_ns, shown.resolution_ns)

    def _writing(self, spans: Spans, ns: Ints) -> tuple[str, Ints, tuple[int, ...]]:
        shown = shown_by(spans, self.order)
        if self.zone and (rows := shown.having(LACKS_ZONE)).any():
            stays = self.read(spans).ns == ns  # so that a time which the zone skips is kept
            unmoved_ns = (self.local(spans).ns - ns)[rows]
            shown.zone_ns[rows] = np.where(stays[rows], unmoved_ns, offsets_at(self.zone, ns[rows]))
        local_ns = ns + shown.zone_ns
        if self.day is not None:
            local_ns[shown.having(LACKS_DAY)] %= DAY
        return "unwarp_write_dates", local_ns, (ORDERS.index(self.order),)


def _days_before(years: Ints, month: int) -> Ints:
    months = ((years - 1970) * 12 + month - 1).astype("datetime64[M]")
    return months.astype("datetime64[D]").astype(np.int64)
