"""A clock's map as the page shows it: its summary, and a bounded number of points to draw."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from unwarp.clock.map import ClockMap, Cut
from unwarp.clock.overview import EvidenceRow, Stretch
from unwarp.clock.summary import facts_in_words, figures
from unwarp.clock.widths import Widths
from unwarp.model import Floats, Trace
from unwarp.time import format_duration, format_seconds

Item = TypeVar("Item")

_MOST_CUTS = 100


@dataclass(frozen=True)
class Clock:
    """One clock against another. A long recording's map comes in `parts`, one after another."""

    name: str
    against: str
    maps: Iterable[ClockMap]
    parts: int = 1
    notes: Sequence[str] = ()
    widths: Widths | None = None  # of the events that it placed


def recorded_clocks(traces: Sequence[Trace]) -> list[Clock]:
    """Return the counters of the CPUs and devices in the traces that the recorder wrote."""
    return [
        Clock(name, "the recorder's reference", maps, count)
        for trace in traces
        for stream, maps, count in trace.clock_maps()
        for name in [f"{trace.name}/{stream.name}" if len(traces) > 1 else stream.name]
    ]


def width_figure(clocks: Sequence[Clock]) -> list[tuple[str, str]]:
    """Return how wide the bounds of the worst clock are, for the top of the page."""
    widths_ns = [figures(one, c.widths)["median_width_ns"] for c in clocks for one in c.maps]
    if None in widths_ns:
        return [("open", "bounds, on one side or both")]
    label = "median bound" + " within the evidence" * (not all(each.widths for each in clocks))
    label += ", of the worst clock" * (len(clocks) > 1)
    return [(format_duration(max(widths_ns)), label)] if clocks else []


def _spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    """An odd stride shows both directions of messages that alternate."""
    return items[:: -(-len(items) // most) | 1]


def _numbers(values: Floats) -> list[float | None]:
    """An open side becomes None."""
    return [value if np.isfinite(value) else None for value in values.round(4).tolist()]


def _thinned(stretches: Sequence[Stretch], points: int) -> list[Stretch]:
    """Join the stretches of a map that is cut very often, keeping the widest bounds."""
    if len(stretches) <= points // 2:
        return list(stretches)
    whole = Stretch(*map(np.concatenate, zip(*stretches, strict=True)))
    starts = np.linspace(0, len(whole.time_ns), points, endpoint=False).astype(np.int64)
    below, above = whole.below_ns, whole.above_ns
    sides = np.minimum.reduceat(below, starts), np.maximum.reduceat(above, starts)
    return [Stretch(whole.time_ns[starts], whole.offset_ns[starts], whole.rate_ppm[starts], *sides)]


def clock_chart(clock: Clock, points: int) -> tuple[list[tuple[str, str]], dict[str, Any]]:
    """Return the labelled lines of the summary, and what the script draws."""
    stretches: list[Stretch] = []
    rows: list[EvidenceRow] = []
    cuts: list[Cut] = []
    facts: list[tuple[str, str]] = []
    share = max(points // clock.parts, 2)
    for clock_map in clock.maps:
        facts = facts or facts_in_words(clock_map, clock.widths)
        so_far_ns = stretches[-1].offset_ns[-1] if stretches else 0
        parts = clock_map.overview(share)
        stretches += [part._replace(offset_ns=part.offset_ns + so_far_ns) for part in parts]
        for used in (True, False):
            rows += _spread([row for row in clock_map.evidence if row.used == used], share)
        cuts += clock_map.cuts
    if clock.parts > 1:
        facts.append(
            ("note", f"These figures are of the first of the chart's {clock.parts} parts.")
        )
    if len(cuts) > _MOST_CUTS:
        facts.append(("note", f"The chart marks a sample of the {len(cuts):,} cuts."))
    origin_ns = min(int(part.time_ns.min()) for part in stretches)
    chart = {
        "originNs": str(origin_ns),
        "origin": format_seconds(origin_ns),
        "stretches": [
            {
                "time": (part.time_ns - origin_ns).tolist(),
                "offset": _numbers(part.offset_ns),
                "rate": _numbers(part.rate_ppm),
                "below": _numbers(part.below_ns),
                "above": _numbers(part.above_ns),
            }
            for part in _thinned(stretches, points)
        ],
        **{
            name: [
                [row.time_ns - origin_ns, row.before_ns, row.after_ns]
                for row in _spread([row for row in rows if row.used == used], points)
            ]
            for name, used in (("used", True), ("rejected", False))
        },
        "cuts": [
            [cut.begin_ns - origin_ns, cut.end_ns - origin_ns, _cut_label(cut)]
            for cut in _spread(cuts, _MOST_CUTS)
        ],
    }
    return [*facts, *(("note", note) for note in clock.notes)], chart


def _cut_label(cut: Cut) -> str:
    return f"{cut.kind} of {format_duration(cut.jump_ns)}"
