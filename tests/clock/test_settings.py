"""A rate and a width that are not stated. The truth is that of simulated clocks."""

import io
import json

import numpy as np
import pytest

import unwarp
from support.command import run
from support.drifting import MS, SECOND, Clocks
from support.needs import FPGA_JOB
from support.network import write_host
from unwarp import Device, Evidence, Limits, UnwarpError


def table(path, **columns):
    np.savetxt(path, np.column_stack([*columns.values()]).astype(int), "%d", ",", comments="",
               header=",".join(columns))  # fmt: skip
    return path


def files(folder, clocks, instants, log_bits):
    rows = clocks.samples()
    sides = {"before_ns": rows.before_ns, "after_ns": rows.after_ns}
    log = table(folder / "log.csv", ticks=clocks.ticks(instants) % 2**log_bits)
    return table(folder / "samples.csv", ticks=rows.ticks, **sides), log


def merged(folder, clocks, **device):
    host = write_host(folder / "host", [(n * SECOND, 0, 0, 0) for n in range(int(clocks.seconds))])
    return unwarp.merge(host, devices=[Device(**device)], output=folder / "out")


def assert_holds(folder, true_ns):
    bounds = np.array([(e.earliest_ns or 0, e.latest_ns) for e in unwarp.open(folder)]).T
    assert ((bounds[0] <= true_ns) & (true_ns <= bounds[1])).all()
    assert np.median(bounds[1] - true_ns) < MS


@pytest.mark.parametrize("kind", ["samples", "arrivals", "messages"])
@pytest.mark.parametrize(
    "changes",
    [{}, {"bits": 28}, {"hz": 32768, "bits": 16}, {"hz": 2.893e9}, {"steps": {7: 30 * MS}}],
    ids=str,
)
def test_rate_and_width_are_found(kind, changes):
    clocks = Clocks(seconds=20, **changes)
    rows = clocks.samples() if kind == "samples" else getattr(clocks, kind)(3000)

    clock_map = unwarp.sync(rows)

    assert clock_map.hz == pytest.approx(clocks.hz * (1 + clocks.ppm * 1e-6), rel=60e-6)
    assert clock_map.limits.bits == clocks.bits
    assert clock_map.found == ("hz", "bits")[: 1 + (clocks.bits < 64)]
    assert len(clock_map.findings) == len(clocks.steps)
    outcome = clocks.judge(clock_map, clocks.instants(2000))
    assert outcome.outside == 0
    assert outcome.median_error < 100_000


def test_bounds_hold_where_the_rate_goes_from_one_end_of_its_limit_to_the_other(tmp_path):
    clocks = Clocks(seconds=10, ppm=0, wander_ppm=0, slews={(0, 10.1): 1900, (10.1, 20): -1900})
    unwarp.sync(clocks.samples(), output=tmp_path / "map.json")

    outcome = clocks.judge(saved := unwarp.sync(tmp_path / "map.json"), clocks.instants(99, 0, 20))

    assert (outcome.outside, saved.found) == (0, ("hz",))
    assert saved.limits.max_rate_error_ppm < 4100


def test_a_rate_that_the_evidence_leaves_open_is_refused():
    clocks, at = Clocks(seconds=20, hz=71.3e6, bits=24), np.arange(50) * SECOND
    regular = Evidence.samples(clocks.ticks(at), clocks.host(at) - 500, clocks.host(at) + 500)
    lapping, sound = clocks.samples(1), Clocks().samples()
    dumped = Evidence.arrivals(Clocks().ticks(clocks.instants(500)), np.arange(500) * MS)

    for rows in (regular, lapping, sound[:2], dumped):
        with pytest.raises(UnwarpError, match="does not decide"):
            unwarp.sync(rows)
    with pytest.raises(UnwarpError, match="halts"):
        unwarp.sync(sound, min_speed=0.5)


@pytest.mark.parametrize(("bits", "first_ticks"), [(28, 2**40), (32, 2**40 + 2**31 + 2**28)])
def test_a_log_may_hold_fewer_bits_than_the_samples(tmp_path, bits, first_ticks):
    clocks = Clocks(seconds=6, first_ticks=first_ticks)
    at = clocks.instants(300)
    samples, log = files(tmp_path, clocks, at, bits)

    result = merged(tmp_path, clocks, path=log, samples=samples)
    done = run("sync", samples, "--apply", log)

    assert (result.ok, result.maps["log"].limits.bits) == (True, bits)
    assert_holds(tmp_path / "out/log", clocks.host(at))
    assert f"--bits {bits}" in done.stderr
    *_, earliest, latest = np.loadtxt(io.StringIO(done.stdout), int, delimiter=",", skiprows=1).T
    assert ((earliest <= clocks.host(at)) & (clocks.host(at) <= latest)).all()


def test_low_bits_that_fit_in_several_laps_are_refused(tmp_path):
    clocks = Clocks(seconds=20)
    samples, log = files(tmp_path, clocks, clocks.instants(20, 5, 5.5), 28)

    with pytest.raises(UnwarpError, match="nothing decides"):
        merged(tmp_path, clocks, path=log, samples=samples)
    assert not (tmp_path / "out").exists()


def test_a_stated_width_is_kept_and_faulted(tmp_path):
    clocks = Clocks(seconds=6)
    samples, log = files(tmp_path, clocks, clocks.instants(300), 28)

    assert not merged(tmp_path, clocks, path=log, samples=samples, limits=Limits(bits=64)).ok


def test_an_arrival_column_decides_both(tmp_path):
    clocks = Clocks(seconds=10, bits=28)
    at = clocks.instants(2000)
    log = table(
        tmp_path / "log.csv", ticks=clocks.ticks(at), got=clocks.host(at + clocks.delays(2000))
    )

    assert merged(tmp_path, clocks, path=log, arrival_column="got").maps["log"].limits.bits == 28
    assert_holds(tmp_path / "out/log", clocks.host(at))


def test_matched_events_decide_the_rate(tmp_path):
    rule, device = "app:submit < dma_start < dma_done < app:complete by id", FPGA_JOB / "fpga.csv"
    words = "merge", FPGA_JOB / "trace", "--device", device, "--match", rule, "-o", tmp_path
    true_ns = np.loadtxt(FPGA_JOB / "truth.csv", int, delimiter=",", skiprows=1, usecols=3)

    found = json.loads(run(*words, "--json").stdout)["clocks"][1]["map"]

    assert (found["found"], found["hz"]) == (["hz"], pytest.approx(125e6, rel=1e-4))
    assert_holds(tmp_path / "fpga", true_ns + 1798185051759675711)
