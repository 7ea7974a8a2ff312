"""A host and a device that are written while they are followed, with nothing from unwarp.

The host is a CTF stream of `submit`, `complete` and `sample` events. Times count from 1970.
"""

import struct

import numpy as np

from support import ctf

HZ, SECOND, OFFSET_S = 125_000_000, 10**9, 1_700_000_000
OFFSET_NS = OFFSET_S * SECOND
SAMPLES = "sample(ticks,before_ns,after_ns)"
RULE = "submit < start < complete by id"
_CLASSES = (
    ("submit", "uint64_t id; uint64_t a; uint64_t b;"),
    ("complete", "uint64_t id; uint64_t a; uint64_t b;"),
    ("sample", "uint64_t ticks; uint64_t before_ns; uint64_t after_ns;"),
)
_EVENT = np.dtype([("kind", "u1"), ("time", "<u8"), ("fields", "<u8", 3)])


def append(path, data):
    with path.open("ab") as file:
        file.write(data if isinstance(data, bytes) else data.encode())


class Bench:
    """Each request is submitted, starts on the device 3 us later, and completes 3 us after that."""

    def __init__(self, folder, bits=64):
        self.trace, self.log, self.bits = folder / "host", folder / "fpga.csv", bits
        ctf.Trace(self.trace, clock=f"offset_s = {OFFSET_S}; absolute = true;", classes=_CLASSES)
        self.now_ns, self.zero_ns, self.requests, self._packets = 500 * SECOND, 0, 0, 0
        self.truth = []  # of each request's start
        self.log.write_text("ticks,event,id,seen_ns\n")

    def ticks(self, times_ns):
        """Its crystal is 40 ppm fast, and wanders by 1 ppm."""
        elapsed = (np.asarray(times_ns) - self.zero_ns).astype(float)
        gained = 40e-6 * elapsed + 1e-6 * 5e9 * np.sin(elapsed / 5e9)
        return ((elapsed + gained) // 8).astype(np.uint64) & np.uint64(2**self.bits - 1)

    def reset(self):
        self.zero_ns = self.now_ns

    def next(self, seconds=0.1, requests=5, samples=1):
        """Return a packet for the next stretch of time, and the rows of the device."""
        begin, span = self.now_ns, round(seconds * SECOND)
        starts = begin + 20_000 + np.arange(requests) * (span - 40_000) // max(requests, 1)
        reads = begin + 5_000 + np.arange(samples) * span // max(samples, 1)
        ids = self.requests + np.arange(requests)
        events = np.zeros(2 * requests + samples, _EVENT)
        events["kind"] = np.repeat([0, 1, 2], [requests, requests, samples])
        events["time"] = np.concatenate([starts - 3_000, starts + 3_000, reads + 600])
        events["fields"][:, 0] = np.concatenate([ids, ids, self.ticks(reads).astype(np.int64)])
        events["fields"][2 * requests :, 1:] = np.column_stack([reads - 400, reads + 500])
        body = events[np.argsort(events["time"], kind="stable")].tobytes()
        bits = 8 * (ctf.PREAMBLE_BYTES + len(body))
        values = 0xC1FC1FC1, 0, begin, begin + span, bits, bits, self._packets, 0, 0
        self.now_ns, self.requests = begin + span, self.requests + requests
        self._packets += 1
        self.truth += (starts + OFFSET_NS).tolist()
        columns = self.ticks(starts).tolist(), ids.tolist(), (starts + 2_000).tolist()
        rows = "".join(f"{t},start,{i},{seen}\n" for t, i, seen in zip(*columns, strict=True))
        return struct.pack("<IQ6QI", *values) + body, rows

    def write(self, packet=b"", rows=""):
        append(self.trace / "chan_0", packet)
        append(self.log, rows)

    def run(self, live, steps, seconds=0.1, **more):
        for _ in range(steps):
            self.write(*self.next(seconds, **more))
            live.step(seconds)

    def score(self, lines):
        """Require each start once and within its bounds. Return their errors and their widths."""
        starts = sorted((x for x in lines if x["name"] == "start"), key=lambda x: x["fields"]["id"])
        assert [line["fields"]["id"] for line in starts] == list(range(len(self.truth)))
        errors, widths = [], []
        for line, true_ns in zip(starts, self.truth, strict=True):
            earliest_ns, latest_ns = line["earliest_ns"] or -(2**63), line["latest_ns"] or 2**63
            assert earliest_ns <= true_ns <= latest_ns, line
            assert earliest_ns <= line["time_ns"] <= latest_ns, line
            errors.append(abs(line["time_ns"] - true_ns))
            widths.append(latest_ns - earliest_ns)
        return np.array(errors, float), np.array(widths, float)
