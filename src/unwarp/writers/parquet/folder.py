"""Stream a timeline into one Parquet file for each event name.

Rows wait by name within one memory budget. When it is spent, the name that holds most
becomes a row group, so frequent events get large groups and rare ones few.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from unwarp.model import Batch, Stream
from unwarp.output import file_names
from unwarp.threads import map_in_order
from unwarp.timeline.merge import joint_catalog
from unwarp.timeline.pieces import PieceMapper, Worker
from unwarp.writers.arrow import Tables
from unwarp.writers.parquet.file import JoinedFile, encode

_WAITING_BYTES = 16 << 20
_ENOUGH_ROWS = 1 << 16  # for a row group of their own
_BATCH_OVERHEAD_BYTES = 1 << 10  # of each column

_Rows = tuple[str, list[pa.RecordBatch] | bytes]  # of one name, perhaps encoded already


def _converter(streams: Sequence[Stream]) -> Worker[list[_Rows]]:
    tables = Tables(streams)

    def convert(batches: Iterable[Batch]) -> list[_Rows]:
        found = defaultdict(list)
        for batch in batches:
            for name, rows in tables.record_batches(batch):
                found[name].append(rows)
        return [
            (name, encode(parts) if sum(map(len, parts)) >= _ENOUGH_ROWS else parts)
            for name, parts in found.items()
        ]

    return convert


def _row_groups(pieces: Iterable[list[_Rows]]) -> Iterator[_Rows]:
    waiting: dict[str, list[pa.RecordBatch]] = defaultdict(list)
    sizes: Counter[str] = Counter()
    for piece in pieces:
        for name, rows in piece:
            if isinstance(rows, bytes):
                if sizes.pop(name, None):
                    yield name, waiting.pop(name)
                yield name, rows
                continue
            waiting[name] += rows
            for part in rows:
                sizes[name] += part.get_total_buffer_size()
                sizes[name] += _BATCH_OVERHEAD_BYTES * part.num_columns
        while sizes.total() > _WAITING_BYTES:
            ((name, _),) = sizes.most_common(1)
            del sizes[name]
            yield name, waiting.pop(name)
    yield from waiting.items()


def _encoded(group: _Rows) -> tuple[str, bytes]:
    name, rows = group
    return name, rows if isinstance(rows, bytes) else encode(rows)


def write_parquet(folder: Path, streams: Sequence[Stream], map_pieces: PieceMapper) -> int:
    """Write the tables into a new folder, and return the number of rows."""
    folder.mkdir()
    names = file_names(each.name for each in joint_catalog(streams)[0])
    files: dict[str, JoinedFile] = {}
    for name, encoded in map_in_order(_encoded, _row_groups(map_pieces(_converter))):
        if name not in files:
            files[name] = JoinedFile(folder / f"{names[name]}.parquet")
        files[name].append(encoded)
    for file in files.values():
        file.close()
    return sum(file.rows for file in files.values())
