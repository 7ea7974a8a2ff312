"""Step over damage inside a packet: drop what it made, and find where sound events resume."""

import numpy as np

from unwarp import native
from unwarp.decode.program import Status
from unwarp.finding import Finding, Place
from unwarp.formats.ctf.read import damage, salvage
from unwarp.formats.ctf.read.cursor import CLOCK, COUNT, ID, OFFSET, POSITION, ROW, Cursor
from unwarp.formats.ctf.read.index import CUT, UNSIZED
from unwarp.formats.ctf.read.remains import OPEN_SPAN, count_remains, skipped
from unwarp.formats.ctf.read.scanner import Stop, declares_size
from unwarp.model import DAMAGED, Bytes, Records
from unwarp.schema import StreamClass

_SEARCH_BYTES = 1 << 18
_RECENT = 4096  # events before some damage that it is judged by


class Recovery:
    """Moves a scan's cursor past the events at which it stopped."""

    def __init__(self, cursor: Cursor, stream_class: StreamClass) -> None:
        self._cursor, self._has_clock = cursor, stream_class.clock is not None
        self._unframed = not declares_size(stream_class)
        self._recent_ticks = np.zeros(0, np.uint64)

    def remember(self, events: Records) -> None:
        """Keep the pace of a window's events, should the next one start in damage."""
        if len(events) > 8:
            self._recent_ticks = events["ticks"][-256:].copy()

    def step_over(self, status: int, row: Records, events: Records, window: Bytes) -> list[Finding]:
        """Drop the events that damage made, move the scan past it, and say what was lost."""
        cursor, state, packet, unframed = self._cursor, self._cursor.state, row[0], self._unframed
        base, content = int(packet["offset"]), int(packet["content_bits"])
        position, file = int(state[POSITION]), str(cursor.path)
        window_offset, failed_at = int(state[OFFSET]), base + position // 8
        rest = window[
            failed_at - window_offset : base + int(packet["end_bit"]) // 8 - window_offset
        ]
        zeros = status == Stop.ZEROS or (len(rest) >= 4 and not rest[:16].any())
        if status == Status.OVERRUN and unframed and content - position < 8:
            state[POSITION] = content  # the padding of the last byte
            return []
        fault = damage.EVENT_FAULTS[Stop.ZEROS if zeros else status].format(id=int(state[ID]))
        cut = status == Status.OVERRUN and not zeros and (unframed or packet["flags"] & CUT)
        unsized, end = bool(packet["flags"] & UNSIZED), base + content // 8
        zeros_end = cursor.past_zeros(failed_at, end) if zeros else failed_at
        is_tail = unframed and 0 < failed_at < zeros_end == end and self._has_clock

        events = events[: int(state[COUNT])][-_RECENT:]
        first, kept = int(events["packet"].searchsorted(state[ROW])), len(events)
        torn = surely = False
        if zeros and kept > first and not unsized:
            torn, surely = salvage.lost_its_tail(events, window, window_offset)
            # Damage seldom starts where an event ends, but the unused part of a file always does.
            torn, surely = (torn and surely, False) if is_tail else (torn, surely)
            kept -= torn
        if not cut and kept > first and self._has_clock and (not zeros or packet["end_bits"] == 64):
            kept = salvage.count_before_garbage(events[:kept], first, packet)
        dropped, before = events[kept:], events[:kept]
        if len(dropped):
            state[COUNT] -= np.uint64(len(dropped))
            state[CLOCK] = before[-1]["ticks"] if kept > first else packet["begin_ticks"]
        elif is_tail:
            state[POSITION] = content
            return [
                damage.ZERO_TAIL.at(Place(file, failed_at, detail=f"{end - failed_at:,} bytes."))
            ]
        packet["flags"] |= DAMAGED
        lost_bit = int(dropped[0]["start"]) if len(dropped) else position
        lost_from = base + lost_bit // 8

        clock, resume, span = int(state[CLOCK]), content, OPEN_SPAN if state[CLOCK] else 2**64
        if packet["end_bits"] == 64 and packet["end_ticks"] >= clock:
            span = int(packet["end_ticks"]) - clock
        # Without times to judge a chain by, only a fixed size says where an event can start.
        stride = 8 if self._has_clock else salvage.common_size(before)
        if stride and not unsized and status != Stop.EMPTY_EVENT:
            begin = position // 8 * 8 + max((8 * (zeros_end - failed_at)) // stride, 1) * stride
            resume, span = self._find_events(row, begin, stride, before) or (resume, span)
        size = base + resume // 8 - lost_from
        lasted = self._usual_duration(before, size)

        if zeros and not self._has_clock and not unsized:
            remains = None  # without stamps, events may well be all zeros
        elif cut and 8 * size < before["size_bits"].max(initial=0):
            remains = 0
        else:
            from_bit = position if torn and len(dropped) == 1 else lost_bit
            bits = range(from_bit, resume, stride or 8)
            span = max(span, OPEN_SPAN if lasted is None else lasted)
            remains = count_remains(cursor, row, cursor.preamble(packet), bits, clock, span)
            remains += torn and not surely
        state[POSITION] = resume
        is_cut = cut and resume == content
        if remains == 0 and (unsized or (is_cut and not unframed)):
            return []  # reported with the packet
        time_ns = int(before[-1]["time_ns"]) if kept and self._has_clock else None
        if is_cut and remains == 0:
            detail = f"The file ends {size:,} bytes into an event."
            return [damage.TRUNCATED.at(Place(file, lost_from, None, time_ns, detail))]
        detail = f"The event at byte {failed_at} {fault}; {size:,} bytes are skipped."
        place = Place(file, lost_from, None, time_ns, detail, {"packet_offset": base})
        found = [skipped(damage.BAD_EVENT, place, remains)]
        has_more = resume < content or (not unframed and packet["begin_bits"] < 64)
        if has_more and packet["end_bits"] < 64 and kept:
            width = int(before[-1]["timestamp_bits"])
            if 0 < width < 64 and (lasted is None or lasted >= 1 << width):
                found.append(damage.BLIND_GAP.at(Place(file, base + resume // 8, None, time_ns)))
        return found

    def _usual_step(self, events: Records) -> int | None:
        return salvage.usual_step(events["ticks"]) or salvage.usual_step(self._recent_ticks)

    def _usual_duration(self, before: Records, size_bytes: int) -> int | None:
        """Return the ticks that the events which fit in a gap would take, if the pace is known."""
        usual = self._usual_step(before)
        if usual is None or not len(before):
            return None
        return (size_bytes // max(1, int(before["size_bits"].min()) // 8) + 1) * usual

    def _find_events(
        self, row: Records, bit: int, stride: int, before: Records
    ) -> tuple[int, int] | None:
        """Return the bit at which sound events resume in a packet, and the ticks until then."""
        state, probe = self._cursor.state, row.copy()
        saved, base, content = state.copy(), int(row[0]["offset"]), int(row[0]["content_bits"])
        usual = self._usual_step(before)
        bits = int(before["timestamp_bits"].min()) if len(before) else 32
        longest = min(1 << max(bits - 2, 0), 1 << 40, max(32 * usual, 1) if usual else 1 << 40)
        expected = np.array([usual or 0, longest, stride, 0, 0], np.uint64)  # struct yardstick
        preamble = self._cursor.preamble(row[0])
        probe["preamble"] = native.address_of(preamble)
        state[POSITION], status = bit, int(Stop.WINDOW)
        while status != Status.OK and state[POSITION] + 8 <= content:
            begin = int(state[POSITION])
            end = min((content + 7) // 8, begin // 8 + _SEARCH_BYTES)
            window = self._cursor.load(base + begin // 8, base + end)
            status = self._cursor.call("unwarp_ctf_resync", probe, state, expected)
            del window  # the call reads it by its address
            if status != Status.OK and state[POSITION] == begin:
                state[POSITION] += np.uint64(stride)
        found = (int(state[POSITION]), int(expected[-1])) if status == Status.OK else None
        state[:] = saved
        return found
