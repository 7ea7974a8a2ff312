"""Hold a device's rows, and place each as late as possible, from all the evidence until then.

A reading alone does not say which lap or which run of the counter it is from. Its arrival does, or
else the rows before it. After the counter falls, nothing does until a sample shows the reset.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unwarp.clock.evidence import Evidence, as_int64
from unwarp.clock.laps import Unwrapper
from unwarp.clock.segment import Placed
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.following.clock import Anchor, PacedClock
from unwarp.following.hosts import Reference
from unwarp.following.rows import DeviceRows
from unwarp.guesses import live as guess
from unwarp.merging.frames import Frame
from unwarp.model import PLACED, Batch, Ints
from unwarp.time import NO_TIME, OPEN_EARLY, OPEN_LATE, SECOND, parse_instant

_FELL = Diagnosis(
    "clock-reset/unconfirmed",
    Verdict.UNEXPLAINED,
    "A device's counter fell, and no evidence has shown a reset.",
    "It was reset since it was last sampled, or these rows were held up, or it wraps.",
    "They have no upper bound but their arrival. Sample more often than --delay, or give --bits.",
)
_NO_LAP = Diagnosis(
    "undecided-lap/live-rows",
    Verdict.UNEXPLAINED,
    "Nothing says which lap of the counter a device's rows are in, so they have no bounds.",
    "The evidence was over half a lap long at the first row, or the counter was reset.",
    "Give --arrival-column, or for the first row --start.",
)
_NO_EVIDENCE = Diagnosis(
    "missing-samples/live",
    Verdict.UNEXPLAINED,
    "Nothing has tied a device's counter to the trace yet, so its events wait.",
    "No sample, arrival or pair has been read. The tracer may not have written its buffers.",
    "Check the event's name. LTTng writes promptly with --live, or with a --switch-timer on both "
    "the events' channel and the channel `metadata`.",
)


@dataclass(eq=False)
class _Run:
    """Rows between two falls of the counter."""

    anchor: Anchor | None = None  # its ticks are unwrapped
    former: "tuple[_Run, int] | None" = None  # while its fall is in doubt: from which run and count
    read_ns: int = 0
    first: int = 0  # its first count
    until_ns: int = OPEN_EARLY  # how far the evidence went while its first row was due


@dataclass
class _Held:
    batch: Batch
    counts: Ints
    arrivals: Ints | None
    run: _Run
    read_ns: int
    floor_ns: int = OPEN_EARLY  # it was in time for all that has been printed up to here
    span: tuple[object, int, int] = (None, 0, 0)  # the clock's state, its least time and its last

    def __post_init__(self) -> None:
        self.least = int(self.counts.min())


class LiveDevice:
    """Its methods are those of `LiveHost`."""

    def __init__(
        self,
        rows: DeviceRows,
        clock: PacedClock,
        reference: Reference,
        start: str | None,
        delay_ns: int,
    ) -> None:
        self.rows, self.clock, self._reference = rows, clock, reference
        self._start, self._delay_ns = start, delay_ns
        self.is_pipe, self._bits = rows.feed.is_pipe, int(clock.limits.bits)
        self._held: deque[_Held] = deque()
        self._unwrap, self._run = Unwrapper(self._bits), _Run()
        self._recent = np.zeros(0, np.int64)  # the last few counts
        self._newest: _Held | None = None
        self._printed: tuple[_Run, Anchor] | None = None
        self._frame: Frame | None = None
        self._unframed: list[_Held] = []
        self._is_lost, self._said = False, set[str]()
        self.findings: list[Finding] = []
        self.count = 0

    def has_ended(self, idle_ns: int) -> bool:
        return self.rows.feed.has_ended(idle_ns)

    @property
    def _tick_ns(self) -> float:
        return float(SECOND / (self.rows.hz or 1))

    @property
    def has_spoken(self) -> bool:
        return self._newest is not None and self.clock.live is not None and not self._unframed

    @property
    def has_more(self) -> bool:
        return self.rows.feed.has_more

    @property
    def unread_ns(self) -> int:
        return self.passed_ns(OPEN_EARLY) if self.has_more else OPEN_LATE

    def read(self, now_ns: int, is_last: bool) -> tuple[list[Batch], list[Finding]]:
        pieces, findings = self.rows.read(is_last)
        for batch, arrivals in pieces:
            ticks = np.ascontiguousarray(batch.events["ticks"])
            if not self._newest and self._bits < 64 and ticks[0] >> np.uint64(self._bits):
                cause = f"its counter reaches {ticks[0]}, too much for {self._bits} bits"
                raise UnwarpError(self.rows.feed.label, cause, "Check --bits and --time-column.")
            counts = self._unwrap(ticks.view(np.int64))
            for rows, run in self._runs(counts, now_ns):
                own = None if arrivals is None else arrivals[rows]
                self._newest = held = _Held(batch.take(rows), counts[rows], own, run, now_ns)
                if self._printed and self._printed[0] is run:
                    is_next = held.least >= self._printed[1].ticks
                    held.floor_ns = self._printed[1].time_ns if is_next else OPEN_EARLY
                self._held.append(held)
                self._unframed += [held] * (own is not None)
            self.count += len(batch)
        while self._unframed and self._reference.clock:
            held = self._unframed.pop(0)
            assert held.arrivals is not None
            self._frame = self._frame or self._reference.frame(int(held.arrivals[0]))
            held.arrivals = self._frame.to_ns(held.arrivals)
            tick_ns = max(self.rows.arrival_tick_ns, self._reference.clock.tick_ns)
            self.clock.add(Evidence.arrivals(held.counts, held.arrivals).over_ticks(tick_ns))
        return [batch for batch, _ in pieces], findings

    def _runs(self, counts: Ints, now_ns: int) -> Iterator[tuple[slice, _Run]]:
        """Split rows where the counter falls, and where it is back after stray rows."""
        lead = self._recent if len(self._recent) else np.full(guess.LEVEL_ROWS, counts[0])
        both, size = np.append(lead, counts), len(counts)
        levels = np.minimum.reduce([both[at : at + size] for at in range(guess.LEVEL_ROWS)])
        self._recent, lag = both[size:].copy(), int(self._delay_ns / self._tick_ns) + 1
        falls = (levels - counts > lag) | ((counts >= 0) & (counts < levels // 2))
        leaps = counts - both[guess.LEVEL_ROWS - 1 : -1] > lag
        is_open = self._bits == 64 and (falls.any() or self._run.former)
        marks = np.flatnonzero(falls | leaps).tolist() if is_open else []
        begin = 0
        for at in marks:
            run, former = self._run, self._run.former
            if falls[at]:
                self._run = _Run(None, (run, int(levels[at])), now_ns, int(counts[at]))
            elif former and counts[at] >= former[1]:
                self._run, run.former, run.anchor = former[0], former[0].former, former[0].anchor
            if self._run is not run and at > begin:
                yield slice(begin, at), run
                begin = at
        yield slice(begin, size), self._run

    def settle(self, now_ns: int, is_behind: bool) -> None:
        """Work out what can be now. `is_behind`: more evidence could be read at once."""
        clock = self.clock
        if self._held and not clock.live and now_ns - self._held[0].read_ns > guess.PATIENCE_NS:
            self._say(_NO_EVIDENCE)
        for held in self._held if self.has_spoken else ():
            run = held.run
            if run.former:
                if is_behind or now_ns - run.read_ns < self._delay_ns:
                    run.until_ns = clock.known_ns
                fell_ns = self._fell_ns(run)
                if reset := next((r for r in clock.resets if r.time_ns > fell_ns), None):
                    run.anchor, run.former = reset, None
            elif not run.anchor:
                run.anchor = self._first_anchor(held)
        if self._bits < 64 and clock.resets and not self._frame:
            self._is_lost = True

    def _first_anchor(self, held: _Held) -> Anchor:
        first, count, lap = self.clock.first, int(held.counts[0]), 2**self._bits
        assert first
        if self._start:
            return Anchor(count, parse_instant(self._start, self._reference.first_ns or 0))
        span_ns = self.clock.known_ns - first.time_ns
        self._is_lost |= held.arrivals is None and span_ns > lap * self._tick_ns / 2
        ticks = count + (first.ticks - count + lap // 2) % lap - lap // 2
        return Anchor(as_int64(ticks), first.time_ns)

    def _fell_ns(self, run: _Run) -> int:
        assert run.former
        return int(self._placed(run.former[0], np.array([run.former[1]]), None).time_ns[0])

    def _nominal_ns(self, anchor: Anchor, counts: Ints) -> Ints:
        elapsed_ns = ((counts - anchor.ticks) * self._tick_ns).clip(-(2**61), 2**61)
        times_ns: Ints = anchor.time_ns + elapsed_ns.astype(np.int64)
        return times_ns

    def _placed(self, run: _Run, counts: Ints, arrivals: Ints | None) -> Placed:
        clock, near_ns = self.clock, arrivals
        assert clock.live
        if near_ns is None and run.anchor and not self._is_lost:
            near_ns = self._nominal_ns(run.anchor, counts)
        time_ns, earliest_ns, latest_ns = placed = clock.live.place(counts, near_ns)
        if run.former:  # a reset that no sample has shown came after the last one
            begin_ns = max(self._fell_ns(run), min(clock.fed_ns, run.until_ns))
            after_ns = self._nominal_ns(Anchor(run.first, begin_ns), counts)
            time_ns[:], latest_ns[:] = (
                (after_ns, OPEN_LATE) if arrivals is None else (arrivals,) * 2
            )
            earliest_ns[:] = np.minimum(earliest_ns, time_ns) if not clock.resets else OPEN_EARLY
        elif arrivals is not None:  # a row waits until the clock has had its arrival
            np.copyto(time_ns, arrivals, where=arrivals > clock.fed_ns)
        elif self._is_lost:
            earliest_ns[:], latest_ns[:] = OPEN_EARLY, OPEN_LATE
        return placed

    def _span(self, held: _Held) -> tuple[int, int]:
        """Return about the least time of some rows, and the time of the last."""
        assert self.clock.live
        state = self.clock.live.samples, held.run.anchor, held.run.until_ns, self._is_lost
        if held.span[0] != state:
            rows = [int(held.counts.argmin()), -1]
            arrivals = None if held.arrivals is None else held.arrivals[rows]
            least_ns, last_ns = self._placed(held.run, held.counts[rows], arrivals).time_ns.tolist()
            held.span = state, least_ns, last_ns
        return held.span[1:]

    def passed_ns(self, since_ns: int) -> int:
        if not (self.has_spoken and self._newest and self._newest.read_ns > since_ns):
            return OPEN_LATE
        is_adrift = self._run.former and self._run.read_ns <= since_ns and not self._frame
        return OPEN_LATE if is_adrift else self._span(self._newest)[1]

    def youngest_ns(self, since_ns: int) -> int:
        young = (held for held in self._held if held.read_ns > since_ns and self.has_spoken)
        firsts = {held.run: held for held in sorted(young, key=lambda held: -held.least)}
        return min((self._span(held)[0] for held in firsts.values()), default=OPEN_LATE)

    def take(self, limit_ns: int, printed_ns: int) -> Sequence[Batch]:
        taken, kept, beyond = [], deque[_Held](), dict[_Run, int]()  # counts that are not due
        for held in self._held if self.has_spoken else ():
            if held.least >= beyond.get(held.run, OPEN_LATE) or self._span(held)[0] > limit_ns:
                beyond[held.run] = min(held.least, beyond.get(held.run, OPEN_LATE))
            else:
                is_due = self._stamp(held, printed_ns) <= limit_ns
                if is_due.any():
                    taken.append(held.batch if is_due.all() else held.batch.take(is_due))
                    self._passing(held, int(np.flatnonzero(is_due)[-1]))
                if is_due.all():
                    continue
                arrivals = None if held.arrivals is None else held.arrivals[~is_due]
                rest = held.batch.take(~is_due), held.counts[~is_due], arrivals
                held = _Held(*rest, held.run, held.read_ns)
            held.floor_ns = OPEN_LATE
            kept.append(held)
        if self.has_spoken:
            self._held, self.count = kept, self.count - sum(map(len, taken))
        return taken

    def _stamp(self, held: _Held, printed_ns: int) -> Ints:
        time_ns, earliest_ns, latest_ns = self._placed(held.run, held.counts, held.arrivals)
        if held.arrivals is None and time_ns.min() < printed_ns:
            # A row that comes so late may as well be from a later lap, or from after a reset.
            lap_ns = min(int(2**self._bits * self._tick_ns), 2**62)
            resets = (r.time_ns for r in self.clock.resets if r.time_ns < printed_ns)
            latest_ns[time_ns < max(printed_ns - lap_ns // 2, *resets, OPEN_EARLY)] = OPEN_LATE
        # The estimate may have stepped back since the last events were printed.
        floor_ns = min(held.floor_ns, printed_ns)
        np.maximum(time_ns, floor_ns, out=time_ns, where=latest_ns >= floor_ns)
        events = held.batch.events
        events["time_ns"], events["earliest_ns"], events["latest_ns"] = (
            time_ns,
            earliest_ns,
            latest_ns,
        )
        events["flags"] |= PLACED
        return time_ns

    def _passing(self, held: _Held, row: int) -> None:
        run, last = held.run, Anchor(int(held.counts[row]), int(held.batch.events["time_ns"][row]))
        self._printed = run, last
        if run.former or (self._is_lost and held.arrivals is None):
            self._say(_FELL if run.former else _NO_LAP)
        elif self._bits < 64:  # the nominal rate would lose a lap in the end
            run.anchor = last

    def timeless(self) -> Sequence[Batch]:
        """Give up the rows that no evidence has come for."""
        batches = [replace(held.batch) for held in self._held]
        for events in (batch.events for batch in batches):
            events["time_ns"], events["flags"] = NO_TIME, PLACED
            events["earliest_ns"], events["latest_ns"] = OPEN_EARLY, OPEN_LATE
            self._say(_NO_EVIDENCE)
        self._held, self.count = deque(), 0
        return batches

    def _say(self, diagnosis: Diagnosis) -> None:
        if diagnosis.id not in self._said:
            self._said.add(diagnosis.id)
            self.findings.append(diagnosis.at(Place(self.rows.feed.label)))
