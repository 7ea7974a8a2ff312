"""What no method can see, decided from a job's truth alone.

One principle: a fault is unseen if a job without it could have left the same files. Each kind
here is listed in docs/bounds.md.
"""

from itertools import pairwise

import numpy as np

from jobs.clocks import SECOND

SILENCE = "a jump that leaves every stream in order"
LIKE_DISPLACED = "a wrong stamp or small step that looks like displaced records"
LAPS_IN_SILENCE = "whole laps of a counter in a silence"
NEAR_PERIOD = "a stated period within one gap of the true one"
SKEW = "a skew that reverses no known pair"
CLEAN_CUT = "a cut between two records or packets"
WITHIN_LIMITS = "a step, slew or false limit that the evidence does not contradict"
OTHER_LAP = "a log that fits the evidence in another lap"

#: Records that are stored out of order are drawn up to so many places from where they belong.
DISPLACEMENT = 4
#: The rate errors that bounds are promised for: a crystal's, a daemon's ordinary one, the kernel's.
CRYSTAL_PPM, STEERED_PPM, KERNEL_PPM = 500, 2000, 100_000
CRYSTAL_PPM_PER_S = 10
#: A driver may hold an event for so long before it records it.
PLAUSIBLE_NS = 600 * SECOND


def falls(values, allowed=0):
    return any(after < before - allowed for before, after in pairwise(values))


def look_displaced(stamps):
    """Yield for each step back whether moving a few records, or a block that fits, undoes it."""
    for at in (at for at in range(1, len(stamps)) if stamps[at] < stamps[at - 1]):
        upper = [each for each in stamps[:at] if each > stamps[at]]
        lower = [each for each in stamps[at:] if each < stamps[at - 1]]
        fits = 0 <= min(upper) - max(lower) <= np.diff(stamps).max()
        yield fits or min(len(upper), len(lower)) <= DISPLACEMENT


def fits_a_clock(no_later, no_earlier, ppm, ppm_per_s=None):
    """Whether one clock within limits explains all the evidence.

    A row is (reading of the clock, reading of the reference), in nanoseconds: the clock showed
    that no later, or no earlier, than the reference did.
    """
    if not no_later or not no_earlier:
        return True
    (x, high), (y, low) = (np.array(rows, float).T for rows in (no_later, no_earlier))
    high, low = high - x, low - y
    if (low - high[:, None] > ppm * 1e-6 * np.abs(y - x[:, None])).any():
        return False
    return ppm_per_s is None or _fits_smoothly(x, high, y, low, ppm, ppm_per_s)


def _fits_smoothly(x, high, y, low, ppm, ppm_per_s):
    """Solve for an offset (us) and a rate (ppm) at every row (s)."""
    from scipy import sparse
    from scipy.optimize import linprog

    order = np.argsort(at := np.append(x, y))
    gaps, size = np.diff(at[order]) / SECOND, len(at)
    ranges = [(None, (each - high[0]) / 1000) for each in high]
    ranges += [((each - high[0]) / 1000, None) for each in low]
    after, before = sparse.eye(size - 1, size, 1), sparse.eye(size - 1, size)
    change = after - before
    rows = sparse.bmat([[None, change], [change, -sparse.diags(gaps / 2) @ (after + before)]])
    room = ppm_per_s * np.append(gaps, gaps**2 / 4)
    bounds = [ranges[each] for each in order] + [(-ppm, ppm)] * size
    return linprog(
        np.zeros(2 * size), sparse.vstack([rows, -rows]), np.tile(room, 2), bounds=bounds
    ).success
