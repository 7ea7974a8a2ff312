"""OTLP, Jaeger and Zipkin: reading, salvage, pairing calls, moving machines, and marking spans."""

import json
from random import Random

from harness import read_fully

import unwarp
from jobs.clocks import MS, SECOND, Clock
from jobs.fleet import Fleet, stamp
from jobs.formats.spans import WRITERS
from unwarp.formats.find import claimant, open_traces

WORDS = (b'"shared":true', b'"kind":2', b'"tags":null', b'"unwarp.shift_ns"', b'"ipv4":"-1"', b"e9")


def seeds():
    random = Random(1)
    spans = Fleet.drawn(random, "abc").requests(random, [0, SECOND])
    clocks = {"a": Clock(SECOND, 0), "b": Clock(1000, -65 * MS), "c": Clock(SECOND, 0, 90)}
    stamp(spans, clocks, 10**18)
    for text_of, _ in WRITERS.values():
        text = text_of(spans)
        yield (text if text.endswith("\n") else json.dumps(json.loads(text))).encode()


def run(data, folder):
    (path := folder / "spans").write_bytes(data)
    if not (entry := claimant(path)) or entry.name != "spans":
        return
    read_fully(*open_traces([path]))
    repair = unwarp.fix(path, output=folder / "copy", force=True)
    assert repair.after.events == repair.before.events
    unwarp.merge(path, output=folder / "merged", force=True)
