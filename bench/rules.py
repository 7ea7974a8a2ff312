"""Time and peak memory of a rule over many requests: rules.py [--triples N] [--runs N].

A host submits and completes each request. A device, whose clock is 37 ppm fast, starts it in
between. `merge --rule` joins the two by 400 samples of that clock and checks the rule, and
`merge --match` joins them by the rule. `order` and `check` then judge the merged trace.
It needs about 600 bytes of disk for each triple.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

RULE = "submit < start < complete by id"
MOST_MIB, CHUNK, GAP_NS, FIRST_NS = 1024, 1 << 15, 10_000, 10**12
METADATA = """/* CTF 1.8 */
typealias integer { size = 32; align = 8; signed = false; } := u32;
typealias integer { size = 64; align = 8; signed = false; } := u64;
trace { major = 1; minor = 8; byte_order = le; };
clock { name = "monotonic"; freq = 1000000000; };
typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := stamp;
stream {
  packet.context := struct { u64 content_size; u64 packet_size; };
  event.header := struct { u32 id; stamp timestamp; };
};
event { name = "submit"; id = 0; fields := struct { u32 id; }; };
event { name = "complete"; id = 1; fields := struct { u32 id; }; };
"""
EVENT = np.dtype([("kind", "<u4"), ("time", "<u8"), ("id", "<u4")])


def write(folder: Path, triples: int) -> None:
    """Each step of a request takes from 1 to 3 us."""
    (folder / "host").mkdir()
    (folder / "host" / "metadata").write_text(METADATA)
    rng = np.random.default_rng(1)
    with (folder / "host" / "stream").open("wb") as host, (folder / "dev.bin").open("wb") as device:
        for at in range(0, triples, CHUNK):
            ids = np.arange(at, min(at + CHUNK, triples))
            times = ids[:, None] * GAP_NS + rng.integers(1000, 3001, (len(ids), 3)).cumsum(axis=1)
            events = np.zeros((len(ids), 2), EVENT)
            events["kind"], events["id"] = (0, 1), ids[:, None]
            events["time"] = FIRST_NS + times[:, ::2]
            host.write(np.full(2, 8 * (16 + events.nbytes), "<u8").tobytes() + events.tobytes())
            rows = np.zeros(len(ids), EVENT)
            rows["time"], rows["id"] = times[:, 1] * (1 + 37e-6) // 8, ids
            device.write(rows.tobytes())
    times = np.linspace(0, triples * GAP_NS, 400).astype(np.int64)
    ticks = (times * (1 + 37e-6) // 8).astype(np.int64)
    samples = np.column_stack([ticks, FIRST_NS + times - 500, FIRST_NS + times + 500])
    np.savetxt(folder / "samples.csv", samples, "%d", ",", header="ticks,before_ns,after_ns")


def commands(folder: Path) -> dict[str, list[str | Path]]:
    merged = folder / "merged"
    merge = [
        *("merge", folder / "host", "--device", folder / "dev.bin", "--hz", "125e6", "-o", merged),
        *("--layout", "<kind:u32,ticks:u64,id:u32", "--name-column", "kind", "--names", "0=start"),
    ]
    return {
        "merge --rule": [*merge, "--samples", folder / "samples.csv", "--rule", RULE],
        "merge --match": [*merge, "--match", RULE],
        "order": ["order", merged, RULE],
        "check --rule": ["check", merged, "--rule", RULE],
    }


def measure(folder: Path, words: list[str | Path], triples: int) -> tuple[float, float, float]:
    """Return the wall and the CPU seconds of a whole process, and its peak in MiB."""
    if words[0] == "merge":
        shutil.rmtree(folder / "merged", ignore_errors=True)
    started = time.perf_counter()
    with (folder / "result.json").open("w") as file:
        command = [sys.executable, "-m", "unwarp", *words, "--json"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=file).pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{words[0]} failed: {(folder / 'result.json').read_text()[:2000]}")
    result = json.loads((folder / "result.json").read_text())
    for link in result.get("rules") or result.get("links") or ():
        median = link["latency"]["median"]
        if link["pairs"] != triples or not median["least_ns"] <= 2000 <= median["most_ns"]:
            sys.exit(f"{words[0]} is wrong: {link}")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triples", type=int, default=300_000)
    parser.add_argument("--runs", type=int, default=5, help="of which the median is shown")
    arguments, peaks = parser.parse_args(), []
    print(f"{arguments.triples:,} triples\n\n| Command | Wall s | CPU s | Peak MiB |")
    print("| --- | --- | --- | --- |", flush=True)
    with tempfile.TemporaryDirectory() as name:
        write(folder := Path(name), arguments.triples)
        for title, words in commands(folder).items():
            runs = [measure(folder, words, arguments.triples) for _ in range(arguments.runs)]
            wall, cpu, peak_mib = np.median(runs, axis=0)
            print(f"| `{title}` | {wall:.2f} | {cpu:.2f} | {peak_mib:.0f} |", flush=True)
            peaks.append(peak_mib)
    if max(peaks) > MOST_MIB:
        sys.exit(f"the peak is above {MOST_MIB} MiB")


if __name__ == "__main__":
    main()
