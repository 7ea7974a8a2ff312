"""The events and devices that a `Recorder` hands out. All of them are safe across threads."""

import errno
import os
from collections.abc import Callable, Mapping
from functools import partial
from operator import index
from types import SimpleNamespace
from typing import Any, Protocol, cast

import numpy as np

from unwarp import native
from unwarp.errors import UnwarpError
from unwarp.native.recorder import Handle, function
from unwarp.record.encoding import Encoder, checked_types
from unwarp.record.quick_call import keyword_function

_LAST_TICK = 2**64 - 1


def _closed(handle: Handle) -> UnwarpError:
    return UnwarpError(handle.folder, "the recorder is closed", "Emit inside its `with` block.")


class TimedEvent(Protocol):
    """An event that is given its time. `Device.event` makes one."""

    name: str

    def at(self, time: Any, /, **fields: Any) -> None:
        """Record the event at a reference time in nanoseconds, or at a device's ticks.

        Times may come in any order. The time and any field may be an array, for many events.
        """

    def enable(self, enabled: bool = True) -> None:
        """Turn the event on or off."""


class Event(TimedEvent, Protocol):
    """An event of the host. `Recorder.event` makes one."""

    def __call__(self, /, **fields: Any) -> None:
        """Record the event now."""


class _Declared:
    """One declared event, and the functions that emit it."""

    def __init__(self, handle: Handle, name: str, fields: Mapping[str, object]) -> None:
        self._handle, self._name, self._types = handle, name, checked_types(name, fields)
        declared = ",".join(f"{kind} {field}" for field, kind in self._types.items())
        self._address, self._enabled = handle.declare(name.encode(), declared), True

    def enable(self, enabled: bool = True) -> None:
        self._enabled = False  # it never claims more than C does, even for a moment
        function("enable")(self._address, bool(enabled))
        self._enabled = bool(enabled)

    def emitting_function(self, timed: bool, device: int = 0) -> Any:
        limits = np.zeros(2, np.int64)
        native.call("unwarp_python_limits", self._handle.address, limits)
        route, last_time = (self._address, device, timed), _LAST_TICK if device else int(limits[1])
        encoder = Encoder(self._name, self._types, route, int(limits[0]), last_time)
        careful = partial(self._emit_with_care, encoder)
        return keyword_function(self._name, list(self._types), timed, encoder.pack, careful)

    def _emit_with_care(self, encoder: Encoder, time: Any, fields: Mapping[str, Any]) -> None:
        """Emit arrays, or say why one event was refused."""
        if self._handle.finished:
            raise _closed(self._handle)
        if not self._enabled:
            return
        for messages in encoder.messages(time, fields):
            status = native.call("unwarp_python_emit_all", messages, len(messages))
            if status == -errno.ESHUTDOWN and self._enabled:
                raise _closed(self._handle)
            if status not in (0, -errno.ESHUTDOWN):
                raise UnwarpError(self._name, os.strerror(-status))


def host_event(handle: Handle, name: str, fields: Mapping[str, object]) -> Event:
    """Declare an event of the host. It is a plain function, since no object is as quick to call."""
    declared = _Declared(handle, name, fields)
    event = declared.emitting_function(timed=False)
    event.name, event.at, event.enable = name, declared.emitting_function(True), declared.enable
    return cast(Event, event)


class Device:
    """A counter outside the CPU. `Recorder.device` makes one."""

    def __init__(self, handle: Handle, name: str, options: Mapping[str, Any]) -> None:
        self.name, self._handle = name, handle
        self._address = handle.add_device({"name": name.encode(), **options})

    def event(self, name: str, /, **fields: str | type) -> TimedEvent:
        """Declare an event whose `at` takes this device's raw ticks."""
        declared = _Declared(self._handle, name, fields)
        at = declared.emitting_function(True, self._address)
        return cast(TimedEvent, SimpleNamespace(name=name, at=at, enable=declared.enable))

    def sample(self, read: Callable[[], int]) -> None:
        """Call `read` for the device's counter, between two reads of the reference clock."""
        now, recorder = function("now"), self._handle.address
        before_ns, ticks, after_ns = now(recorder), read(), now(recorder)
        self.add_sample(ticks, before_ns, after_ns)

    def add_sample(self, ticks: int, before_ns: int, after_ns: int) -> None:
        """State that the counter read `ticks` between two times of the reference clock."""
        status = -errno.ERANGE
        if all(hasattr(value, "__index__") for value in (ticks, before_ns, after_ns)):
            ticks, before_ns, after_ns = index(ticks), index(before_ns), index(after_ns)
            if 0 <= ticks <= _LAST_TICK and 0 <= before_ns <= after_ns < 2**63:
                status = function("add_sample")(self._address, ticks, before_ns, after_ns)
        if status == -errno.ESHUTDOWN:
            raise _closed(self._handle)
        if status == -errno.ERANGE:
            raise UnwarpError(
                self.name,
                f"ticks {ticks!r} between {before_ns!r} and {after_ns!r} is not a sample",
                "Give whole numbers that are not negative, and the earlier time first.",
            )
        if status:
            raise UnwarpError(self.name, f"the sample cannot be stored: {os.strerror(-status)}")
