"""Step over damage inside a packet: drop what it made, and find where sound events resume."""

import numpy as np

from unwarp import native
from unwarp.decode.program import Status
from unwarp.finding import Finding, Place
from unwarp.formats.ctf.read import damage, salvage
from unwarp.formats.ctf.read.cursor import CLOCK, COUNT, ID, OFFSET, POSITION, ROW, Cursor
from unwarp.formats.ctf.read.index import CUT, UNSIZED
from unwarp.formats.ctf.read.scanner import Stop
from unwarp.model import DAMAGED, Bytes, Records
from unwarp.schema import Role, StreamClass, roles_in

_SEARCH_BYTES = 1 << 18


class Recovery:
    """Moves a scan's cursor past the events at which it stopped."""

    def __init__(self, cursor: Cursor, stream_class: StreamClass) -> None:
        self._cursor, self._stream_class = cursor, stream_class
        self._recent_ticks = np.zeros(0, np.uint64)

    def remember(self, events: Records) -> None:
        """Keep the pace of a window's events, should the next one start in damage."""
        if len(events) > 8:
            self._recent_ticks = events["ticks"][-256:].copy()

    def step_over(self, status: int, row: Records, events: Records, window: Bytes) -> list[Finding]:
        """Drop the events that damage made, move the scan past it, and say what was lost."""
        state, packet = self._cursor.state, row[0]
        base, content = int(packet["offset"]), int(packet["content_bits"])
        position, count = int(state[POSITION]), int(state[COUNT])
        window_offset, failed_at = int(state[OFFSET]), base + position // 8
        rest = window[
            failed_at - window_offset : base + int(packet["end_bit"]) // 8 - window_offset
        ]
        zeros = status == Stop.ZEROS or (len(rest) >= 4 and not rest[:16].any())
        unframed = not any(
            role in roles_in(self._stream_class.packet_context)
            for role in (Role.PACKET_SIZE, Role.CONTENT_SIZE)
        )
        if status == Status.OVERRUN and unframed and content - position < 8:
            state[POSITION] = content  # the padding of the last byte
            return []
        packet["flags"] |= DAMAGED
        fault = damage.EVENT_FAULTS[Stop.ZEROS if zeros else status].format(id=int(state[ID]))

        first = int(events["packet"][:count].searchsorted(state[ROW]))
        cut = status == Status.OVERRUN and not zeros and (unframed or packet["flags"] & CUT)
        kept = count
        if zeros and count > first and not packet["flags"] & UNSIZED:
            kept -= salvage.lost_its_tail(events[:count], window, window_offset)
        if not cut and kept > first and self._stream_class.clock:
            kept = (
                salvage.count_before_garbage(events[:kept], first, packet)
                if (not zeros or packet["end_bits"] == 64)
                else kept
            )
        if kept < count:
            state[COUNT] = kept
            state[CLOCK] = events[kept - 1]["ticks"] if kept > first else packet["begin_ticks"]
        lost_from = int(events[kept]["offset"]) if kept < count else failed_at

        resume = content
        sized = not packet["flags"] & UNSIZED and status != Stop.EMPTY_EVENT
        # Without times to judge a chain by, only a fixed size says where an event can start.
        stride = 8 if self._stream_class.clock else salvage.common_size(events[:kept])
        if sized and stride:
            begin = position // 8 * 8 + stride
            resume = self._find_events(row, begin, stride, events[:kept], zeros)
        state[POSITION] = resume
        if packet["flags"] & UNSIZED or (cut and resume == content and not unframed):
            return []  # reported with the packet
        time_ns = int(events[kept - 1]["time_ns"]) if kept and self._stream_class.clock else None
        skipped = base + resume // 8 - lost_from
        if cut and resume == content:
            detail = f"The file ends {skipped:,} bytes into an event."
            return [
                damage.TRUNCATED.at(Place(str(self._cursor.path), lost_from, None, time_ns, detail))
            ]
        detail = f"The event at byte {failed_at} {fault}; {skipped:,} bytes are skipped."
        values = {"packet_offset": base}
        found = [
            damage.BAD_EVENT.at(
                Place(str(self._cursor.path), lost_from, None, time_ns, detail, values)
            )
        ]
        has_more = resume < content or (not unframed and packet["begin_bits"] < 64)
        if has_more and packet["end_bits"] < 64 and kept:
            bits = int(events[kept - 1]["timestamp_bits"])
            if 0 < bits < 64 and self._may_hide_wrap(events[:kept], skipped, bits):
                place = Place(str(self._cursor.path), base + resume // 8, None, time_ns)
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
        self, row: Records, bit: int, stride: int, before: Records, zeros: bool
    ) -> int:
        """Return the bit at which sound events resume in a packet, or its content's end."""
        state, probe = self._cursor.state, row.copy()
        saved, base, content = state.copy(), int(row[0]["offset"]), int(row[0]["content_bits"])
        usual = self._usual_step(before)
        bits = int(before["timestamp_bits"].min()) if len(before) else 32
        longest = min(1 << max(bits - 2, 0), 1 << 40, max(32 * usual, 1) if usual else 1 << 40)
        expected = np.array([usual or 0, longest, stride, 0], np.uint64)  # struct yardstick
        preamble = self._cursor.preamble(row[0])
        probe["preamble"] = native.address_of(preamble)
        state[POSITION], status = bit, int(Stop.WINDOW)
        while status != Status.OK and state[POSITION] + 8 <= content:
            begin = int(state[POSITION])
            end = min((content + 7) // 8, begin // 8 + _SEARCH_BYTES)
            window = self._cursor.load(base + begin // 8, base + end)
            if zeros and not window[: stride // 8].any():
                wiped = 8 * int(np.argmax(window > 0) if window.any() else len(window))
                state[POSITION] += np.uint64(max(wiped - wiped % stride, stride))
                continue
            zeros = False
            status = self._cursor.call("unwarp_ctf_resync", probe, state, expected)
            if status != Status.OK and state[POSITION] == begin:
                state[POSITION] += np.uint64(stride)
        resume = int(state[POSITION]) if status == Status.OK else content
        state[:] = saved
        return resume
