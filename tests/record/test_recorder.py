import gc
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.command import dumped
from support.recorder import codes
from unwarp import UnwarpError


def test_an_event_is_stamped_between_two_reads_of_the_clock(out):
    windows = []
    with unwarp.Recorder(out) as recorder:
        done = recorder.event("dma_done", id="u32", bytes="u16")
        for number in range(300):
            before = time.monotonic_ns()
            done(id=number, bytes=64)
            windows.append((before, time.monotonic_ns()))
            time.sleep(0.15 if number == 100 else 0.0002)

    events = dumped(out)
    assert [time for time, _ in babeltrace_events(out)] == [event["time_ns"] for event in events]
    assert [event["fields"] for event in events] == [{"id": n, "bytes": 64} for n in range(300)]
    assert (unwarp.check(out).events, codes(out)) == (300, set())
    before, after = (np.array(windows) + recorder.epoch_offset_ns).T
    earliest, stamped, latest = (
        np.array([event[key] for event in events])
        for key in ("earliest_ns", "time_ns", "latest_ns")
    )
    assert ((before - 200 <= stamped) & (stamped <= after + 200)).all()
    assert ((earliest <= after) & (before <= latest)).all()
    assert np.median(latest - earliest) < 3000
    middle = f"{stamped[200] // 10**9}.{stamped[200] % 10**9:09d}"
    assert dumped(out, "--begin", middle) == events[200:]


def test_the_clock_is_named_as_lttng_names_it(out):
    unwarp.Recorder(out).close()
    with unwarp.Recorder(out.with_name("second")) as second:
        assert abs(time.monotonic_ns() + second.epoch_offset_ns - time.time_ns()) < 50_000_000

    metadata = (out / "metadata").read_text()
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    assert f'name = "monotonic";\n\tuuid = "{boot_id}";' in metadata
    assert not any(finding.verdict.is_bad for finding in unwarp.check(out.parent).findings)


@pytest.mark.parametrize(
    ("reference", "clock"),
    [("monotonic_raw", time.CLOCK_MONOTONIC_RAW), ("boottime", time.CLOCK_BOOTTIME)],
)
def test_another_reference_can_be_chosen(out, reference, clock):
    with unwarp.Recorder(out, reference=reference) as recorder:
        event = recorder.event("tick")
        before = time.clock_gettime_ns(clock)
        event()
        after = time.clock_gettime_ns(clock)

    ((time_ns, _),) = babeltrace_events(out)
    assert before - 200 <= time_ns - recorder.epoch_offset_ns <= after + 200
    assert f'name = "{reference}"' in (out / "metadata").read_text()


def test_explicit_times_come_back_exact_and_equal_ones_keep_their_order(out):
    times = [5, 5, 2**27 + 5, 5, 0, 2**62, 2**27 + 5, 2**28 + 5, 4, 2**32 + 4, 2**62 - 1, 5]
    cpus = sorted(os.sched_getaffinity(0))
    with unwarp.Recorder(out) as recorder:
        event = recorder.event("event", number="u8")
        for number, time_ns in enumerate(times):
            os.sched_setaffinity(0, [cpus[number % len(cpus)]])
            event.at(time_ns, number=number)
        os.sched_setaffinity(0, cpus)

    expected = sorted((t + recorder.epoch_offset_ns, n) for n, t in enumerate(times))
    assert [(t, int(text.split()[-2])) for t, text in babeltrace_events(out)] == expected
    assert [(e["time_ns"], e["fields"]["number"]) for e in dumped(out)] == expected
    assert "earliest_ns" not in dumped(out)[0]
    assert codes(out) == set()


@pytest.mark.parametrize(("gap", "header_bytes"), [(0, 4), (2**27 - 1, 4), (2**27, 13)])
def test_a_header_is_extended_only_when_an_overflow_could_hide(out, gap, header_bytes):
    with unwarp.Recorder(out) as recorder:
        recorder.event("bare").at(10**9 + gap * np.arange(101))

    preamble_bytes = 4 + 16 + 4 + 8 + 6 * 8
    assert (out / "explicit").stat().st_size == preamble_bytes + 4 + 100 * header_bytes
    assert np.diff([time for time, _ in babeltrace_events(out)]).tolist() == [gap] * 100


def test_arrays_larger_than_the_buffers_and_the_sorting_memory_are_kept_whole(out):
    times = np.random.default_rng(1).integers(0, 300_000, 900_000) * 1000
    with unwarp.Recorder(out, subbuffer_bytes=65_536) as recorder:
        event = recorder.event("event", number="u32", half="f32", same="i8")
        event.at(times, number=np.arange(len(times)), half=times % 7 / 2, same=-1)

    preamble = np.dtype([("", "V48"), ("bits", "u8"), ("", "V24")])
    record = np.dtype([("header", "u4"), ("number", "u4"), ("half", "f4"), ("same", "i1")])
    data, parts = (out / "explicit").read_bytes(), []
    while data:
        size = int(np.frombuffer(data, preamble, 1)["bits"][0]) // 8
        parts.append(np.frombuffer(data[preamble.itemsize : size], record))
        data = data[size:]
    found, order = np.concatenate(parts), np.argsort(times, kind="stable")
    assert np.array_equal(found["number"], order)
    assert np.array_equal(found["header"] >> 5, times[order] % 2**27)
    assert np.array_equal(found["half"], times[order] % 7 / 2)
    assert (found["same"] == -1).all()
    assert (recorder.lost, codes(out)) == (0, set())


def test_lists_of_text_and_bytes_and_awkward_names_are_taken(out):
    with unwarp.Recorder(out) as recorder:
        types = {"from": "string", "struct": bytes, "self": int, "time": float}
        event = recorder.event('a "b" \\ é', **types)
        event.at(
            [2, 1], **{"from": ["x", "é"], "struct": b"\0", "self": [2**63 - 1, -1], "time": 1}
        )

    common = {"_struct_length": 1, "struct": [0], "time": 1}
    assert [(event["name"], event["fields"]) for event in dumped(out)] == [
        ('a "b" \\ é', {"from": "é", "self": -1, **common}),
        ('a "b" \\ é', {"from": "x", "self": 2**63 - 1, **common}),
    ]
    assert len(babeltrace_events(out)) == 2


def test_more_kinds_of_event_than_a_compact_header_holds(out):
    with unwarp.Recorder(out) as recorder:
        for number in range(40):
            recorder.event(f"kind_{number}", number="u8")(number=number)

    assert [(text.split()[1], int(text.split()[-2])) for _, text in babeltrace_events(out)] == [
        (f"kind_{number}:", number) for number in range(40)
    ]


GOOD = {"id": 1, "ratio": 0.5}


@pytest.mark.parametrize(
    ("time_ns", "fields", "message"),
    [
        (1, {"id": 1}, 'needs a value for "ratio"'),
        (1, GOOD | {"idd": 1}, 'has no field "idd"'),
        (1, GOOD | {"id": 65_536}, '"id" must be a whole number from 0 to 65535, not 65536'),
        (1, GOOD | {"id": -1}, "not -1"),
        (1, GOOD | {"id": 1.0}, "not 1.0"),
        (1, GOOD | {"id": "1"}, "not '1'"),
        (1, GOOD | {"id": None}, "not None"),
        (1, GOOD | {"ratio": 1e39}, '"ratio" must be a number that fits f32'),
        (-1, GOOD, "the time must be a whole number"),
        (1.5e9, GOOD, "the time must be a whole number"),
        (2**63 - 1, GOOD, "the time must be a whole number"),
        ([1, 2], GOOD | {"id": np.array([1, 65_536])}, '"id" at index 1 must be'),
        ([1, 2], GOOD | {"ratio": np.array([1, 1e39])}, '"ratio" at index 1 must be'),
        (np.array([1.0, 2.0]), GOOD, "the time at index 0 must be"),
        ([1, 2], GOOD | {"id": np.ones((2, 2), int)}, '"id" at index 0 must be'),
        ([1, 2], GOOD | {"id": [1, 2, 3]}, "the time has 2, id has 3"),
    ],
)
def test_a_wrong_value_is_refused_and_nothing_is_recorded(out, time_ns, fields, message):
    with unwarp.Recorder(out) as recorder:
        event = recorder.event("event", id="u16", ratio="f32")
        with pytest.raises(UnwarpError, match=message):
            event.at(time_ns, **fields)

    assert (unwarp.check(out).events, recorder.lost) == (0, 0)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"text": "a\0b", "data": b""}, "text without NUL"),
        ({"text": b"a", "data": b""}, "text without NUL"),
        ({"text": "", "data": 5}, '"data" must be bytes'),
        ({"text": "", "data": bytes(300)}, "take 305 bytes, but only 192 fit"),
    ],
)
def test_wrong_text_and_bytes_are_refused(out, fields, message):
    with unwarp.Recorder(out, subbuffer_bytes=256) as recorder:
        event = recorder.event("event", text="string", data="bytes")
        with pytest.raises(UnwarpError, match=message):
            event(**fields)
        event(text="", data=bytes(187))

    assert (unwarp.check(out).events, recorder.lost) == (1, 0)


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("event", {"id": "u33"}, "unknown type 'u33'"),
        ("event", {"a b": "u8"}, "not a C identifier"),
        ("event", {"data": "bytes", "_data_length": "u8"}, "clashes"),
        ("", {}, "needs a name"),
        ("two\nlines", {}, "control characters"),
        ("cut\0short", {}, "name cannot be"),
    ],
)
def test_a_wrong_declaration_is_refused(out, name, fields, message):
    with unwarp.Recorder(out) as recorder, pytest.raises(UnwarpError, match=message):
        recorder.event(name, **fields)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "block"}, "no mode"),
        ({"subbuffer_count": 3}, "power of two"),
        ({"subbuffer_bytes": 2**32 + 4096}, "subbuffer_bytes cannot be"),
        ({"reference": "realtime"}, "no reference clock"),
        ({"reference": __file__}, "is not a PTP clock"),
        ({"counter": lambda cpu: 0}, "needs counter_hz"),
        ({"reference": lambda: 7}, "rate cannot be measured"),
    ],
)
def test_wrong_options_are_refused_and_leave_nothing(out, options, message):
    with pytest.raises(UnwarpError, match=message):
        unwarp.Recorder(out, **options)

    assert not out.exists()


def test_a_folder_in_use_is_never_replaced(tmp_path):
    (tmp_path / "precious").write_text("kept")

    with pytest.raises(UnwarpError, match="is not empty"):
        unwarp.Recorder(tmp_path)

    assert [path.name for path in tmp_path.iterdir()] == ["precious"]


def test_an_error_in_a_callback_is_raised(out):
    with pytest.raises(ZeroDivisionError):
        unwarp.Recorder(out, reference=lambda: 1 // 0)


def test_a_disabled_event_records_nothing(out):
    with unwarp.Recorder(out) as recorder:
        event = recorder.event("event", number="u8")
        for number in range(4):
            event.enable(number % 2)
            event(number=number)

    assert [event["fields"]["number"] for event in dumped(out)] == [1, 3]


def test_a_flight_recorder_keeps_the_latest_events_with_bounds(out):
    with unwarp.Recorder(
        out, mode="overwrite", subbuffer_bytes=1024, subbuffer_count=4
    ) as recorder:
        event = recorder.event("event", number="u32")
        for number in range(10_000):
            event(number=number)

    events = dumped(out)
    assert [event["fields"]["number"] for event in events[-50:]] == list(range(9950, 10_000))
    assert len(events) + unwarp.check(out).discarded_events == 10_000 == len(events) + recorder.lost
    assert max(event["latest_ns"] - event["earliest_ns"] for event in events) < 10**6


def test_threads_may_emit_while_another_closes(out):
    recorder, counts = unwarp.Recorder(out), []
    event = recorder.event("event", number="u32")

    def emit_until_refused():
        count = 0
        try:
            while True:
                event(number=count)
                count += 1
        except UnwarpError as error:
            counts.append((count, error.cause))

    threads = [threading.Thread(target=emit_until_refused) for _ in range(4)]
    for thread in threads:
        thread.start()
    recorder.close()
    for thread in threads:
        thread.join()

    assert [cause for _, cause in counts] == ["the recorder is closed"] * 4
    assert sum(count for count, _ in counts) == unwarp.check(out).events + recorder.lost > 0


def test_a_forgotten_recorder_is_finished_when_nothing_uses_it_or_at_exit(tmp_path):
    event = unwarp.Recorder(tmp_path / "dropped").event("event")
    gc.collect()
    event()
    del event
    gc.collect()
    script = "import sys, unwarp; kept = unwarp.Recorder(sys.argv[1]); kept.event('event')()"
    subprocess.run([sys.executable, "-c", script, tmp_path / "exit"], check=True)

    assert len(babeltrace_events(tmp_path / "dropped", tmp_path / "exit")) == 2
