"""The event classes of repacked records. The C core writes these fields in this order."""

from functools import cache

from unwarp.formats.ktrace.layout import Layout
from unwarp.formats.ktrace.types import Kind, RecordType, System, types_of
from unwarp.model import Catalog
from unwarp.schema import (
    Array,
    Blob,
    Clock,
    EventClass,
    FieldType,
    Integer,
    Location,
    Scope,
    StreamClass,
    String,
    Struct,
)

WALL_CLOCK = Clock("realtime", absolute=True)
UNKNOWN = RecordType("UNKNOWN", "", Kind.UNKNOWN)

Members = tuple[tuple[str, FieldType], ...]

_INT, _LONG = Integer(32, signed=True), Integer(64, signed=True)
_SIZE, _HEX, _FLAG = Integer(32), Integer(64, base=16), Integer(8)
_DIRECTION = Integer(32, labels=(("read", ((0, 0),)), ("write", ((1, 1),))))
_DATA: Members = (("size", _SIZE), ("data", Blob(Location(Scope.PAYLOAD, ("size",)))))
_CALL: Members = (("number", _INT), ("name", String()))
_ERROR: Members = (("errno", _INT), ("errno_name", String()))


def _list(name: str, element: FieldType) -> Members:
    return ("count", _SIZE), (name, Array(element, Location(Scope.PAYLOAD, ("count",))))


_PAYLOADS: dict[Kind, Members] = {
    Kind.UNKNOWN: (("type", Integer(16)), *_DATA),
    Kind.BYTES: _DATA,
    Kind.EMPTY: (),
    Kind.CALL: (*_CALL, *_list("arguments", _HEX)),
    Kind.RETURN: (*_CALL, *_ERROR, ("value", _LONG)),
    Kind.PATH: (("path", String()),),
    Kind.IO: (("fd", _INT), ("direction", _DIRECTION), *_DATA),
    Kind.SIGNAL: (
        ("signal", _INT),
        ("name", String()),
        ("handler", _HEX),
        ("mask", _HEX),
        ("code", _INT),
    ),
    Kind.SWITCH: (("out", _FLAG), ("user", _FLAG), ("message", String())),
    Kind.ABI_NAME: (("name", String()),),
    Kind.ABI_FLAGS: (("flags", _HEX),),
    Kind.TEXT: (("text", String()),),
    Kind.TEXTS: _list("texts", String()),
    Kind.USER: (("id", String()), *_DATA),
    Kind.STRUCT: (("name", String()), *_DATA),
    Kind.STRUCT_ARRAY: (("name", String()), ("element_size", _LONG), *_DATA),
    Kind.MIB: _list("numbers", _INT),
    Kind.DESCRIPTOR: (("fd", _LONG), ("type", _LONG)),
    Kind.FAULT: (("address", _HEX), ("protection", _HEX)),
    Kind.FAULT_END: (("result", _LONG),),
    Kind.PLEDGE: (*_CALL, ("promises", _HEX), *_ERROR),
    Kind.PIN: (*_CALL, ("address", _HEX), *_ERROR),
}


@cache
def catalog_of(layout: Layout) -> Catalog:
    """Return a class for each type, in the order of `types_of`, and then one for the rest."""
    context: Members = (
        ("pid", _INT),
        *([("tid", _INT)] if layout.thread[1] else []),
        ("comm", String()),
        *([("cpu_id", _INT)] if layout.cpu[1] else []),
    )
    shared = StreamClass(clock=WALL_CLOCK, common_context=Struct(context))
    classes = []
    for position, it in enumerate((*types_of(layout.system).values(), UNKNOWN)):
        members = _PAYLOADS[it.kind]
        if it.kind is Kind.RETURN and layout.system is System.NETBSD:
            members += (("second_value", _LONG),)
        classes.append(EventClass(it.name, position, shared, Struct(members), rendered=True))
    return Catalog(classes)
