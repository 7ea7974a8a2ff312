"""Settle what each written packet says of itself, once its stream is complete.

The source's bounds are kept as far as they are sound. They are moved just enough that every
packet holds its events, begins never decrease, and no packet ends after the next begins.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from unwarp.model import PACKET, Records
from unwarp.schema import ByteOrder, FieldType, Integer

#: `struct frame` in pack.c.
FRAME = np.dtype(
    [
        (name, "u8")
        for name in (
            *("offset", "content_bits", "context_byte", "events", "first_ticks", "last_ticks"),
            *("begin_ticks", "end_ticks", "has_begin", "has_end"),
            *("discarded", "sequence", "number", "is_new"),
        )
    ]
)
Ticks = NDArray[np.uint64]
_NEVER = np.uint64(2**64 - 1)


def packet_table(frames: Records, sequence_bits: int, has_sequence: bool) -> Records:
    """Return the written packets, as `model.PACKET` rows."""
    packets = np.zeros(len(frames), PACKET)
    for name in ("offset", "content_bits", "discarded"):
        packets[name] = frames[name]
    packets["size"] = (frames["content_bits"] + 7) // 8
    packets["begin_ticks"], packets["end_ticks"] = _bounds(frames)
    packets["sequence"] = np.arange(len(frames))
    if has_sequence:  # a packet that was split takes more numbers, and leaves gaps as they were
        numbers = frames["sequence"] + np.cumsum(frames["is_new"] == 0, dtype=np.uint64)
        packets["sequence"] = numbers & np.uint64(2**sequence_bits - 1)
    return packets


def _bounds(frames: Records) -> tuple[Ticks, Ticks]:
    filled = frames["events"] > 0
    through = np.maximum.accumulate(np.where(filled, frames["last_ticks"], 0))
    before = np.concatenate([np.zeros(1, np.uint64), through[:-1]])
    upcoming = np.minimum.accumulate(np.where(filled, frames["first_ticks"], _NEVER)[::-1])[::-1]
    # lttng-crash leaves 0 in bounds that were never written.
    has_begin = frames["has_begin"] > 0
    has_end = (frames["has_end"] > 0) & (frames["end_ticks"] > 0)
    # An empty packet without a begin starts where the one before it ends.
    ended = np.concatenate([before[:1], np.where(has_end, frames["end_ticks"], 0)[:-1]])
    assumed = np.where(filled | ((before == 0) & (upcoming < _NEVER)), upcoming, ended)
    begins = np.clip(np.where(has_begin, frames["begin_ticks"], assumed), before, upcoming)
    begins = np.maximum.accumulate(begins)
    ends = np.maximum(np.where(has_end, frames["end_ticks"], 0), np.maximum(begins, through))
    return begins, np.minimum(ends, np.append(begins[1:], _NEVER))


def context_bytes(
    packets: Records, fields: Mapping[str, FieldType], byte_order: ByteOrder
) -> NDArray[np.uint8]:
    """Return, for each packet, the bytes of our own context fields."""
    values = {
        "timestamp_begin": packets["begin_ticks"],
        "timestamp_end": packets["end_ticks"],
        "packet_seq_num": packets["sequence"],
        "events_discarded": packets["discarded"],
        "content_size": packets["content_bits"],
        "packet_size": 8 * packets["size"],
    }
    columns = []
    for name, field in fields.items():
        assert isinstance(field, Integer)
        spare = np.uint64(64 - field.size)
        high = values[name] << spare
        words = high.astype(">u8") if byte_order == "big" else (high >> spare).astype("<u8")
        columns.append(words.view(np.uint8).reshape(-1, 8)[:, : -(-field.size // 8)])
    return np.hstack(columns)
