"""The three forms of `dump`, and choosing events."""

import csv
import io
import struct
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.command import dumped, run, unwarp_command
from support.ctf import MARK, Event, Trace, packet, packets_of
from unwarp.api.dump import dump_pages
from unwarp.formats.find import open_traces
from unwarp.timeline.selection import Selection


def stamps(folder, time_form="absolute", selection=Selection()):  # noqa: B008
    pages = dump_pages(open_traces([folder]), selection, "text", time_form, lambda _: None)
    return [line.split()[0] for line in b"".join(map(bytes, pages)).decode().splitlines()]


def test_streams_are_merged_by_time_and_keep_their_own_order(tmp_path):
    trace = Trace(tmp_path)
    trace.stream(packet([10, 40, 35, 60], begin=10), name="a")
    trace.stream(packet([20, 38, 50]), name="b")

    done = run("dump", tmp_path, "--time", "delta")

    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        *(["0.000000000", "a"], ["0.000000010", "b"], ["0.000000018", "b"], ["0.000000002", "a"]),
        *(["-0.000000005", "a"], ["0.000000015", "b"], ["0.000000010", "a"]),
    ]
    assert f"a, byte {trace.offsets['a'][2]}: backward-step" in done.stderr


def test_a_json_line_has_the_documented_keys(tmp_path):
    Trace(tmp_path / "kernel").stream(packet([1_361_214_076_525_090_092]), cpu=3)

    assert dumped(tmp_path) == [
        {
            "time_ns": 1_361_214_076_525_090_092,
            "name": "tick",
            "trace": "kernel",
            "stream": "chan_0",
            "fields": {"seq": 0, "mark": MARK},
            "context": {"cpu_id": 3},
        }
    ]


@given(st.integers(1, 10**11), st.integers(-(10**9), 10**9), st.integers(0, 10**9), st.data())
def test_ticks_become_times_and_dates_exactly(tmp_path_factory, hertz, seconds, offset, data):
    folder = tmp_path_factory.mktemp("clock")
    ticks = data.draw(st.integers(1, min(2**64 - 1, hertz * 7 * 10**9)))
    clock = f"freq = {hertz}; offset_s = {seconds}; offset = {offset};"
    Trace(folder, clock=clock).stream(packet([ticks]))
    ns = seconds * 10**9 + (offset + ticks) * 10**9 // hertz
    date = datetime.fromtimestamp(0, UTC) + timedelta(seconds=ns // 10**9)

    assert stamps(folder) == [f"{'-' * (ns < 0)}{abs(ns) // 10**9}.{abs(ns) % 10**9:09d}"]
    assert stamps(folder, "date") == [f"{date:%Y-%m-%dT%H:%M:%S}.{ns % 10**9:09d}Z"]


@pytest.mark.parametrize(
    ("flags", "seconds"),
    [
        (["--begin", "103", "--end", "104.000000000"], [103, 104]),
        (["--begin", "+7.5s"], [108, 109]),
        (["--end", "1970-01-01 00:01:41.5"], [100, 101]),
        (["--end", "1970-01-01T01:01:40+01:00"], [100]),
        (["--event", "to*", "--end", "+4s"], [101, 103]),
    ],
)
def test_events_are_chosen_by_time_and_name(tmp_path, flags, seconds):
    Trace(tmp_path).stream(*packets_of([Event(n * 10**9, n, n % 2) for n in range(100, 110)], 3))

    assert [event["time_ns"] // 10**9 for event in dumped(tmp_path, *flags)] == seconds


@given(st.integers(0, 1_100), st.integers(0, 300))
def test_a_seek_misses_nothing_where_packets_overlap(tmp_path_factory, begin, length):
    folder, times = tmp_path_factory.mktemp("seek"), [n // 3 * 10 for n in range(3, 300)]
    packets = packets_of(times, 10)
    for number, each in enumerate(packets):
        each.end += (-5, 0, 90)[number % 3]
    Trace(folder).stream(*packets)

    found = stamps(folder, selection=Selection(begin, begin + length))

    assert found == [f"0.{time:09d}" for time in times if begin <= time <= begin + length]


def test_an_unknown_name_or_time_is_an_error(tmp_path):
    Trace(tmp_path).stream(packet([1]))

    assert "tick" in run("dump", tmp_path, "--event", "tik", status=2).stderr
    assert "is not a time" in run("dump", tmp_path, "--begin", "noon", status=2).stderr


def test_text_from_a_trace_stays_text(tmp_path):
    (tmp_path / "metadata").write_text(
        "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; };"
        'event { name = "=1+2\\x1b[m,\\"x"; fields := struct { string s;'
        "floating_point { exp_dig = 11; mant_dig = 53; } f; }; };"
    )
    text = '\x1b]0;"é\\\n\x9b'
    (tmp_path / "@s").write_bytes(text.encode() + b"\xff\0" + struct.pack("<d", float("nan")))

    shown = run("dump", tmp_path).stdout
    (row,) = csv.DictReader(io.StringIO(run("dump", tmp_path, "--format", "csv").stdout))

    assert shown == '- @s =1+2\\x1b[m,"x s="\\x1b]0;\\"é\\\\\\n\\x9b\\xff" f=NaN\n'
    assert dumped(tmp_path)[0]["fields"] == {"s": text + "\\xff", "f": "NaN"}
    assert (row["name"], row["stream"], row["time_ns"]) == ("'=1+2\\x1b[m,\"x", "'@s", "")
    assert row["fields"] == '{"s": "\\u001b]0;\\"é\\\\\\n\\u009b\\\\xff", "f": "NaN"}'


def test_each_byte_is_escaped_at_each_place_of_a_long_text(tmp_path):
    (tmp_path / "metadata").write_text(
        "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; };"
        'event { name = "e"; fields := struct { string s; '
        "integer { size = 64; align = 8; base = 16; } x; }; };"
    )
    texts = [f"{'a' * at}{chr(code)}".ljust(17, "z") for code in range(1, 256) for at in range(10)]
    numbers = [0xFEDCBA9876543210 >> row % 65 for row in range(len(texts))]
    events = (
        t.encode() + b"\0" + struct.pack("<Q", n) for t, n in zip(texts, numbers, strict=True)
    )
    (tmp_path / "s").write_bytes(b"".join(events))

    lines = run("dump", tmp_path).stdout.split("\n")[:-1]

    assert [each["fields"]["s"] for each in dumped(tmp_path)] == texts
    assert [line.rpartition("=")[2] for line in lines] == list(map(hex, numbers))
    assert not {chr(code) for code in (*range(32), *range(127, 160))} & set("".join(lines))


def test_dump_into_head_ends_quietly(tmp_path):
    Trace(tmp_path).stream(packet(list(range(1, 100_000))))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    with subprocess.Popen(unwarp_command("dump", tmp_path), **pipes) as process:
        process.stdout.readline()
        process.stdout.close()

        assert (process.stderr.read(), process.wait()) == (b"", 0)
