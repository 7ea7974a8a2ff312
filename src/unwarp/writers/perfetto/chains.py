"""Show the pairs that rules matched: a flow between the two events, and a slice that spans them.

Perfetto draws every arrow forward in time, so only the slice's name can say that a pair is
reversed, or that its bounds leave the order unknown.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from unwarp import native
from unwarp.model import Ints, Records
from unwarp.rules import Order, Pairs
from unwarp.time import NO_TIME
from unwarp.timeline.selection import Selection
from unwarp.values import frozen
from unwarp.writers.perfetto import wire
from unwarp.writers.perfetto.tracks import Tracks

_SPAN = np.dtype(
    [(name, "i8") for name in ("begin_ns", "end_ns", "least_ns", "most_ns", "verdict", "track")]
)
_REMARKS = {Order.CERTAIN: "", Order.REVERSED: " (reversed)", Order.UNKNOWN: " (order unknown)"}
_SPAN_BYTES, _SPANS_AT_ONCE = 128, 1 << 14


@frozen
class Link:
    """The pairs of one `<` that lie in the chosen time, timed as the traces have them."""

    pairs: Pairs
    rows: Ints
    first_ns: Ints
    second_ns: Ints

    @classmethod
    def of(cls, pairs: Pairs, selection: Selection) -> "Link":
        first, second = (
            side["time_ns"] - pairs.clocks.shifts_ns[side["stream"]] * (side["time_ns"] != NO_TIME)
            for side in (pairs.first, pairs.second)
        )
        earlier = np.minimum(first, second)
        chosen = earlier != NO_TIME
        if selection.begin_ns is not None:
            chosen &= earlier >= selection.begin_ns
        if selection.end_ns is not None:
            chosen &= np.maximum(first, second) <= selection.end_ns
        return cls(pairs, np.flatnonzero(chosen), first[chosen], second[chosen])

    @property
    def least_ns(self) -> int:
        return int(np.minimum(self.first_ns, self.second_ns).min(initial=0))

    def write(self, tracks: Tracks, shift_ns: int) -> None:
        """Write the slices, on as many tracks as overlap."""
        pairs, spans = self.pairs, np.zeros(len(self.rows), _SPAN)
        spans["begin_ns"] = np.minimum(self.first_ns, self.second_ns) + shift_ns
        spans["end_ns"] = np.maximum(self.first_ns, self.second_ns) + shift_ns
        spans["least_ns"], spans["most_ns"] = (side[self.rows] for side in pairs.intervals_ns())
        spans["verdict"] = pairs.verdicts()[self.rows]
        spans = spans[np.argsort(spans["begin_ns"], kind="stable")]
        by_end, idle = np.argsort(spans["end_ns"], kind="stable"), np.empty(len(spans), np.uint64)
        lanes = native.call("unwarp_perfetto_lanes", spans, by_end, len(spans), idle)
        # Perfetto shows tracks of the same name as one.
        uuids = [tracks.new_track(str(pairs.rule), "rules") for _ in range(lanes)]
        spans["track"] = np.array(uuids, np.int64)[spans["track"]]
        name = " < ".join(pairs.rule.events) or "tcp"
        labels = [
            np.frombuffer(wire.field(wire.EVENT_NAME, name + _REMARKS[order]), np.uint8)
            for order in Order
        ]
        table = np.array([(native.address_of(label), len(label)) for label in labels], np.uint64)
        out = np.empty(_SPANS_AT_ONCE * (_SPAN_BYTES + max(map(len, labels))), np.uint8)
        for begin in range(0, len(spans), _SPANS_AT_ONCE):
            some = spans[begin : begin + _SPANS_AT_ONCE]
            size = native.call("unwarp_perfetto_spans", some, len(some), table, out)
            tracks.write(out[:size].data)


def _identities(events: Records) -> NDArray[np.uint64]:
    places = np.column_stack([events[name] for name in ("stream", "file", "offset", "ticks")])
    identities = np.empty(len(events), np.uint64)
    native.call("unwarp_perfetto_identities", places, len(places), identities)
    return identities


def marks_of(links: Sequence[Link]) -> NDArray[np.uint64]:
    """Return a `struct mark` for both events of each pair, sorted by identity."""
    parts, count = [np.empty((0, 3), np.uint64)], 0
    for link in links:
        flows = np.arange(count + 1, count + 1 + len(link.rows), dtype=np.uint64)
        count += len(flows)
        # Of two events at the same time, either may be met first, so neither ends the flow.
        for side, ends in (
            (link.pairs.first, link.first_ns > link.second_ns),
            (link.pairs.second, link.second_ns > link.first_ns),
        ):
            parts.append(np.column_stack([_identities(side[link.rows]), flows, ends]))
    marks = np.concatenate(parts)
    return marks[np.argsort(marks[:, 0], kind="stable")]
