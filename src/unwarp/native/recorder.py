"""The recorder's C interface, as `record/include/unwarp_record.h` declares it.

A `Handle` is finished when asked, but freed only when nothing refers to it any more. So a
thread that emits while another closes is refused, and never touches freed memory.
"""

import atexit
import errno
import os
import warnings
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from ctypes import (
    CFUNCTYPE,
    PYFUNCTYPE,
    Structure,
    addressof,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_uint32,
    c_uint64,
    c_void_p,
    get_errno,
)
from functools import cache
from operator import index
from pathlib import Path
from typing import Any

from unwarp.errors import UnwarpError
from unwarp.native import _library

_CALLBACKS = {
    "read_reference": CFUNCTYPE(c_int64, c_void_p),
    "read_counter": CFUNCTYPE(c_uint64, c_void_p, c_uint32),
    "current_cpu": CFUNCTYPE(c_uint32, c_void_p),
    "warn": CFUNCTYPE(None, c_void_p, c_char_p),
}
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "open": (c_void_p, c_char_p, c_void_p),
    "finish": (c_int, c_void_p),
    "close": (c_int, c_void_p),
    "recover": (c_int, c_char_p, c_char_p),
    "error": (c_char_p,),
    "now": (c_int64, c_void_p),
    "epoch_offset": (c_int64, c_void_p),
    "lost": (c_uint64, c_void_p),
    "sample": (c_int, c_void_p),
    "declare": (c_int, c_void_p, c_void_p),
    "enable": (None, c_void_p, c_int),
    "add_device": (c_void_p, c_void_p, c_void_p),
    "add_sample": (c_int, c_void_p, c_uint64, c_int64, c_int64),
}
_ADVICE = {
    errno.EEXIST: "Choose another name.",
    errno.EBUSY: "Wait until it has closed the recorder, or has ended.",
    errno.ENOTSUP: "Finish it with the unwarp that recorded it, on a machine of the same kind.",
}


class _Options(Structure):
    _fields_ = (
        *((name, c_int) for name in ("mode", "reference", "synchrony")),
        *((name, c_uint32) for name in ("subbuffer_bytes", "subbuffer_count", "cpu_count")),
        *((name, c_int64) for name in ("sample_period_ns", "reference_step_ns")),
        ("ptp_path", c_char_p),
        *((name, c_double) for name in ("counter_hz", "max_rate_error_ppm", "max_slowdown")),
        ("context", c_void_p),
        *_CALLBACKS.items(),
    )


class _Event(Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("name", "fields")),
        ("recorder", c_void_p),
        ("enabled", c_int),
        *((name, c_uint32) for name in ("id", "short_bytes")),
    )


class _DeviceOptions(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("hz", c_double),
        ("bits", c_uint32),
        *((name, c_double) for name in ("max_rate_error_ppm", "max_rate_change_ppb_per_s")),
    )


@cache
def function(name: str) -> Any:
    """Return `unwarp_NAME` of the public header."""
    result, *parameters = _SIGNATURES[name]
    return CFUNCTYPE(result, *parameters, use_errno=True)((f"unwarp_{name}", _library()))


@cache
def emitter() -> Callable[[bytes], int]:
    """Return the call that emits one message. It keeps the GIL, which is quicker."""
    return PYFUNCTYPE(c_int)(("unwarp_python_emit", _library()))


def failure(advice: str = "") -> UnwarpError:
    """Return the error for the call that has just failed in this thread."""
    place, _, cause = os.fsdecode(function("error")()).partition(": ")
    return UnwarpError(place, cause, advice or _ADVICE.get(get_errno(), ""))


def recover(recording: Path, output: Path) -> None:
    """Write the trace of an unfinished recording into a new folder."""
    if function("recover")(os.fsencode(recording), os.fsencode(output)):
        raise failure()


def _filled(structure: type[Structure], values: Mapping[str, Any]) -> Any:
    """Fill a structure, refusing what ctypes would silently cut to size."""
    filled = structure()
    for name, value in values.items():
        try:
            setattr(filled, name, value)
        except TypeError:
            raise UnwarpError(None, f"{name} cannot be {value!r}") from None
        stored = getattr(filled, name)
        if isinstance(stored, int | bytes) and stored != value:
            raise UnwarpError(None, f"{name} cannot be {value!r}")
    return filled


def _guarded(callback: Callable[..., int], errors: list[BaseException]) -> Callable[..., int]:
    """An exception cannot pass through C: keep the first, to be raised later."""

    def call(_context: None, *arguments: int) -> int:
        try:
            return index(callback(*arguments))
        except BaseException as error:
            errors[:] = errors or [error]
            return -1

    return call


class Handle:
    """An open `struct unwarp_recorder`, and the memory that it points into."""

    address = 0

    def __init__(self, folder: Path, options: Mapping[str, Any]) -> None:
        """`options` has the members of `struct unwarp_options`; callbacks take no context."""
        self.folder, self.finished = folder, False
        self._errors: list[BaseException] = []
        self._events: list[_Event] = []
        self._close = function("close")
        values = {
            name: _CALLBACKS[name](_guarded(value, self._errors)) if name in _CALLBACKS else value
            for name, value in options.items()
            if value is not None
        }
        messages: list[bytes] = []
        self._messages = messages
        values["warn"] = _CALLBACKS["warn"](lambda _, message: messages.append(message))
        self._options = _filled(_Options, values)
        self.address = function("open")(os.fsencode(folder), addressof(self._options))
        error = None if self.address else failure()
        _OPEN.add(self)
        self._report()
        if error:
            raise error

    def _report(self) -> None:
        while self._messages:
            warnings.warn(os.fsdecode(self._messages.pop(0)), RuntimeWarning, stacklevel=4)
        if self._errors:
            raise self._errors.pop()

    def declare(self, name: bytes, fields: str) -> int:
        """Declare an event, and return the address of its `struct unwarp_event`."""
        event = _filled(_Event, {"name": name, "fields": fields.encode()})
        if function("declare")(self.address, addressof(event)):
            raise failure()
        self._events.append(event)
        return addressof(event)

    def add_device(self, options: Mapping[str, Any]) -> int:
        """Add a device from the members of its options, and return its address."""
        filled = _filled(_DeviceOptions, options)
        if not (address := function("add_device")(self.address, addressof(filled))):
            raise failure()
        return int(address)

    def finish(self) -> None:
        """Write the trace. A second call only waits for the first."""
        first, self.finished = not self.finished, True
        if self.address and function("finish")(self.address) and first:
            advice = f"The recording is kept. Finish it with: unwarp fix {self.folder} -o OUT"
            raise failure(advice)
        self._report()

    def __del__(self) -> None:
        if self.address:
            try:
                if not self.finished:
                    self.finish()
            finally:
                self._close(self.address)


_OPEN: weakref.WeakSet[Handle] = weakref.WeakSet()


@atexit.register
def _finish_all() -> None:
    with ExitStack() as stack:
        for handle in list(_OPEN):
            stack.callback(handle.finish)
