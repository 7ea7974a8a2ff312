"""MCAP: records, chunks, definitions, payloads, salvage, and rewriting."""

import tempfile
from pathlib import Path

from harness import read_fully

from support import bags
from unwarp.formats.base import Rewrite
from unwarp.formats.copies import write_copy
from unwarp.formats.find import open_traces
from unwarp.retiming.shifts import Offset
from unwarp.rules import match
from unwarp.rules.ties import ties_in

MAGIC = b"\x89MCAP0\r\n"
WORDS = (MAGIC, b"\4\0\0\0zstd", b"\3\0\0\0lz4", b"time stamp\n", b"[<=2] ", b"\n===\nMSG: ")


def seeds():
    times = bags.instants(1, 9)
    rows = bags.sensor("/heat", times + bags.SECOND, times, times - 5)
    rows += [bags.Row("/tf", t, bags.transforms((t, "a"), (0, "b"))) for t in times[:2]]
    rows += [bags.Row("/go", t, bags.service_event(n, t, 1)) for n, t in enumerate(times[:4])]

    def more(writer):
        writer.add_attachment(5, bags.T0, "name", "text/plain", b"data")
        writer.add_metadata("robot", {"name": "rover"})

    kinds = [{"compression": name} for name in ("NONE", "ZSTD", "LZ4")]
    with tempfile.TemporaryDirectory() as folder:
        for options in (*kinds, {"use_chunking": False}):
            yield bags.write(Path(folder) / "seed", rows, then=more, **options).read_bytes()


def run(data, folder):
    (folder / "bag").write_bytes(MAGIC + data[len(MAGIC) :])
    (trace,) = open_traces([folder / "bag"])
    read_fully(trace)
    match([trace], ties_in(trace.streams))
    write_copy(Rewrite(trace.retimed(Offset(1001)), lambda _: folder / "copy"))
    (copy,) = open_traces([folder / "copy"])
    assert (list(copy.findings), list(copy.contents.log_ns)) == (
        [],
        list(trace.contents.log_ns + 1001),
    )
