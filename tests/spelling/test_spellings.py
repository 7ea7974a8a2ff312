"""Times as text. The truth is Python's `decimal`, `datetime` and `zoneinfo`."""

import random
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from math import floor
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from unwarp import UnwarpError
from unwarp.spelling.dates import are_dates
from unwarp.spelling.decimals import Decimals
from unwarp.spelling.spans import Spans
from unwarp.spelling.survey import calendar_of

S = 10**9
BERLIN = ZoneInfo("Europe/Berlin")


def spans_of(texts):
    sizes = np.array([len(text) for text in texts])
    return Spans(np.frombuffer("".join(texts).encode(), np.uint8), np.cumsum(sizes) - sizes, sizes)


def calendar(texts, **options):
    spans = spans_of(texts)
    batches = [spans.rows(slice(n, n + 3)) for n in range(0, len(texts), 3)]
    return calendar_of(Path("run/a.log"), lambda: batches, options)


def read(texts, **options):
    return calendar(texts, **options).read(spans_of(texts)).ns.tolist()


def written(spelling, texts, ns, resolution_ns, widen=False):
    *_, data, starts, lengths = spelling.write(spans_of(texts), np.array(ns), resolution_ns, widen)
    return [data[a : a + n].tobytes().decode() for a, n in zip(starts, lengths, strict=True)]


def ns_of(moment):
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) * 1000


def test_decimals_are_exact_and_survive_any_move():
    draw = random.Random(1)
    for unit_ns in (1, 10**3, 10**6, S):
        numbers = [
            Decimal(draw.randrange(-(10**18), 10**18) // 10 ** draw.randrange(18)).scaleb(
                -draw.randrange(9, 13)
            )
            for _ in range(300)
        ]
        texts = [format(each, draw.choice(["f", "e", "+E", "030f", ">34f"])) for each in numbers]
        spelling, ns = Decimals(unit_ns), [floor(each * unit_ns) for each in numbers]
        moved = [draw.randrange(-(2**62), 2**62) for _ in ns]

        assert spelling.read(spans_of(texts)).ns.tolist() == ns
        assert written(spelling, texts, ns, 1) == texts
        assert [Decimal(t) * unit_ns for t in written(spelling, texts, moved, 1)] == moved


@pytest.mark.parametrize("text", ["", " ", "-", ".", "1e", "1.2.3", "0x10", "nan", "1 2", "1e10"])
def test_what_is_no_number_is_marked(text):
    assert Decimals(S).read(spans_of([text, "1"])).is_bad.tolist() == [True, False]


@pytest.mark.parametrize(
    ("old", "ns", "resolution_ns", "new"),
    [
        ("    9.500000", 10_250_000_999, 1000, "   10.250000"),
        (" 9.5", 12345 * S, 10**8, "12345.0"),
        ("00001234", 77 * S, S, "00000077"),
        ("0,25", -1, 10**7, "-0,01"),
        ("12", 13 * S, 10**6, "13"),
        ("12", 13 * S + 5 * 10**8, 10**6, "13.500"),
        ("1.5e-3", 2_250_000, 10**4, "2.25e-3"),
    ],
)
def test_a_decimal_keeps_its_form(old, ns, resolution_ns, new):
    assert written(Decimals(S), [old], [ns], resolution_ns) == [new]


FORMS = [
    "%Y-%m-%dT%H:%M:%S.%f%z",
    "%Y-%m-%d %H:%M:%S,%f",
    "%Y/%m/%d %H:%M:%S",
    "%Y%m%dT%H%M%SZ",
    "%Y%m%d %H:%M:%S.%f",
    "%Y-%b-%d %H:%M:%S.%f UTC",
    "%d.%m.%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%d/%b/%Y:%H:%M:%S %z",
    "%a, %d %b %Y %H:%M:%S %z",
    "%a %b %e %H:%M:%S %Y",
    "%d-%b-%y %H:%M:%S",
]


@pytest.mark.parametrize("form", FORMS)
def test_dates_are_read_and_written_as_strftime_spells_them(form):
    draw, zone = random.Random(form), timezone(timedelta(minutes=-210)) if "%z" in form else UTC
    unit = timedelta(microseconds=1) if "%f" in form else timedelta(seconds=1)
    start, count = datetime(1970, 1, 1, tzinfo=zone), timedelta(days=98 * 365) // unit
    old, new = ([start + draw.randrange(count) * unit for _ in range(300)] for _ in range(2))
    texts = [each.strftime(form) for each in old]
    spelling = calendar(texts)
    times = spelling.read(spans_of(texts))

    assert times.ns.tolist() == list(map(ns_of, old))
    assert times.finest_ns == unit // timedelta(microseconds=1) * 1000
    late = [ns_of(each) + times.finest_ns - 1 for each in new]
    assert written(spelling, texts, late, times.finest_ns) == [e.strftime(form) for e in new]


@pytest.mark.parametrize(
    "text",
    [
        "2023-02-29 10:00:00",
        "2024-05-22",
        "2024-05-22 24:00:00",
        "12:30",
        "May  2 05:152024",
        "1716398122",
        "13/13/2024 1:00",
    ],
)
def test_what_is_no_date_is_marked(text):
    assert are_dates(spans_of([text, "5/22/2024 1:00"])).tolist() == [False, True]


def test_a_stamp_gets_more_digits_if_it_needs_them_or_if_asked():
    texts = ["2024-05-22T17:15:22Z", "2024-05-22T17:15:22.5Z", "2024-05-22 17:16Z"]
    spelling, ns = calendar(texts), np.array(read(texts))

    assert written(spelling, texts, ns, 10**6) == texts
    assert [t[11:] for t in written(spelling, texts, ns + 1_999_999, 10**6)] == [
        "17:15:22.001Z",
        "17:15:22.501Z",
        "17:16:00.001Z",
    ]
    assert written(spelling, texts, ns, 10**6, widen=True)[1][11:] == "17:15:22.500Z"


def test_the_order_of_day_and_month_is_decided_by_any_date_or_else_asked_for():
    unclear = ["05/06/2024 10:00:00"] * 4

    assert read([*unclear, "05/13/2024 10:00:00"])[0] == ns_of(datetime(2024, 5, 6, 10, tzinfo=UTC))
    assert read(unclear, date_order="dmy")[0] == ns_of(datetime(2024, 6, 5, 10, tzinfo=UTC))
    with pytest.raises(UnwarpError, match="--date-order dmy or mdy"):
        read(unclear)


def test_the_year_turns_with_the_log_even_if_a_line_is_late():
    texts = ["Dec 31 23:59:59", "Jan  1 00:00:00", "Dec 31 23:59:59", "Jan  1 00:00:01"]
    midnight = ns_of(datetime(2024, 1, 1, tzinfo=UTC))

    assert read(texts, year="2023") == [midnight - S, midnight, midnight - S, midnight + S]
    assert calendar(texts).lacks == ("zone", "year")
    assert calendar(texts, year="b.log=2020,a.log=2023", zone="utc").year == 2023


def test_the_end_of_february_needs_a_year_unless_a_stamp_shows_the_leap_day():
    texts = ["Feb 28 12:00:00", "Mar  1 12:00:00"]
    leap = [texts[0], "Feb 29 12:00:00", texts[1]]

    assert [each.id for each in calendar(texts).findings] == ["unclear-date/february"]
    assert [np.ptp(read(texts, year=year)) // S for year in ("2023", "2024")] == [86400, 172800]
    assert (np.ptp(read(leap)) // S, calendar(leap).findings) == (172800, ())
    with pytest.raises(UnwarpError, match="2023 did not have"):
        read(leap, year="2023")


def test_a_repeated_hour_is_decided_by_order_or_else_reported():
    start = datetime(2024, 10, 26, 23, 30, tzinfo=UTC)
    moments = [start + timedelta(minutes=17 * n) for n in range(12)]
    texts = [each.astimezone(BERLIN).strftime("%F %T") for each in moments]
    spelling = calendar(texts, zone="Europe/Berlin")

    assert (read(texts, zone="europe/berlin"), spelling.findings) == (list(map(ns_of, moments)), ())
    assert written(spelling, texts[:-1], list(map(ns_of, moments[1:])), S) == texts[1:]
    (finding,) = calendar(texts[:4], zone="Europe/Berlin").findings
    assert (finding.id, finding.count) == ("unclear-date/repeated-hour", 2)


def test_a_time_that_the_zone_skips_is_reported_and_kept():
    texts = ["2024-03-31 02:30:00"]
    spelling = calendar(texts, zone="Europe/Berlin")

    assert [each.id for each in spelling.findings] == ["unclear-date/skipped-hour"]
    assert written(spelling, texts, read(texts, zone="Europe/Berlin"), S) == texts


def test_a_time_of_day_passes_midnight_and_an_uptime_does_not():
    assert np.diff(read(["23:59:59.500", "00:00:00.250"])) == [750 * 10**6]
    uptimes = ["23:59:59.500,001", "00:00:00.250,000"]
    assert read(uptimes) == [86_399_500_001_000, 250 * 10**6]
    assert written(calendar(uptimes), uptimes[:1], [360_000 * S + 7000], 1000) == [
        "100:00:00.000,007"
    ]
