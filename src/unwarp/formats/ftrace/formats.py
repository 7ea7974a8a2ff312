"""Turn the event formats in a trace.dat into event classes, and plans for `repack.c`.

A kernel declares thousands of events, many with the same fields, so each distinct list of
fields is parsed once. `print fmt` is not evaluated: fields keep their recorded values.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unwarp import limits
from unwarp.formats.ftrace.cpus import unique_members
from unwarp.model import Catalog
from unwarp.schema import (
    Array,
    ByteOrder,
    EventClass,
    FieldType,
    Integer,
    Location,
    Scope,
    StreamClass,
    String,
    Struct,
)
from unwarp.values import frozen

# These mirror plan.h.
_FIXED, _DATA_LOC, _REL_LOC, _TAIL, _STACK = range(5)
_RAW, _TEXT, _COUNTED, _SYMBOL, _CONSTANT, _PRINTED = range(6)
_COMMON_BYTES = 8

#: What `repack.c` writes before each payload.
COMMON_CONTEXT = Struct(
    (
        ("pid", Integer(32, signed=True)),
        ("comm", String()),
        ("flags", Integer(8, base=16)),
        ("preempt_count", Integer(8)),
    )
)

_HEAD = re.compile(r"name: *(\S+)\s+ID: *(\d{1,5})\s+format:")
_FIELD = re.compile(
    r"field(?: special)?:([^;\n]{1,400});\s*offset:(\d{1,7});\s*size:(\d{1,7});(?:\s*signed:(\d))?"
)
_DECLARATION = re.compile(r"(.*[\s*\]])(\w+)\s*(?:\[(.*)\])?")
_ELEMENT_SIZES = (
    (re.compile(r"\b(long long|_*[a-z]{1,4}64(_t)?)\b"), 8),
    (re.compile(r"\*|\b(long|s?size_t|cpumask_t)\b"), 0),  # the kernel's word
    (re.compile(r"\b(short|_*[a-z]{1,4}16(_t)?)\b"), 2),
    (re.compile(r"\b(char|bool|_*[a-z]{1,4}8(_t)?)\b"), 1),
    (re.compile(r"\b(int|unsigned|pid_t|_*[a-z]{1,4}32(_t)?)\b"), 4),
)
_CODE_ADDRESSES = ("ip", "parent_ip", "func")  # in the tracer's own events
_MESSAGES = {("bprint", "fmt"): _PRINTED, ("bputs", "str"): _CONSTANT}


class _Step(NamedTuple):
    place: int
    form: int
    offset: int
    size: int
    element_size: int = 1


class _Field(NamedTuple):
    name: str
    type: FieldType  # of one element, if the step is counted
    step: _Step


@frozen(eq=False)
class Formats:
    """The classes of a trace.dat, and the tables that the C code reads them by."""

    catalog: Catalog
    class_of_id: NDArray[np.int32]
    plans: NDArray[np.int32]
    steps: NDArray[np.int32]
    needs_symbols: NDArray[np.bool_]  # by class


def _element_size(c_type: str, size: int, length: str | None, word_size: int) -> int:
    for pattern, element_size in _ELEMENT_SIZES:
        if pattern.search(c_type):
            return 1 if size % (element_size or word_size) else element_size or word_size
    count = int(length) if length and length.isdecimal() else 0
    return size // count if count and size / count in (2, 4, 8) else 1


def _is_text(c_type: str, name: str, size: int) -> bool:
    # The wireless drivers keep hardware addresses in arrays of char.
    is_address = size == 6 and name.endswith(("addr", "bssid"))
    return "char" in c_type and not ("unsigned" in c_type or "*" in c_type or is_address)


@lru_cache(maxsize=4096)
def _parse_field(
    parts: tuple[str, ...], own_event: str, byte_order: ByteOrder, word_size: int
) -> _Field | None:
    """`own_event` is the event's name if it belongs to the tracer itself, else empty."""
    declaration = _DECLARATION.fullmatch(parts[0].strip())
    offset, size = int(parts[1]), int(parts[2])
    if not declaration or (offset < _COMMON_BYTES and declaration[2].startswith("common_")):
        return None
    c_type, name, length = declaration.groups()
    signed = parts[3] == "1" if parts[3] else not re.search(r"unsigned|\b_*u\d|\*", c_type)
    is_address = "*" in c_type or (bool(own_event) and name in (*_CODE_ADDRESSES, "caller"))
    base = 16 if is_address else 10

    place = _FIXED if size else _TAIL
    if size == 4 and c_type.startswith(("__data_loc", "__rel_loc")):
        place = _DATA_LOC if c_type.startswith("__data_loc") else _REL_LOC
    elif (own_event, name) == ("kernel_stack", "caller") and offset >= _COMMON_BYTES + 4:
        place, size = _STACK, 0  # declared with 8 entries, recorded with any number
    if place == _FIXED and length is None and size in (1, 2, 4, 8):
        number = Integer(8 * size, signed, byte_order=byte_order, base=base)
        return _Field(name, number, _Step(place, _RAW, offset, size))
    if _is_text(c_type, name, size) and own_event != "raw_data":
        return _Field(name, String(), _Step(place, _TEXT, offset, size))
    each = _element_size(c_type, size if place == _FIXED else 0, length, word_size)
    element = Integer(8 * each, signed and "char" not in c_type, byte_order=byte_order, base=base)
    if place == _FIXED:
        return _Field(name, Array(element, size // each), _Step(place, _RAW, offset, size))
    return _Field(name, element, _Step(place, _COUNTED, offset, size, each))


def _with_names(fields: list[_Field], own_event: str) -> list[_Field]:
    """Add the texts that the addresses in one of the tracer's own events stand for."""
    added = []
    for name, field_type, step in fields:
        if isinstance(field_type, Integer) and step.form == _RAW:
            if name in _CODE_ADDRESSES:
                added.append(_Field(f"{name}_symbol", String(), step._replace(form=_SYMBOL)))
            elif form := _MESSAGES.get((own_event, name)):
                added.append(_Field("message", String(), step._replace(form=form)))
    return fields + added


def _payload(fields: list[_Field]) -> Struct:
    members: list[tuple[str, FieldType]] = []
    for name, field_type, step in fields:
        if step.form == _COUNTED:
            members.append((f"_{name}_length", Integer(32)))
        members.append((name, field_type))
    members = list(unique_members(members))
    position = 0
    for field in fields:
        if field.step.form == _COUNTED:
            length = Location(Scope.PAYLOAD, (members[position][0],))
            position += 1
            members[position] = (members[position][0], Array(field.type, length))
        position += 1
    return Struct(tuple(members))


def parse_formats(
    texts: Iterable[tuple[str, bytes]],
    stream_class: StreamClass,
    byte_order: ByteOrder,
    word_size: int,
) -> Formats:
    """Parse (system, format file) pairs. One that is unreadable leaves its id undeclared."""
    classes: list[EventClass] = []
    class_of_id = np.full(1 << 16, -1, np.int32)
    plans, needs_symbols = [], []
    steps: list[_Step] = []
    known: dict[tuple[str, str], tuple[Struct, tuple[int, ...]]] = {}
    for system, raw in texts:
        text = raw.partition(b"print fmt:")[0].decode(errors="replace")
        head = _HEAD.match(text)
        if not head or int(head[2]) >= len(class_of_id) or class_of_id[int(head[2])] >= 0:
            continue
        own_event = head[1] if system == "ftrace" else ""
        key = (own_event, text[head.end() :])
        if key not in known:
            lines = _FIELD.findall(key[1])
            if len(lines) > limits.FTRACE_FIELDS:
                continue
            parsed = (_parse_field(line, own_event, byte_order, word_size) for line in lines)
            fields = [field for field in parsed if field]
            if own_event:
                fields = _with_names(fields, own_event)
            own = [field.step for field in fields]
            minimum = max((step.offset + step.size for step in own), default=0)
            has_pointers = any(step.place in (_DATA_LOC, _REL_LOC) for step in own)
            known[key] = _payload(fields), (len(steps), len(own), minimum, has_pointers)
            steps += own
        payload, plan = known[key]
        class_of_id[int(head[2])] = len(classes)
        classes.append(EventClass(head[1], int(head[2]), stream_class, payload))
        plans.append(plan)
        needs_symbols.append(bool(own_event))
    return Formats(
        Catalog(classes),
        class_of_id,
        np.array(plans, np.int32),
        np.array(steps, np.int32),
        np.array(needs_symbols, bool),
    )
