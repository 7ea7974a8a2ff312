"""The built-in rule `tcp`: a segment is sent before another host receives it.

A segment is known by its sequence number, acknowledgement number, flags and window, which address
translation leaves alone. They come from `inet_sock_local_out` and `inet_sock_local_in`, or
from the headers that lttng-modules 2.9 and later record in `net_dev_queue` and
`net_if_receive_skb`. These spell the flags in three ways, which are brought to one.

A segment that one host sent or received twice is ambiguous: a retransmission or a duplicate
acknowledgement looks like the original, which may not have been recorded. Sightings in one burst
on different interfaces, as on a bridge and then its port, count as the first of them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from unwarp.decode.columns import Choices, Column, Numbers, Structs, columns
from unwarp.decode.program import payload_fields
from unwarp.errors import UnwarpError
from unwarp.model import Batch, Ints, Mask, Stream
from unwarp.rules.clocks import Clocks
from unwarp.rules.occurrences import Keys, Occurrences, Selection, Words
from unwarp.rules.pairing import Pairing, Side, number_keys
from unwarp.rules.rule import TCP

_SENDS = ("inet_sock_local_out", "net_dev_queue")
_RECEIVES = ("inet_sock_local_in", "net_if_receive_skb", "netif_receive_skb")
_BURST_NS = 1_000_000  # far below any retransmission timer
_MIRRORED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint64)
_FLAGS, _INTERFACE = TCP.keys.index(("flags",)), len(TCP.keys)
#: Of what is read from each event: the rule's keys, then the interface.
COLUMNS = _INTERFACE + 1


def selections(streams: Sequence[Stream], words: Words) -> tuple[Selection, Selection]:
    """Return the events that send and those that receive."""
    usable = [
        each
        for each in {event_class for stream in streams for event_class in stream.catalog}
        if each.name in _SENDS + _RECEIVES
        and not {"seq", "network_header"}.isdisjoint(payload_fields(each))
    ]
    if not usable:
        raise UnwarpError(
            "rule 'tcp'",
            "no trace has events with TCP headers",
            "Record net_dev_queue and net_if_receive_skb with lttng-modules 2.9 or later.",
        )
    read = partial(_read, words)
    sends = {each: read for each in usable if each.name in _SENDS}
    return sends, {each: read for each in usable if each not in sends}


def _read(words: Words, batch: Batch, class_id: int, rows: Ints) -> tuple[Ints, Keys]:
    fields = payload_fields(batch.catalog[class_id])
    payload = Structs(len(rows), columns(batch, class_id, rows, fields))
    keys = np.zeros((len(rows), COLUMNS), np.uint64)
    for at, header in _headers(payload, np.arange(len(rows))):
        keys[at, :_INTERFACE] = header
    keys[:, _FLAGS] = _flag_byte(keys[:, _FLAGS])
    if "name" in payload.members:
        keys[:, _INTERFACE] = words.numbers(payload.members["name"])
    numbered = keys[:, :2].any(axis=1)
    return rows[numbered], keys[numbered]


def _flag_byte(flags: Keys) -> Keys:
    """Return the eight flags as the header has them, without the header's length.

    Early `inet_sock_local_*` probes put FIN in the top bit of 16, and the length in the lowest
    four. Read as the header's own word, that sets a reserved bit or gives too short a length.
    """
    is_mirrored = (flags & 0xE00 != 0) | np.isin(flags >> 12, (2, 4))
    return np.where(is_mirrored, _MIRRORED[flags >> 8 & 0xFF], flags & 0xFF)


def _headers(column: Column, rows: Ints) -> list[tuple[Ints, Keys]]:
    """Return the TCP headers at any depth, whatever the variants around them are called."""
    if isinstance(column, Choices):
        options = enumerate(column.options.values())
        return [
            part for at, each in options for part in _headers(each, rows[column.selected == at])
        ]
    if not isinstance(column, Structs):
        return []
    members = (column.members.get(name) for names in TCP.keys for name in names)
    values = [each.values for each in members if isinstance(each, Numbers)]
    if len(values) == len(TCP.keys):
        return [(rows, np.column_stack([each.astype(np.uint64) for each in values]))]
    return [part for each in column.members.values() for part in _headers(each, rows)]


def _sightings(side: Side, host: Mask, size: int) -> tuple[Ints, Ints, Mask]:
    """Return, for each key, one host's first row or -1, its time, and whether it came again."""
    own = side.take(host).by_key()
    opens, closes = np.diff(own.keys, prepend=-1) != 0, np.diff(own.keys, append=-1) != 0
    rows, times, again = np.full(size, -1), np.zeros(size, np.int64), np.zeros(size, bool)
    keys = own.keys[opens]
    rows[keys], times[keys] = own.rows[opens], own.times[opens]
    again[keys] = own.times[closes] - own.times[opens] > _BURST_NS
    return rows, times, again


def _duplicates(side: Side, interfaces: Keys, traces: Ints) -> Ints:
    """Return the keys that one trace has more than once on one interface."""
    seen = np.column_stack([side.keys, interfaces.view(np.int64), traces[side.streams]])
    numbers, _ = number_keys(seen.view(np.uint64), np.empty((0, 3), np.uint64))
    duplicates: Ints = side.keys[np.bincount(numbers)[numbers] > 1]
    return duplicates


def pair_segments(outward: Occurrences, inward: Occurrences, clocks: Clocks, into: Pairing) -> None:
    """Pair each trace's sends with each other trace's receives.

    A router receives a segment and sends it on. Nothing says which of two routers had it
    first, so a pair must start at the segment's origin or end at its destination.
    """
    sends, receives = Side.both(outward, inward, len(TCP.keys))
    sources = clocks.sources
    _, traces = np.unique([stream.trace_name for stream in clocks.streams], return_inverse=True)
    size = int(max(sends.keys.max(initial=0), receives.keys.max(initial=0))) + 1
    hosts = np.unique(sources[np.append(sends.streams, receives.streams)]).tolist()
    sent, received, origin = {}, {}, {}
    repeated, origins = np.zeros(size, bool), np.zeros(size, np.int64)
    for side, found in ((sends, outward), (receives, inward)):
        repeated[_duplicates(side, found.keys[:, _INTERFACE], traces)] = True
    for host in hosts:
        sent[host], sent_ns, resent = _sightings(sends, sources[sends.streams] == host, size)
        received[host], received_ns, again = _sightings(
            receives, sources[receives.streams] == host, size
        )
        origin[host] = (sent[host] >= 0) & ((received[host] < 0) | (sent_ns < received_ns))
        repeated |= resent | again
        origins += origin[host]
    unclear = repeated | (origins > 1)
    passing = np.zeros(size, bool)  # one trace has both ends: it is loopback, or was routed
    leaving, arriving = (
        side.keys * len(traces) + traces[side.streams] for side in (sends, receives)
    )
    passing[np.intersect1d(leaving, arriving) // len(traces)] = True
    for sender in hosts:
        for receiver in set(hosts) - {sender}:
            seen = (sent[sender] >= 0) & (received[receiver] >= 0)
            clear = seen & ~unclear & (origin[sender] | (sent[receiver] < 0))
            into.add(sent[sender][clear], received[receiver][clear])
            contested = seen & unclear
            into.contest(sends.rows[contested[sends.keys]], receives.rows[contested[receives.keys]])
        # Two traces that claim one clock, and saw one end each, may be of cloned hosts.
        split = (sent[sender] >= 0) & (received[sender] >= 0) & ~unclear & ~passing
        into.add(sent[sender][split], received[sender][split])
