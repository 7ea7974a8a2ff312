"""Time reading and merging two logs, beside a Python loop and pandas: logs.py [--lines N]."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

EPOCH_US, OFFSET_US, DRIFT, CHUNK = 1_800_000_000 * 10**6, -1_500_000, 40e-6, 5000
UNWARP = (sys.executable, "-m", "unwarp")
LINE = r"(?P<time>\S+) (?P<level>\w+) app: (?P<event>\w+)"
LOOP = f"""
import datetime, re
match = re.compile({LINE!r}).match
for line in open("client.log"):
    found = match(line)
    datetime.datetime.fromisoformat(found["time"]), found["event"]
"""
PANDAS = f"""
import pandas
lines = pandas.read_csv("client.log", sep="\\t", header=None)[0].str.extract({LINE!r})
pandas.to_datetime(lines["time"], format="ISO8601")
"""
RULES = ("--match", "request < got by id", "--match", "reply < done by id")
COMMANDS = {
    "unwarp check": (*UNWARP, "check", "client.log"),
    "A Python loop: re and fromisoformat": (sys.executable, "-c", LOOP),
    "pandas: str.extract and to_datetime": (sys.executable, "-c", PANDAS),
    "unwarp merge, of two": (*UNWARP, "merge", "client.log", "server.log", *RULES, "-o", "out"),
}


def write_logs(folder, lines):
    rng = np.random.default_rng(0)
    with (folder / "client.log").open("w") as client, (folder / "server.log").open("w") as server:
        for first in range(0, lines // 2, CHUNK):
            ids = np.arange(first, min(first + CHUNK, lines // 2))
            sent, got, replied, done = ids * 1000 + rng.integers(40, 200, (4, len(ids))).cumsum(0)
            skewed = [each + OFFSET_US + (each * DRIFT).astype(int) for each in (got, replied)]
            for file, names, times in (
                (client, ("request", "done"), (sent, done)),
                (server, ("got", "reply"), skewed),
            ):
                stamps = (EPOCH_US + np.column_stack(times)).astype("datetime64[us]").astype(str)
                file.writelines(
                    f"{stamp}Z INFO app: {name} id={key} path=/items/{key % 977} user=someone\n"
                    for key, pair in zip(ids.tolist(), stamps.tolist(), strict=True)
                    for stamp, name in zip(pair, names, strict=True)
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2_000_000, help="in each log")
    lines = parser.parse_args().lines
    with tempfile.TemporaryDirectory() as name:
        write_logs(folder := Path(name), lines)
        print(f"{lines:,} lines, {(folder / 'client.log').stat().st_size / 1e6:.0f} MB\n")
        print("| Command | CPU s | Peak MiB |\n| --- | --- | --- |")
        for title, command in COMMANDS.items():
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            _, status, used = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"{title} failed")
            print(f"| {title} | {used.ru_utime + used.ru_stime:.1f} | {used.ru_maxrss >> 10} |")


if __name__ == "__main__":
    main()
