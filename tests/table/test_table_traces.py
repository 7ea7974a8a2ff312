"""Tables as traces: which column is the time, what it says, and what a copy keeps."""

import csv
import json
import pickle
import sys
import zipfile
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unwarp
from support.tables import events, findings, shifted, times
from unwarp import UnwarpError
from unwarp.formats.find import open_traces

MAY_NS = 1_716_398_122 * 10**9  # 2024-05-22 17:15:22 UTC


@pytest.fixture
def file(tmp_path):
    def write(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


# The header, two cells, their times, and the cells 1.5 s later.
FORMS = [
    ("time_ns", "5 17", [5, 17], "1500000005 1500000017"),
    ("timeUs", "0005 0017", [5000, 17_000], "1500005 1500017"),
    ("t (ms)", "-2.5 1", [-2_500_000, 10**6], "1497.5 1501"),
    ("Time [s]", "1e-09 0.000001250000", [1, 1250], "1500000001e-09 1.500001250000"),
    ("time_ps", "2000 5000", [2, 5], "1500000002000 1500000005000"),
    ("time_us", "0x0A 0x1F", [10_000, 31_000], "0x16E36A 0x16E37F"),
    ("time", "0.25 0.75", [250 * 10**6, 750 * 10**6], "1.75 2.25"),
    (
        "timestamp",
        "1716398122.000000001 1716398122.999999999",
        [MAY_NS + 1, MAY_NS + 999_999_999],
        "1716398123.500000001 1716398124.499999999",
    ),
    ("ts", "1716398122000 1716398122001", [MAY_NS, MAY_NS + 10**6], "1716398123500 1716398123501"),
    (
        "when",
        "2024-05-22T19:15:22.1+02:00 2024-05-22T17:15:22.9Z",
        [MAY_NS + 10**8, MAY_NS + 9 * 10**8],
        "2024-05-22T19:15:23.6+02:00 2024-05-22T17:15:24.4Z",
    ),
]


@pytest.mark.parametrize(("header", "cells", "truth", "later"), FORMS)
@pytest.mark.parametrize("line", ['{1},"a, b",{0}\n', '"{0}" ; {1} ; x\r\n', "{1}\t{0}\tx\n"])
def test_each_kind_of_time_is_exact_and_keeps_its_form(file, line, header, cells, truth, later):
    def text(cells):
        rows = (line.format(cell, n) for n, cell in enumerate(cells.split()))
        return "".join([line.format(header, "id"), *rows]).encode()

    path = file(text(cells))

    assert times(path) == truth
    assert shifted(path, 1_500_000_000).read_bytes() == text(later)


def test_only_an_epoch_time_or_a_date_with_its_zone_is_a_wall_clock(file):
    def is_wall(text, **options):
        with unwarp.reading(**options):
            return open_traces([file(text)])[0].streams[0].clock.absolute

    assert is_wall("time_ms,id\n1716398122000,1\n")
    assert is_wall("time,id\n2024-05-22 17:15:22,1\n", zone="UTC")
    assert not is_wall("time,id\n2024-05-22 17:15:22,1\n")
    assert not is_wall("time_ms,id\n5000,1\n")
    assert not is_wall("ticks,id\n1716398122000000000,1\n")


def test_a_unit_that_was_not_stated_is_reported_and_can_be_overruled(file):
    path = file("timestamp,id\n1716398122000,1\n1716398122004,2\n")
    fast = file("timestamp,id\n1716398122000,1\n1718898122000,2\n", "fast.csv")

    assert findings(path) == [("clock-unit", "benign", 1)]
    assert times(fast) == [1716398122000, 1718898122000]  # as milliseconds, a month apart
    with unwarp.reading(time_unit="125MHz"):
        assert (times(path), findings(path)) == ([8 * 1716398122000, 8 * 1716398122004], [])


def test_ticks_of_no_known_rate_refuse_a_budget(file):
    path = file("ticks,event,id\n5,a,1\n9,b,1\n")

    with pytest.raises(UnwarpError, match="count ticks"):
        unwarp.order(path, rule="a < b by id", budget="5us")
    assert findings(path) == [("clock-unit", "benign", 1)]


def test_two_columns_are_joined_and_split_again(file):
    halves = file("hi,event,lo\n1,a,4294967295\n2,b,-2\n")
    days = file("Date;Time;v\n31.12.2023;23:59:59,5;1\n", "days.csv")

    with unwarp.reading(time_column="hi:lo", time_unit="ns"):
        assert events(halves) == [(2**33 - 1, "a", {}), (3 * 2**32 - 2, "b", {})]
        assert shifted(halves, 3).read_text() == "hi,event,lo\n2,a,2\n3,b,1\n"
    assert shifted(days, 10**9).read_text() == "Date;Time;v\n01.01.2024;00:00:00,5;1\n"


def test_each_table_takes_the_options_that_fit_it(file):
    a, b = file("cyc,n\n8,1\n", "a.csv"), file("stamp2,n\n9,1\n", "b.csv")
    c = file("time_ms,n\n1,1\n", "c.csv")

    with unwarp.reading(time_column=["cyc", "stamp2"], time_unit=["us", "b.csv=s"]):
        assert [event.time_ns for event in unwarp.open(a, b, c)] == [8000, 10**6, 9 * 10**9]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("latency_ns,id\n5,1\n", {}, "no column is plainly the time.*latency_ns, id"),
        ("ticks,time_ns\n5,1\n", {}, "several columns may be the time"),
        ("time_s,id\n5,1\n", {"time_column": "tmie"}, 'no column "tmie"'),
        ("time_ns,id\n1.71640E+18,1\n1.71641E+18,2\n", {}, "t.csv:2: .*\n.*spreadsheet"),
        ('time_ms,id\n"1,234",1\n"5,678",2\n', {}, "t.csv:2: .*plainly decimal"),
        ("time,id\n01/02/2024 10:00:00,1\n", {}, "--date-order"),
        ("hi,lo\n1,4294967296\n", {"time_column": "hi:lo"}, "low 32 bits"),
        ("time_s,id\n1,1,1\n2,2,2\n3,3\n4,4\n5,5\n", {}, "t.csv:2: column 3 has no name"),
        ("time,id\n5,1\n", {"time_unit": "parsec"}, "not a unit"),
        ("time,id\n5,1\n", {"colour": "red"}, "no option"),
    ],
)
def test_what_is_not_decided_is_asked_for(file, text, options, message):
    with pytest.raises(UnwarpError, match=message), unwarp.reading(**options):
        times(file(text))


def test_a_double_stands_for_its_own_step(file):
    path = file(f"time_s,id\n{1716398122.1234567!r},1\n{1716398122.7654321!r},2\n")

    assert open_traces([path])[0].streams[0].clock.tick_ns == 239  # 2^-22 s


HEAD, ROWS = "time,event,volts\n", [f"{n}.5,read,{n}\n" for n in range(8)]
UNITS = "s,,V\n"
UNTIDY = {
    "a row of units": HEAD + "[s],-,[V]\n" + "".join(ROWS),
    "its header again": "".join([HEAD, UNITS, *ROWS[:4], HEAD, UNITS, *ROWS[4:]]),
    "its title again": "".join(["Run,7\n", HEAD, UNITS, *ROWS[:4], "Run,7\n", HEAD, *ROWS[4:]]),
    "stray lines": "".join([HEAD, UNITS, *ROWS[:4], "uart: retry 2, ok\n", *ROWS[4:], "Done.\n"]),
    "prose that fits": "".join(
        [HEAD, UNITS, "---,---,---\n", *ROWS[:4], "Oh,no more,bye\n", *ROWS[4:]]
    ),
    "zeros": HEAD + UNITS + "".join(ROWS) + "\0" * 5_000_000,
    "erased flash": (HEAD + UNITS + "".join(ROWS)).encode() + b"\xff" * 4096,
    "decimal commas": (HEAD + UNITS + "".join(ROWS)).replace(",", ";").replace(".", ","),
    "JSON with prose": "booting\n"
    + "".join(f'{{"time_s": {n}.5, "event": "read", "volts": {n}}}\n' for n in range(8))
    + "bye\n",
}


@pytest.mark.parametrize("form", UNTIDY)
def test_an_untidy_file_gives_the_same_events_and_is_copied_as_it_is(file, form):
    path = file(UNTIDY[form])

    assert events(path) == [(n * 10**9 + 5 * 10**8, "read", {"volts": n}) for n in range(8)]
    assert {each[:2] for each in findings(path)} <= {("skipped-lines", "benign")}
    assert shifted(shifted(path, 10**9), -(10**9)).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("head", "row", "bad"),
    [
        ("time_us,id\n", "{0},{0}\n", "3\n"),
        ("time_us,id\n", "{0},{0}\n", "3,33,3\n"),
        ("time_ns,id\n", "{0}000,{0}\n", "3#0,3\n"),
        ("time_us,id\n", "{0},{0}\n", ",3\n"),
        ("", '{{"time_us": {0}, "id": {0}}}\n', '{"time_us": 3, "i\n'),
        ("", '{{"time_us": {0}, "id": {0}}}\n', '{"id": 3}\n'),
        ("", '{{"time_us": {0}, "id": {0}}}\n', '{"ti' + "\0" * 90 + "3}\n"),
    ],
)
def test_a_damaged_row_is_a_finding_and_fix_leaves_it_out(file, tmp_path, head, row, bad):
    before, after = (head + "".join(map(row.format, (1, 2)))), "".join(map(row.format, (4, 5)))
    path = file(before + bad + after)

    repair = unwarp.fix(path, output=tmp_path / "out")

    assert {(f.code, f.places[0].offset) for f in repair.before.findings} == {
        ("corrupt", len(before))
    }
    assert ((tmp_path / "out").read_text(), repair.findings) == (before + after, [])


def test_bytes_that_are_no_text_do_not_displace_the_new_times(file):
    def text(first):
        rows = (
            b"%s,%d\n" % (b"\xfe" if n % 29_999 == 29_998 else "é".encode(), first + n)
            for n in range(150_000)
        )
        return b"note,time_us\n" + b"".join(rows)

    assert shifted(file(text(5)), 7000).read_bytes() == text(12)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_fix_sorts_rows_and_leaves_the_lines_between_them(file, tmp_path, ending):
    def text(order):
        rows = [f"{n * n + 1000 * n},row {n}" for n in order]
        return ending.join(["time_us,note", *rows[:50], "# half way", *rows[50:]])

    path = file(text([*range(98), 99, 98]))

    assert unwarp.fix(path, output=tmp_path / "out").findings[0].code == "skipped-lines"
    assert (tmp_path / "out").read_bytes() == text(range(100)).encode()


def test_fix_unwraps_a_column_of_ticks(file, tmp_path):
    ticks = [2**32 - 10**7 + 10**5 * n + n * n for n in range(300)]
    path = file("ticks\n" + "".join(f"{each % 2**32}\n" for each in ticks))

    unwarp.fix(path, output=tmp_path / "out")

    assert (tmp_path / "out").read_text().split()[1:] == list(map(str, ticks))


@settings(max_examples=25)
@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=9)), min_size=1), st.booleans())
def test_a_copy_keeps_any_text(tmp_path_factory, notes, is_json):
    def write(path, by):
        rows = [{"note": note, "time_us": n + by, "more": note} for n, note in enumerate(notes)]
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            if is_json:
                json.dump(rows, file, indent=1, ensure_ascii=False)
            else:
                writer = csv.DictWriter(file, rows[0], quoting=csv.QUOTE_NONNUMERIC)
                writer.writeheader()
                writer.writerows(rows)
        return path

    folder = tmp_path_factory.mktemp("text")

    with unwarp.reading(time_column="time_us"):
        later = shifted(write(folder / "a", 0), 995_000)
    assert later.read_bytes() == write(folder / "b", 995).read_bytes()


@pytest.mark.parametrize(
    ("kind", "name", "values", "first_ns", "later"),
    [
        (pa.timestamp("ns", "Europe/Berlin"), "at", [MAY_NS + 1], MAY_NS + 1, None),
        (pa.timestamp("ms"), "at", [MAY_NS // 10**6], MAY_NS, None),
        (pa.duration("us"), "at", [7], 7000, None),
        (pa.uint32(), "time_ns", [7], 7, pa.int64()),
        (pa.float64(), "time_s", [0.125], 125 * 10**6, None),
        (pa.decimal128(20, 9), "time", [Decimal("1716398122.000000001")], MAY_NS + 1, None),
        (pa.string(), "time", ["2024-05-22T17:15:22Z"], MAY_NS, None),
    ],
)
def test_parquet_keeps_its_types_and_its_other_columns(
    tmp_path, kind, name, values, first_ns, later
):
    others = {"event": ["a"], "code": ["007"], "volts": [2.0], "gone": [None], "list": [[1, 2]]}
    table = pa.table({name: pa.array(values, kind), **others}, metadata={"run": "7"})
    pq.write_table(table, path := tmp_path / "t.parquet", compression="zstd")

    copy = shifted(path, 5 * 10**9)

    fields = {"code": "007", "volts": 2.0, "list": "[1, 2]"}
    assert events(path) == [(first_ns, "a", fields)]
    assert events(copy) == [(first_ns + 5 * 10**9, "a", fields)]
    assert pq.read_table(copy).drop(name).equals(table.drop(name), check_metadata=False)
    assert pq.read_schema(copy).field(name).type == (later or kind)
    assert pq.read_schema(copy).metadata[b"run"] == b"7"
    assert shifted(path, 0).read_bytes() == path.read_bytes()


def workbook(path, *rows):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the run"])
    sheet = book.create_sheet("log")
    for row in [["Bench 2"], [], *rows]:
        sheet.append(row)
    sheet["A3"].font = openpyxl.styles.Font(bold=True)
    book.save(path)
    return path


MOMENT = datetime(2024, 5, 22, 17, 15, 22, 123_000)


@pytest.mark.parametrize(
    ("header", "cell", "time_ns", "by_ns", "later"),
    [
        ("Time", MOMENT, MAY_NS + 123 * 10**6, 10**6, MOMENT + timedelta(milliseconds=1)),
        ("Time [s]", 0.25, 250 * 10**6, 10**9, 1.25),
        ("time_ns", 7, 7, MAY_NS, str(MAY_NS + 7)),  # too long for a number
    ],
)
def test_a_workbook_changes_only_its_cells_of_times(tmp_path, header, cell, time_ns, by_ns, later):
    path = workbook(tmp_path / "t.xlsx", ["event", header, "twice"], ["a", cell, "=2*3"])

    copy = shifted(path, by_ns)

    assert (times(path), times(copy)) == ([time_ns], [time_ns + by_ns])
    assert [each.value for each in openpyxl.load_workbook(copy)["log"][4]] == ["a", later, "=2*3"]
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy) as new:
        changed = [name for name in old.namelist() if old.read(name) != new.read(name)]
    assert changed == ["xl/worksheets/sheet2.xml"]


def test_a_workbook_without_its_library_gives_the_command(tmp_path, monkeypatch):
    path = workbook(tmp_path / "t.xlsx", ["time_s", "id"], [1, 2])
    monkeypatch.setitem(sys.modules, "openpyxl", None)

    with pytest.raises(UnwarpError, match=r"pip install .*openpyxl"):
        times(path)


def test_a_cut_container_is_refused_with_its_cause(tmp_path):
    pq.write_table(pa.table({"time_s": [1]}), parquet := tmp_path / "t.parquet")
    for path in (parquet, workbook(tmp_path / "t.xlsx", ["time_s"], [1])):
        path.write_bytes(path.read_bytes()[:-30])

        with pytest.raises(UnwarpError, match=r"cut short|damaged"):
            times(path)


def test_a_table_travels_to_a_worker(file):
    stamp = datetime.fromtimestamp(MAY_NS // 10**9, UTC).isoformat()
    (trace,) = open_traces([file(f"time,id\n{stamp},1\n")])

    (batch,) = pickle.loads(pickle.dumps(trace.streams[0])).batches(unwarp.model.Request())

    assert batch.events["time_ns"].tolist() == [MAY_NS]
