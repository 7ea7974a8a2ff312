"""Time the recorder beside LTTng-UST and python3-lttngust, in one run: record.py [--rounds 5].

The event has a 32-bit and a 64-bit field. Both tracers write to disk through 16 sub-buffers of
512 KiB for each CPU. A figure is the median over interleaved rounds of the CPU time in the calling
thread. Every trace is read back, and must hold every event. Exits with 1 if a target is missed.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import unwarp
from record_session import private_lttng

LOOPS = Path(__file__).with_name("record_loops")
BURSTS, BURST_EVENTS, DISABLED_EVENTS = 10, 100_000, 10_000_000
PYTHON_EVENTS = 50_000
CHANNEL = "enable-channel --userspace --subbuf-size=512k --num-subbuf=16 channel"
LOGGING = """
import logging, sys, time
import lttngust
logger = logging.getLogger("bench")
logger.setLevel(logging.INFO)
count = int(sys.argv[1])
start = time.thread_time_ns()
for number in range(count):
    logger.info("%d %d", number, 7)
print((time.thread_time_ns() - start) / count)
"""
#: Ours, the peer's, and how many times as fast ours must be.
ROWS = [
    ("C, 1 thread", "unwarp 1", "lttng 1", 3),
    ("C, 2 threads", "unwarp 2", "lttng 2", 3),
    ("C, 1 thread, fallback clock", "fallback 1", "lttng 1", None),
    ("C, 2 threads, fallback clock", "fallback 2", "lttng 2", None),
    ("C, disabled", "disabled", "lttng disabled", None),
    ("C, with draining and closing", "unwarp 1 in all", None, None),
    ("Python, one call", "python", "lttngust", 10),
    ("Python, one call with a time", "python at", "lttngust", 10),
    ("Python, arrays", "python arrays", "lttngust", None),
]


def consume(trace, expected):
    """Require that a trace holds every event, and remove it."""
    found = unwarp.check(trace).events
    shutil.rmtree(trace)
    if found != expected:
        sys.exit(f"{trace.name} holds {found:,} of {expected:,} events; is the machine busy?")


def time_c(lttng, loop):
    trace = lttng.home / "trace"

    def run(kind, threads, events=BURST_EVENTS):
        return map(float, lttng.run(loop, kind, threads, BURSTS, events, trace).stdout.split())

    for threads in (1, 2):
        with lttng.session(trace, CHANNEL, "enable-event --userspace --channel=channel bench:pair"):
            yield f"lttng {threads}", next(run("lttng", threads))
        consume(trace, threads * BURSTS * BURST_EVENTS)
        for kind in ("unwarp", "fallback"):
            yield from zip(
                (f"{kind} {threads}", f"{kind} {threads} in all"), run(kind, threads), strict=True
            )
            consume(trace, threads * BURSTS * BURST_EVENTS)
    yield "lttng disabled", next(run("lttng", 1, DISABLED_EVENTS))
    yield "disabled", next(run("disabled", 1, DISABLED_EVENTS))
    consume(trace, 0)


def time_python(lttng, system_python):
    trace = lttng.home / "trace"
    with lttng.session(trace, "enable-event --python bench"):
        yield "lttngust", float(lttng.run(system_python, "-c", LOGGING, PYTHON_EVENTS).stdout)
    consume(trace, PYTHON_EVENTS)
    numbers = np.arange(PYTHON_EVENTS)
    with unwarp.Recorder(trace) as recorder:
        pair = recorder.event("pair", id="u32", value="u64")
        marks = [time.thread_time_ns()]
        for number in range(PYTHON_EVENTS):
            pair(id=number, value=7)
        marks.append(time.thread_time_ns())
        for number in range(PYTHON_EVENTS):
            pair.at(number, id=number, value=7)
        marks.append(time.thread_time_ns())
        pair.at(numbers, id=numbers, value=numbers)
        marks.append(time.thread_time_ns())
    yield from zip(
        ("python", "python at", "python arrays"), np.diff(marks) / PYTHON_EVENTS, strict=True
    )
    consume(trace, 3 * PYTHON_EVENTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--system-python", default="/usr/bin/python3", help="one with lttngust")
    arguments = parser.parse_args()
    figures, ours = defaultdict(list), unwarp.sources()
    with private_lttng() as lttng:
        loop = lttng.home / "loop"
        build = ["cc", "-O2", "-pthread", f"-I{LOOPS}", f"-I{ours.include}", LOOPS / "loop.c"]
        subprocess.run([*build, *ours.files, "-llttng-ust", "-ldl", "-o", loop], check=True)
        for _ in range(arguments.rounds):
            for name, ns in (*time_c(lttng, loop), *time_python(lttng, arguments.system_python)):
                figures[name].append(ns)
    medians = {name: statistics.median(values) for name, values in figures.items()}
    print(f"{'ns an event':32}{'unwarp':>10}{'LTTng':>12}{'times as fast':>16}{'target':>8}")
    missed = False
    for label, own, peer, target in ROWS:
        line = f"{label:32}{medians[own]:10,.1f}"
        if peer:
            ratio = medians[peer] / medians[own]
            line += f"{medians[peer]:12,.1f}{ratio:16,.1f}{target or '':>8}"
            missed |= ratio < (target or 0)
        print(line.rstrip())
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
