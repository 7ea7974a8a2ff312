"""Write one stream file through `pack.c`, with a buffer of fixed size."""

from collections.abc import Callable
from enum import IntEnum, auto
from typing import BinaryIO

import numpy as np

from unwarp import limits, native
from unwarp.decode.columns import undecodable
from unwarp.decode.program import Status
from unwarp.errors import UnwarpError
from unwarp.formats.ctf.read.scanner import declares_size
from unwarp.formats.ctf.write.frames import FRAME, context_bytes, packet_table
from unwarp.formats.ctf.write.layout import Layout
from unwarp.formats.ctf.write.program import Program
from unwarp.model import Batch, Catalog, Records
from unwarp.schema import Role, Scope, roles_in
from unwarp.time import NO_TIME, format_duration, format_seconds

_PACKER = np.dtype(
    [(name, "u8") for name in ("big", "id_bits", "stamp_bits", "most_ticks")]
    + [("split_bits", "u8"), ("from_ns", "u8"), ("zero_ns", "i8"), ("identity", "V32")]
    + [(name, "u8") for name in ("buffer", "capacity", "preamble", "candidate")]
    + [(name, "u8") for name in ("preamble_capacity", "buffer_offset", "origin", "position")]
    + [(name, "u8") for name in ("flushed_bits", "preamble_bits", "clock", "frame_count")]
    + [(name, "u8") for name in ("frame_capacity", "event", "row")]
)
_BUFFER_BYTES = 1 << 20
#: A source without packets gets packets of this size, for readers to seek by.
_PACKET_BYTES = 256 << 10
#: A packet is flushed in multiples of the largest alignment, so that positions stay aligned.
_FLUSH_BYTES = limits.ALIGNMENT_BITS // 8


class _Stop(IntEnum):
    UNCOMPILED = len(Status)
    BACKWARDS = auto()
    OUT_OF_RANGE = auto()


class StreamWriter:
    """Takes a stream's batches in order. `from_ns` says to use `time_ns` rather than `ticks`."""

    def __init__(
        self,
        file: BinaryIO,
        layout: Layout,
        identity: bytes,
        from_ns: bool,
        program_for: Callable[[Catalog], Program],
    ) -> None:
        self._file, self._layout, self._program_for = file, layout, program_for
        self._from_ns = from_ns
        self._source_roles = roles_in(layout.source.packet_context)
        self._buffer = np.zeros(_BUFFER_BYTES, np.uint8)
        self._frames = np.zeros(16, FRAME)
        self._preambles = np.zeros((2, limits.PREAMBLE_BYTES + 256), np.uint8)
        self._unvisited: Batch | None = None
        self._state = state = np.zeros(1, _PACKER)[0]
        form, clock = layout.form, layout.stream_class.clock
        state["big"], state["identity"] = layout.byte_order == "big", identity
        state["id_bits"], state["stamp_bits"] = form.id_bits, form.stamp_bits
        framed = declares_size(layout.source)
        state["split_bits"] = 8 * (limits.PACKET_BYTES // 2 if framed else _PACKET_BYTES)
        if clock:
            state["most_ticks"], state["from_ns"] = clock.most_ticks, from_ns
            state["zero_ns"] = clock.to_ns(0) if from_ns else 0
        state["preamble"], state["candidate"] = map(native.address_of, self._preambles)
        state["preamble_capacity"] = self._preambles.shape[1]

    def add(self, batch: Batch) -> None:
        """Append a batch's events.

        The packets after its last event are left until the next batch: slices of one batch
        all list the same packets, and their events may be yet to come.
        """
        if self._unvisited is not None and len(batch.packets):
            numbers = self._unvisited.packets["number"]
            earlier = numbers.searchsorted(batch.packets["number"][0], "right")
            self._pack(self._unvisited, int(earlier))
            self._unvisited = None
        self._pack(batch, 0)
        rest = batch.packets[int(self._state["row"]) :]
        if len(rest):
            self._unvisited = Batch(batch.events[:0], rest, (), batch.catalog, batch.buffers)

    def finish(self) -> Records:
        """Complete the file, and return its packets as `model.PACKET` rows."""
        if self._unvisited is not None:
            self._pack(self._unvisited, len(self._unvisited.packets))
        state, file = self._state, self._file
        file.write(self._buffer[: int(state["origin"] + (state["position"] + 7) // 8)].data)
        frames, fields = (
            self._frames[: state["frame_count"]],
            self._layout.own[Scope.PACKET_CONTEXT],
        )
        if not len(frames):
            return frames
        sequence_bits = getattr(fields["packet_seq_num"], "size", 64)
        packets = packet_table(frames, sequence_bits, Role.SEQUENCE in self._source_roles)
        offsets = (frames["offset"] + frames["context_byte"]).tolist()
        contexts = context_bytes(packets, fields, self._layout.byte_order)
        for offset, context in zip(offsets, contexts, strict=True):
            file.seek(offset)
            file.write(context.data)
        return packets

    def _pack(self, batch: Batch, visit_count: int) -> None:
        state, program = self._state, self._program_for(batch.catalog)
        events, packets = np.ascontiguousarray(batch.events), np.ascontiguousarray(batch.packets)
        state["event"] = state["row"] = 0
        while True:
            ops, plans, register_count = program.compiled
            state["buffer"], state["capacity"] = native.address_of(self._buffer), len(self._buffer)
            state["frame_capacity"] = len(self._frames)
            status = native.call(
                "unwarp_ctf_pack",
                *(state.base, ops, np.zeros(register_count, np.uint64), plans, len(plans)),
                *(events, len(events), packets, len(packets), visit_count, self._frames),
            )
            if status == Status.OK:
                return
            if status == _Stop.UNCOMPILED:
                program.compile_classes(np.flatnonzero(np.bincount(events["class_id"])))
            elif status == Status.FULL:
                self._make_room()
            elif status in (_Stop.BACKWARDS, _Stop.OUT_OF_RANGE):
                raise self._bad_time(batch, int(state["event"]), status)
            else:
                raise undecodable(batch, int(state["event"]))

    def _make_room(self) -> None:
        """Write out what is complete, and wipe the event that did not fit."""
        state, buffer = self._state, self._buffer
        origin, position = int(state["origin"]), int(state["position"])
        flushed = position // 8 // _FLUSH_BYTES * _FLUSH_BYTES
        cut, end = origin + flushed, origin + (position + 7) // 8
        self._file.write(buffer[:cut].data)
        if state["frame_count"] == len(self._frames):
            self._frames = np.concatenate([self._frames, np.zeros_like(self._frames)])
        elif not cut:
            self._buffer = np.empty(2 * len(buffer), np.uint8)
        self._buffer[: end - cut] = buffer[cut:end]
        self._buffer[end - cut :] = 0
        state["buffer_offset"] += cut
        state["flushed_bits"] += 8 * flushed
        state["origin"], state["position"] = 0, position - 8 * flushed

    def _bad_time(self, batch: Batch, row: int, status: int) -> UnwarpError:
        event, clock = batch.events[row], self._layout.stream_class.clock
        assert clock is not None
        packet = batch.packets[event["packet"]]
        file = batch.streams[packet["stream"]].files[packet["file"]]
        what = f'"{batch.catalog[event["class_id"]].name}" at byte {event["offset"]}'
        time_ns = int(event["time_ns"]) if self._from_ns else clock.to_ns(int(event["ticks"]))
        if status == _Stop.BACKWARDS:
            step = format_duration(clock.to_ns(int(self._state["clock"])) - time_ns)
            return UnwarpError(
                file,
                f"{what} is {step} earlier than the event before it, and CTF time cannot go back",
                "Run unwarp fix on the trace first.",
            )
        if time_ns == NO_TIME:
            return UnwarpError(file, f"{what} has no time, but its stream is written with a clock")
        first, last = (format_seconds(clock.to_ns(ticks)) for ticks in (0, clock.most_ticks))
        return UnwarpError(
            file,
            f"{what} has the time {format_seconds(time_ns)}, "
            f"but the new trace's clock runs from {first} to {last}",
            "Run unwarp check on the trace: the time is probably damaged.",
        )
