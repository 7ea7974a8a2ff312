"""A firmware's captures and rings: as they are, and with every checksum made to hold."""

import re
import shutil
import struct
import zlib

from harness import read_fully

import unwarp
from support.needs import ROOT
from unwarp.formats.ctf.tiny.capture import open_capture

WORDS = (b"\xc1\x1f\xfc\xc1uwp\1", b"uwd\1", b"uwr\1", b",string s;", b"\xff" * 8)


def seeds():
    return [path.read_bytes() for path in sorted(ROOT.glob("tests/record/frozen/tiny-1/*"))]


def sealed(data):
    data, digest = bytearray(data + bytes(64)), bytes(4)
    for at in [match.start() for match in re.finditer(WORDS[1], data)]:
        end = at + 20 + struct.unpack_from("<I", data, at + 8)[0]
        data[at + 4 : at + 8] = digest = struct.pack("<I", zlib.crc32(data[at + 8 : end]))
    for at in [match.start() for match in re.finditer(WORDS[0], data)]:
        data[at + 12 : at + 16] = digest
        events = zlib.crc32(data[at + 64 : at + struct.unpack_from("<I", data, at + 56)[0] // 8])
        struct.pack_into("<I", data, at + 8, zlib.crc32(data[at + 12 : at + 64], events))
    return data


def run(data, folder):
    for contents in (sealed(data), data + b"\0"):
        (path := folder / "capture").write_bytes(contents)
        for trace in (traces := open_capture(path)):
            read_fully(trace)
        if traces:
            shutil.rmtree(folder / "fixed", ignore_errors=True)
            unwarp.fix(path, output=folder / "fixed")
