"""Pair the events of one `<` in bounded memory, with a result that does not depend on their number.

Events wait in file order. Their keys and times are dealt into lots by a hash of the key, and
each lot is paired alone; a `Census` carries what depends on all keys. The row numbers of the
pairs are dealt again, by second event, so that pairs come out in parts and in file order.
One key is never split, so memory grows with the uses of the commonest.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from unwarp.model import Ints, Records, concatenated, later
from unwarp.rules import sightings
from unwarp.rules.identity import hashed
from unwarp.rules.occurrences import OCCURRENCE, Keys, Occurrences, Words
from unwarp.rules.pairing import Census, Pairing, Side, number_keys
from unwarp.rules.pairs import Pairs
from unwarp.rules.routes import Routes
from unwarp.rules.rule import TCP
from unwarp.rules.spool import Bins, Spool, grouped
from unwarp.rules.tcp import pair_packets
from unwarp.rules.ties import Tie, is_usual, pair_ends
from unwarp.time import OPEN_EARLY, OPEN_LATE

LOT_ROWS = 1 << 18  # of one side, in a lot and in a bin of pairs
PART_ROWS = 1 << 14  # so few that the processor's cache holds them
#: More pairs than this are thinned for a fit, to about an eighth as many.
MOST_EVIDENCE = 1 << 20
_UNIQUE_SPLIT = 4  # keys that never repeat need no neighbours, so their lots can be smaller
_WORDS = OCCURRENCE.itemsize // 8
_FEWEST_STRETCHES = 16  # of one route in one part


class Store:
    """The occurrences of one term of a rule, in file order."""

    def __init__(self, width: int) -> None:
        self.width, self._events, self._keys = width, Spool(_WORDS), Spool(width)
        self._lots: dict[tuple[int, bool], Bins] = {}

    def __len__(self) -> int:
        return len(self._events)

    def add(self, found: Occurrences) -> None:
        self._events.add(found.events.view(np.int64).reshape(-1, _WORDS))
        self._keys.add(found.keys.view(np.int64))

    def events(self, rows: Ints) -> Records:
        return self._events.take(rows).view(OCCURRENCE).ravel()

    def keys(self, rows: Ints) -> Keys:
        return self._keys.take(rows).view(np.uint64)

    def whole(self) -> Occurrences:
        return Occurrences(self.events(rows := np.arange(len(self))), self.keys(rows))

    def key_parts(self) -> Iterator[Keys]:
        """Yield the keys, which may be changed in place."""
        for at in range(0, len(self), LOT_ROWS):
            yield self._keys.view(at, at + LOT_ROWS).view(np.uint64)

    def lots(self, count: int, timed: bool) -> Bins:
        """Return each event's row and keys, and perhaps its time and stream."""
        if (count, timed) not in self._lots:
            lots, at = Bins(1 + self.width + 2 * timed, count), 0
            self._lots = {(count, timed): lots}
            for keys in self.key_parts():
                columns = [np.arange(at, at + len(keys)), keys.view(np.int64)]
                if timed:
                    events = self._events.view(at, at + len(keys)).view(OCCURRENCE).ravel()
                    columns += [events["time_ns"], events["stream"]]
                hashes = hashed(*keys.T) >> np.uint64(32) if count > 1 else 0 * columns[0]
                lots.add(np.column_stack(columns), hashes.astype(np.int64) * count >> 32)
                at += len(keys)
        return self._lots[count, timed]


def settle(stores: list[Store], words: Words, place: str) -> None:
    """Replace texts that spell numbers by those, in the keys of a rule's terms."""
    for column in range(stores[0].width if len(words) else 0):
        sides = [words.among(keys[:, column] for keys in store.key_parts()) for store in stores]
        settled = [side.copy() for side in sides]
        words.settle(settled, place)
        for store, old, new in zip(stores, sides, settled, strict=True):
            for keys in store.key_parts() if (old != new).any() else ():
                rows = old.searchsorted(own := keys[:, column]).clip(max=len(old) - 1)
                own[:] = np.where(old[rows] == own, new[rows], own)


class Joined:
    """The pairs of one `<`. Each iteration yields them afresh, in at least one part."""

    def __init__(self, first: Store, second: Store, empty: Pairs) -> None:
        """`empty` has the rule and the clocks, and no pairs."""
        self._first, self._second, self.rule = first, second, empty.rule
        has_keys = self.rule != TCP and bool(self.rule.keys)
        census = Census(max(len(first), len(second)) // LOT_ROWS + 1 if has_keys else 1)
        if has_keys and not isinstance(self.rule, Tie) and self._pair_unique(empty):
            return
        while True:
            self._begin(empty)
            for lot in range(census.lots):
                self._pair(lot, census)
            if census.is_settled():
                return

    def __len__(self) -> int:
        return len(self._rows)

    def _begin(self, empty: Pairs) -> None:
        bins = len(self._second) // LOT_ROWS + 1
        self._empty, self._rows, self._doubtful = empty, Bins(3, bins), Bins(1, bins)

    def _lot(self, lot: int, count: int, timed: bool) -> tuple[list[Ints], tuple[Ints, Ints]]:
        """Return a lot of each side, and the numbers of their keys."""
        tables = [store.lots(count, timed)[lot] for store in (self._first, self._second)]
        keys = (table[:, 1 : 1 + self._first.width].view(np.uint64) for table in tables)
        return tables, number_keys(*keys)

    def _pair_unique(self, empty: Pairs) -> bool:
        """Pair equal keys, unless a side repeats one. Only then do times and hosts matter."""
        self._begin(empty)
        lots = _UNIQUE_SPLIT * max(len(self._first), len(self._second)) // LOT_ROWS + 1
        for lot in range(lots):
            (first, second), numbers = self._lot(lot, lots, timed=False)
            if any(np.bincount(own).max(initial=0) > 1 for own in numbers):
                return False
            partners = np.full(len(first) + len(second), -1)
            partners[numbers[0]] = first[:, 0]
            firsts = partners[numbers[1]]
            firsts, seconds = firsts[firsts >= 0], second[:, 0][firsts >= 0]
            self._rows.add(np.column_stack([firsts, seconds, 0 * firsts]), seconds // LOT_ROWS)
        unmatched = len(self._first) + len(self._second) - 2 * len(self)
        self._empty = replace(empty, unmatched=unmatched)
        return True

    def _pair(self, lot: int, census: Census) -> None:
        empty = self._empty
        found = Pairing(remarks=list(empty.remarks))
        if self.rule == TCP:
            pair_packets(self._first.whole(), empty.clocks, found)
            rows = [np.arange(len(self._first))]
        else:
            tables, numbers = self._lot(lot, census.lots, timed=True)
            first, second = (
                Side(np.arange(len(own)), own, table[:, -2].copy(), table[:, -1].copy())
                for own, table in zip(numbers, tables, strict=True)
            )
            rows = [table[:, 0].copy() for table in tables]
            del tables
            if isinstance(self.rule, Tie):
                pair_ends(self.rule, first, second, empty.clocks, found)
            else:
                Routes(first, second, empty.clocks, bool(self.rule.keys), census).pair(found)
        firsts, seconds = _joined(found.first), _joined(found.second)
        states = [np.zeros(len(side), np.int8) for side in rows]
        states[0][_joined(found.contested_first)] = states[-1][_joined(found.contested_second)] = 1
        states[0][firsts] = states[-1][seconds] = 2
        unmatched, ambiguous, _ = np.bincount(np.concatenate(states), minlength=3).tolist()
        self._empty = replace(
            empty,
            unmatched=empty.unmatched + unmatched,
            ambiguous=empty.ambiguous + ambiguous,
            remarks=found.remarks,
        )
        table = np.column_stack([rows[0][firsts], rows[-1][seconds], _joined(found.slack_ns)])
        self._rows.add(table, table[:, 1] // LOT_ROWS)
        doubtful = rows[-1][_joined(found.doubtful)]
        self._doubtful.add(doubtful[:, None], doubtful // LOT_ROWS)

    def __iter__(self) -> Iterator[Pairs]:
        return self._parts(PART_ROWS)

    def _parts(self, size: int) -> Iterator[Pairs]:
        """No part has pairs of two bins."""
        for number in range(self._rows.count):
            table, doubtful = self._rows[number], self._doubtful[number][:, 0]
            order = (table[:, 1] % LOT_ROWS * len(self._first) + table[:, 0]).argsort(kind="stable")
            for at in range(0, max(len(order), 1), size):
                firsts, seconds, slack_ns = table.take(order[at : at + size], 0).T.copy()
                second, keys = self._second.events(seconds), self._first.keys(firsts)
                if slack_ns.any():
                    second["latest_ns"] = later(second["latest_ns"], slack_ns)
                yield replace(
                    self._empty,
                    first=self._first.events(firsts),
                    second=second,
                    keys=sightings.keys_in(keys) if self.rule == TCP else keys,
                    slack_ns=slack_ns,
                    doubtful=self._second.events(doubtful[:0] if at else doubtful),
                )

    def whole(self) -> Pairs:
        """Return all the pairs, in memory."""
        return gathered(list(self))

    def evidence(self) -> Iterable[Pairs]:
        """Return the parts, or of very many the quickest of each stretch. Bounds rest on those."""
        return self if len(self) <= MOST_EVIDENCE else [self._thinned]

    @cached_property
    def _thinned(self) -> Pairs:
        if is_usual(self.rule):  # the quickest of those are the ones that broke the habit
            random, share = np.random.default_rng(0), MOST_EVIDENCE / 8 / len(self)
            return gathered([p.take(np.flatnonzero(random.random(len(p)) < share)) for p in self])
        stretches, bins = MOST_EVIDENCE // 16 // self._rows.count, self._parts(len(self))
        return gathered([quickest(each, stretches, _FEWEST_STRETCHES) for each in bins])


def quickest(pairs: Pairs, stretches: int, fewest: int = 1) -> Pairs:
    """Keep the quickest pair of each stretch. Every two streams have at least `fewest` of those.

    They are cut both by count and by time, so that a pair in a silence is kept.
    """
    first, second, kept = pairs.first, pairs.second, [np.zeros(0, np.int64)]
    is_open = (first["earliest_ns"] == OPEN_EARLY) | (second["latest_ns"] == OPEN_LATE)
    latencies_ns = np.where(is_open, OPEN_LATE, second["latest_ns"] - first["earliest_ns"])
    routes = first["stream"].astype(np.int64) * len(pairs.clocks.streams) + second["stream"]
    for _, rows in grouped(routes):
        count, times_ns = max(stretches * len(rows) // len(pairs), fewest), second["time_ns"][rows]
        times_ns = np.maximum.accumulate(times_ns) - times_ns[0]
        by_time = times_ns.searchsorted(np.arange(count) * (times_ns[-1] // count))
        starts = np.union1d(np.arange(count) * len(rows) // count, by_time.clip(max=len(rows) - 1))
        least_ns = np.minimum.reduceat(own := latencies_ns[rows], starts)
        ties = np.flatnonzero(own == least_ns.repeat(np.diff(starts, append=len(rows))))
        kept.append(rows[ties[ties.searchsorted(starts)]])
    return replace(pairs.take(np.sort(np.concatenate(kept))), doubtful=pairs.doubtful[:0].copy())


def gathered(parts: list[Pairs]) -> Pairs:
    if len(parts) == 1:
        return parts[0]
    return replace(
        parts[0],
        first=concatenated([part.first for part in parts], OCCURRENCE),
        second=concatenated([part.second for part in parts], OCCURRENCE),
        doubtful=concatenated([part.doubtful for part in parts], OCCURRENCE),
        keys=np.concatenate([part.keys for part in parts]),
        slack_ns=np.concatenate([part.slack_ns for part in parts]),
    )


def _joined(parts: list[Ints]) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *parts])
