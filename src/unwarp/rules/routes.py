"""Decide whose first events may go with whose second ones, in time that is linear in the hosts.

A key that several hosts or devices saw is a message from one of them to another. Where replies
bear their request's key, a host's own two events are never a pair. If more than one sent a key
and more than two saw it, it is a collective, or else nothing says who wrote to whom.
"""

from dataclasses import replace

import numpy as np

from unwarp.guesses import pulses as guess
from unwarp.model import Ints, Mask
from unwarp.rules.clocks import Clocks
from unwarp.rules.pairing import Census, Pairing, Side, Traits, pair
from unwarp.rules.pulses import Coarse, pair_pulses
from unwarp.rules.spool import grouped
from unwarp.time import OPEN_EARLY, OPEN_LATE

_CROWDED = (
    "Several hosts have the first event with one key, so nothing says who wrote to whom. They are "
    "no collective, in which each host has its first events and then as many second ones. Add the "
    "sender to the key, or name one trace, as in 'client/send'."
)
_COLLECTIVE = (
    "Keys that many hosts share are taken as collectives: none ends before all have begun."
)


def spans(starts: Ints, counts: Ints) -> Ints:
    """Return so many numbers from each start on."""
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


class Routes:
    """A *visit* is all that one source saw of one key. Visits are in the order of their keys."""

    def __init__(
        self, first: Side, second: Side, clocks: Clocks, has_keys: bool, census: Census
    ) -> None:
        self.has_keys, self.census = has_keys, census
        self.first, self.second, self.clocks = first, second, clocks
        self.count = count = int(clocks.sources.max(initial=0)) + 1
        codes = np.concatenate(
            [s.keys * count + clocks.sources[s.streams] for s in (first, second)]
        )
        if count > 1:
            codes, _, visits = np.unique(codes, True, True)  # an index makes it merge sorted runs
        else:
            codes, visits = np.arange(codes.max(initial=-1) + 1), codes
        self.keys, self.sources = keys, _ = np.divmod(codes, count)
        self.visits = visits[: len(first)], visits[len(first) :]
        self.sent, self.got = (np.bincount(own, minlength=len(keys)) for own in self.visits)
        sends = np.flatnonzero(self.sent)
        self.sending = np.bincount(keys[sends], minlength=len(keys))[keys]
        self.crowded = (self.sending > 1) & (np.bincount(keys)[keys] > 2)

        # A visit hears from its key's only sender, or from the other of two.
        own, total = np.arange(len(keys)), np.zeros(len(keys), np.int64)
        np.add.at(total, keys[sends], sends)
        heard = (self.got > 0) & (self.sending > 0) & ~self.crowded
        self.origins = np.where(heard, total[keys] - own * (self.sending == 2), -1)

    def _any(self, question: str, sources: Ints) -> Mask:
        """Return, for each source, whether some lot names it."""
        found: Mask = self.census.holds(question, np.bincount(sources, minlength=self.count))
        return found

    def pair(self, into: Pairing) -> None:
        ends = np.flatnonzero(self.origins >= 0)
        replies = self._any("replies", self.sources[(self.sending > 1) & (self.sent > 0)])
        if replies.any():
            ends = ends[~self._pair_collectives(into)[ends]]
            ends = ends[(self.origins[ends] != ends) | ~replies[self.sources[ends]]]
        starts = self.origins[ends]
        senders, is_reused = self.sources[starts], self.sent[starts] + self.got[ends] > 2
        reusers = self._any("reuses", senders[is_reused | (not self.has_keys)])
        routes, is_plain = senders * self.count + self.sources[ends], ~reusers[senders]
        firsts, seconds = np.zeros((2, len(self.keys)), np.int64)
        firsts[self.visits[0]], seconds[self.visits[1]] = self.first.rows, self.second.rows
        into.add(firsts[starts[is_plain]], seconds[ends[is_plain]])
        if reusers.any():
            self._pair_reused(routes[~is_plain], starts[~is_plain], ends[~is_plain], into)

    def _pair_reused(self, routes: Ints, starts: Ints, ends: Ints, into: Pairing) -> None:
        sides = [
            (side, np.argsort(visits, kind="stable"), np.cumsum(counts) - counts, counts)
            for side, visits, counts in zip(
                (self.first, self.second), self.visits, (self.sent, self.got), strict=True
            )
        ]
        sent, got, got_own = (
            np.bincount(self.sources, counts * ~self.crowded, self.count)
            for counts in (self.sent, self.got, self.got * (self.sending == 1))
        )
        repeats = self._any("repeats", self.sources[(self.sent > 1) & ~self.crowded])
        is_lone = np.bincount(self.keys, self.got)[self.keys] == 0
        unanswered = self._any("unanswered", self.sources[is_lone & (self.sent > 0)])
        unasked = self._any("unasked", self.sources[(self.sending == 0) & (self.got > 0)])
        senders = self.sources[self.visits[0]]
        spans_ns = {source: np.ptp(self.first.times[rows]) for source, rows in grouped(senders)}
        for route, rows in grouped(routes):
            sender, receiver = divmod(route, self.count)
            ahead, behind = (
                side.take(order[spans(begins[own], counts[own])]).keyed(counts[own])
                for (side, order, begins, counts), own in zip(
                    sides, (starts[rows], ends[rows]), strict=True
                )
            )
            if not self.has_keys:
                self._pair_pulses(ahead, behind, into)
                continue
            if sender != receiver:  # an answer may have come at the very end of its tick
                behind = replace(behind, times=behind.times + self.clocks.rests_ns[behind.streams])
            totals = sent[sender], (got_own if sender == receiver else got)[receiver]
            timelines = self.clocks.timelines[[ahead.streams[0], behind.streams[0]]]
            has_strays = unanswered[sender] or (unasked[receiver] and sender != receiver)
            traits = Traits(
                route,
                self.census,
                related=timelines[0] == timelines[1],
                is_whole=(len(ahead), len(behind)) == totals and not has_strays,
                unique_for_ns=0 if repeats[sender] else int(spans_ns[sender]),
            )
            pair(ahead, behind, traits, into)

    def _pair_pulses(self, first: Side, second: Side, into: Pairing) -> None:
        first, second = (s.take(np.argsort(s.times, kind="stable")) for s in (first, second))
        clocks, ends, coarse = self.clocks, [first.streams[0], second.streams[0]], None
        starts_ns, origins = clocks.starts_ns[ends].tolist(), clocks.origins[ends]
        if not np.ptp(clocks.timelines[ends]):
            coarse = Coarse(0, None)
        elif not np.ptp(clocks.rough_timelines[ends]):
            is_rough = clocks.rough_timelines[ends] != clocks.timelines[ends]
            age_ns = np.array([first.times[0], second.times[0]])[is_rough].max()
            coarse = Coarse(starts_ns[0] - starts_ns[1], 1 + guess.CRYSTAL_DRIFT * age_ns)
        elif origins[0] == origins[1] != 0:
            coarse = Coarse(0, guess.WALL_ERROR_NS)
        found = pair_pulses(first.times, second.times, coarse)
        into.add(first.rows[found.first], second.rows[found.second], found.slack_ns)
        into.contest(first.rows[found.open_first], second.rows[found.open_second])
        for text in found.remarks:
            into.remark(text)

    def _pair_collectives(self, into: Pairing) -> Mask:
        """Return the visits that are part of one. Each event is paired with one of a hub's.

        On one timeline the hub is the last to begin, which tests every two ranks. Elsewhere it
        is the rank that waits least, whose beginnings are closest to the others' ends.
        """
        first, second, keys = self.first, self.second, self.keys
        begun_ns, ended_ns = np.full(len(keys), OPEN_EARLY), np.full(len(keys), OPEN_LATE)
        np.maximum.at(begun_ns, self.visits[0], first.times)
        np.minimum.at(ended_ns, self.visits[1], second.times)
        shared = self.sending > 1
        is_refuted = self.census.holds("answers", (shared & (ended_ns < begun_ns)).any())
        chosen: Mask = shared & (np.bincount(keys, self.sent != self.got)[keys] == 0) & ~is_refuted
        chosen &= (np.bincount(keys, self.sent)[keys] > 2) & self.has_keys
        if (left := self.crowded & ~chosen).any():
            into.contest(first.rows[left[self.visits[0]]], second.rows[left[self.visits[1]]])
            into.remark(_CROWDED)
        if not len(members := np.flatnonzero(chosen)):
            return chosen
        ahead, behind = (np.flatnonzero(chosen[own]) for own in self.visits)
        ranks, costs = self.sources[members], -begun_ns[members]
        if np.ptp(self.clocks.timelines[first.streams[ahead]]):
            waits_ns = ended_ns[members] - begun_ns[members]
            costs = np.bincount(ranks, waits_ns)[ranks] / np.bincount(ranks)[ranks]
        members = members[np.lexsort((costs, keys[members]))]
        is_hub = np.zeros(len(keys), bool)
        is_hub[members[np.diff(keys[members], prepend=-1) != 0]] = True
        lasts, soonest = np.zeros((2, len(keys)), np.int64)
        for hubs, side, own, times_ns in (
            (lasts, first, self.visits[0], begun_ns),
            (soonest, second, self.visits[1], ended_ns),
        ):
            rows = np.flatnonzero(is_hub[own] & (side.times == times_ns[own]))
            hubs[side.keys[rows]] = rows
        ahead = ahead[lasts[first.keys[ahead]] != ahead]
        into.add(lasts[second.keys[behind]], behind)
        into.add(ahead, soonest[first.keys[ahead]])
        into.remark(_COLLECTIVE)
        return chosen
