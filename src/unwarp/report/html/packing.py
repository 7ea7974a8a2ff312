"""Columns and text in few bytes, as `script/data.js` unpacks them.

A column keeps all 64 bits of each value. The differences of neighbours are laid out as eight planes
of bytes, most of which then repeat, and deflated.
"""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np
from numpy.typing import NDArray

Packed = dict[str, Any]


def deflated(data: bytes) -> str:
    return b64encode(zlib.compress(data, 4)).decode()


def wide(values: NDArray[Any]) -> Packed:
    """Pack times, or other values that the script must hold exactly."""
    steps = np.diff(values.astype(np.int64), prepend=0).astype("<i8")
    return {"planes": deflated(steps.view(np.uint8).reshape(-1, 8).T.tobytes())}


def small(values: NDArray[Any]) -> Packed:
    """Pack counts and rows, which the script takes as ordinary numbers."""
    return wide(values) | {"small": True}


def beside(values: NDArray[Any], base: NDArray[Any], name: str) -> Packed:
    """Pack values that follow those of an earlier column of the same table."""
    return wide(values.astype(np.int64) - base.astype(np.int64)) | {"plus": name}
