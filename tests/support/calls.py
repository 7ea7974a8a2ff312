"""Hosts that call each other, with any clocks. Each event holds its true time."""

import struct
import uuid

import numpy as np

import unwarp

SECOND = 10**9
RULE = "send < receive by id"
_METADATA = """/* CTF 1.8 */
typealias integer { size = 64; align = 8; } := u64;
trace { major = 1; minor = 8; byte_order = le; };
clock { name = c; uuid = "%s"; freq = %d; };
typealias integer { size = 64; align = 8; map = clock.c.value; } := stamp;
stream { event.header := struct { stamp timestamp; u64 id; }; };
event { name = "send"; id = 0; fields := struct { u64 id; u64 truth; }; };
event { name = "receive"; id = 1; fields := struct { u64 id; u64 truth; }; };
event { name = "work"; id = 2; fields := struct { u64 id; u64 truth; }; };
"""


def calls(folder, clocks, hz=(), count=600, gap_ns=20_000_000, replies=True, lead_ns=0):
    """Write a trace for each clock, a function from true times to ticks. Each calls the next.

    A message takes 20 to 60 us. The hosts also work at random times, from `lead_ns` before.
    """
    rng, rows = np.random.default_rng(0), [[] for _ in clocks]
    begin_ns, ids = 100 * SECOND, np.arange(count)
    for at in range(len(clocks) - 1):
        sent = begin_ns + ids * gap_ns + rng.integers(0, gap_ns // 2, count)
        came, answered, back = sent + np.cumsum(rng.integers(20_000, 60_000, (3, count)), axis=0)
        ends = [(at, 0, 0, sent), (at + 1, 1, 0, came), (at + 1, 0, 1, answered), (at, 1, 1, back)]
        for host, kind, leg, true_ns in ends[: 4 if replies else 2]:
            rows[host].append([np.full(count, kind), ids + (2 * at + leg) * count, true_ns])
    paths = [folder / "abcdef"[at] for at in range(len(clocks))]
    for at, (path, clock) in enumerate(zip(paths, clocks, strict=True)):
        work_ns = rng.integers(begin_ns - lead_ns, begin_ns + count * gap_ns, 2000)
        events = np.hstack([*rows[at], [np.full(2000, 2), np.zeros(2000, int), work_ns]])
        events = events[:, np.argsort(events[2])]
        path.mkdir()
        identity = uuid.uuid5(uuid.NAMESPACE_OID, path.name)
        (path / "metadata").write_text(_METADATA % (identity, hz[at] if hz else SECOND))
        table = np.vstack([clock(events[2]), events]).T.tolist()
        (path / "stream").write_bytes(b"".join(struct.pack("<4Q", *row) for row in table))
    return paths


def judged(folder):
    """Return how many true times are outside their bounds, the signed errors, and the widths."""
    names = "truth", "earliest_ns", "time_ns", "latest_ns"
    true, earliest, time, latest = np.hstack(
        [
            [
                table[name].fill_null(open_ns).to_numpy().astype(np.int64)
                for name, open_ns in columns
            ]
            for table in unwarp.open(folder).tables().values()
            for columns in [zip(names, (0, 0, 0, 2**62), strict=True)]
        ]
    )
    return int(((true < earliest) | (true > latest)).sum()), time - true, latest - earliest
