"""Read the packets of one file into batches, a window of bytes at a time."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unwarp import limits, native
from unwarp.decode.program import Status
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Findings, Place
from unwarp.model import DAMAGED, EVENT, Batch, Bytes, Records, Stream
from unwarp.readers.ctf import damage, salvage
from unwarp.readers.ctf.index import CUT, UNSIZED
from unwarp.readers.ctf.scanner import Scanner, Stop, has_role
from unwarp.schema import Role, StreamClass

_ADDRESS, _OFFSET, _SIZE, _ROW, _POSITION, _CLOCK, _COUNT, _ID = range(8)  # struct scan
_MOST_EVENTS = 1 << 16
_SEARCH_BYTES = 1 << 18


class Scan:
    """One pass over a stream. It carries the clock from each run of packets to the next."""

    def __init__(self, stream: Stream, stream_class: StreamClass, window_bytes: int) -> None:
        self._stream, self._stream_class = stream, stream_class
        self._scanner = Scanner.of(stream_class, stream.catalog)
        self._window_bytes = max(window_bytes, 4096)
        self._capacity = min(self._window_bytes // 8, _MOST_EVENTS)
        self._state = np.zeros(8, np.uint64)
        self._registers = np.zeros(0, np.uint64)
        self._recent_ticks = np.zeros(0, np.uint64)  # a yardstick, should a window start in damage
        self._path = Path()

    def _call(self, function: str, *arguments: object) -> int:
        """Call into `scan.c`, compiling the event classes that it meets."""
        while True:
            compiled = self._scanner.compiled
            if len(self._registers) < compiled.register_count:
                self._registers = np.zeros(2 * compiled.register_count, np.uint64)
            status = native.call(function, compiled.struct, self._registers, *arguments)
            if status == Stop.UNREADABLE:
                raise self._changed()
            if status != Stop.UNCOMPILED:
                return status
            self._scanner.compile_class(int(self._state[_ID]))

    def _changed(self) -> UnwarpError:
        return UnwarpError(self._path, "changed while it was read", "Stop tracing, or read a copy.")

    def _read(self, begin: int, end: int) -> Bytes:
        data = np.empty(end - begin, np.uint8)
        fd = os.open(self._path, os.O_RDONLY)
        try:
            if os.preadv(fd, [data.data], begin) != len(data):
                raise self._changed()
        finally:
            os.close(fd)
        return data

    def _load(self, begin: int, end: int) -> Bytes:
        window = self._read(begin, end)
        self._state[:_ROW] = native.address_of(window), begin, len(window)
        return window

    def batches(self, path: Path, packets: Records) -> Iterator[Batch]:
        """Yield the events of some packets of one file, given in file order."""
        self._path, state = path, self._state
        offsets = packets["offset"].astype(np.int64)
        ends = offsets + (packets["content_bits"].astype(np.int64) + 7) // 8
        first, size = 0, self._window_bytes
        carried: tuple[Records, Bytes] | None = None  # a packet left half read; its preamble
        state[_POSITION] = 0
        while first < len(packets):
            position = int(state[_POSITION])
            begin = int(offsets[first]) + position // 8
            least = 0 if carried else int(packets[first]["preamble_bits"]) // 8 + 1
            last = max(first + 1, int(ends.searchsorted(begin + size, "right")))
            window = self._load(begin, min(int(ends[last - 1]), begin + max(size, least)))
            rows = packets[first:last].copy()
            if carried:
                rows[:1] = carried[0]
            events, findings = self._scan(rows, window)
            done = int(state[_ROW])
            buffers = (window, carried)
            stalled = not done and not len(events) and state[_POSITION] <= max(position, 8 * least)
            size = 4 * size if stalled else self._window_bytes
            if done or not carried:
                carried = None
            if done < len(rows):
                preamble = carried[1] if carried else self._preamble(rows[done])
                carried = rows[done : done + 1].copy(), preamble
                carried[0]["preamble"] = native.address_of(preamble)
            first += done
            if not stalled or findings:
                stream = self._stream
                yield Batch(events, rows[: done + 1], (stream,), stream.catalog, buffers, findings)

    def _preamble(self, packet: np.void) -> Bytes:
        offset = int(packet["offset"])
        return self._read(offset, offset + (int(packet["preamble_bits"]) + 7) // 8)

    def _scan(self, rows: Records, window: Bytes) -> tuple[Records, list[Finding]]:
        """Scan one window, stepping over damage."""
        state, events = self._state, np.empty(self._capacity, EVENT)
        findings: Findings | None = None
        state[_ROW] = state[_COUNT] = 0
        while True:
            status = self._call("unwarp_ctf_scan", rows, len(rows), state, events, len(events))
            if status == Stop.WINDOW and len(window) > limits.EVENT_BYTES and not state[_COUNT]:
                status = Status.TOO_LONG
            if status in (Status.OK, Status.FULL, Stop.WINDOW):
                break
            findings = findings or Findings()
            row = int(state[_ROW])
            findings.extend(self._step_over(status, rows[row : row + 1], events, window))
            if state[_POSITION] > rows[row]["end_bit"]:
                break
        count = int(state[_COUNT])
        if count > 8:
            self._recent_ticks = events["ticks"][max(count - 256, 0) : count].copy()
        if status == Status.FULL:  # small events: read no more bytes than a batch can take
            used = int(events[-1]["offset"]) - int(state[_OFFSET])
            self._window_bytes = max(4096, min(self._window_bytes, used * 7 // 8))
        return events[:count], findings.worst_first() if findings else []

    def _step_over(
        self, status: int, row: Records, events: Records, window: Bytes
    ) -> list[Finding]:
        """Drop the events that damage made, move the scan past it, and say what was lost."""
        state, packet = self._state, row[0]
        base, content = int(packet["offset"]), int(packet["content_bits"])
        position, count = int(state[_POSITION]), int(state[_COUNT])
        window_offset, failed_at = int(state[_OFFSET]), base + position // 8
        rest = window[
            failed_at - window_offset : base + int(packet["end_bit"]) // 8 - window_offset
        ]
        zeros = status == Stop.ZEROS or (len(rest) >= 4 and not rest[:16].any())
        unframed = not any(
            has_role(self._stream_class.packet_context, role)
            for role in (Role.PACKET_SIZE, Role.CONTENT_SIZE)
        )
        if status == Status.OVERRUN and unframed and content - position < 8:
            state[_POSITION] = content  # the padding of the last byte
            return []
        packet["flags"] |= DAMAGED
        fault = damage.EVENT_FAULTS[Stop.ZEROS if zeros else status].format(id=int(state[_ID]))

        first = int(events["packet"][:count].searchsorted(state[_ROW]))
        cut = status == Status.OVERRUN and not zeros and (unframed or packet["flags"] & CUT)
        kept = count
        if zeros and count > first and not packet["flags"] & UNSIZED:
            kept -= salvage.lost_its_tail(events[:count], window, window_offset)
        if not cut and kept > first and self._stream.clock:
            kept = (
                salvage.count_before_garbage(events[:kept], first, packet)
                if (not zeros or packet["end_bits"] == 64)
                else kept
            )
        if kept < count:
            state[_COUNT] = kept
            state[_CLOCK] = events[kept - 1]["ticks"] if kept > first else packet["begin_ticks"]
        lost_from = int(events[kept]["offset"]) if kept < count else failed_at

        resume = content
        sized = not packet["flags"] & UNSIZED and status != Stop.EMPTY_EVENT
        if self._stream.clock and sized and (unframed or packet["end_bits"] == 64):
            resume = self._find_events(row, position // 8 + 1, events[:kept], rest, zeros)
        state[_POSITION] = resume
        if packet["flags"] & UNSIZED or (cut and resume == content and not unframed):
            return []  # reported with the packet
        time_ns = int(events[kept - 1]["time_ns"]) if kept and self._stream.clock else None
        skipped = base + resume // 8 - lost_from
        if cut and resume == content:
            detail = f"The file ends {skipped:,} bytes into an event."
            return [damage.TRUNCATED.at(Place(str(self._path), lost_from, None, time_ns, detail))]
        detail = f"The event at byte {failed_at} {fault}; {skipped:,} bytes are skipped."
        values = {"packet_offset": base}
        found = [
            damage.BAD_EVENT.at(Place(str(self._path), lost_from, None, time_ns, detail, values))
        ]
        if resume < content and packet["end_bits"] < 64 and kept:
            bits = int(events[kept - 1]["timestamp_bits"])
            if 0 < bits < 64 and self._may_hide_wrap(events[:kept], skipped, bits):
                place = Place(str(self._path), base + resume // 8, None, time_ns)
                found.append(damage.BLIND_GAP.at(place))
        return found

    def _usual_step(self, events: Records) -> int | None:
        return salvage.usual_step(events["ticks"]) or salvage.usual_step(self._recent_ticks)

    def _may_hide_wrap(self, events: Records, skipped_bytes: int, bits: int) -> bool:
        """Whether the events that fit in a gap could, at the usual pace, have taken a period."""
        smallest = max(1, int(events["size_bits"].min()) // 8)
        usual = self._usual_step(events)
        return usual is None or (skipped_bytes // smallest + 1) * usual >= 1 << bits

    def _find_events(
        self, row: Records, byte: int, before: Records, rest: Bytes, zeros: bool
    ) -> int:
        """Return the bit at which sound events resume in a packet, or its content's end."""
        state, probe = self._state, row.copy()
        saved, base, content = state.copy(), int(row[0]["offset"]), int(row[0]["content_bits"])
        usual = self._usual_step(before)
        bits = int(before["timestamp_bits"].min()) if len(before) else 32
        longest = min(1 << max(bits - 2, 0), 1 << 40, max(32 * usual, 1) if usual else 1 << 40)
        if zeros:
            nonzero = np.flatnonzero(rest[:64])
            byte += int(nonzero[0]) - 1 if len(nonzero) else 0
        preamble = self._preamble(row[0])
        probe["preamble"] = native.address_of(preamble)
        state[_POSITION], status = 8 * byte, int(Stop.WINDOW)
        while status != Status.OK and state[_POSITION] + 8 <= content:
            begin = int(state[_POSITION])
            end = min((content + 7) // 8, begin // 8 + _SEARCH_BYTES)
            window = self._load(base + begin // 8, base + end)
            if zeros and not window[:8].any():
                nonzero = np.flatnonzero(window)
                state[_POSITION] += np.uint64(8 * (nonzero[0] if len(nonzero) else len(window)))
                continue
            status = self._call("unwarp_ctf_resync", probe, state, usual or 0, longest)
            if status != Status.OK and state[_POSITION] == begin:
                state[_POSITION] += np.uint64(8)
        resume = int(state[_POSITION]) if status == Status.OK else content
        state[:] = saved
        return resume
