"""Each feature of trace.dat, in files that the tests build and trace-cmd reads too."""

import pickle

import pytest

from make_trace_dat import (
    CPUSTAT,
    DATE,
    OFFSET,
    PADDING,
    TIME_SHIFT,
    TIME_STAMP,
    TSC2NSEC,
    Instance,
    Machine,
    TraceDat,
)
from support.ftrace import dat_of, every_kind_of_field, read, reported, times, trace_cmd, verdicts
from unwarp.formats.find import open_traces
from unwarp.model import Request

MACHINES = [Machine(order, word_size) for order in "<>" for word_size in (4, 8)]
CONTAINERS = [
    {"version": 6},
    *({"version": 7, "compression": name} for name in ("none", "zstd", "zlib")),
]
M = Machine()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.dat"


def referee_times(path):
    return [row[1] for row in reported(path)]


@pytest.mark.parametrize("container", CONTAINERS, ids=str)
@pytest.mark.parametrize("machine", [*MACHINES, Machine(page_size=65536)], ids=str)
def test_times_survive_deltas_and_extends(machine, container, path):
    gaps = [1, 2**27 - 1, 2**27, 0, 2**45 + 3] + [977] * 1500
    first = [10**12 + sum(gaps[:n]) for n in range(len(gaps))]
    dat_of(first, [], [5, 6], machine=machine, **container).write(path)

    events, findings = read(path, window_bytes=8192)

    assert times(events) == [*first, 5, 6]
    assert [e.context["cpu_id"] for e in events] == [0] * len(first) + [2, 2]
    assert findings == []
    if container.get("compression") != "zlib":  # Debian builds trace-cmd without it
        assert referee_times(path) == times(events)


@pytest.mark.parametrize("container", CONTAINERS[::2], ids=str)
@pytest.mark.parametrize("machine", MACHINES, ids=str)
def test_every_kind_of_field(machine, container, path):
    every_kind_of_field(machine, **container).write(path)

    (sample, marker, printed, stack), findings = read(path)

    assert sample.context == {
        "cpu_id": 0,
        "pid": 1,
        "comm": "task1",
        "flags": 1,
        "preempt_count": 2,
    }
    assert sample.fields == {
        "small": -5,
        "wide": 65000,
        "label": "abcdef",
        "triple": [1, 2, 3],
        "large": -(2**40),
        "path": "/bin/a",
        "note": "hi",
        "_loads_length": 2,
        "loads": [70000, 9],
    }
    assert marker.fields == {"ip": 0x1004, "buf": "marker " * 30 + "\n", "ip_symbol": "first"}
    assert printed.fields["message"] == "-3 text 00ff 1099511627776 100% [  7] first"
    assert stack.fields["caller"] == [0x1004, 0x2008]
    assert findings == []
    raw = reported(path, "-R")[0][-1]
    assert all(part in raw for part in ("wide=65000", "path=/bin/a", "note=hi", f"={-(2**40)}"))
    assert reported(path)[2][-1] == f"second: {printed.fields['message']}"


def test_the_kernels_word_size_wins_over_user_spaces(path):
    data = bytearray(bytes(dat_of([5, 6])))
    data[13] = 4
    path.write_bytes(data)

    assert times(read(path)[0]) == [5, 6]


@pytest.mark.parametrize("machine", MACHINES, ids=str)
def test_absolute_stamps_and_padding(machine, path):
    event = machine.switch(1, 0, 1)
    discarded = machine.header(PADDING, 7) + machine.pack("I", 12) + bytes(8)
    records = machine.record(1, event) + discarded + machine.record(1, event)
    records += machine.long_time(TIME_STAMP, 2**40) + machine.record(3, event)
    records += machine.long_time(TIME_STAMP, 500) + machine.record(0, event)
    TraceDat([Instance([machine.page(1000, records)])], machine).write(path)

    assert times(read(path)[0]) == [1001, 1009, 2**40 + 3, 500] == referee_times(path)


def test_an_absolute_stamp_keeps_the_top_bits_of_a_tai_time(path):
    now = 1_700_000_000 * 10**9
    records = M.long_time(TIME_STAMP, now + 50) + M.record(0, M.switch(1, 0, 1))
    records += M.header(PADDING, 0) + b"\xff" * 40  # without a delta, it ends the page
    TraceDat([Instance([M.page(now, records)], clock="tai")]).write(path)

    events, findings = read(path)

    assert (times(events), findings) == ([now + 50], [])


def time_shift(flags, *cpus):
    """Each CPU has rows of (time, offset, scaling, fraction bits)."""

    def column(rows, n):
        return b"".join(M.pack("q", row[n]) for row in rows)

    data = M.pack("QII", 1, flags, len(cpus))
    for rows in cpus:
        data += M.pack("I", len(rows)) + b"".join(column(rows, n) for n in range(3))
    return TIME_SHIFT, data + b"".join(column(rows, 3) for rows in cpus)


SAMPLES = [(2000, 100, 1, 0), (9000, 171, 1, 0), (4000, -50, 3, 1)]


@pytest.mark.parametrize("version", [6, 7])
@pytest.mark.parametrize(
    ("options", "first_ns"),
    [
        ([(DATE, b"0x5f5e100\0")], 10**11 + 1000),
        ([(OFFSET, b"-300\0"), (OFFSET, b"0x10\0")], 716),
        ([(TSC2NSEC, M.pack("IIQ", 3 << 20, 22, 99))], 750),
        ([time_shift(0, SAMPLES, [(0, 7, 1, 0)])], 1100),
        ([time_shift(1, SAMPLES, SAMPLES[:2])], 1175),
        ([time_shift(0, SAMPLES), (TSC2NSEC, M.pack("IIQ", 1, 1, 0)), (OFFSET, b"5\0")], 555),
    ],
)
def test_time_options_are_applied_as_trace_cmd_does(options, first_ns, version, path):
    ticks = [1000, 2000, 2777, 4000, 6001, 9000, 10**10]
    dat_of(ticks, ticks, options=options, version=version).write(path)

    events, _ = read(path)

    assert events[0].time_ns == first_ns
    assert times(events) == referee_times(path)


def test_a_date_makes_the_clock_absolute(path):
    dat_of([1000], options=[(DATE, b"0x60a24181e4000\0")]).write(path)

    (stream,) = open_traces([path])[0].streams
    (batch,) = stream.batches(Request())

    assert stream.clock.absolute
    expected = 0x60A24181E4000 * 1000 + 1000
    assert (
        stream.clock.to_ns(int(batch.events["ticks"][0])) == expected == batch.events["time_ns"][0]
    )


@pytest.mark.parametrize("container", CONTAINERS[:3], ids=str)
def test_instances_get_streams_of_their_own(container, path):
    own = Machine(page_size=16384 if container["version"] == 7 else 4096)
    pages = own.pages((ticks, own.switch(1, 0, 1)) for ticks in range(100, 700))
    dat = dat_of([1], [2], **container)
    dat.instances.append(Instance([b"", pages], "wifi", "global", own.page_size))
    dat.write(path)

    events, _ = read(path)

    assert [e.stream for e in events] == ["cpu0", "cpu1"] + ["wifi.cpu1"] * 600
    assert times(events) == [1, 2, *range(100, 700)]
    if container["version"] == 6:  # trace-cmd 3.1 assumes one page size
        assert referee_times(path) == times(events)


@pytest.mark.parametrize("version", [6, 7])
@pytest.mark.parametrize(
    ("clock", "expected"),
    [
        *((name, []) for name in ("global", "mono", "mono_raw", "boot", "tai")),
        *((name, [("per-cpu-clock", "benign")]) for name in ("local", "perf")),
        *((name, [("clock-unit", "unexplained")]) for name in ("counter", "uptime", "new-one")),
        ("x86-tsc", [("clock-unit", "unexplained"), ("per-cpu-clock", "benign")]),
    ],
)
def test_what_is_known_of_each_clock(clock, expected, version, path):
    dat_of([1], [2], clock=clock, version=version).write(path)

    assert verdicts(read(path)[1]) == expected


def test_cycles_with_a_rate_are_nanoseconds(path):
    dat_of([3000], clock="x86-tsc", options=[(TSC2NSEC, M.pack("IIQ", 1, 1, 0))]).write(path)

    events, findings = read(path)

    assert (times(events), findings) == ([1500], [])


def lossy(machine):
    record = machine.record(5, machine.switch(1, 0, 1))
    pages = [machine.page(100 * n, record, lost) for n, lost in enumerate([0, 41, -1], 1)]
    return TraceDat([Instance([b"".join(pages)])], machine)


@pytest.mark.parametrize("machine", MACHINES, ids=str)
def test_pages_tell_of_lost_events(machine, path):
    lossy(machine).write(path)

    events, (finding,) = read(path)

    assert times(events) == [105, 205, 305]
    assert (finding.code, finding.verdict, finding.count) == ("lost-events", "loss", 2)
    assert finding.lost == 41
    assert [place.time_ns for place in finding.places] == [205, 305]
    assert "[41 EVENTS DROPPED]" in trace_cmd("report", path)


def test_the_kernels_counters_add_only_what_the_pages_do_not_show(path):
    dat = lossy(M)
    counters = b"CPU: 0\nentries: 0\noverrun: 100\ncommit overrun: 2\ndropped events: 7\n\0"
    dat.options = [(CPUSTAT, counters), (CPUSTAT, b"\nBuffer: other\n\n\0")]
    dat.options.append((CPUSTAT, b"CPU: 0\noverrun: 1000\n\0"))

    assert [finding.lost for finding in read(dat.write(path))[1]] == [1100, 9]


@pytest.mark.parametrize("container", CONTAINERS, ids=str)
def test_a_latency_tracers_text_is_read(container, path):
    text = "# tracer: irqsoff\n    bash-9         1d..1.   12us+: spin_lock <-schedule\n"
    dat_of([], latency_text=text, **container).write(path)

    (event,), findings = read(path)

    assert (event.stream, event.time_ns, event.name, findings) == ("cpu1", 12_000, "function", [])


@pytest.mark.parametrize("container", CONTAINERS[::2], ids=str)
def test_a_later_begin_skips_pages_but_no_event_after_it(container, path):
    ticks = [*range(1000, 3000), *range(10, 4000)]  # the clock steps back
    dat_of(ticks, **container).write(path)

    found = times(read(path, begin_ns=2900, window_bytes=8192)[0])

    assert [time for time in found if time >= 2900] == [time for time in ticks if time >= 2900]
    assert len(found) < len(ticks) // 2


def test_a_stream_can_be_sent_to_another_process(path):
    (stream,) = open_traces([every_kind_of_field(M).write(path)])[0].streams
    list(stream.batches(Request()))

    (batch,) = pickle.loads(pickle.dumps(stream)).batches(Request())

    assert batch.events["time_ns"].tolist() == [1000, 1001, 1002, 1003]
