"""A bag's messages as events at their arrivals, and the stamps that are evidence as events too."""

import struct
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

import numpy as np

from unwarp.finding import Findings
from unwarp.formats.mcap.container import MESSAGE, blocks
from unwarp.formats.mcap.contents import Contents, Origin, Topic, digest, messages_in
from unwarp.formats.mcap.payloads import Reader, fields_of, flattened
from unwarp.model import EVENT, Batch, Catalog, Ints, Records, Request
from unwarp.rules.ties import Ends, Tie, Tied
from unwarp.schema import Clock, EventClass, FieldType, Float, Integer, StreamClass, String, Struct
from unwarp.time import OPEN_LATE
from unwarp.unpack import mapped

ARRIVAL = Tie(("a message's stamp", "its arrival"), (("stamp",),), "arrival")
SERVICE = Tie(("a call's sending", "its receipt"), (("call",),), "service")
LOG = "log"
_NO_BYTES, _NONE = np.zeros(0, np.uint8), np.zeros(0, np.int64)
_JSON, _RAW = (("json", String()),), (("bytes", Integer(64)),)

Members = tuple[tuple[str, FieldType], ...]


def _ends(positions: Ints, keys: Ints) -> Ends:
    order = np.argsort(positions, kind="stable")
    return Ends(positions[order], keys[order].view(np.uint64)[:, None])


def _members(contents: Contents, number: int) -> Members:
    """A publish time is shown if it is one. JSON is text, and any other payload gives its size."""
    topic, rows = contents.topics[number], contents.channels == number
    publish_ns = contents.publish_ns[rows]
    is_timed = ((publish_ns != contents.log_ns[rows]) & (publish_ns != 0)).any()
    raw = _JSON if topic.channel.message_encoding == "json" else _RAW
    own = dict(fields_of(topic.definition) if topic.definition else raw)
    name = "publish_time" + "_" * ("publish_time" in own)
    return (*own.items(), *[(name, Integer(64, signed=True))] * bool(is_timed))


def _values(topic: Topic, payload: memoryview) -> list[Any]:
    if not topic.definition:
        is_json = topic.channel.message_encoding == "json"
        return [str(payload, "utf-8", "replace") if is_json else len(payload)]
    with suppress(ValueError, LookupError, TypeError, struct.error):
        return flattened(Reader(payload, topic.channel.message_encoding).struct(topic.definition))
    return []


class BagStream(Tied):
    """Each of its events belongs to a message, and has that message's fields."""

    disorder_ns = OPEN_LATE  # a reader is to go by the index

    def __init__(self, name: str, contents: Contents, clock: Clock, channels: Ints) -> None:
        self.name, self.trace_name, self.files = name, contents.path.name, (contents.path,)
        self.contents, self.clock, self.ties = contents, clock, ()
        self._channels, shared = np.unique(channels), StreamClass(clock=clock)
        self.catalog = Catalog(
            [
                EventClass(self._called(own), at, shared, Struct(_members(contents, own)))
                for at, own in enumerate(self._channels.tolist())
            ]
        )

    @property
    def has_ties(self) -> bool:  # type: ignore[override]
        return bool(self.ties)

    @abstractmethod
    def _called(self, channel: int) -> str: ...

    @abstractmethod
    def stored(self) -> tuple[Ints, Ints]:
        """Return the position of each event's message, and its time in the file."""

    def read(self, request: Request) -> Iterator[Batch]:
        (messages, times_ns), most = self.stored(), max(request.window_bytes // 256, 64)
        for at in range(0, len(messages), most):
            own = messages[at : at + most]
            events = np.zeros(len(own), EVENT)
            for column in ("time_ns", "earliest_ns", "latest_ns", "ticks"):
                events[column] = times_ns[at : at + most]
            events["offset"], events["timestamp_bits"] = self.contents.offsets[own], 64
            events["class_id"] = self._channels.searchsorted(self.contents.channels[own])
            if request.fields:
                yield self._with_fields(events, own, list(self._rows(own)))
            else:
                yield Batch.of_records(self, events, _NO_BYTES)

    def _rows(self, messages: Ints) -> Iterator[list[Any]]:
        """Yield the values of some messages. Those that share an offset share a chunk."""
        contents, offsets = self.contents, self.contents.offsets[messages]
        places = zip(
            offsets.tolist(), messages - contents.offsets.searchsorted(offsets), strict=True
        )
        with mapped(contents.path) as data:
            for offset, own in groupby(places, itemgetter(0)):
                block = next(blocks(data, str(contents.path), Findings(), offset))
                spans = list(messages_in(block))
                for begin, end in (spans[number] for _, number in own):
                    topic = contents.topics[MESSAGE.unpack_from(block.data, begin)[0]]
                    yield _values(topic, memoryview(block.data)[begin + MESSAGE.size : end])

    def _with_fields(self, events: Records, messages: Ints, rows: list[list[Any]]) -> Batch:
        """Lay each row out as its class says. One that did not decode has zeros and no text."""
        classes, publish_ns = events["class_id"].tolist(), self.contents.publish_ns[messages]
        packers = {own: _packers(self.catalog[own].payload.members) for own in set(classes)}
        sizes, data = [], bytearray()
        for own, row, time_ns in zip(classes, rows, publish_ns.tolist(), strict=True):
            start, packs = len(data), packers[own]
            for pack, value in zip(packs, [*row, time_ns] if row else repeat(0), strict=False):
                data += pack(value)
            sizes.append(len(data) - start)
        events["size_bits"] = 8 * np.array(sizes)
        events["start"] = np.cumsum(events["size_bits"], dtype=np.uint64) - events["size_bits"]
        return Batch.of_records(self, events, np.frombuffer(data, np.uint8))


def _packers(members: Members) -> list[Any]:
    def text(value: str) -> bytes:
        return (value or "").replace("\0", "\\x00").encode() + b"\0"

    def number(kind: Integer | Float) -> Any:
        letters = "  fd" if isinstance(kind, Float) else "bhiq" if kind.signed else "BHIQ"
        return struct.Struct("<" + letters[kind.size.bit_length() - 4]).pack

    return [text if isinstance(kind, String) else number(kind) for _, kind in members]  # type: ignore[arg-type]


class StampStream(BagStream):
    """The times of one origin. A copy of another recorder's service events ties no calls."""

    def __init__(
        self, contents: Contents, origin: Origin, clock: Clock, has_calls: bool = False
    ) -> None:
        self.origin, self.readings = origin, contents.readings[origin]
        super().__init__(str(origin), contents, clock, contents.channels[self.readings.messages])
        self.ties = (ARRIVAL, *[SERVICE] * bool(has_calls and self.readings.steps[0] >= 0))

    def _called(self, channel: int) -> str:
        return f"{self.origin.topic}.{self.origin.kind}"

    @property
    def size_bytes(self) -> int:
        return int(self.readings.times_ns.nbytes)

    def stored(self) -> tuple[Ints, Ints]:
        return self.readings.messages, self.readings.times_ns

    def keys(self) -> Ints:
        """Return a number for each event that no other stamp of any bag has."""
        count, file = len(self.readings.messages), str(self.contents.path)
        return np.arange(count) + digest(file, self.origin) // 2

    def ends(self, tie: Tie) -> tuple[Ends, Ends]:
        steps, calls = self.readings.steps, self.readings.calls
        if tie == ARRIVAL:
            return _ends(np.arange(len(steps)), self.keys()), _ends(_NONE, _NONE)
        sent, received = (np.flatnonzero(steps % 2 == side) for side in (0, 1))
        keys = calls ^ steps // 2
        return _ends(sent, keys[sent]), _ends(received, keys[received])


class LogStream(BagStream):
    keeps_time = True

    def __init__(self, contents: Contents, clock: Clock, stamps: list[StampStream]) -> None:
        super().__init__(LOG, contents, clock, contents.channels)
        self._stamps, self.ties = stamps, [ARRIVAL] * bool(stamps)

    def _called(self, channel: int) -> str:
        return str(self.contents.topics[channel].channel.topic)

    def stored(self) -> tuple[Ints, Ints]:
        return np.arange(len(self.contents.log_ns)), self.contents.log_ns

    def ends(self, tie: Tie) -> tuple[Ends, Ends]:
        arrivals = np.hstack([(each.readings.messages, each.keys()) for each in self._stamps])
        return _ends(_NONE, _NONE), _ends(*arrivals)
