"""The first events of a clock, as columns of numbers. Their amount is bounded."""

from collections import defaultdict

import numpy as np

from unwarp.clock.laps import Unwrapper
from unwarp.decode.columns import by_class, columns
from unwarp.decode.program import context_fields, payload_fields
from unwarp.merging.nodes import Node
from unwarp.model import Ints, Request, Stream
from unwarp.rules.occurrences import Words
from unwarp.rules.ties import Tied
from unwarp.schema import EventClass, Integer, Location, String
from unwarp.values import frozen

_MOST_EVENTS, _MOST_VALUES = 200_000, 2_000_000  # of a clock
_MOST_KINDS, _MOST_FIELDS = 128, 16


@frozen(eq=False)
class Glimpse:
    """Events of one name, by time if they have one."""

    name: str
    stream: Stream  # one that has them
    readings: Ints  # a host's times, or a device's ticks
    counts: Ints  # the same, unwrapped
    fields: dict[str, Ints]


def _fields(event_class: EventClass) -> dict[str, Location]:
    own = payload_fields(event_class)
    every = own | {k: v for k, v in context_fields(event_class).items() if k not in own}
    kinds = {k: dict(event_class.scope(at.scope).members)[at.path[0]] for k, at in every.items()}
    usable = [name for name, kind in kinds.items() if isinstance(kind, Integer | String)]
    return {name: every[name] for name in usable[:_MOST_FIELDS]}


def glimpses(node: Node, words: Words) -> tuple[list[Glimpse], bool]:
    """Return the kinds of event that occur first, and whether that is all of them."""
    parts: dict[tuple[str, ...], list[Ints]] = defaultdict(list)
    homes, is_whole, streams = {}, True, node.streams
    for stream in (s for s in streams if not (isinstance(s, Tied) and s.has_local_fields)):
        events, values = _MOST_EVENTS // len(streams), _MOST_VALUES // len(streams)
        for batch in filter(len, stream.batches(Request(window_bytes=1 << 16))):
            if events <= 0 or values <= 0:
                is_whole = False
                break
            readings = node.readings(batch)
            for class_id, rows in by_class(batch):
                fields = _fields(batch.catalog[class_id])
                kind = batch.catalog[class_id].name, *fields
                if kind in parts or len(parts) < _MOST_KINDS:
                    own = map(words.numbers, columns(batch, class_id, rows, fields).values())
                    numbers = (each.view(np.int64) for each in own)
                    parts[kind].append(np.array([readings[rows], *numbers]))
                    homes[kind], values = stream, values - parts[kind][-1].size
            events -= len(batch)
    tables = {kind: np.hstack(each) for kind, each in parts.items()}
    width = max((int(t[0].view(np.uint64).max()).bit_length() for t in tables.values()), default=0)
    found = []
    for kind, table in tables.items():
        readings, *own_values = table if node.is_device else table[:, table[0].argsort()]
        counts = Unwrapper(width if node.is_device and 2 <= width < 62 else 64)(readings)
        named = dict(zip(kind[1:], own_values, strict=True))
        found.append(Glimpse(kind[0], homes[kind], readings, counts, named))
    return found, is_whole
