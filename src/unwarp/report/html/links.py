"""The pairs of each `<` of a rule: arrows between embedded events, and a list of the slowest."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.model import Records, Trace
from unwarp.report.html.events import Events
from unwarp.report.html.packing import Packed, small, wide
from unwarp.rules import Joined, Rule, join
from unwarp.rules.matching import offered_by
from unwarp.rules.ordering import Latency, Ordering, verdicts_within
from unwarp.rules.rule import TCP
from unwarp.rules.spool import copied
from unwarp.rules.ties import Tie

MOST_PAIRS = 300_000
SLOWEST = 10


class Example(NamedTuple):
    key: str
    latency: Latency
    ends: Records  # the two occurrences


@dataclass
class Link:
    """One `<` of a rule, or the two ends of a longer rule. Its last stage is that of `pairs`."""

    stages: dict[str, Ordering]
    pairs: Joined | None = None  # among the page's streams
    is_evidence: bool = False
    is_whole: bool = False  # it spans several `<`, and gets no arrows of its own
    listed: int = field(default=SLOWEST, kw_only=True)

    @property
    def last(self) -> Ordering:
        return list(self.stages.values())[-1]

    @cached_property
    def examples(self) -> tuple[list[Example], Example | None]:
        """The slowest pairs, and the median one. Those on unrelated clocks have no latency."""
        last, slowest, typical, done = self.last, list[Example](), None, 0
        if not (self.pairs and last.pairs):
            return [], None
        median_ns = None if last.unrelated else last.latency(0.5).estimate_ns
        for part in self.pairs:
            own = slice(done, done := done + len(part))
            columns = [
                copied(each[own]) for each in (last.latencies_ns, last.least_ns, last.most_ns)
            ]
            rows = np.flatnonzero(part.related())
            slow = rows[np.argsort(-columns[0][rows], kind="stable")[: self.listed]].tolist()
            usual = np.flatnonzero(columns[0] == median_ns).tolist()
            found = [
                Example(
                    part.describe(row),
                    Latency.of(True, *(each[row] for each in columns)),
                    np.array([part.first[row], part.second[row]]),
                )
                for row in slow + usual[len(usual) // 2 :][:1]
            ]
            typical = typical or (found[-1] if usual else None)
            slowest += found[: len(slow)]
        slowest.sort(key=lambda each: -(each.latency.estimate_ns or 0))
        return slowest[: self.listed], typical


def links_of(
    traces: Sequence[Trace],
    rules: Iterable[str | Rule],
    stage: str,
    with_ties: bool = False,
    known: Iterable[Ordering] = (),
) -> list[Link]:
    """Return a link for each `<` of each rule, and then one for the ends of each longer rule.

    `known` holds the answers that `order` has given already.
    """
    answers = {each.rule: each for each in known}
    parsed = [rule if isinstance(rule, Rule) else Rule.parse(rule) for rule in rules]
    offered = offered_by([stream for trace in traces for stream in trace.streams])
    parsed += [r for r in offered if with_ties and isinstance(r, Tie) and r.is_certain]
    if TCP not in offered:  # a capture that was converted has lost it
        parsed = [rule for rule in parsed if rule != TCP]
    parsed = [r for r in parsed if not r.name or r.name.lower() in {each.name for each in offered}]
    wholes = [Rule(r.events[:: len(r.events) - 1], r.keys) for r in parsed if len(r.events) > 2]
    wholes = [rule for rule in wholes if not any(rule in each.links() for each in parsed)]
    with suppress(UnwarpError):  # the command itself has said why
        return [
            Link(
                {stage: answers.get(str(each.rule)) or Ordering.of(each)},
                each,
                is_whole=each.rule in wholes,
            )
            for each in dict.fromkeys(join(traces, [*parsed, *wholes]) if parsed else ())
        ]
    return []


def arrows(links: Sequence[Link], events: Events) -> tuple[dict[str, Packed], int]:
    """Return the pairs of embedded events, with `order`'s answers, and how many found no room."""
    tables, room, left_out = [np.zeros((6, 0), np.int64)], MOST_PAIRS, 0
    for number, link in enumerate(links):
        done = 0
        for part in link.pairs if link.pairs and not link.is_whole else ():
            own = slice(done, done := done + len(part))
            least_ns, most_ns = link.last.least_ns[own], link.last.most_ns[own]
            ends = events.rows_of(part.first), events.rows_of(part.second)
            verdicts = verdicts_within(part, least_ns, most_ns)
            table = np.array([*ends, np.full(len(part), number), verdicts, least_ns, most_ns])
            table = table[:, np.minimum(*ends) >= 0]
            tables.append(table[:, :room])
            left_out += max(table.shape[1] - room, 0)
            room -= tables[-1].shape[1]
    *numbers, least_ns, most_ns = np.hstack(tables)
    columns = dict(zip(("first", "second", "link", "verdict"), map(small, numbers), strict=True))
    return columns | {"least": wide(least_ns), "most": wide(most_ns, least=least_ns)}, left_out
