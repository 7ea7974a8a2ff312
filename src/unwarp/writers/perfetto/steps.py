"""Encode events apart from one another, as the steps that `tracks` puts in place.

A step holds an event's fields as Perfetto's arguments, and the little that says where it
belongs. Making one needs no other event, so any core or machine can.
"""

import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from unwarp import native
from unwarp.decode.columns import option_names, undecodable
from unwarp.decode.program import ENCODINGS, Compiler, Op, Status, inside
from unwarp.model import Batch, Bytes, Stream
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
    alignment_of,
)
from unwarp.timeline.merge import joint_catalog
from unwarp.writers.perfetto import wire
from unwarp.writers.perfetto.meaning import OWN_TRACK, Meaning, Note, Vocabulary

STEP = np.dtype(
    [
        ("time_ns", "i8"),
        *((name, "u8") for name in ("identity", "key")),
        *((name, "i4") for name in ("tid", "pid", "cpu", "subject_tid", "subject_pid")),
        *((name, "u4") for name in ("stream", "name_id", "slice_name_id", "fields_size")),
        ("ftrace_size", "u2"),
        *((name, "u1") for name in ("name_size", "subject_name_size")),
        *((name, "u1") for name in ("edge", "family", "flags", "scheduling")),
        ("size", "u4"),
    ]
)
_KIND = np.dtype([("ops", "u8"), ("step", STEP)])
_NUMBER, _FLOAT, _TEXT, _HEX, _OPEN, _CLOSE, _NOTE_NUMBER, _NOTE_TEXT = range(Op.SINK, Op.SINK + 8)
_UNCOMPILED = len(Status)
_ROW, _USED = 0, 1
_PAGE_BYTES = 4 << 20


class _Encoder(Compiler):
    """The program for one class."""

    def __init__(self, event_class: EventClass, meaning: Meaning, ids: dict[str, int]) -> None:
        super().__init__()
        self._meaning, self._ids = meaning, ids
        self.visit_event(event_class, list(meaning.arguments), self._show)
        self.emit(Op.END)
        self.ops = self.instructions()

    def _show(self, field: FieldType, location: Location) -> None:
        if location in self._meaning.hidden and isinstance(field, Integer | String):
            self.align(alignment_of(field))
            self.read(field, location)
        else:
            self._argument(field, location, wire.EVENT_ARGUMENT, self._meaning.arguments[location])
        for note in self._meaning.notes.get(location, ()):
            seed = zlib.crc32(ascii(location.path).encode()) if note == Note.KEY else 0
            self.emit(_NOTE_TEXT if isinstance(field, String) else _NOTE_NUMBER, note, seed)

    def _put(self, code: int, number: int, name: str | None, value: bytes, detail: int = 0) -> None:
        label = b"" if name is None else wire.field(wire.ARGUMENT_NAME_ID, self._ids[name])
        prefix = wire.tag(number, wire.SIZED) + b"\0" + label + value
        self.emit(code, len(prefix) + 8 * detail, int.from_bytes(prefix, "little"))

    def _argument(
        self, field: FieldType, location: Location, number: int, name: str | None
    ) -> None:
        self.align(alignment_of(field))
        if isinstance(field, Integer):
            self.read(field, location)
            self._put(_NUMBER, number, name, wire.tag(_value_field(field), wire.VARINT))
        elif isinstance(field, Float):
            self.read(field, location)
            self._put(
                _FLOAT, number, name, wire.tag(wire.ARGUMENT_DOUBLE, wire.FIXED64), field.size
            )
        elif isinstance(field, String | Blob):
            self.read(field, location)
            is_json = self._meaning.flags & OWN_TRACK and location.path == ("args",)
            text = wire.tag(wire.ARGUMENT_JSON if is_json else wire.ARGUMENT_TEXT, wire.SIZED)
            if isinstance(field, String):
                self._put(_TEXT, number, name, text, ENCODINGS.index(field.encoding))
            else:
                self._put(_HEX, number, name, text)
        elif isinstance(field, Optional):
            self.choose(field, lambda _, inner: self._argument(inner, location, number, name))
        else:
            start = self._new_register()
            self._put(_OPEN, number, name, b"", start)
            if isinstance(field, Struct):
                for own, member in field.members:
                    self._argument(member, inside(location, own), wire.ARGUMENT_MEMBER, own)
            elif isinstance(field, Array):
                self.load(field.length)
                self.loop(lambda: self._argument(field.element, location, wire.ARGUMENT_ITEM, None))
            else:
                names = option_names(field)
                self.choose(
                    field, lambda i, t: self._argument(t, location, wire.ARGUMENT_MEMBER, names[i])
                )
            self.emit(_CLOSE, start)


def _value_field(integer: Integer) -> int:
    if integer.kind == "boolean":
        return wire.ARGUMENT_BOOLEAN
    if integer.signed:
        return wire.ARGUMENT_SIGNED
    return wire.ARGUMENT_POINTER if integer.base == 16 else wire.ARGUMENT_UNSIGNED


class Steps:
    """Encodes the merged batches of some streams. Threads may share it.

    `origins` has a `struct origin` for each stream.
    """

    def __init__(self, origins: NDArray[np.int32], streams: Sequence[Stream]) -> None:
        self._origins, self._catalog = origins, joint_catalog(streams)[0]
        self._vocabulary, self._lock = Vocabulary(self._catalog), threading.Lock()
        self._encoders: dict[int, _Encoder] = {}
        self._compiled = np.zeros(len(self._catalog), _KIND), 1  # kinds; registers needed

    def _compile(self, class_id: int) -> None:
        with self._lock:
            if class_id in self._encoders:
                return
            event_class, ids = self._catalog[class_id], self._vocabulary.event_ids
            meaning = self._vocabulary.meaning(event_class)
            encoder = _Encoder(event_class, meaning, self._vocabulary.argument_ids)
            kinds, self._encoders[class_id] = self._compiled[0].copy(), encoder
            kinds["ops"][class_id] = native.address_of(encoder.ops)
            step = kinds["step"][class_id]
            step["name_id"], step["key"] = ids[event_class.name], ids.get(meaning.pair, 0)
            step["slice_name_id"] = ids[meaning.slice_name or event_class.name]
            for name in ("edge", "family", "flags", "scheduling"):
                step[name] = getattr(meaning, name)
            self._compiled = kinds, max(self._compiled[1], encoder.register_count)

    def _pages(self, batch: Batch) -> Iterator[Bytes]:
        events, done = np.ascontiguousarray(batch.events), np.zeros(2, np.int64)
        page = np.empty(_PAGE_BYTES, np.uint8)
        while True:
            kinds, register_count = self._compiled
            status = native.call(
                "unwarp_perfetto_steps",
                *(kinds, len(kinds), np.zeros(register_count, np.uint64)),
                *(self._origins, len(self._origins), events, len(events)),
                *(batch.packets, len(batch.packets), page, len(page), done),
            )
            if status == _UNCOMPILED:
                self._compile(int(events[done[_ROW]]["class_id"]))
                continue
            if status not in (Status.OK, Status.FULL):
                raise undecodable(batch, int(done[_ROW]))
            yield page[: done[_USED]]
            if status == Status.OK:
                return
            page = np.empty(_PAGE_BYTES if done[_USED] else 4 * len(page), np.uint8)
            done[_USED] = 0

    def __call__(self, batches: Iterable[Batch]) -> list[Bytes]:
        return [page for batch in batches for page in self._pages(batch) if len(page)]
