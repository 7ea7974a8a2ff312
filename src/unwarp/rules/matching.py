"""Read the events that rules name, and pair them host by host."""

from collections.abc import Sequence

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.model import Ints, Stream, Trace, later
from unwarp.rules import segments, sightings
from unwarp.rules.clocks import Clocks
from unwarp.rules.fields import find_classes, find_fields, find_keys
from unwarp.rules.occurrences import Selection, Words, collect, in_file_order
from unwarp.rules.pairing import Pairing, Side
from unwarp.rules.pairs import Pairs
from unwarp.rules.routes import Routes
from unwarp.rules.rule import TCP, Rule
from unwarp.rules.sightings import Sample
from unwarp.rules.tcp import pair_packets

_Term = tuple[str, tuple[tuple[str, ...], ...]]  # an event's name, and the keys read from it
_SIGHTED: _Term = "sighted", ()


def _terms(rule: Rule) -> list[_Term]:
    return [_SIGHTED] if rule == TCP else [(name, rule.keys) for name in rule.events]


def offered_by(streams: Sequence[Stream]) -> set[Rule]:
    """Return the rules for which some streams carry evidence, without a user's word for it."""
    is_tapped = any(isinstance(stream, sightings.Tapped) for stream in streams)
    return {TCP} if is_tapped or segments.classes_in(streams) else set()


class Matcher:
    """Reads the traces once, for all the rules. Its owner may then change times and clocks.

    `sample` is that of an earlier one, whose captures had the same packets in the same order.
    """

    def __init__(
        self, traces: Sequence[Trace], rules: Sequence[Rule], sample: Sample | None = None
    ) -> None:
        self.clocks, self._words = Clocks.of(traces), Words()
        streams = self.clocks.streams if TCP in rules else ()
        self.sample = sample if sample and sample.fits(streams) else Sample(streams)
        wanted: dict[_Term, tuple[Selection, int]] = {}
        for rule in rules:
            chosen = zip(_terms(rule), self._selections(rule), strict=True)
            width = sightings.WORDS if rule == TCP else len(rule.keys)
            wanted |= {term: (each, width) for term, each in chosen}
        found = collect(self.clocks, list(wanted.values()))
        self.occurrences = dict(zip(wanted, found, strict=True))
        for rule in rules:
            for name in rule.events:
                if not len(self.occurrences[name, rule.keys]):  # raises if only texts were searched
                    place = f"rule '{rule}'"
                    find_fields(find_classes(self.clocks.streams, name, place), rule.keys, place)
        if TCP in rules:
            more = self.sample.located(self.clocks)
            self.occurrences[_SIGHTED] = in_file_order([self.occurrences[_SIGHTED], *more])
        for keys, rule in {rule.keys: rule for rule in rules if rule != TCP}.items():
            sides = [each.keys.T for term, each in self.occurrences.items() if term[1] == keys]
            for values in zip(*sides, strict=True):
                self._words.settle(values, f"rule '{rule}'")

    def _selections(self, rule: Rule) -> Sequence[Selection]:
        streams, place = self.clocks.streams, f"rule '{rule}'"
        if rule == TCP:
            if TCP not in offered_by(streams):
                advice = "Record net_dev_queue and net_if_receive_skb with lttng-modules 2.9 or "
                advice += "later, or give packet captures."
                raise UnwarpError(place, "no trace has events with TCP headers", advice)
            return [segments.selection(streams, self._words)]
        classes = [find_classes(streams, name, place) for name in rule.events]
        fields = [
            find_keys(each, rule.keys) or find_fields(each, rule.keys, place) for each in classes
        ]
        return [{each: self._words.reader(at) for each, at in found.items()} for found in fields]

    def pairs(self, rule: Rule) -> list[Pairs]:
        """Return the pairs of each `<` of a rule."""
        return [self._link(link) for link in rule.links()]

    def _link(self, rule: Rule) -> Pairs:
        sides, found = [self.occurrences[term] for term in _terms(rule)], Pairing()
        first, second = sides[0], sides[-1]
        if rule == TCP:
            pair_packets(first, self.clocks, found)
        else:
            Routes(*Side.both(first, second), self.clocks, bool(rule.keys)).pair(found)
        firsts, seconds = _joined(found.first), _joined(found.second)
        order = np.lexsort((firsts, seconds))
        firsts, seconds, slack_ns = firsts[order], seconds[order], _joined(found.slack_ns)[order]
        states = [np.zeros(len(side), np.int8) for side in sides]
        states[0][_joined(found.contested_first)] = states[-1][_joined(found.contested_second)] = 1
        states[0][firsts] = states[-1][seconds] = 2
        unmatched, ambiguous, _ = np.bincount(np.concatenate(states), minlength=3).tolist()
        ends = first.events.take(firsts), second.events.take(seconds)
        ends[1]["latest_ns"] = later(ends[1]["latest_ns"], slack_ns)
        return Pairs(
            *(rule, self.clocks, *ends),
            sightings.keys_in(first.keys[firsts]) if rule == TCP else first.keys[firsts],
            self._words.spell,
            *(unmatched, ambiguous, second.events.take(_joined(found.doubtful))),
            *(slack_ns, found.remarks, self.sample.skipped * (rule == TCP)),
        )


def _joined(parts: list[Ints]) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *parts])
