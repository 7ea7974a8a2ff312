"""Prove bounds on the times in a recorder's trace, from one counter's samples.

The recorder turned ticks into times along straight lines between its samples, and stored each
sample with the time that it gave it. Following those lines backwards gives the ticks that an
event can have had, and the clock engine bounds those. The estimate adds nothing to the proof.

The engine sees one stretch of samples at a time, so memory and seeking ignore a trace's length.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from unwarp.clock.evidence import Evidence
from unwarp.clock.fit import fit
from unwarp.clock.limits import Limits
from unwarp.clock.map import ClockMap
from unwarp.clock.segment import Placed, place
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.model import Ints, Records
from unwarp.schema import Clock, ClockKind
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND

# These mirror `struct samples_head` and `struct sample` of `record/format.h`.
_MAGIC, _VERSION, _BYTE_ORDER_MARK = b"unwarpCS", 1, 0x01020304
_HEAD = np.dtype(
    [("magic", "S8"), ("version", "u4"), ("byte_order", "u4")]
    + [(name, "f8") for name in ("hz", "rate_error_ppm", "rate_change_ppb_s", "min_speed")]
    + [(name, "i8") for name in ("read_ahead_ns", "earliest_ns", "latest_ns", "slack_ns", "resets")]
)
SAMPLE = np.dtype([(name, "i8") for name in ("ticks", "before_ns", "after_ns", "estimate_ns")])

_STRETCH, _OVERLAP = 16_384, 128  # in samples
_ROUNDING_NS = 1.5  # the recorder cut off a fraction; the half keeps clear of the lines' ends
_FARTHEST = 2**61
_STOPPED = 1e-6

#: A counter's rate, limits and samples, and what turns its events' times back into ticks.
Counter = tuple[float, Limits, Evidence, Callable[[Ints], Ints]]

_ADVICE = (
    "Events at such a place get wide bounds, or none that can be relied on. State the counter's "
    "true rate and limits to the recorder. Its monotonic_raw reference is never slewed."
)
_RESET = Diagnosis(
    "clock-reset/in-recording",
    Verdict.FAULT,
    "A device's counter started again.",
    "A sample went back, or a wrapping counter is far from its stated rate. Each run of the "
    "counter has its own stream.",
    "An event went to the latest run in which it was not in the future when it was handed in. "
    "That is wrong for one that waited long after the reset. If the counter wraps, state its bits.",
)
_NEVER_SAMPLED = Diagnosis(
    "missing-samples/never-sampled",
    Verdict.UNEXPLAINED,
    "A counter was never sampled, so its events could not be placed.",
    "The recording has events stamped by it, and nothing that relates it to the host's clock.",
    "A device's events are shown when they were handed in. Sample it a few times a second.",
)


def _load(path: Path) -> tuple[np.void, Records]:
    """Return the head and the mapped samples, in whichever byte order they were written."""
    with path.open("rb") as file:
        data = file.read(_HEAD.itemsize)
    order = "=" if np.frombuffer(data, _HEAD, 1)[0]["byte_order"] == _BYTE_ORDER_MARK else "S"
    head = np.frombuffer(data, _HEAD.newbyteorder(order))[0]  # type: ignore[arg-type]
    sample = SAMPLE.newbyteorder(order)  # type: ignore[arg-type]
    if path.stat().st_size == _HEAD.itemsize:
        return head, np.empty(0, sample)
    return head, np.asarray(np.memmap(path, sample, "r", _HEAD.itemsize))


def limits_of(head: np.void, unstated: Limits) -> Limits:
    # A counter this slow has as good as stopped, and saying so keeps the arithmetic in range.
    speed, error = float(head["min_speed"]), float(head["rate_error_ppm"])
    limits = replace(unstated, min_speed=0.0 if speed * (1 - error * 1e-6) < _STOPPED else speed)
    if error:
        limits = replace(limits, max_rate_error_ppm=error)
    if change := float(head["rate_change_ppb_s"]):
        limits = replace(limits, max_rate_change_ppb_s=None if change < 0 else change)
    return limits


def is_readable(path: Path) -> bool:
    """Whether this is a sound file of samples. One of a newer version is refused."""
    if not path.is_file():
        return False
    try:
        head, samples = _load(path)
        limits_of(head, Limits())
    except (OSError, ValueError, UnwarpError):
        return False
    if head["magic"] == _MAGIC and head["version"] > _VERSION:
        cause = f"has format version {head['version']}, and this unwarp reads version {_VERSION}"
        raise UnwarpError(path, cause, "Upgrade unwarp.")
    margins = int(head["slack_ns"]), int(head["read_ahead_ns"])
    if (
        head["magic"] != _MAGIC
        or not 1 <= head["hz"] <= 1e12
        or not all(0 <= m < _FARTHEST for m in margins)
    ):
        return False
    for start in range(0, len(samples), _STRETCH):
        part = samples[start : start + _STRETCH + 1]
        rises = all((part[name][1:] >= part[name][:-1]).all() for name in ("ticks", "estimate_ns"))
        if (
            not rises
            or (
                (part["before_ns"] < 0)
                | (part["before_ns"] > np.minimum(part["after_ns"], part["estimate_ns"]))
            ).any()
        ):
            return False
    return True


def _place(clock_map: ClockMap, ticks: Placed) -> Placed:
    """The ticks are already unwrapped, so one epoch needs none of a placer's search for laps."""
    epoch, *others = clock_map.epochs
    if others:
        return clock_map.placer().place_bounded(ticks)
    return place(epoch.segments, clock_map.hz, *(column - epoch.origin for column in ticks))


class RecordedClock:
    """The samples of one stream, whose reference is `clock`."""

    def __init__(self, path: Path, clock: Clock) -> None:
        self._path, self._offset_ns, self._kind = path, clock.to_ns(0), clock.kind
        self._head, self._samples = _load(path)
        self._estimates = self._samples["estimate_ns"]
        self._fitted: tuple[int, ClockMap] | None = None

    def _evidence(self, first: int, stop: int) -> Evidence:
        rows = self._samples[max(first, 0) : stop]
        before, after = (rows[name] + self._offset_ns for name in ("before_ns", "after_ns"))
        evidence = Evidence.samples(rows["ticks"].astype(np.int64), before, after)
        return replace(evidence, row=evidence.row + max(first, 0), source=str(self._path))

    def _fit(self, first: int, stop: int) -> ClockMap:
        limits = limits_of(self._head, Limits(no_daemon=self._kind is not ClockKind.STEERED))
        return fit(self._evidence(first, stop), limits, float(self._head["hz"]))

    def counter(self, unstated: Limits) -> Counter | None:
        """Return what `merge` needs to place the events afresh, if their times tell their ticks."""
        hz, ticks = float(self._head["hz"]), np.diff(self._samples["ticks"])
        # Where the reference stepped back, many ticks were given one time.
        if (
            not len(self._samples)
            or (np.diff(self._estimates) < ticks * (SECOND / hz / 2) - 1).any()
        ):
            return None
        rows = self._evidence(0, len(self._samples))
        if 2 * _ROUNDING_NS * hz > SECOND / 2:  # the ticks that are found may be so far off
            blur_ns = math.ceil(4 * _ROUNDING_NS)
            rows = replace(
                rows, before_ns=rows.before_ns - blur_ns, after_ns=rows.after_ns + blur_ns
            )
        return hz, limits_of(self._head, unstated), rows, self._nearest_ticks

    def _nearest_ticks(self, time_ns: Ints) -> Ints:
        low, high = (self._ticks(time_ns - self._offset_ns, side) for side in (-1, 1))
        return low + (high - low) // 2

    def _map(self, stretch: int) -> ClockMap:
        if not self._fitted or self._fitted[0] != stretch:
            first = stretch * _STRETCH
            self._fitted = stretch, self._fit(first - _OVERLAP, first + _STRETCH + _OVERLAP)
        return self._fitted[1]

    def _ticks(self, reference_ns: Ints, side: int) -> Ints:
        """Return the least (side -1) or greatest (side 1) ticks that were given these times."""
        first = max(bisect_left(self._estimates, int(reference_ns.min()) - 2) - 1, 0)
        rows = self._samples[first : bisect_right(self._estimates, int(reference_ns.max()) + 2) + 1]
        knots_ns = rows["estimate_ns"] - rows["estimate_ns"][0]
        elapsed = (reference_ns - rows["estimate_ns"][0]) + side * _ROUNDING_NS
        ticks = np.interp(elapsed, knots_ns, rows["ticks"] - rows["ticks"][0])
        ticks += (elapsed - elapsed.clip(0, knots_ns[-1])) * (self._head["hz"] / SECOND)
        ticks += side * 1e-14 * np.abs(ticks)
        whole = (np.floor if side > 0 else np.ceil)(ticks.clip(-_FARTHEST, _FARTHEST))
        found: Ints = whole.astype(np.int64) + rows["ticks"][0]
        return found

    def bounds(self, time_ns: Ints) -> tuple[Ints, Ints]:
        """Return the earliest and latest true time of events, given their times in the trace."""
        head = self._head
        earliest, latest = np.full(len(time_ns), OPEN_EARLY), np.full(len(time_ns), OPEN_LATE)
        if len(self._samples) and len(time_ns):
            reference_ns = time_ns - self._offset_ns
            stretches = np.searchsorted(self._estimates[_STRETCH::_STRETCH], reference_ns, "right")
            cuts = [0, *(np.flatnonzero(np.diff(stretches)) + 1).tolist(), len(time_ns)]
            for begin, end in pairwise(cuts):
                low = self._ticks(reference_ns[begin:end] - head["slack_ns"], -1)
                high = self._ticks(reference_ns[begin:end], 1)
                ticks = Placed(high, np.minimum(low, high), np.maximum(low, high))
                placed = _place(self._map(int(stretches[begin])), ticks)
                earliest[begin:end], latest[begin:end] = placed.earliest_ns, placed.latest_ns
            latest = np.minimum(latest, OPEN_LATE - head["read_ahead_ns"]) + head["read_ahead_ns"]
        elif head["earliest_ns"] == OPEN_EARLY:  # a device's events, at the time they were seen
            latest = time_ns
        if head["earliest_ns"] != OPEN_EARLY:
            earliest = np.maximum(earliest, self._in_trace(head["earliest_ns"]))
        if head["latest_ns"] != OPEN_LATE:
            latest = np.minimum(latest, self._in_trace(head["latest_ns"]))
        return np.minimum(earliest, time_ns), np.maximum(latest, time_ns)

    def _in_trace(self, reference_ns: int) -> int:
        return min(max(int(reference_ns) + self._offset_ns, OPEN_EARLY), OPEN_LATE)

    @property
    def stretches(self) -> int:
        return -(-len(self._samples) // _STRETCH)

    def maps(self) -> Iterator[ClockMap]:
        """Yield the map of each stretch. It starts with the last sample of the one before."""
        for first in range(0, len(self._samples), _STRETCH):
            yield self._fit(first - 1, first + _STRETCH)

    def findings(self) -> Iterator[Finding]:
        """Yield what the samples say against the counter and its stated limits."""
        if self._head["resets"] and len(self._samples):
            yield _RESET.at(Place(str(self._path), time_ns=self._in_trace(self._estimates[0])))
        if not len(self._samples) and self._head["earliest_ns"] == OPEN_EARLY:
            yield _NEVER_SAMPLED.at(Place(str(self._path)))
        for clock_map in self.maps():
            for finding in clock_map.findings:
                yield replace(finding, advice=_ADVICE)
