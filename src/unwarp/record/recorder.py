"""`unwarp.Recorder`: the C recorder, from Python."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Self

from unwarp.errors import UnwarpError
from unwarp.native.recorder import Handle, function
from unwarp.record.events import Device, Event, host_event

# These follow the enumerations of `include/unwarp_record.h`.
_MODES = ("discard", "overwrite")
_CLOCKS = ("monotonic", "monotonic_raw", "boottime")
_PTP, _CALLBACK = 3, 4
_SYNCHRONY = {None: 0, True: 1, False: 2}

Reference = str | os.PathLike[str] | Callable[[], int]


def _reference_options(reference: Reference) -> dict[str, object]:
    if callable(reference):
        return {"reference": _CALLBACK, "read_reference": reference}
    if isinstance(reference, str) and reference in _CLOCKS:
        return {"reference": _CLOCKS.index(reference)}
    if isinstance(reference, os.PathLike) or (isinstance(reference, str) and "/" in reference):
        return {"reference": _PTP, "ptp_path": os.fsencode(reference)}
    raise UnwarpError(
        None,
        f"there is no reference clock {reference!r}",
        f"Give {', '.join(_CLOCKS)}, the path of a PTP device, or a function.",
    )


class Recorder:
    """Records events into a new or empty folder, which holds a CTF trace once it is closed.

    >>> with unwarp.Recorder("out/") as recorder:
    ...     done = recorder.event("dma_done", id="u32", bytes="u16")
    ...     done(id=1, bytes=64)
    ...     done.at(time.monotonic_ns() - 5_000, id=2, bytes=64)

    When a buffer is full, `mode` "discard" drops new events and "overwrite" old ones; both count
    them. `reference` is "monotonic", "monotonic_raw", "boottime", the path of a PTP device, or a
    function that returns nanoseconds in steps of `reference_step_ns`.

    `counter(cpu)` replaces the cycle counter, and needs `counter_hz`; `cpu()` replaces the current
    CPU, and needs `cpu_count`. `synchronised` states whether the CPUs' counters agree, instead of
    finding out. The bounds rest on `max_rate_error_ppm` and `min_speed`, as for `unwarp sync`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        mode: Literal["discard", "overwrite"] = "discard",
        subbuffer_bytes: int | None = None,
        subbuffer_count: int | None = None,
        reference: Reference = "monotonic",
        reference_step_ns: int | None = None,
        sample_period_ns: int | None = None,
        counter: Callable[[int], int] | None = None,
        counter_hz: float | None = None,
        cpu: Callable[[], int] | None = None,
        cpu_count: int | None = None,
        synchronised: bool | None = None,
        max_rate_error_ppm: float | None = None,
        min_speed: float = 1.0,
    ) -> None:
        if mode not in _MODES:
            raise UnwarpError(None, f"there is no mode {mode!r}", 'Give "discard" or "overwrite".')
        if not 0 <= min_speed <= 1:
            raise UnwarpError(None, f"min_speed must be from 0 to 1, not {min_speed!r}")
        options = {
            "mode": _MODES.index(mode),
            "subbuffer_bytes": subbuffer_bytes,
            "subbuffer_count": subbuffer_count,
            "reference_step_ns": reference_step_ns,
            "sample_period_ns": sample_period_ns,
            "read_counter": counter,
            "counter_hz": counter_hz,
            "current_cpu": cpu,
            "cpu_count": cpu_count,
            "synchrony": _SYNCHRONY[synchronised],
            "max_rate_error_ppm": max_rate_error_ppm,
            "max_slowdown": 1 - min_speed,
        }
        self._handle = Handle(Path(folder), options | _reference_options(reference))

    def event(self, name: str, /, **fields: str | type) -> Event:
        """Declare an event. A field is "u8" to "u64", "i8" to "i64", "f32", "f64", "string" or
        "bytes"."""
        return host_event(self._handle, name, fields)

    def device(
        self,
        name: str,
        *,
        hz: float,
        bits: int = 64,
        max_rate_error_ppm: float = 0.0,
        max_rate_change_ppb_s: float | None = 0.0,
    ) -> Device:
        """Add a counter outside the CPU, whose events go on the host's timeline with bounds.

        A limit of 0 selects the default of `unwarp sync`. A rate change of None means it may jump.
        """
        change = -1.0 if max_rate_change_ppb_s is None else max_rate_change_ppb_s
        options = {"hz": hz, "bits": bits, "max_rate_error_ppm": max_rate_error_ppm}
        return Device(self._handle, name, options | {"max_rate_change_ppb_per_s": change})

    def now_ns(self) -> int:
        """Read the reference clock, which is what `Event.at` counts in."""
        return int(function("now")(self._handle.address))

    def sample(self) -> None:
        """Sample the reference on this CPU now. Around a halt, that keeps the bounds narrow."""
        function("sample")(self._handle.address)

    @property
    def epoch_offset_ns(self) -> int:
        """What readers of the trace add to a reference time."""
        return int(function("epoch_offset")(self._handle.address))

    @property
    def lost(self) -> int:
        """How many events have been dropped or overwritten so far."""
        return int(function("lost")(self._handle.address))

    def close(self) -> None:
        """Stop recording, and write the finished trace."""
        self._handle.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
