"""Decide the laps of a device's wrapping counter from its matched rows.

A matched row lies within half a lap of its partner on the host, however long the silence before
it. The other rows follow from those by their order. If one of them could be on either side of a
silence, nothing is decided here, and the placer keeps every lap that fits.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from unwarp.merging.linking import node_numbers
from unwarp.merging.nodes import Node
from unwarp.model import Batch, Ints, Request
from unwarp.rules import Joined
from unwarp.time import SECOND


def anchor(node: Node, nodes: Sequence[Node], links: Sequence[Joined]) -> None:
    """Give a linked device rough times for its rows, if it needs them and its pairs decide them."""
    if not (links and node.link and node.is_device and node.limits.bits < 64):
        return
    if node.is_retimed or node.rough_ns or len(node.link.clock_map.epochs) > 1:
        return
    rows, nominal_ns, host_ns = _matched(node, node.link.parent, nodes, links)
    if not len(rows):
        return
    origins_ns, half_lap_ns = (
        host_ns - nominal_ns,
        float(2**node.limits.bits * SECOND / node.hz / 2),
    )
    # A silence loses laps between two adjacent rows. Any other jump may be a slow or wrong pair.
    jumps_ns = np.diff(origins_ns)
    if (np.where(np.diff(rows) == 1, -jumps_ns, abs(jumps_ns)) > half_lap_ns / 2).any():
        return

    def from_anchors() -> Iterator[tuple[Batch, Ints]]:
        done = 0
        for batch in node.traces[0].streams[0].batches(Request()):
            own = np.arange(done, done := done + len(batch))
            yield batch, (np.searchsorted(rows, own, "right") - 1).clip(min=0)

    # Far from any matched row, the nominal rate may drift into another lap.
    reach_ns = max(abs(b.events["time_ns"] - nominal_ns[at]).max() for b, at in from_anchors())
    if reach_ns * node.link.clock_map.limits.max_rate_error_ppm * 1e-6 < half_lap_ns / 2:
        node.rough_ns = lambda: (b.events["time_ns"] + origins_ns[at] for b, at in from_anchors())


def _matched(node: Node, host: Node, nodes: Sequence[Node], links: Sequence[Joined]) -> Ints:
    """Return the rows that are paired with a host, their nominal times, and their partners'."""
    parts, own, other = [], nodes.index(node), nodes.index(host)
    for pairs in (part for link in links for part in link.evidence()):
        senders, receivers = node_numbers(pairs, nodes)
        for mine, theirs, chosen in (
            (pairs.first, pairs.second, (senders == own) & (receivers == other)),
            (pairs.second, pairs.first, (receivers == own) & (senders == other)),
        ):
            parts.append(
                np.array([mine["position"], mine["time_ns"], theirs["time_ns"]])[:, chosen]
            )
    found = np.hstack(parts)
    return found[:, np.argsort(found[0], kind="stable")]
