import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from unwarp.merging.warps import ordered, unsettled

ORIGIN = 1_800_000_000 * 10**9


@given(st.integers(0, 2**32), st.integers(2, 6))
def test_ordered_messages_go_forwards_and_move_no_more_than_the_clocks_are_off(seed, hosts):
    rng = np.random.default_rng(seed)
    senders = rng.integers(0, hosts, 300)
    receivers = (senders + rng.integers(1, hosts, 300)) % hosts
    errors = np.append(0, rng.integers(-500, 500, hosts - 1))
    true_ns = ORIGIN + rng.integers(0, 20_000, 300)
    sent, received = (
        true_ns + errors[senders],
        true_ns + rng.integers(1, 400, 300) + errors[receivers],
    )

    found = ordered(senders, sent, receivers, received, reference=0)

    assert 0 not in found
    every = ORIGIN + np.arange(-2000, 23_000)
    for host, warp in found.items():
        sent[senders == host] = warp.apply(sent[senders == host])
        received[receivers == host] = warp.apply(received[receivers == host])
        assert (np.diff(warp.apply(every)) >= 0).all()
        assert abs(warp.apply(every) - every).max() <= np.ptp(errors)
    assert (sent < received).all()


def test_a_long_chain_of_reversals_is_followed_to_its_end():
    hops = np.arange(1000)
    messages = np.array(
        [1 + hops % 2, 10 * hops + 10**5 * (hops == 0), 2 - hops % 2, 10 * hops + 5]
    )
    messages[0, 0] = 0

    assert unsettled(messages, ordered(*messages, reference=0), "abc") == []


def test_a_loop_that_no_times_satisfy_is_reported():
    messages = np.array([[1, 200, 2, 100], [2, 150, 1, 150]]).T

    (finding,) = unsettled(messages, ordered(*messages, reference=0), "abc")

    assert (finding.code, finding.verdict) == ("causality", "unexplained")


def test_the_third_side_of_a_triangle_is_mended_by_the_least_move():
    messages = np.array([[0, 100, 1, 120], [1, 200, 2, 195], [2, 300, 0, 320]])

    found = ordered(*messages.T, reference=0)

    assert list(found) == [2]
    assert found[2].apply(np.array([195, 300])).tolist() == [201, 300]
