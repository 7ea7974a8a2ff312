from itertools import combinations

import numpy as np

from unwarp.timeline.lanes import lanes_of


def test_the_slices_of_a_lane_nest_and_only_one_that_crosses_another_leaves_the_first():
    random = np.random.default_rng(3)
    tracks, begins = random.integers(3, size=150), random.integers(200, size=150)
    ends = begins + random.integers(12, size=150)

    lanes = lanes_of(tracks, begins, ends)

    def crosses(a, b):
        return tracks[a] == tracks[b] and begins[a] < begins[b] < ends[a] < ends[b]

    pairs = [pair for both in combinations(range(150), 2) for pair in (both, both[::-1])]
    assert not any(lanes[a] == lanes[b] for a, b in pairs if crosses(a, b))
    assert set(np.flatnonzero(lanes)) == {b for a, b in pairs if crosses(a, b) and not lanes[a]}
    assert lanes.any()
