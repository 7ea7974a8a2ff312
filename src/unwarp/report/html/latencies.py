"""The pairs of one `<` of a rule, reduced to their latencies over time and their distribution."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from unwarp.rules.ordering import Ordering
from unwarp.time import OPEN_EARLY, OPEN_LATE

_GROUPS, _BARS = 400, 48
_WIDE_RATIO = 30  # latencies that differ by more get bars of equal ratio


class Bar(NamedTuple):
    """The pairs whose estimate is above `low_ns`, and at most `high_ns`."""

    low_ns: int
    high_ns: int
    counts: dict[str, int]  # by what is proved of them
    height: float  # by the logarithm of their number, so that a lone slow pair shows


def latency_chart(ordering: Ordering) -> dict[str, Any] | None:
    """Return what the script draws, or None if the latencies mean nothing."""
    if ordering.unrelated or not ordering.pairs:
        return None
    order = np.argsort(ordering.times_ns, kind="stable")
    origin_ns, points = int(ordering.times_ns[order[0]]), []
    for rows in np.array_split(order, min(_GROUPS, len(order))):
        middle = len(rows) // 2
        latencies_ns, least_ns, most_ns = (
            np.sort(each[rows])[[0, middle, -1]].tolist()
            for each in (ordering.latencies_ns, ordering.least_ns, ordering.most_ns)
        )
        bounds = [None if ns in (OPEN_EARLY, OPEN_LATE) else ns for ns in (least_ns[1], most_ns[1])]
        time_ns = int(ordering.times_ns[rows[middle]]) - origin_ns
        points.append([time_ns, len(rows), *latencies_ns, *bounds])
    names = "time", "count", "low", "median", "high", "least", "most"
    columns = dict(zip(names, zip(*points, strict=True), strict=True))
    return {"origin": str(origin_ns), "budget": ordering.budget_ns, **columns}


def _edges(low_ns: int, high_ns: int, budget_ns: int | None) -> list[int]:
    """The budget is one of them, with a bar on either side."""
    if budget_ns is not None:
        low_ns, high_ns = min(low_ns, budget_ns), max(high_ns, budget_ns + budget_ns // 20 + 1)
    is_wide = low_ns > 0 and high_ns > _WIDE_RATIO * low_ns
    spaced = (np.geomspace if is_wide else np.linspace)(float(low_ns), float(high_ns), _BARS + 1)
    inner = [round(each) for each in spaced[1:-1].tolist()]
    if budget_ns is not None:
        inner.remove(min(inner, key=lambda each: abs(each - budget_ns)))
        inner.append(budget_ns)
    return sorted({low_ns - 1, high_ns, *(each for each in inner if low_ns <= each < high_ns)})


def distribution(ordering: Ordering) -> list[Bar]:
    """Return a histogram of the estimates, or nothing if the latencies mean nothing."""
    if ordering.unrelated or not ordering.pairs:
        return []
    latencies_ns, budget_ns = ordering.latencies_ns, ordering.budget_ns
    edges = _edges(int(latencies_ns.min()), int(latencies_ns.max()), budget_ns)
    bars = np.searchsorted([min(each, OPEN_LATE) for each in edges[1:]], latencies_ns)
    kinds = {"pairs": np.ones(ordering.pairs, bool)}
    if budget_ns is not None:
        within, over = ordering.most_ns <= budget_ns, ordering.least_ns > budget_ns
        kinds = {"over": over, "undecided": ~(within | over), "within": within}
    counts = np.array([np.bincount(bars[own], minlength=len(edges) - 1) for own in kinds.values()])
    heights = np.log1p(counts.sum(axis=0))
    return [
        Bar(*sides, {kind: n for kind, n in zip(kinds, own, strict=True) if n}, height)
        for sides, own, height in zip(
            pairwise(edges), counts.T.tolist(), (heights / heights.max()).tolist(), strict=True
        )
    ]
