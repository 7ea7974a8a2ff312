"""Look for evidence that a job does not name. What is found is a guess, and is only offered."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import permutations
from typing import NamedTuple

import numpy as np

from unwarp.clock.evidence import Evidence
from unwarp.clock.settings import Readings, found_rate, log_bits
from unwarp.errors import UnwarpError
from unwarp.guesses import evidence as guess
from unwarp.merging.frames import Frame, middle
from unwarp.merging.glimpses import Glimpse
from unwarp.merging.nodes import Node
from unwarp.model import Floats, Ints
from unwarp.rules import Rule
from unwarp.time import SECOND

_MOST_KEYS, _PROBES, _MOST_TRIED = 256, 128, 64  # of a clock; of each key; of pairs of keys
_NEIGHBOURS = 32  # over so many pairs, an offset is as good as steady


class Lead(NamedTuple):
    """Evidence for one clock, as the settings of a `Device` or as rules."""

    rank: float  # 0 for samples, 1 for pairs both ways, 2 for arrivals, 3 for pairs one way
    rows: int
    what: str
    settings: dict[str, str]
    rules: Sequence[str] = ()


class Seen(NamedTuple):
    node: Node
    glimpses: list[Glimpse]
    hz: float | None  # None if it is not stated


def _shows_rate(rows: Evidence, own: Seen) -> bool:
    with suppress(UnwarpError):
        hz, _ = found_rate(rows, own.node.limits)
        return own.hz is None or abs(hz / own.hz - 1) < guess.LEAD_RATE
    return False


def _is_its_counter(ticks: Ints, own: Seen, log: Readings) -> bool:
    first, last = (int(each) for each in np.sort(ticks.view(np.uint64))[[0, -1]])
    with suppress(UnwarpError):
        if log.least <= last and first <= log.most:
            return True
        return log.most < first and bool(log_bits(log, [(first, last)], own.node.hz, "", 0))
    return False


def readings(own: Seen, host: Seen) -> Iterator[Lead]:
    """Yield a host's events that hold a device's counter, and columns that hold arrival times."""
    log = Readings(each.readings for each in own.glimpses[:1])
    for each in host.glimpses:
        assert each.stream.clock
        raw = host.node.origins_ns[each.stream.trace_name], each.stream.clock.frequency
        times_ns = {}
        for name, values in each.fields.items():
            own_ns = Frame.nearest(middle(values), middle(each.readings), *raw).to_ns(values)
            if -guess.SAMPLING_NS < middle(each.readings - own_ns) <= guess.FAR_FROM_EVENT_NS:
                times_ns[name] = own_ns
        for name, ticks in each.fields.items():
            if name in times_ns or not _is_its_counter(ticks, own, log):
                continue
            windows = [
                (middle(times_ns[after] - times_ns[before]), before, after)
                for before, after in permutations(times_ns, 2)
                if (times_ns[before] < times_ns[after]).mean() > guess.LEAD_SHARE
            ]
            names = [name, *max(windows, default=(0,))[1:]]
            if _shows_rate(Evidence.arrivals(ticks, each.readings), own):
                text, what = f"{each.name}({','.join(map(str, names))})", "reads of the counter"
                yield Lead(0 if windows else 2, len(ticks), what, {"samples": text})
    for each in own.glimpses[:1] if not host.node.link else ():
        first_ns = host.node.first_ns()
        for name, values in each.fields.items():
            arrived_ns = Frame.nearest(middle(values), first_ns, host.node.origin_ns).to_ns(values)
            is_near = -guess.FAR_FROM_EVENT_NS < int(arrived_ns[0]) - first_ns < guess.FAR_NS
            rows = Evidence.arrivals(each.readings, arrived_ns)
            is_time = is_near and np.ptp(values) > len(values) * 1000  # and no count of rows
            if is_time and all(name in g.fields for g in own.glimpses) and _shows_rate(rows, own):
                count = sum(len(g.readings) for g in own.glimpses)
                yield Lead(2, count, "arrival times", {"arrival_column": name})


class _Key(NamedTuple):
    events: Glimpse
    name: str
    values: Ints  # those that occur once, sorted
    rows: Ints


class _Shared(NamedTuple):
    """The events of two clocks that have the same values, in the host's order."""

    own: _Key
    host: _Key
    values: Ints
    own_counts: Ints
    host_ns: Ints

    def leads_ns(self, like: "_Shared", tick_ns: float) -> Floats:
        """Return how much later the own events are, but for an offset that `like` sets."""
        own_ns = (self.own_counts - like.own_counts[0]) * tick_ns
        leads_ns: Floats = own_ns - (self.host_ns - like.host_ns[0])
        return leads_ns

    def tick_ns(self) -> float:
        tick_ns, third = (
            np.ptp(self.host_ns) / max(int(np.ptp(self.own_counts)), 1),
            len(self.values) // 3,
        )
        counted = np.median(self.own_counts[-third:] - self.own_counts[:third])
        for _ in range(3):
            leads_ns = self.leads_ns(self, tick_ns)
            tick_ns -= (np.median(leads_ns[-third:]) - np.median(leads_ns[:third])) / max(
                counted, 1
            )
        return float(tick_ns)

    def scatter(self) -> tuple[float, int]:
        """Return how far latencies vary, and 1 if their tail shows the own end later, else -1."""
        leads_ns = self.leads_ns(self, self.tick_ns())
        runs = leads_ns[: len(leads_ns) // _NEIGHBOURS * _NEIGHBOURS].reshape(-1, _NEIGHBOURS)
        runs = runs if len(runs) > 1 else leads_ns[None]
        low, high = np.quantile(runs - np.median(runs, 1)[:, None], [0.1, 0.9])
        is_clear = len(runs) > 1 and abs(high + low) > guess.LEAD_SKEW * (high - low) > 0
        return high - low, int(np.sign(high + low)) * is_clear

    def rule(self, is_later: bool) -> str:
        """Return the rule that says so, or nothing if none can."""
        ends = [self.host, self.own][:: 1 if is_later else -1]
        names = [each.events.name for each in ends]
        if names[0] == names[1]:
            names = [f"{each.events.stream.trace_name}/{each.events.name}" for each in ends]
        for one, other in (ends, ends[::-1]):
            if one.name == other.name or one.name not in other.events.fields:
                rule = Rule(tuple(names), (tuple(dict.fromkeys([one.name, other.name])),))
                with suppress(UnwarpError):
                    return str(rule) if Rule.parse(str(rule)) == rule else ""
        return ""


def _keys(seen: Seen) -> Iterator[_Key]:
    for each in seen.glimpses:
        for name, column in each.fields.items():
            values, rows, counts = np.unique(column, return_index=True, return_counts=True)
            if (once := counts == 1).sum() >= max(guess.LEAD_PAIRS, guess.LEAD_SHARE * len(column)):
                yield _Key(each, name, values[once], rows[once])


def _shared(own: Seen, host: Seen) -> Iterator[_Shared]:
    """A few values of each key choose the pairs of keys that are compared in full."""
    mine, theirs = ([*_keys(each)][:_MOST_KEYS] for each in (own, host))
    if not (mine and theirs):
        return
    probes = np.array([k.values[np.arange(_PROBES) * len(k.values) // _PROBES] for k in mine])
    tried = []
    for other in theirs:
        hits = (other.values.take(other.values.searchsorted(probes), mode="clip") == probes).sum(1)
        tried += [(key, other, hit) for key, hit in zip(mine, hits, strict=True) if hit]
    tried.sort(key=lambda each: (each[0].name != each[1].name, -each[2]))
    for key, other, _ in tried[:_MOST_TRIED]:
        values, rows, others = np.intersect1d(key.values, other.values, True, True)
        order = np.argsort(other.rows[others])
        rows, others = key.rows[rows[order]], other.rows[others[order]]
        found = _Shared(
            key, other, values[order], key.events.counts[rows], other.events.counts[others]
        )
        fewest = min(len(key.values), len(other.values)) * guess.LEAD_OVERLAP
        if len(values) < max(guess.LEAD_PAIRS, fewest):
            continue
        if own.hz is None:
            if _shows_rate(Evidence.arrivals(key.events.readings[rows], found.host_ns), own):
                yield found
        elif abs(found.tick_ns() * own.hz / SECOND - 1) < guess.LEAD_RATE:
            yield found


def _both_ways(best: _Shared, kin: Sequence[_Shared]) -> tuple[_Shared, _Shared]:
    """Return the pairs that are likely to go opposite ways: a call and its return, or two flows."""
    same = [each for each in kin if np.isin(each.values, best.values).mean() > guess.LEAD_OVERLAP]
    if len(same) == 1:
        return best, next((each for each in kin if each is not best), best)

    def lateness(each: _Shared) -> float:
        _, rows, others = np.intersect1d(each.values, best.values, True, True)
        own_ns = (each.own_counts[rows] - best.own_counts[others]) * best.tick_ns()
        return float(np.median(own_ns + (each.host_ns[rows] - best.host_ns[others])))

    return min(same, key=lateness), max(same, key=lateness)


def pairs(own: Seen, host: Seen) -> Iterator[Lead]:
    """Yield rules for fields whose values two clocks share, at times that keep step.

    Which end comes first shows in two ways. The later end of a message has the long tail. Of two
    kinds of pair that go opposite ways, the one in which a clock's end is later leads to it.
    """
    found = sorted(_shared(own, host), key=lambda each: each.scatter()[0])
    for names in dict.fromkeys((each.own.name, each.host.name) for each in found):
        kin = [each for each in found if (each.own.name, each.host.name) == names]
        best, tick_ns = kin[0], kin[0].tick_ns()
        first, second = _both_ways(best, kin)
        back, there = sorted((first, second), key=lambda e: np.median(e.leads_ns(best, tick_ns)))
        is_trip = there is not back and there.scatter()[1] >= 0 >= back.scatter()[1]
        if own.node.is_device and there.host.events is back.host.events:
            is_trip = False  # a device seldom calls its host
        if is_trip:
            rules, count = [there.rule(True), back.rule(False)], len(there.values)
            count += len(back.values)
            if all(rules):
                yield Lead(1, count, "pairs, both ways", {}, list(dict.fromkeys(rules)))
        elif (way := best.scatter()[1]) and (rule := best.rule(way > 0)):
            yield Lead(3, len(best.values), "pairs, one way", {}, [rule])
