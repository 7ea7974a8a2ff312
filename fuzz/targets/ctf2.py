"""The CTF 2 parser, and the writing of what it accepts."""

import re

from harness import write_metadata_again

from support.ctf2 import EVERYTHING, at, event_with, field, fixed, structure, variant
from support.tsdl import packetized
from unwarp.formats.ctf.metadata.load import parse_metadata

WORDS = [
    *sorted(set(re.findall(rb'"[a-z-]+"', EVERYTHING))),
    b"null",
    b"[]",
    b"{}",
    b"true",
    b"1e9",
]


def seeds():
    small = event_with(structure(a=fixed()))
    maybe = field("optional", selector_field_location=at("on"), field_class=fixed())
    choice = variant(at(None, "kind"), a=([[0, 1]], fixed()), b=([[2, 9]], maybe))
    lowered = event_with(structure(kind=fixed(), s=structure(on=fixed("boolean"), v=choice)))
    return EVERYTHING, lowered, small, packetized(small.decode(), ">", b"\2\0")


def run(data, folder):
    write_metadata_again(parse_metadata(data))
