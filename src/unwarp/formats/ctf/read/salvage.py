"""Decide which of the events just before some damage can be believed.

Damage rarely starts on an event's boundary, and garbage may decode for a while before it
fails. The events before it in the same window are the yardstick.
"""

import numpy as np
from numpy.typing import NDArray

from unwarp.model import Bytes, Records

_PEERS = 256  # how many events of the same class to compare with


def usual_step(ticks: NDArray[np.uint64]) -> int | None:
    """Return the ticks between neighbours that nine steps in ten stay under."""
    ticks = ticks[-4096:]
    steps = np.sort(ticks[1:] - ticks[:-1])
    return int(steps[len(steps) * 9 // 10 - 1]) if len(steps) >= 8 else None


def common_size(events: Records) -> int | None:
    """Return the size in bits that some events all have, if they are enough to show a rule."""
    sizes = np.unique(events["size_bits"])
    return int(sizes[0]) if len(events) >= 8 and len(sizes) == 1 and sizes[0] % 8 == 0 else None


def count_before_garbage(events: Records, first: int, packet: np.void) -> int:
    """Return how many events to keep: those from `first` on may be decoded garbage.

    A garbage stamp is a random one, so it leaves the packet's bounds or takes a huge step.
    """
    ticks, bits = events["ticks"], events["timestamp_bits"].astype(np.uint64)
    outside = np.zeros(len(events), bool)
    if packet["end_bits"] == 64 and packet["end_ticks"] > packet["begin_ticks"]:
        outside = (ticks < packet["begin_ticks"]) | (ticks > packet["end_ticks"])
    usual = usual_step(ticks[: max(first, len(events) - int(outside[first:].sum()))]) or 0
    random_step = np.uint64(1) << np.minimum(np.maximum(bits, 8) - np.uint64(8), np.uint64(40))
    steps = np.diff(ticks, prepend=packet["begin_ticks"] if packet["begin_bits"] else ticks[:1])
    leaps = (steps > np.maximum(random_step, np.uint64(min(16 * usual, 2**63)))) & (bits > 0)
    if packet["end_bits"] == 64:  # a full stamp inside the packet is no accident
        leaps &= bits < 64
    believed = np.flatnonzero(~(outside | leaps)[first:])
    return first + int(believed[-1]) + 1 if len(believed) else first


def lost_its_tail(events: Records, window: Bytes, window_offset: int) -> tuple[bool, bool]:
    """Return whether the zeros after the last event began inside it, and whether many show that.

    Many intact events end in zeros, so it must end in more than any other of its class.
    """

    def trailing_zeros(event: np.void) -> int:
        begin = int(event["offset"]) - window_offset
        data = window[begin : begin + int(event["size_bits"]) // 8].tobytes()
        return len(data) - len(data.rstrip(b"\0"))

    last = events[-1]
    zeros, peers = trailing_zeros(last), events[:-1][events["class_id"][:-1] == last["class_id"]]
    if len(peers):
        return all(trailing_zeros(each) < zeros for each in peers[-_PEERS:]), len(peers) >= 8
    return 8 * zeros > int(last["size_bits"]) - int(last["header_bits"]), False
