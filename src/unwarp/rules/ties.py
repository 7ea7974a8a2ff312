"""Orders that a format knows of its own events, as that a call starts before its server's span.

A stream offers them by being `Tied`. `check` tests the certain ones, `merge` takes all as evidence
where it is given none, and a tie's name may stand wherever a rule does.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.model import Ints, Request, Stream
from unwarp.rules.clocks import Clocks
from unwarp.rules.collectives import pair_collectives
from unwarp.rules.occurrences import Keys, Occurrences, located
from unwarp.rules.pairing import Pairing, Side
from unwarp.rules.routes import spans
from unwarp.rules.rule import FORM, NOT_A_RULE, Rule
from unwarp.values import frozen

_REPEATED = "Several events claim to be the first of one pair, so none of them was taken."


@frozen(kw_only=True)
class Tie(Rule):
    """`events` has words for its two ends, and `keys` names the numbers that the two share."""

    #: False if it only usually holds. It may then guide an estimate, but is never in a bound.
    is_certain: bool = True
    #: A key may have many first events, and each of its second ones follows them all.
    is_collective: bool = False
    in_hex: bool = False  # how its keys are shown

    def links(self) -> list[Rule]:
        return [self]


class Ends(NamedTuple):
    positions: Ints  # among the events of the stream as it is read; they never fall
    keys: Keys  # equal in every file that holds an end of the same pair


class Tied(Stream):
    """A stream that knows which of its events must precede or follow others."""

    has_ties = True
    ties: Sequence[Tie]
    named_ties: Sequence[Tie] = ()  # those that count only where the user names them
    remarks: Sequence[str] = ()  # on the events that its first tie passes over
    #: Its fields count alike in unrelated files, so that equal values are no lead.
    has_local_fields = False
    party: int | None = None  # its rank, which no other stream has in the same collective
    #: Its format knows its clock to be off, so `fix` fits it even if no pair is reversed.
    is_astray = False
    #: Its clock often has no evidence, so `merge` leaves it with open bounds, and goes on.
    may_stand_apart = False
    #: Where either of two clocks may be the wrong one, `fix` would sooner move one without this.
    keeps_time = False

    @abstractmethod
    def ends(self, tie: Tie) -> tuple[Ends, Ends]:
        """Return its events that come first in one of its `ties`, and those that come second."""


def is_usual(rule: Rule) -> bool:
    return isinstance(rule, Tie) and not rule.is_certain


def ties_in(streams: Iterable[Stream]) -> list[Tie]:
    return list(dict.fromkeys(t for s in streams if isinstance(s, Tied) for t in s.ties))


def resolved(rule: Rule, streams: Iterable[Stream]) -> Rule:
    """Return the tie that a bare name stands for. Any other rule stays as it is."""
    if not rule.name or isinstance(rule, Tie):
        return rule
    known = {t.name: t for s in streams if isinstance(s, Tied) for t in (*s.ties, *s.named_ties)}
    if rule.name.lower() not in known:
        offer = f" These files also know: {', '.join(known)}." * bool(known)
        raise UnwarpError(f"rule '{rule}'", NOT_A_RULE, FORM + offer)
    return known[rule.name.lower()]


def ends_in(clocks: Clocks, ties: Sequence[Tie]) -> Iterator[tuple[Tie, int, Occurrences]]:
    """Yield a tie, 0 for its first events or 1 for its second, and some of those in file order."""
    for number, stream in enumerate(clocks.streams):
        if not isinstance(stream, Tied):
            continue
        own = [tie for tie in ties if tie in stream.ties or tie in stream.named_ties]
        sides = [(t, *side) for t in own for side in enumerate(stream.ends(t)) if len(side[1].keys)]
        done = 0
        for batch in stream.batches(Request(fields=False)) if sides else ():
            for tie, side, (positions, keys) in sides:
                here = slice(*positions.searchsorted([done, done + len(batch)]))
                if len(rows := positions[here] - done):
                    events = located(clocks, number, done, batch, rows)
                    yield tie, side, Occurrences(events, keys[here])
            done += len(batch)


def remarks_on(tie: Tie, streams: Iterable[Stream]) -> list[str]:
    tied = (each for each in streams if isinstance(each, Tied) and tie in each.ties[:1])
    return list(dict.fromkeys(remark for stream in tied for remark in stream.remarks))


def pair_ends(tie: Tie, first: Side, second: Side, clocks: Clocks, into: Pairing) -> None:
    """Pair each second event with the first one of its key, or with those of a collective."""
    if tie.is_collective:
        parties = (each.party if isinstance(each, Tied) else None for each in clocks.streams)
        ranks = np.array([-1 if each is None else each for each in parties])
        pair_collectives(first, second, clocks, ranks, tie.is_certain, into)
        return
    first = first.take(np.argsort(first.keys, kind="stable"))
    starts = first.keys.searchsorted(second.keys)
    counts = first.keys.searchsorted(second.keys, "right") - starts
    if (is_open := counts > 1).any():
        into.contest(first.rows[np.isin(first.keys, second.keys[is_open])], second.rows[is_open])
        into.remark(_REPEATED)
        counts[is_open] = 0
    into.add(first.rows[spans(starts, counts)], second.rows.repeat(counts))
