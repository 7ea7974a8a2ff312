"""Copy a bag with new times. Records keep their order and their chunks; indexes are made afresh."""

import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame
import numpy as np
import zstandard
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode

from mcap import records
from unwarp.errors import UnwarpError
from unwarp.finding import Findings
from unwarp.formats.mcap.container import FRAME, MAGIC, MESSAGE, Block, blocks, parsed
from unwarp.formats.mcap.contents import Contents, messages_in
from unwarp.formats.mcap.payloads import order_of
from unwarp.model import Ints
from unwarp.time import SECOND, format_seconds
from unwarp.unpack import mapped
from unwarp.values import frozen

_PACKERS: dict[str, Callable[[bytes], bytes]] = {
    "": bytes,
    "zstd": zstandard.compress,
    "lz4": lz4.frame.compress,
}
_DERIVED = {
    *(Opcode.FOOTER, Opcode.MESSAGE_INDEX, Opcode.CHUNK_INDEX, Opcode.ATTACHMENT_INDEX),
    *(Opcode.STATISTICS, Opcode.METADATA_INDEX, Opcode.SUMMARY_OFFSET),
}


@frozen
class NewTimes:
    log_ns: Ints  # for each message
    publish_ns: Ints
    stamps: Ints  # rows of a message's position, a place in its payload, and a time; by position
    on_recorder: Callable[[Ints], Ints]  # gives any reading of the recorder's clock its new time


def _encoded(each: Iterable[Any]) -> bytes:
    builder = RecordBuilder()
    for record in each:
        record.write(builder)
    return bytes(builder.end())  # type: ignore[no-untyped-call]


class _Writer:
    def __init__(self, file: BinaryIO, contents: Contents, new: NewTimes) -> None:
        self._file, self._contents, self._new, self._crc, self._done = file, contents, new, 0, 0
        self._indexes = defaultdict[int, list[Any]](list)

    def put(self, data: bytes) -> None:
        self._file.write(data)
        self._crc = zlib.crc32(data, self._crc)

    def declare(self) -> None:
        """State every schema and channel at once, since some may have been in what is lost."""
        self.put(_encoded(record for _, own in self._declared() for record in own))

    def _declared(self) -> list[tuple[int, list[Any]]]:
        schemas, topics = self._contents.schemas, self._contents.topics.values()
        channels = [
            each.channel
            if each.channel.schema_id in schemas
            else replace(each.channel, schema_id=0)
            for each in topics
        ]
        return [(Opcode.SCHEMA, list(schemas.values())), (Opcode.CHANNEL, channels)]

    def _retimed(self, block: Block) -> tuple[bytes, dict[int, list[tuple[int, int]]]]:
        """Return a block's sound records with their new times, and each channel's index."""
        new, first, data = self._new, self._done, bytearray(block.data)
        begins = [begin for begin, _ in messages_in(block)]
        self._done += len(begins)
        log_ns, publish_ns = (
            own[first : self._done].tolist() for own in (new.log_ns, new.publish_ns)
        )
        for begin, *times in zip(begins, log_ns, publish_ns, strict=True):
            struct.pack_into("<Q", data, begin + 6, times[0])
            if times[1]:
                struct.pack_into("<Q", data, begin + 14, times[1])
        rows = slice(*new.stamps[:, 0].searchsorted([first, self._done]))
        for message, at, time_ns in new.stamps[rows].tolist():
            payload = begins[message - first] + MESSAGE.size
            channel = self._contents.topics[self._contents.channels[message]].channel
            order = order_of(memoryview(block.data)[payload:], channel.message_encoding)
            struct.pack_into(f"{order}iI", data, payload + at, *divmod(time_ns, SECOND))
        indexes, parts, size = defaultdict(list), [], 0
        for opcode, begin, end in block.spans:
            if opcode == Opcode.MESSAGE:
                channel, _, time_ns, _ = MESSAGE.unpack_from(data, begin)
                indexes[channel].append((time_ns, size))
            parts.append(data[begin - FRAME.size : end])
            size += len(parts[-1])
        return b"".join(parts), indexes

    def chunk(self, block: Block, old: records.Chunk) -> None:
        (plain, indexes), start = self._retimed(block), self._file.tell()
        if not plain:
            return
        times = [time_ns for own in indexes.values() for time_ns, _ in own] or [0]
        is_same = block.is_sound and plain == block.data
        packed = old.data if is_same else _PACKERS[old.compression](plain)
        span, crc = (max(times), min(times)), old.uncompressed_crc and zlib.crc32(plain)
        self.put(_encoded([records.Chunk(old.compression, packed, *span, crc, len(plain))]))
        end, offsets = self._file.tell(), {}
        for channel, own in indexes.items():
            offsets[channel] = self._file.tell()
            self.put(_encoded([records.MessageIndex(channel, own)]))
        index = records.ChunkIndex(
            *(end - start, start, old.compression, len(packed), max(times)),
            *(self._file.tell() - end, offsets, min(times), len(plain)),
        )
        self._indexes[Opcode.CHUNK_INDEX].append(index)

    def record(self, block: Block) -> None:
        (opcode, *_), start, data = block.spans[0], self._file.tell(), block.data
        if opcode == Opcode.MESSAGE:
            data = self._retimed(block)[0]
        elif opcode == Opcode.METADATA:
            index = records.MetadataIndex(start, len(data), parsed(data, block.spans[0]).name)
            self._indexes[Opcode.METADATA_INDEX].append(index)
        elif opcode == Opcode.ATTACHMENT:
            old = parsed(data, block.spans[0])
            log_ns = old.log_time
            if 0 < log_ns < 1 << 62:
                log_ns = max(int(self._new.on_recorder(np.array([log_ns]))[0]), 0)
            if log_ns != old.log_time:
                data = _encoded([replace(old, log_time=log_ns)])
            about = old.create_time, len(old.data), old.name, old.media_type
            own = records.AttachmentIndex(start, len(data), log_ns, *about)
            self._indexes[Opcode.ATTACHMENT_INDEX].append(own)
        self.put(data)

    def finish(self, has_crc: bool) -> None:
        self.put(_encoded([records.DataEnd(self._crc * has_crc)]))
        contents, log_ns, counts = self._contents, self._new.log_ns, self._indexes
        statistics = records.Statistics(
            attachment_count=len(counts[Opcode.ATTACHMENT_INDEX]),
            channel_count=len(contents.topics),
            channel_message_counts=dict(Counter(contents.channels.tolist())),
            chunk_count=len(counts[Opcode.CHUNK_INDEX]),
            message_count=len(log_ns),
            message_end_time=int(log_ns.max(initial=0)),
            message_start_time=int(log_ns.min()) if len(log_ns) else 0,
            metadata_count=len(counts[Opcode.METADATA_INDEX]),
            schema_count=len(contents.schemas),
        )
        self._crc, start, offsets = 0, self._file.tell(), []
        groups = [*self._declared(), (Opcode.STATISTICS, [statistics]), *sorted(counts.items())]
        for opcode, own in (each for each in groups if each[1]):
            offsets.append(
                records.SummaryOffset(opcode, self._file.tell(), len(data := _encoded(own)))
            )
            self.put(data)
        footer = records.Footer(start, self._file.tell(), 0)
        self.put(_encoded([*offsets, footer])[:-4])  # the checksum covers the footer's own start
        self.put(struct.pack("<I", self._crc) + MAGIC)


def _check_range(contents: Contents, new: NewTimes) -> None:
    stamps_ns = new.stamps[:, 2]
    fits = (stamps_ns >= 0) & (stamps_ns < 2**31 * SECOND)
    misfits = [*new.log_ns[new.log_ns < 0][:1], *new.publish_ns[new.publish_ns < 0][:1]]
    for time_ns in (*misfits, *stamps_ns[~fits][:1]):
        raise UnwarpError(
            contents.path,
            f"the time {format_seconds(int(time_ns))} does not fit a bag",
            "Name the bag first, so that it gives the reference clock, or give --to ctf.",
        )


def write_bag(contents: Contents, target: Path, new: NewTimes) -> None:
    _check_range(contents, new)
    is_damaged, has_crc, is_begun = bool(contents.findings.worst_first()), False, False
    with mapped(contents.path) as data, target.open("wb") as file:
        writer, is_summary = _Writer(file, contents, new), False
        writer.put(MAGIC)
        for block in blocks(data, str(contents.path), Findings()):
            opcode = Opcode.CHUNK if block.chunk else block.spans[0][0]
            if not is_begun:
                header = records.Header("", "")
                writer.put(block.data if opcode == Opcode.HEADER else _encoded([header]))
                is_begun = True
                if is_damaged:
                    writer.declare()
            if block.chunk:
                writer.chunk(block, block.chunk)
            elif opcode == Opcode.DATA_END:
                is_summary, has_crc = (
                    True,
                    bool(parsed(block.data, block.spans[0]).data_section_crc),
                )
            elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL) and (is_summary or is_damaged):
                continue
            elif opcode != Opcode.HEADER and opcode not in _DERIVED:
                writer.record(block)
        if not is_begun:
            writer.put(_encoded([records.Header("", "")]))
        writer.finish(has_crc)
