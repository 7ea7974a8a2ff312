"""`unwarp.LiveClock`: the C library of this folder, for numbers and arrays."""

import sys
from dataclasses import replace
from fractions import Fraction
from threading import Lock
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from unwarp import native
from unwarp.clock.evidence import integers
from unwarp.clock.limits import ANY_RATE_PPM, Limits, steered
from unwarp.clock.segment import Placed
from unwarp.errors import UnwarpError
from unwarp.finding import MAX_PLACES, Finding, Findings, Place
from unwarp.guesses.evidence import KERNEL_PPM
from unwarp.live.diagnoses import BY_STATUS, FIRST_CUT
from unwarp.model import Ints
from unwarp.time import OPEN_EARLY, OPEN_LATE, format_duration, parse_frequency

_NOTHING = sys.float_info.min  # to the C library, 0 means the default


class LiveClock:
    """Gives readings of a counter times and bounds, from the samples so far, in fixed memory.

    `hz` is the counter's nominal rate. The limits are those of `unwarp.sync`. `name` is what
    findings give as their file. Any thread may call any method.
    """

    def __init__(
        self,
        hz: Fraction | float | str,
        limits: Limits | None = None,
        *,
        name: str = "samples",
        **stated: Any,
    ) -> None:
        rate = parse_frequency(hz) if isinstance(hz, str) else hz
        limits = replace(limits or Limits(), **stated)
        usual, fastest = steered(limits), steered(limits, KERNEL_PPM)
        loosest = replace(limits, max_rate_error_ppm=ANY_RATE_PPM, min_speed=0.0)
        self._levels = usual, fastest, loosest
        self._name, self._findings, self._lock = name, Findings(), Lock()
        self._memory = np.zeros(native.call("unwarp_live_bytes") // 8, np.uint64)
        change, longest = usual.max_rate_change_ppb_s, usual.max_latency_ns
        if native.call(
            "unwarp_live_start",
            self._memory,
            float(rate),
            float(usual.max_rate_error_ppm or _NOTHING) if usual == fastest else 0.0,
            -1.0 if change is None else float(change or _NOTHING),
            float(1 - usual.min_speed),
            int(usual.min_latency_ns),
            0 if longest is None else max(int(longest), 1),
            int(usual.bits),
        ):
            raise UnwarpError(None, f"the counter's rate must be from 1e-4 to 1e15 Hz, not {hz}")
        self.limits = usual  # those that the newest bounds rest on
        self.samples = 0  # how many it was given

    @property
    def findings(self) -> list[Finding]:
        """All that the samples have shown so far."""
        with self._lock:
            return list(self._findings.worst_first())

    def sample(
        self,
        ticks: ArrayLike,
        before_ns: ArrayLike | None = None,
        after_ns: ArrayLike | None = None,
    ) -> list[Finding]:
        """Say that the counter read `ticks` between two times, and return what that shows.

        For an arrival or a message, leave one side out, or open in some rows of an array.
        A sample that contradicts the limits starts the clock afresh.
        """
        readings = integers(ticks, "ticks")
        before = _column(OPEN_EARLY if before_ns is None else before_ns, "before_ns", readings)
        after = _column(OPEN_LATE if after_ns is None else after_ns, "after_ns", readings)
        count, found = len(readings), Findings()
        statuses, jumps_ns = np.empty(count, np.uint8), np.empty(count)
        with self._lock:
            columns = readings, before, after, count, statuses, jumps_ns
            level = native.call("unwarp_live_sample_rows", self._memory, *columns)
            self.limits, first = self._levels[level], self.samples + 1
            self.samples += count
            for status in sorted(set(statuses[statuses > 0].tolist())):
                rows = np.flatnonzero(statuses == status)
                places = [
                    self._place(first + row, before[row], after[row], status, jumps_ns[row])
                    for row in rows[:MAX_PLACES].tolist()
                ]
                worst = max((place.magnitude_ns or 0 for place in places), default=0) or None
                for each in (found, self._findings):
                    each.add(BY_STATUS[status].at_many(places, len(rows), worst))
        return list(found.worst_first())

    def _place(self, row: int, before: int, after: int, status: int, jump_ns: float) -> Place:
        time_ns = int(after if before == OPEN_EARLY else before)
        detail, size = f"Sample {row}.", None
        if status >= FIRST_CUT:
            size = round(min(abs(jump_ns), 2.0**62))
            way = "later" if jump_ns > 0 else "earlier"
            detail = f"Sample {row} is {format_duration(size)} {way} than those before foretold."
        known_ns = None if time_ns == OPEN_LATE else time_ns
        return Place(self._name, None, size, known_ns, detail, {"row": row})

    @overload
    def place(self, ticks: int, near_ns: int | None = None) -> tuple[int, int, int]: ...
    @overload
    def place(self, ticks: ArrayLike, near_ns: ArrayLike | None = None) -> Placed: ...
    def place(self, ticks: Any, near_ns: Any = None) -> Any:
        """Return `time_ns`, `earliest_ns` and `latest_ns`: numbers for a number, or else arrays.

        If the counter wraps or was reset, the moment nearest to `near_ns` is meant, or without it
        to the newest sample. Before any sample both sides are open, and the time is `near_ns`.
        """
        readings = integers(ticks, "ticks")
        near = None if near_ns is None else _column(near_ns, "near_ns", readings)
        placed = np.empty((3, len(readings)), np.int64)
        native.call("unwarp_live_place_rows", self._memory, readings, near, len(readings), placed)
        return Placed(*(placed if np.ndim(ticks) else placed[:, 0].tolist()))


def _column(values: ArrayLike, name: str, ticks: Ints) -> Ints:
    column = integers(values, name)
    if len(column) == len(ticks):
        return column
    if np.ndim(values):
        raise UnwarpError(None, f"{name} has {len(column)} rows, but ticks has {len(ticks)}")
    return np.full(len(ticks), column[0])
