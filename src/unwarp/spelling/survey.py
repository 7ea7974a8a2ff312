"""Work out a file's calendar from all its stamps. What they leave open is said, never guessed."""

from calendar import isleap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.guesses import dates as guess
from unwarp.model import Ints
from unwarp.spelling import dates
from unwarp.spelling.dates import DAY, LEAP_DAY, LEAP_YEAR, LEAP_YEAR_NS, Calendar, Steps, shown_by
from unwarp.spelling.spans import Spans
from unwarp.spelling.stated import ORDERS, stated_for
from unwarp.spelling.zones import offsets_of, second_time_round

#: Yields all of a file's stamps in its order, at rising positions. It is called up to three times.
Stamps = Callable[[], Iterable[Spans]]

_HOUR = DAY // 24
_LACKS = {"zone": dates.LACKS_ZONE, "year": dates.LACKS_YEAR, "day": dates.LACKS_DAY}


def _unclear(name: str, summary: str, cause: str, advice: str) -> Diagnosis:
    return Diagnosis(f"unclear-date/{name}", Verdict.UNEXPLAINED, summary, cause, advice)


_FEBRUARY = _unclear(
    "february",
    "Times may be a day out from here on.",
    "The stamps have no year and pass the end of February, which was taken to have 28 days.",
    "Give --year.",
)
_REPEATED = _unclear(
    "repeated-hour",
    "Some times may be an hour later than they are read.",
    "They lie in the hour that the zone repeats, and their order does not tell in which round.",
    "The first was taken. If the whole file has one offset, give that, as in --zone +01:00.",
)
_SKIPPED = _unclear(
    "skipped-hour",
    "Some times do not exist in this zone.",
    "They lie in the hour that it skips, so their writer did not follow its daylight saving.",
    "Give the writer's own zone or offset with --zone.",
)
_DAYLIGHT = _unclear(
    "daylight-saving",
    "Time jumps by an hour at night, as it does when daylight saving starts or ends.",
    "The stamps have no zone, so they were read as they stand.",
    "Give --zone, such as Europe/Berlin. If the jump is real, give an offset or UTC.",
)
_MIXED = _unclear(
    "some-zones",
    "Some times have a zone, and these have none.",
    "They were read as UTC, so they may be hours from the others.",
    "Give --zone.",
)


def calendar_of(
    path: Path, stamps: Stamps, options: Mapping[str, str], first_ns: int | None = None
) -> Calendar:
    """Return the calendar of a file, given the options `zone`, `year` and `date_order`.

    `first_ns` is about the first stamp's time, if that is known. It then gives the year or the day.
    """
    stated = stated_for(path, options)
    survey = _Survey(stamps, stated.date_order or ORDERS[0])
    if not stated.date_order and (order := survey.decided_order(path)) != survey.order:
        survey = _Survey(stamps, order)
    given = {"zone": stated.zone, "year": stated.year, "day": None}
    lacks = tuple(name for name, flag in _LACKS.items() if survey.flags & flag and not given[name])
    findings: list[Finding] = []
    known = stated.year
    if first_ns is not None and survey.flags & dates.LACKS_YEAR:
        july_ns = first_ns - (survey.first_ns - LEAP_YEAR_NS) + 183 * DAY
        known = (date(1970, 1, 1) + timedelta(july_ns // DAY)).year
    calendar = Calendar(
        *(survey.order, stated.zone, survey.year(path, known, findings), survey.years.steps),
        day=survey.day(first_ns),
        midnights=survey.days.steps,
        lacks=lacks,
    )
    if "zone" in lacks and survey.has_zones:
        findings.append(_MIXED.at(Place(str(path), survey.first_local)))
    if "zone" in lacks and first_ns is None:
        findings += [_DAYLIGHT.at(Place(str(path), position)) for position in survey.leaps]
    if stated.zone and survey.flags & dates.LACKS_ZONE:
        if "year" in lacks and not known and stated.zone.utcoffset(None) is None:
            cause = f"its dates have no year, on which the offset of {stated.zone} depends"
            raise UnwarpError(path, cause, "Give --year too.")
        calendar = replace(calendar, folds=_folds(path, stamps, calendar, findings))
    return replace(calendar, findings=tuple(findings))


class _Turns:
    """Counts how often a dial passes from its last part to its first: a year's, or a day's."""

    def __init__(self, period_ns: int, part_ns: int, back_ns: int) -> None:
        self._period_ns, self._part_ns, self._back_ns = period_ns, part_ns, back_ns
        self.steps, self._last, self._count = Steps(), np.zeros(0, np.int64), 0

    def add(self, positions: Ints, ns: Ints) -> Ints:
        """Return the count at each stamp. One that is a little late may turn it back."""
        before = np.concatenate([self._last if len(self._last) else ns[:1], ns])[:-1]
        turns = (before >= self._period_ns - self._part_ns) & (ns < self._part_ns)
        turns &= before < self._period_ns
        back = (ns - before > self._period_ns - self._back_ns) & (ns < self._period_ns)
        counts = self._count + np.cumsum(turns.astype(np.int64) - back)
        if len(ns):
            rows = turns | back
            more = positions[rows].tolist(), counts[rows].tolist()
            self.steps = Steps((*self.steps.positions, *more[0]), (*self.steps.counts, *more[1]))
            self._last, self._count = ns[-1:], int(counts[-1])
        return counts


class _Survey:
    def __init__(self, stamps: Stamps, order: str) -> None:
        self.order, self.flags, self.has_zones = order, 0, False
        self.first_local: int | None = None
        self.leaps: list[int] = []  # where a zone may have changed its offset
        self._firsts = self._lasts = np.zeros(0, np.int64)
        self._longest_ns = 0  # of the stamps without a day
        self.years, self.days = _Turns(366 * DAY, 31 * DAY, DAY), _Turns(DAY, _HOUR, _HOUR // 60)
        self._fits = np.zeros(len(ORDERS), np.int64)  # how many stamps are dates in each order
        self._example = ""  # of a date that depends on the order
        #: By year and by whether it is before, on or after 29 February: the first such stamp.
        self._seasons: dict[tuple[int, int], int] = {}
        for spans in stamps():
            self._add(spans)

    def _add(self, spans: Spans) -> None:
        shown, positions = shown_by(spans, self.order), spans.positions
        self.flags |= int(np.bitwise_or.reduce(shown.flags))
        self.has_zones |= bool(
            shown.resolution_ns[~shown.having(dates.LACKS_ZONE | dates.LACKS_DAY)].any()
        )
        if self.first_local is None and (local := shown.having(dates.LACKS_ZONE)).any():
            self.first_local = int(positions[local.argmax()])
        if not len(self._firsts):
            self._firsts = shown.ns[shown.resolution_ns > 0][:1]
        self._longest_ns = int(
            shown.ns[shown.having(dates.LACKS_DAY)].max(initial=self._longest_ns)
        )
        rows = shown.having(dates.LACKS_ZONE)
        local_ns = np.append(self._lasts, shown.ns[rows])
        self.leaps += positions[rows][_hour_leaps(local_ns) - len(self._lasts)].tolist()
        self._lasts = local_ns[-2:]
        if (ordered := shown.having(dates.HAS_ORDER - 1)).any():
            self._fits += [shown.having(1 << bit).sum() for bit in range(len(ORDERS))]
            self._example = self._example or spans.text(int(ordered.argmax())).strip()
        rows = shown.having(dates.LACKS_DAY) & ~shown.having(dates.IS_ELAPSED)
        self.days.add(positions[rows], shown.ns[rows])
        rows = shown.having(dates.LACKS_YEAR)
        since_ns = shown.ns[rows] - LEAP_YEAR_NS
        years = self.years.add(positions[rows], since_ns)
        keys = 3 * years + np.sign(since_ns // DAY - LEAP_DAY) + 1
        for key, row in zip(*np.unique(keys, return_index=True), strict=True):
            self._seasons.setdefault(divmod(int(key), 3), int(positions[rows][row]))

    @property
    def first_ns(self) -> int:
        return int(self._firsts.sum())

    def day(self, first_ns: int | None) -> int | None:
        """Return the first stamp's day, unless stamps count hours without end, as uptimes do."""
        is_daily = self.flags & (dates.LACKS_DAY | dates.IS_ELAPSED) == dates.LACKS_DAY
        if not is_daily or self._longest_ns >= DAY:
            return None
        return 0 if first_ns is None else (first_ns - self.first_ns + DAY // 2) // DAY

    def decided_order(self, path: Path) -> str:
        """Return the one order in which most stamps are dates. Dots never put the month first."""
        best = [o for o, fits in zip(ORDERS, self._fits, strict=True) if fits == self._fits.max()]
        if len(best) == 1 or not self._example or ("dmy" in best and "." in self._example[:3]):
            return best[0]
        cause = f'no date tells which number is the day in "{self._example}"'
        raise UnwarpError(path, cause, f"Give --date-order {' or '.join(best)}.")

    def year(self, path: Path, stated: int | None, findings: list[Finding]) -> int:
        """Return the first stamp's year, or else a stand-in that has the same leap days."""
        leaps = {year: at for (year, season), at in self._seasons.items() if season == 1}
        first = stated or (LEAP_YEAR - min(leaps) if leaps else 1970)
        for year, position in leaps.items():
            if not isleap(first + year):
                cause = f"is dated 29 February, which {first + year} did not have"
                advice = "--year is the year of the file's first stamp."
                raise UnwarpError(f"{path}, byte {position}", cause, advice)
        if not stated and not leaps:
            seasons = sorted(self._seasons)
            passed = (s for s in seasons if s[1] == 2 and seasons[0] <= (s[0], 0))
            findings += [_FEBRUARY.at(Place(str(path), self._seasons[each])) for each in passed]
        return first


def _hour_leaps(local_ns: Ints) -> Ints:
    """Return the rows, from the third on, at which a busy log skips or repeats an hour at night."""
    usual, steps = np.diff(local_ns[:-1]), np.diff(local_ns[1:])
    rows = np.flatnonzero((abs(abs(steps) - _HOUR) <= guess.BUSY_NS) & (usual <= guess.BUSY_NS))
    before, after = local_ns[rows + 1], local_ns[rows + 2]
    months = after.astype("datetime64[ns]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    is_leap = np.isin(after // _HOUR - before // _HOUR, (0, 2)) & np.isin(months, guess.MONTHS)
    found: Ints = rows[is_leap & np.isin(after // _HOUR % 24, guess.HOURS)] + 2
    return found


def _folds(path: Path, stamps: Stamps, calendar: Calendar, findings: list[Finding]) -> Steps:
    """Decide the stamps of the hours that the zone repeats, and report those that it skips."""
    assert calendar.zone
    if calendar.zone.utcoffset(None) is not None:
        return Steps()
    found = [np.zeros((3, 0), np.int64)]
    for spans in stamps():
        shown = calendar.local(spans)
        local = shown.having(dates.LACKS_ZONE)
        before, after = (offsets_of(calendar.zone, shown.ns[local], fold) for fold in (0, 1))
        found.append(
            np.array([spans.positions[local], shown.ns[local], before - after])[:, before != after]
        )
    positions, local_ns, repeated_ns = np.hstack(found)
    folds, changes = np.zeros(len(positions), np.int64), local_ns // (7 * DAY)
    for rows in (np.flatnonzero(changes == each) for each in np.unique(changes)):
        size_ns = int(repeated_ns[rows[0]])
        if size_ns > 0 and (second := second_time_round(local_ns[rows], size_ns)) is not None:
            folds[rows] = second
        else:
            places = (Place(str(path), int(at), abs(size_ns)) for at in positions[rows])
            diagnosis = _REPEATED if size_ns > 0 else _SKIPPED
            findings.append(diagnosis.at_many(places, len(rows), abs(size_ns)))
    rows = np.flatnonzero(np.diff(folds, prepend=0))
    return Steps(tuple(positions[rows].tolist()), tuple(folds[rows].tolist()))
