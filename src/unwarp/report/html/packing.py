"""Columns and text in few bytes, as `script/data.js` unpacks them.

A column keeps all 64 bits of each value. Where that makes them smaller, it takes away another
column, and each value's predecessor. What is left is laid out as planes of bytes, and deflated.
"""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np
from numpy.typing import NDArray

Packed = dict[str, Any]


def deflated(data: bytes) -> str:
    return b64encode(zlib.compress(data, 4)).decode()


def wide(values: NDArray[Any], **bases: NDArray[Any]) -> Packed:
    """Pack values that the script must hold exactly. `bases` are earlier columns of their table."""
    ways = []
    for name, base in (("", np.zeros(1, np.int64)), *bases.items()):
        rest = values.astype(np.int64) - base.astype(np.int64)
        for is_summed, own in enumerate((rest, np.diff(rest, prepend=0))):
            folded = (own << 1 ^ own >> 63).view(np.uint64)  # the sign goes to the lowest bit
            ways.append((np.log2(folded + 1.0).sum(), name, is_summed, folded))
    _, name, is_summed, folded = min(ways, key=lambda way: way[0])
    planes = folded.astype("<u8").view(np.uint8).reshape(-1, 8).T
    used = [number for number, plane in enumerate(planes) if plane.any()]
    way = {"count": len(values), "used": used, "isSummed": is_summed, "plus": name}
    return way | {"planes": deflated(planes[used].tobytes())}


def small(values: NDArray[Any]) -> Packed:
    """Pack counts and rows, which the script takes as ordinary numbers."""
    return wide(values) | {"isSmall": True}
