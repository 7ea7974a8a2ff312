"""Time `unwarp merge --follow` as a command: its rate, the delay that it adds, and its memory.

    python bench/follow.py [--seconds 10] [--rate 1000000] [--form csv]

A writer appends a host's packets to a folder, and sends a device's rows down a pipe, every 10 ms.
Each host packet starts with a marked event. Its delay runs from its writing to its printing.
"""

import argparse
import fcntl
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.growing import SAMPLES, Bench, append

STEP_S, DELAY_S, WARM_S = 0.01, 0.25, 2.0
RECORD = np.dtype([("ticks", "<u8"), ("id", "<u4"), ("kind", "<u2"), ("bytes", "<u2")])
LAYOUT = ["--layout", "<ticks:u64,id:u32,kind:u16,bytes:u16", "--name-column", "kind"]
MARK = b'"name": "sample"'


def rows_of(bench, count, span_ns, form):
    """Return some rows for the stretch of time that comes next."""
    rows = np.zeros(count, RECORD)
    rows["ticks"] = bench.ticks(bench.now_ns + np.arange(count) * span_ns // count)
    rows["id"], rows["kind"], rows["bytes"] = np.arange(count), 1, 512
    if form == "binary":
        return rows.tobytes()
    digits = (rows["ticks"][:, None] // 10 ** np.arange(13, -1, -1, dtype=np.uint64) % 10) + 48
    tail = np.frombuffer(b",dma_start,123456,512\n", np.uint8)
    return np.hstack([digits.astype(np.uint8), np.tile(tail, (count, 1))]).tobytes()


def run(folder, form, seconds, rate, step_s=STEP_S, is_paced=True):
    """Return the events printed, the delays added, the command's CPU seconds, and its peak RSS."""
    bench, written, printed, lines = Bench(Path(folder)), [], [], [0]
    bench.zero_ns -= 10**14
    command = [sys.executable, "-m", "unwarp", "merge", bench.trace, "--device", "-", "--follow"]
    command += ["--hz", "125e6", "--samples", SAMPLES, "--delay", f"{DELAY_S}s", "--idle", "1s"]
    command += LAYOUT * (form == "binary")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, bufsize=0, **pipes)
    fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)

    def read():
        rest = b""
        while data := process.stdout.read(1 << 20):
            lines[0] += np.count_nonzero(np.frombuffer(data, np.uint8) == 10)
            marks = data.count(MARK) + (MARK in rest + data[: len(MARK) - 1])
            printed.extend([time.monotonic()] * marks)
            rest = data[1 - len(MARK) :]

    (reader := threading.Thread(target=read)).start()
    pipe = os.fdopen(os.dup(process.stdin.fileno()), "wb")
    process.stdin.close()
    pipe.write(b"ticks,event,id,bytes\n" * (form == "csv"))
    warm, begun = int(WARM_S / step_s) * is_paced, time.monotonic()
    for step in range(warm + int(seconds / step_s)):
        count = 1 if step < warm else int(rate * step_s)
        rows = rows_of(bench, count, round(step_s * 1e9), form)
        time.sleep(max(begun + step * step_s - time.monotonic(), 0) * is_paced)
        append(bench.trace / "chan_0", bench.next(step_s, requests=0)[0])
        written.append(begun + step * step_s)  # so a writer that is held up counts as delay
        pipe.write(rows)
        pipe.flush()
    pipe.close()
    reader.join()
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    assert len(printed) == len(written)
    added = [out - at - DELAY_S for at, out in zip(written, printed, strict=True)]
    return lines[0], added[warm : -int(DELAY_S / step_s) - 1], sum(usage[:2]), usage.ru_maxrss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--rate", type=int, default=1_000_000)
    parser.add_argument("--form", choices=["csv", "binary"], action="append")
    parser.add_argument("--day-rate", type=int, default=100, help="events a second; 0 skips it")
    given = parser.parse_args()
    for form in given.form or ["binary", "csv"]:
        with tempfile.TemporaryDirectory() as folder:
            events, added, cpu_s, peak = run(folder, form, given.seconds, given.rate)
        median, worst = 1000 * statistics.median(added), 1000 * np.percentile(added, 99)
        print(
            f"{form}, {given.rate:,} a second: {events:,} events in {cpu_s:.1f} s of CPU and "
            f"{peak >> 10} MiB; added {median:.0f} ms at the median, {worst:.0f} ms at p99"
        )
    for hours in (6, 24) if given.day_rate else ():
        with tempfile.TemporaryDirectory() as folder:
            events, _, _, peak = run(folder, "binary", 3600 * hours, given.day_rate, 1, False)
        print(f"{hours} simulated hours: {events:,} events, peak {peak >> 10} MiB")


if __name__ == "__main__":
    main()
