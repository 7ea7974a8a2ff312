"""Where and when each network packet was seen, and what it can be known again by.

A format that holds packets offers them as a `Tapped` stream. Of a long one, only the packets
whose hash falls in some slots are kept. That picks the same packets on every host, with all
their repeats. The slots that a shorter trace fills are kept in the longer ones too.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from unwarp.guesses import pairs as guess
from unwarp.model import Batch, Bytes, Ints, Records, Request, Stream, concatenated
from unwarp.rules.clocks import Clocks
from unwarp.rules.occurrences import OCCURRENCE, Occurrences, located

SIGHTING = np.dtype(
    [
        ("digest", "u8"),  # of a segment's first bytes
        ("interface", "u8"),
        ("seq", "u4"),  # this and the next three are its key; a datagram's has its digest
        ("ack", "u4"),
        ("flags", "u4"),  # above 0xFF for a datagram
        ("window", "u4"),
        ("flow", "u4"),  # a hash of its ports, and of its addresses if it has a route
        ("route", "u4"),  # a hash of its two addresses, whose lowest bit tells which sent it; or 0
        ("tcp_time", "u4"),
        ("slot", "u4"),
        ("id", "u2"),
        ("ttl", "u1"),  # 0 if unknown
        ("way", "u1"),  # 0 if unknown
        ("marks", "u1"),
        ("unused", "V3"),
    ]
)
WORDS = SIGHTING.itemsize // 8
SENT, RECEIVED = 1, 2
KNOWS_ID, KNOWS_TIME, KNOWS_DIGEST, FOR_MANY, IS_REPEAT = 1, 2, 4, 8, 16

_SLOTS, _MOST_IN_A_SLOT = 1 << 24, 255


class Tapped(Stream):
    """A stream whose events are network packets."""

    packet_count: int
    kept_bytes: int  # of every packet that had as many, from its IP header on

    @abstractmethod
    def sighter(self, room: Bytes) -> Callable[[Batch], tuple[Ints, Records]]:
        """Return what gives the rows and sightings of each batch of one reading without fields.

        Unless `room` is empty, a sighting is kept only if its slot has some left, and uses one.
        """


def as_keys(sightings: Records) -> NDArray[np.uint64]:
    return sightings.view(np.uint64).reshape(-1, WORDS)


def keys_in(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return the rule's own four keys, from what `as_keys` gave."""
    return words[:, 2:4].copy().view(np.uint32).astype(np.uint64)


def tapped(clocks: Clocks) -> tuple[list[Occurrences], int]:
    """Return the sightings of the streams that offer some, and how many packets were passed by."""
    traces = defaultdict(list)
    for number, stream in enumerate(clocks.streams):
        if isinstance(stream, Tapped):
            traces[stream.trace_name].append((number, stream))
    kept = [stream.kept_bytes for own in traces.values() for _, stream in own]
    request = Request(fields=False, digest_bytes=min([guess.DIGEST_BYTES, *kept]))
    counts = {name: sum(stream.packet_count for _, stream in own) for name, own in traces.items()}
    found, filled, skipped = [], np.zeros(0, np.uint32), 0
    for name in sorted(traces, key=counts.__getitem__):
        is_sampled = counts[name] > guess.SAMPLE_PACKETS
        room = np.zeros(_SLOTS * is_sampled, np.uint8)
        if is_sampled:
            room[: _SLOTS * guess.SAMPLE_PACKETS // counts[name]] = room[filled] = _MOST_IN_A_SLOT
        parts = [_read(clocks, number, stream, request, room) for number, stream in traces[name]]
        for events, seen in parts:
            if is_sampled:  # what a full slot turned away may be the same packet again
                seen["marks"][room[seen["slot"]] == 0] |= IS_REPEAT
            filled = np.append(filled, seen["slot"])
            found.append(Occurrences(events, as_keys(seen)))
        skipped += is_sampled * (counts[name] - sum(len(events) for events, _ in parts))
    return found, skipped


def _read(
    clocks: Clocks, number: int, stream: Tapped, request: Request, room: Bytes
) -> tuple[Records, Records]:
    sight, position, events, sightings = stream.sighter(room), 0, [], []
    for batch in filter(len, stream.batches(request)):
        rows, seen = sight(batch)
        events.append(located(clocks, number, position, batch, rows))
        sightings.append(seen)
        position += len(batch)
    return concatenated(events, OCCURRENCE), concatenated(sightings, SIGHTING)
