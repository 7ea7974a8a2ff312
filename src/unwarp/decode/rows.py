"""Lay Arrow columns out as the records that the field machine reads.

A reader that gets its values from a library hands them over here, and never packs bytes.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp.decode.arrays import texts, to_arrow, to_numpy
from unwarp.decode.columns import number_dtype
from unwarp.finding import Finding
from unwarp.model import Batch, Records, Stream
from unwarp.schema import Blob, FieldType, Float, Integer, String, Struct

_BYTES = pa.large_binary()
_NOTHING, _NUL = texts(["", "\0"]).cast(_BYTES)


def batch_of(
    stream: Stream,
    events: Records,
    columns: Mapping[str, pa.Array],
    findings: Sequence[Finding] = (),
) -> Batch:
    """Give events the payloads that their classes name, from columns as long as `events`.

    Sets `start` and `size_bits` in `events`. A member is a number of 8, 16, 32 or 64 bits, a
    `String()`, or a Blob, whose length is fixed or is a member like any other. A null is zero
    or empty, and a NUL in text is spelled `\\x00`.
    """
    layouts: dict[Struct, int] = {}
    layout_of = np.zeros(len(stream.catalog), np.uint32)
    for class_id in np.flatnonzero(np.bincount(events["class_id"])).tolist():
        layout_of[class_id] = layouts.setdefault(stream.catalog[class_id].payload, len(layouts))
    chosen = layout_of[events["class_id"]]
    groups = np.split(np.argsort(chosen, kind="stable"), np.cumsum(np.bincount(chosen))[:-1])
    members = {member for payload in layouts for member in payload.members}
    encoded = {(name, kind): _encoded(columns[name], kind) for name, kind in members}
    events["start"] = events["size_bits"] = size = 0
    pieces = [np.zeros(0, np.uint8)]
    for payload, rows in zip(layouts, groups, strict=False):
        if parts := [encoded[member] for member in payload.members]:
            if len(layouts) > 1:
                parts = [part.take(to_arrow(rows)) for part in parts]
            _, edges, data = pc.binary_join_element_wise(*parts, _NOTHING).buffers()
            edges = np.frombuffer(edges, np.int64, len(rows) + 1)
            events["start"][rows] = 8 * (size + edges[:-1])
            events["size_bits"][rows] = 8 * np.diff(edges)
            pieces.append(np.frombuffer(data, np.uint8, edges[-1]))
            size += edges[-1]
    return Batch.of_records(stream, events, np.concatenate(pieces), findings=findings)


def _encoded(column: pa.Array, kind: FieldType) -> pa.Array:
    """Return each value's bytes."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if isinstance(kind, Integer | Float):
        dtype = number_dtype(kind).newbyteorder(kind.byte_order)
        data = pa.py_buffer(to_numpy(column).astype(dtype))
        edges = pa.py_buffer(np.arange(len(column) + 1) * dtype.itemsize)
        return pa.Array.from_buffers(_BYTES, len(column), [None, edges, data])
    assert isinstance(kind, String | Blob)
    column = column.cast(_BYTES).fill_null(_NOTHING)
    if isinstance(kind, Blob):
        return column
    if not np.frombuffer(column.buffers()[2] or b"", np.uint8).all():
        column = pc.replace_substring(column, "\0", "\\x00")
    return pc.binary_join_element_wise(column, _NUL, _NOTHING)
