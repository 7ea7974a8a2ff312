"""Solve all the hosts' clocks together, where their links form loops.

The tree of links gives each clock a first estimate. At each of many instants, every link then
says how far the errors of its two clocks may differ, and by how much they most likely do. The
former are the costs of `clock/paths.py`, and a loop of negative cost proves a contradiction. The
latter are solved by least squares, and the result is brought within the former.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from unwarp.clock.overview import quick_trip_ns
from unwarp.clock.paths import Edges, Side, Span
from unwarp.clock.segment import Placed
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.guesses import networks as guess
from unwarp.merging.nodes import Link, Node
from unwarp.merging.warps import Warp
from unwarp.model import Floats, Ints
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND, format_duration
from unwarp.values import frozen

#: Instants for each message of an edge, and the least and the most costs in all.
_DENSITY, _FEWEST_COSTS, _MOST_COSTS = 2, 2**15, 2**22
_SAMPLED_ROWS = 50_000
_WEIGHT_RANGE = 2.0**20  # of standard errors, whose squares a float must still add

CONTRADICTS = Diagnosis(
    "causality/contradicts",
    Verdict.FAULT,
    "The evidence between two clocks contradicts that of the others.",
    "Round a loop of links, no clocks within the limits let every message go forwards. The link "
    "that fits the rest worst is named, and is left out unless it was stated.",
    "Check its rule for wrong pairs, and its clocks for a step. Where several links are named, "
    "nothing tells which is wrong, so do not trust the times of the clocks that they join.",
)


@frozen
class Network:
    """What the loops add to the tree. Its members are named, so that it can travel alone."""

    numbers: Mapping[str, int]
    instants_ns: Ints
    moved_ns: Ints  # by member, where each instant of the tree's estimate belongs
    sides: tuple[Side, Side] | None  # the early and the late; None if only times are wanted

    def estimate(self, name: str, tree_ns: Ints) -> Ints:
        return Warp(self.instants_ns, self.moved_ns[self.numbers[name]]).apply(tree_ns)

    def bounds(self, name: str, own: Placed, tree_ns: Ints) -> tuple[Ints, Ints]:
        """Carry bounds from a member's clock to the reference."""
        assert self.sides
        clock, grid, (early, late) = self.numbers[name], self.instants_ns, self.sides
        nearest = np.searchsorted(grid[:-1] + np.diff(grid) // 2, tree_ns)
        earliest_ns = early.follow(clock, nearest, own.earliest_ns)
        return earliest_ns, late.follow(clock, nearest, own.latest_ns)


class Conflict(NamedTuple):
    finding: Finding
    ends: tuple[Node, Node] | None  # of the link to leave out, if one can be


def solve(nodes: Sequence[Node]) -> Network | Conflict | None:
    """Return the solution for the linked clocks, or None if the tree says all."""
    members = [nodes[0]]
    members += sorted(
        (n for n in nodes[1:] if not n.is_device and all(map(_is_plain, n.chain()))),
        key=lambda node: len(list(node.chain())),
    )
    numbers = {node: at for at, node in enumerate(members)}
    tree = [(node, node.link) for node in members if node.link]
    spares = [(n, s) for n in members for s in n.spares if s.parent in numbers and _is_plain(s)]
    spares = _alert(tree, spares)
    if not spares:
        return None
    survey = _Survey(numbers, tree + spares)
    lowest, via, unsettled = survey.sure.relaxed(np.zeros_like(survey.tree_errors))
    if unsettled.any():
        worst = int(np.argmin(np.where(unsettled, lowest.min(axis=1), 0)))
        return survey.conflict(worst, via[worst].astype(np.int64))
    return survey.network()


def _is_plain(link: Link) -> bool:
    """Whether both clocks count about a nanosecond each nanosecond, and no reading recurs."""
    epochs, hz = link.clock_map.epochs, link.clock_map.hz
    if hz != SECOND or len(epochs) > 1 or link.clock_map.limits.bits < 64:
        return False
    return all(segment.limits.slopes(hz).most < 2 for segment in epochs[0].segments)


def _alert(
    tree: list[tuple[Node, Link]], spares: list[tuple[Node, Link]]
) -> list[tuple[Node, Link]]:
    """Return the spare links that saw whatever another link of either clock saw.

    One that missed a step or a fast slew may rest on limits that the other disproves.
    """

    def seen(node: Node, link: Link) -> set[str]:
        clock_map = link.clock_map
        fastest = max(s.limits.max_rate_error_ppm for s in clock_map.epochs[0].segments)
        is_fast = fastest >= guess.FAST_PPM > node.limits.max_rate_error_ppm
        is_cut = clock_map.cuts and any(each.verdict.is_bad for each in clock_map.findings)
        return {what for what, holds in (("slew", is_fast), ("step", is_cut)) if holds}

    known: dict[Node, set[str]] = {}
    for node, link in tree + spares:
        for end in (node, link.parent):
            known.setdefault(end, set()).update(seen(node, link))
    return [(n, link) for n, link in spares if known[n] | known[link.parent] <= seen(n, link)]


class _Survey:
    """All links at common instants. The tree's come first, each after its parent's.

    An *error* is the true time of a clock's reading at an instant, less that instant.
    """

    def __init__(self, numbers: Mapping[Node, int], links: Sequence[tuple[Node, Link]]) -> None:
        self._numbers, self._links = numbers, links
        self._spans = spans = [_span(numbers[n], numbers[link.parent], link) for n, link in links]
        self._children, self._parents = ends = np.array([span[:2] for span in spans]).T.copy()
        stride = sum(len(link.clock_map.evidence) for _, link in links) // _SAMPLED_ROWS | 1
        samples = [[r for r in link.clock_map.evidence[::stride] if r.used] for _, link in links]
        self._grid = grid = self._instants([[row.time_ns for row in own] for own in samples])

        readings = [grid]
        self._likely, up, down = np.empty((3, len(grid), len(spans)))
        self._at_step = np.zeros(up.shape, bool)
        for at, (span, (_, link)) in enumerate(zip(spans, links, strict=True)):
            theirs = readings[span.parent]
            if span.child == len(readings):
                readings.append(_read_at(span, theirs))
            time_ns, earliest_ns, latest_ns = span.place(readings[span.child])
            self._likely[:, at] = time_ns - theirs
            # Paths meet a link up to this far from the instant, where its offset is another.
            give = abs(self._likely[:, at]) * (_steepest(span) - 1) + 2
            up[:, at] = np.where(latest_ns == OPEN_LATE, np.inf, latest_ns - theirs + give)
            down[:, at] = np.where(earliest_ns == OPEN_EARLY, np.inf, theirs - earliest_ns + give)
            for cut in (each for each in link.clock_map.cuts if each.jump_ns):
                first, last = sorted(cut[1:3])
                own = theirs - link.after_ns
                self._at_step[:, at] |= (first <= own) & (own <= last)
        self.edges = Edges(ends.ravel(), ends[::-1].ravel(), np.hstack([up, down]))
        self.tree_errors = np.zeros((len(grid), len(numbers)))
        self._unsure = np.zeros(self.tree_errors.shape, bool)
        for at, (child, parent, *_) in enumerate(spans[: len(numbers) - 1]):
            self.tree_errors[:, child] = self.tree_errors[:, parent] + self._likely[:, at]
            self._unsure[:, child] = self._unsure[:, parent] | self._at_step[:, at]
        self._at_step |= self._unsure[:, self._children] | self._unsure[:, self._parents]
        #: Where a step may lie, a clock may never have shown the reading that the tree gives it.
        costs = np.where(np.tile(self._at_step, 2), np.inf, self.edges.costs)
        self.sure = self.edges._replace(costs=costs)
        self._sigmas = self._standard_errors(np.array([*map(quick_trip_ns, samples)]), up, down)

    def _instants(self, samples: Sequence[Sequence[int]]) -> Ints:
        """Return times of the reference: half evenly spread, and half where the evidence is."""
        pending: list[list[Ints]] = [[] for _ in self._numbers]
        for span, own in zip(self._spans, samples, strict=True):
            pending[span.parent].append(np.array(own, np.int64) + span.after_ns)
        for span in self._spans[len(self._numbers) - 2 :: -1]:
            ends = np.array([span.segments[0].first, span.segments[-1].last]) - span.before_ns
            readings = np.concatenate([ends, *pending[span.child]])
            pending[span.parent].append(span.place(readings).time_ns)
        times = np.sort(np.concatenate(pending[0]))
        rows = sum(sum(link.clock_map.rows.values()) for _, link in self._links)
        costs = min(max(_DENSITY * rows, _FEWEST_COSTS), _MOST_COSTS)
        count = max(costs // (4 * len(self._spans)), 8)
        even = times[0] + np.linspace(0, times[-1] - times[0], count).astype(np.int64)
        return np.unique(np.append(even, times[:: len(times) // count + 1]))

    def _standard_errors(self, trips: Floats, up: Floats, down: Floats) -> Floats:
        """Return how far off each link's estimate may be at each instant, in a few levels."""
        two_way = np.isfinite(trips)
        usual = max(float(np.median(trips[two_way])), 1) if two_way.any() else 1
        own = np.clip(usual, trips / guess.ALIKE, trips * guess.ALIKE).clip(min=1)
        own[~two_way] = abs(np.median(self._likely[:, ~two_way], axis=0)).max(initial=usual)
        sides = np.array([up - self._likely, down + self._likely])
        slack = np.where(np.isinf(sides), 0, sides).max(axis=0)
        levels = np.log2((slack / guess.SLACK_SHARE / own).clip(min=1)).round()
        sigmas = own * np.where(two_way, 1, guess.ONE_WAY) * 2**levels
        sigmas[self._at_step] = np.inf
        return np.asarray(sigmas.clip(max=own.min() * _WEIGHT_RANGE))

    def _least_squares(self, sigmas: Floats, likely: Floats) -> tuple[Floats, Floats]:
        """Return the errors at some instants of equal weights, and the matrix that gave them."""
        size, weights = len(self._numbers), sigmas**-2
        normal, sums = np.zeros((size, size)), np.zeros((size, len(likely)))
        for one, other, sign in (
            (self._children, self._parents, 1),
            (self._parents, self._children, -1),
        ):
            np.add.at(normal, (one, one), weights)
            np.add.at(normal, (one, other), -weights)
            np.add.at(sums, one, sign * (likely * weights).T)
        sums[0], sums[1:] = 0, np.linalg.solve(normal[1:, 1:], sums[1:])
        return sums.T, normal

    def network(self) -> Network:
        errors, alike = np.empty_like(self.tree_errors), dict[bytes, list[int]]()
        for at, sigmas in enumerate(self._sigmas):
            alike.setdefault(sigmas.tobytes(), []).append(at)
        for rows in alike.values():
            errors[rows] = self._least_squares(self._sigmas[rows[0]], self._likely[rows])[0]
        start = np.full_like(errors, np.inf)
        start[:, 0] = 0
        ahead, back = self.sure, self.sure.mirrored()
        (most, late, _), (least, early, _) = ahead.relaxed(start), back.relaxed(start)
        if (cut := self._at_step.any(axis=1)).any():  # a path through a step is better than none
            across = self.edges._replace(costs=self.edges.costs[cut])
            late[cut], early[cut] = (e.relaxed(start[cut])[1] for e in (across, across.mirrored()))
        errors = errors.clip(-least, most)
        # Both of these obey every link, and so does their mean.
        errors = (ahead.relaxed(errors)[0] - back.relaxed(-errors)[0]) / 2
        moves, grid = (errors - self.tree_errors).T.copy(), self._grid
        for own, unsure in zip(moves, self._unsure.T, strict=True):
            known = (grid[~unsure] - grid[0], own[~unsure]) if not unsure.all() else ([0], [0])
            own[unsure] = np.interp(grid[unsure] - grid[0], *known)
        moved_ns = np.maximum.accumulate(grid + np.rint(moves).astype(np.int64), axis=1)
        names = {node.name: at for node, at in self._numbers.items()}
        sides = Side.of(self._spans, early, False), Side.of(self._spans, late, True)
        return Network(names, grid, moved_ns, sides)

    def conflict(self, instant: int, via: Ints) -> Conflict:
        """Name the link of a negative loop whose removal best mends the least squares."""
        heads, clocks = self.edges.heads, np.flatnonzero(via >= 0)
        for _ in via:
            clocks = heads[via[clocks]]
            clocks = clocks[via[clocks] >= 0]
        loop = [int(via[clocks[0]])]
        while (edge := int(via[heads[loop[-1]]])) != loop[0]:
            loop.append(edge)
        short_ns = max(round(-self.edges.costs[instant, loop].sum()), 1)

        sigmas, likely = self._sigmas[instant], self._likely[instant]
        (errors,), normal = self._least_squares(sigmas, likely[None])
        spread = np.pad(np.linalg.inv(normal[1:, 1:]), (1, 0))
        one, other = self._children, self._parents
        free = sigmas**2 - spread[one, one] - spread[other, other] + 2 * spread[one, other]
        gains = (likely - errors[one] + errors[other]) ** 2 / free.clip(min=sigmas**2 * 1e-12)
        suspects = sorted({edge % len(gains) for edge in loop}, key=lambda at: (-gains[at], -at))
        loose = [at for at in suspects if not self._links[at][1].is_stated]
        bar = gains[(loose or suspects)[0]] * guess.TIE
        named = [at for at in suspects if gains[at] >= bar]
        dropped = max((at for at in named if at in loose), default=None)  # a spare, if it is a tie
        time_ns, places = int(self._grid[instant]), []
        for at in named:
            child, link = self._links[at]
            detail = f"A loop of {len(loop)} links through it is {format_duration(short_ns)} short."
            detail += " It was left out." * (at == dropped)
            name = f"link of {link.parent.name} and {child.name}"
            places.append(Place(name, None, short_ns, time_ns, detail))
        finding = CONTRADICTS.at_many(places, len(places), short_ns)
        if dropped is None:
            return Conflict(finding, None)
        return Conflict(finding, (self._links[dropped][0], self._links[dropped][1].parent))


def _span(child: int, parent: int, link: Link) -> Span:
    (epoch,) = link.clock_map.epochs
    return Span(child, parent, epoch.segments, link.before_ns - epoch.origin, link.after_ns)


def _steepest(span: Span) -> float:
    return 1 + max(segment.limits.max_rate_error_ppm for segment in span.segments) * 1e-6


def _read_at(span: Span, times_ns: Ints) -> Ints:
    """Return about what the child read at some times of its parent."""
    ends = np.array([(each.first, each.last) for each in span.segments]).ravel() - span.before_ns
    ends_ns = np.maximum.accumulate(span.place(ends).time_ns)
    readings: Ints = ends[(np.searchsorted(ends_ns, times_ns, "right") - 1).clip(min=0)]
    for _ in range(4):
        readings += times_ns - span.place(readings).time_ns
    return readings
