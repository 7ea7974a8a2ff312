"""Events as Arrow record batches, with one schema for each event name.

Decoded columns are already in Arrow's layout, so they are wrapped, not copied. Classes that
share a name share a table: a field that one of them lacks is null in its rows, and a field
whose types cannot be joined without loss gets a column for each type.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from unwarp.decode.arrays import dtype_of, texts, to_arrow
from unwarp.decode.columns import (
    Column,
    Lists,
    Numbers,
    Structs,
    Texts,
    by_class,
    columns,
    number_dtype,
    option_names,
    stamps,
)
from unwarp.decode.program import context_fields, payload_fields
from unwarp.model import Batch, Ints, Stream
from unwarp.schema import (
    Array,
    Blob,
    EventClass,
    FieldType,
    Float,
    Integer,
    Location,
    Optional,
    String,
    Struct,
)
from unwarp.time import NO_TIME, OPEN_EARLY, OPEN_LATE
from unwarp.timeline.events import OWN_COLUMNS
from unwarp.timeline.merge import joint_catalog

_BOUNDS = ("earliest_ns", "latest_ns")
_LABEL = pa.dictionary(pa.int32(), pa.string())


def _arrow_type(field_type: FieldType) -> pa.DataType:
    """Two types are avoided because DuckDB or Parquet lacks them: float16 and the empty struct."""
    if isinstance(field_type, Integer):
        boolean = field_type.kind == "boolean"
        return pa.bool_() if boolean else pa.from_numpy_dtype(number_dtype(field_type))
    if isinstance(field_type, Float):
        return pa.float64() if field_type.size > 32 else pa.float32()
    if isinstance(field_type, String | Blob):
        return pa.string() if isinstance(field_type, String) else pa.binary()
    if isinstance(field_type, Array):
        return pa.list_(pa.field("element", _arrow_type(field_type.element)))
    if isinstance(field_type, Optional):
        return _arrow_type(field_type.type)
    if isinstance(field_type, Struct):
        members = list(field_type.members)
    else:
        types = (option.type for option in field_type.options)
        members = list(zip(option_names(field_type), types, strict=True))
    return pa.struct([(name, _arrow_type(t)) for name, t in members]) if members else pa.bool_()


def _joint_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """Return a type that holds every value of both, if there is one."""
    if first == second:
        return first
    for is_kind, kinds in ((pa.types.is_integer, "iu"), (pa.types.is_floating, "f")):
        if is_kind(first) and is_kind(second):
            joint = np.promote_types(dtype_of(first), dtype_of(second))
            return pa.from_numpy_dtype(joint) if joint.kind in kinds else None
    return None


def _array(column: Column, length: int, arrow_type: pa.DataType) -> pa.Array:
    if isinstance(column, Numbers):
        array = to_arrow(column.values)
        return array if array.type == arrow_type else array.cast(arrow_type)
    if isinstance(column, Texts):
        buffers = [None, pa.py_buffer(column.offsets), pa.py_buffer(column.data)]
        return pa.Array.from_buffers(arrow_type, length, buffers)
    if isinstance(column, Lists):
        items = _array(column.items, int(column.offsets[-1]), arrow_type.value_type)
        buffers = [None, pa.py_buffer(column.offsets)]
        return pa.Array.from_buffers(arrow_type, length, buffers, children=[items])
    if isinstance(column, Structs):
        members = zip(column.members.values(), arrow_type, strict=True) if column.members else ()
        children = [_array(member, length, each.type) for member, each in members]
    else:
        children = []
        for number, option in enumerate(column.options.values()):
            chosen = column.selected == number
            option_type = arrow_type if column.optional else arrow_type[number].type
            dense = _array(option, int(chosen.sum()), option_type)
            children.append(dense.take(to_arrow(np.cumsum(chosen) - 1, chosen)))
        if column.optional:
            return children[0]
    if not children:
        return to_arrow(np.ones(length, bool))
    return pa.Array.from_buffers(arrow_type, length, [None], children=children)


@dataclass
class _Source:
    """What fills one column: a field of each of some classes."""

    name: str
    prefix: str  # put before a name that is taken
    type: pa.DataType
    declared: FieldType
    locations: dict[int, Location] = field(default_factory=dict)


def _sources(classes: dict[int, EventClass]) -> dict[str, _Source]:
    """Return the columns for the fields of some classes: payloads, then contexts."""
    found: dict[tuple[str, str], list[_Source]] = defaultdict(list)
    for prefix, fields_of in (("field_", payload_fields), ("context_", context_fields)):
        for class_id, event_class in classes.items():
            for name, location in fields_of(event_class).items():
                declared = event_class.member(location)
                own, rivals = _arrow_type(declared), found[prefix, name]
                source = next((s for s in rivals if _joint_type(s.type, own) is not None), None)
                if source is None:
                    rivals.append(source := _Source(name, prefix, own, declared))
                source.type = _joint_type(source.type, own)
                source.locations[class_id] = location
    named: dict[str, _Source] = {}
    reserved = {*OWN_COLUMNS, *(name for _, name in found)}
    for (prefix, name), rivals in found.items():
        for source in rivals:
            if source is not rivals[0]:
                column = _unused(name, reserved)
            elif name in named or name in OWN_COLUMNS:
                column = _unused(prefix + name, reserved)
            else:
                column = name
            reserved.add(column)
            named[column] = source
    return named


def _unused(name: str, taken: Container[str]) -> str:
    chosen, number = name, 1
    while chosen in taken:
        number += 1
        chosen = f"{name}_{number}"
    return chosen


@cache
def _zeros(count: int) -> NDArray[np.int32]:
    """Batches share these: touching new memory is much of what a table costs."""
    zeros = np.zeros(count, np.int32)
    zeros.flags.writeable = False
    return zeros


def _labels(names: Sequence[str]) -> tuple[pa.Array, NDArray[np.int32]]:
    """Return the distinct names, and where each name is among them."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return texts(list(numbers)), np.array([numbers[n] for n in names], np.int32)


class Tables:
    """Converts the merged batches of some streams. Threads may share it.

    `fields` names the fields of payloads and contexts to keep; None is all of them.
    """

    def __init__(self, streams: Sequence[Stream], fields: Collection[str] | None = None) -> None:
        self._fields = fields
        self._traces = _labels([stream.trace_name for stream in streams])
        self._streams = _labels([stream.name for stream in streams])
        self._classes: dict[str, dict[int, EventClass]] = defaultdict(dict)
        for class_id, event_class in enumerate(joint_catalog(streams)[0]):
            self._classes[event_class.name][class_id] = event_class
        self._timed = all(stream.clock for stream in streams)
        self._bounded = any(stream.has_bounds for stream in streams)
        self._layouts: dict[str, tuple[pa.Schema, dict[str, _Source]]] = {}

    def schema(self, name: str) -> pa.Schema:
        return self._layout(name)[0]

    def _layout(self, name: str) -> tuple[pa.Schema, dict[str, _Source]]:
        if name not in self._layouts:
            classes = self._classes[name]
            sources = {
                column: source
                for column, source in _sources(classes).items()
                if self._fields is None or source.name in self._fields
            }
            fields = [pa.field("time_ns", pa.int64(), nullable=not self._timed)]
            fields += [pa.field(bound, pa.int64()) for bound in _BOUNDS if self._bounded]
            for column, source in sources.items():
                sparse = len(source.locations) < len(classes) or any(
                    isinstance(classes[class_id].member(location), Optional)
                    for class_id, location in source.locations.items()
                )
                labels = getattr(source.declared, "labels", ())
                metadata = {"labels": json.dumps(dict(labels))} if labels else None
                fields.append(pa.field(column, source.type, sparse, metadata))
            fields += [pa.field(label, _LABEL, nullable=False) for label in ("trace", "stream")]
            self._layouts[name] = pa.schema(fields, {"event": name}), sources
        return self._layouts[name]

    def record_batches(self, batch: Batch) -> Iterator[tuple[str, pa.RecordBatch]]:
        """Yield the rows of each name that occurs, in the batch's order."""
        groups: dict[str, list[tuple[int, Ints]]] = defaultdict(list)
        for class_id, rows in by_class(batch):
            groups[batch.catalog[class_id].name].append((class_id, rows))
        for name, group in groups.items():
            parts = [self._convert(batch, name, *each) for each in group]
            if len(parts) == 1:
                yield name, parts[0]
                continue
            order = np.argsort(np.concatenate([rows for _, rows in group]), kind="stable")
            joined = pa.Table.from_batches(parts).take(to_arrow(order)).combine_chunks()
            yield from ((name, part) for part in joined.to_batches())

    def _convert(self, batch: Batch, name: str, class_id: int, rows: Ints) -> pa.RecordBatch:
        schema, sources = self._layout(name)
        own = {c: s.locations[class_id] for c, s in sources.items() if class_id in s.locations}
        times, streams = stamps(batch, rows)
        arrays = [to_arrow(times, None if self._timed else times != NO_TIME)]
        if self._bounded:
            for bound in (batch.events[side][rows] for side in _BOUNDS):
                arrays.append(to_arrow(bound, (bound != OPEN_EARLY) & (bound != OPEN_LATE)))
        decoded = columns(batch, class_id, rows, own)
        for column, source in sources.items():
            if column in own:
                arrays.append(_array(decoded[column], len(rows), source.type))
            else:
                arrays.append(pa.nulls(len(rows), source.type))
        for names, numbers in (self._traces, self._streams):
            if len(names) == 1:
                indices = _zeros(1 << len(rows).bit_length())[: len(rows)]
            else:
                indices = streams if len(names) == len(numbers) else numbers[streams]
            buffers = [None, pa.py_buffer(indices)]
            arrays.append(pa.DictionaryArray.from_buffers(_LABEL, len(rows), buffers, names))
        return pa.RecordBatch.from_arrays(arrays, schema=schema)
