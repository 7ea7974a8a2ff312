"""Turn what is read into rows for a device's clock: samples in events or a file, and pairs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from unwarp import formats
from unwarp.clock.evidence import Evidence, Kind
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.following.clock import PacedClock
from unwarp.following.feed import Feed
from unwarp.following.hosts import Reference
from unwarp.following.keys import Texts, Wanted, Window, mixed
from unwarp.following.pool import Pool
from unwarp.guesses.evidence import FAR_FROM_EVENT_NS, SAMPLING_NS
from unwarp.guesses.live import KEY_WINDOW
from unwarp.merging.frames import Frame, middle
from unwarp.merging.stated import OTHER_CLOCK, SAMPLES_FORM
from unwarp.merging.trace_events import EventFields
from unwarp.model import Batch, Stream, later
from unwarp.rules import Rule
from unwarp.rules.occurrences import KeyReader
from unwarp.tables.evidence import COLUMN_NAMES, evidence_in
from unwarp.tables.table import BAD_ROW
from unwarp.time import OPEN_EARLY, OPEN_LATE, format_duration

_REUSED = Diagnosis(
    "rejected-evidence/live-keys",
    Verdict.UNEXPLAINED,
    "The keys of a --match rule are used again, so its events are no evidence while following.",
    f"A key came twice within {KEY_WINDOW:,} events.",
    "Pairs from before that was seen may be false. Add a field to the key, or give --samples.",
)


class SampleEvents:
    """The samples, or the arrivals, that a trace's events hold."""

    def __init__(self, text: str, clock: PacedClock, reference: Reference, pool: Pool) -> None:
        def reader(streams: Sequence[Stream]) -> KeyReader:
            return EventFields.find(text, streams, [1, 3], SAMPLES_FORM).read

        if text[text.rindex("(") :].count(",") not in (0, 2):
            reader([])
        self._text, self._clock, self._reference = text, clock, reference
        self.wanted, self._frame = Wanted(pool, reader), None

    def see(self, batch: Batch) -> list[Finding]:
        findings, host = [], self._reference.clock
        for rows, fields in self.wanted.found_in(batch):
            assert host
            (ticks, *window), events = fields.view(np.int64).T, batch.events.take(rows)
            if not window:
                self._clock.add(
                    Evidence.arrivals(ticks, later(events["latest_ns"], host.tick_ns - 1))
                )
                continue
            times_ns, raw = events["time_ns"], (host.to_ns(0), host.frequency)
            frame = Frame.nearest(middle(window[1]), middle(times_ns), *raw)
            samples = Evidence.samples(ticks, *map(frame.to_ns, window))
            self._clock.add(samples.over_ticks(host.tick_ns))
            lag_ns = middle(times_ns - samples.after_ns)
            if not -SAMPLING_NS - host.tick_ns < lag_ns <= FAR_FROM_EVENT_NS:
                detail = f"A read ends {format_duration(abs(lag_ns))} from its own event."
                findings.append(OTHER_CLOCK.at(Place(self._text, None, abs(lag_ns), None, detail)))
        return findings


class SampleFile:
    """A file or a pipe of evidence, which grows like a device's."""

    def __init__(
        self, path: str, clock: PacedClock, reference: Reference, copy: Path | None
    ) -> None:
        self.feed = Feed(path, None, COLUMN_NAMES, copy)
        self._clock, self._reference = clock, reference
        self._frame: Frame | None = None

    def read(self, is_last: bool) -> list[Finding]:
        if not (host := self._reference.clock):
            return []
        table, findings = self.feed.read(is_last)
        try:
            rows = evidence_in(table, formats.stated()) if table else None
        except UnwarpError as error:
            if not self._frame:
                raise
            return [*findings, BAD_ROW.at(Place(str(error.place), detail=f"Its {error.cause}."))]
        if rows:
            if rows.kind[0] == Kind.PAIR:
                cause = "holds bare pairs, which bound nothing and cannot be followed"
                raise UnwarpError(
                    self.feed.label, cause, "Log the time before and after each read."
                )
            frame = self._frame = self._frame or self._reference.frame(int(rows.host_ns[0]))
            before_ns, after_ns = map(frame.to_ns, (rows.before_ns, rows.after_ns))
            rows = replace(rows, before_ns=before_ns, after_ns=after_ns)
            self._clock.add(rows.over_ticks(host.tick_ns))
        return findings


class Matches:
    """The pairs of one `<` that have one end in a trace and the other in a device."""

    def __init__(self, link: Rule, reference: Reference, pool: Pool) -> None:
        self._link, self._reference, self._pool = link, reference, pool
        texts, self._window, self._due_ns = Texts(), Window(len(link.keys)), OPEN_LATE
        self._sides = [Wanted.keyed(pool, e, link.keys, texts, str(link)) for e in link.events]

    def see(self, batch: Batch, held: int, now_ns: int) -> None:
        """With many events `held`, both sides keep one share of the keys, so that they meet."""
        share = np.uint64((2**64 - 1) >> (held // KEY_WINDOW).bit_length())
        for is_second, wanted in enumerate(self._sides):
            for rows, keys in wanted.found_in(batch):
                kept = mixed(keys) <= share
                self._window.add(bool(is_second), batch, rows[kept], keys[kept], now_ns)

    def give(self, clocks: Sequence[PacedClock], now_ns: int, wait_ns: int) -> list[Finding]:
        """Give each device its new pairs. They wait a while, since a key may yet come again."""
        has_old = self._due_ns <= now_ns or (not wait_ns and self._due_ns != OPEN_LATE)
        if not ((self._window.new_events or has_old) and self._reference.clock):
            return []
        events, firsts, is_reused, is_answered_twice = self._window.look()
        numbers = {each.name: at for at, each in enumerate(clocks)}
        streams = np.array([numbers.get(each.trace_name, -1) for each in self._pool.streams])
        owners, is_reused = streams[events["stream"]], is_reused | is_answered_twice
        if 2 * is_reused.sum() > len(events) and owners.min() < 0 <= owners.max():
            self._due_ns = OPEN_LATE
            return [_REUSED.at(Place(f"rule '{self._link}'"))]
        rows = np.flatnonzero(events["is_second"] & ~events["is_done"] & (firsts >= 0) & ~is_reused)
        times, pairs = events["time_ns"], np.array([firsts[rows], rows])  # a device's have no time
        read_ns = events["read_ns"][pairs].max(axis=0)
        is_past = times[pairs].max(axis=0) <= int(times.max(initial=0)) - wait_ns
        is_due = is_past | (read_ns <= now_ns - wait_ns)
        self._due_ns = now_ns + wait_ns // 4 if not is_due.all() else OPEN_LATE
        (first, second), (senders, receivers) = events[pairs[:, is_due]], owners[pairs[:, is_due]]
        events["is_done"][rows[is_due]] = True
        for at, clock in enumerate(clocks):
            out = (senders < 0) & (receivers == at) & (first["earliest_ns"] != OPEN_EARLY)
            back = (senders == at) & (receivers < 0) & (second["latest_ns"] != OPEN_LATE)
            received_ns = second["latest_ns"][back] + self._reference.clock.tick_ns - 1
            clock.add(Evidence.messages(True, first["earliest_ns"][out], second["ticks"][out]))
            clock.add(Evidence.messages(False, first["ticks"][back], received_ns))
        return []
