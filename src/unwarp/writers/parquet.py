"""Stream a timeline into one Parquet file for each event name.

Rows wait by name within one memory budget. When it is spent, the name that holds most
becomes a row group, so frequent events get large groups and rare ones few.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from threading import Lock

import pyarrow as pa
import pyarrow.parquet as pq

from unwarp.model import Stream
from unwarp.output import file_names
from unwarp.threads import map_in_order
from unwarp.timeline.merge import joint_catalog
from unwarp.timeline.pieces import PieceMapper, Worker
from unwarp.writers.arrow import Tables

_WAITING_BYTES = 16 << 20
_PIECES_AHEAD = 8  # a cluster's wait here, not yet encoded
_BATCH_OVERHEAD_BYTES = 1 << 10  # of each column

_Rows = tuple[str, pa.RecordBatch]


class _File:
    """Integers are coded as differences, text by dictionary. It is open only while it grows."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._path, self._pages, self._lock = path, BytesIO(), Lock()
        self.groups: deque[tuple[list[pa.RecordBatch], bool]] = deque()  # and if it is the last
        integers = [each.name for each in schema if pa.types.is_integer(each.type)]
        texts = [each.name for each in schema if each.type == pa.string()]
        self._writer = pq.ParquetWriter(
            self._pages,
            schema,
            compression="zstd",
            compression_level=1,
            column_encoding=dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
            use_dictionary=[*texts, "trace", "stream"],
            write_statistics=integers,
            write_batch_size=8192,
        )

    def write_next(self) -> int:
        """Write the oldest of its `groups`, on any thread, and return the number of rows."""
        with self._lock, self._path.open("ab") as file:
            rows, closes = self.groups.popleft()
            if count := sum(map(len, rows)):
                self._writer.write_table(pa.Table.from_batches(rows), count)
            if closes:
                self._writer.close()
            file.write(self._pages.getvalue())
            self._pages.truncate(self._pages.seek(0))
        return count


def _converter(streams: Sequence[Stream]) -> Worker[list[_Rows]]:
    tables = Tables(streams)
    return lambda batches: [rows for batch in batches for rows in tables.record_batches(batch)]


def _due(pieces: Iterable[list[_Rows]], paths: dict[str, Path]) -> Iterator[_File]:
    """Yield a file each time that it is given a row group."""
    waiting: dict[str, list[pa.RecordBatch]] = defaultdict(list)
    sizes: Counter[str] = Counter()
    files: dict[str, _File] = {}

    def give(name: str, closes: bool = False) -> _File:
        rows, waiting[name], sizes[name] = waiting[name], [], 0
        files[name] = files.get(name) or _File(paths[name], rows[0].schema)
        files[name].groups.append((rows, closes))
        return files.pop(name) if closes else files[name]

    for piece in pieces:
        for name, rows in piece:
            waiting[name].append(rows)
            sizes[name] += rows.get_total_buffer_size() + _BATCH_OVERHEAD_BYTES * rows.num_columns
        while sizes.total() > _WAITING_BYTES:
            yield give(sizes.most_common(1)[0][0])
    yield from (give(name, closes=True) for name in waiting)


def write_parquet(folder: Path, streams: Sequence[Stream], map_pieces: PieceMapper) -> int:
    """Write the tables into a new folder, and return the number of rows."""
    folder.mkdir()
    names = file_names(each.name for each in joint_catalog(streams)[0])
    paths = {name: folder / f"{stem}.parquet" for name, stem in names.items()}
    return sum(map_in_order(_File.write_next, _due(map_pieces(_converter, _PIECES_AHEAD), paths)))
