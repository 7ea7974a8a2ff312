"""Compile the program that prints one class of events, for `text.c`.

A program prints all of a line but the time, in one of three styles:

    text   chan_0 sched_switch {cpu_id=0} prev_comm="bash" state=RUNNING(0)
    jsonl  , "name": ..., "trace": ..., "stream": ..., "context": {...}, "fields": {...}}
    csv    ,name,trace,stream,"context as JSON","fields as JSON"
"""

import json
import re
from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from unwarp.decode.columns import option_names
from unwarp.decode.program import ENCODINGS, Compiler, Op, context_fields, inside, payload_fields
from unwarp.escapes import plain
from unwarp.native import address_of
from unwarp.schema import (
    Array,
    Blob,
    EventClass,
    FieldType,
    Float,
    Integer,
    Location,
    Optional,
    Scope,
    String,
    Struct,
    alignment_of,
)

_LITERAL, _UNSIGNED, _SIGNED, _RADIX, _FLOAT, _TEXT, _BYTES, _STREAM = range(Op.SINK, Op.SINK + 8)
_UNQUOTED = 3  # a style of text only
_DIGIT_BITS = {2: 1, 8: 3, 16: 4}
LITERAL_PADDING = bytes(32)


class Style(IntEnum):
    TEXT = 0
    JSONL = 1
    CSV = 2


def csv_cell(text: str) -> str:
    """Return text as one CSV cell that no spreadsheet takes for a formula."""
    text = plain(text)
    text = "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;]', text) else text


class LinePrinter(Compiler):
    """`ops` points into this object's memory."""

    def __init__(self, event_class: EventClass, style: Style, with_stream: bool) -> None:
        super().__init__()
        self._style, self._for_people = style, style == Style.TEXT
        self._literals, self._unsaid = bytearray(), ""
        if event_class.rendered and self._for_people:
            self._rendered(event_class, with_stream)
        else:
            self._fields(event_class)
        self._say("\n")
        self.emit(Op.END)
        self._pool = np.frombuffer(self._literals + LITERAL_PADDING, np.uint8)
        self.ops = self.instructions()
        literals = (self.ops["code"] >= _LITERAL) & (self.ops["code"] <= _SIGNED)
        self.ops["b"][literals] += np.uint64(address_of(self._pool))

    def _say(self, text: str) -> None:
        self._unsaid += text

    def _say_json(self, text: str) -> None:
        self._say(text.replace('"', '""') if self._style == Style.CSV else text)

    def _take_unsaid(self) -> tuple[int, int]:
        """Return the size of the text that is still to be printed, and its place in the pool."""
        text, self._unsaid = self._unsaid.encode(), ""
        self._literals += text
        return len(text), len(self._literals) - len(text)

    def here(self) -> int:
        if self._unsaid:
            self.code.append([_LITERAL, *self._take_unsaid()])
        return super().here()

    def _stream(self) -> None:
        self.emit(_STREAM)

    def _rendered(self, event_class: EventClass, with_stream: bool) -> None:
        if with_stream:
            self._stream()
        self._say(" ")
        self.visit_event(event_class, [], self._value, to_end=True)
        self.read(String(), Location(Scope.PAYLOAD, ()))
        self.emit(_TEXT, _UNQUOTED)

    def _fields(self, event_class: EventClass) -> None:
        context, payload = context_fields(event_class), payload_fields(event_class)
        if self._for_people:
            self._stream()
            self._say(f" {plain(event_class.name)}")
            marks = (
                (" {", "}" + " " * bool(payload), "") if context else ("", " " * bool(payload), "")
            )
        elif self._style == Style.JSONL:
            self._say(f', "name": {json.dumps(event_class.name)}')
            self._stream()
            marks = (', "context": {', '}, "fields": {', "}}")
        else:
            self._say(f",{csv_cell(event_class.name)}")
            self._stream()
            marks = (',"{', '}","{', '}"')
        keys = {**self._keys(context), **self._keys(payload)}
        first_of_payload = next(iter(payload.values()), None)

        def show(field: FieldType, location: Location) -> None:
            self._say(marks[1] * (location == first_of_payload))
            self._say_json(keys[location])
            self._value(field, location)

        self._say(marks[0])
        self.visit_event(event_class, list(keys), show)
        self._say(marks[1] * (not payload) + marks[2])

    def _keys(self, fields: Mapping[str, Location]) -> dict[Location, str]:
        return {at: self._key(name, i) for i, (name, at) in enumerate(fields.items())}

    def _key(self, name: str, position: int) -> str:
        if self._for_people:
            return f"{' ' * bool(position)}{plain(name)}="
        return f"{', ' * bool(position)}{json.dumps(name)}: "

    def _value(self, field: FieldType, location: Location) -> None:
        self.align(alignment_of(field))
        if isinstance(field, Integer):
            self._integer(field, location)
        elif isinstance(field, Float):
            self.read(field, location)
            self.emit(_FLOAT, self._style, field.size)
        elif isinstance(field, String | Blob):
            self._say_json('"')
            self.read(field, location)
            if isinstance(field, String):
                self.emit(_TEXT, self._style, ENCODINGS.index(field.encoding))
            else:
                self.emit(_BYTES)
            self._say_json('"')
        elif isinstance(field, Struct):
            self._members(field.members, location, nested=True)
        elif isinstance(field, Array):
            self._say("[")
            self.load(field.length)
            self.loop(lambda: self._value(field.element, location), lambda: self._say(", "))
            self._say("]")
        elif isinstance(field, Optional):
            self.choose(field, lambda _, t: self._value(t, location), lambda: self._say("null"))
        else:
            names = option_names(field)
            self.choose(field, lambda i, t: self._members(((names[i], t),), location, nested=False))

    def _members(
        self, members: tuple[tuple[str, FieldType], ...], location: Location, nested: bool
    ) -> None:
        self._say("{")
        for position, (name, member) in enumerate(members):
            self._say_json(self._key(name, position))
            self._value(member, inside(location, name) if nested else location)
        self._say("}")

    def _integer(self, field: Integer, location: Location) -> None:
        adorned = self._for_people and (field.labels or field.base in _DIGIT_BITS)
        if field.kind == "integer" and not adorned:
            before = self._take_unsaid()
            self.read(field, location)
            self.emit(_SIGNED if field.signed else _UNSIGNED, *before)
            return
        self.read(field, location)
        if field.kind == "boolean":
            false = self.cases(((0, 0),))
            self._say("true")
            done = [self.emit(Op.JUMP)]
            self.land(false)
            self._say("false")
            self.land(done)
            return
        if field.kind != "integer" and not self._for_people:  # bits are not a quantity
            self._say_json('"')
            self.emit(_RADIX, _DIGIT_BITS[16], 2**field.size - 1)
            self._say_json('"')
            return
        labelled = self._for_people and bool(field.labels)
        if labelled:
            self._labels(field)
            self._say("(")
        if self._for_people and field.base in _DIGIT_BITS:
            self.emit(_RADIX, _DIGIT_BITS[field.base], 2 ** (field.size or 64) - 1)
        else:
            self.emit(_SIGNED if field.signed else _UNSIGNED)
        self._say(")" * labelled)

    def _labels(self, field: Integer) -> None:
        """Print the first label that holds the value, or every flag of a bit map that is set."""
        if field.kind == "bit-map":
            for label, ranges in field.labels:
                bits = {bit for low, high in ranges for bit in range(low, min(high, 63) + 1)}
                clear = [self.emit(Op.CASE_BITS, b=sum(1 << bit for bit in bits))]
                self._say(f"+{plain(label)}")
                self.land(clear)
            return
        branches = [(self.cases(ranges), label) for label, ranges in field.labels]
        exits = [self.emit(Op.JUMP)]
        for jumps, label in branches:
            self.land(jumps)
            self._say(plain(label))
            exits.append(self.emit(Op.JUMP))
        self.land(exits)
