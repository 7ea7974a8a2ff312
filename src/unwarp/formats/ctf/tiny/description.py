"""Find a firmware's description of its events and counter, and turn it into CTF metadata."""

import re
import struct
import zlib
from mmap import mmap
from typing import NamedTuple

from unwarp.errors import UnwarpError
from unwarp.formats.ctf.tiny.diagnoses import FIRMWARE_KEY, LATE_READS_KEY

VERSION = 1
TAG = b"uwd\1"

_HEAD = struct.Struct("<4sIIII")
_CHECKED_FROM = 8
_LONGEST_TEXT = 65_000
_MOST_EVENTS = 255
_NAME = r"[\w$]+"
_EVENT = re.compile(rf"({_NAME})((?:,(?:[ui](?:8|16|32|64)|f32|f64|string) {_NAME})*)")

# The context's alignment skips our own fields of the header, of which readers would warn.
_PROLOGUE = """\
typealias floating_point { exp_dig = 8; mant_dig = 24; align = 8; } := f32;
typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := f64;
typealias integer { size = 24; align = 8; map = clock.counter.value; } := time24;
typealias integer { size = 64; align = 8; map = clock.counter.value; } := time64;

trace {
    major = 1;
    minor = 8;
    byte_order = le;
    packet.header := struct { u32 magic; };
};

stream {
    packet.context := struct {
        time64 timestamp_begin;
        time64 timestamp_end;
        u32 packet_seq_num;
        u32 events_discarded;
        u32 content_size;
        u32 packet_size;
    } align(256);
    event.header := struct {
        enum : u8 { compact = 0 ... 254, extended = 255 } id;
        variant <id> {
            struct { time24 timestamp; } compact;
            struct { u8 id; time64 timestamp; } extended;
        } v;
    };
};
"""


class Description(NamedTuple):
    digest: int
    hz: int
    bits: int
    stored: bytes  # all of it, as the firmware sends it


def description_at(data: mmap, offset: int) -> Description | None:
    """Return the description that starts here, if it is whole."""
    if len(head := data[offset : offset + _HEAD.size]) < _HEAD.size:
        return None
    tag, digest, size, hz, bits = _HEAD.unpack(head)
    if tag != TAG or size > _LONGEST_TEXT or not hz or not 8 <= bits <= 64:
        return None
    stored = data[offset : offset + _HEAD.size + size]
    is_whole = zlib.crc32(stored[_CHECKED_FROM:]) == digest
    return Description(digest, hz, bits, stored) if is_whole else None


def metadata_text(description: Description, identity: str, late_reads: int, place: str) -> str:
    """Return the TSDL that describes the packets as they are."""
    late = f" {LATE_READS_KEY} = {late_reads};" if late_reads else ""
    lines = [
        "/* CTF 1.8 */",
        f'env {{ tracer_name = "unwarp"; {FIRMWARE_KEY} = {VERSION};{late} }};',
        f'clock {{ name = counter; uuid = "{identity}"; freq = {description.hz}; }};',
        *(
            f"typealias integer {{ size = {bits}; align = 8; signed = {signed}; }} := {kind}{bits};"
            for kind, signed in (("u", "false"), ("i", "true"))
            for bits in (8, 16, 32, 64)
        ),
        _PROLOGUE,
    ]
    *events, rest = description.stored[_HEAD.size :].decode(errors="replace").split(";")
    for number, text in enumerate([*events, rest] if rest else events):
        if not (event := _EVENT.fullmatch(text)) or number >= _MOST_EVENTS:
            cause = f"the firmware describes its event {number} as {text[:80]!r}"
            raise UnwarpError(place, cause, "Set `events` to UNWARP_TINY_DESCRIBE of your list.")
        # Readers drop one leading underscore, so any ASCII name is safe behind one.
        fields = (re.sub(r"[^\w ]", "_", each, flags=re.A) for each in event[2].split(",")[1:])
        members = "".join(f" {each.replace(' ', ' _')};" for each in fields)
        payload = f" fields := struct {{{members} }};" if members else ""
        lines.append(f'event {{ name = "{event[1]}"; id = {number};{payload} }};')
    return "\n".join([*lines, ""])
