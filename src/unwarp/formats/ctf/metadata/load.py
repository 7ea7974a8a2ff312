"""Read a CTF metadata file in any of its forms: TSDL or CTF 2, as text or in packets."""

import struct
from dataclasses import replace
from pathlib import Path

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.formats.ctf.metadata.content import Metadata
from unwarp.schema import ByteOrder

_MAGICS: dict[bytes, ByteOrder] = {b"\x57\x1d\xd1\x75": "little", b"\x75\xd1\x1d\x57": "big"}
_UTF8_MARK = b"\xef\xbb\xbf"
_SCHEMES = slice(32, 35)  # compression, encryption and checksum
_HEADER_BYTES_2011, _HEADER_BYTES_1_8, _HEADER_BYTES_2 = 35, 37, 44


def load_metadata(path: Path) -> Metadata:
    """Return what a metadata file says, fully resolved."""
    try:
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size, limits.METADATA_BYTES) + 1)
    except OSError as error:
        raise UnwarpError(path, f"cannot be read: {error.strerror}") from None
    return parse_metadata(data, str(path))


def parse_metadata(data: bytes, place: str = "metadata") -> Metadata:
    """Return what the bytes of a metadata file say. Messages call the file `place`."""
    if len(data) > limits.METADATA_BYTES:
        raise UnwarpError(
            place,
            f"the metadata is larger than {limits.METADATA_BYTES >> 20} MiB",
            "That is past unwarp's limit, and far past any real trace.",
        )
    dialect: list[str] = []
    malformed: list[str] = []
    packet_order = _MAGICS.get(data[:4])
    if packet_order:
        data = _join_packets(data, place, packet_order, malformed)
    text = _decode(data, dialect)
    start = text[:4096].lstrip(" \t\r\n")
    if not text or text.isspace():
        raise UnwarpError(
            place,
            "the metadata is empty",
            "Streams cannot be read without it. Copy it from another trace of the same program.",
        )
    if start.startswith(("\x1e", "{", "[")):
        from unwarp.formats.ctf.metadata.ctf2.read import read_ctf2

        metadata = read_ctf2(text, place)
    else:
        from unwarp.formats.ctf.metadata.tsdl.read import read_tsdl

        metadata = read_tsdl(text, place, packet_order)
        if not packet_order and not text.startswith("/* CTF 1.8"):
            dialect.append('the text does not start with "/* CTF 1.8"')
    return replace(metadata, dialect=(*dialect, *metadata.dialect), malformed=tuple(malformed))


def _decode(data: bytes, dialect: list[str]) -> str:
    """Return the text, also as an editor on Windows may have saved it."""
    encoding = "utf-8"
    if data.startswith((_UTF8_MARK, b"\xff\xfe", b"\xfe\xff")):
        encoding = "utf-8-sig" if data.startswith(_UTF8_MARK) else "utf-16"
        dialect.append("the text starts with a byte order mark")
    text = data.decode(encoding, "replace").rstrip("\0\x1a")
    return text if "\n" in text else text.replace("\r", "\n")


def _join_packets(data: bytes, place: str, order: ByteOrder, malformed: list[str]) -> bytes:
    """Return the packets' contents as one text: a packet may end in the middle of a token."""
    header_bytes = _header_bytes(data)
    if header_bytes == _HEADER_BYTES_2011:
        malformed.append("the metadata packets have the 35-byte header of 2011, without a version")
    sizes = struct.Struct("<II" if order == "little" else ">II")
    contents: list[bytes] = []
    offset, end = 0, len(data.rstrip(b"\0"))
    while offset < end:
        header = data[offset : offset + header_bytes]
        where = f"{place}, byte {offset:,}"
        if len(header) < header_bytes:
            if contents:
                break  # babeltrace2 also overlooks a few bytes after the last packet
            raise UnwarpError(where, "the file ends inside the header of its first packet")
        if header[:4] != data[:4]:
            raise UnwarpError(
                where, f"expected the magic of a metadata packet, but found {header[:4].hex(' ')}"
            )
        if header[4:20] != data[4:20]:
            raise UnwarpError(where, "this metadata packet has the UUID of another trace")
        if any(header[_SCHEMES]):
            raise UnwarpError(
                where, "this metadata packet is compressed, encrypted or checksummed, or damaged"
            )
        content_bits, packet_bits = sizes.unpack_from(header, 24)
        if (
            content_bits % 8
            or packet_bits % 8
            or not 8 * header_bytes <= content_bits <= packet_bits
        ):
            raise UnwarpError(
                where,
                f"a metadata packet of {packet_bits:,} bits cannot have a header of "
                f"{8 * header_bytes} bits and {content_bits:,} bits of content",
            )
        if offset + content_bits // 8 > len(data):
            malformed.append("the last metadata packet is cut short")
        contents.append(data[offset + header_bytes : offset + content_bits // 8])
        offset += packet_bits // 8
    return b"".join(contents)


def _header_bytes(data: bytes) -> int:
    """Tell the header's form from its version, in whose place the oldest form has text."""
    version = data[35:37]
    if version == b"\2\0":
        return _HEADER_BYTES_2
    return _HEADER_BYTES_1_8 if version < b"\t" else _HEADER_BYTES_2011
