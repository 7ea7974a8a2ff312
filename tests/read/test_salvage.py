"""Reading past damage: every intact event is kept, and none is invented."""

import os
import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unwarp
from support.ctf import (
    MARK,
    PREAMBLE_BYTES,
    Event,
    Trace,
    kinds,
    numbered,
    overwrite,
    packet,
    packets_of,
)
from unwarp.decode.columns import by_class, columns
from unwarp.decode.program import payload_fields
from unwarp.formats.find import open_traces
from unwarp.model import Request

_RNG = random.Random(5)
TIMES = [10**9 + 10_007 * n + _RNG.randrange(5_000) for n in range(600)]
FORMS = [("full", True), ("compact", True), ("narrow32", False), ("full", False)]
PER_PACKET = 200


def build(folder, header, framed):
    trace = Trace(folder, header, framed)
    path = trace.stream(*packets_of(numbered(TIMES), PER_PACKET))
    return path, trace.offsets["chan_0"], trace.packet_offsets["chan_0"]


def read(folder, window_bytes=1 << 20):
    """Return (time, seq, mark) for each event."""
    found = []
    for stream in open_traces([folder])[0].streams:
        for batch in stream.batches(Request(window_bytes=window_bytes)):
            own = {}
            for class_id, rows in by_class(batch):
                fields = columns(batch, class_id, rows, payload_fields(batch.catalog[class_id]))
                values = [
                    batch.events["time_ns"][rows].tolist(),
                    *(c.to_list() for c in fields.values()),
                ]
                own |= dict(zip(rows.tolist(), zip(*values, strict=True), strict=True))
            found += [own[row] for row in sorted(own)]
    return found


def whole(numbers):
    return [(TIMES[n], n, MARK) for n in numbers]


@given(st.sampled_from(FORMS), st.integers(100, 7_000))
def test_a_cut_file_keeps_every_whole_event(tmp_path_factory, form, size):
    folder = tmp_path_factory.mktemp("cut")
    path, offsets, starts = build(folder, *form)
    path.write_bytes(path.read_bytes()[:size])
    length = offsets[1] - offsets[0]
    clean = size in (starts if form[1] else offsets)

    assert read(folder) == whole(n for n, at in enumerate(offsets) if at + length <= size)
    assert kinds(unwarp.check(folder)) == ([] if clean else [("truncated", "fault")])


@settings(max_examples=120)
@given(st.sampled_from(FORMS), st.integers(300, 6_000), st.integers(48, 3_000))
def test_a_run_of_zeros_costs_only_the_events_near_it(tmp_path_factory, form, begin, size):
    folder = tmp_path_factory.mktemp("zeros")
    path, offsets, starts = build(folder, *form)
    size, length = min(size, path.stat().st_size - begin), offsets[1] - offsets[0]
    overwrite(path, begin, bytes(size))
    hit = {
        i for i, at in enumerate(starts) if form[1] and begin - PREAMBLE_BYTES < at < begin + size
    }

    found = read(folder)

    assert set(found) <= set(whole(range(len(TIMES))))
    safe = [
        n
        for n, at in enumerate(offsets)
        if not begin - length < at < begin + size + 3 * length and n // PER_PACKET not in hit
    ]
    assert set(whole(safe)) <= set(found)
    is_tail = begin + size == path.stat().st_size
    assert {"corrupt", "zero-tail" * is_tail} & set(dict(kinds(unwarp.check(folder))))


@settings(max_examples=120)
@given(st.sampled_from(FORMS), st.integers(30, 160), st.integers(2, 25), st.integers(0, 999))
def test_garbage_over_some_events_is_stepped_over(tmp_path_factory, form, first, count, seed):
    folder = tmp_path_factory.mktemp("garbage")
    path, offsets, _ = build(folder, *form)
    overwrite(
        path, offsets[first], random.Random(seed).randbytes(offsets[first + count] - offsets[first])
    )

    assert read(folder) == whole(n for n in range(len(TIMES)) if not first <= n < first + count)


@pytest.mark.parametrize(
    ("at", "data"),
    [(0, b"oops"), (36, b"\xff" * 8), (36, bytes(8)), (28, b"\xf8" * 8), (39, b"\x10")],
    ids=["magic", "huge size", "zero size", "huge content", "size past the end"],
)
@pytest.mark.parametrize("number", [0, 1])
def test_one_bad_value_in_a_preamble_loses_no_event(tmp_path, at, data, number):
    path, _, starts = build(tmp_path, "compact", True)
    overwrite(path, starts[number] + at, data)

    (finding,) = unwarp.check(tmp_path).findings

    assert (finding.code, finding.places[0].offset) == ("corrupt", starts[number])
    assert read(tmp_path) == whole(range(len(TIMES)))


def test_bytes_inserted_between_packets_are_skipped(tmp_path):
    path, _, starts = build(tmp_path, "compact", True)
    data = path.read_bytes()
    path.write_bytes(data[: starts[1]] + random.Random(1).randbytes(1_001) + data[starts[1] :])

    (finding,) = unwarp.check(tmp_path).findings

    assert (finding.code, finding.places[0].offset) == ("corrupt", starts[1])
    assert read(tmp_path) == whole(range(len(TIMES)))


def test_a_packet_that_lost_its_tail_mid_file_ends_where_the_next_begins(tmp_path):
    path, offsets, starts = build(tmp_path, "compact", True)
    data = path.read_bytes()
    path.write_bytes(data[: offsets[120] + 5] + data[starts[1] :])

    assert kinds(unwarp.check(tmp_path)) == [("truncated", "fault")]
    assert read(tmp_path) == whole([*range(120), *range(PER_PACKET, len(TIMES))])


def test_a_packet_that_is_stored_twice_is_read_once(tmp_path):
    path, _, starts = build(tmp_path, "compact", True)
    data = path.read_bytes()
    path.write_bytes(data[: starts[2]] + data[starts[1] :])

    (finding,) = unwarp.check(tmp_path).findings

    assert (finding.code, finding.places[0].offset) == ("corrupt", starts[2])
    assert read(tmp_path) == whole(range(len(TIMES)))


def test_an_undeclared_id_costs_one_event(tmp_path):
    path, offsets, _ = build(tmp_path, "full", True)
    overwrite(path, offsets[50], b"\x63")

    (finding,) = unwarp.check(tmp_path).findings

    assert (finding.code, finding.places[0].offset) == ("corrupt", offsets[50])
    assert "id 99" in finding.places[0].detail
    assert read(tmp_path) == whole(n for n in range(len(TIMES)) if n != 50)


def test_a_gap_that_could_hide_a_wrap_is_unexplained(tmp_path):
    trace = Trace(tmp_path, "narrow32", framed=False)
    path = trace.stream(packet([50_000_003 * n + 1 for n in range(600)]))
    offsets = trace.offsets["chan_0"]
    overwrite(path, offsets[200], bytes(offsets[400] - offsets[200]))

    assert kinds(unwarp.check(tmp_path)) == [("corrupt", "fault"), ("missed-wrap", "unexplained")]
    assert [seq for _, seq, _ in read(tmp_path)] == [*range(200), *range(400, 600)]


@pytest.mark.parametrize("gap", [10_007, 1_000_003])
def test_events_resume_in_a_packet_that_outlasts_its_stamps(tmp_path, gap):
    times = [10**9 + gap * n for n in range(15_000)]
    trace = Trace(tmp_path, "compact")
    path = trace.stream(packet(times))
    offsets = trace.offsets["chan_0"]
    overwrite(path, offsets[50], b"\x1e")

    assert [time for time, _, _ in read(tmp_path)] == times[:50] + times[51:]


def test_events_resume_in_short_bursts(tmp_path):
    times = [10**9 + n // 11 * 400_000 + n % 11 * 300 for n in range(600)]
    trace = Trace(tmp_path, "compact")
    path = trace.stream(packet(times))
    overwrite(path, trace.offsets["chan_0"][112], b"\x1e")

    assert [time for time, _, _ in read(tmp_path)] == times[:112] + times[113:]


def test_zeros_make_no_events_while_the_clock_is_zero(tmp_path):
    trace = Trace(tmp_path, framed=False)
    path = trace.stream(packet([0] * 5))
    path.write_bytes(path.read_bytes() + bytes(1_700))

    assert read(tmp_path) == [(0, seq, MARK) for seq in range(5)]


def test_one_event_of_zeros_with_a_narrow_stamp_that_leaps_is_damage(tmp_path):
    trace, fields = Trace(tmp_path, "narrow16", classes=[("tick", "uint32_t a, b, c;")]), b"\1" * 12
    path = trace.stream(packet([Event(2**20 + 500 * n, n, payload=fields) for n in range(200)]))
    overwrite(path, trace.offsets["chan_0"][40], bytes(15))

    assert kinds(unwarp.check(tmp_path)) == [("corrupt", "fault")]


def test_zeros_make_no_events_without_timestamps(tmp_path):
    (tmp_path / "metadata").write_text(
        "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; };"
        "typealias integer { size = 64; } := u64;"
        'event { name = "e"; fields := struct { u64 seq; u64 mark; }; };'
    )
    records = [struct.pack("<QQ", seq, 2**64 - 1) for seq in range(100)]
    (tmp_path / "s").write_bytes(b"".join([*records[:40], bytes(160), *records[50:]]))

    assert [seq for _, seq, _ in read(tmp_path)] == [*range(40), *range(50, 100)]
    assert kinds(unwarp.check(tmp_path)) == [("corrupt", "fault")]


def test_an_index_that_disagrees_is_reported_and_not_trusted(tmp_path):
    build(tmp_path, "full", True)
    (tmp_path / "index").mkdir()
    header = bytes.fromhex("c1f1dcc1 00000001 00000000 00000038")
    (tmp_path / "index" / "chan_0.idx").write_bytes(header + b"\1" * 56)

    assert kinds(unwarp.check(tmp_path)) == [("stale-index", "fault")]
    assert read(tmp_path) == whole(range(len(TIMES)))


@pytest.mark.parametrize("form", FORMS)
def test_small_windows_read_the_same_events(tmp_path, form):
    times = list(range(10**9, 10**9 + 5_000_000, 1_000))
    Trace(tmp_path, *form).stream(*packets_of(times, 1_500))

    assert [time for time, _, _ in read(tmp_path, window_bytes=4096)] == times


@pytest.mark.parametrize("start", [10**6, 3 * 10**9])
@pytest.mark.parametrize("missing", [1, 3, 10])
def test_a_sparse_capture_that_starts_mid_event_keeps_its_whole_events(tmp_path, start, missing):
    times = [start + 1_000_100_033 * n for n in range(17)]
    events = [Event(time, seq, kind=98) for seq, time in enumerate(times)]
    path = Trace(tmp_path, "narrow32", framed=False).stream(packet(events))
    path.write_bytes(path.read_bytes()[missing:])
    metadata = tmp_path / "metadata"  # with an id of 0, the wrong bytes would decode just as well
    metadata.write_text(metadata.read_text().replace("id = 0", "id = 98"))

    found = [(time, seq) for time, seq, mark in read(tmp_path) if mark == MARK]

    assert [(time - found[0][0], seq) for time, seq in found] == [
        (times[n] - times[1], n) for n in range(1, 17)
    ]


@pytest.mark.parametrize("missing", [5, 6, 7])
@pytest.mark.parametrize("gap", [10_007, 3_000_000_019])
def test_of_two_readings_the_one_that_ends_with_the_file_is_taken(tmp_path, missing, gap):
    times = [123_456_789 + gap * n for n in range(40)]
    path = Trace(tmp_path, "narrow32", framed=False).stream(packet(times))
    path.write_bytes(path.read_bytes()[missing:])

    assert read(tmp_path) == [(times[n], n, MARK) for n in range(1, 40)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ids", [(100, 106), (100, 103, 111), (597,)])
def test_fix_fails_if_it_leaves_out_intact_events(tmp_path, form, ids):
    path, offsets, _ = build(tmp_path / "in", *form)
    for number in ids:
        overwrite(path, offsets[number], b"\x7e" * 5)

    repair = unwarp.fix(tmp_path / "in", output=tmp_path / "out")

    (finding,) = repair.findings
    counted = sum(place.values["count"] for place in finding.places)
    assert (repair.ok, finding.id) == (False, "corrupt/remains")
    assert len(TIMES) - len(ids) <= repair.after.events + counted <= len(TIMES)


def test_the_events_of_a_packet_without_a_header_are_counted(tmp_path):
    path, _, starts = build(tmp_path / "in", "compact", True)
    overwrite(path, starts[1], b"\x7e" * PREAMBLE_BYTES)

    repair = unwarp.fix(tmp_path / "in", output=tmp_path / "out")

    finding = repair.findings[0]
    assert (finding.id, finding.places[0].values["count"]) == ("corrupt/remains", PER_PACKET)


@pytest.mark.parametrize("form", FORMS)
def test_zeros_after_the_last_event_are_harmless(tmp_path, form):
    path, _, _ = build(tmp_path, *form)
    overwrite(path, path.stat().st_size, bytes(5_000))

    assert kinds(unwarp.check(tmp_path)) == [("zero-tail", "benign")]
    assert read(tmp_path) == whole(range(len(TIMES)))


@pytest.mark.parametrize(("before", "after"), [(3, b""), (0, b"\1")])
def test_zeros_that_start_in_an_event_or_do_not_last_are_damage(tmp_path, before, after):
    path, _, _ = build(tmp_path, "full", False)
    overwrite(path, path.stat().st_size - before, bytes(5_000) + after)

    assert kinds(unwarp.check(tmp_path)) == [("corrupt", "fault")]


def test_a_run_of_bad_magic_numbers_is_read_in_linear_work(tmp_path, monkeypatch):
    trace = Trace(tmp_path)
    path = trace.stream(*packets_of(numbered(TIMES), 2))
    for start in trace.packet_offsets["chan_0"][1:]:
        overwrite(path, start, bytes(4))
    pieces, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *given: pieces.append(pread(*given)) or pieces[-1])

    assert read(tmp_path) == whole(range(len(TIMES)))
    assert sum(map(len, pieces)) < 3 * path.stat().st_size


def test_a_packet_that_only_looks_like_another_is_kept(tmp_path):
    events = numbered([10, 20, 10, 20])
    Trace(tmp_path).stream(packet(events[:2], sequence=0), packet(events[2:], sequence=0))

    assert [seq for _, seq, _ in read(tmp_path)] == [0, 1, 2, 3]
