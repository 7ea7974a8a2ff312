"""Sightings of TCP segments in a kernel's events, whatever format holds those.

They come from `inet_sock_local_out` and `inet_sock_local_in`, or from the headers that
lttng-modules 2.9 and later record in `net_dev_queue` and `net_if_receive_skb`. These spell the
flags in three ways, which are brought to one.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from unwarp.decode.columns import Choices, Column, Numbers, Structs, columns
from unwarp.decode.program import payload_fields
from unwarp.model import Batch, Ints, Stream
from unwarp.rules.occurrences import Keys, Selection, Words
from unwarp.rules.rule import TCP
from unwarp.rules.sightings import KNOWS_ID, RECEIVED, SENT, SIGHTING, as_keys
from unwarp.schema import EventClass

_WAYS = dict.fromkeys(("inet_sock_local_out", "net_dev_queue"), SENT)
_WAYS |= dict.fromkeys(("inet_sock_local_in", "net_if_receive_skb", "netif_receive_skb"), RECEIVED)
_MIRRORED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint64)


def classes_in(streams: Sequence[Stream]) -> set[EventClass]:
    """Return the classes whose events have TCP headers."""
    return {
        each
        for catalog in {id(stream.catalog): stream.catalog for stream in streams}.values()
        for each in catalog
        if each.name in _WAYS and not {"seq", "network_header"}.isdisjoint(payload_fields(each))
    }


def selection(streams: Sequence[Stream], words: Words) -> Selection:
    return dict.fromkeys(classes_in(streams), partial(_read, words))


def _read(words: Words, batch: Batch, class_id: int, rows: Ints) -> tuple[Ints, Keys]:
    event_class, seen = batch.catalog[class_id], np.zeros(len(rows), SIGHTING)
    payload = Structs(len(rows), columns(batch, class_id, rows, payload_fields(event_class)))
    for at, header in _headers(payload, np.arange(len(rows)), {}):
        for column, names in zip(("seq", "ack", "flags", "window"), TCP.keys, strict=True):
            seen[column][at] = next(header[name] for name in names if name in header)
        seen["flow"][at] = header.get("source_port", 0) << 16 | header.get("dest_port", 0)
        seen["id"][at], seen["marks"][at] = header.get("id", 0), KNOWS_ID * ("id" in header)
    seen["flags"], seen["way"] = _flag_byte(seen["flags"]), _WAYS[event_class.name]
    if "name" in payload.members:
        seen["interface"] = words.numbers(payload.members["name"])
    numbered = (seen["seq"] | seen["ack"]) != 0
    return rows[numbered], as_keys(seen)[numbered]


def _flag_byte(flags: Keys) -> Keys:
    """Return the eight flags as the header has them, without the header's length.

    Early `inet_sock_local_*` probes put FIN in the top bit of 16, and the length in the lowest
    four. Read as the header's own word, that sets a reserved bit or gives too short a length.
    """
    is_mirrored = (flags & 0xE00 != 0) | np.isin(flags >> 12, (2, 4))
    return np.where(is_mirrored, _MIRRORED[flags >> 8 & 0xFF], flags & 0xFF)


def _headers(
    column: Column, rows: Ints, outer: Mapping[str, Keys]
) -> Iterator[tuple[Ints, Mapping[str, Keys]]]:
    """Yield the TCP headers at any depth, each with the numbers of the headers around it."""
    if isinstance(column, Choices):
        for at, each in enumerate(column.options.values()):
            chosen = column.selected == at
            yield from _headers(each, rows[chosen], {k: v[chosen] for k, v in outer.items()})
    elif isinstance(column, Structs):
        own = column.members.items()
        numbers = {k: v.values.astype(np.uint64) for k, v in own if isinstance(v, Numbers)}
        if all(numbers.keys() & names for names in TCP.keys):
            yield rows, {**outer, **numbers}
        else:
            for each in column.members.values():
                yield from _headers(each, rows, {**outer, **numbers})
