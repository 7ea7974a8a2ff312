"""The recorder on simulated CPUs and devices, whose true times are known."""

import itertools
import math
import random
import time
import warnings

import numpy as np
import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.command import dumped, run
from support.recorder import codes

US, MS, SECOND = 10**3, 10**6, 10**9


class Machine:
    """Time passes only when it is told to, and a little with each read of a clock."""

    def __init__(self, offsets=(0,), ppms=(0,), halt_speed=1.0, hz=2.5e9):
        self.now_ns, self.cpu, self.random = 1000 * SECOND, 0, random.Random(7)
        self.hz, self.halt_speed, self.offsets, self.ppms = hz, halt_speed, offsets, ppms
        self.counted = [0.0] * len(offsets)
        self.reference_reads, self.read_ns, self.truth = 0, None, []

    def run(self, duration_ns, halted=()):
        self.now_ns += duration_ns
        for cpu, ppm in enumerate(self.ppms):
            speed = self.halt_speed if cpu in halted else 1
            self.counted[cpu] += duration_ns * speed * (1 + ppm * 1e-6) * self.hz / SECOND

    def reference(self):
        self.reference_reads += 1
        self.run(20 * US if self.random.random() < 0.02 else 20)
        return self.now_ns

    def counter(self, cpu):
        self.run(10)
        self.read_ns = self.now_ns
        return (self.offsets[cpu] + int(self.counted[cpu])) % 2**64

    def recorder(self, folder, **options):
        clocks = {"reference": self.reference, "counter": self.counter, "counter_hz": self.hz}
        cpus = {"cpu": lambda: self.cpu, "cpu_count": len(self.offsets)}
        recorder = unwarp.Recorder(folder, **clocks | cpus | options)
        self.event, self.offset_ns = recorder.event("step", id="u32"), recorder.epoch_offset_ns
        return recorder

    def emit(self, event=None, **fields):
        event(**fields) if event else self.event(id=len(self.truth))
        self.truth.append(self.read_ns)

    def errors_and_widths(self, trace):
        """Require every true time to lie inside its bounds, as both readers see the trace."""
        events = dumped(trace)
        assert [stamp for stamp, _ in babeltrace_events(trace)] == [e["time_ns"] for e in events]
        assert sorted(event["fields"]["id"] for event in events) == list(range(len(self.truth)))
        truth = [self.truth[event["fields"]["id"]] + self.offset_ns for event in events]
        pairs = list(zip(events, truth, strict=True))
        assert [e for e, true in pairs if not e["earliest_ns"] <= true <= e["latest_ns"]] == []
        errors = np.array([abs(event["time_ns"] - true) for event, true in pairs])
        return errors, np.array([event["latest_ns"] - event["earliest_ns"] for event in events])


@pytest.mark.parametrize(("hz", "start"), [(2.5e9, 0), (24e6, 2**40), (1e9, 2**64 - 10**8)])
def test_a_drifting_counter_is_followed(out, hz, start):
    machine = Machine([start], hz=hz)
    with machine.recorder(out):
        for step in range(3000):
            machine.ppms = [600 * math.sin(step / 200)]
            machine.run(
                machine.random.choice([0, 30, 5 * US, 200 * US]) + 3 * SECOND * (step == 900)
            )
            machine.emit()

    errors, widths = machine.errors_and_widths(out)
    assert np.percentile(errors, 99) < 150
    assert np.median(widths) < 1200
    assert codes(out) == set()


def test_a_skew_that_is_stated_away_is_still_removed_by_each_cpus_samples(out):
    machine = Machine([0, 5000], [0, 0])
    with machine.recorder(out, synchronised=True):
        for step in range(2000):
            machine.cpu = step % 2
            machine.run(US)
            machine.emit()

    errors, _ = machine.errors_and_widths(out)
    assert np.percentile(errors, 99) < 50


@pytest.mark.parametrize("halt_speed", [1, 0])
def test_the_fallback_never_goes_back_on_unsynchronised_counters(out, halt_speed):
    machine = Machine([10**12, 0, 2**63 + 5, 77], [900, -900, 0, 50], halt_speed)
    with pytest.warns(RuntimeWarning, match="docs/record.md") as caught:
        recorder = machine.recorder(out, min_speed=halt_speed)
    with recorder:
        for _ in range(4000):
            machine.cpu = machine.random.randrange(4)
            machine.run(
                machine.random.choice([0, 0, 0, 3, 300 * US]), {machine.random.randrange(4)}
            )
            machine.emit()

    assert len(caught) == 1
    assert [int(text.split()[-2]) for _, text in babeltrace_events(out)] == list(range(4000))
    errors, widths = machine.errors_and_widths(out)
    assert np.median(errors) < (50 if halt_speed else MS)
    assert np.median(widths) < (1500 if halt_speed else 4 * MS)
    assert codes(out) == set()


def work_and_halt(machine, around_halt=lambda: None):
    for _ in range(60):
        for _ in range(machine.random.randrange(1, 60)):
            machine.run(machine.random.randrange(40 * US))
            machine.emit()
        around_halt()
        machine.run(machine.random.randrange(20 * MS), halted={0})
        around_halt()


@pytest.mark.parametrize("speed", [0, 0.1])
def test_every_true_time_of_a_halting_counter_is_inside_its_bounds(out, speed):
    machine = Machine(halt_speed=speed)
    with machine.recorder(out, min_speed=speed):
        work_and_halt(machine)

    errors, widths = machine.errors_and_widths(out)
    assert errors.max() > MS
    assert np.median(widths) < 20 * MS
    assert codes(out) == set()


def test_samples_around_each_halt_keep_the_bounds_narrow(out):
    machine = Machine(halt_speed=0)
    with machine.recorder(out, min_speed=0) as recorder:
        work_and_halt(machine, recorder.sample)

    _, widths = machine.errors_and_widths(out)
    assert np.percentile(widths, 95) < 3 * US


def test_a_silence_is_noticed_though_the_counter_stood_still(out):
    ticks = itertools.count(step=20)
    stopped = {"counter": lambda _: next(ticks), "counter_hz": 1e9, "min_speed": 0}
    with unwarp.Recorder(out, cpu=lambda: 0, cpu_count=1, **stopped) as recorder:
        event = recorder.event("event")
        event()
        time.sleep(0.3)
        woken_ns = recorder.now_ns()
        event()

    assert dumped(out)[1]["earliest_ns"] >= woken_ns + recorder.epoch_offset_ns


def test_a_halt_that_was_not_stated_is_reported(out):
    machine = Machine(halt_speed=0)
    with machine.recorder(out):
        work_and_halt(machine)

    assert codes(out) & {"clock-step", "clock-rate"}


def test_a_counter_that_jumps_back_is_reported_and_its_events_keep_their_times(out):
    machine = Machine([10**12])
    with machine.recorder(out):
        for step in range(1000):
            if step == 500:
                machine.offsets = [0]
                machine.run(SECOND)
            machine.run(50 * US)
            machine.emit()

    errors, _ = machine.errors_and_widths(out)
    assert np.percentile(errors, 95) < 100
    assert codes(out) == {"clock-step"}


@pytest.mark.parametrize(("halt_speed", "verdict"), [(1, "certain"), (0, "unknown")])
def test_order_is_unknown_where_a_halt_leaves_it_so(out, halt_speed, verdict):
    machine = Machine([0, 0], [0, 0], halt_speed)
    with (
        warnings.catch_warnings(action="ignore"),
        machine.recorder(out, min_speed=halt_speed) as recorder,
    ):
        send, receive = (recorder.event(name, id="u32") for name in ("send", "receive"))
        for number in range(50):
            for machine.cpu, event in enumerate((send, receive)):
                machine.emit(event, id=number)
                machine.run(20 * US)
            machine.run(10 * MS, halted={0, 1})

    run("merge", out, "-o", merged := out.with_name("merged"))
    for trace in (out, merged):
        result = unwarp.order(trace, rule="send < receive by id")
        assert getattr(result, verdict) >= 40
        assert result.reversed == 0


def test_the_reference_is_read_at_a_limited_rate(out):
    machine = Machine()
    with machine.recorder(out, subbuffer_bytes=256, subbuffer_count=4096, sample_period_ns=50 * MS):
        started_ns, reads = machine.now_ns, machine.reference_reads
        for _ in range(10_000):  # some 400 sub-buffers
            machine.run(10 * US)
            machine.emit()
        samples = (machine.reference_reads - reads) / 3

    at_each_switch = (machine.now_ns - started_ns) / (5 * MS)
    assert at_each_switch * 0.8 < samples < at_each_switch + 40
    machine.errors_and_widths(out)


def test_bounds_hold_over_more_samples_than_the_engine_is_given_at_once(out):
    machine = Machine(ppms=[300])
    with machine.recorder(out):
        for step in range(34_000):
            machine.run(2 * MS if step % 2 else US)
            machine.emit()

    _, widths = machine.errors_and_widths(out)
    assert np.median(widths) < 200


def record_device(machine, out, ticks_at, bits, steps=300):
    """Sample every 100 ms; hand in each tenth of a second's events late, shuffled, as an array."""
    with machine.recorder(out) as recorder:
        crystal = {"max_rate_error_ppm": 500, "max_rate_change_ppb_s": 10_000}
        device = recorder.device("fpga", hz=125e6, bits=bits, **crystal)
        event = device.event("dma", id="u32")

        def read():
            machine.run(machine.random.choice([300] * 15 + [50 * US]))
            ticks = ticks_at(machine.now_ns)
            machine.run(300)
            return ticks

        for _ in range(steps):
            device.sample(read)
            times = [machine.now_ns + machine.random.randrange(100 * MS) for _ in range(5)]
            machine.run(100 * MS)
            first = len(machine.truth)
            event.at([ticks_at(time_ns) for time_ns in times], id=range(first, first + 5))
            machine.truth += times
        device.sample(read)


@pytest.mark.parametrize(("bits", "start"), [(64, 2**63 - 10**9), (32, 2**32 - 10**8), (26, 0)])
def test_device_events_land_on_the_hosts_timeline(out, bits, start):
    def ticks_at(time_ns):
        seconds = time_ns / SECOND - 1000
        return (
            start + int(125e6 * (seconds * (1 + 37e-6) + 8e-6 * math.sin(seconds / 2)))
        ) % 2**bits

    machine = Machine()
    record_device(machine, out, ticks_at, bits)

    errors, widths = machine.errors_and_widths(out)
    assert np.percentile(errors, 95) < 100
    assert np.median(widths) < 1000
    assert codes(out) == set()


@pytest.mark.parametrize(("bits", "start_ns"), [(64, 0), (32, 990 * SECOND), (32, 975 * SECOND)])
def test_a_device_that_is_reset_is_followed_and_reported(out, bits, start_ns):
    def ticks_at(time_ns):
        reset_ns = 1002 * SECOND + 50 * MS
        return (time_ns - reset_ns if time_ns > reset_ns else time_ns - start_ns) // 8

    machine = Machine()
    record_device(machine, out, ticks_at, bits, steps=40)

    _, widths = machine.errors_and_widths(out)
    assert np.median(widths) < 1000
    assert codes(out) == {"clock-reset"}


def test_a_device_that_was_never_sampled_gives_only_an_upper_bound(out):
    with unwarp.Recorder(out) as recorder:
        recorder.device("fpga", hz=1e6).event("dma").at(5)

    (event,) = dumped(out)
    assert (event["earliest_ns"], event["latest_ns"]) == (None, event["time_ns"])
    assert codes(out) == {"missing-samples"}


def test_a_counter_of_nonsense_costs_no_event(out):
    with unwarp.Recorder(out) as recorder:
        device = recorder.device("fpga", hz=1e6)
        for number in range(1100):
            device.add_sample(5000 - number, 1000 * number, 1000 * number + 10)
        device.event("dma").at([1, 2, 3])

    assert [event["earliest_ns"] for event in dumped(out)] == [None] * 3


def test_a_wrong_device_or_sample_is_refused(out):
    with unwarp.Recorder(out) as recorder:
        device = recorder.device("fpga", hz=1e6)
        for wrong, message in [
            (lambda: recorder.device("fpga", hz=1e6), "already a device"),
            (lambda: recorder.device("../up", hz=1e6), "its name must be"),
            (lambda: recorder.device("other", hz=0), "hz must be"),
            (lambda: recorder.device("other", hz=1e6, bits=65), "bits must be"),
            (lambda: device.add_sample(1, 20, 10), "is not a sample"),
            (lambda: device.sample(lambda: 1.5), "is not a sample"),
        ]:
            with pytest.raises(unwarp.UnwarpError, match=message):
                wrong()
