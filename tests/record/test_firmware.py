"""The freestanding core, built for Cortex-M and run under QEMU."""

import json
import subprocess

import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.needs import ROOT, program
from support.recorder import PROGRAMS, STRICT, codes, play

BOARD, TINY = ROOT / "examples/firmware", unwarp.sources("tiny")
TICK_NS = 40
#: From an event's own reading of the timer to its stamp, with an interrupt. A lap is 65,536.
LAG_TICKS = 4000


def arm_gcc(cpu, *arguments):
    flags = [f"-mcpu={cpu}", "-mthumb", "-std=c11", "-ffreestanding", "-nostdlib", *STRICT]
    play(program("arm-none-eabi-gcc"), *flags, f"-I{TINY.include}", *TINY.files, *arguments)


def qemu(folder, *flags):
    """Return the command that runs the test's firmware, on a clock that counts instructions."""
    sources = [f"-I{BOARD}", BOARD / "board.c", PROGRAMS / "tiny_board.c", "-T", BOARD / "board.ld"]
    arm_gcc("cortex-m3", "-Os", *flags, *sources, "-o", folder / "firmware.elf")
    machine = ["-machine", "mps2-an385", "-icount", "shift=5,sleep=off", "-no-reboot"]
    kernel = ["-display", "none", "-kernel", folder / "firmware.elf"]
    return [program("qemu-system-arm"), *machine, *kernel]


def on_time(path):
    """Return the numbers of each writer's events, whose times must be true."""
    events = list(unwarp.open(path))
    lags = [event.time_ns // TICK_NS - event.fields["before"] for event in events]
    assert 0 <= min(lags) <= max(lags) < LAG_TICKS
    numbers = [[e.fields["number"] for e in events if e.name == n] for n in ("work", "interrupt")]
    assert all(each and each == sorted(set(each)) for each in numbers)
    return numbers


def same_in_babeltrace(capture):
    trace = capture.with_name("trace")
    assert unwarp.fix(capture, output=trace).ok
    ours = [(e.time_ns, e.name, e.fields["number"]) for e in unwarp.open(capture)]
    theirs = [(time, text.split()) for time, text in babeltrace_events(trace)]
    return ours == [(time, words[0][:-1], int(words[4][:-1])) for time, words in theirs]


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """Return what the UART carried, and how many events the firmware emitted."""
    folder = tmp_path_factory.mktemp("firmware")
    ports = ["-serial", f"file:{folder}/count", "-serial", f"file:{folder}/uart"]
    play(*qemu(folder, "-DSEND"), *ports)
    return folder / "uart", 2000 + int.from_bytes((folder / "count").read_bytes(), "little")


@pytest.mark.parametrize("level", ["-O0", "-Os", "-O2"])
@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m4"])
def test_the_core_needs_no_library_and_under_4_kib(tmp_path, cpu, level):
    arm_gcc(cpu, level, "-Wconversion", "-nostdinc", *_own_headers(), "-c", "-o", tmp_path / "o")

    code, data, zeroed = play("arm-none-eabi-size", tmp_path / "o").stdout.split()[6:9]
    assert (int(code) < 4096, data, zeroed) == (True, "0", "0")
    assert play("arm-none-eabi-nm", "--undefined-only", tmp_path / "o").stdout == ""


def _own_headers():
    return "-isystem", play(program("arm-none-eabi-gcc"), "-print-file-name=include").stdout.strip()


def test_a_uart_carries_every_event_on_time_or_counts_it_as_lost(sent):
    capture, emitted = sent

    work, interrupts = on_time(capture)

    lost = unwarp.check(capture).discarded_events
    assert lost > 0
    assert len(work) + len(interrupts) + lost == emitted
    assert (work[:1200], len(interrupts) > 100) == (list(range(1200)), True)
    assert codes(capture) == {"lost-events"}
    assert same_in_babeltrace(capture)


def test_a_uart_that_was_attached_late(sent, tmp_path):
    whole, emitted = sent
    (capture := tmp_path / "late").write_bytes(whole.read_bytes()[5003:])

    work, interrupts = on_time(capture)

    report = unwarp.check(capture)
    assert (report.ok, work[0] > 100) == (True, True)
    assert len(work) + len(interrupts) + report.discarded_events == emitted
    assert same_in_babeltrace(capture)


def test_a_ring_that_a_debugger_dumps_after_it_wrapped(tmp_path):
    dump, pipes = tmp_path / "ram", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*qemu(tmp_path), "-qmp", "stdio"], text=True, **pipes) as board:

        def ask(command, **arguments):
            print(json.dumps({"execute": command, "arguments": arguments}), file=board.stdin)
            board.stdin.flush()
            while "return" not in (answer := json.loads(board.stdout.readline())):
                assert "error" not in answer

        try:
            ask("qmp_capabilities")
            wrapped = 0
            for _ in range(20_000):
                ask("stop")
                ask("pmemsave", val=0x20000000, size=16 << 10, filename=str(dump))
                if b"uwr\1" in dump.read_bytes() and unwarp.check(dump).discarded_events > 1000:
                    work, interrupts = on_time(dump)
                    report = unwarp.check(dump)
                    assert report.events + report.discarded_events == work[-1] + interrupts[-1] + 2
                    assert (codes(dump), report.events > 200) == ({"lost-events"}, True)
                    if (wrapped := wrapped + 1) == 5:
                        break
                ask("cont")
        finally:
            board.kill()

    assert wrapped == 5
    assert same_in_babeltrace(dump)


def test_merge_puts_a_late_capture_on_a_host_s_clock(sent, tmp_path):
    """The simulated host's clock runs 80 ppm fast, and it sees each interrupt within 20 us."""
    whole, _ = sent
    (capture := tmp_path / "late").write_bytes(whole.read_bytes()[5003:])

    def true_ns(event):
        return 10**12 + event.time_ns + event.time_ns * 80 // 10**6

    with unwarp.Recorder(tmp_path / "host") as recorder:
        cause, effect = (recorder.event(name, number="u32") for name in ("cause", "effect"))
        for event in (each for each in unwarp.open(whole) if each.name == "interrupt"):
            cause.at(true_ns(event) - 20_000, number=event.fields["number"])
            effect.at(true_ns(event) + 20_000, number=event.fields["number"])
        offset_ns = recorder.epoch_offset_ns

    rule = "cause < interrupt < effect by number"
    assert unwarp.merge(tmp_path / "host", capture, match=rule, output=tmp_path / "merged").ok

    placed = list(unwarp.open(tmp_path / "merged/late"))
    for event, original in zip(placed, unwarp.open(capture), strict=True):
        assert event.earliest_ns <= offset_ns + true_ns(original) <= event.latest_ns
        assert abs(event.time_ns - offset_ns - true_ns(original)) < 1000
    assert len(babeltrace_events(tmp_path / "merged")) == unwarp.check(tmp_path / "merged").events
