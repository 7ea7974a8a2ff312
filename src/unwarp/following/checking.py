"""Check one `<` of a rule on events as they are printed."""

from dataclasses import replace

import numpy as np

from unwarp.checks.causality import DOUBTFUL, NO_PAIRS, OPEN, REVERSED
from unwarp.finding import Diagnosis, Finding, Place
from unwarp.following.keys import Texts, Wanted, Window
from unwarp.following.pool import Pool
from unwarp.guesses.live import KEY_WINDOW, REUSE_NS
from unwarp.model import Batch, Records
from unwarp.rules import Rule
from unwarp.rules.pairs import key_text
from unwarp.time import OPEN_EARLY, format_duration, format_seconds


class Check:
    def __init__(self, link: Rule, pool: Pool, is_evidence: bool) -> None:
        self._is_evidence = is_evidence  # then the bounds are as narrow as its pairs can make them
        self._link, self._pool, self._texts = link, pool, Texts()
        place, self._window = f"rule '{link}'", Window(len(link.keys))
        self.sides = [Wanted.keyed(pool, e, link.keys, self._texts, place) for e in link.events]
        self._looked_ns, self._is_waiting, self._has_pairs = OPEN_EARLY, False, False

    def see(self, batch: Batch, now_ns: int) -> None:
        for is_second, wanted in enumerate(self.sides):
            for rows, keys in wanted.found_in(batch):
                self._window.add(bool(is_second), batch, rows, keys, now_ns)

    def findings(self, now_ns: int, is_last: bool = False) -> list[Finding]:
        new = self._window.new_events
        is_due = (new or self._is_waiting) and now_ns - self._looked_ns >= REUSE_NS
        if not (is_due or is_last or new > KEY_WINDOW):
            return []
        self._looked_ns = now_ns
        events, firsts, is_reused, _ = self._window.look()
        times, is_done = events["time_ns"], events["is_done"]
        rows = np.flatnonzero(events["is_second"] & (firsts >= 0))
        self._has_pairs |= bool(len(rows) or is_reused.any())
        # A key's first event that has an answer after it is a new use, in a trace that was cut.
        is_answered = np.zeros(len(events), bool)
        is_answered[firsts[rows[times[rows] >= times[firsts[rows]]]]] = True
        rows = rows[~is_answered[firsts[rows]] & ~is_done[rows]]
        waits = now_ns - events["read_ns"][firsts[rows]] < REUSE_NS
        waits &= not is_last and new <= KEY_WINDOW  # else they are about to leave the window
        self._is_waiting, rows = bool(waits.any()), rows[~waits]
        first, second = events[firsts[rows]], events[rows]
        is_sure = (second["latest_ns"] < first["earliest_ns"]) | (
            first["stream"] == second["stream"]
        )
        found = self._broken(REVERSED, first[is_sure], second[is_sure])
        found += [] if self._is_evidence else self._broken(OPEN, first[~is_sure], second[~is_sure])
        found += self._doubts(events[is_reused])
        is_done[rows] = is_done[is_reused] = True
        if is_last and not self._has_pairs:
            found.append(self._about(NO_PAIRS).at(Place(f"rule '{self._link}'")))
        return found

    def _about(self, diagnosis: Diagnosis) -> Diagnosis:
        return replace(diagnosis, cause=diagnosis.cause.format(rule=self._link))

    def _place(self, event: np.void, early_ns: int | None) -> Place:
        values = (self._texts.latest.get(key, key) for key in event["keys"].tolist())
        key = key_text({names[0]: v for names, v in zip(self._link.keys, values, strict=True)})
        (ahead, behind), time_ns = self._link.events, int(event["time_ns"])
        how = "follows no" if early_ns is None else f"is {format_duration(early_ns)} before"
        detail = f"With {key}, {behind} at {format_seconds(time_ns)} {how} {ahead}."
        return Place(
            self._pool.streams[event["stream"]].trace_name, None, early_ns, time_ns, detail
        )

    def _broken(self, diagnosis: Diagnosis, first: Records, second: Records) -> list[Finding]:
        early_ns = (first["time_ns"] - second["time_ns"]).tolist()
        places = map(self._place, second, early_ns)
        return (
            [self._about(diagnosis).at_many(places, len(first), max(early_ns))] if early_ns else []
        )

    def _doubts(self, events: Records) -> list[Finding]:
        """Where keys are used again, a second event should come straight after a first."""
        events = events[np.lexsort((events["is_second"], events["time_ns"], events["mixed"]))]
        before, own = events[:-1], events[1:]
        is_alone = own["is_second"] & before["is_second"] & (own["mixed"] == before["mixed"])
        alone = own[is_alone & ~own["is_done"]]
        places = (self._place(event, None) for event in alone)
        return [self._about(DOUBTFUL).at_many(places, len(alone), None)] if len(alone) else []
