"""Score a device as the recorder places it, beside `sync`: recorded_device.py [SEEDS].

Errors are in nanoseconds, the mean over the seeds of each run's median and 99th percentile.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import make_clocks
import unwarp

NAMES = "fpga-samples", "fpga-samples-10hz", "host-step", "host-slew", "long-gap"
START_NS = make_clocks.HOST_ORIGIN - make_clocks.SECOND


def recorded(scenario, folder):
    """Return the events' times as the trace has them, on the scenario's host clock."""
    rows, end_ns = scenario.evidence, int(scenario.truth.max()) - START_NS
    with unwarp.Recorder(folder, reference=lambda: end_ns, counter_hz=1e9) as recorder:
        device = recorder.device("fpga", hz=scenario.hz)
        for ticks, before, after in zip(
            *(column.tolist() for column in rows.values()), strict=True
        ):
            device.add_sample(ticks, before - START_NS, after - START_NS)
        device.event("dma", id="u32").at(scenario.events, id=np.arange(len(scenario.events)))
        offset_ns = recorder.epoch_offset_ns
    table = unwarp.open(folder).tables()["dma"].sort_by("id")
    return table["time_ns"].to_numpy() - offset_ns + START_NS


def errors(scenario):
    """Return the median and the 99th percentile of the recorder's error, and of `sync`'s."""
    with tempfile.TemporaryDirectory() as folder:
        own_ns = recorded(scenario, Path(folder))
    synced_ns = unwarp.sync(scenario.evidence, scenario.hz).apply(scenario.events).time_ns
    return np.percentile(np.abs([own_ns, synced_ns] - scenario.truth), [50, 99], axis=1).T


if __name__ == "__main__":
    seeds = range(2001, 2001 + int(sys.argv[1]) if len(sys.argv) > 1 else 2021)
    print(f"{'':18}{'recorded':>18}{'synced':>18}")
    for name in NAMES:
        means = np.mean([errors(make_clocks.build(name, seed)) for seed in seeds], axis=0)
        print(f"{name:18}" + "".join(f"{figure:9,.0f}" for figure in means.flat))
