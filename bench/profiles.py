"""Time `merge` of ranks beside `json.load` and `json.dump`: profiles.py [--ranks N] [--bytes N].

Every rank has its own offset and drift, unless `--per-host` puts several on one clock. The library
only reads and writes one file, and its time is multiplied by the number of ranks.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import profiles

STEP_BYTES, KERNELS = 790_000, 120  # a step has ten collectives, and so many kernels before each


def clock_of(host):
    random = Random(host)
    return (
        profiles.clock(random.randrange(10**9), random.uniform(-50, 50))
        if host
        else profiles.clock()
    )


def repeated(records, steps, period_ns):
    """Return the records of one step, again and again."""
    found = []
    for step in range(steps):
        for each in records:
            more = {
                k: v + 10**6 * step if k in ("correlation", "id", "Seq") else v
                for k, v in each.more.items()
            }
            ends = [None if at is None else at + step * period_ns for at in (each.begin, each.end)]
            found.append(replace(each, begin=ends[0], end=ends[1], more=more))
    return found


def write_rank(job):
    path, records, steps, period_ns, rank, options = job
    host = rank // options.per_host
    records = repeated(records, steps, period_ns)
    profiles.write(path, records, clock_of(host), 2026, rank, options.ranks, f"node{host}")
    return np.array(profiles.instants(records)) if rank == options.ranks - 1 else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--bytes", type=float, default=100e6)
    parser.add_argument("--per-host", type=int, default=1)
    parser.add_argument("--folder", type=Path, help="needs 3 times the size of all the files")
    options, more = parser.parse_known_args()  # the rest, such as --cluster, is for merge
    calls, steps = (profiles.Call(),) * 10, max(round(options.bytes / STEP_BYTES), 1)
    ranks = profiles.training(Random(1), options.ranks, 1, calls, KERNELS, 5_000_000)
    period_ns = max(each.end or 0 for records in ranks for each in records) + 1_234_567
    with tempfile.TemporaryDirectory(dir=options.folder) as name, ProcessPoolExecutor() as pool:
        paths = [Path(name, f"rank{rank}.json") for rank in range(options.ranks)]
        jobs = [(p, ranks[at], steps, period_ns, at, options) for at, p in enumerate(paths)]
        *_, truth = pool.map(write_rank, jobs)
        size = sum(path.stat().st_size for path in paths)

        command = [sys.executable, "-m", "unwarp", "merge", *paths, "-o", f"{name}/merged", *more]
        began, child = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)  # its memory is that of the largest process
        seconds, began = time.perf_counter() - began, time.process_time()
        with paths[0].open() as source, Path(name, "copy").open("w") as copy:
            json.dump(json.load(source), copy)
        library = (time.process_time() - began) * len(paths)
        found = np.array(profiles.stamps_ns(Path(name, "merged", paths[-1].name)))
    errors_ns = abs(found - profiles.TODAY_NS - truth)
    print(f"{len(paths)} ranks, {size / 1e6:,.0f} MB; exit {os.waitstatus_to_exitcode(status)}")
    cpu, typical_ns = usage.ru_utime + usage.ru_stime, np.median(errors_ns)
    print(f"merge: {seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss >> 10} MiB")
    print(f"json.load and json.dump: {library:.1f} s of CPU")
    print(f"the last rank's error: median {typical_ns:,.0f} ns, at most {errors_ns.max():,} ns")


if __name__ == "__main__":
    main()
