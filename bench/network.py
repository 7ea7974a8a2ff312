"""Errors, widths, time and memory of merging networks: network.py [SCENARIO...] [--seeds 1-3].

Hosts with wandering clocks exchange messages, and each direction of a link has a least latency of
its own. The *floor* is the 99th percentile error of least squares on those true latencies, which
no link can show. The *trip* is the median over the hosts of the quickest way from the reference
and back. It exits with 1 if a true time is outside its bounds, or a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import unwarp

RULE = "send < receive by id"
ZERO_NS = 1_750_000_000 * 10**9
RECORD = np.dtype([("kind", "u1"), ("stamp", "<u8"), ("id", "<u4"), ("true_ns", "<u8")])
METADATA = """/* CTF 1.8 */
trace { major = 1; minor = 8; byte_order = le; };
clock { name = monotonic; uuid = "00000000-0000-4000-8000-%012d"; freq = 1000000000;
    offset = %d; };
typealias integer { size = 32; align = 8; } := word;
typealias integer { size = 64; align = 8; } := wide;
stream { event.header := struct {
    integer { size = 8; } id;
    integer { size = 64; align = 8; map = clock.monotonic.value; } timestamp;
}; };
event { id = 0; name = "send"; fields := struct { word id; wide true_ns; }; };
event { id = 1; name = "receive"; fields := struct { word id; wide true_ns; }; };
"""


class Scenario(NamedTuple):
    routes: list[tuple[int, int]]
    seconds: float
    messages: int  # on each route
    slews: int = 0  # of each clock but the first


def mesh(hosts):
    return [(one, other) for one in range(hosts) for other in range(hosts) if one != other]


def ring(hosts):
    return [(host, (host + 1) % hosts) for host in range(hosts)]


def torus(side):
    steps = (0, 1), (1, 0), (0, -1), (-1, 0)
    cells = [
        (row, column, *step) for row in range(side) for column in range(side) for step in steps
    ]
    return [(r * side + c, (r + down) % side * side + (c + on) % side) for r, c, down, on in cells]


def chain(hosts):
    return [(one, other) for one, other in mesh(hosts) if abs(one - other) == 1]


SCENARIOS = {
    "mesh": Scenario(mesh(12), 120, 2400),
    "ring": Scenario(ring(6), 120, 2400),
    "slewed": Scenario(chain(4), 600, 60, slews=6),
    "fleet": Scenario(torus(16), 60, 600),
}


def _clock(rng, seconds, slews):
    """Return a function from true time to stamps: a rate, a slow swing, and slews of 500 ppm."""
    zero_ns, rate = rng.uniform(1e9, 5e9), 1 + rng.uniform(-25e-6, 25e-6)
    swing, period_ns, phase = rng.uniform(0, 1e-6), rng.uniform(40e9, 120e9), rng.uniform(0, 7)
    starts_ns, lengths_ns = rng.uniform(0, seconds * 1e9, slews), rng.uniform(2e8, 15e8, slews)
    paces = rng.choice([-500e-6, 500e-6], slews)

    def stamps(true_ns):
        slewed_ns = (true_ns[:, None] - starts_ns).clip(0, lengths_ns) @ paces
        swung_ns = swing * period_ns * np.cos(true_ns / period_ns + phase)
        return (zero_ns + rate * true_ns + swung_ns + slewed_ns).astype(np.int64)

    return stamps


def write(folder, scenario, seed, wrong_ns=None):
    """Write a trace for each host, and return them with each route's least latency.

    `wrong_ns` is added to the latencies of some routes, and may make them negative.
    """
    rng, count = np.random.default_rng(seed), scenario.messages
    hosts = range(np.max(scenario.routes) + 1)
    clocks = [_clock(rng, scenario.seconds, scenario.slews if host else 0) for host in hosts]
    floors_ns, records = rng.uniform(10e3, 50e3, len(scenario.routes)), [[] for _ in hosts]
    for number, route in enumerate(scenario.routes):
        left_ns = rng.uniform(0, scenario.seconds * 1e9, count)
        waits_ns = rng.exponential(8e3, count) + rng.exponential(5e5, count) * rng.binomial(
            1, 0.1, count
        )
        came_ns = left_ns + floors_ns[number] + waits_ns + (wrong_ns or {}).get(route, 0)
        ids = number * count + np.arange(count)
        for kind, (host, at_ns) in enumerate(zip(route, (left_ns, came_ns), strict=True)):
            columns = np.full(count, kind), clocks[host](at_ns), ids, ZERO_NS + clocks[0](at_ns)
            records[host].append(np.rec.fromarrays(columns, RECORD))
    paths = [folder / f"host{host:03}" for host in hosts]
    for host, path in enumerate(paths):
        path.mkdir(parents=True)
        (path / "metadata").write_text(METADATA % (host, ZERO_NS))
        own = np.concatenate(records[host])
        own[np.argsort(own["stamp"])].tofile(path / "events")
    return paths, floors_ns


def limits_of(scenario, floors_ns):
    """Return the floor and the trip."""
    senders, receivers = np.array(scenario.routes).T
    identity = np.eye(senders.max() + 1)
    errors_ns = np.linalg.lstsq((identity[receivers] - identity[senders])[:, 1:], floors_ns)[0]
    ways_ns = np.where(identity, 0, np.inf)
    ways_ns[senders, receivers] = floors_ns
    for host in range(len(identity)):
        ways_ns = np.minimum(ways_ns, ways_ns[:, [host]] + ways_ns[host])
    floor_ns = np.quantile(abs(errors_ns), 0.99, method="inverted_cdf")
    return floor_ns, np.quantile((ways_ns[0] + ways_ns[:, 0])[1:], 0.5, method="higher")


def offsets_ns(trace):
    """Return each event's earliest, estimated and latest time, less its true one."""
    parts = []
    for table in unwarp.open(trace).tables().values():
        sides = ("earliest_ns", 0), ("time_ns", 0), ("latest_ns", 2**62)
        columns = [table[name].cast("int64").fill_null(far).to_numpy() for name, far in sides]
        parts.append(np.array(columns) - table["true_ns"].to_numpy().astype(np.int64))
    return np.hstack(parts)


def score(merged):
    """Return the 99th percentile error, the median width, and how many true times are outside."""
    early, error, late = np.hstack(list(map(offsets_ns, sorted(merged.glob("host*"))[1:])))
    outside = int(((early > 0) | (late < 0)).sum())
    return np.quantile(abs(error), 0.99), np.median(late.astype(float) - early), outside


def measure(name, seed, flags):
    """Print one row, and return whether it meets the targets."""
    with tempfile.TemporaryDirectory() as folder:
        paths, floors_ns = write(Path(folder), SCENARIOS[name], seed)
        merged, started = Path(folder, "merged"), time.perf_counter()
        command = [sys.executable, "-m", "unwarp", "merge", *paths, "--match", RULE, "-o", merged]
        _, status, usage = os.wait4(
            subprocess.Popen(command + flags, stdout=subprocess.DEVNULL).pid, 0
        )
        seconds, (error_ns, width_ns, outside) = time.perf_counter() - started, score(merged)
    floor_ns, trip_ns = limits_of(SCENARIOS[name], floors_ns)
    cells = [f"{ns / 1000:,.1f}" for ns in (error_ns, floor_ns, width_ns, trip_ns)]
    cells += [outside, os.waitstatus_to_exitcode(status), f"{seconds:.1f}"]
    cells += [f"{usage.ru_utime + usage.ru_stime:.1f}", usage.ru_maxrss // 1024]
    print("|", " | ".join(map(str, [name, seed, *cells])), "|", flush=True)
    is_narrow = "--no-daemon" not in flags or width_ns <= 1.25 * trip_ns
    most_ns = 600_000 if SCENARIOS[name].slews else 1.5 * floor_ns
    return error_ns <= most_ns and is_narrow and not (outside or status)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to merge.")
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS, help=", ".join(SCENARIOS))
    parser.add_argument("--seeds", default="1")
    given, flags = parser.parse_known_args()
    first, _, last = given.seeds.partition("-")
    print(
        "| Scenario | Seed | 99th, µs | Floor | Width | Trip | Outside | Exit | s | CPU s | MiB |"
    )
    seeds = range(int(first), int(last or first) + 1)
    sys.exit(not all([measure(name, seed, flags) for name in given.scenarios for seed in seeds]))  # noqa: C419
