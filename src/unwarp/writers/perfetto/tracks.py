"""Write steps to a file in time order: each on its thread's, CPU's or stream's track.

A kernel event without a thread of its own belongs to the thread that its CPU last switched
to. An entry is written as the begin of a slice at once. If no exit matches it, its packet is
changed in place to an instant, so no slice has an end that the trace does not.
"""

import os
from collections import deque
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from unwarp import native
from unwarp.model import Bytes, Stream
from unwarp.writers.perfetto import wire
from unwarp.writers.perfetto.machines import Lane, Machines
from unwarp.writers.perfetto.steps import STEP

_TRACK = np.dtype(
    {"names": ["id", "kind", "stream", "uuid"], "formats": ["u8", "u4", "u4", "u8"], "itemsize": 96}
)
_FRAME_BYTES = 32
_CPU, _LANE = 2, 5
_WRITER = np.dtype(
    [
        (name, "i8")
        for name in (
            *("tracks", "index", "frames", "origins", "marks", "held", "out", "held_count"),
            *("track_capacity", "frame_capacity", "mark_count", "out_capacity", "fd", "shift_ns"),
            *("flushed", "used", "cursor", "track_count", "indexed", "frame_count", "free_frame"),
            *("last_uuid", "events", "untimed", "unnamed", "error"),
        )
    ]
)
_OUT_BYTES, _HELD_BUFFERS = 4 << 20, 7
_FIRST_CAPACITY = 64


class _Stop(IntEnum):
    DONE, OUT_FULL, TABLES_FULL, UNNAMED_TRACK, NEGATIVE_TIME, WRITE_FAILED = range(6)


class NegativeTimeError(Exception):
    """An event's time, once shifted, is not one that Perfetto accepts."""


class Tracks:
    """`file` must be unbuffered. `marks` are the ends of flows, as `chains` makes them."""

    def __init__(
        self,
        file: BinaryIO,
        streams: Sequence[Stream],
        origins: NDArray[np.int32],
        marks: NDArray[np.uint64],
        shift_ns: int,
        machines: Machines,
    ) -> None:
        self._file, self._streams, self._machines = file, streams, machines
        self._table = np.zeros(1, _WRITER)
        self._state = state = self._table[0]
        state["fd"], state["shift_ns"], state["mark_count"] = file.fileno(), shift_ns, len(marks)
        self._arrays: dict[str, NDArray[Any]] = {}
        self._held: deque[tuple[Bytes, int, int]] = deque()  # buffer, position, size
        self._groups: dict[str, int] = {}
        self._use(origins=origins, marks=marks, out=np.empty(_OUT_BYTES, np.uint8))
        self._use(tracks=np.zeros(0, np.uint8), frames=np.zeros(0, np.uint8))
        self._grow()

    def _use(self, **arrays: NDArray[Any]) -> None:
        for name, array in arrays.items():
            self._arrays[name], self._state[name] = array, native.address_of(array)
        self._state["out_capacity"] = len(self._arrays["out"])

    def _grow(self) -> None:
        state = self._state
        for kind, item_bytes in (("track", _TRACK.itemsize), ("frame", _FRAME_BYTES)):
            old = self._arrays[f"{kind}s"]
            if 2 * state[f"{kind}_count"] >= state[f"{kind}_capacity"]:
                state[f"{kind}_capacity"] = max(2 * state[f"{kind}_capacity"], _FIRST_CAPACITY)
                new = np.zeros(state[f"{kind}_capacity"] * item_bytes, np.uint8)
                new[: len(old)] = old
                self._use(**{f"{kind}s": new})
        self._use(index=np.zeros(2 * state["track_capacity"], np.uint32))
        state["indexed"] = 0

    @property
    def events(self) -> int:
        return int(self._state["events"])

    @property
    def untimed(self) -> int:
        """How many events had no time."""
        return int(self._state["untimed"])

    def _write_oldest(self) -> Bytes:
        buffer, _, size = self._held.pop()
        data = buffer[:size].data
        while data:
            data = data[self._file.write(data) :]
        return buffer

    def _next_buffer(self, least_bytes: int) -> None:
        state = self._state
        self._held.appendleft((self._arrays["out"], int(state["flushed"]), int(state["used"])))
        state["flushed"], state["used"] = state["flushed"] + state["used"], 0
        out = self._write_oldest() if len(self._held) > _HELD_BUFFERS else None
        if out is None or len(out) != max(least_bytes, _OUT_BYTES):
            out = np.empty(max(least_bytes, _OUT_BYTES), np.uint8)
        held = [(native.address_of(buffer), position) for buffer, position, _ in self._held]
        self._use(out=out, held=np.array(held, np.uint64))
        state["held_count"] = len(held)

    def write(self, packets: bytes | memoryview) -> None:
        """Add whole packets."""
        state = self._state
        if len(packets) > state["out_capacity"] - state["used"]:
            self._next_buffer(len(packets))
        self._arrays["out"][state["used"] :][: len(packets)] = np.frombuffer(packets, np.uint8)
        state["used"] += len(packets)

    def new_track(self, name: str, group: str | None = None) -> int:
        """Declare a track, below the group of that name, and return its UUID."""
        if group is not None and group not in self._groups:
            self._groups[group] = self.new_track(group)
        uuid = self._new_uuid()
        self.write(wire.named_track(uuid, name, 0 if group is None else self._groups[group]))
        return uuid

    def _new_uuid(self) -> int:
        self._state["last_uuid"] += 1
        return int(self._state["last_uuid"])

    def _lane(self) -> Lane:
        """Return what the step at the cursor says of its track."""
        rest = self._steps[self._state["cursor"] :]
        step = rest[: STEP.itemsize].view(STEP)[0]
        names, size = rest[STEP.itemsize + step["fields_size"] :], int(step["name_size"])
        thread, process = (
            each.tobytes().decode()
            for each in (names[:size], names[size:][: step["subject_name_size"]])
        )
        return Lane(
            int(step["pid"]), process, int(step["tid"]), thread, max(int(step["subject_tid"]), 0)
        )

    def _name(self, track: np.void) -> None:
        if track["kind"] == _LANE:
            track["uuid"], packets = self._machines.declare(
                track["stream"], self._lane(), self._new_uuid
            )
            self.write(packets)
            return
        stream = self._streams[track["stream"]]
        name = f"CPU {track['id']}" if track["kind"] == _CPU else stream.name
        suffix = "" if stream.clock else " (no clock: order only)"
        track["uuid"] = self.new_track(name + suffix, stream.trace_name)

    def _run(self, function: str, *arguments: object) -> None:
        state = self._state
        state["cursor"] = 0
        while stop := native.call(function, self._table, *arguments):
            if stop == _Stop.OUT_FULL:
                self._next_buffer(0 if state["used"] else 4 * int(state["out_capacity"]))
            elif stop == _Stop.TABLES_FULL:
                self._grow()
            elif stop == _Stop.UNNAMED_TRACK:
                self._name(self._arrays["tracks"].view(_TRACK)[state["unnamed"]])
            elif stop == _Stop.NEGATIVE_TIME:
                raise NegativeTimeError
            else:
                raise OSError(int(state["error"]), os.strerror(state["error"]))

    def add(self, steps: Bytes) -> None:
        self._steps = aligned = steps if native.address_of(steps) % 8 == 0 else steps.copy()
        self._run("unwarp_perfetto_tracks", aligned, len(aligned))

    def finish(self) -> None:
        self._run("unwarp_perfetto_finish")
        self._next_buffer(0)
        while self._held:
            self._write_oldest()
