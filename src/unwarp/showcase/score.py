"""Compare the times in a trace of the simulation with the simulation's truth."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low

from unwarp.showcase.simulation import COMPLETE, START, Truth
from unwarp.timeline.events import Event


@dataclass(frozen=True)
class Score:
    """How right the FPGA's times are in one trace."""

    durations_ns: dict[int, int]  # from each request's dma_start to its complete, by id
    median_error_ns: int
    worst_error_ns: int
    events: int
    within_bounds: int  # the events whose true time lies within their bounds

    @property
    def impossible(self) -> list[int]:
        """The requests that finish before they start."""
        return [request for request, span_ns in self.durations_ns.items() if span_ns < 0]


def score(events: Iterable[Event], truth: Truth) -> Score:
    """Score a trace's events."""
    found = {(each.name, each["id"]): each for each in events if "id" in each.fields}
    times_ns = {key: each.time_ns for key, each in found.items() if each.time_ns is not None}
    errors_ns = [abs(times_ns[key] - true_ns) for key, true_ns in truth.items()]
    durations_ns = {
        request: times_ns[COMPLETE, request] - times_ns[START, request]
        for name, request in truth
        if name == START
    }
    within = sum(_holds(found[key], true_ns) for key, true_ns in truth.items())
    return Score(durations_ns, median_low(errors_ns), max(errors_ns), len(truth), within)


def _holds(event: Event, true_ns: int) -> bool:
    earliest_ns, latest_ns = event.earliest_ns, event.latest_ns
    return earliest_ns is not None and latest_ns is not None and earliest_ns <= true_ns <= latest_ns
