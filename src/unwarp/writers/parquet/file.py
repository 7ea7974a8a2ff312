"""One Parquet file, joined from row groups that were encoded apart.

pyarrow's writer encodes on one core and keeps its file open. Here each row group is encoded
as a small file of its own, on any thread or machine. Its pages are appended as they are, and
the offsets in its footer are moved. Footers wait on disk, so memory does not grow.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from unwarp.writers.parquet import thrift

_MAGIC = b"PAR1"
# Field numbers in parquet.thrift.
_FILE_ROWS, _FILE_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_OFFSETS, _GROUP_ORDINAL = 1, (5,), 7
_CHUNK_OFFSETS, _CHUNK_METADATA = (2,), 3
_PAGE_OFFSETS = (9, 10, 11, 14)


def encode(batches: Sequence[pa.RecordBatch]) -> bytes:
    """Return a Parquet file with one row group: integers as differences, text by dictionary."""
    table, sink = pa.Table.from_batches(batches), pa.BufferOutputStream()
    integers = [each.name for each in table.schema if pa.types.is_integer(each.type)]
    texts = [each.name for each in table.schema if each.type == pa.string()]
    with pq.ParquetWriter(
        sink,
        table.schema,
        compression="zstd",
        compression_level=1,
        column_encoding=dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
        use_dictionary=[*texts, "trace", "stream"],
        write_statistics=integers,
        write_page_index=False,
        write_batch_size=8192,
    ) as writer:
        writer.write_table(table, row_group_size=max(len(table), 1))
    return bytes(sink.getvalue().to_pybytes())


def _move(fields: thrift.Fields, numbers: Sequence[int], distance: int) -> None:
    for number in numbers:
        if number in fields and fields[number][1]:  # zero stands for none
            fields[number] = thrift.I64, fields[number][1] + distance


class JoinedFile:
    """Holds no file open between calls."""

    def __init__(self, path: Path) -> None:
        self._path, self._groups_path = path, path.with_name(f".{path.name}.groups")
        self._size, self._group_count, self.rows = len(_MAGIC), 0, 0
        self._footer: thrift.Fields = {}
        with path.open("xb") as file:
            file.write(_MAGIC)

    def append(self, encoded: bytes) -> None:
        """Add the rows of a result of `encode`. All must have the same schema."""
        footer_start = len(encoded) - 8 - int.from_bytes(encoded[-8:-4], "little")
        self._footer = thrift.Reader(encoded[footer_start:-8]).struct()
        distance = self._size - len(_MAGIC)
        with self._groups_path.open("ab") as file:
            for group in self._footer.pop(_FILE_GROUPS)[1][1]:
                group.pop(_GROUP_ORDINAL, None)  # 16 bits, and only encryption needs it
                _move(group, _GROUP_OFFSETS, distance)
                for chunk in group[_GROUP_COLUMNS][1][1]:
                    _move(chunk, _CHUNK_OFFSETS, distance)
                    _move(chunk[_CHUNK_METADATA][1], _PAGE_OFFSETS, distance)
                file.write(thrift.encode_fields(group) + b"\0")
                self._group_count += 1
        with self._path.open("ab") as file:
            self._size += file.write(memoryview(encoded)[len(_MAGIC) : footer_start])
        self.rows += self._footer[_FILE_ROWS][1]

    def close(self) -> None:
        self._footer[_FILE_ROWS] = thrift.I64, self.rows
        before = {number: f for number, f in self._footer.items() if number < _FILE_GROUPS}
        after = {number: f for number, f in self._footer.items() if number > _FILE_GROUPS}
        with self._path.open("ab") as file, self._groups_path.open("rb") as groups:
            file.write(thrift.encode_fields(before))
            file.write(thrift.field_head(thrift.LIST, _FILE_GROUPS, _FILE_ROWS))
            file.write(thrift.list_head(thrift.STRUCT, self._group_count))
            shutil.copyfileobj(groups, file)
            file.write(thrift.encode_fields(after, _FILE_GROUPS) + b"\0")
            file.write((file.tell() - self._size).to_bytes(4, "little") + _MAGIC)
        self._groups_path.unlink()
