"""Sparse messages between slewed clocks, whose true offset is drawn here."""

import numpy as np
import pytest

from unwarp.clock.hedging import hedged

SECOND, LATENCY_NS, SLEW_NS = 1e9, 30_000, 500_000


def link(count, slews):
    """Return messages 5 s apart that take turns, and the true offsets. A slew is (row, ns)."""
    x, signs = np.arange(count) * 5 * SECOND, np.resize([1.0, -1.0], count)
    true = 20e-6 * x + sum(ns * (np.arange(count) >= row) for row, ns in slews)
    waits = np.random.default_rng(5).exponential(8000, count)
    return x, signs, true + signs * (LATENCY_NS + waits), true


@pytest.mark.parametrize("count", [120, 700])
def test_a_lone_late_message_is_a_wait_and_not_two_slews(count):
    slews = [(row, SLEW_NS * (-1) ** n) for n, row in enumerate(range(20, count, 35))]
    x, signs, y, true = link(count, slews)
    y[2::12] += 400_000
    best = true.copy()
    best[74] += 400_000

    assert abs(hedged(x, signs, y, best) - true)[74] < 100_000


def test_several_messages_that_are_equally_late_show_a_slew():
    x, signs, y, true = link(120, [(20, SLEW_NS), (60, SLEW_NS), (68, -SLEW_NS), (99, -SLEW_NS)])
    heard = np.delete(np.arange(120), [61, 63, 65, 67])  # so only one direction speaks there
    best = true - SLEW_NS * ((x >= x[60]) & (x < x[68]))

    found = hedged(x[heard], signs[heard], y[heard], best[heard])

    assert abs(found - true[heard]).max() < SLEW_NS / 5


def test_a_clock_without_slews_is_left_to_least_squares():
    x, signs, y, true = link(120, [])
    y[::14] += 700_000

    assert (hedged(x, signs, y, true) == true).all()
