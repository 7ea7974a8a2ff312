"""What a merge did, as values, as JSON and as text."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent
from typing import Any

from unwarp.checks.diagnose import Report
from unwarp.clock.map import ClockMap
from unwarp.clock.summary import describe, figures, notes
from unwarp.clock.widths import Widths
from unwarp.report.json import report_json
from unwarp.report.text import counted, tally, with_findings
from unwarp.rules.ordering import Ordering
from unwarp.time import format_duration

#: With more clocks than this, narrowing the latencies is left to `order`.
MANY = 8
_FIT_A_SCREEN = 4  # with more clocks, the text has one entry for all
_WIDEST = 3


@dataclass(frozen=True)
class MergedClock:
    """A host's or a device's clock. The reference has no map, and its path is empty."""

    name: str
    traces: tuple[str, ...]  # their folders in the output
    path: tuple[str, ...]  # the clocks from its parent to the reference
    map: ClockMap | None  # onto its parent
    placed_events: int
    extrapolated_events: int  # those before or after its evidence
    reordered_events: int  # those that came after a later one, and were sorted
    notes: tuple[str, ...]
    widths: Widths | None = None  # of the placed events' bounds on the reference
    other_links: int = 0  # besides those of the maps, which close loops through it
    is_related: bool = True  # False: nothing leads to the reference, so its path ends elsewhere


@dataclass(frozen=True)
class RuleOutcome:
    """One `<` of a rule. `before` takes hosts as stamped, and devices at their nominal rate."""

    is_evidence: bool  # it was given as --match
    before: Ordering
    after: Ordering


@dataclass(frozen=True)
class MergeResult(Report):
    """The counts are the output's. The findings are those of the inputs, the maps and the rules."""

    output: Path
    clocks: Sequence[MergedClock]  # the reference first
    rules: Sequence[RuleOutcome]

    @property
    def maps(self) -> Mapping[str, ClockMap]:
        """Each placed clock's map, by its name."""
        return {clock.name: clock.map for clock in self.clocks if clock.map}


def result_json(result: MergeResult) -> dict[str, Any]:
    clocks = [
        {key: value for key, value in vars(each).items() if key != "widths"}
        | {"map": each.map and figures(each.map, each.widths)}
        for each in result.clocks
    ]
    rules = [
        {"is_evidence": each.is_evidence, **each.after.as_json()}
        | {"backwards_before": each.before.backwards}
        for each in result.rules
    ]
    return report_json(result) | {"output": str(result.output), "clocks": clocks, "rules": rules}


def _clock_text(clock: MergedClock) -> str:
    title, lines = f"{clock.name}: the reference clock", []
    if not clock.is_related:
        title = f"{clock.name}: not related to the reference, so it keeps its times"
    if clock.map:
        through = f" through {', '.join(clock.path[:-1])}" * (len(clock.path) > 1)
        title = f"{clock.name}: {counted(clock.placed_events, 'event')} placed on {clock.path[-1]}"
        title, lines = title + through, [describe(clock.map, clock.widths)]
        if clock.other_links:
            more = counted(clock.other_links, "more link")
            lines.append(f"loops:    {more}; they narrow its bounds and correct its times")
        if clock.extrapolated_events:
            outside = counted(clock.extrapolated_events, "event")
            lines.append(f"outside:  {outside} before or after the evidence, where bounds widen")
        if clock.reordered_events:
            lines.append(f"sorted:   {counted(clock.reordered_events, 'event')} out of order")
    lines += [f"note:     {note}" for note in clock.notes]
    return "\n".join([title, *(indent(line, "  ") for line in lines)])


def _width(clock: MergedClock) -> float:
    median_ns = clock.widths.median_width_ns if clock.widths else 0
    return math.inf if median_ns is None else median_ns


def _shown(clock: MergedClock) -> str:
    return "open" if math.isinf(_width(clock)) else format_duration(int(_width(clock)))


def _clocks_text(clocks: Sequence[MergedClock]) -> str:
    """Return one entry for many clocks."""
    placed = sorted((clock for clock in clocks[1:] if clock.is_related), key=_width)
    apart = f"{counted(len(clocks) - 1 - len(placed), 'clock')}: not related to {clocks[0].name}"
    if not placed:
        return apart
    maps = [clock.map for clock in placed if clock.map]
    links = len(maps) + sum(clock.other_links for clock in (clocks[0], *placed)) // 2
    widest = ", ".join(f"{clock.name} {_shown(clock)}" for clock in placed[: -_WIDEST - 1 : -1])
    remarks = Counter(note for clock in placed for note in clock.notes)
    remarks.update(note for clock in placed if clock.map for note in notes(clock.map, clock.widths))
    lines = [
        f"{len(placed):,} clocks: {counted(sum(c.placed_events for c in placed), 'event')} placed "
        f"on {clocks[0].name}, by {links:,} links; --verbose has each clock",
        f"bounds:   {_shown(placed[len(placed) // 2])} for the median clock; the widest: {widest}",
        f"cuts:     {sum(len(each.cuts) for each in maps) or 'none'}",
    ]
    for label, texts in (
        ("limits:", Counter(str(each.limits) for each in maps)),
        ("note:", remarks),
    ):
        for text, count in texts.most_common(_WIDEST):
            lines.append(f"{label:<10}{text} ({counted(count, 'clock')})")
        lines += [f"{label:<10}and {len(texts) - _WIDEST:,} more"] * (len(texts) > _WIDEST)
    return "\n  ".join(lines) + f"\n\n{apart}" * (len(placed) < len(clocks) - 1)


def _rule_text(outcome: RuleOutcome) -> str:
    before, after = outcome.before.backwards, outcome.after.backwards
    title = f"{'match' if outcome.is_evidence else 'rule'} {outcome.after.rule}"
    lines = [f"backwards: {before:,} before, {after:,} now", *outcome.after.lines()]
    if outcome.is_evidence:
        lines += [f"As evidence: {text}" for text in outcome.before.remarks if text not in lines]
    return "\n  ".join([title, *lines])


def result_text(result: MergeResult, verbose: bool = False) -> str:
    summary = f"Wrote {counted(result.events, 'event')}"
    if result.first_ns is not None and result.last_ns is not None:
        summary += f" over {format_duration(result.last_ns - result.first_ns)}"
    verdict = "No fault was found" if result.ok else "Do not rely on it before reading the findings"
    summary += f" to {result.output}.\n{verdict}{tally(result)}."
    if math.isinf(_width(widest := max(result.clocks, key=_width))):
        summary += f" The bounds of {widest.name} have an open side."
    elif _width(widest):
        summary += f" The widest bounds are those of {widest.name}: {_shown(widest)} at the median."
    clocks, is_long = result.clocks, len(result.clocks) > _FIT_A_SCREEN and not verbose
    parts = (
        [_clock_text(clocks[0]), _clocks_text(clocks)] if is_long else [*map(_clock_text, clocks)]
    )
    parts += [*map(_rule_text, result.rules)]
    return with_findings([summary, *parts], result.findings, verbose)
