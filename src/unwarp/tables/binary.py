"""Fixed binary records, described by a layout such as `<ticks:u48,kind:u4,_:u12,id:u32`.

Fields follow one another with no alignment. As in C and CTF, little-endian bit fields fill
a byte from its low bit, and big-endian ones from its high bit.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from unwarp import limits
from unwarp.decode.arrays import to_arrow
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Place, Verdict
from unwarp.model import Bytes
from unwarp.schema import FieldType, Float, Integer, String
from unwarp.tables.cells import strings
from unwarp.tables.source import CHUNK_BYTES, Source
from unwarp.tables.table import Block, Table
from unwarp.values import frozen

_BLOCK_ROWS = 1 << 14  # so few that the processor's cache holds their events
_EXAMPLE = (
    "Write it like '<ticks:u64,id:u32,kind:u16,_:u16'. Types are u1 to u64, i1 to i64, f32, f64 "
    "and char[N]; a field named _ is padding."
)
_CUT = Diagnosis(
    "truncated/cut-binary-row",
    Verdict.FAULT,
    "The file ends in the middle of a record.",
    "Its size is not a multiple of the layout's: the capture was cut short, or the layout is "
    "not the file's.",
    "Every whole record was kept. Check --layout, padding included.",
)


@frozen
class Field:
    """`form` is a NumPy kind: u, i, f or S."""

    name: str
    form: str
    start_bit: int
    size_bits: int

    @property
    def held_bytes(self) -> int:
        """The size of the narrowest machine integer that holds it."""
        return next(size for size in (1, 2, 4, 8) if 8 * size >= self.size_bits)

    @property
    def type(self) -> FieldType:
        if self.form in "ui":
            return Integer(8 * self.held_bytes, signed=self.form == "i")
        return Float(self.size_bits) if self.form == "f" else String()


class BinaryTable(Table):
    """A file that holds nothing but records. `fields` leaves out their padding."""

    place = ": record {0}, at byte {1}"

    def __init__(self, source: Source, text: str) -> None:
        def refuse(cause: str) -> UnwarpError:
            return UnwarpError(f"layout '{text}'", cause, _EXAMPLE)

        byte_order, items = text.strip()[:1], text.strip()[1:].rstrip(", ").split(",")
        if byte_order not in ("<", ">"):
            raise refuse("it must start with < (little-endian) or > (big-endian)")
        fields, start = [], 0
        for item in items:
            name, _, kind = (part.strip() for part in item.rpartition(":"))
            match = re.fullmatch(r"([uisf])(\d{1,2})|char\[(\d{1,6})\]", kind.lower())
            if not name or not match:
                raise refuse(f'"{item.strip()}" is not a name, a colon and a type')
            form = match[1].replace("s", "i") if match[1] else "S"
            size = int(match[2]) if match[1] else 8 * int(match[3])
            if not size or (form != "S" and size > 64) or (form == "f" and size not in (32, 64)):
                raise refuse(f'there is no type "{kind}"')
            if form in "fS" and start % 8:
                raise refuse(f'"{name}" must start on a whole byte')
            if name != "_":
                fields.append(Field(name, form, start, size))
            start += size
        if start % 8 or start > 8 * limits.ROW_BYTES:
            raise refuse(f"a record of {start} bits is too long, or not a whole number of bytes")
        self.source, self.fields, self.findings = source, fields, source.findings
        self.names, self._order = [each.name for each in fields], byte_order
        self.record_bytes = start // 8
        self.types = {at: each.type for at, each in enumerate(fields)}
        if extra := source.size % self.record_bytes:
            detail = f"{extra} bytes follow the last whole record of {self.record_bytes} bytes."
            self.findings += (_CUT.at(Place(source.label, source.size - extra, detail=detail)),)

    def blocks(self) -> Iterator[Block]:
        size, done = self.record_bytes, 0
        for chunk, _ in self.source.chunks(size * min(_BLOCK_ROWS, CHUNK_BYTES // size + 1)):
            if count := len(chunk) // size:
                records = np.frombuffer(chunk, np.uint8, count * size).reshape(count, size)
                rows, done = np.arange(done, done + count), done + count
                columns = [_column(self._read(field, records)) for field in self.fields]
                yield Block(self, columns, rows * size, rows + 1)

    def _read(self, field: Field, records: Bytes) -> NDArray[Any]:
        """Return one field of each line of `records`, in the narrowest type that holds it."""
        first, skipped = divmod(field.start_bit, 8)
        data = records[:, first : (field.start_bit + field.size_bits + 7) // 8]
        if field.form == "S" or (not skipped and field.size_bits in (8, 16, 32, 64)):
            return data.view(f"{self._order}{field.form}{data.shape[1]}")[:, 0]
        if self._order == ">":
            data, skipped = data[:, ::-1], -(field.start_bit + field.size_bits) % 8
        values = data[:, 0].astype(np.uint64) >> np.uint64(skipped)
        for byte in range(1, data.shape[1]):
            values |= data[:, byte].astype(np.uint64) << np.uint64(8 * byte - skipped)
        spare = 64 - field.size_bits
        extended: NDArray[Any] = (values << np.uint64(spare)).view(f"{field.form}8") >> spare
        return extended.astype(f"{field.form}{field.held_bytes}")


def _column(values: NDArray[Any]) -> pa.Array:
    if values.dtype.kind != "S":
        return to_arrow(values.astype(values.dtype.newbyteorder("=")))
    text = np.ascontiguousarray(values).view(np.uint8).reshape(len(values), -1)
    kept = np.logical_and.accumulate(text != 0, axis=1)
    return strings(text[kept], np.append(0, np.cumsum(kept.sum(axis=1))))
