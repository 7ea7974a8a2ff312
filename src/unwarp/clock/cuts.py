"""Explain contradictions inside an epoch: by a few wrong rows, or by cutting the map.

A wrong row conflicts with the rows on both of its sides, which agree with each other. After a
step or the start of a slew, the rows that follow agree among themselves. A forward pass finds
the last place at which such a fault can lie and a backward pass the first; the rows between
them could belong to either side, and bound neither.
"""

from bisect import bisect_left

import numpy as np

from unwarp.clock.bounds import Windows, reach
from unwarp.clock.limits import Slopes
from unwarp.guesses import evidence as guess
from unwarp.model import Ints, Mask
from unwarp.values import frozen


@frozen
class Partition:
    """Ranges of rows, each of which one clock explains, and the rows that were rejected."""

    pieces: list[tuple[int, int]]
    rejected: Mask
    hopeless: bool  # contradictions are everywhere; `pieces` may stop short


def partition(turns: Windows, is_message: Mask, slopes: Slopes, smooth: bool) -> Partition:
    """Split rows, sorted by ticks, wherever they contradict the limits.

    `smooth` says that a slew explains them all, so that no short piece is the echo of a step.
    """
    search, count = _Search(turns, is_message, slopes), len(turns.ticks)
    starts, resume = [0], 0
    while True:
        failed = search.reach(resume, count)
        if failed == count and resume > starts[-1]:
            failed = search.reach(starts[-1], count)
        if failed == count:
            break
        if wrong := search.reject(starts[-1], failed):
            resume = max(starts[-1], min(wrong) - guess.CONFLICT_ROWS)
            continue
        resume = max(failed, starts[-1] + 1)
        starts.append(resume)
        if len(starts) > guess.HOPELESS_CUTS and len(starts) * guess.ROWS_PER_CUT > failed:
            count = failed + 1
            break
    pieces = [(starts[-1], count)]
    for start in reversed(starts[:-1]):
        following, stop = pieces[-1]
        conflict = search.reach(stop - 1, start - 1)
        pieces.append((start, min(max(conflict, start) + 1, following)))
    hopeless = len(starts) > 3 and len(starts) * guess.ROWS_PER_CUT > count
    pieces.reverse()
    return Partition(
        pieces if hopeless or smooth else search.without_echoes(pieces), search.skipped, hopeless
    )


class _Search:
    def __init__(self, turns: Windows, is_message: Mask, slopes: Slopes) -> None:
        self._turns, self._is_message, self._slopes = turns, is_message, slopes
        self.skipped = np.zeros(len(is_message), bool)

    def reach(self, first: int, stop: int) -> int:
        return reach(self._turns, self.skipped, first, stop, self._slopes)

    def reject(self, start: int, failed: int) -> list[int]:
        """Skip the few rows that explain a conflict and return them, or return none."""
        first = max(start, self.reach(failed, start - 1) - guess.CONFLICT_ROWS)
        stop = min(len(self.skipped), failed + guess.CONFLICT_ROWS)
        allowed = guess.WRONG_MESSAGES if self._is_message[failed] else guess.WRONG_SAMPLES
        wrong: list[int] = []
        doubtful = in_a_row = settled = 0
        crowded = False
        for _ in range(allowed):
            if refuter := self._refuter(failed):
                blamed = [failed]
            else:
                blamed = self._blame(first, failed, stop)
                doubtful += 1
            too_many = 2 * (len(wrong) + len(blamed)) >= np.count_nonzero(~self.skipped[first:stop])
            if not blamed or doubtful > guess.DOUBTFUL_MESSAGES or too_many:
                break
            wrong += blamed
            self.skipped[blamed] = True
            onward = self.reach(first, stop)
            if onward == stop or (not doubtful and onward > refuter):
                return wrong
            in_a_row = in_a_row + 1 if onward <= failed + 2 else 0
            crowded = onward <= failed + guess.CROWDED_ROWS
            settled = len(wrong) if onward > failed + guess.CLEAR_ROWS else settled
            if in_a_row >= guess.WRONG_IN_A_ROW:
                break
            failed = onward
        # A cut lies ahead. If it is a sharp one, the rows well before it were wrong all the same.
        settled *= crowded
        self.skipped[wrong[settled:]] = False
        return wrong[:settled]

    def without_echoes(self, pieces: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Drop short pieces made only by messages in flight across a step, which mix its sides."""
        kept: list[tuple[int, int]] = []
        short: list[tuple[int, int]] = []
        for start, stop in pieces:
            if kept and stop - start < guess.CONFLICT_ROWS and (start, stop) != pieces[-1]:
                short.append((start, stop))
                continue
            rows = (row for piece in short for row in range(*piece) if not self.skipped[row])
            if short and not all(self._joins_either(row, kept[-1], (start, stop)) for row in rows):
                kept += short
            kept.append((start, stop))
            short = []
        return kept

    def _joins_either(self, row: int, left: tuple[int, int], right: tuple[int, int]) -> bool:
        tail = np.arange(max(left[0], left[1] - guess.CONFLICT_ROWS), left[1])
        head = np.arange(right[0], min(right[1], right[0] + guess.CONFLICT_ROWS))
        sides = (np.append(side[~self.skipped[side]], row) for side in (tail, head))
        return bool(self._is_message[row]) and not all(map(self._contradict, sides))

    def _contradict(self, rows: Ints) -> bool:
        none = np.zeros(len(rows), bool)
        return reach(self._turns[np.sort(rows)], none, 0, len(rows), self._slopes) < len(rows)

    def _refuter(self, row: int) -> int:
        """Return how far the following rows must be read to refute this one; 0 if they do not."""
        stop = min(len(self.skipped), row + guess.CONFLICT_ROWS)
        conflict = self.reach(row, stop)
        if conflict == stop:
            return 0
        if self.reach(row + 1, stop) > conflict:
            return conflict
        self.skipped[conflict] = True  # it may be a second wrong row
        conflict_without, onward = self.reach(row, stop), self.reach(row + 1, stop)
        self.skipped[conflict] = False
        return conflict_without if conflict_without < onward else 0

    def _blame(self, first: int, failed: int, stop: int) -> list[int]:
        """Return the messages of a conflict whose removal helps most. A tie blames them all."""
        progress = {}
        for row in self._conflict(first, failed):
            if self._is_message[row]:
                self.skipped[row] = True
                progress[row] = self.reach(first, stop)
                self.skipped[row] = False
        best = max(progress.values(), default=failed)
        return [row for row, reached in progress.items() if reached == best > failed]

    def _conflict(self, first: int, failed: int) -> list[int]:
        """Return rows that contradict each other, none of which can be spared."""
        members = [failed]
        rest = first + np.flatnonzero(~self.skipped[first:failed])[::-1]

        def contradicts(count: int) -> bool:
            return self._contradict(np.append(rest[:count], members))

        while len(members) < guess.LARGEST_CONFLICT:
            needed = bisect_left(range(len(rest) + 1), True, key=contradicts)
            if not 0 < needed <= len(rest):
                break
            members.append(int(rest[needed - 1]))
            rest = rest[: needed - 1]
        return members
