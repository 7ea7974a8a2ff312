"""The events and devices that a `Recorder` hands out. All of them are safe across threads."""

import errno
import os
from collections.abc import Callable, Mapping
from operator import index, itemgetter
from typing import Any

import numpy as np

from unwarp import native
from unwarp.errors import UnwarpError
from unwarp.native.recorder import Handle, emitter, function
from unwarp.record.encoding import MISFITS, Encoder, checked_types

_LAST_TICK = 2**64 - 1


def _closed(handle: Handle) -> UnwarpError:
    return UnwarpError(handle.folder, "the recorder is closed", "Emit inside its `with` block.")


def _getter(names: list[str]) -> Callable[[Mapping[str, Any]], Any]:
    """Return a function that lists the fields' values in order."""
    if len(names) > 1:
        return itemgetter(*names)
    if not names:
        return lambda _: ()
    (name,) = names
    return lambda fields: (fields[name],)


class TimedEvent:
    """An event that is given its time. `Device.event` makes one."""

    def __init__(
        self, handle: Handle, name: str, fields: Mapping[str, object], device: int = 0
    ) -> None:
        self.name = name
        self._handle, self._types = handle, checked_types(name, fields)
        declared = ",".join(f"{kind} {field}" for field, kind in self._types.items())
        self._address = handle.declare(name.encode(), declared)
        self._emit, self._values = emitter(), _getter(list(fields))
        self._count, self._enabled = len(fields), True
        self._timed = self._encoder(device, timed=True)

    def _encoder(self, device: int, timed: bool) -> Encoder:
        limits = np.zeros(2, np.int64)
        native.call("unwarp_python_limits", self._handle.address, limits)
        route, last_time = (self._address, device, timed), _LAST_TICK if device else int(limits[1])
        return Encoder(self.name, self._types, route, int(limits[0]), last_time)

    @property
    def enabled(self) -> bool:
        """Whether calls are recorded. Set it to turn the event off or on."""
        return self._enabled

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        self._enabled = bool(enabled)
        function("enable")(self._address, self._enabled)

    def at(self, time: Any, /, **fields: Any) -> None:
        """Record the event at a reference time in nanoseconds, or at a device's ticks.

        Times may come in any order. The time and any field may be an array, for many events.
        """
        try:
            if len(fields) == self._count and not self._emit(
                self._timed.pack(time, *self._values(fields))
            ):
                return
        except MISFITS:
            pass
        self._emit_with_care(self._timed, time, fields)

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
                raise UnwarpError(self.name, os.strerror(-status))


class Event(TimedEvent):
    """An event of the host. `Recorder.event` makes one."""

    def __init__(self, handle: Handle, name: str, fields: Mapping[str, object]) -> None:
        super().__init__(handle, name, fields)
        self._now = self._encoder(0, timed=False)

    def __call__(self, /, **fields: Any) -> None:
        """Record the event now."""
        try:
            if len(fields) == self._count and not self._emit(
                self._now.pack(0, *self._values(fields))
            ):
                return
        except MISFITS:
            pass
        self._emit_with_care(self._now, 0, fields)


class Device:
    """A counter outside the CPU. `Recorder.device` makes one."""

    def __init__(self, handle: Handle, name: str, options: Mapping[str, Any]) -> None:
        self.name, self._handle = name, handle
        self._address = handle.add_device({"name": name.encode(), **options})

    def event(self, name: str, /, **fields: str | type) -> TimedEvent:
        """Declare an event whose `at` takes this device's raw ticks."""
        return TimedEvent(self._handle, name, fields, self._address)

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
