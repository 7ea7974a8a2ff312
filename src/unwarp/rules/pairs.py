"""Matched events, and what their times and bounds say about which came first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unwarp import native
from unwarp.finding import Place
from unwarp.model import Ints, Mask, Records, later
from unwarp.rules.clocks import Clocks
from unwarp.rules.fields import Mention, find_classes, find_keys
from unwarp.rules.occurrences import Keys
from unwarp.rules.rule import Rule
from unwarp.time import NO_TIME
from unwarp.values import frozen


class Order(IntEnum):
    CERTAIN = 0
    REVERSED = 1
    UNKNOWN = 2


class _Judged(NamedTuple):
    """What `pairs.c` fills in."""

    latencies_ns: Ints
    least_ns: Ints
    most_ns: Ints
    verdicts: Ints
    related: Mask
    comparable: Mask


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

    @cached_property
    def _judged(self) -> _Judged:
        ends, clocks = map(np.ascontiguousarray, (self.first, self.second)), self.clocks
        table = np.column_stack(
            [clocks.sources, clocks.timelines, clocks.origins, clocks.estimated]
        )
        found = _Judged(*np.empty((4, len(self)), np.int64), *np.empty((2, len(self)), bool))
        if native.call("unwarp_judge_pairs", *ends, len(self), table, len(table), *found):
            raise ValueError("an event's stream is not among its clocks")
        return found

    def related(self) -> Mask:
        """Return where the two times count the same clock."""
        return self._judged.related.copy()

    def comparable(self) -> Mask:
        """Return where readers show both on one timeline, be it only as two wall clocks."""
        return self._judged.comparable.copy()

    def latencies_ns(self) -> Ints:
        """Return the differences of the stamped times, and 0 where one has no time."""
        return self._judged.latencies_ns.copy()

    def received_ns(self) -> Ints:
        """Return the second events' times, or for a coarse stamp the end of its tick."""
        rests_ns = self.clocks.rests_ns.take(self.second["stream"])
        return later(self.second["time_ns"].copy(), rests_ns + self.slack_ns)

    def intervals_ns(self) -> tuple[Ints, Ints]:
        """Return the least and the most that each latency can be; either may be open."""
        return self._judged.least_ns.copy(), self._judged.most_ns.copy()

    def verdicts(self) -> Ints:
        """Return each pair's `Order`."""
        return self._judged.verdicts.copy()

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
