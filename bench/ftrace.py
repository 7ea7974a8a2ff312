"""Time `unwarp check` beside `trace-cmd report --ts-check`: ftrace.py [--events N] [--runs N].

Whole processes take turns on generated files, and the best time of each is shown. Every
event is a wake-up or a context switch, which is the most work for the check of skew.
Exits with 1 unless unwarp is the faster on each trace.dat.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FORMS = {
    "version 6": ["--version", "6"],
    "version 7, zstd": ["--version", "7", "--compression", "zstd"],
}


def measure(command):
    """Return the seconds and the peak megabytes of a command that must succeed."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed with status {os.waitstatus_to_exitcode(status)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=4_000_000)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    # In another process, because a child's peak memory starts at its parent's.
    generate = [sys.executable, Path(__file__).with_name("make_trace_dat.py")]
    print(f"{given.events:,} events on 8 CPUs, best of {given.runs}")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.dat"
        ours = [sys.executable, "-m", "unwarp", "check", path]
        theirs = ["trace-cmd", "report", "--ts-check", path]
        for form, flags in FORMS.items():
            subprocess.run([*generate, path, "--events", str(given.events), *flags], check=True)
            turns = [(measure(ours), measure(theirs)) for _ in range(given.runs)]
            (our_s, our_mb), (their_s, their_mb) = (min(side) for side in zip(*turns, strict=True))
            ratios.append(their_s / our_s)
            print(
                f"{form:16} unwarp {our_s:6.2f} s {our_mb:4.0f} MB   "
                f"trace-cmd {their_s:6.2f} s {their_mb:4.0f} MB   {ratios[-1]:.1f}x"
            )
    return min(ratios) <= 1


if __name__ == "__main__":
    sys.exit(int(main()))
