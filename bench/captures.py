"""Time `merge` of two large captures beside `editcap -t`: captures.py [--bytes N] [--folder DIR].

The captures are the two ends of a TCP transfer, whose sequence numbers wrap, and the server's
clock has an offset and a drift. editcap is told the shift; merge finds it, and writes both files.
"""

import argparse
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

EPOCH_NS, OFFSET_NS, DRIFT = 1_800_000_000 * 10**9, -1_500_000_000, 40e-6
STEP_NS, LATENCY_NS, CHUNK = 100_000, 30_000, 4096
PAYLOAD_BYTES = 1448
UNWARP = (sys.executable, "-m", "unwarp")


def record_type(payload_bytes):
    """Return a pcap record of Ethernet, IPv4 and TCP with a timestamp."""
    head = [(name, "<u4") for name in ("second", "ns", "captured", "length")]
    ip = [("start", "V16"), ("total", ">u2"), ("id", ">u2"), ("fixed", "V6")]
    ip += [(name, ">u4") for name in ("source", "destination", "ports")]
    tcp = [("seq", ">u4"), ("ack", ">u4"), ("rest", "V12"), ("time", ">u4"), ("echo", ">u4")]
    return np.dtype([*head, *ip, *tcp, ("payload", "u1", payload_bytes)])


def fill(records, numbers, times_ns, is_ack):
    records["second"], records["ns"] = np.divmod(times_ns, 10**9)
    records["captured"] = records["length"] = records.itemsize - 16
    records["start"], records["fixed"] = bytes([2] * 12) + b"\x08\0\x45\0", b"\x40\0\x40\x06\0\0"
    records["total"], records["id"], records["time"] = records.itemsize - 30, numbers, numbers // 10
    records["source"], records["destination"] = 0xC0000201 + is_ack, 0xC0000202 - is_ack
    records["ports"] = 0x0050_9C40 if is_ack else 0x9C40_0050
    records["ack" if is_ack else "seq"] = 0xF000_0000 + (numbers + is_ack) * PAYLOAD_BYTES
    records["rest"] = b"\x80\x10\x02\0\0\0\0\0\x01\x01\x08\x0a"


def true_times(first, count):
    """Return when each segment left and arrived, and when its acknowledgement did."""
    rng, numbers = np.random.default_rng(first), np.arange(first, first + count)
    there, back = LATENCY_NS + rng.exponential(3000, (2, count)).clip(max=15_000).astype(int)
    sent = EPOCH_NS + numbers * STEP_NS + rng.integers(5000, size=count)
    return sent, sent + there, sent + there + 2000, sent + there + 2000 + back


def write_captures(folder, size, snap):
    """Return the number of packets in each file."""
    exchange = np.dtype(
        [("data", record_type(PAYLOAD_BYTES * (not snap))), ("ack", record_type(0))]
    )
    chunks = max(size // exchange.itemsize // CHUNK, 1)
    for name in ("client", "server"):
        with (folder / f"{name}.pcap").open("wb") as file:
            file.write(struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 262144, 1))
            for first in range(0, chunks * CHUNK, CHUNK):
                sent, got, acked, back = true_times(first, CHUNK)
                times = [sent, back]
                if name == "server":
                    times = [
                        t + OFFSET_NS + ((t - EPOCH_NS) * DRIFT).astype(int) for t in (got, acked)
                    ]
                rows = np.zeros(CHUNK, exchange)
                for is_ack, kind in enumerate(exchange.names):
                    fill(rows[kind], np.arange(first, first + CHUNK), times[is_ack], is_ack)
                rows["data"]["length"], rows["data"]["total"] = (
                    66 + PAYLOAD_BYTES,
                    52 + PAYLOAD_BYTES,
                )
                file.write(rows.data)
    return 2 * chunks * CHUNK


def outside(folder):
    """Return how many of the server's true times lie outside their stored bounds."""
    with (folder / "unwarp" / "server.pcap.0.bounds").open("rb") as file:
        file.readline()
        first = count = 0
        while len(rows := np.fromfile(file, "<i8", 8 * CHUNK).reshape(-1, 4)):
            truth = np.column_stack(true_times(first, CHUNK)[1:3]).ravel()
            first, count = (
                first + CHUNK,
                count + ((truth < rows[:, 1]) | (truth > rows[:, 2])).sum(),
            )
    return count


def timed(*command):
    """Return the seconds and the peak MiB of a command that must succeed."""
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def measure(folder, size, snap, rounds):
    packets = write_captures(folder, size, snap)
    files, out = [folder / "client.pcap", folder / "server.pcap"], folder / "out"
    checks, merges, shifts = [], [], []
    for _ in range(rounds):
        checks.append(timed(*UNWARP, "check", files[1]))
        merges.append(timed(*UNWARP, "merge", *files, "-o", out))
        if missed := outside(out):
            sys.exit(f"{missed:,} true times are outside their bounds")
        shutil.rmtree(out)
        shifts.append(timed("editcap", "-F", "nsecpcap", "-t", "1.5", files[1], out))
        out.unlink()
    (check, check_mib), (merge, merge_mib), (shift, _) = map(min, (checks, merges, shifts))
    cells = [f"{size / 1e9:g} GB, {'headers only' if snap else 'whole packets'}", f"{packets:,}"]
    cells += [f"{check:.2f} s, {check_mib:.0f} MiB", f"{merge:.2f} s, {merge_mib:.0f} MiB"]
    print("|", " | ".join([*cells, f"{shift:.2f} s", f"{2 * shift / merge:.2f}x"]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=float, default=1e9, help="of each capture")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--folder", type=Path, help="where to put the temporary files")
    arguments = parser.parse_args()
    head = ("Each capture", "Packets", "`check` of one", "`merge` of both", "`editcap -t` of one")
    print("|", " | ".join(head), "| Ratio, per file |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        for share, snap in ((0.1, False), (1, False), (0.1, True), (1, True)):
            measure(Path(folder), int(arguments.bytes * share), snap, arguments.rounds)


if __name__ == "__main__":
    main()
