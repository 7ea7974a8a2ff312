"""The lanes as the page's script takes them: in views, each with times from its own origin."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from unwarp.report.html.density import islands
from unwarp.report.html.lanes import Lane, Span
from unwarp.report.text import counted
from unwarp.time import format_duration, format_seconds


class Timeline:
    """Most traces have one view. Times that lie far from the rest get others."""

    def __init__(self, lanes: Sequence[Lane], first_ns: int | None) -> None:
        self._lanes, self.spans = lanes, islands([lane.density for lane in lanes])
        bounds = [span for lane in lanes for span in lane.packets]
        if not self.spans and bounds:  # packets, and no event in them
            self.spans = [(min(s.begin_ns for s in bounds), max(s.end_ns for s in bounds))]
        self._origins_ns = [begin_ns for begin_ns, _ in self.spans]
        if self.spans and first_ns is not None:  # which is exact, unlike the first bin's edge
            self._origins_ns[0] = min(first_ns, self.spans[0][1])
        self._borders_ns = [(last + first) // 2 for (_, last), (first, _) in pairwise(self.spans)]

    def position(self, time_ns: int) -> tuple[int, int]:
        """Return the view that is nearest to a time, and the time from that view's origin."""
        view = bisect_right(self._borders_ns, time_ns)
        return view, time_ns - self._origins_ns[view]

    def views(self) -> list[dict[str, Any]]:
        return [self._view(number) for number in range(len(self.spans))]

    def _view(self, number: int) -> dict[str, Any]:
        (edge_ns, last_ns), first_ns = self.spans[number], self._origins_ns[number]

        def own(spans: Sequence[Span]) -> list[list[int]]:
            return [
                [span.begin_ns - first_ns, span.end_ns - first_ns, span.packets, span.events]
                for span in spans
                if self.position(span.begin_ns)[0] <= number <= self.position(span.end_ns)[0]
            ]

        lanes: list[dict[str, Any]] = []
        for lane in self._lanes:
            density, begins_ns = lane.density, lane.density.begins_ns
            inside = (edge_ns <= begins_ns) & (begins_ns <= last_ns)
            bins = density.bins[inside]
            lanes.append(
                {
                    "start": int(begins_ns[inside][0]) - first_ns if len(bins) else 0,
                    "width": 1 << density.shift,
                    "steps": np.diff(bins, prepend=bins[:1]).view(np.uint64).tolist(),
                    "counts": density.counts[inside].tolist(),
                    "packets": own(lane.packets),
                    "losses": own(lane.losses),
                }
            )
        events, origin = sum(sum(lane["counts"]) for lane in lanes), format_seconds(first_ns)
        extent = f"{counted(events, 'event')} over {format_duration(last_ns - first_ns)}"
        return {
            "title": f"{extent}, from {origin}",
            "origin": origin,
            "length": last_ns - first_ns,
            "events": events,
            "lanes": lanes,
        }
