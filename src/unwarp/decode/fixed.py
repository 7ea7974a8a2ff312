"""Copy fields that lie at a constant place straight into columns.

Most fields are whole bytes at a fixed distance from the start of their packet or of their
event's body. A tight loop for each is several times faster than the machine, which reads
the rest: whatever follows a field of varying size, padding or single bits.
"""

from collections.abc import Collection

import numpy as np

from unwarp import native
from unwarp.model import Batch, Bytes, Ints
from unwarp.schema import (
    Blob,
    EventClass,
    FieldType,
    Float,
    Integer,
    Location,
    Scope,
    String,
    alignment_of,
)

_NUMBER, _BIG_NUMBER, _TEXT = range(3)
_LONGEST_TEXT = 64  # room for all of it is set aside in every row
_PACKET = (Scope.PACKET_HEADER, Scope.PACKET_CONTEXT)
_BODY = (Scope.COMMON_CONTEXT, Scope.EVENT_CONTEXT, Scope.PAYLOAD)


def _size_bytes(field: FieldType) -> int | None:
    if alignment_of(field) != 8:
        return None
    if isinstance(field, Integer | Float):
        return field.size // 8 if field.size in (8, 16, 32, 64) else None
    if isinstance(field, String | Blob) and isinstance(field.length, int):
        return field.length
    return None


def _form(field: FieldType, size: int) -> int | None:
    if isinstance(field, Integer | Float) and not field.reversed_bits:
        return _BIG_NUMBER if field.byte_order == "big" else _NUMBER
    plain = isinstance(field, String) and field.encoding == "utf-8"
    return _TEXT if plain and size <= _LONGEST_TEXT else None


def _places(event_class: EventClass, scopes: tuple[Scope, ...]) -> dict[Location, tuple[int, ...]]:
    """Return the offset, size and form of the fields that precede the first irregular one."""
    places: dict[Location, tuple[int, ...]] = {}
    offset = 0
    for scope in scopes:
        struct = event_class.scope(scope)
        if alignment_of(struct) > 8:
            break
        for name, field in struct.members:
            if (size := _size_bytes(field)) is None:
                return places
            if (form := _form(field, size)) is not None:
                places[Location(scope, (name,))] = offset, size, form
            offset += size
    return places


class FixedFields:
    """Those of some fields of a class that lie at a constant place: `locations`."""

    def __init__(self, event_class: EventClass, wanted: Collection[Location]) -> None:
        found = {
            location: (scopes == _BODY, *place)
            for scopes in (_PACKET, _BODY)
            for location, place in _places(event_class, scopes).items()
            if location in wanted
        }
        self.locations, self._places = list(found), list(found.values())

    def fill(self, batch: Batch, rows: Ints) -> list[list[Bytes]] | None:
        """Return each field's values, or its offsets and text. None: ask the machine instead."""
        buffers, table = [], []
        for place in self._places:
            *_, size, form = place
            sizes = [4 * len(rows) + 4] * (form == _TEXT) + [size * len(rows)]
            buffers.append(own := [np.empty(each, np.uint8) for each in sizes])
            table.append((*place, native.address_of(own[0]), native.address_of(own[-1])))
        events, fields = np.ascontiguousarray(batch.events), np.array(table, np.uint64)
        tables = (events, len(events), batch.packets, len(batch.packets))
        if table and native.call("unwarp_fixed", fields, len(table), *tables, rows, len(rows)):
            return None
        for own in buffers:
            if len(own) == 2:
                own[1] = own[1][: own[0].view(np.int32)[-1]]
        return buffers
