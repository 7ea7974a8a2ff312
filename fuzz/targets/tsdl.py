"""The TSDL parser, the reading of metadata packets, and the writing of what they accept."""

import re

from harness import write_metadata_again

from support.tsdl import EVERYTHING, event_with, packetized
from unwarp.formats.ctf.metadata.load import parse_metadata

WORDS = sorted(set(re.findall(rb"[a-z_.]{3,}|:=", EVERYTHING.encode())))


def seeds():
    small = event_with("u8 n; enum : u8 { a, b } k; variant <k> { u8 a[n]; string b; } v;")
    yield from (EVERYTHING.encode(), small.encode())
    for order, version in (("<", b"\1\x08"), (">", b"\1\x08"), ("<", b"")):
        yield packetized(small, order, version)


def run(data, folder):
    write_metadata_again(parse_metadata(data))
