"""The C decoder through the CTF reader, then the sort and the CTF writer.

The first byte of an input picks the metadata, and the rest is a stream file.
"""

import shutil

from harness import read_fully

from support import ctf2, tsdl
from support.rewrite import decoded, events_of, rewrite
from unwarp.model import Request
from unwarp.readers.detect import open_traces
from unwarp.schema import Clock
from unwarp.writers.ctf.sorting import sorted_batches

_BIT_FIELDS = "integer { size = 3; } n; integer { size = 13; } a[n]; u8 m; struct { } none[m][m];"
_ALIGNED = "u8 n; integer { size = 64; align = 64; } a[n]; string s;"
_METADATA = (
    tsdl.EVERYTHING.encode(),
    ctf2.EVERYTHING,
    tsdl.event_with(_BIT_FIELDS).replace("= le", "= be").encode(),
    tsdl.event_with(_ALIGNED, "stream { event.header := struct { u32 timestamp; }; };").encode(),
)
WORDS = (b"\xc1\x1f\xfc\xc1", bytes(16), b"\xff" * 8)


def seeds():
    later = tsdl.everything_stream(range(2**29, 2**29 + 20), 1)
    yield b"\0" + tsdl.everything_stream() + later
    yield b"\1" + ctf2.EVERYTHING_STREAM * 3
    yield b"\2" + b"\x20\x01\x01" * 4
    yield b"\3" + b"\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0" + b"12345678text\0"


def run(data, folder):
    source, copy = folder / "source", folder / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    source.mkdir(exist_ok=True)
    (source / "metadata").write_bytes(_METADATA[sum(data[:1]) % len(_METADATA)])
    (source / "stream").write_bytes(data[1:])
    (trace,) = open_traces([source])
    read_fully(trace)
    before = [event for stream in trace.streams for event in decoded(stream.batches(Request()))]
    written = rewrite(trace, copy, lambda b: sorted_batches(b, folder), clock=Clock("new"))
    after = [event for events in events_of(written) for event in events]
    assert repr(after) == repr(sorted(before, key=lambda event: event[0]))
