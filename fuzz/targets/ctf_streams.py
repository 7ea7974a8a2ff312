"""The C decoder, through the CTF reader: packets, events, salvage and fields.

The first byte of an input picks the metadata, and the rest is a stream file.
"""

from functools import cache

from harness import read_fully

from support import ctf2, tsdl
from unwarp.formats.ctf.metadata.load import parse_metadata
from unwarp.formats.ctf.read.index import index_file
from unwarp.formats.ctf.read.stream import CtfStream
from unwarp.formats.ctf.read.trace import CtfTrace
from unwarp.model import Catalog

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


@cache
def _compiled(number):
    metadata = parse_metadata(_METADATA[number])
    return metadata, Catalog(metadata.event_classes)


def open_input(data, folder):
    """Return the input as a trace, without parsing and compiling its metadata each time."""
    metadata, catalog = _compiled(sum(data[:1]) % len(_METADATA))
    path = folder / "stream"
    path.write_bytes(data[1:] or b"\0")
    file = index_file(path, metadata, catalog)
    streams = [CtfStream.of_files("stream", [file], catalog, {})] if len(file.packets) else []
    return CtfTrace("input", folder, "ctf", streams, metadata=metadata, folders=[folder])


def run(data, folder):
    read_fully(open_input(data, folder))
