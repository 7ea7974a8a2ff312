"""What the readers of text and of the journal's JSON both yield."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from unwarp.decode.arrays import to_arrow, to_numpy
from unwarp.finding import Finding
from unwarp.model import Bytes, Ints, Mask
from unwarp.spelling.spans import Spans
from unwarp.values import frozen

WINDOW_BYTES = 1 << 20


class Field(NamedTuple):
    is_present: Mask
    text: Callable[[], pa.Array]  # binary; null where it is not present


@frozen
class Lines:
    """Some records. Each is a line with a time, and the lines without one that follow it."""

    stamps: Spans
    starts: Ints  # in the file
    ends: Ints  # before its last line's ending
    end: int  # where the next records can be read from
    names: pa.Array
    fields: Mapping[str, Field]
    hosts: pa.Array | None = None  # whose clock stamped each, where the lines say so
    twins: Spans | None = None  # a second stamp of that clock; empty where there is none
    findings: Iterable[Finding] = ()  # found when they are asked for, which is once
    holes: Sequence[tuple[int, int]] = ()  # what a copy leaves out

    def __len__(self) -> int:
        return len(self.starts)


class Source(ABC):
    """A file of records. It is picklable."""

    path: Path
    #: The fields that are numbers if all their values are. None: any may be.
    numbers: frozenset[str] | None = None
    guesses_names = True  # by the first word of a message, which may be a value

    @abstractmethod
    def read(self, begin: int, end: int | None, window_bytes: int) -> Iterator[Lines]:
        """Yield the records from one `Lines.end` to another. No file stays open in between."""


def cut_out(data: Bytes, starts: Ints, sizes: Ints) -> pa.Array:
    """Return spans that rise and do not overlap. An empty one becomes null, wherever it starts."""
    ends = np.maximum.accumulate((starts + sizes) * (sizes > 0))
    edges = np.append(0, np.column_stack([ends - sizes, ends])).astype(np.int32)
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
    pieces = pa.Array.from_buffers(pa.binary(), len(edges) - 1, buffers)
    return pieces.take(to_arrow(np.arange(1, len(pieces), 2), sizes > 0))


def coded(texts: pa.Array) -> tuple[list[bytes], Ints]:
    """Return the different texts, and the position of each row's among them. A null is empty."""
    encoded = texts.dictionary_encode(null_encoding="encode")
    distinct = [each or b"" for each in encoded.dictionary.to_pylist()]
    return distinct, to_numpy(encoded.indices).astype(np.int64)
