"""Record a driver that hands requests to a simulated FPGA, whose crystal drifts.

The host's times are real. The FPGA's counter is a known function of them, so every event has
a true time. The driver stamps the FPGA's events as many do: from one reading of the counter
and its nominal rate. Each step waits for the one before, so a busy machine only stretches it.
"""

import math
import random
import time
from dataclasses import dataclass
from pathlib import Path

from unwarp.record.recorder import Recorder
from unwarp.time import SECOND

HZ = 125_000_000
RATE_PPM, WANDER_PPM, _WANDER_PERIOD_S = 100, 2, 3  # fast: --retime wants no stamp before its event
REQUESTS, _PAUSE_S = 400, 0.004
STEP_NS = 15_000, 25_000  # the least and the most from one event of a request to the next

SUBMIT, START, DONE, COMPLETE = "app:submit", "fpga:dma_start", "fpga:dma_done", "app:complete"
#: What `unwarp merge` is told. It is never told the drift.
RETIME = "fpga:*(ticks)"
SAMPLES = "app:clock_sample(ticks,before_ns,after_ns)"
RULE = f"{SUBMIT} < {START} < {DONE} < {COMPLETE} by id"

#: The true time of each of the FPGA's events as readers count it, by its name and its id.
Truth = dict[tuple[str, int], int]


@dataclass(frozen=True)
class Crystal:
    started_ns: int

    def ticks(self, time_ns: int) -> int:
        elapsed_s, turn = (time_ns - self.started_ns) / SECOND, math.tau / _WANDER_PERIOD_S
        gained_us = RATE_PPM * elapsed_s + WANDER_PPM * (1 - math.cos(turn * elapsed_s)) / turn
        return math.floor((elapsed_s + gained_us / 1e6) * HZ)


def record(folder: Path) -> Truth:
    """Write the trace, which takes about two seconds, and return the truth."""
    chance, truth = random.Random(1), {}
    with Recorder(folder) as recorder:
        now_ns = recorder.now_ns
        submit, complete = (recorder.event(name, id="u32") for name in (SUBMIT, COMPLETE))
        on_device = [recorder.event(name, id="u32", ticks="u64") for name in (START, DONE)]
        sample = recorder.event("app:clock_sample", ticks="u64", before_ns="u64", after_ns="u64")
        crystal = Crystal(now_ns())

        def read_counter() -> None:
            before_ns, after_ns = now_ns(), now_ns()
            ticks = crystal.ticks(chance.randint(before_ns, after_ns))
            sample.at(after_ns, ticks=ticks, before_ns=before_ns, after_ns=after_ns)

        for request in range(REQUESTS):
            read_counter()
            true_ns = now_ns()
            submit.at(true_ns, id=request)
            for event in on_device:
                true_ns += chance.randint(*STEP_NS)
                ticks = crystal.ticks(true_ns)
                event.at(crystal.started_ns + ticks * SECOND // HZ, id=request, ticks=ticks)
                truth[event.name, request] = true_ns + recorder.epoch_offset_ns
            seen_ns = true_ns + chance.randint(*STEP_NS)
            while (polled_ns := now_ns()) < seen_ns:
                pass
            complete.at(polled_ns, id=request)
            time.sleep(_PAUSE_S)
        read_counter()
    return truth
