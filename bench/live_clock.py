"""Score the live clock on simulated clocks: live_clock.py [--seeds 1-3] [--defaults] [--cost].

An event is placed at once, from the rows that had come in before it happened, and again three
seconds later. Each figure is in nanoseconds, the worst over the seeds, after the first 30 rows.
The clock is told what scenario.json states, or with --defaults only the counter's rate, width
and least speed. With --cost, time the calls instead.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import make_clocks
import unwarp
from clocks import evidence_of, limits_of
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND

LIVE = Path(unwarp.__file__).with_name("live")
SETTLING_ROWS, LATER_NS = 30, 3 * SECOND


def replay(scenario, limits, lag_ns=0):
    """Return the clock, each event's time and bounds, and how many rows had come in by then."""
    rows = evidence_of(scenario)
    known_ns = np.where(rows.after_ns == OPEN_LATE, rows.before_ns, rows.after_ns)
    events_ns = scenario.truth
    if scenario.kind == "samples" and not limits.halts and (np.diff(rows.ticks) > 0).all():
        # The host may have stepped, so the counter tells what came first.
        known_ns, events_ns = (
            t * SECOND / scenario.hz for t in (rows.ticks * 1.0, scenario.events * 1.0)
        )
    order = np.argsort(known_ns, kind="stable")
    rows, known = rows[order], np.searchsorted(known_ns[order], events_ns + lag_ns)
    clock, placed = unwarp.LiveClock(scenario.hz, limits), np.empty((3, len(known)), np.int64)
    counts, starts = np.unique(known, return_index=True)
    for count, events in zip(counts, np.split(np.arange(len(known)), starts[1:]), strict=True):
        new = rows[clock.samples : count]
        clock.sample(new.ticks, new.before_ns, new.after_ns)
        # A driver knows about when it is: here, to the second.
        near_ns = scenario.truth[events] // SECOND * SECOND if limits.bits < 64 else None
        placed[:, events] = clock.place(scenario.events[events], near_ns)
    return clock, placed, known


def score(scenario, limits, lag_ns=0):
    clock, (time_ns, earliest, latest), known = replay(scenario, limits, lag_ns)
    widths = np.where((earliest == OPEN_EARLY) | (latest == OPEN_LATE), np.inf, latest - earliest)
    errors = np.abs(time_ns - scenario.truth)[known >= SETTLING_ROWS]
    return {
        "p50": np.median(errors),
        "p99": np.percentile(errors, 99),
        "width": np.median(widths),
        "outside": np.count_nonzero((scenario.truth < earliest) | (scenario.truth > latest)),
        "findings": sum(finding.count for finding in clock.findings),
    }


def cost():
    with tempfile.TemporaryDirectory() as folder:
        sources = Path(__file__).with_name("live_loops.c"), *LIVE.glob("*.c")
        subprocess.run(
            ["cc", "-O2", f"-I{LIVE}/include", *sources, "-o", f"{folder}/loops"], check=True
        )
        subprocess.run([f"{folder}/loops"], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="1-3")
    parser.add_argument("--defaults", action="store_true")
    parser.add_argument("--cost", action="store_true")
    parser.add_argument("names", nargs="*", default=list(make_clocks.SCENARIOS))
    options = parser.parse_args()
    if options.cost:
        return cost()
    first, _, last = options.seeds.partition("-")
    columns = "p50", "p99", "width", "outside", "findings"
    print(f"{'':26}" + "".join(f"{column:>13}" for column in columns))
    for name in options.names:
        scenarios = [make_clocks.build(name, n) for n in range(int(first), int(last or first) + 1)]
        limits = limits_of(scenarios[0])
        if options.defaults:
            limits = unwarp.Limits(bits=limits.bits, min_speed=limits.min_speed)
        for when, lag_ns in (("at once", 0), ("later", LATER_NS)):
            scores = [score(scenario, limits, lag_ns) for scenario in scenarios]
            worst = (max(each[column] for each in scores) for column in columns)
            print(f"{name:18}{when:8}" + "".join(f"{figure:13,.0f}" for figure in worst))
    return None


if __name__ == "__main__":
    main()
