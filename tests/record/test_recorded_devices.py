"""A recorded device is placed as a merged one is, and `merge` can refine it."""

import numpy as np
import pytest

import make_clocks
import recorded_device
import unwarp
from support.babeltrace import babeltrace_events
from support.drifting import MS, SECOND, US, Clocks, Outcome

RULE = "submit < start < complete by id"


@pytest.mark.parametrize("name", ["fpga-samples", "host-step", "host-slew"])
def test_the_recorders_times_are_as_good_as_those_of_sync(name):
    recorded, synced = recorded_device.errors(make_clocks.build(name, 11))

    assert (recorded < 1.25 * synced + 3).all()


class Job:
    """Requests of 20 us, and a sample a second. The device's events may outlast the samples."""

    def __init__(self, folder, **clocks):
        self.clocks = clocks = Clocks(seconds=12, first_ns=1000 * SECOND, **clocks)
        self.rows, at = clocks.samples(1), np.sort(clocks.instants(3000, 0.1, 12.5))
        self.true_ns, ids, ticks = clocks.host(at), np.arange(len(at)), clocks.ticks(at)
        with unwarp.Recorder(folder) as recorder:
            device = recorder.device("fpga", hz=clocks.hz)
            for row in zip(self.rows.ticks, self.rows.before_ns, self.rows.after_ns, strict=True):
                device.add_sample(*map(int, row))
            device.event("start", id="u32").at(ticks, id=ids)
            for name, delay_ns in (("submit", -10 * US), ("complete", 10 * US)):
                recorder.event(name, id="u32").at(clocks.host(at + delay_ns), id=ids)
            self.ticks, self.offset_ns = ticks, recorder.epoch_offset_ns

    def outcome(self, trace):
        table = unwarp.open(trace).tables()["start"].sort_by("id")
        columns = (table[name].to_numpy() for name in ("time_ns", "earliest_ns", "latest_ns"))
        return Outcome([column - self.offset_ns for column in columns], self.true_ns)


def test_a_recorded_device_has_the_default_limits_of_a_merged_one(out):
    job = Job(out, slews={(3.3, 3.5): 900, (3.5, 3.7): -900})

    outcome = job.outcome(out)

    _, earliest, latest = unwarp.sync(job.rows, 125e6).apply(job.ticks)
    assert outcome.outside == 0
    assert np.abs(outcome.widths - (latest - earliest)).max() <= 2


@pytest.mark.parametrize("hz", [32768, 125e6, 1e9, 3e9])
def test_matched_events_refine_a_recorded_device(tmp_path, out, hz):
    job = Job(tmp_path / "recorded", hz=hz, wander_ppm=1)

    result = unwarp.merge(tmp_path / "recorded", match=RULE, output=out)

    before, after = job.outcome(tmp_path / "recorded"), job.outcome(out)
    assert [clock.name for clock in result.clocks] == ["recorded", "fpga"]
    assert not result.findings
    assert before.outside == after.outside == 0
    assert before.median_width > 500 * US
    assert after.widths.max() < 21 * US + 3 * SECOND / hz
    assert after.errors.max() < US + SECOND / hz
    assert len(babeltrace_events(out)) == 9000


def test_no_daemon_gives_a_recorded_device_a_crystals_bounds(tmp_path, out):
    job = Job(tmp_path / "recorded")

    unwarp.merge(tmp_path / "recorded", limits=unwarp.Limits(no_daemon=True), output=out)

    expected = unwarp.sync(job.rows, 125e6, no_daemon=True).apply(job.ticks)
    assert np.abs(np.subtract(job.outcome(out).placed, expected)).max() <= 2  # a tick is 8


def test_a_device_that_no_rule_names_stays_in_its_recording(tmp_path, out):
    job = Job(tmp_path / "recorded")

    result = unwarp.merge(tmp_path / "recorded", match="submit < complete by id", output=out)

    assert len(result.clocks) == 1
    assert np.array_equal(job.outcome(out).placed, job.outcome(tmp_path / "recorded").placed)


def test_a_device_whose_ticks_a_step_has_hidden_keeps_its_bounds(tmp_path, out):
    job = Job(tmp_path / "recorded", steps={6.5: -1500 * MS})

    result = unwarp.merge(tmp_path / "recorded", match=RULE, output=out)

    assert len(result.clocks) == 1
    assert job.outcome(out).outside == 0
