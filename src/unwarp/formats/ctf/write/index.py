"""LTTng's packet index, version 1.1, which lets other readers seek without scanning."""

import struct
from pathlib import Path

import numpy as np

from unwarp.formats.ctf.read.index import INDEX_MAGIC
from unwarp.model import Records


def write_index(stream_path: Path, packets: Records, stream_class_id: int, stream_id: int) -> None:
    """Write `index/NAME.idx` beside a stream file, from the `model.PACKET` rows of that file."""
    columns = (
        *(packets["offset"], 8 * packets["size"], packets["content_bits"]),
        *(packets["begin_ticks"], packets["end_ticks"], packets["discarded"]),
        *(stream_class_id, stream_id, packets["sequence"]),
    )
    entries = np.empty((len(packets), len(columns)), ">u8")
    for position, column in enumerate(columns):
        entries[:, position] = column
    folder = stream_path.parent / "index"
    folder.mkdir(exist_ok=True)
    header = struct.pack(">4I", INDEX_MAGIC, 1, 1, 8 * len(columns))
    (folder / f"{stream_path.name}.idx").write_bytes(header + entries.tobytes())
