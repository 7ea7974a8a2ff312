"""The freestanding core on a simulated counter of 1 MHz, and the reader of what it records."""

import gzip
import random
import shutil
import subprocess

import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.needs import program
from support.recorder import AARCH64, PROGRAMS, STRICT, runnable

pytestmark = pytest.mark.filterwarnings("ignore::unwarp.TraceWarning")

MAGIC = b"\xc1\x1f\xfc\xc1"
ALL = ("d", 10**9)
FINISH = [("f", 0), ALL]


def build(output, compiler, *flags):
    tiny = unwarp.sources("tiny")
    command = [program(compiler), *STRICT, "-O2", f"-I{tiny.include}", *flags]
    sources = [PROGRAMS / "tiny_script.c", "-x", "c", *tiny.files]
    subprocess.run([*command, *sources, "-o", output], check=True)
    return runnable(output, compiler)


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    flags = ["-std=c11", "-fsanitize=undefined", "-fno-sanitize-recover=all"]
    return build(tmp_path_factory.mktemp("tiny") / "script", "cc", *flags)


@pytest.fixture
def record(scripted):
    def run(steps, mode="send", bits=32, packet=128, ring=4096, witness=0, status=0, by=scripted):
        script = "".join(f"{letter} {value}\n" for letter, value in steps).encode()
        command = [by, *map(str, (mode, bits, packet, ring, witness))]
        done = subprocess.run(command, input=script, capture_output=True, timeout=60, check=False)
        assert done.returncode == status, done.stderr[-2000:]
        return done.stdout

    return run


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "capture").write_bytes(data)
        return tmp_path / "capture"

    return save


def counting(events, first_us=0):
    """Event N happens N milliseconds after the start, and the link keeps up."""
    steps = [step for n in range(events) for step in (("t", first_us + 1000 * n), ("c", 0), ALL)]
    return [("t", first_us), ("S", 0), *steps, *FINISH]


def read(path):
    return [(event.fields["number"], event.time_ns // 1000) for event in unwarp.open(path)]


def on_time(numbers):
    return [(number, 1000 * number) for number in numbers]


def found(path):
    return {(finding.code, finding.verdict.value) for finding in unwarp.check(path).findings}


@pytest.mark.parametrize("compiler", [["cc", "-U_GNU_SOURCE", "-x", "c++"], [AARCH64]])
def test_every_type_of_field_reaches_babeltrace(record, saved, tmp_path, compiler):
    steps = [("S", 0), ("t", 7), ("a", 0), *FINISH]
    capture = saved(record(steps))
    assert record(steps, by=build(tmp_path / "script", *compiler)) == capture.read_bytes()

    unwarp.fix(capture, output=tmp_path / "trace")

    assert (tmp_path / "trace/firmware").read_bytes() == capture.read_bytes()
    assert babeltrace_events(tmp_path / "trace")[:3] == [
        (7000, "bare: "),
        (
            7000,
            "whole: { a = 255, b = 65535, c = 4294967295, d = 18446744073709551615, "
            "e = -128, f = -32768, g = -2147483648, h = -9223372036854775808 }",
        ),
        (7000, 'event: { integer = 1.5, _under = -2.25, clock = "text" }'),
    ]
    assert list(unwarp.open(capture))[3].fields == {"integer": 0, "_under": 0, "clock": ""}
    assert found(capture) == found(tmp_path / "trace") == set()


@pytest.mark.parametrize("mode", ["send", "ring"])
@pytest.mark.parametrize("bits", [8, 16, 24, 32, 64])
def test_each_event_has_its_true_time_or_is_counted_as_lost(record, saved, tmp_path, mode, bits):
    chance, half_lap = random.Random(bits), 2 ** (bits - 1) - 1
    now = chance.randrange(min(half_lap, 2**40))
    steps, truth = [("t", now), ("S", 0)], []
    for _ in range(600):
        gap = chance.choice([0, 1, 99, 2**23 - 1, 2**23, 2**24 - 1, 2**24, 2**24 + 1, 2**33])
        for _ in range(chance.choice([1, 1, 5])):
            now += min(gap, half_lap)
            steps += [("t", now), ("p", 0)]
        size = chance.choice([None, None, None, 0, 30, 55, 56, 4000])  # 55 is the most that fits
        steps += [("c", 0) if size is None else ("n", size)]
        steps += [chance.choice([("d", 0), ("d", 1), ("d", 40), ("d", 150), ("f", 0)])]
        truth.append(now)
    capture = saved(record([*steps, *(FINISH if mode == "send" else [("r", 0)])], mode, bits))

    events, report = read(capture), unwarp.check(capture)

    assert events == [(number, truth[number]) for number in sorted(dict(events))]
    assert {finding.code for finding in report.findings} == {"lost-events"}
    assert len(events) + report.discarded_events == 600
    assert len(events) > (200 if mode == "send" else 30)
    unwarp.fix(capture, output=tmp_path / "trace")
    theirs = [time for time, _ in babeltrace_events(tmp_path / "trace")]
    assert theirs == pytest.approx([1000 * time for _, time in events], abs=2, rel=0)


def test_a_capture_may_start_and_stop_at_any_byte(record, saved):
    data = record(counting(400))
    starts = [at for at in range(len(data)) if data.startswith(MAGIC, at)]

    for cut in range(starts[3] + 1, starts[4] + 1, 7):
        capture = saved(data[cut : starts[-3] + cut - starts[3] - 1])
        report = unwarp.check(capture)
        # The first packet is empty, and each other one holds 8 events.
        assert read(capture) == on_time(range(24, 376))
        assert (report.ok, report.discarded_events) == (True, 24)


def test_a_bad_link_never_gives_a_wrong_event(record, saved):
    data = record(counting(400))
    for seed in range(40):
        chance, damaged = random.Random(seed), bytearray(data)
        for _ in range(3):
            at = chance.randrange(400, len(damaged) - 600)
            flipped = bytes([damaged[at] ^ 1 << chance.randrange(8)])
            damaged[at : at + chance.choice([1, 1, 9])] = chance.choice([b"", flipped, b"\r\n"])
        capture = saved(damaged)

        events, report = read(capture), unwarp.check(capture)

        assert events == on_time(sorted(dict(events)))
        assert len(events) + report.discarded_events == 400
        assert report.discarded_events <= 3 * 2 * 8
        assert report.ok == (len(events) == 400)


def test_other_output_between_packets_is_skipped_and_gzip_is_undone(record, saved, tmp_path):
    banner = b"2026-01-02 03:04:05 boot: ready\r\n" * 20
    data = banner + record(counting(100)).replace(MAGIC, b"debug: 12\r\n" + MAGIC)
    capture = saved(gzip.compress(data))

    assert read(capture) == on_time(range(100))
    assert found(capture) == {("truncated", "benign")}
    assert unwarp.fix(capture, output=tmp_path / "trace").ok
    assert len(babeltrace_events(tmp_path / "trace")) == 100


@pytest.mark.parametrize("second_start_us", [0, 10**9])
def test_a_reset_starts_another_trace_on_another_clock(record, saved, tmp_path, second_start_us):
    first, second = record(counting(400))[3000:-100], record(counting(30, second_start_us))
    capture = saved(first + second)

    unwarp.fix(capture, output=tmp_path / "runs")

    assert {("clock-reset", "benign"), ("clock-mismatch", "unexplained")} < found(capture)
    assert "corrupt" not in dict(found(capture))
    assert read(tmp_path / "runs/run-1")[-1] == (391, 391_000)
    assert read(tmp_path / "runs/run-2") == [(n, second_start_us + 1000 * n) for n in range(30)]


def test_merge_places_each_run_by_its_own_evidence(record, saved, tmp_path):
    """The firmware resets at 100 ms of the host's time. The link drops the numbers that recur."""
    second = record(counting(200))
    capture = saved(
        record(counting(100))
        + second[: second.index(MAGIC, 1)]
        + second[second.index(MAGIC, 2000) :]
    )
    truth = {n: 10**6 * n + 10**8 * (n >= 100) + 10**9 for n in range(200)}
    with unwarp.Recorder(tmp_path / "host") as recorder:
        ask, answer = (recorder.event(name, number="u32") for name in ("ask", "answer"))
        for number, time_ns in truth.items():
            ask.at(time_ns - 5000, number=number)
            answer.at(time_ns + 5000, number=number)
        offset_ns = recorder.epoch_offset_ns

    rule = "ask < count < answer by number"
    assert unwarp.merge(tmp_path / "host", capture, match=rule, output=tmp_path / "merged").ok

    for run in ("run-1", "run-2"):
        events = list(unwarp.open(tmp_path / "merged/capture" / run))
        errors = [each.time_ns - offset_ns - truth[each.fields["number"]] for each in events]
        assert (len(errors) > 50, max(map(abs, errors)) < 1000) == (True, True)


@pytest.mark.parametrize(
    ("laps", "witness", "is_doubted"),
    [(0.49, 0, False), (0.51, 0, True), (7.6, 0, True), (0.33, 4096, False), (7.1, 4096, True)],
)
def test_a_counter_that_was_left_unread_is_reported(
    record, saved, tmp_path, laps, witness, is_doubted
):
    steps = [("S", 0), ("c", 0), ("t", int(laps * 2**16)), ("c", 0), *FINISH]
    capture = saved(record(steps, bits=16, witness=witness))

    unwarp.fix(capture, output=tmp_path / "fixed")
    unwarp.export(capture, to="ctf", output=tmp_path / "exported")

    for path in (capture, tmp_path / "fixed", tmp_path / "exported"):
        assert found(path) == ({("missed-wrap", "unexplained")} if is_doubted else set())


def test_a_late_read_counts_if_its_packet_was_lost_but_not_before_the_capture(record, saved):
    steps = counting(200)
    steps[122:122] = [("t", 39_000 + 40_000), ("p", 0)]  # and the next read takes the lap's rest
    data = record(steps, bits=16)
    starts = [at for at in range(len(data)) if data.startswith(MAGIC, at)]

    assert ("missed-wrap", "unexplained") in found(saved(data[: starts[4]] + data[starts[8] :]))
    assert found(saved(data[starts[8] :])) == {("lost-events", "loss")}


def test_the_ring_can_be_read_at_every_instruction(record, saved):
    steps = [*counting(37)[:-2], ("t", 37_000), ("i", 5)]
    dumps, newest = record(steps, "ring", ring=640), []

    for at in range(0, len(dumps), 640):
        capture = saved(dumps[at : at + 640])
        events, report = read(capture), unwarp.check(capture)
        assert events == on_time(range(report.discarded_events, events[-1][0] + 1))
        assert {finding.code for finding in report.findings} == {"lost-events"}
        newest.append(events[-1][0])

    assert newest == sorted(newest)
    assert set(newest) == set(range(36, 42))


def test_a_damaged_ring_gives_its_whole_packets(record, saved):
    ring = record([*counting(300), ("r", 0)], "ring")
    whole = read(saved(b"\xff" * 100_001 + ring + record(counting(9))))  # among other memory
    assert whole == on_time(range(whole[0][0], 300))
    assert ("stray-file", "benign") in found(saved(ring + record(counting(9))))

    scribbled = saved(ring[:2000] + b"oops" + ring[2004:])
    assert len(set(whole) & set(read(scribbled))) == len(read(scribbled)) == len(whole) - 8
    assert ("corrupt", "fault") in found(scribbled)
    assert ("truncated", "fault") in found(saved(ring[:2000]))
    assert set(read(saved(ring[:2000]))) < set(whole)


def test_packets_without_their_description_take_it_from_another_capture(record, saved):
    short = record(counting(40))[400:]

    with pytest.raises(unwarp.UnwarpError, match="not the description"):
        unwarp.check(saved(short))
    assert ("metadata", "fault") in found(saved(short + record(counting(0), bits=24)))
    assert read(saved(short + record(counting(0)))) == on_time(range(16, 40))


def test_what_cannot_be_read_is_refused_with_its_cause(record, saved):
    data = record(counting(40))

    with pytest.raises(unwarp.UnwarpError, match="format version 2"):
        unwarp.check(saved(data.replace(b"uwp\1", b"uwp\2")))
    with pytest.raises(unwarp.UnwarpError, match="no whole packet"):
        unwarp.check(saved(data.replace(b"\0", b"")))


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"bits": 7}, 1),
        ({"bits": 65}, 1),
        ({"packet": 130}, 1),
        ({"packet": 4100}, 1),
        ({"bits": 16, "witness": 2**15}, 1),
        ({"ring": 400}, 2),
        ({"packet": 0, "ring": 1024}, 2),
    ],
)
def test_bad_options_are_refused(record, options, status):
    before_the_start = [("c", 0), ("p", 0), *FINISH]

    assert record([*before_the_start, ("S", 0)], status=status, **options) == b""


@pytest.mark.parametrize(("name", "first"), [("uart.bin", 8), ("ring.bin", 176)])
def test_captures_of_version_1_still_open(tmp_path, name, first):
    capture = shutil.copy(PROGRAMS / "frozen/tiny-1" / name, tmp_path)

    *counts, bare, whole, text, _ = unwarp.open(capture)

    assert [(each.fields["number"], each.time_ns) for each in counts] == [
        (number, 10**6 * number) for number in range(first, 200)
    ]
    assert (bare.name, bare.time_ns, whole.fields["h"]) == ("bare", 10**12, -(2**63))
    assert text.fields == {"integer": 1.5, "_under": -2.25, "clock": "text"}
    assert unwarp.check(capture).discarded_events == first
