"""Read and merge tables and a VCD file, beside the libraries that their users would pick.

    python bench/tables.py [ROWS]

Prints seconds of CPU, the best of three, after the imports. The peers only read.
"""

import shutil
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
import pandas as pd
from vcd.reader import tokenize

import unwarp

START_NS = 1_800_000_000 * 10**9
FORMS = {
    "ticks.csv": ("ticks,event,id,bytes\n", "{ticks},dma_{kind},{n},4096\n"),
    "seconds.csv": ("time_s,event,id,bytes\n", "{s}.{ns:09d},dma_{kind},{n},4096\n"),
    "ticks.jsonl": ("", '{{"ticks": {ticks}, "event": "dma_{kind}", "id": {n}, "bytes": 4096}}\n'),
    "edges.vcd": (
        "$timescale 1ns $end $var wire 1 ! go $end $enddefinitions $end\n0!\n",
        "#{own_ns}\n{level}!\n",
    ),
}


def write(path, rows):
    """Write events about 10 us apart, and return samples of their clock."""
    times_ns = np.cumsum(np.random.default_rng(1).integers(100, 2400, rows)) * 8
    head, line = FORMS[path.name]
    with path.open("w") as file:
        file.write(head)
        for n, own_ns in enumerate(times_ns.tolist()):
            s, ns = divmod(own_ns, 10**9)
            kind, level = ("start", "done")[n % 2], 1 - n % 2
            stamps = {"ticks": own_ns // 8, "own_ns": own_ns, "s": s, "ns": ns}
            file.write(line.format(**stamps, kind=kind, n=n // 2, level=level))
    unit, samples = 8 if "ticks" in path.name else 1, path.with_name("samples.csv")
    reads = times_ns[:: max(rows // 200, 1)].tolist()
    lines = (f"{ns // unit},{START_NS + ns - 500},{START_NS + ns + 500}\n" for ns in reads)
    samples.write_text("".join(["ticks,before_ns,after_ns\n", *lines]))
    return samples


def peer(path):
    if path.suffix == ".vcd":
        with path.open("rb") as file:
            return deque(tokenize(file), 0)
    return pd.read_json(path, lines=True) if path.suffix == ".jsonl" else pd.read_csv(path)


def read(path):
    return unwarp.open(path).tables()


def merge(path, samples, to):
    shutil.rmtree(merged := path.with_name("merged"), ignore_errors=True)
    host = unwarp.Host(path, samples=samples)
    assert unwarp.merge(path.with_name("host.csv"), host, output=merged, to=to).ok


def best(function, *arguments):
    def once():
        start = time.process_time()
        function(*arguments)
        return time.process_time() - start

    return f"{min(once() for _ in range(3)):.2f}"


def main(rows=1_000_000):
    print("| File | MB | pandas or pyvcd | `.tables()` | `merge --to ctf` | `merge` in kind |")
    print("| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "host.csv").write_text(f"time_ns,event\n{START_NS},begin\n")
        for path in (Path(folder, name) for name in FORMS):
            samples = write(path, int(rows))
            merges = (best(merge, path, samples, to) for to in ("ctf", "same"))
            cells = path.name, path.stat().st_size // 10**6, best(peer, path), best(read, path)
            print("|", " | ".join(map(str, (*cells, *merges))), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
