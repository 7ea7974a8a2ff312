"""Work out from round trips which of two hosts saw each packet first.

Take a packet and the next one that goes the other way between the same two addresses. The two
hosts' stamps of each differ by the clocks' offset, plus its latency for one and minus it for the
other. The difference of those differences is the round trip, and its sign gives the directions.
"""

import numpy as np

from unwarp.guesses import pairs as guess
from unwarp.model import Ints
from unwarp.rules.identity import numbered


def by_round_trips(routes: Ints, own_ns: Ints, other_ns: Ints, ticks_ns: int) -> tuple[Ints, Ints]:
    """Given packets in the first host's order, return 1 where it saw them first, -1, or 0.

    Where no round trip is long enough to tell, as with two captures of one interface, the
    direction hardly matters. One is then made up, and the second result says by how much a packet
    may have gone the other way. It is 0 elsewhere.
    """
    groups = numbered(routes >> 1)
    order = np.argsort(groups, kind="stable")
    sides = np.where(routes & 1, 1, -1)
    turns = np.flatnonzero((np.diff(groups[order]) == 0) & (np.diff(sides[order]) != 0))
    before, after = order[turns], order[turns + 1]
    offsets_ns, voters = other_ns - own_ns, groups[before]
    trips_ns = ((offsets_ns[before] - offsets_ns[after]) * sides[before]).astype(float)
    gaps_ns = abs(own_ns[after] - own_ns[before]) + 1.0
    most_ns = abs(trips_ns) + 2 * ticks_ns + guess.VOTE_RATE * gaps_ns

    # Drift lengthens one turn and shortens the next, so a weighted mean of two has none.
    nexts = np.arange(len(turns)) + (np.diff(voters, append=-1) == 0)
    nexts -= (nexts == np.arange(len(turns))) & (np.diff(voters, prepend=-1) == 0)
    weights = gaps_ns[nexts] / (gaps_ns + gaps_ns[nexts])
    trips_ns = trips_ns * weights + trips_ns[nexts] * (1 - weights)
    noise_ns = 2 * ticks_ns + guess.VOTE_RATE * 2 * gaps_ns * weights
    ayes, noes = (
        np.bincount(voters[sign * trips_ns > noise_ns], minlength=len(routes))[groups]
        for sign in (1, -1)
    )
    signs = sides * ((ayes > guess.VOTE_ODDS * noes) * 1 - (noes > guess.VOTE_ODDS * ayes))
    slack_ns = np.full(len(routes), np.inf)
    for ends in (before, after):
        slack_ns[ends] = np.minimum(slack_ns[ends], most_ns)
    is_tie = (ayes + noes == 0) & (slack_ns < np.inf)
    return np.where(is_tie, sides, signs), np.where(is_tie, slack_ns + 1, 0).astype(np.int64)
