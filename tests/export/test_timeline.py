"""`unwarp.open`: events as objects and as Arrow tables."""

import csv
import pickle
import re
import struct
import subprocess
import sys
import warnings
from datetime import UTC, datetime

import duckdb
import pandas
import polars
import pyarrow as pa
import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.needs import FPGA_JOB, shared
from support.plain_ctf import body, kernel_like, plain_trace

TWO = [("tick", "u32 n; string word;"), ("tock", "i32 n;"), ("never", "u32 n;")]
HOST_OFFSET_NS = 1798185051759675711  # examples/fpga-job/README.md


@pytest.fixture
def two(tmp_path):
    first = [(10, "tick", 1, "a"), (30, "tock", -3), (50, "tick", 5, "é")]
    second = [(20, "tick", 2, ""), (40, "tock", 4)]
    return unwarp.open(plain_trace(tmp_path / "t", TWO, first, second, cpus=True, offset_s=7))


def test_events_come_in_time_order_with_their_fields(two):
    events = list(two)

    assert [(e.time_ns - 7 * 10**9, e.name, e["n"], e["cpu_id"], e.stream) for e in events] == [
        (10, "tick", 1, 0, "s0"),
        (20, "tick", 2, 1, "s1"),
        (30, "tock", -3, 0, "s0"),
        (40, "tock", 4, 1, "s1"),
        (50, "tick", 5, 0, "s0"),
    ]
    last = events[-1]
    assert (last.fields, last.context, last.trace) == ({"n": 5, "word": "é"}, {"cpu_id": 0}, "t")
    assert last.earliest_ns == last.latest_ns == last.time_ns
    assert dict(last) == {"n": 5, "word": "é", "cpu_id": 0}
    assert (last.get("word"), last.get("other", 9), "cpu_id" in last) == ("é", 9, True)
    assert repr(last) == "<Event 7.000000050 'tick' {'n': 5, 'word': 'é'} in 's0'>"
    assert pickle.loads(pickle.dumps(events)) == events == list(two)
    with pytest.raises(KeyError, match="it has: n, word, cpu_id"):
        last["wrd"]


def test_tables_hold_the_same_events(two):
    tables = two.tables()

    assert list(tables) == ["tick", "tock"]
    assert tables["tick"].to_pydict() == {
        "time_ns": [7_000_000_010, 7_000_000_020, 7_000_000_050],
        "n": [1, 2, 5],
        "word": ["a", "", "é"],
        "cpu_id": [0, 1, 0],
        "trace": ["t"] * 3,
        "stream": ["s0", "s1", "s0"],
    }
    assert tables["tock"].schema.field("n").type == pa.int32()
    assert two.tables("never")["never"].num_rows == 0


def test_times_and_values_agree_with_babeltrace_and_the_generator(tmp_path):
    figures = kernel_like(tmp_path / "t", 20_000)
    timeline = unwarp.open(tmp_path / "t")
    printed = babeltrace_events(tmp_path / "t")
    events, tables = list(timeline), timeline.tables()

    assert [event.time_ns for event in events] == [time for time, _ in printed]
    times = [time for table in tables.values() for time in table["time_ns"].to_pylist()]
    assert (len(times), sum(times) % 2**64) == (20_000, figures["sum_ns_mod_2_64"])
    pattern = r'cpu_id = (\d+) .*prev_comm = "(.*)", prev_tid = (\d+),.* next_prio = (\d+)'
    expected = sorted((t, *m.groups()) for t, text in printed if (m := re.search(pattern, text)))
    for rows in (
        tables["sched_switch"].to_pylist(),
        [{"time_ns": e.time_ns, **e} for e in events if e.name == "sched_switch"],
    ):
        names = ("cpu_id", "prev_comm", "prev_tid", "next_prio")
        assert sorted((r["time_ns"], *(str(r[n]) for n in names)) for r in rows) == expected


def test_a_choice_of_time_events_and_fields(two):
    moment = datetime(1970, 1, 1, 0, 0, 7, tzinfo=UTC)

    assert [e["n"] for e in two.select(begin=7_000_000_020, end="7.00000004")] == [2, -3, 4]
    assert [e["n"] for e in two.select("t?ck", begin="+15ns").select("*ick")] == [5]
    assert [e["n"] for e in two.select(end="+10ns").select(begin=moment, end="+1s")] == [1, 2]
    assert [dict(e) for e in two.select(fields="word", end="+20ns")] == [
        {"word": "a"},
        {"word": ""},
        {},
    ]
    (batch,) = two.batches("ti*", fields=["time_ns", "cpu_id"])
    assert batch.schema.names == ["time_ns", "cpu_id", "trace", "stream"]
    assert batch.schema.metadata == {b"event": b"tick"}


@pytest.mark.parametrize(
    ("events", "options", "words"),
    [
        (["tik"], {}, "for example: tick"),
        ([], {"fields": ["wrd"]}, "for example: word"),
        (["tock"], {"fields": ["word"]}, 'no chosen event has a field "word"'),
        ([], {"begin": 7.5}, "A float is too coarse"),
    ],
)
def test_a_mistaken_choice_is_explained_at_once(two, events, options, words):
    with pytest.raises(unwarp.UnwarpError, match=words):
        two.batches(*events, **options)


def test_nested_fields_are_structs_and_lists_and_a_variant_has_a_member_for_each_option(tmp_path):
    fields = """struct { u32 x; string s; } point; u32 count; u32 items[count];
        enum : u32 { nothing, number, text } kind;
        variant <kind> { struct { } nothing; i32 number; string text; } value;"""
    events = [(1, 0, 5, "p", 2, 8, 9, 1, -4), (2, 0, 6, "q", 0, 2, "hi"), (3, 0, 7, "", 1, 3, 0)]
    timeline = unwarp.open(plain_trace(tmp_path / "t", [("e", fields)], events))

    table = timeline.tables()["e"]

    table.validate(full=True)
    assert table["point"].to_pylist() == [{"x": 5, "s": "p"}, {"x": 6, "s": "q"}, {"x": 7, "s": ""}]
    assert table["items"].to_pylist() == [[8, 9], [], [3]]
    assert [tuple(value.values()) for value in table["value"].to_pylist()] == [
        (None, -4, None),
        (None, None, "hi"),
        (True, None, None),
    ]
    assert b'"number": [[1, 1]]' in table.schema.field("kind").metadata[b"labels"]
    assert [e["value"] for e in timeline] == [{"number": -4}, {"text": "hi"}, {"nothing": {}}]


def test_classes_that_share_a_name_lose_nothing(tmp_path):
    classes = [("e", "u32 n; u32 old; u64 big;"), ("e", "i32 n; string old; i32 big; u32 old_2;")]
    events = [(1, 0, 2**32 - 1, 7, struct.pack("<Q", 2**64 - 1)), (2, 1, -1, "x", -5, 6)]
    events += [(3, 0, 3, 8, bytes(8))]

    table = unwarp.open(plain_trace(tmp_path / "t", classes, events)).tables()["e"]

    assert table.drop_columns(["trace", "stream"]).to_pydict() == {
        "time_ns": [1, 2, 3],
        "n": [2**32 - 1, -1, 3],
        "old": [7, None, 8],
        "old_3": [None, "x", None],
        "big": [2**64 - 1, None, 0],
        "big_2": [None, -5, None],
        "old_2": [None, 6, None],
    }


def test_fields_named_like_our_columns_or_like_a_context_lose_nothing(tmp_path):
    classes = [("e", "u32 time_ns; u32 _stream; u32 field_stream; u32 cpu_id;")]
    timeline = unwarp.open(plain_trace(tmp_path / "t", classes, [(9, 0, 1, 2, 3, 4)], cpus=True))

    assert timeline.tables()["e"].to_pylist() == [
        {"time_ns": 9, "field_time_ns": 1, "field_stream_2": 2, "field_stream": 3, "cpu_id": 4}
        | {"context_cpu_id": 0, "trace": "t", "stream": "s0"}
    ]
    (event,) = timeline
    assert (event.time_ns, event["time_ns"], event["cpu_id"]) == (9, 1, 4)
    assert event.context == {"cpu_id": 0}


def test_events_without_a_clock_have_no_time():
    timeline = unwarp.open(shared("ctf-small/bt-smalltrace"))

    assert [(event.time_ns, event.latest_ns) for event in timeline] == [(None, None)] * 2
    (table,) = timeline.tables().values()
    assert table["time_ns"].to_pylist() == [None, None]


def test_the_bounds_of_a_merged_device_hold_its_true_times(merged_job):
    with (FPGA_JOB / "truth.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["event"] == "dma_done"]
    truth = {int(row["id"]): int(row["true_monotonic_ns"]) + HOST_OFFSET_NS for row in rows}
    timeline = unwarp.open(merged_job).select("dma_done")

    placed = timeline.tables()["dma_done"].to_pylist()

    assert len(placed) == len(truth)
    for row, event in zip(placed, timeline, strict=True):
        assert (row["earliest_ns"], row["latest_ns"]) == (event.earliest_ns, event.latest_ns)
        assert event.earliest_ns <= truth[row["id"]] <= event.latest_ns
        assert 0 < event.latest_ns - event.earliest_ns < 1_000_000


def test_an_open_bound_is_null(tmp_path):
    bounds = body(struct.pack("<qq", -(2**63), 12)), body(struct.pack("<qq", 18, 2**63 - 1))
    events = [(10, 0, bounds[0], 1), (20, 0, bounds[1], 2)]
    context = "i64 earliest_ns; i64 latest_ns;"
    trace = plain_trace(tmp_path / "t", [("e", "u32 n;")], events, context=context)
    with (trace / "metadata").open("a") as file:
        file.write("env { unwarp_format = 1; };\n")
    timeline = unwarp.open(trace)

    table = timeline.tables()["e"]

    assert [(e.earliest_ns, e.latest_ns) for e in timeline] == [(None, 12), (18, None)]
    assert table["earliest_ns"].to_pylist() == [None, 18]
    assert table["latest_ns"].to_pylist() == [12, None]


@pytest.mark.parametrize("read", [list, lambda t: t.tables(), lambda t: list(t.batches())])
def test_a_fault_is_a_warning_at_the_line_that_reads(tmp_path, two, read):
    events = [(100, "tock", 1), (60, "tock", 2), (200, "tock", 3)]
    faulty = unwarp.open(plain_trace(tmp_path / "faulty", TWO, events))

    with pytest.warns(
        unwarp.TraceWarning, match=r"s0, byte 48: backward-step.*-0\.00000004"
    ) as seen:
        read(faulty)

    assert [warning.filename for warning in seen] == [__file__]
    with warnings.catch_warnings(action="error"):
        read(two)


def test_pandas_polars_and_duckdb_take_the_tables(two):
    tick = two.tables()["tick"]
    address = tick["time_ns"].chunk(0).buffers()[1].address

    frames = tick.to_pandas(types_mapper=pandas.ArrowDtype), polars.from_arrow(tick, rechunk=False)

    for frame in frames:
        assert pa.table(frame)["time_ns"].chunk(0).buffers()[1].address == address
    query = "select stream, sum(n) from tick group by stream order by 1"
    assert duckdb.sql(query).fetchall() == [("s0", 6), ("s1", 2)]


def test_the_repr_tells_what_is_there_and_quotes_the_trace_safely(tmp_path):
    timeline = unwarp.open(plain_trace(tmp_path / "t", [("<b>\\x1b", "")], [(1500, 0)]))

    assert repr(timeline).splitlines() == [
        "<Timeline",
        "  traces      t (ctf)",
        "  streams     1, 44 bytes",
        "  starts      0.000001500 s",
        "  event names 1: <b>\\x1b>",
    ]
    assert "&lt;b&gt;" in timeline._repr_html_()


def test_iterating_needs_no_pyarrow_and_tables_need_no_pandas():
    program = f"""import sys, unwarp
timeline = unwarp.open({str(FPGA_JOB / "trace")!r})
assert len(list(timeline)) == 16957 and "pyarrow" not in sys.modules
assert len(timeline.tables()) == 3 and "pandas" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("size", [5, 8, 16, 17])
def test_text_of_a_fixed_size_ends_at_its_nul_whatever_follows(tmp_path, size):
    fields = f"integer {{ size = 8; encoding = UTF8; }} text[{size}];"
    fields += "integer { size = 16; signed = true; byte_order = be; } after;"
    raw = [(b"x" * length + b"\0" + b"\xff\1" * 9)[:size] for length in range(size + 1)]
    events = [(1, "ascii", text, b"\xff\xfe") for text in raw * 30]
    events += [(2, "other", text.ljust(size, b"\0"), b"\1\0") for text in (b"\xc3\xa9", b"a\xff")]
    classes = [("ascii", fields), ("other", fields)]

    read = [
        tuple(e.fields.values()) for e in unwarp.open(plain_trace(tmp_path / "t", classes, events))
    ]

    expected = [("x" * length, -2) for length in range(size + 1)] * 30
    assert read == [*expected, ("é", 256), ("a\\xff", 256)]
