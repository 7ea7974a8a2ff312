"""Where and when each network packet was seen, and what it can be known again by.

A format that holds packets offers them as a `Tapped` stream. Of a long one, only the packets
whose hash falls in some slots are kept. That picks the same packets on every host, with all
their repeats. The slots that a shorter trace fills are kept in the longer ones too.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from unwarp.guesses import pairs as guess
from unwarp.model import Bytes, Ints, Records, Request, Stream, concatenated
from unwarp.rules.clocks import Clocks
from unwarp.rules.occurrences import OCCURRENCE, Occurrences, located
from unwarp.threads import map_in_order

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
_Name = tuple[str, str]


class Tapped(Stream):
    """A stream whose events are network packets."""

    packet_count: int
    kept_bytes: int  # of every packet that had as many, from its IP header on

    @abstractmethod
    def sightings(self, room: Bytes | None, digest_bytes: int) -> tuple[Ints, Records]:
        """Return the positions of its TCP, UDP and ICMP packets, and their sightings.

        With `room`, one is kept only if its slot is in that table and has some left; it uses one.
        """


def as_keys(sightings: Records) -> NDArray[np.uint64]:
    return sightings.view(np.uint64).reshape(-1, WORDS)


def keys_in(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return the rule's own four keys, from what `as_keys` gave."""
    return words[:, 2:4].copy().view(np.uint32).astype(np.uint64)


class Sample:
    """The sightings of the streams that offer some. They hold whatever times those are given."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        traces = defaultdict(list)
        for stream in streams:
            if isinstance(stream, Tapped):
                traces[stream.trace_name].append(stream)
        digest_bytes = min(
            [guess.DIGEST_BYTES, *(s.kept_bytes for t in traces.values() for s in t)]
        )
        counts = {name: sum(stream.packet_count for stream in own) for name, own in traces.items()}
        self._found: dict[_Name, tuple[Ints, Records]] = {}
        self.skipped, filled = 0, np.zeros(0, np.uint32)
        for name in sorted(traces, key=counts.__getitem__):
            room, share = None, _SLOTS * guess.SAMPLE_PACKETS // max(counts[name], 1)
            if share < _SLOTS:
                room = np.zeros(max(share, int(filled.max(initial=0)) + 1), np.uint8)
                room[:share] = room[filled] = _MOST_IN_A_SLOT
            own = {_name(stream): stream.sightings(room, digest_bytes) for stream in traces[name]}
            self._found |= own
            filled = np.concatenate([filled, *(seen["slot"] for _, seen in own.values())])
            if room is not None:
                self.skipped += counts[name] - sum(len(seen) for _, seen in own.values())
                for _, seen in own.values():  # a full slot may have turned a repeat away
                    seen["marks"][room[seen["slot"]] == 0] |= IS_REPEAT

    def fits(self, streams: Sequence[Stream]) -> bool:
        return self._found.keys() == {_name(s) for s in streams if isinstance(s, Tapped)}

    def located(self, clocks: Clocks) -> list[Occurrences]:
        def of_stream(number: int) -> Occurrences:
            stream, done, events = clocks.streams[number], 0, []
            positions, seen = self._found[_name(stream)]
            for batch in filter(len, stream.batches(Request(fields=False))):
                rows = positions[slice(*positions.searchsorted([done, done + len(batch)]))] - done
                events.append(located(clocks, number, done, batch, rows))
                done += len(batch)
            return Occurrences(concatenated(events, OCCURRENCE), as_keys(seen))

        numbers = [at for at, stream in enumerate(clocks.streams) if isinstance(stream, Tapped)]
        return list(map_in_order(of_stream, numbers))


def _name(stream: Stream) -> _Name:
    return stream.trace_name, stream.name
