"""Chrome's JSON, and with it the JSON scanner: salvage, slices, collectives and rewriting."""

import json
from random import Random

from harness import read_fully

import unwarp
from support import profiles
from unwarp.formats.base import Rewrite
from unwarp.formats.copies import write_copy
from unwarp.formats.find import claimant, open_traces
from unwarp.retiming.shifts import Offset
from unwarp.rules import match

WORDS = (b'"ph":"E"', b'"dur":', b'"id2":', b"\\ud83d", b"\n{", b"}]", b"e18", b"gloo:barrier")


def seeds():
    calls = profiles.Call(), profiles.Call("broadcast")
    (records,) = profiles.training(Random(1), 1, 1, calls, kernels=0)
    for generation in profiles.GENERATIONS:
        start, lines, end = profiles.lines_of(records, profiles.clock(), generation, 0, 2, "a")
        yield "".join([start, *lines, end]).encode()
    events = [
        {"ph": ph, "name": "é\n", "ts": at / 8, "pid": 1, "tid": "t", "id": 5, "args": {"a": [{}]}}
        for at, ph in enumerate("BbXsnetfCEiM")
    ]
    yield json.dumps(events, indent=1).encode()[:-1]


def run(data, folder):
    (path := folder / "profile").write_bytes(data)
    if not (entry := claimant(path)) or entry.name != "chrome":
        return
    (trace,) = open_traces([path])
    read_fully(trace)
    match([trace], [tie for stream in trace.streams[:1] for tie in stream.named_ties])
    unwarp.export(path, to="perfetto", output=folder / "exported", force=True)
    write_copy(Rewrite(trace.retimed(Offset(1000)), lambda _: folder / "copy"))
    if trace.streams and claimant(folder / "copy") == entry:
        (copy,) = open_traces([folder / "copy"])
        assert not copy.profile.holes
