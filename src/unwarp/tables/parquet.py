"""A Parquet file. Integers are read as they are, and other cells as the text that spells them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from unwarp.decode.arrays import texts, to_arrow
from unwarp.errors import UnwarpError
from unwarp.model import Ints
from unwarp.schema import FieldType, Float, String
from unwarp.tables.layout import MAX_COLUMNS
from unwarp.tables.names import parse_tick
from unwarp.tables.source import Source
from unwarp.tables.table import Block, Change, Container

_BLOCK_ROWS = 1 << 16


def _is_count(kind: pa.DataType) -> bool:
    """Whether a type counts a unit. A timestamp without a zone is a date, as in text."""
    return bool(pa.types.is_duration(kind) or (pa.types.is_timestamp(kind) and kind.tz))


class ParquetTable(Container):
    place = ": row {0}"

    def __init__(self, source: Source) -> None:
        self.source, self.findings = source, source.findings
        with self._opened() as file:
            schema = file.schema_arrow
        if len(schema) > MAX_COLUMNS:
            raise UnwarpError(source.label, f"has more than {MAX_COLUMNS} columns")
        self.names, kinds = schema.names, dict(enumerate(schema.types))
        self.ticks_ns = {
            at: tick for at, k in kinds.items() if _is_count(k) and (tick := parse_tick(k.unit))
        }
        types: dict[int, FieldType] = {}
        for at, kind in kinds.items():
            if pa.types.is_floating(kind) or kind in (pa.string(), pa.large_string()):
                types[at] = Float(64) if pa.types.is_floating(kind) else String()
        self.types = types

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        try:
            with pq.ParquetFile(self.source.path.__fspath__()) as file:
                yield file
        except (pa.ArrowException, OSError, UnicodeError) as error:
            cause = f"cannot be read as Parquet: {str(error).strip()}"
            advice = "A Parquet file that was cut short has lost the index of its rows."
            raise UnwarpError(self.source.label, cause, advice) from None

    def blocks(self) -> Iterator[Block]:
        done = 0
        with self._opened() as file:
            for batch in filter(len, file.iter_batches(_BLOCK_ROWS, use_threads=False)):
                rows = np.arange(done, done := done + len(batch))
                yield Block(self, list(map(_cells, batch.columns)), rows, rows + 1)

    def rewrite(self, target: Path, changes: Iterable[Change], order: Ints | None) -> None:
        import pyarrow.parquet as pq

        with self._opened() as file:
            table, meta = file.read(), file.metadata
        parts = list(changes)
        rows, done = np.arange(len(table)), len(table)  # in the old cells, and then the new
        for block, _ in parts:
            rows[block.offsets] = np.arange(done, done := done + len(block))
        for at in parts[0][1] if parts else ():
            new = self._typed(pa.concat_arrays([cells[at] for _, cells in parts]), table.field(at))
            old = table.column(at).combine_chunks().cast(new.type)
            column = pa.concat_arrays([old, new]).take(to_arrow(rows))
            table = table.set_column(at, table.field(at).with_type(new.type), column)
        group = meta.row_group(0)
        codec = group.column(0).compression.replace("UNCOMPRESSED", "NONE").removesuffix("_RAW")
        table = table if order is None else table.take(to_arrow(order))
        pq.write_table(table, target, max(group.num_rows, 1), compression=codec)

    def _typed(self, cells: pa.Array, field: pa.Field) -> pa.Array:
        """Keep a column's type, or widen it if its new times need that."""
        kinds = [pa.float64() if pa.types.is_floating(field.type) else field.type]
        kinds += [pa.int64()] * pa.types.is_integer(field.type)
        kinds += [pa.decimal128(38, field.type.scale)] if pa.types.is_decimal(field.type) else []
        for kind in kinds:
            try:
                return (cells.cast(pa.int64()) if _is_count(kind) else cells).cast(kind)
            except pa.ArrowException:
                continue
        cause = f'the new times do not fit column "{field.name}", of type {field.type}'
        raise UnwarpError(self.source.label, cause, "Name this file first, or give --to ctf.")


def _cells(column: pa.Array) -> pa.Array:
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    column = column.cast(pa.int64()) if _is_count(column.type) else column
    if pa.types.is_integer(column.type) and not column.null_count:
        return column
    try:
        return column.cast(pa.string()).fill_null(texts([""])[0])
    except pa.ArrowException:  # lists, structures and bytes
        spell = json.JSONEncoder(ensure_ascii=False, default=_spelled).encode
        return texts(["" if each is None else spell(each) for each in column.to_pylist()])


def _spelled(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)
