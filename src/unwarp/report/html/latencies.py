"""The pairs of one `<` of a rule, reduced to the least, median and greatest latency over time."""

from typing import Any

import numpy as np

from unwarp.rules.ordering import Ordering

_GROUPS = 200


def latency_chart(ordering: Ordering) -> dict[str, Any] | None:
    """Return what the script draws, or None if the latencies mean nothing."""
    if ordering.unrelated or not ordering.pairs:
        return None
    order = np.argsort(ordering.times_ns, kind="stable")
    origin_ns, points = int(ordering.times_ns[order[0]]), []
    for rows in np.array_split(order, min(_GROUPS, len(order))):
        middle, latencies_ns = len(rows) // 2, np.sort(ordering.latencies_ns[rows])
        time_ns = int(ordering.times_ns[rows[middle]]) - origin_ns
        points.append([time_ns, *latencies_ns[[0, middle, -1]].tolist()])
    return dict(zip(("time", "least", "median", "most"), zip(*points, strict=True), strict=True))
