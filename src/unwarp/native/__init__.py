"""Calls into the C core. Only this package uses ctypes.

Every C function that Python calls takes only pointers, `int64_t` (or `uint64_t`) and
`double`, and returns `int64_t`. Python owns the buffers. The GIL is released during a call.
"""

import ctypes
import os
from functools import cache
from pathlib import Path
from typing import Any

from unwarp.errors import UnwarpError


@cache
def _library() -> ctypes.CDLL:
    # The variable lets the tests load a build with sanitizers.
    path = os.environ.get("UNWARP_LIBRARY") or str(Path(__file__).with_name("libunwarp.so"))
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise UnwarpError(
            path, f"cannot load the C core: {error}", "Install unwarp again with pip."
        ) from None


@cache
def _function(name: str) -> Any:
    function = _library()[name]
    function.restype = ctypes.c_int64
    return function


def address_of(array: Any) -> int:
    """Return where a contiguous NumPy array starts. The caller keeps the array alive."""
    if not array.flags.c_contiguous:
        raise ValueError("the C core needs a contiguous array")
    return int(array.ctypes.data)


def _convert(argument: Any) -> Any:
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    if argument is None or isinstance(argument, bytes):
        return argument
    if not argument.ndim and argument.dtype.kind in "iu":
        return ctypes.c_int64(int(argument))
    return ctypes.c_void_p(address_of(argument))


def call(name: str, *arguments: Any) -> int:
    """Call a C function. Arrays, bytes and None become pointers; ints become `int64_t`."""
    return int(_function(name)(*map(_convert, arguments)))
