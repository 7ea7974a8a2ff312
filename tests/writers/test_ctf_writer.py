"""The CTF writer, with babeltrace2 as the referee."""

import re
import struct
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import ctf2
from support.babeltrace import babeltrace_events, babeltrace_text
from support.memory_traces import memory_trace
from support.needs import FPGA_JOB, ROOT, program, shared, shared_names
from support.rewrite import events_of, rewrite
from support.tsdl import EVERYTHING, PRELUDE, event_with, everything_stream
from unwarp.errors import UnwarpError
from unwarp.formats.ctf.write.trace import nanosecond_clock
from unwarp.formats.find import open_traces
from unwarp.model import Request
from unwarp.schema import Clock
from unwarp.time import OPEN_EARLY
from unwarp.timeline.sorting import sorted_batches

PACKETS = (
    PRELUDE
    + """stream {
    packet.context := struct {
        u64 timestamp_begin, timestamp_end; u32 packet_size; u8 packet_seq_num, events_discarded;
        u8 cpu_id;
    };
    event.header := struct { u64 timestamp; };
};
event { name = e; fields := struct { u8 n; }; };"""
)


def packet(begin, end, times, sequence=0, discarded=0, cpu=0):
    events = b"".join(struct.pack("<QB", time, time % 256) for time in times)
    return (
        struct.pack("<QQI3B", begin, end, 8 * (23 + len(events)), sequence, discarded, cpu) + events
    )


def opened(folder, metadata, stream):
    folder.mkdir()
    (folder / "metadata").write_bytes(
        metadata if isinstance(metadata, bytes) else metadata.encode()
    )
    (folder / "stream").write_bytes(stream)
    (trace,) = open_traces([folder])
    return trace


def packets_of(trace, *columns):
    return trace.streams[0].packets[list(columns)].tolist()


def losses(*folders):
    """Return babeltrace2's warnings of lost events and packets, with their counts and times."""
    command = [program("babeltrace2"), "--clock-seconds", *folders]
    done = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True
    )
    return sorted(re.findall(r"Tracer .*(?= in trace)", done.stderr))


SLOW = (
    "tc-memory",
    "tc-many",
    "tc-ros2",
    "tc-dpdk",
    "tc-bug",
    "tc-cyg",
    "tc-sync",
    "tc-hello",
    "2.0-pre5",
    "tiny",
)
CORPUS = [
    name
    for name in (*shared_names("ctf*/*/"), *shared_names("lttng/*/"))
    if "." not in name[-5:] or "2.16" in name
    if not any(word in name for word in ("fail", "funky", "ctf2-7.0", ".md", ".json", *SLOW))
]


@pytest.mark.parametrize("name", CORPUS)
def test_a_real_trace_keeps_its_events(name, tmp_path):
    for number, trace in enumerate(open_traces([shared(name)])):
        written = rewrite(trace, tmp_path / str(number), window_bytes=100_000)

        events = events_of(trace)
        assert sorted(map(repr, events_of(written))) == sorted(map(repr, events))
        assert not written.findings
        assert written.metadata.version == trace.metadata.version
        assert written.environment == trace.environment
        if written.metadata.version == 1:
            assert babeltrace_text(written.path).count("\n") >= sum(map(len, events))


@pytest.mark.parametrize(
    "name",
    [
        "ctf/tc-bug446190",
        "ctf/tc-flipping-endianness",
        "ctf/barectf-int-sint-bit-fields",
        "lttng/field-types",
    ],
)
def test_babeltrace_prints_the_same_after_a_rewrite(name, tmp_path):
    (trace,) = open_traces([shared(name)])

    written = rewrite(trace, tmp_path / "new")

    assert sorted(babeltrace_text(written.path).split("\n")) == sorted(
        babeltrace_text(trace.path).split("\n")
    )


@pytest.mark.parametrize(
    "name",
    ["lttng/discard-lost-events", "lttng/overwrite-lost-packets", "ctf/bt-seq-2-streams-lost-in-2"],
)
def test_losses_show_with_the_same_counts_and_times(name, tmp_path):
    (trace,) = open_traces([shared(name)])

    written = rewrite(trace, tmp_path / "new", window_bytes=4096)

    assert losses(written.path) == losses(trace.path) != []


def test_ctf_2_becomes_ctf_1_8_that_prints_like_its_twin(tmp_path):
    (trace,) = open_traces([shared("ctf/ctf2-bt-sequence")])

    written = rewrite(trace, tmp_path / "new", version=1)

    twin = babeltrace_events(shared("ctf/bt-sequence"))
    assert [time for time, _ in babeltrace_events(written.path)] == [time for time, _ in twin]
    assert events_of(written) == events_of(trace)


@pytest.mark.parametrize(
    "name",
    ["ftrace/arm64-v6-1.dat", "ftrace/android-systrace-1.txt", "ktrace/freebsd-amd64-1.ktrace"],
)
def test_other_formats_become_ctf(name, tmp_path):
    (trace,) = open_traces([shared(name)])

    written = rewrite(trace, tmp_path / "new", sorted_batches)
    as_ctf2 = rewrite(
        trace, tmp_path / "2", lambda b: sorted_batches(b, tmp_path, None, 1 << 16), version=2
    )

    expected = [sorted(events, key=lambda event: event[0]) for events in events_of(trace) if events]
    assert sorted(map(repr, events_of(as_ctf2))) == sorted(map(repr, expected))
    times = sorted(event[0] for events in expected for event in events)
    assert [time for time, _ in babeltrace_events(written.path)] == times


@given(
    start=st.sampled_from([-(10**18), -5, 0, 2**27, 10**18]),
    steps=st.lists(
        st.sampled_from([0, 1, 2**27 - 1, 2**27, 2**32 - 1, 2**32, 10**15]), max_size=30
    ),
    classes=st.sampled_from([1, 31, 32]),
)
def test_any_times_survive_the_compact_header(tmp_path_factory, start, steps, classes):
    times = np.cumsum([start, *[0] * classes, *steps]).tolist()
    events = [(time, f"e{i % classes}", {"n": 0}) for i, time in enumerate(times)]
    clock = nanosecond_clock(Clock("wall", absolute=True), start)

    written = rewrite(memory_trace("t", s=events), tmp_path_factory.mktemp("t"), clock=clock)

    assert babeltrace_events(written.path) == [(t, f"{name}: {{ n = 0 }}") for t, name, _ in events]
    assert [event[0] for event in events_of(written)[0]] == times


@pytest.mark.parametrize("order", ["le", "be"])
def test_fields_are_aligned_anew(order, tmp_path):
    fields = "integer { size = 3; } a; integer { size = 7; } b;"
    fields += "integer { size = 64; align = 64; } c; integer { size = 4; } d; u8 e;"
    header = "stream { packet.context := struct { integer { size = 64; } timestamp_begin; };"
    header += "event.header := struct { integer { size = 5; } timestamp; }; };"
    text = event_with(fields, header).replace("= le", f"= {order}")
    stream = bytes(8) + bytes(range(1, 27)) + bytes(range(50, 74)) * 3
    trace = opened(tmp_path / "old", text, stream)

    written = rewrite(trace, tmp_path / "new")

    assert babeltrace_events(written.path) == babeltrace_events(trace.path)
    assert len(events_of(written)[0]) == 4


def test_header_fields_that_are_data_or_lengths_survive(tmp_path):
    text = (
        PRELUDE
        + """stream {
        packet.context := struct { u8 packet_seq_num; u8 width; };
        event.header := struct { u8 id; u8 v; u8 timestamp; };
    };
    event { name = e; id = 2; fields := struct {
        u8 a[stream.event.header.id], b[stream.event.header.v];
        u8 c[stream.packet.context.packet_seq_num], d[stream.packet.context.width];
    }; };"""
    )
    trace = opened(tmp_path / "old", text, bytes([1, 2, *(2, 1, 9), 10, 11, 12, 13, 14, 15]))

    once = rewrite(trace, tmp_path / "once")
    twice = rewrite(once, tmp_path / "twice")

    assert babeltrace_events(once.path) == [
        (
            9,
            "e: { original_packet_seq_num = 1, width = 2 }, { a = [ [0] = 10, [1] = 11 ], "
            "b = [ [0] = 12 ], c = [ [0] = 13 ], d = [ [0] = 14, [1] = 15 ] }",
        )
    ]
    assert twice.streams[0].stream_class.event_header == once.streams[0].stream_class.event_header
    assert events_of(twice) == events_of(once)


def test_an_event_id_that_babeltrace_refuses_is_renumbered(tmp_path):
    text = event_with("u8 n;", "stream { event.header := struct { u64 id; }; };")
    text = text.replace("name = e;", "name = e; id = 0xffffffffffffffff;")

    written = rewrite(opened(tmp_path / "old", text, b"\xff" * 8 + b"\7"), tmp_path / "new")

    assert babeltrace_text(written.path) == "e: { n = 7 }\n"


def test_ctf_2_with_every_field_class_is_copied(tmp_path):
    trace = opened(tmp_path / "old", ctf2.EVERYTHING, ctf2.EVERYTHING_STREAM * 3)

    written = rewrite(trace, tmp_path / "new")

    assert events_of(written) == events_of(trace)
    assert len(events_of(written)[0]) == 6
    with pytest.raises(UnwarpError, match=r"event\.fields\.bits"):
        rewrite(trace, tmp_path / "refused", version=1)
    assert not (tmp_path / "refused").exists()


def test_bounds_are_kept_where_sound_and_mended_where_not(tmp_path):
    stream = (
        packet(90, 260, [100, 150], 0)  # ends after the next begins
        + packet(200, 280, [210, 300], 1)  # ends before its last event
        + packet(420, 0, [400, 450], 2)  # begins after its first; was never closed
        + packet(500, 600, [], 5, discarded=7)
        + packet(10, 2**64 - 1, [700], 6, discarded=7)
    )

    written = rewrite(opened(tmp_path / "old", PACKETS, stream), tmp_path / "new")

    expected = [
        (90, 200, 0, 0),
        (200, 300, 1, 0),
        (400, 450, 2, 0),
        (500, 500, 5, 7),
        (500, 700, 6, 7),
    ]
    assert packets_of(written, "begin_ticks", "end_ticks", "sequence", "discarded") == expected
    assert [time for time, _ in babeltrace_events(written.path)] == [
        100,
        150,
        210,
        300,
        400,
        450,
        700,
    ]
    index = (written.path / "index" / "stream.idx").read_bytes()
    assert struct.unpack_from(">4I", index) == (0xC1F1DCC1, 1, 1, 72)
    assert [(e[3], e[4], e[8], e[5]) for e in struct.iter_unpack(">9Q", index[16:])] == expected


def test_events_sorted_across_packets_keep_their_context_and_invent_no_loss(tmp_path):
    stream = (
        packet(0, 0, [1, 4], 254, cpu=1)
        + packet(0, 0, [2, 3, 5], 255, cpu=2)
        + packet(6, 6, [6], 0, cpu=2)
    )

    written = rewrite(opened(tmp_path / "old", PACKETS, stream), tmp_path / "new", sorted_batches)

    cpus = [(time, context["cpu_id"]) for time, _, context, _ in events_of(written)[0]]
    assert cpus == [(1, 1), (2, 2), (3, 2), (4, 1), (5, 2), (6, 2)]
    assert np.diff(written.streams[0].packets["sequence"].astype(np.uint8)).tolist() == [1] * 5


def test_slices_and_empty_batches_change_nothing(tmp_path):
    stream = packet(0, 9, []) + packet(10, 19, [11, 12, 13], 1) + packet(20, 29, [], 2, 4)
    trace = opened(
        tmp_path / "old", PACKETS, stream + packet(30, 39, [31], 3, 4) + packet(40, 49, [], 4, 9)
    )

    def sliced(batches):
        for batch in batches:
            for row in range(len(batch)):
                yield from (batch.take(slice(0)), batch.take(slice(row, row + 1)))

    whole, cut = rewrite(trace, tmp_path / "whole"), rewrite(trace, tmp_path / "cut", sliced)

    assert (cut.path / "stream").read_bytes() == (whole.path / "stream").read_bytes()
    assert packets_of(cut, "end_ticks", "discarded") == [(9, 0), (19, 0), (29, 4), (39, 4), (49, 9)]


def test_events_and_packets_larger_than_the_buffer(tmp_path):
    texts = [b"a" * 3_000_000, b"b", *[b"c" * 70_001] * 40]
    fields = "string s; integer { size = 8; align = 4096; } last;"
    stream = b""
    for text in texts:
        stream += bytes(-len(stream) % 512) + text + bytes(512 - len(text) % 512) + b"\7"

    written = rewrite(opened(tmp_path / "old", event_with(fields), stream), tmp_path / "new")

    # babeltrace2 takes minutes over strings this long.
    assert [fields for *_, fields in events_of(written)[0]] == [
        {"s": t.decode(), "last": 7} for t in texts
    ]


def test_bounds_are_stored_once_and_kept(tmp_path):
    events = [((OPEN_EARLY, 10, 12), "e", {"n": 1}), ((19, 20, 25), "e", {"n": 2})]

    def with_ticks(batches):
        for batch in batches:
            batch.events["ticks"] = [7, 8]
            yield batch

    first = rewrite(
        memory_trace("t", s=events), tmp_path / "1", with_ticks, clock=Clock("c"), bounds=True
    )
    kept = rewrite(first, tmp_path / "2")
    replaced = rewrite(first, tmp_path / "3", clock=Clock("c"), bounds=True)

    def second(trace):
        return babeltrace_events(trace.path)[1]

    assert second(first) == (
        20,
        "e: { earliest_ns = 19, latest_ns = 25, raw_ticks = 8 }, { n = 2 }",
    )
    assert second(kept) == second(first)
    assert second(replaced) == (20, second(first)[1].replace("ticks = 8", "ticks = 20"))
    (batch,) = kept.streams[0].batches(Request())
    assert batch.events[["earliest_ns", "latest_ns"]].tolist() == [(OPEN_EARLY, 12), (19, 25)]
    assert kept.environment["unwarp_format"] == 1


def test_a_trace_in_format_1_is_still_read():
    (trace,) = open_traces([ROOT / "tests" / "writers" / "format-1"])

    (batch,) = trace.streams[0].batches(Request())

    bounds = batch.events[["earliest_ns", "time_ns", "latest_ns"]].tolist()
    assert bounds == [(OPEN_EARLY, -10, 12), (19, 20, 25)]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([5, 9, 6], "at byte 16 is 3 ns earlier"),
        ([-1], "runs from 0.000000000"),
        ([OPEN_EARLY], "has no time"),
    ],
)
def test_times_that_ctf_cannot_hold_are_refused(times, message, tmp_path):
    trace = memory_trace("t", s=[(time, "e", {"n": 0}) for time in times])

    with pytest.raises(UnwarpError, match=message):
        rewrite(trace, tmp_path / "new", clock=Clock("c"))


def test_streams_get_files_that_are_neither_hidden_nor_joined(tmp_path):
    names = ["metadata", "index", ".hidden", "a/b", "a_b"]
    trace = memory_trace("t", **{name: [(n, "e", {"n": n})] for n, name in enumerate(names)})

    written = rewrite(trace, tmp_path / "new", clock=Clock("c"))

    assert len(written.streams) == len(babeltrace_events(written.path)) == len(names)


def test_the_copy_is_repeatable_and_is_not_joined_with_its_source(tmp_path):
    (trace,) = open_traces([FPGA_JOB / "trace"])

    first, second = rewrite(trace, tmp_path / "1"), rewrite(trace, tmp_path / "2")

    for name in ("metadata", "ch_0", "index/ch_0.idx"):
        assert (first.path / name).read_bytes() == (second.path / name).read_bytes()
    assert len(babeltrace_events(trace.path, first.path)) == 2 * len(babeltrace_events(trace.path))
    assert [s.stream_id for s in first.streams] == [s.stream_id for s in trace.streams]


def test_a_slow_clock_is_rewritten_in_nanoseconds(tmp_path):
    trace = opened(tmp_path / "old", EVERYTHING, everything_stream())
    clock = replace(nanosecond_clock(trace.streams[0].clock, 0), name="new clock")

    written = rewrite(trace, tmp_path / "new", clock=clock)

    times = [10**10 + (16 + ticks) * 1000 for ticks in (100, 200, 2**28)]
    assert [time for time, _ in babeltrace_events(written.path)] == times
