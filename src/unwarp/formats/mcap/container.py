"""Walk a file's records, past any damage.

The makers' library decodes and encodes each record. Its readers stop at the first fault and do
not say where a message lies, so the walk from record to record is our own.
"""

import mmap
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any, NamedTuple

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode

from mcap import records
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Findings, Place, Remedy, Verdict

MAGIC = b"\x89MCAP0\r\n"
FRAME = struct.Struct("<BQ")  # an opcode, and the length of what follows
MESSAGE = struct.Struct("<HIQQ")  # channel, sequence, log time, publish time
LARGEST_CHUNK = 1 << 31
_KEPT_BYTES = 8 << 20  # of the file, in this process's memory
_CHUNK = struct.Struct("<QQQII")  # its span of time, size, checksum, and the length of a name
_FOOTER_BYTES = FRAME.size + 20 + len(MAGIC)
_FIRST_PRIVATE, _LATEST_NS, _STEP_BYTES, _CHAIN = 0x80, 1 << 62, 1 << 16, 3
_ONWARD = re.compile(rb"[\x03-\x06\x09\x0c\x0f](?=.{4}\0{4})", re.DOTALL)
_KINDS: dict[int, Any] = {
    Opcode.HEADER: records.Header,
    Opcode.SCHEMA: records.Schema,
    Opcode.CHANNEL: records.Channel,
    Opcode.ATTACHMENT: records.Attachment,
    Opcode.METADATA: records.Metadata,
    Opcode.DATA_END: records.DataEnd,
}

_CUT = Diagnosis(
    "truncated/bag",
    Verdict.FAULT,
    "The bag is cut short.",
    "It has no footer: its recorder was killed, or a copy was interrupted.",
    "All whole messages were read. `unwarp fix` writes them with an index, so that players can "
    "seek.",
    (Remedy.FIX,),
)
_GARBLED = Diagnosis(
    "corrupt/bag-record",
    Verdict.FAULT,
    "Some bytes of the bag are no records.",
    "A record's length or contents are impossible, or a chunk cannot be unpacked to its end.",
    "Reading went on at the next sound record. `unwarp fix` writes a copy without the damage.",
    (Remedy.FIX,),
)
_CHECKSUM = Diagnosis(
    "corrupt/bag-checksum",
    Verdict.FAULT,
    "A part of the bag fails its checksum.",
    "At least one of its bytes has changed since it was recorded, and nothing says which.",
    "A chunk's whole messages are kept if their times lie in its span, but any may be wrong. "
    "Copy the file again if the original still exists.",
    outlasts_fix=True,
)

Data = bytes | mmap.mmap
#: An opcode, and where the record's contents begin and end.
Span = tuple[int, int, int]


class Block(NamedTuple):
    """A chunk's sound records, or one record that lies in no chunk."""

    offset: int
    data: bytes
    spans: list[Span]
    chunk: records.Chunk | None = None
    is_sound: bool = True


def parsed(data: Data, span: Span) -> Any:
    """Return a record as the library has it. Raise ValueError if it is garbled."""
    opcode, begin, end = span
    try:
        return _KINDS[opcode].read(ReadDataStream(BytesIO(data[begin:end])))
    except (McapError, struct.error, OverflowError) as error:
        raise ValueError from error


def _span(data: Data, at: int) -> Span | None:
    """Return the record that starts here, if it is whole and makes sense."""
    if at + FRAME.size > len(data):
        return None
    opcode, length = FRAME.unpack_from(data, at)
    span = _, begin, end = opcode, at + FRAME.size, at + FRAME.size + length
    if end > len(data) or not opcode or Opcode.DATA_END < opcode < _FIRST_PRIVATE:
        return None
    if opcode == Opcode.MESSAGE:
        is_sound = length >= MESSAGE.size and MESSAGE.unpack_from(data, begin)[2] < _LATEST_NS
        return span if is_sound else None
    if opcode == Opcode.CHUNK:
        return span if _chunk_end(data, begin) == end else None
    try:
        return span if opcode not in _KINDS or parsed(data, span) else None
    except ValueError:
        return None


def _chunk_end(data: Data, begin: int) -> int | None:
    with suppress(struct.error):
        at = begin + _CHUNK.size + _CHUNK.unpack_from(data, begin)[-1]
        return int(at + 8 + struct.unpack_from("<Q", data, at)[0])
    return None


def _onward(data: Data, after: int) -> int:
    """Return where several records follow one another again, or else the end."""
    for found in _ONWARD.finditer(data, after + 1):
        at, count = found.start(), 0
        while count < _CHAIN and (span := _span(data, at)):
            at, count = span[2], count + (_CHAIN if span[0] == Opcode.CHUNK else 1)
        if count >= _CHAIN or (count and at == len(data)):
            return int(found.start())
    return len(data)


def _unpacked(chunk: records.Chunk, place: str) -> bytes:
    """Return as much of a chunk as its bytes give."""
    if not chunk.compression:
        return chunk.data
    reader: Any
    if chunk.compression == "zstd":
        reader = zstandard.ZstdDecompressor().stream_reader(chunk.data, read_across_frames=True)
    elif chunk.compression == "lz4":
        reader = lz4.frame.LZ4FrameFile(BytesIO(chunk.data))
    else:
        return b""
    parts, size = [], 0
    with suppress(zstandard.ZstdError, RuntimeError, EOFError):
        while size < chunk.uncompressed_size and (part := reader.read1(_STEP_BYTES)):
            parts.append(part)
            if (size := size + len(part)) > LARGEST_CHUNK:
                raise UnwarpError(place, f"the chunk unpacks to over {LARGEST_CHUNK >> 30} GiB")
    return b"".join(parts)


def _chunk(data: Data, at: int, end: int, file: str, findings: Findings) -> Block:
    first_ns, last_ns, size, crc, letters = _CHUNK.unpack_from(data, at + FRAME.size)
    begin = at + FRAME.size + _CHUNK.size
    compression = data[begin : begin + min(letters, 64)].decode(errors="replace")
    chunk = records.Chunk(
        compression, data[begin + letters + 8 : end], last_ns, first_ns, crc, size
    )
    plain, spans, position = _unpacked(chunk, f"{file}, byte {at}"), [], 0
    is_whole = len(plain) == size
    is_changed = is_whole and bool(crc) and zlib.crc32(plain) != crc
    while position < len(plain):
        span = _span(plain, position)
        position = span[2] if span else _onward(plain, position)
        if span and span[0] == Opcode.MESSAGE and (is_changed or not is_whole):
            span = span if first_ns <= MESSAGE.unpack_from(plain, span[1])[2] <= last_ns else None
        spans += [span] if span else []
    is_sound = is_whole and not is_changed and sum(FRAME.size + e - b for _, b, e in spans) == size
    if not is_sound and end <= len(data):
        kept = sum(span[0] == Opcode.MESSAGE for span in spans)
        detail = f"{kept:,} messages of this {compression or 'plain'} chunk were kept."
        place = Place(file, at, None, first_ns if first_ns < _LATEST_NS else None, detail)
        findings.add((_CHECKSUM if is_changed else _GARBLED).at(place))
    return Block(at, plain, spans, chunk, is_sound)


def blocks(data: mmap.mmap, file: str, findings: Findings, at: int = len(MAGIC)) -> Iterator[Block]:
    """Yield the records up to the footer, those of the summary included."""
    has_footer = data[-len(MAGIC) :] == MAGIC and len(data) > _FOOTER_BYTES
    kept_from = at
    while at < len(data):
        if at - kept_from > _KEPT_BYTES:
            data.madvise(mmap.MADV_DONTNEED)
            kept_from = at
        if span := _span(data, at):
            opcode, _, end = span
            if opcode == Opcode.FOOTER and data[end : end + len(MAGIC)] == MAGIC:
                if extra := len(data) - end - len(MAGIC):
                    detail = f"{extra:,} bytes follow the footer, and were not read."
                    findings.add(_GARBLED.at(Place(file, end + len(MAGIC), detail=detail)))
                return
            if opcode == Opcode.CHUNK:
                yield _chunk(data, at, end, file, findings)
            else:
                yield Block(at, data[at:end], [(opcode, FRAME.size, end - at)])
            at = end
            continue
        end = _chunk_end(data, at + FRAME.size) or 0 if data[at] == Opcode.CHUNK else 0
        if end > len(data) and end == at + FRAME.size + FRAME.unpack_from(data, at)[1]:
            yield _chunk(data, at, end, file, findings)
            break
        onward = _onward(data, at)
        if onward == len(data) and not has_footer:
            break
        findings.add(_GARBLED.at(Place(file, at, detail=f"{onward - at:,} bytes were skipped.")))
        at = onward
    if not has_footer:
        detail = f"It ends {len(data) - at:,} bytes into this record." * (at < len(data))
        findings.add(_CUT.at(Place(file, at, detail=detail)))


def check_sum(data: mmap.mmap, block: Block, file: str, findings: Findings) -> None:
    """Test the checksum of all that precedes the end of the data, if the writer made one."""
    if stated := parsed(block.data, block.spans[0]).data_section_crc:
        crc = 0
        for at in range(0, block.offset, _KEPT_BYTES):
            crc = zlib.crc32(data[at : min(at + _KEPT_BYTES, block.offset)], crc)
            data.madvise(mmap.MADV_DONTNEED)
        if crc != stated:
            detail = "This checksum covers all before it. Every message was kept."
            findings.add(_CHECKSUM.at(Place(file, block.offset, detail=detail)))


def summary(data: mmap.mmap) -> Iterator[Block]:
    """Yield the summary's records, which repeat the channels that a damaged chunk may have held."""
    if data[-len(MAGIC) :] == MAGIC and len(data) > _FOOTER_BYTES:
        (start,) = struct.unpack_from("<Q", data, len(data) - _FOOTER_BYTES + FRAME.size)
        yield from blocks(data, "", Findings(), start) if start else ()
