"""Matched events, and what their times and bounds say about which came first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from unwarp.finding import Place
from unwarp.model import Ints, Mask, Records, later
from unwarp.rules.clocks import Clocks
from unwarp.rules.fields import Mention, find_classes, find_keys
from unwarp.rules.occurrences import Keys
from unwarp.rules.rule import Rule
from unwarp.time import NO_TIME, OPEN_EARLY, OPEN_LATE
from unwarp.values import frozen


class Order(IntEnum):
    CERTAIN = 0
    REVERSED = 1
    UNKNOWN = 2


@frozen
class Pairs:
    """The pairs of one `<`, or a part of them. The counts are of all its events in no pair."""

    rule: Rule
    clocks: Clocks
    first: Records  # of OCCURRENCE; `stream` is a position in `clocks.streams`
    second: Records
    keys: Keys
    spell: Callable[[list[int]], list[int | str]]  # gives keys back as they were written
    unmatched: int  # they have no partner
    ambiguous: int  # they have several that would do
    doubtful: Records  # the ambiguous second events that may have come before their partner
    slack_ns: Ints  # how much sooner than the first each second event may rightly be
    remarks: Sequence[str]  # why events were set aside, and what was assumed
    unsampled: int  # packets of long captures that were not looked at

    def __len__(self) -> int:
        return len(self.first)

    def take(self, rows: Ints) -> "Pairs":
        first, second = self.first.take(rows), self.second.take(rows)
        keys, slack_ns = self.keys[rows], self.slack_ns[rows]
        return replace(self, first=first, second=second, keys=keys, slack_ns=slack_ns)

    def _same(self, of_stream: Ints) -> Mask:
        if not np.ptp(of_stream):
            return np.ones(len(self), bool)
        same: Mask = of_stream[self.first["stream"]] == of_stream[self.second["stream"]]
        return same

    @cached_property
    def _timed(self) -> Mask:
        timed: Mask = (self.first["time_ns"] != NO_TIME) & (self.second["time_ns"] != NO_TIME)
        return timed

    def related(self) -> Mask:
        """Return where the two times count the same clock."""
        return self._same(self.clocks.timelines) & self._timed

    def comparable(self) -> Mask:
        """Return where readers show both on one timeline, be it only as two wall clocks."""
        origins = self.clocks.origins
        both: Mask = self._same(origins) & (origins[self.first["stream"]] != 0)
        return self.related() | (both & self._timed)

    def latencies_ns(self) -> Ints:
        """Return the differences of the stamped times, and 0 where one has no time."""
        return np.where(self._timed, self.second["time_ns"] - self.first["time_ns"], 0)

    def received_ns(self) -> Ints:
        """Return the second events' times, or for a coarse stamp the end of its tick."""
        rests_ns = self.clocks.rests_ns[self.second["stream"]]
        return later(self.second["time_ns"], rests_ns + self.slack_ns)

    @cached_property
    def _by_own_clock(self) -> Ints:
        """Return 1 or -1 where an order needs no bounds, or else 0.

        That is where the times agree with the places of two events in one stream, or with the
        readings of the one counter that stamped both.
        """
        first, second, times = self.first, self.second, np.sign(self.latencies_ns())
        places = np.sign(second["position"] - first["position"])
        places *= (places * times >= 0) & (first["stream"] == second["stream"])
        ticks = np.sign((second["raw_ticks"] - first["raw_ticks"]).view(np.int64))
        ticks *= (ticks == times) & self._same(self.clocks.sources)
        for event in (first, second):
            ticks[self.clocks.estimated[event["stream"]]] = 0
        order: Ints = np.where(places, places, ticks)
        return order

    def intervals_ns(self) -> tuple[Ints, Ints]:
        """Return the least and the most that each latency can be; either may be open."""
        first, second, related = self.first, self.second, self.related()
        closed = related & (second["earliest_ns"] != OPEN_EARLY) & (first["latest_ns"] != OPEN_LATE)
        least = np.where(closed, second["earliest_ns"] - first["latest_ns"], OPEN_EARLY)
        closed = related & (first["earliest_ns"] != OPEN_EARLY) & (second["latest_ns"] != OPEN_LATE)
        most = np.where(closed, second["latest_ns"] - first["earliest_ns"], OPEN_LATE)
        order = self._by_own_clock
        least[(order > 0) & (least < 0)] = 0
        most[(order < 0) & (most > 0)] = 0
        return least, most

    def verdicts(self) -> Ints:
        """Return each pair's `Order`."""
        (least, most), order = self.intervals_ns(), self._by_own_clock
        known = [(least > 0) | (order > 0), (most < 0) | (order < 0)]
        return np.select(known, [Order.CERTAIN.value, Order.REVERSED.value], Order.UNKNOWN.value)

    def place(self, event: np.void, magnitude_ns: int | None, detail: str) -> Place:
        """Return the place of one of the events."""
        file = self.clocks.streams[event["stream"]].files[event["file"]]
        time_ns = None if event["time_ns"] == NO_TIME else int(event["time_ns"])
        return Place(str(file), int(event["offset"]), magnitude_ns, time_ns, detail)

    @cached_property
    def _key_types(self) -> list[str]:
        """Keys are compared by their bits; the first event's fields say which have a sign."""
        types = ["u8"] * len(self.rule.keys)
        for name in () if self.rule.name else self.rule.events[:1]:
            found = find_keys(find_classes(self.clocks.streams, name, name), self.rule.keys)
            for event_class, locations in found.items():
                for at, place in enumerate(locations):
                    if isinstance(place, Mention):
                        continue
                    kind = dict(event_class.scope(place.scope).members).get(place.path[0])
                    types[at] = "i8" if getattr(kind, "signed", False) else types[at]
        return types

    def spelled_keys(self, rows: slice | Ints) -> list[tuple[str, list[int | str]]]:
        """Return each key's name, and its values in some pairs."""
        if getattr(self.rule, "in_hex", False):
            spelled = zip(self.rule.keys, self.keys[rows].T.tolist(), strict=True)
            return [(names[0], [f"{key:016x}" for key in own]) for names, own in spelled]
        columns = zip(self.rule.keys, self.keys[rows].T, self._key_types, strict=True)
        return [(names[0], self.spell(own.view(kind).tolist())) for names, own, kind in columns]

    def describe(self, row: int) -> str:
        """Return a pair's key, such as `id = 7`."""
        return key_text({name: own[0] for name, own in self.spelled_keys(slice(row, row + 1))})


def key_text(key: Mapping[str, int | str]) -> str:
    return ", ".join(f"{name} = {value!r}" for name, value in key.items()) or "no key"
