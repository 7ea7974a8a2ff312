"""Read the events that rules name, and pair them host by host."""

from collections.abc import Iterable, Sequence

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.model import Stream, Trace
from unwarp.rules import segments, sightings
from unwarp.rules.clocks import Clocks
from unwarp.rules.fields import find_classes, find_fields, find_keys
from unwarp.rules.joining import Joined, Store, settle
from unwarp.rules.occurrences import OCCURRENCE, Selection, Words, in_file_order, occurrences
from unwarp.rules.pairs import Pairs
from unwarp.rules.rule import TCP, Rule
from unwarp.rules.sightings import Sample
from unwarp.rules.ties import Tie, ends_in, is_usual, remarks_on, ties_in

_Term = tuple[str, tuple[tuple[str, ...], ...]]  # an event's name, and the keys read from it
_SIGHTED: _Term = "", ()
_USUAL = "This order is only usual. It guides estimates, and is in no bound."


def _terms(rule: Rule) -> list[_Term]:
    return [_SIGHTED] if rule == TCP else [(name, rule.keys) for name in rule.events]


def offered_by(streams: Sequence[Stream]) -> list[Rule]:
    """Return the rules for which some streams carry evidence, without a user's word for it."""
    is_tapped = any(isinstance(stream, sightings.Tapped) for stream in streams)
    return [*[TCP] * bool(is_tapped or segments.classes_in(streams)), *ties_in(streams)]


class Matcher:
    """Reads the traces once, for all the rules.

    `sample` is that of an earlier one, whose captures had the same packets in the same order.
    """

    def __init__(
        self, traces: Sequence[Trace], rules: Sequence[Rule], sample: Sample | None = None
    ) -> None:
        self.clocks, self._words = Clocks.of(traces), Words()
        self._ends = {
            r: [Store(len(r.keys)) for _ in r.events] for r in rules if isinstance(r, Tie)
        }
        for tie, side, ends in ends_in(self.clocks, list(self._ends)):
            self._ends[tie][side].add(ends)
        rules = [rule for rule in rules if rule not in self._ends]
        streams = self.clocks.streams if TCP in rules else ()
        self.sample = sample if sample and sample.fits(streams) else Sample(streams)
        wanted: dict[_Term, Selection] = {}
        for rule in rules:
            wanted |= zip(_terms(rule), self._selections(rule), strict=True)
        stores = [Store(sightings.WORDS if term == _SIGHTED else len(term[1])) for term in wanted]
        for at, found in occurrences(self.clocks, list(wanted.values())):
            stores[at].add(found)
        self._stores, self._joined = dict(zip(wanted, stores, strict=True)), dict[Rule, Joined]()
        for rule in rules:
            for name in rule.events:
                if not len(self._stores[name, rule.keys]):  # raises if only texts were searched
                    place = f"rule '{rule}'"
                    find_fields(find_classes(self.clocks.streams, name, place), rule.keys, place)
        if TCP in rules:
            parts = [self._stores[_SIGHTED].whole(), *self.sample.located(self.clocks)]
            self._stores[_SIGHTED] = Store(sightings.WORDS)
            self._stores[_SIGHTED].add(in_file_order(parts))
        for keys, rule in {rule.keys: rule for rule in rules if rule != TCP}.items():
            own = [s for term, s in self._stores.items() if term[1] == keys and term != _SIGHTED]
            settle(own, self._words, f"rule '{rule}'")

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

    def links(self, rules: Iterable[Rule]) -> list[Joined]:
        """Return all the pairs of each `<` of each rule."""
        return [self._link(link) for rule in rules for link in rule.links()]

    def _link(self, rule: Rule) -> Joined:
        if rule not in self._joined:
            tied = self._ends[rule] if isinstance(rule, Tie) else None
            sides = tied or [self._stores[term] for term in _terms(rule)]
            none = np.zeros(0, OCCURRENCE)
            remarks = [_USUAL] * is_usual(rule)
            remarks += remarks_on(rule, self.clocks.streams) if isinstance(rule, Tie) else []
            empty = Pairs(
                *(rule, self.clocks, none, none, np.zeros(0, np.uint64), self._words.spell),
                *(0, 0, none, np.zeros(0, np.int64), remarks, self.sample.skipped * (rule == TCP)),
            )
            self._joined[rule] = Joined(sides[0], sides[-1], empty)
        return self._joined[rule]
