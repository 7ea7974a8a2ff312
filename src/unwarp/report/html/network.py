"""Many clocks as a drawing of their links, and what would narrow the weakest."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unwarp.clock.map import ClockMap
from unwarp.clock.summary import figures
from unwarp.time import format_duration
from unwarp.values import frozen

#: Where each clock is drawn, from -1 to 1. The reference comes first.
Spots = dict[str, tuple[float, float]]

ROOMY = 12  # so many clocks have room for their names and their round trips
_MOST_EDGES = 2000
_SPARSE = 2  # bounds that are so many round trips wide have grown between the rows of evidence


@frozen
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
    def _delays_ns(self) -> tuple[list[int], list[int]]:
        """To the child, and from it. Bare pairs and orders that are only usual bound nothing."""
        rows = [r for r in self.clock_map.evidence if r.used and r.kind not in ("pair", "usual")]
        there = [-row.before_ns for row in rows if row.before_ns is not None]
        return there, [row.after_ns for row in rows if row.after_ns is not None]

    @property
    def round_trip_ns(self) -> int | None:
        """The quickest way there plus the quickest back, in the map's sample of its evidence."""
        there, back = self._delays_ns
        return max(min(there) + min(back), 0) if there and back else None

    @property
    def advice(self) -> str:
        """What evidence would narrow its bounds."""
        limits, trip_ns = self.clock_map.limits, self.round_trip_ns
        if not any(self._delays_ns):
            return (
                "Its evidence gives an estimate and no bound. Messages in both directions would, "
                "as would readings of one clock between two of the other."
            )
        if trip_ns is None:
            late = self._delays_ns[1]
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
    spots: Spots
    edges: list[Edge]  # the widest first
    weakest: Edge  # of those that place a clock
    links: int

    @property
    def is_roomy(self) -> bool:
        return len(self.spots) <= ROOMY

    def box(self, x_scale: int, y_scale: int, x_margin: int, y_margin: int) -> str:
        """Return the part of the plane that the clocks take, as an SVG's `viewBox`."""
        spots, margins = np.array([*self.spots.values()]) * (x_scale, y_scale), (x_margin, y_margin)
        corner, size = spots.min(axis=0) - margins, np.ptp(spots, axis=0) + 2 * np.array(margins)
        spare = np.maximum((2 * x_scale, 0) - size, 0)
        return " ".join(f"{each:.0f}" for each in (*(corner - spare / 2), *(size + spare)))


def _around(order: list[str], children: Mapping[str, Sequence[str]]) -> Spots:
    """On one circle, no link passes through a clock. The last branch leaves the other way round."""
    reference, branches = order[0], children[order[0]]
    turn = order.index(branches[-1]) if len(branches) > 1 else len(order)
    names = [reference, *order[1:turn], *order[turn:][::-1]]
    angles = (2 * math.pi * at / len(names) for at in range(len(names)))
    return {name: (math.sin(own), -math.cos(own)) for name, own in zip(names, angles, strict=True)}


def _in_rings(
    order: list[str], children: Mapping[str, Sequence[str]], depths: Mapping[str, int]
) -> Spots:
    """The reference is in the middle, and each other clock a ring past its parent."""
    leaves = [name for name in order if not children[name]]
    angles = {name: 2 * math.pi * at / len(leaves) for at, name in enumerate(leaves)}
    for name in reversed(order):
        angles.setdefault(name, float(np.mean([angles[each] for each in children[name]] or 0)))
    deepest = max(depths.values())
    radii = {name: math.sqrt(depths[name] / deepest) for name in order}
    return {n: (r * math.cos(angles[n]), r * math.sin(angles[n])) for n, r in radii.items()}


def network_of(edges: Sequence[Edge]) -> Network | None:
    """Return None for fewer than three clocks."""
    names = {name for edge in edges for name in (edge.child, edge.parent)}
    folders = {name[: name.rfind("/") + 1] for name in names}
    start = len(folders.pop()) if len(folders) == 1 else 0  # one file holds them all
    edges = [replace(each, child=each.child[start:], parent=each.parent[start:]) for each in edges]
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
    spots = _around(order, children) if len(order) <= ROOMY else _in_rings(order, children, depths)
    shown = sorted(edges, key=lambda each: not each.places)[: max(_MOST_EDGES, len(placed))]
    carried = dict.fromkeys(order, 1)  # of two open links, that which carries more clocks is worse
    for name in reversed(order):
        carried[name] += sum(carried[child] for child in children[name])
    shown.sort(key=lambda e: (-(math.inf if e.width_ns is None else e.width_ns), -carried[e.child]))
    return Network(spots, shown, next(each for each in shown if each.places), len(edges))
