"""Read the packets of one file into batches, a window of bytes at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from unwarp import limits, native
from unwarp.decode.program import Status
from unwarp.finding import Finding, Findings, Place
from unwarp.formats.ctf.read.cursor import COUNT, HELD, HELD_AT, OFFSET, POSITION, ROW, Cursor
from unwarp.formats.ctf.read.damage import ABSURD_STAMP
from unwarp.formats.ctf.read.recovery import Recovery
from unwarp.formats.ctf.read.scanner import Scanner, Stop
from unwarp.model import EVENT, Batch, Bytes, Records, Stream
from unwarp.schema import StreamClass

_MOST_EVENTS = 1 << 16


class Scan:
    """One pass over a stream. It carries the clock from each run of packets to the next."""

    def __init__(self, stream: Stream, stream_class: StreamClass, window_bytes: int) -> None:
        self._stream = stream
        self._cursor = Cursor(Scanner.of(stream_class, stream.catalog))
        self._recovery, self.state = Recovery(self._cursor, stream_class), self._cursor.state
        self._window_bytes = max(window_bytes, 4096)
        self._capacity = min(self._window_bytes // 8, _MOST_EVENTS)

    def batches(self, path: Path, packets: Records) -> Iterator[Batch]:
        """Yield the events of some packets of one file, given in file order."""
        self._cursor.path, state = path, self._cursor.state
        offsets = packets["offset"].astype(np.int64)
        ends = offsets + (packets["content_bits"].astype(np.int64) + 7) // 8
        first, size = 0, self._window_bytes
        carried: tuple[Records, Bytes] | None = None  # a packet left half read; its preamble
        state[POSITION] = 0
        while first < len(packets):
            position = int(state[POSITION])
            begin = int(offsets[first]) + position // 8
            least = 0 if carried else int(packets[first]["preamble_bits"]) // 8 + 1
            last = max(first + 1, int(ends.searchsorted(begin + size, "right")))
            window = self._cursor.load(begin, min(int(ends[last - 1]), begin + max(size, least)))
            rows = packets[first:last].copy()
            if carried:
                rows[:1] = carried[0]
            events, findings = self._scan(rows, window)
            done = int(state[ROW])
            buffers = (window, carried)
            stalled = not done and not len(events) and state[POSITION] <= max(position, 8 * least)
            size = 4 * size if stalled else self._window_bytes
            if done or not carried:
                carried = None
            if done < len(rows):
                preamble = carried[1] if carried else self._cursor.preamble(rows[done])
                carried = rows[done : done + 1].copy(), preamble
                carried[0]["preamble"] = native.address_of(preamble)
            first += done
            if not stalled or findings:
                stream = self._stream
                yield Batch(events, rows[: done + 1], (stream,), stream.catalog, buffers, findings)

    def _scan(self, rows: Records, window: Bytes) -> tuple[Records, list[Finding]]:
        """Scan one window, stepping over damage."""
        state, events = self._cursor.state, np.empty(self._capacity, EVENT)
        findings: Findings | None = None
        state[ROW] = state[COUNT] = state[HELD] = 0
        while True:
            status = self._cursor.call(
                "unwarp_ctf_scan", rows, len(rows), state, events, len(events)
            )
            if status == Stop.WINDOW and len(window) > limits.EVENT_BYTES and not state[COUNT]:
                status = Status.TOO_LONG
            if status in (Status.OK, Status.FULL, Stop.WINDOW):
                break
            findings = findings or Findings()
            row = int(state[ROW])
            findings.extend(self._recovery.step_over(status, rows[row : row + 1], events, window))
            if state[POSITION] > rows[row]["end_bit"]:
                break
        count = int(state[COUNT])
        if held := int(state[HELD]):
            findings, detail = findings or Findings(), f"{held:,} events from here on."
            place = Place(str(self._cursor.path), int(state[HELD_AT]), None, None, detail)
            findings.add(ABSURD_STAMP.at_many([replace(place, values={"count": held})], held, None))
        self._recovery.remember(events[:count])
        if status == Status.FULL:  # small events: read no more bytes than a batch can take
            used = int(events[-1]["offset"]) - int(state[OFFSET])
            self._window_bytes = max(4096, min(self._window_bytes, used * 7 // 8))
        return events[:count], findings.worst_first() if findings else []
