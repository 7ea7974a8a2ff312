"""The records that one CPU of a running recorder commits. `record/format.h` lays the files out.

Nothing is locked. A copy of a sub-buffer counts only if it was not recycled meanwhile, and then
its bytes are in the spool file instead.
"""

import os
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from unwarp import native
from unwarp.model import Bytes, Ints, Records

LIMITS = [(name, "f8") for name in ("hz", "rate_error_ppm", "rate_change_ppb_s", "min_speed")]
LIMITS += [("read_ahead_ns", "i8")]
MANIFEST = np.dtype(
    [("names", "V136"), *((name, "i8") for name in ("epoch_offset_ns", "opened_ns", "closed_ns"))]
    + LIMITS
    + [(name, "u4") for name in ("cpus", "subbuffers", "subbuffer_bytes", "overwrite")]
)
ROW = np.dtype(
    [(name, "i8") for name in ("time", "order", "after_ns")]
    + [("start", "u4"), ("size", "u4"), ("id", "i4"), ("domain", "i4")]
)
_MANIFEST_BYTES, _RING_HEAD_BYTES, _DISCARDED = 4096, 256, 16
_STATE, _COMMITTED, _USED, _DISCARDED_THEN, _HEAD_WORDS = 0, 1, 3, 4, 8
_FREE, _CLEARING, _ONE_EVENT, _SEQUENCE_SHIFT = 1 << 63, 1 << 62, 1 << 24, 25
_DRAINED = struct.Struct("=3Q")
_TRIES, _PAUSE_S = 200, 0.001  # for a writer to end the record that it has begun


class Ring:
    def __init__(self, buffers: Bytes, manifest: np.void, cpu: int) -> None:
        count, self._size = int(manifest["subbuffers"]), int(manifest["subbuffer_bytes"])
        heads_bytes = _RING_HEAD_BYTES + 8 * _HEAD_WORDS * count
        start = _MANIFEST_BYTES + cpu * -(-(heads_bytes + count * self._size) // 4096) * 4096
        words = buffers[start : start + heads_bytes].view(np.uint64)
        self._head, self._heads = words, words[_RING_HEAD_BYTES // 8 :].reshape(count, -1)
        self._data = buffers[start + heads_bytes :][: count * self._size].reshape(count, -1)
        self.spool: int | None = None
        self._drained: dict[int, tuple[int, int]] = {}  # by sequence number: its offset and size
        self._listed, self._sequence, self._offset = 0, count, 0
        self._cursor = np.zeros(2, np.int64)
        self.has_more = False

    @property
    def discarded(self) -> int:
        return int(self._head[_DISCARDED])

    @property
    def committed(self) -> int:
        """How many events were ever committed."""
        return int((self._heads[:, _COMMITTED] // _ONE_EVENT).sum())

    def read(self, is_dead: bool) -> Bytes | None:
        """Return the next whole records. `is_dead`: what is not committed never will be."""
        self.has_more, position = False, int(self._head[0])
        current = position >> _SEQUENCE_SHIFT
        if (current, position % _ONE_EVENT) == (self._sequence, self._offset):
            return None
        data, is_closed = self._from_ring(is_dead)
        if data is None:
            data, is_closed = self._from_spool(), True
        if data is None:
            self.has_more = is_dead and self._advance(current)
            return None
        self._offset += len(data)
        self.has_more = is_closed and self._advance(current)
        return data

    def _from_ring(self, is_dead: bool) -> tuple[Bytes | None, bool]:
        sequence, slot = self._sequence, self._sequence % len(self._heads)
        head = self._heads[slot]
        committed, position = int(head[_COMMITTED]) % _ONE_EVENT, int(self._head[0])
        if is_closed := position >> _SEQUENCE_SHIFT != sequence:
            end, is_whole = int(head[_USED]) or self._size, committed == self._size
        else:
            end, is_whole = position % _ONE_EVENT, committed == position % _ONE_EVENT
        data = self._data[slot, self._offset : end].copy() if is_whole or is_dead else None
        state = int(head[_STATE])  # until it is closed, it has that of its last use
        is_own = state == sequence or (state & _FREE and state % _CLEARING < sequence)
        return data if is_own else None, is_closed

    def _from_spool(self) -> Bytes | None:
        self._list_spool()
        if self.spool is None or self._sequence not in self._drained:
            return None
        start, size = self._drained[self._sequence]
        data = os.pread(self.spool, max(size - self._offset, 0), start + self._offset)
        return np.frombuffer(data, np.uint8)

    def _list_spool(self) -> None:
        size = 0 if self.spool is None else os.fstat(self.spool).st_size
        while self.spool is not None and (start := self._listed + _DRAINED.size) <= size:
            sequence, used, _ = _DRAINED.unpack(os.pread(self.spool, _DRAINED.size, self._listed))
            if start + used > size:
                break
            self._listed = start + used
            if sequence >= self._sequence:
                self._drained[sequence] = start, used

    def _advance(self, current: int) -> bool:
        """Go on to the next sub-buffer. A writer skips the numbers of those that are still busy."""
        in_ring = [state for state in self._heads[:, _STATE].tolist() if state < _CLEARING]
        self._list_spool()
        # Those up to `current` had been opened before the states were read.
        later = [n for n in (*in_ring, *self._drained, current) if self._sequence < n <= current]
        if later:
            self._drained.pop(self._sequence, None)
            self._sequence, self._offset = min(later), 0
        return bool(later) or int(self._head[0]) >> _SEQUENCE_SHIFT > current

    def so_far(self, spool: Path, emptied: "Ring") -> Iterator[bytes]:
        """Yield a spool file of all that is whole. `emptied` gets the counts that go with it."""
        last = int(self._head[0]) >> _SEQUENCE_SHIFT
        held = {last, *(state for state in self._heads[:, _STATE].tolist() if state < last)}
        copies, discarded = dict[int, bytes](), self.discarded
        for sequence in sorted(held, reverse=True):  # the oldest is the first to be overwritten
            self._sequence, head = sequence, self._heads[sequence % len(self._heads)]
            for _ in range(_TRIES):
                if (data := self._from_ring(False)[0]) is not None:
                    counts = _DRAINED.pack(sequence, len(data), head[_DISCARDED_THEN])
                    copies[sequence] = counts + data.tobytes() if len(data) else b""
                    break
                if int(head[_STATE]) % _CLEARING >= sequence != int(head[_STATE]):
                    break  # it was recycled
                time.sleep(_PAUSE_S)
            else:
                last = sequence - 1
        emptied._heads[:], emptied._head[_DISCARDED] = self._heads, discarded
        emptied._heads[:, _STATE] = _FREE
        with suppress(FileNotFoundError), spool.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            while file.tell() + _DRAINED.size <= size:
                sequence, used, _ = _DRAINED.unpack(counts := file.read(_DRAINED.size))
                if file.tell() + used > size:
                    break
                drained = counts + file.read(used)
                if sequence <= last:
                    copies.pop(sequence, None)
                    yield drained
        yield from (copy for sequence, copy in copies.items() if sequence <= last)

    def records(self, data: Bytes, sizes: Ints) -> tuple[Records, bool]:
        """Return the rows of some bytes, and whether the rest of them is damaged."""
        rows, self._cursor[1] = np.empty(len(data) // 4, ROW), 0
        arguments = data, len(data), sizes, len(sizes), self._cursor, rows
        return rows[: native.call("unwarp_follow_records", *arguments)], bool(self._cursor[1])
