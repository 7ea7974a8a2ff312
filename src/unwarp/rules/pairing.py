"""Decide which first event goes with which second one, when keys may be used again.

A key seen once on each side is a pair. If no first event repeats a key, for longer than any
key's second events last, each of those answers the one first event. Otherwise, on one clock, a
second event goes with the first one just before it, or the n-th with the n-th if counts agree.
After unanswered ones, it does so only if no earlier one would give a usual latency.
On two clocks, equal counts prove nothing, since both traces may be cut. There `rhythm` looks for
the offset at which the two sides agree.

Whatever these leave open is counted as ambiguous, and is never paired by a guess.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unwarp.guesses import evidence as guess
from unwarp.model import Ints, Mask
from unwarp.rules.occurrences import Keys
from unwarp.rules.rhythm import pair_by_rhythm
from unwarp.values import frozen

_NO_RHYTHM = (
    "Keys are used again, and more than one shift between the two sides may fit: the events are "
    "too few or too regular, their rhythm and their counts disagree, or a counter's rate is wrong. "
    "Add a field that tells the uses apart."
)
_OFF_RHYTHM = "Keys are used again, and the rhythm gives some events no partner, or no clear one."
_UNDECIDED = (
    "Keys are used again before their last use was answered, and the times do not say which use "
    "an answer is for. Add a field that tells the uses apart."
)


@frozen
class Side:
    """Some events of one side: their rows, and each one's key number, time and stream."""

    rows: Ints
    keys: Ints
    times: Ints
    streams: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Ints | Mask) -> "Side":
        return Side(self.rows[chosen], self.keys[chosen], self.times[chosen], self.streams[chosen])

    def keyed(self, counts: Ints) -> "Side":
        """Number the keys afresh, given how many events in a row have each."""
        return replace(self, keys=np.repeat(np.arange(len(counts)), counts))

    def by_key(self) -> "Side":
        """Return them by key, then in the order in which they happened."""
        if len(self) and (self.streams == self.streams[0]).all():
            return self.take(np.argsort(self.keys, kind="stable"))
        return self.take(np.lexsort((self.times, self.keys)))


class Census:
    """Decides what depends on all keys, although those are seen lot by lot.

    A lot is answered by the votes of the last pass over all lots, or failing that by its own.
    Passes are repeated until no answer was wrong, which for most inputs is at once.
    """

    def __init__(self, lots: int) -> None:
        self.lots, self._answers = lots, list[tuple[Hashable, Any]]()
        self._last, self._votes = dict[Hashable, Any](), dict[Hashable, Any]()

    def holds(self, question: Hashable, votes: ArrayLike) -> Any:
        """Return whether the votes of all lots add up to more than 0, or where they do."""
        self._votes[question] = self._votes.get(question, 0) + np.asarray(votes, float)
        self._answers.append((question, np.greater(self._last.get(question, votes), 0)))
        return self._answers[-1][1]

    def is_settled(self) -> bool:
        """End a pass."""
        is_right = all(((self._votes[asked] > 0) == said).all() for asked, said in self._answers)
        self._last, self._votes, self._answers = self._votes, {}, []
        return is_right


@frozen
class Traits:
    """What is known of a sender and a receiver beyond the keys at hand."""

    route: int
    census: Census
    related: bool  # their times may be compared
    is_whole: bool  # neither has keys that the other lacks
    unique_for_ns: int  # for so long the sender repeated no key; 0 if it ever did

    def holds(self, question: str, votes: ArrayLike) -> bool:
        return bool(self.census.holds((self.route, question), votes))


@dataclass
class Pairing:
    """Rows of the two sides, gathered in parts."""

    first: list[Ints] = field(default_factory=list)
    second: list[Ints] = field(default_factory=list)
    #: The rows that had partners to choose from, whether or not one was chosen.
    contested_first: list[Ints] = field(default_factory=list)
    contested_second: list[Ints] = field(default_factory=list)
    doubtful: list[Ints] = field(default_factory=list)
    slack_ns: list[Ints] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def add(self, first: Ints, second: Ints, slack_ns: Ints | None = None) -> None:
        self.first.append(first)
        self.second.append(second)
        self.slack_ns.append(np.zeros_like(first) if slack_ns is None else slack_ns)

    def contest(self, first: Ints, second: Ints) -> None:
        self.contested_first.append(first)
        self.contested_second.append(second)

    def remark(self, text: str) -> None:
        self.remarks += [text] * (text not in self.remarks)


def number_keys(first: Keys, second: Keys) -> tuple[Ints, Ints]:
    """Return small numbers that are equal where all the keys are."""
    keys = np.concatenate([first, second])
    order = np.lexsort(keys.T) if keys.shape[1] else np.arange(len(keys))
    changes, keys = np.zeros(len(keys), bool), keys.take(order, 0)
    changes[1:] = (keys[1:] != keys[:-1]).any(axis=1)
    numbers = np.empty(len(keys), np.int64)
    numbers[order] = np.cumsum(changes)
    return numbers[: len(first)], numbers[len(first) :]


def pair(first: Side, second: Side, traits: Traits, into: Pairing) -> None:
    """Pair two sides that have the same keys, numbered from 0."""
    firsts, seconds = (np.bincount(side.keys) for side in (first, second))
    once, uses = (firsts == 1) & (seconds == 1), firsts + seconds
    if traits.holds("cycle", uses[~once].sum() - guess.CYCLE_SHARE * uses.sum()):
        once[:] = False  # the keys go round, so a lone one may be from another lap
    into.add(*(side.rows[once[side.keys]] for side in (first, second)))
    first, second = (side.take(~once[side.keys]).by_key() for side in (first, second))
    complete = not traits.holds("cut", not traits.is_whole or (firsts != seconds).any())
    if not len(first):
        return
    if not traits.holds("reused", _spread_ns(second) >= traits.unique_for_ns):
        into.add(first.rows[np.searchsorted(first.keys, second.keys)], second.rows)
    elif traits.related:
        _pair_in_time_order(first, second, firsts == seconds, complete, traits, into)
    else:
        chosen, partners = pair_by_rhythm(first.keys, first.times, second.keys, second.times)
        if complete and traits.holds("shifted", (chosen != partners).any()):
            # Both traces are cut alike, or a full queue makes events wait for earlier answers.
            chosen = partners = chosen[:0]
        into.add(first.rows[chosen], second.rows[partners])
        into.contest(first.rows, second.rows)
        if len(chosen) < max(len(first), len(second)):
            into.remark(_OFF_RHYTHM if len(chosen) else _NO_RHYTHM)


def _spread_ns(side: Side) -> int:
    """Return the longest time between two events of a key, given them by key."""
    opens, closes = np.diff(side.keys, prepend=-1) != 0, np.diff(side.keys, append=-1) != 0
    return int(abs(side.times[closes] - side.times[opens]).max())


def _pair_in_time_order(
    first: Side, second: Side, balanced: Mask, complete: bool, traits: Traits, into: Pairing
) -> None:
    """`balanced` says of each key that it has as many events on each side."""
    ahead, behind = first.take(balanced[first.keys]), second.take(balanced[second.keys])
    backwards = behind.times < ahead.times
    is_sound = (~backwards | (ahead.streams == behind.streams)).any()
    if complete and not traits.holds("sound", is_sound):
        # A skewed clock, or a full queue traced from its middle: they look the same.
        into.contest(first.rows, second.rows)
        into.doubtful.append(second.rows)
        into.remark(_UNDECIDED)
        return
    # Within one stream no skew can be to blame, so the trace began between two partners.
    suspect = backwards & (ahead.streams == behind.streams) if complete else backwards
    balanced[ahead.keys[suspect]] = False
    # Losses on both sides can balance a key by chance.
    prompt = first.rows[:0] if complete else _prompt(first, second)
    balanced[second.keys[np.isin(second.rows, prompt)]] = False
    into.add(first.rows[balanced[first.keys]], second.rows[balanced[second.keys]])

    # Time is counted in first events. Two uses of a key are a lap apart, and two partners far less.
    # A lot has too few of them, and counts nanoseconds.
    instants, lots = np.sort(first.times), traits.census.lots

    def turns_at(times: Ints) -> Ints:
        return instants.searchsorted(times) if lots == 1 else times

    laps = np.diff(turns_at(first.times))[np.diff(first.keys) == 0]
    has_laps = traits.holds("laps", len(balanced) - 2.5 / lots) and len(laps)
    reach = np.median(laps) / 2 if has_laps and np.median(laps) > 2 else np.inf
    first, second = first.take(~balanced[first.keys]), second.take(~balanced[second.keys])
    keys, times = np.append(first.keys, second.keys), np.append(first.times, second.times)
    order = np.lexsort((times, keys))
    rows, keys, is_first = (
        np.append(first.rows, second.rows)[order],
        keys[order],
        order < len(first),
    )

    # A second event with no first before it, then a first with no second after it: a swap.
    swaps, turns = _find(keys, is_first, "^S", "SF", "F$"), turns_at(times[order])
    swaps = swaps[turns[swaps + 1] - turns[swaps] < reach]
    into.add(rows[swaps + 1], rows[swaps])
    rest = np.delete(np.arange(len(rows)), [swaps, swaps + 1])
    rows, keys, is_first, turns = rows[rest], keys[rest], is_first[rest], turns[rest]
    is_prompt = ~is_first & np.isin(rows, prompt) & np.roll(is_first, 1)
    is_prompt &= np.diff(keys, prepend=-1) == 0
    plain = np.union1d(_find(keys, is_first, "^S", "FS", "FS$"), np.flatnonzero(is_prompt) - 1)
    into.add(rows[plain], rows[plain + 1])

    left = np.ones(len(rows), bool)
    left[plain] = left[plain + 1] = False
    opens, closes = np.diff(keys, prepend=-1) != 0, np.diff(keys, append=-1) != 0
    inner = left & ~np.where(is_first, closes, opens)  # the others' partners were not traced
    runs = np.cumsum(opens | ~np.roll(is_first, 1))  # some first events, and the second after them
    unserved = np.isin(runs, runs[is_prompt])
    into.contest(rows[inner & is_first & ~unserved], rows[inner & ~is_first])
    if (inner & ~unserved).any():
        into.remark(_UNDECIDED)
    spare = np.flatnonzero(left & is_first)
    repeats = np.flatnonzero(inner & ~is_first & ~np.roll(is_first, 1))
    repeats = repeats[repeats < spare.max(initial=0)]
    nexts = spare[spare.searchsorted(repeats)]
    is_near = (keys[nexts] == keys[repeats]) & (turns[nexts] - turns[repeats] < reach)
    into.doubtful.append(rows[repeats[is_near]])


def _prompt(first: Side, second: Side) -> Ints:
    """Return the second events that follow several first ones, and plainly answer the last.

    Such a one is as quick as most are, and any earlier first event would make it far slower.
    """
    keys, times = np.append(first.keys, second.keys), np.append(first.times, second.times)
    order = np.lexsort((times, keys))
    keys, times, is_first = keys[order], times[order], order < len(first)
    answered = _find(keys, is_first, "^SF", "FS", "FS$")
    if len(answered) < guess.RHYTHM_PROBES // 4:
        return answered[:0]
    usual_ns = guess.RHYTHM_MARGIN * np.quantile(times[answered + 1] - times[answered], 0.9)
    lasts = _find(keys, is_first, "F", "FS", "F$")
    is_quick = times[lasts + 1] - times[lasts] <= usual_ns
    is_alone = times[lasts + 1] - times[lasts - 1] > guess.RHYTHM_MARGIN * usual_ns
    prompt: Ints = second.rows[order[lasts[is_quick & is_alone] + 1] - len(first)]
    return prompt


def _find(keys: Ints, is_first: Mask, before: str, pattern: str, after: str) -> Ints:
    """Return where two events of one key spell `pattern`, between the neighbours allowed.

    F is a first event, S a second, and ^ and $ the two ends of a key's events.
    """
    letters = np.where(is_first, "F", "S")
    previous = np.where(np.diff(keys, prepend=-1) == 0, np.roll(letters, 1), "^")
    following = np.where(np.diff(keys, append=-1) == 0, np.roll(letters, -1), "$")
    found = (letters == pattern[0]) & (following == pattern[1])
    found &= np.isin(previous, list(before)) & np.isin(np.roll(following, -1), list(after))
    return np.flatnonzero(found)
