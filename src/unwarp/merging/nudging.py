"""The last pass over placed times: move them just enough that no message arrives early.

Each map is fitted to one pair of clocks. Where three hosts all talk to each other, the errors
of two maps add up on the third side, and can reverse a fast message. The ends of the messages
are then moved, never past one another on their own clock, and the events between them follow
in proportion. The reference clock does not move. This repairs order, not time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.model import Ints

_FAR = 2**63 - 1
#: A round follows one more message of each chain. Few messages get more rounds, for the same work.
_FEWEST_ROUNDS, _WORK = 200, 10**7

_UNSETTLED = Diagnosis(
    "causality/unsettled",
    Verdict.UNEXPLAINED,
    "Some matched messages could not be made to go forwards.",
    "Each could alone, by its bounds. Together they form a loop that no times satisfy, or a longer "
    "chain of reversals than is followed.",
    "They arrive before they left. Check the rule for wrong pairs, and trust the bounds.",
)


@dataclass(frozen=True)
class Nudge:
    """A map from times to times that never decreases: straight between its points."""

    from_ns: Ints
    to_ns: Ints

    def apply(self, times_ns: Ints) -> Ints:
        inside = times_ns.clip(self.from_ns[0], self.from_ns[-1])
        left = np.searchsorted(self.from_ns, inside, "right") - 1
        right = np.minimum(left + 1, len(self.from_ns) - 1)
        rise, run = self.to_ns[right] - self.to_ns[left], self.from_ns[right] - self.from_ns[left]
        climbed = ((inside - self.from_ns[left]) * (rise / np.maximum(run, 1))).astype(np.int64)
        moved: Ints = self.to_ns[left] + np.minimum(climbed, rise) + (times_ns - inside)
        return moved


def unsettled(messages: Ints, moves: Mapping[int, Nudge], names: Sequence[str]) -> list[Finding]:
    """Report the messages that stay reversed. Their rows are the arguments of `nudges`."""
    clocks, times_ns = messages[::2], messages[1::2].copy()
    for clock, nudge in moves.items():
        times_ns[clocks == clock] = nudge.apply(times_ns[clocks == clock])
    early_ns = times_ns[0] - times_ns[1]
    rows = np.flatnonzero(early_ns > 0).tolist()
    places = (Place(names[clocks[1, at]], None, int(early_ns[at])) for at in rows)
    return [_UNSETTLED.at_many(places, len(rows), int(early_ns.max()))] if rows else []


def nudges(
    senders: Ints, sent_ns: Ints, receivers: Ints, received_ns: Ints, reference: int
) -> Mapping[int, Nudge]:
    """Return a nudge for each clock that needs one. Each message joins two different clocks.

    Where messages contradict one another, some stay reversed: `unsettled` reports them.
    """
    if (sent_ns < received_ns).all():
        return {}
    ends = np.column_stack([np.append(senders, receivers), np.append(sent_ns, received_ns)])
    points, numbers = np.unique(ends, axis=0, return_inverse=True)
    (clocks, times), (sends, receives) = points.T, numbers.reshape(2, -1)
    edges = [0, *(np.flatnonzero(np.diff(clocks)) + 1).tolist(), len(clocks)]
    spans = list(map(slice, edges, edges[1:]))
    fixed = clocks == reference

    def delayed(start: Ints, sources: Ints, targets: Ints, step: int) -> Ints:
        """Return the least times from `start` on that keep every order; `step` -1 mirrors time."""
        now, sources, targets = start * step, sources[~fixed[targets]], targets[~fixed[targets]]
        for _ in range(min(len(sources) + 2, max(_FEWEST_ROUNDS, _WORK // len(now)))):
            before = now.copy()
            np.maximum.at(now, targets, now[sources] + 1)
            for span in spans:
                now[span] = np.maximum.accumulate(now[span][::step])[::step]
            if (now == before).all():
                break
        return now * step

    # First the latest that each end may be, given what the reference received.
    latest = delayed(np.where(fixed, times, _FAR), receives, sends, -1)
    moved = delayed(np.minimum(times, latest), sends, receives, 1)
    return {
        int(clocks[span.start]): Nudge(times[span].copy(), moved[span])
        for span in spans
        if (moved[span] != times[span]).any()
    }
