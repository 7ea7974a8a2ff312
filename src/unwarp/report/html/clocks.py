"""A clock's map as the page shows it: its summary, and a bounded number of points to draw."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from unwarp.clock.differences import Hop
from unwarp.clock.map import ClockMap, Cut
from unwarp.clock.overview import EvidenceRow, Stretch
from unwarp.clock.summary import facts_in_words, figures
from unwarp.clock.widths import Widths
from unwarp.model import Floats, Stream, Trace
from unwarp.report.html.cuts import Doubts, zones
from unwarp.rules.occurrences import OCCURRENCE
from unwarp.rules.stamps import Folders
from unwarp.time import format_duration
from unwarp.values import frozen

Item = TypeVar("Item")

_MOST_CUTS = 100


@frozen
class Clock:
    """One clock against another. A long recording's map comes in `parts`, one after another."""

    name: str
    against: str
    maps: Iterable[ClockMap]
    parts: int = 1
    notes: Sequence[str] = ()
    widths: Widths | None = None  # of the events that it placed
    streams: Sequence[Stream] = ()  # whose times rest on it
    onto: Callable[[int], int] = int  # carries a time of `against` to the page's timeline
    facts: Sequence[tuple[str, str]] = ()  # further lines, each with its label


class Card(NamedTuple):
    """A clock's part of the page."""

    clock: Clock
    facts: list[tuple[str, str]]
    chart: dict[str, Any]  # what the script draws
    cuts: list[tuple[Cut, Cut, int]]  # some, each also on the timeline, and its events in doubt
    doubts: Doubts
    places: set[tuple[str, int | None]]  # the file and the time of its findings' places


def onto_reference(route: Sequence[Hop], time_ns: int) -> int:
    """Carry a time that the first map of a route gave along the rest."""
    time_ns += route[0].after_ns
    for hop in route[1:]:
        time_ns = int(hop.clock_map.apply([time_ns + hop.before_ns]).time_ns[0]) + hop.after_ns
    return time_ns


def _merged_clocks(traces: Sequence[Trace]) -> list[Clock]:
    """Return the clocks whose maps lie in a merged folder."""
    folders, routes, placed = Folders(), {}, defaultdict(list)
    for stream in (stream for trace in traces for stream in trace.streams):
        if source := folders.source(stream, np.zeros(0, OCCURRENCE)):
            for at, hop in enumerate(source.route):
                routes[source.folder, hop.name] = source.route[at:]
                placed[source.folder, hop.name].append(stream)
    return [
        Clock(
            hop.name,
            rest[0].name if rest else "the reference",
            [hop.clock_map],
            streams=placed[key],
            onto=partial(onto_reference, [hop, *rest]),
        )
        for key, (hop, *rest) in routes.items()
    ]


def clocks_of(traces: Sequence[Trace]) -> list[Clock]:
    """Return the clocks that a merge placed, and the counters that the recorder mapped."""
    return _merged_clocks(traces) + [
        Clock(name, "the recorder's reference", maps, count, streams=[stream])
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


def clock_card(clock: Clock, points: int) -> Card:
    """Read a clock's maps, and if they have cuts, its streams."""
    places: set[tuple[str, int | None]] = set()
    stretches: list[Stretch] = []
    rows: list[EvidenceRow] = []
    cuts: list[Cut] = []
    widened: list[Cut] = []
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
        widened += zones(clock_map)
        places |= {(p.file, p.time_ns) for each in clock_map.findings for p in each.places}
    if clock.parts > 1:
        facts.append(
            ("note", f"These figures are of the first of the chart's {clock.parts} parts.")
        )
    if len(cuts) > _MOST_CUTS:
        facts.append(("note", f"The chart marks a sample of the {len(cuts):,} cuts."))
    origin_ns = min(int(part.time_ns.min()) for part in stretches)
    chart = {
        "origin": str(origin_ns),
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
            [cut.begin_ns - origin_ns, cut.end_ns - origin_ns, cut_label(cut)]
            for cut in _spread(cuts, _MOST_CUTS)
        ],
    }
    moved = {
        zone._replace(begin_ns=clock.onto(zone.begin_ns), end_ns=clock.onto(zone.end_ns)): cut
        for cut, zone in zip(cuts, widened, strict=True)
    }
    doubts = Doubts(list(moved), clock.streams)
    listed = [(moved[c], c, n) for c, n in zip(doubts.cuts, doubts.counts.tolist(), strict=True)]
    facts = [*clock.facts, *facts, *(("note", note) for note in clock.notes)]
    return Card(clock, facts, chart, list(_spread(listed, _MOST_CUTS)), doubts, places)


def cut_label(cut: Cut) -> str:
    return cut.kind + f" of {format_duration(cut.jump_ns)}" * bool(cut.jump_ns)
