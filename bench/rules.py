"""CPU time and peak memory of a rule over many requests: rules.py [--triples N] [COMMAND ...].

A host submits and completes each request. A device, whose clock is 37 ppm fast, starts it in
between. `merge` joins the two by the rule; `order` and `check` then judge the merged trace.
It needs about 600 bytes of disk for each triple.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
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


def measure(folder: Path, name: str, triples: int) -> float:
    """Print one line of figures, and return the peak in MiB."""
    merged = folder / "merged"
    words = {
        "merge": [
            *(folder / "host", "--device", folder / "dev.bin", "--hz", "125e6", "--match", RULE),
            *("--layout", "<kind:u32,ticks:u64,id:u32", "--name-column", "kind"),
            *("--names", "0=start", "-o", merged),
        ],
        "order": [merged, RULE],
        "check": [merged, "--rule", RULE],
    }[name]
    with (folder / "result.json").open("w") as file:
        command = [sys.executable, "-m", "unwarp", name, *words, "--json"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=file).pid, 0)
    if status:
        sys.exit(f"{name} failed: {(folder / 'result.json').read_text()[:2000]}")
    result = json.loads((folder / "result.json").read_text())
    for link in result.get("rules") or result.get("links") or ():
        median = link["latency"]["median"]
        if link["pairs"] != triples or not median["least_ns"] <= 2000 <= median["most_ns"]:
            sys.exit(f"{name} is wrong: {link}")
    peak_mib = usage.ru_maxrss / 1024
    print(f"{name:<8}{usage.ru_utime + usage.ru_stime:>9.1f}{peak_mib:>10.0f}", flush=True)
    return peak_mib


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triples", type=int, default=30_000_000)
    parser.add_argument("commands", nargs="*", default=["order", "check"], help="after merge")
    arguments = parser.parse_args()
    print(f"{'':<8}{'CPU s':>9}{'peak MiB':>10}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), arguments.triples)
        names = dict.fromkeys(["merge", *arguments.commands])
        peaks = [measure(Path(folder), name, arguments.triples) for name in names]
    if max(peaks) > MOST_MIB:
        sys.exit(f"the peak is above {MOST_MIB} MiB")


if __name__ == "__main__":
    main()
