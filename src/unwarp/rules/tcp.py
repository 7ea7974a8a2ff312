"""The built-in rule `tcp`: a segment is sent before another host receives it.

A segment is known by its sequence number, acknowledgement number, flags and window, which address
translation leaves alone. They come from `inet_sock_local_out` and `inet_sock_local_in`, or
from the headers that lttng-modules 2.9 and later record in `net_dev_queue` and
`net_if_receive_skb`. The two families spell the flags differently, so each matches only itself.

A segment that one host sent or received twice is ambiguous: a retransmission looks like the
original. Sightings in one burst, as on a bridge and then its port, count as the first of them.
"""

from collections.abc import Sequence

import numpy as np

from unwarp.decode.columns import Choices, Column, Numbers, Structs, columns
from unwarp.decode.program import payload_fields
from unwarp.errors import UnwarpError
from unwarp.model import Batch, Ints, Stream
from unwarp.rules.occurrences import Keys, Selection
from unwarp.rules.pairing import Pairing, Side
from unwarp.rules.pairs import Mask
from unwarp.rules.rule import TCP

_SENDS = ("inet_sock_local_out", "net_dev_queue")
_RECEIVES = ("inet_sock_local_in", "net_if_receive_skb", "netif_receive_skb")
_BURST_NS = 1_000_000  # far below any retransmission timer


def selections(streams: Sequence[Stream]) -> tuple[Selection, Selection]:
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
    sends = {each: _read for each in usable if each.name in _SENDS}
    return sends, {each: _read for each in usable if each not in sends}


def _read(batch: Batch, class_id: int, rows: Ints) -> tuple[Ints, Keys]:
    fields = payload_fields(batch.catalog[class_id])
    payload = Structs(len(rows), columns(batch, class_id, rows, fields))
    found = [(rows[:0], np.empty((0, len(TCP.keys)), np.uint64)), *_headers(payload, rows)]
    rows, keys = np.concatenate([at for at, _ in found]), np.vstack([key for _, key in found])
    numbered = keys[:, :2].any(axis=1)
    return rows[numbered], keys[numbered]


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


def pair_segments(sends: Side, receives: Side, sources: Ints, into: Pairing) -> None:
    """Pair each host's sends with each other host's receives.

    A router receives a segment and sends it on. Nothing says which of two routers had it
    first, so a pair must start at the segment's origin or end at its destination.
    """
    size = int(max(sends.keys.max(initial=0), receives.keys.max(initial=0))) + 1
    hosts = np.unique(sources[np.append(sends.streams, receives.streams)]).tolist()
    sent, received, origin = {}, {}, {}
    repeated, origins = np.zeros(size, bool), np.zeros(size, np.int64)
    for host in hosts:
        sent[host], sent_ns, resent = _sightings(sends, sources[sends.streams] == host, size)
        received[host], received_ns, again = _sightings(
            receives, sources[receives.streams] == host, size
        )
        origin[host] = (sent[host] >= 0) & ((received[host] < 0) | (sent_ns < received_ns))
        repeated |= resent | again
        origins += origin[host]
    unclear = repeated | (origins > 1)
    for sender in hosts:
        for receiver in set(hosts) - {sender}:
            seen = (sent[sender] >= 0) & (received[receiver] >= 0)
            clear = seen & ~unclear & (origin[sender] | (sent[receiver] < 0))
            into.add(sent[sender][clear], received[receiver][clear])
            contested = seen & unclear
            into.contest(sends.rows[contested[sends.keys]], receives.rows[contested[receives.keys]])
