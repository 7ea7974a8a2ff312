"""Time `unwarp merge --follow` as a command: its rate, the delay that it adds, and its memory.

    python bench/follow.py [--seconds 10] [--rate 1000000] [--form csv]

A writer appends a host's packets to a folder, and sends a device's rows down a pipe, every 10 ms.
Each host packet starts with a marked event. Its delay runs from when its writing was due to its
printing, so a command that falls behind shows as delay. The writer and the reader of the output
are this process, which shares the cores with the command.
"""

import argparse
import fcntl
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.growing import SAMPLES, Bench, append

STEP_S, DELAY_S, WARM_S = 0.01, 0.25, 2.0
RECORD = np.dtype([("ticks", "<u8"), ("id", "<u4"), ("kind", "<u2"), ("bytes", "<u2")])
LAYOUT = ["--layout", "<ticks:u64,id:u32,kind:u16,bytes:u16", "--name-column", "kind"]
TAIL = b",dma_start,123456,512\n"
LINE = np.dtype([("ticks", "S4", 4), ("tail", f"S{len(TAIL)}")])
DIGITS = np.array([b"%04d" % each for each in range(10_000)])
MARK = b"p"  # a host's line has two, in "sample" and "cpu_id". One byte is quickly found


class Run(NamedTuple):
    events: int
    seconds: float  # from the first row to the last line
    added_ms: np.ndarray
    cpu_s: float
    peak_mib: int
    quarters_mib: list  # resident after each quarter of the rows


def rows_of(bench, count, span_ns, form):
    """Return some rows for the stretch of time that comes next."""
    first, last = bench.ticks([bench.now_ns, bench.now_ns + span_ns]).tolist()
    ticks = first + np.arange(count) * (last - first) // count
    rows = np.empty(count, RECORD if form == "binary" else LINE)
    if form == "binary":
        rows["ticks"], rows["id"], rows["kind"], rows["bytes"] = ticks, np.arange(count), 1, 512
        return rows.tobytes()
    rows["tail"] = TAIL
    for at in range(3, -1, -1):
        higher = ticks // 10_000
        rows["ticks"][:, at], ticks = DIGITS[ticks - 10_000 * higher], higher
    return rows.tobytes()


def read_lines(pipe, counts, printed):
    buffer = bytearray(1 << 20)
    while size := pipe.readinto(buffer):
        at, now = -1, time.monotonic()
        while (at := buffer.find(MARK, at + 1, size)) >= 0:
            printed.append(now)
        counts.append(np.count_nonzero(np.frombuffer(buffer, np.uint8, size) == 10))


def resident_mib(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20


def run(folder, form, seconds, rate, step_s=STEP_S, is_paced=True):
    bench, printed, counts, quarters = Bench(Path(folder)), [], [], []
    bench.zero_ns -= 10**16
    command = [sys.executable, "-m", "unwarp", "merge", bench.trace, "--device", "-", "--follow"]
    command += ["--hz", "125e6", "--samples", SAMPLES, "--delay", f"{DELAY_S}s", "--idle", ".1s"]
    command += LAYOUT * (form == "binary")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, bufsize=0, **pipes)
    fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
    (reader := threading.Thread(target=read_lines, args=(process.stdout, counts, printed))).start()
    warm, steps, begun = int(WARM_S / step_s) * is_paced, int(seconds / step_s), time.monotonic()
    with process.stdin, open(process.stdin.fileno(), "wb", closefd=False) as pipe:
        pipe.write(b"ticks,event,id,bytes\n" * (form == "csv"))
        for step in range(warm + steps):
            count = 1 if step < warm else int(rate * step_s)
            rows = rows_of(bench, count, round(step_s * 1e9), form)
            if is_paced:
                time.sleep(max(begun + step * step_s - time.monotonic(), 0))
            append(bench.trace / "chan_0", bench.next(step_s, requests=0)[0])
            pipe.write(rows)
            pipe.flush()
            if step >= warm and (step - warm + 1) % (steps // 4) == 0:
                quarters.append(resident_mib(process.pid))
    reader.join()
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    assert len(printed) == 2 * (warm + steps)
    assert sum(counts) == 2 * warm + steps * (1 + int(rate * step_s))
    added_s = np.array(printed[1::2]) - (begun + np.arange(warm + steps) * step_s) - DELAY_S
    added_ms = 1000 * added_s[warm : -int(DELAY_S / step_s) - 1]  # the last are not held
    spent_s = printed[-1] - begun - warm * step_s
    return Run(sum(counts), spent_s, added_ms, sum(usage[:2]), usage.ru_maxrss >> 10, quarters)


def measured(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        return run(folder, *arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--rate", type=int, default=1_000_000)
    parser.add_argument("--form", choices=["csv", "binary"], action="append")
    parser.add_argument("--day-rate", type=int, default=100, help="events a second; 0 skips it")
    given = parser.parse_args()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} before the run")
    for form in given.form or ["binary", "csv"]:
        paced = measured(form, given.seconds, given.rate)
        median, p99, most = np.percentile(paced.added_ms, [50, 99, 100])
        print(
            f"{form}, {given.rate:,} a second: adds {median:.0f} ms at the median, {p99:.0f} at "
            f"p99 and {most:.0f} at most; {paced.cpu_s:.1f} s of CPU, {paced.peak_mib} MiB"
        )
        free = measured(form, given.seconds, given.rate, STEP_S, False)
        print(
            f"{form}, unpaced: {free.events / free.seconds / 1e6:.2f} million a second, and "
            f"{free.events / free.cpu_s / 1e6:.2f} million a second of CPU, start-up included"
        )
    if given.day_rate:
        day = measured("binary", 24 * 3600, given.day_rate, 1, False)
        print(
            f"a simulated day of {day.events:,} events: {', '.join(map(str, day.quarters_mib))} "
            f"MiB after each 6 hours, {day.peak_mib} at the peak"
        )


if __name__ == "__main__":
    main()
