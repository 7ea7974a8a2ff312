"""Remake the simulated captures, hosts, ranks and ftrace file that examples/README.md describes."""

import random
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
sys.path[:0] = [str(ROOT / name) for name in ("tests", "tests/ftrace", "bench")]

from test_ftrace_skew import CPUS, M, schedule  # noqa: E402

import network  # noqa: E402
from make_trace_dat import Instance, TraceDat  # noqa: E402
from support.captures import conversation, save, warped  # noqa: E402


def folder(name):
    (EXAMPLES / name).mkdir(exist_ok=True)
    return EXAMPLES / name


def captures():
    client, server = conversation(count=100)
    save(folder("captures") / "client.pcapng", client)
    save(folder("captures") / "server.pcapng", server, warped(-35_000_000, ppm=20))


def hosts():
    paths, _ = network.write(folder("hosts"), network.Scenario(network.chain(3), 2, 100), seed=1)
    for path, name in zip(paths, ("client", "web", "db"), strict=True):
        shutil.rmtree(path.with_name(name), ignore_errors=True)
        path.rename(path.with_name(name))


def ranks():
    chance, rows, now_us = random.Random(1), [["time_us,event,op"] for _ in range(3)], 10**6
    for op in range(30):
        begins_us = [now_us + chance.randrange(500) for _ in rows]
        for own, begin_us, offset_us in zip(rows, begins_us, (0, 7_000, -2_000), strict=True):
            end_us = max(begins_us) + 40 + chance.randrange(10)
            own.append(f"{begin_us + offset_us},allreduce_begin,{op}")
            own.append(f"{end_us + offset_us},allreduce_end,{op}")
        now_us += chance.randrange(5_000, 15_000)
    for rank, own in enumerate(rows):
        (folder("ranks") / f"rank{rank}.csv").write_text("\n".join(own) + "\n")


def ftrace():
    events = schedule(seed=1, rounds=100)
    cpus = [
        M.pages((ns + 30_000 * (cpu == 1), body) for own, ns, body in events if own == cpu)
        for cpu in range(CPUS)
    ]
    TraceDat([Instance(cpus, clock="local")]).write(EXAMPLES / "trace.dat")


if __name__ == "__main__":
    for make in (captures, hosts, ranks, ftrace):
        make()
