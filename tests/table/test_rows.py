"""Arrow columns go in, and the field machine reads the same values back."""

import numpy as np
import pyarrow as pa

from unwarp.decode.columns import by_class, columns
from unwarp.decode.program import payload_fields
from unwarp.decode.rows import batch_of
from unwarp.model import EVENT, Catalog, Stream
from unwarp.schema import (
    Blob,
    EventClass,
    Float,
    Integer,
    Location,
    Scope,
    StreamClass,
    String,
    Struct,
)


class Made(Stream):
    name = trace_name = "made"

    def __init__(self, *payloads):
        shared = StreamClass()
        classes = [EventClass("e", at, shared, Struct(each)) for at, each in enumerate(payloads)]
        self.catalog = Catalog(classes)

    def read(self, request):
        return iter(())


def read_back(stream, class_ids, given):
    events = np.zeros(len(class_ids), EVENT)
    events["class_id"] = class_ids
    batch = batch_of(stream, events, given)
    found = [{} for _ in class_ids]
    for class_id, rows in by_class(batch):
        fields = payload_fields(stream.catalog[class_id])
        for name, column in columns(batch, class_id, rows, fields).items():
            for row, value in zip(rows, column.to_list(), strict=True):
                found[row][name] = value
    return found


def test_each_event_takes_the_members_of_its_class_in_their_order():
    size = Location(Scope.PAYLOAD, ("size",))
    stream = Made(
        (("id", Integer(64)), ("note", String()), ("load", Float(64))),
        (),
        (("note", String()), ("size", Integer(16, byte_order="big")), ("data", Blob(size))),
    )
    given = {
        "id": pa.array([7, 2**64 - 1, None, None, None], pa.uint64())[1:],
        "note": pa.array(["é", "x", None, "a\0b"]).dictionary_encode(),
        "load": pa.chunked_array([[0.5, 1.0], [2.0, -3.0]]),
        "size": pa.array([0, 0, 3, 0]),
        "data": pa.array([None, b"ignored", b"\0\1\2", None]),
    }

    assert read_back(stream, [0, 1, 2, 0], given) == [
        {"id": 2**64 - 1, "note": "é", "load": 0.5},
        {},
        {"note": "", "size": 3, "data": b"\0\1\2"},
        {"id": 0, "note": "a\\x00b", "load": -3.0},
    ]
    assert read_back(stream, [], {}) == []
