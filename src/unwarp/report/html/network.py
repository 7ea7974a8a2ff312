"""Many clocks as a drawing: the reference in the middle, and each other a ring past its parent."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unwarp.clock.map import ClockMap
from unwarp.clock.summary import figures
from unwarp.time import format_duration

_MOST_EDGES = 2000
_SPARSE = 2  # bounds that are so many round trips wide have grown between the rows of evidence


@dataclass(frozen=True)
class Edge:
    """A fitted link. It places its child, or else closes a loop."""

    child: str
    parent: str
    clock_map: ClockMap
    places: bool

    @cached_property
    def _figures(self) -> dict[str, int | None]:
        return figures(self.clock_map)

    @property
    def width_ns(self) -> int | None:
        return self._figures["median_width_ns"]

    @property
    def rows(self) -> int:
        return sum(self.clock_map.rows.values())

    @cached_property
    def round_trip_ns(self) -> int | None:
        """The quickest way there plus the quickest back, in the map's sample of its evidence."""
        rows = [row for row in self.clock_map.evidence if row.used and row.kind != "pair"]
        there = [-row.before_ns for row in rows if row.before_ns is not None]
        back = [row.after_ns for row in rows if row.after_ns is not None]
        return max(min(there) + min(back), 0) if there and back else None

    @property
    def advice(self) -> str:
        """What evidence would narrow its bounds."""
        limits, trip_ns = self.clock_map.limits, self.round_trip_ns
        if set(self.clock_map.rows) == {"pair"}:
            return "Bare pairs prove nothing. Read the reference before and after each reading."
        if trip_ns is None:
            late = any(row.after_ns is not None for row in self.clock_map.evidence)
            sender, receiver = (self.parent, self.child)[:: 1 if late else -1]
            return (
                f"Its evidence goes one way. Messages from {sender} to {receiver} would bound the "
                "other side, as would a known --max-latency."
            )
        if self.width_ns is None or self.width_ns > _SPARSE * trip_ns:
            span_ns = (self._figures["last_ns"] or 0) - (self._figures["first_ns"] or 0)
            is_steered = limits.max_rate_change_ppb_s is None and not limits.no_daemon
            return (
                f"Its bounds grow between the rows of evidence, which come "
                f"{format_duration(span_ns // max(self.rows - 1, 1))} apart on average. Exchanges "
                f"that come more often would narrow them towards the round trip, "
                f"{format_duration(trip_ns)}."
                + " So would --no-daemon, if no time daemon ran."
                * is_steered
            )
        return (
            f"Its round trip of {format_duration(trip_ns)} sets its bounds, so more rows would not "
            "help. Quicker exchanges would, such as with stamps taken nearer the wire, or a known "
            "--min-latency."
        )


class Network(NamedTuple):
    spots: dict[str, tuple[float, float]]  # of each clock, from -1 to 1; the reference is first
    edges: list[Edge]  # the widest first
    weakest: Edge  # of those that place a clock
    links: int

    def box(self, x_scale: int, y_scale: int, x_margin: int, y_margin: int) -> str:
        """Return the part of the plane that the clocks take, as an SVG's `viewBox`."""
        spots, margins = np.array([*self.spots.values()]) * (x_scale, y_scale), (x_margin, y_margin)
        corner, size = spots.min(axis=0) - margins, np.ptp(spots, axis=0) + 2 * np.array(margins)
        spare = np.maximum((2 * x_scale, 0) - size, 0)
        return " ".join(f"{each:.0f}" for each in (*(corner - spare / 2), *(size + spare)))


def network_of(edges: Sequence[Edge]) -> Network | None:
    """Return None for fewer than three clocks."""
    children = defaultdict(list)
    for edge in (each for each in edges if each.places):
        children[edge.parent].append(edge.child)
    placed = {child for own in children.values() for child in own}
    if len(placed) < 2:
        return None
    (reference,) = set(children) - placed
    order, depths, stack = [], {reference: 0}, [reference]
    while stack:
        order.append(name := stack.pop())
        depths |= dict.fromkeys(children[name], depths[name] + 1)
        stack += children[name][::-1]
    leaves = [name for name in order if not children[name]]
    turns = {name: at / len(leaves) for at, name in enumerate(leaves)}
    for name in reversed(order):
        turns.setdefault(name, float(np.mean([turns[each] for each in children[name]] or 0)))
    deepest, spots = max(depths.values()), {}
    for name in order:
        # A lone chain, or two, would lie on one line with the links that close their loops.
        angle = 2 * math.pi * (turns[name] + (len(leaves) < 3) * depths[name] / (4 * deepest))
        angle *= 2 / 3 if len(leaves) == 2 else 1
        radius = depths[name] / deepest
        spots[name] = radius * math.cos(angle), radius * math.sin(angle)
    shown = sorted(edges, key=lambda each: not each.places)[: max(_MOST_EDGES, len(placed))]
    shown.sort(key=lambda each: -(math.inf if each.width_ns is None else each.width_ns))
    return Network(spots, shown, next(each for each in shown if each.places), len(edges))
