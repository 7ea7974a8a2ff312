"""Between NumPy and Arrow, through buffers.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` all import pandas where it is installed, which
takes longer than most commands do. So does giving a Python value to a compute function.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from unwarp.model import Mask


def to_arrow(values: NDArray[Any], present: Mask | None = None) -> pa.Array:
    """Wrap numbers or booleans. Those that are not `present` become null."""

    def bitmap(bits: NDArray[Any]) -> pa.Buffer:
        return pa.py_buffer(np.packbits(bits, bitorder="little"))

    valid = None if present is None or present.all() else bitmap(present)
    data = bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def dtype_of(kind: pa.DataType) -> np.dtype[Any]:
    """Return NumPy's type for one of Arrow's. Its own method needs pandas before version 26."""
    letter = "f" if pa.types.is_floating(kind) else "iu"[pa.types.is_unsigned_integer(kind)]
    return np.dtype(f"{letter}{kind.bit_width // 8}")


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """Return numbers or booleans, read-only. A null becomes zero."""
    is_mask = pa.types.is_boolean(array.type)
    array = array.cast(pa.uint8()) if is_mask else array
    dtype = np.dtype(bool) if is_mask else dtype_of(array.type)
    values = np.frombuffer(
        array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize
    )
    return (
        np.where(to_numpy(array.is_valid()), values, dtype.type()) if array.null_count else values
    )


def texts(items: Sequence[str]) -> pa.Array:
    """Return a few strings as an array. Its items serve as scalars."""
    encoded = [item.encode(errors="backslashreplace") for item in items]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)
