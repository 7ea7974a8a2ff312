"""Score the clock engine on simulated clocks, beside the baselines: clocks.py [--seeds 1-3].

Each figure is the worst over the seeds. The engine is told only what scenario.json states.
With --queues, score the traffic of make_queues.py. With --cost, time fitting and applying
instead. Exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import clock_baselines
import make_clocks
import make_queues
from unwarp.clock.evidence import Evidence
from unwarp.clock.fit import fit
from unwarp.clock.limits import Limits
from unwarp.time import OPEN_EARLY, OPEN_LATE

US, MS = 1000, 1_000_000
READS = {"p50": 60, "p99": 200, "median_width": 1200}
GAP = {"p50": 60, "p99": 8 * US, "max_width": 130 * US}
#: The most that each figure may be, in ns. No truth may lie outside its bounds anywhere.
TARGETS = {
    "fpga-samples": READS,
    "fpga-samples-10hz": {"p50": 60, "p99": 100, "median_width": 900},
    "fpga-arrivals": {"p50": 10 * US, "p99": 22 * US},
    "two-hosts": {"p50": 3 * US, "p99": 5 * US, "median_width": 55 * US},
    "counter-wrap": READS,
    "device-reset": READS,
    "host-step": READS,
    "host-slew": READS,
    "long-gap": GAP,
    "wrap-gap": GAP,
    "tsc-halt": {"p50": 2 * MS, "p99": 14 * MS, "median_width": 42 * MS},
    "tsc-stop": {"median_width": 120 * MS},
}
QUEUE_TARGETS = {
    "long-queues": {"p99": 200 * US},
    "full-buffer": {"p99": 5 * US},
    "path-change": {"p99": 40 * US},
    "brief-shortcut": {"p99": 300 * US},
    "one-way-detour": {"p99": 5 * US},
    "many-routes": {"p99": 30 * US},
    "bursts": {"p99": 10 * US},
    "sparse": {"p50": 15 * US, "p99": 200 * US},
    "routes-slewed": {"p99": 1500 * US},
    "detour-slewed": {"p99": 12 * MS},
    "sparse-slewed": {"p50": 30 * US, "p99": 800 * US},
}
CUTS = {"device-reset": 1, "host-step": 1, "host-slew": 2}


def evidence_of(scenario):
    rows = scenario.evidence
    if scenario.kind == "samples":
        return Evidence.samples(rows["ticks"], rows["ns_before"], rows["ns_after"])
    if scenario.kind == "arrivals":
        return Evidence.arrivals(rows["ticks"], rows["arrival_ns"])
    return Evidence.messages(rows["direction"] == "to_device", rows["send"], rows["receive"])


def limits_of(scenario):
    stated = make_clocks.stated_limits(scenario)
    return Limits(bits=stated.pop("counter_bits"), **stated)


def score(scenario, limits=None):
    """Return the engine's figures on one scenario."""
    began = time.process_time()
    evidence = evidence_of(scenario)
    clock_map = fit(evidence, limits or limits_of(scenario), scenario.hz)
    time_ns, earliest, latest = clock_map.apply(scenario.events)
    seconds = time.process_time() - began
    errors = np.abs(time_ns - scenario.truth)
    widths = np.where((earliest == OPEN_EARLY) | (latest == OPEN_LATE), np.inf, latest - earliest)
    backwards = 0
    if scenario.kind != "samples":
        placed = clock_map.apply(evidence.ticks).time_ns
        backwards = ((placed < evidence.before_ns) | (placed > evidence.after_ns)).sum()
    return {
        **dict(zip(("p50", "p99", "max"), np.percentile(errors, [50, 99, 100]), strict=True)),
        "median_width": np.median(widths),
        "max_width": widths.max(),
        "outside": ((scenario.truth < earliest) | (scenario.truth > latest)).sum(),
        "backwards": backwards,
        "rejected": clock_map.rejected_rows,
        "cuts": len(clock_map.cuts),
        "seconds": seconds,
    }


def misses(name, figures):
    """Return the targets that one run missed."""
    most = TARGETS[name] | {"outside": 0, "backwards": 0, "rejected": 0}
    missed = [f"{key} {figures[key]:.0f} > {most[key]}" for key in most if figures[key] > most[key]]
    return missed + [f"{figures['cuts']} cuts"] * (figures["cuts"] != CUTS.get(name, 0))


def baselines(scenario):
    """Return each baseline's 99th percentile of error."""
    with tempfile.TemporaryDirectory() as folder:
        make_clocks.write(Path(folder), scenario)
        epochs = clock_baselines.load(Path(folder))
    found = {}
    for name, method in clock_baselines.BASELINES.items():
        time_ns = np.concatenate([epoch.to_ns(method(epoch)) for epoch in epochs])
        found[name] = np.percentile(np.abs(time_ns - scenario.truth), 99)
    return found


def microseconds(ns):
    return "open" if np.isinf(ns) else f"{float(f'{ns / US:.3g}'):,.10g}"


def accuracy(seeds):
    ours = ("p50", "p99", "max", "median_width", "max_width")
    heads = ["scenario", *clock_baselines.BASELINES, *ours, "outside", "cuts", "seconds"]
    print("Errors and widths in us; the baselines show their p99.\n")
    print("|", " | ".join(heads), "|\n|---" + "|--:" * (len(heads) - 1) + "|")
    missed = []
    for name in make_clocks.SCENARIOS:
        runs = []
        for seed in seeds:
            scenario = make_clocks.build(name, seed)
            run = score(scenario) | baselines(scenario)
            missed += [f"{name}, seed {seed}: {miss}" for miss in misses(name, run)]
            if name == "tsc-stop" and run["p99"] > 1.01 * run["interpolate"]:
                missed.append(f"{name}, seed {seed}: worse than interpolation")
            runs.append(run)
        worst = {key: max(run[key] for run in runs) for key in runs[0]}
        cells = [microseconds(worst[key]) for key in (*clock_baselines.BASELINES, *ours)]
        cells += [str(worst["outside"]), str(worst["cuts"]), f"{worst['seconds']:.2f}"]
        print("|", " | ".join([name, *cells]), "|", flush=True)
    return missed


def queue_misses(name, figures):
    most = QUEUE_TARGETS[name] | {"outside": 0, "backwards": 0}
    return [f"{key} {figures[key]:.0f} > {most[key]}" for key in most if figures[key] > most[key]]


def queues(seeds):
    print("Errors in us: the median of the seeds, and the worst.\n")
    print("| scenario | p50 | p99 | worst p50 | worst p99 |\n|---" + "|--:" * 4 + "|")
    missed = []
    for name in make_queues.SCENARIOS:
        runs = [score(make_queues.build(name, seed), Limits()) for seed in seeds]
        for seed, run in zip(seeds, runs, strict=True):
            missed += [f"{name}, seed {seed}: {miss}" for miss in queue_misses(name, run)]
        errors = [[run["p50"], run["p99"]] for run in runs]
        cells = map(microseconds, [*np.median(errors, axis=0), *np.max(errors, axis=0)])
        print("|", " | ".join([name, *cells]), "|", flush=True)
    return missed


def long_run(kind, rows, rng):
    """Return evidence at ten rows a second from a 125 MHz counter that wanders by 4 ppm."""
    true_ns = np.arange(rows) * 100 * MS + rng.integers(0, 10 * MS, rows)
    ticks = ((true_ns * (1 + 37e-6) + 8000 * np.sin(true_ns / 2e9)) / 8).astype(np.int64)
    lead, lag = 350 + rng.gamma(1.5, 130, (2, rows)).astype(np.int64)
    if kind == "samples":
        return Evidence.samples(ticks, true_ns - lead, true_ns + lag)
    if kind == "arrivals":
        return Evidence.arrivals(ticks, true_ns + 20 * lag)
    out = rng.random(rows) < 0.5
    send, receive = (
        np.where(out, true_ns - 20 * lead, ticks),
        np.where(out, ticks, true_ns + 20 * lag),
    )
    return Evidence.messages(out, send, receive)


def cpu_seconds(function, *arguments):
    """Return the least of three timings, and the result."""
    timings = []
    for _ in range(3):
        began = time.process_time()
        result = function(*arguments)
        timings.append(time.process_time() - began)
    return min(timings), result


def cost():
    start_up, rng, missed = time.process_time(), np.random.default_rng(0), []
    print(f"CPU time; start-up took {start_up:.2f} s.")
    for kind in ("samples", "arrivals", "messages"):
        small, _ = cpu_seconds(fit, long_run(kind, 100_000, rng), Limits(), 125e6)
        large, _ = cpu_seconds(fit, long_run(kind, 1_000_000, rng), Limits(), 125e6)
        ratio = (large + start_up) / (small + start_up)
        print(f"fit {kind}: 100,000 rows {small:.2f} s, 1,000,000 rows {large:.2f} s;", end=" ")
        print(f"{large / small:.1f} times, {ratio:.1f} with start-up", flush=True)
        missed += [f"fitting {kind} is not linear"] * (ratio >= 10)
    for name in ("fpga-samples", "counter-wrap", "device-reset", "host-slew", "tsc-halt"):
        scenario = make_clocks.build(name, 0)
        clock_map = fit(evidence_of(scenario), limits_of(scenario), scenario.hz)
        events = np.repeat(scenario.events, 10_000_000 // len(scenario.events))
        if name == "fpga-samples":
            name, events = f"{name}, shuffled", rng.permutation(events)
        seconds, _ = cpu_seconds(clock_map.apply, events)
        print(f"apply {name}: {len(events) / seconds / 1e6:.0f} M events/s", flush=True)
        missed += [f"applying {name} is slow"] * (len(events) / seconds < 10e6)
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="1-3", help="one seed, or FIRST-LAST")
    parser.add_argument("--cost", action="store_true")
    parser.add_argument("--queues", action="store_true")
    options = parser.parse_args()
    first, _, last = options.seeds.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    missed = cost() if options.cost else (queues if options.queues else accuracy)(seeds)
    print("\n" + ("\n".join(f"missed: {miss}" for miss in missed) or "Every target is met."))
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
