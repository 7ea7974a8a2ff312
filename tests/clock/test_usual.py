"""Pairs that are only usually in order guide an estimate, and leave its bounds alone."""

import numpy as np
import pytest

from unwarp.clock.evidence import Evidence
from unwarp.clock.fit import fit
from unwarp.clock.limits import Limits

US, MS, SECOND = 10**3, 10**6, 10**9


def reading(true_ns, ppm):
    return 1_700_000_000 * SECOND + true_ns - 65 * MS + (true_ns * ppm * 1e-6).astype(int)


def calls(count, ppm, late_share, seed=1):
    """Return the starts, the ends, and the true times of the server's starts."""
    random = np.random.default_rng(seed)
    there, back = 500 * US + random.exponential(200 * US, (2, count)).astype(int)
    begins = np.sort(random.integers(0, 600 * SECOND, count)) + there
    ends, late = (
        begins + 3 * MS,
        (random.random(count) < late_share) * random.lognormal(16, 3, count),
    )
    starts = Evidence.messages(True, begins - there, reading(begins, ppm))
    returns = Evidence.messages(False, reading(ends + late.astype(int), ppm), ends + back)
    return starts, returns.usually(), begins


@pytest.mark.parametrize("late_share", [0, 0.05, 0.4])
@pytest.mark.parametrize(("count", "ppm"), [(12, 0), (40, 80), (3000, -80)])
def test_returns_take_out_the_latency_and_change_no_bound(count, ppm, late_share):
    starts, returns, true_ns = calls(count, ppm, late_share)

    alone = fit(starts, Limits(), SECOND).apply(starts.ticks)
    clock_map = fit(Evidence.combined([starts, returns]), Limits(), SECOND)
    placed = clock_map.apply(starts.ticks)

    assert not clock_map.findings
    assert (placed.latest_ns == alone.latest_ns).all()
    assert abs(placed.earliest_ns - alone.earliest_ns).max() <= 2  # rounded again at new knots
    assert np.median(abs(alone.time_ns - true_ns)) > 400 * US
    assert (
        np.median(abs(placed.time_ns - true_ns))
        < (15 + 200 * late_share if count > 100 else 150) * US
    )


def test_events_that_usually_coincide_give_their_median():
    random = np.random.default_rng(2)
    true_ns = np.arange(2000) * 50 * MS
    ends = true_ns + random.normal(0, 5 * US, 2000).astype(int)
    ends[::20] += 300 * US
    own = reading(true_ns, 30)
    rows = [
        Evidence.messages(True, true_ns - 9 * MS, own),
        Evidence.messages(False, own - MS, ends),
        Evidence.messages(True, ends, own).usually(),
        Evidence.messages(False, own, ends).usually(),
    ]

    placed = fit(Evidence.combined(rows), Limits(), SECOND).apply(own)

    assert abs(placed.time_ns - true_ns).max() < 3 * US
    assert (placed.latest_ns - placed.earliest_ns).min() > 9 * MS
