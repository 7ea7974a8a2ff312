"""Read the events that rules name, and pair them host by host."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from unwarp.model import Ints, Trace
from unwarp.rules import tcp
from unwarp.rules.clocks import Clocks
from unwarp.rules.fields import find_classes, find_fields
from unwarp.rules.occurrences import Selection, Words, collect
from unwarp.rules.pairing import Pairing, Side, pair
from unwarp.rules.pairs import Pairs
from unwarp.rules.rule import TCP, Rule

_Term = tuple[str, tuple[tuple[str, ...], ...]]  # an event's name, and the keys read from it
_TCP_TERMS: list[_Term] = [("sent", ()), ("received", ())]


def _terms(rule: Rule) -> list[_Term]:
    return _TCP_TERMS if rule == TCP else [(name, rule.keys) for name in rule.events]


class Matcher:
    """Reads the traces once, for all the rules. Its owner may then change times and clocks."""

    def __init__(self, traces: Sequence[Trace], rules: Sequence[Rule]) -> None:
        self.clocks, self._words = Clocks.of(traces), Words()
        wanted: dict[_Term, tuple[Selection, int]] = {}
        for rule in rules:
            chosen = zip(_terms(rule), self._selections(rule), strict=True)
            width = tcp.COLUMNS if rule == TCP else len(rule.keys)
            wanted |= {term: (each, width) for term, each in chosen}
        found = collect(self.clocks, list(wanted.values()))
        self.occurrences = dict(zip(wanted, found, strict=True))

    def _selections(self, rule: Rule) -> Sequence[Selection]:
        streams, place = self.clocks.streams, f"rule '{rule}'"
        if rule == TCP:
            return tcp.selections(streams, self._words)
        fields = [
            find_fields(find_classes(streams, n, place), rule.keys, place) for n in rule.events
        ]
        return [{each: self._words.reader(at) for each, at in found.items()} for found in fields]

    def pairs(self, rule: Rule) -> list[Pairs]:
        """Return the pairs of each `<` of a rule."""
        return [self._link(link) for link in rule.links()]

    def _link(self, rule: Rule) -> Pairs:
        first, second = (self.occurrences[term] for term in _terms(rule))
        found = Pairing()
        if rule == TCP:
            tcp.pair_segments(first, second, self.clocks, found)
        else:
            self._pair_sources(*Side.both(first, second, len(rule.keys)), found)
        firsts, seconds = _joined(found.first), _joined(found.second)
        order = np.lexsort((firsts, seconds))
        firsts, seconds = firsts[order], seconds[order]
        paired = ambiguous = 0
        for side, rows, contested in (
            (first, firsts, found.contested_first),
            (second, seconds, found.contested_second),
        ):
            states = np.zeros(len(side), np.int8)
            states[_joined(contested)] = 1
            states[rows] = 2
            ambiguous, paired = ambiguous + (states == 1).sum(), paired + (states == 2).sum()
        return Pairs(
            rule,
            self.clocks,
            first.events.take(firsts),
            second.events.take(seconds),
            first.keys[firsts, : len(rule.keys)],
            self._words.spell,
            unmatched=int(len(first) + len(second) - paired - ambiguous),
            ambiguous=int(ambiguous),
            doubtful=second.events.take(_joined(found.doubtful)),
        )

    def _pair_sources(self, first: Side, second: Side, into: Pairing) -> None:
        """A key that several hosts or devices saw is a message from one of them to another.

        If more than one sent it and more than two saw it, nothing says who wrote to whom.
        """
        clocks, size = self.clocks, len(first) + len(second)
        senders, receivers = clocks.sources[first.streams], clocks.sources[second.streams]
        sending, seeing = np.zeros((2, size), np.int32)
        for source in np.unique(clocks.sources):
            seen = np.zeros(size, bool)
            seen[first.keys[senders == source]] = True
            sending += seen
            seen[second.keys[receivers == source]] = True
            seeing += seen
        crowded = (sending > 1) & (seeing > 2)
        into.contest(first.rows[crowded[first.keys]], second.rows[crowded[second.keys]])
        for sender, receiver in product(np.unique(senders), np.unique(receivers)):
            usable = (seeing == 1) | (sending == 1) if sender == receiver else ~crowded
            ahead = first.take((senders == sender) & usable[first.keys])
            behind = second.take((receivers == receiver) & usable[second.keys])
            if len(ahead) and len(behind):
                timelines = clocks.timelines[[ahead.streams[0], behind.streams[0]]]
                pair(ahead, behind, timelines[0] == timelines[1], into)


def _joined(parts: list[Ints]) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *parts])
