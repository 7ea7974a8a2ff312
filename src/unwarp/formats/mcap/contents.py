"""Read a bag once, and keep every time that it holds. Payloads are read again for their fields."""

import re
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mcap.opcode import Opcode
from mcap.records import Channel, Schema

from unwarp.finding import Findings
from unwarp.formats.mcap.container import (
    FRAME,
    MESSAGE,
    Block,
    blocks,
    check_sum,
    parsed,
    summary,
)
from unwarp.formats.mcap.definitions import Definition, definition_of
from unwarp.formats.mcap.idl import as_msg
from unwarp.formats.mcap.payloads import SCHEMAS, Reader, Stamp, stamps_in
from unwarp.guesses.bags import MOST_LABELS
from unwarp.model import Ints
from unwarp.unpack import mapped

#: An inner stamp, such as a pose's in a path, may be long past or planned. So it is no evidence,
#: and only follows the first stamp of its message.
STAMP, PUBLISH, INNER = "stamp", "publish", "inner"
_STAMPED = re.compile(rb"stamp|header", re.IGNORECASE)
_CLOCK_TYPE, _TRANSFORM_TYPES = "rosgraph_msgs/Clock", ("tf2_msgs/TFMessage", "tf/tfMessage")


class Origin(NamedTuple):
    """What tells times that may count different clocks apart."""

    topic: str
    kind: str  # STAMP, PUBLISH or INNER
    label: str  # a frame, a node, or a side of a service

    def __str__(self) -> str:
        return f"{self.topic}.{self.kind}" + f"@{self.label}" * bool(self.label)


class Readings(NamedTuple):
    """The times of one origin, in file order. Zero means that none was set, and is left out."""

    messages: Ints  # positions in the file
    at: Ints  # of a stamp, in its payload
    times_ns: Ints
    steps: Ints  # of a service event: its type, from 0 to 3. Else -1
    calls: Ints  # and a number for its call


@dataclass
class Topic:
    channel: Channel
    definition: Definition | None = None
    why_unread: str = ""
    unread: int = 0  # messages that may hold stamps, and could not be decoded
    labels: set[str] = field(default_factory=set)

    @property
    def is_transforms(self) -> bool:
        return bool(self.definition and self.definition.name in _TRANSFORM_TYPES)


def digest(*parts: object) -> int:
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest(), signed=True)


def messages_in(block: Block) -> Iterator[tuple[int, int]]:
    """Yield where each message begins and ends, after its frame."""
    return ((begin, end) for opcode, begin, end in block.spans if opcode == Opcode.MESSAGE)


def _defined(channel: Channel, schema: Schema | None) -> Definition:
    if not schema or schema.encoding not in SCHEMAS.get(channel.message_encoding, ()):
        how = f"a {schema.encoding} schema" if schema else "no schema"
        raise ValueError(f"it is {channel.message_encoding or 'raw'} with {how}")
    text = schema.data.decode(errors="replace")
    return definition_of(schema.name, as_msg(text) if schema.encoding == "ros2idl" else text)


class Contents:
    def __init__(self, path: Path) -> None:
        self.path, self.findings = path, Findings()
        self.schemas: dict[int, Schema] = {}
        self.topics: dict[int, Topic] = {}
        self.simulated_ns: list[int] = []  # the least and the most that /clock showed
        rows, found = array("q"), defaultdict[Origin, "array[int]"](lambda: array("q"))
        with mapped(path) as data:
            for block in summary(data):
                self._define(block)
            for block in blocks(data, str(path), self.findings):
                self._define(block)
                self._read(block, rows, found)
                is_end = not block.chunk and block.spans[0][0] == Opcode.DATA_END
                if is_end and not self.findings.worst_first():
                    check_sum(data, block, str(path), self.findings)
        columns = np.frombuffer(rows, np.int64).reshape(-1, 4).T
        #: A message in a compressed chunk has the offset of that chunk.
        self.offsets, self.channels, self.log_ns, self.publish_ns = columns
        self.readings = {
            origin: Readings(*np.frombuffer(own, np.int64).reshape(-1, 5).T)
            for origin, own in found.items()
        }

    def _define(self, block: Block) -> None:
        for span in block.spans:
            if span[0] == Opcode.SCHEMA:
                schema = parsed(block.data, span)
                self.schemas.setdefault(schema.id, schema)
            elif span[0] == Opcode.CHANNEL:
                channel = parsed(block.data, span)
                self.topics.setdefault(channel.id, Topic(channel))

    def _topic(self, number: int) -> Topic:
        """Return a channel with its type. One whose record was lost gets a name of ours."""
        if number not in self.topics:
            self.topics[number] = Topic(Channel(number, f"/lost_channel_{number}", "", {}, 0))
        topic = self.topics[number]
        if not (topic.definition or topic.why_unread):
            try:
                topic.definition = _defined(
                    topic.channel, self.schemas.get(topic.channel.schema_id)
                )
            except ValueError as error:
                topic.why_unread = str(error)
        return topic

    def _stamps(self, topic: Topic, payload: memoryview) -> list[Stamp]:
        encoding, definition = topic.channel.message_encoding, topic.definition
        if not definition:
            schema = self.schemas.get(topic.channel.schema_id)
            words = bytes(payload) if encoding == "json" else schema and schema.data
            topic.unread += bool(_STAMPED.search(words)) if words else encoding in SCHEMAS
            return []
        try:
            if definition.name == _CLOCK_TYPE:
                times = [
                    *self.simulated_ns,
                    int(Reader(payload, encoding).struct(definition)["clock"]),
                ]
                self.simulated_ns = [min(times), max(times)]
            return stamps_in(payload, encoding, definition) if definition.stamped else []
        except (ValueError, LookupError, TypeError, struct.error) as error:
            topic.why_unread, topic.unread = f"a message does not decode: {error}", topic.unread + 1
            return []

    def _read(self, block: Block, rows: "array[int]", found: dict[Origin, "array[int]"]) -> None:
        view, base = memoryview(block.data), block.offset - FRAME.size
        if block.chunk:
            base += FRAME.size + 40  # the fields before a plain chunk's records
        for begin, end in messages_in(block):
            number, _, log_ns, publish_ns = MESSAGE.unpack_from(view, begin)
            topic, position, publisher = self._topic(number), len(rows) // 4, None
            name, publish_ns = topic.channel.topic, publish_ns if publish_ns < 1 << 62 else 0
            is_packed = block.chunk and block.chunk.compression
            rows.extend((block.offset if is_packed else base + begin, number, log_ns, publish_ns))
            for at, time_ns, label, call in self._stamps(topic, view[begin + MESSAGE.size : end]):
                is_inner = publisher is not None and not topic.is_transforms
                if len(topic.labels) < MOST_LABELS and not is_inner:
                    topic.labels.add(label)
                label = publisher or "" if is_inner else label if label in topic.labels else "..."
                publisher = label if publisher is None else publisher
                if time_ns:
                    step = (call[0], digest(name, *call[1:])) if call else (-1, 0)
                    own = found[Origin(name, INNER if is_inner else STAMP, label)]
                    own.extend((position, at, time_ns, *step))
            if publish_ns not in (0, log_ns):
                own = found[Origin(name, PUBLISH, publisher or "")]
                own.extend((position, 0, publish_ns, -1, 0))
