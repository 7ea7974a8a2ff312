"""Project an estimate onto the orders that messages prove, so that none arrives early.

An estimate that is smooth can still put a quick message's ends the wrong way round. The nearest
times that keep every order are found for all clocks at once: those of one clock never pass one
another, and the reference's stay. Events between the ends of messages follow in proportion.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.model import Ints
from unwarp.rules.spool import grouped
from unwarp.values import frozen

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


@frozen
class Warp:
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


def unsettled(messages: Ints, moves: Mapping[int, Warp], names: Sequence[str]) -> list[Finding]:
    """Report the messages that stay reversed. Their rows are the arguments of `ordered`."""
    clocks, times_ns = messages[::2], messages[1::2].copy()
    flat = times_ns.reshape(-1)
    for clock, own in grouped(clocks.ravel()) if moves else ():
        flat[own] = moves[clock].apply(flat[own]) if clock in moves else flat[own]
    early_ns = times_ns[0] - times_ns[1]
    rows = np.flatnonzero(early_ns > 0).tolist()
    places = (Place(names[clocks[1, at]], None, int(early_ns[at])) for at in rows)
    return [_UNSETTLED.at_many(places, len(rows), int(early_ns.max()))] if rows else []


def ordered(
    senders: Ints, sent_ns: Ints, receivers: Ints, received_ns: Ints, reference: int
) -> Mapping[int, Warp]:
    """Return a warp for each clock that needs one. Each message joins two different clocks.

    Where messages contradict one another, some stay reversed: `unsettled` reports them.
    """
    if (sent_ns < received_ns).all():
        return {}
    clocks, times = np.append(senders, receivers), np.append(sent_ns, received_ns)
    order = np.lexsort((times, clocks))
    clocks, times, numbers = clocks[order], times[order], np.empty_like(order)
    is_new = np.append(True, (np.diff(clocks) != 0) | (np.diff(times) != 0))
    numbers[order] = np.cumsum(is_new) - 1
    clocks, times, (sends, receives) = clocks[is_new], times[is_new], numbers.reshape(2, -1)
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
    warps = {}
    for span in spans:
        is_near = np.convolve(moved[span] != times[span], [1, 1, 1])[1:-1] > 0
        if is_near.any():
            warps[int(clocks[span.start])] = Warp(times[span][is_near], moved[span][is_near])
    return warps
