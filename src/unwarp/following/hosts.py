"""The traces that are followed. All count the reference's clock, so their times are final."""

import time
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unwarp import formats
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.following.pool import Pool
from unwarp.formats.growing import Growing
from unwarp.guesses.evidence import SAME_OFFSET_NS
from unwarp.merging.frames import Frame
from unwarp.model import EXCUSED, Batch, later
from unwarp.schema import Clock
from unwarp.time import OPEN_EARLY, OPEN_LATE, format_duration

_STEP = Diagnosis(
    "backward-step/seen-live",
    Verdict.UNEXPLAINED,
    "Time steps back in a stream.",
    "Seen while the trace was followed.",
    "Its events are printed by their times. `unwarp check` says why they step back.",
)


def source_at(place: str, name: str) -> Growing:
    for entry in formats.REGISTRY:
        if source := entry.format.follow(place, name):
            return source
    if not Path(place).exists():
        raise UnwarpError(
            place, "no such file or directory", "To wait for a trace, make its folder."
        )
    advice = "A PATH must be a CTF folder or a recording. Give a table of ticks as --device."
    raise UnwarpError(place, "cannot be followed", advice)


class Reference:
    """The first clock that is met, and what brings each other trace's times onto it."""

    def __init__(self) -> None:
        self.clock: Clock | None = None
        self.first_ns: int | None = None
        self._name = ""

    def shift_ns(self, trace_name: str, clock: Clock, is_said_same: bool) -> int:
        if not self.clock:
            self.clock, self._name = clock, trace_name
        own, theirs = clock.identity or (trace_name, clock.name), self.clock.identity
        if own != (theirs or (self._name, self.clock.name)):
            if not is_said_same:
                raise UnwarpError(
                    trace_name,
                    f"does not count the clock of {self._name}, and --follow moves only devices",
                    "If it is the same clock, say --same-clock PATH. Else merge them afterwards.",
                )
            if clock.origin and clock.origin == self.clock.origin:
                return 0
        shift_ns = self.clock.to_ns(0) - clock.to_ns(0)
        return shift_ns if abs(shift_ns) >= SAME_OFFSET_NS else 0

    def frame(self, value: int) -> Frame:
        """Return how a program's time is meant. Before any event, that is about now."""
        assert self.clock
        origin_ns = self.clock.to_ns(0)
        now_ns = time.time_ns() if self.clock.absolute else origin_ns
        return Frame.nearest(value, now_ns if self.first_ns is None else self.first_ns, origin_ns)


@dataclass
class _Held:
    batch: Batch
    read_ns: int
    least_ns: int


class LiveHost:
    """Holds one source's events until they are taken. `now_ns` is always a steady real time."""

    is_pipe = False

    def __init__(
        self, source: Growing, is_said_same: bool, reference: Reference, pool: Pool
    ) -> None:
        self.source, self._is_said_same = source, is_said_same
        self._reference, self._pool = reference, pool
        self._held: deque[_Held] = deque()
        self._passed: dict[Hashable, tuple[int, int]] = {}  # how far, and since when
        self._last_ns: dict[tuple[str, str], int] = {}
        self._shift_ns = self.count = 0
        self.unread_ns, self.has_more, self.has_spoken = OPEN_LATE, False, False

    def has_ended(self, idle_ns: int) -> bool:
        return self.source.has_ended(idle_ns)

    def read(self, now_ns: int, is_last: bool) -> tuple[list[Batch], list[Finding]]:
        """Return the new events, on the reference. They are also held."""
        news, batches = self.source.read(is_last), []
        for name, clock in news.clocks:
            self._reference.shift_ns(name, clock, self._is_said_same)
        for batch in filter(len, news.batches):
            stream, events = batch.streams[0], batch.events
            assert stream.clock
            self._shift_ns = self._reference.shift_ns(
                stream.trace_name, stream.clock, self._is_said_same
            )
            for column in ("time_ns", "earliest_ns", "latest_ns") if self._shift_ns else ():
                events[column] = later(events[column], self._shift_ns)
            if self._reference.first_ns is None:
                self._reference.first_ns = int(events["time_ns"][0])
            news.findings += self._steps(batch)
            batches.append(self._pool.adopted(batch))
            self._held.append(_Held(batches[-1], now_ns, int(events["time_ns"].min())))
            self.count += len(batch)
        for key, passed_ns in news.passed_ns.items():
            if self._passed.get(key, (None,))[0] != (passed_ns := self._shifted(passed_ns)):
                self._passed[key] = passed_ns, now_ns
        self.unread_ns = self._shifted(news.unread_ns)
        self.has_more = self.unread_ns != OPEN_LATE
        self.has_spoken |= bool(batches or self._passed)
        return batches, news.findings

    def _shifted(self, time_ns: int) -> int:
        return time_ns if time_ns in (OPEN_EARLY, OPEN_LATE) else time_ns + self._shift_ns

    def _steps(self, batch: Batch) -> list[Finding]:
        stream, events = batch.streams[0], batch.events
        key, times = (stream.trace_name, stream.name), events["time_ns"]
        falls = -np.diff(times, prepend=self._last_ns.get(key, times[0]))
        self._last_ns[key] = int(times[-1])
        if not len(
            rows := np.flatnonzero((falls > stream.disorder_ns) & (events["flags"] & EXCUSED == 0))
        ):
            return []
        size_ns, event = int(falls[rows[0]]), events[rows[0]]
        file = stream.files[batch.packets["file"][event["packet"]]]
        detail = f"By {format_duration(size_ns)}."
        place = Place(str(file), int(event["offset"]), size_ns, int(event["time_ns"]), detail)
        return [_STEP.at_many([place], len(rows), int(falls.max()))]

    def passed_ns(self, since_ns: int) -> int:
        """Return how far all the streams are that have moved since a moment."""
        self._passed = {key: own for key, own in self._passed.items() if own[1] > since_ns}
        return min((passed_ns for passed_ns, _ in self._passed.values()), default=OPEN_LATE)

    def youngest_ns(self, since_ns: int) -> int:
        """Return the earliest time among the events that were read since a moment."""
        return min((h.least_ns for h in self._held if h.read_ns > since_ns), default=OPEN_LATE)

    def take(self, limit_ns: int, printed_ns: int) -> Sequence[Batch]:
        taken, kept = [], deque[_Held]()
        for held in self._held:
            if held.least_ns > limit_ns:
                kept.append(held)
                continue
            is_due = held.batch.events["time_ns"] <= limit_ns
            taken.append(held.batch if is_due.all() else held.batch.take(is_due))
            if not is_due.all():
                rest = held.batch.take(~is_due)
                kept.append(replace(held, batch=rest, least_ns=int(rest.events["time_ns"].min())))
        self._held, self.count = kept, self.count - sum(map(len, taken))
        return taken
