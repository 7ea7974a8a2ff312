"""Many hosts. Each simulated event's place in its trace says which true time it has."""

import numpy as np
import pytest

from support.memory_traces import memory_trace
from unwarp.rules import match

RULE = "a < b by id"


def hosts_of(rows, count):
    """Given (host, true time, name, id), return traces on clocks a second apart."""
    return [
        memory_trace(
            f"h{host}",
            s=sorted((at + host * 10**9, name, {"id": n}) for h, at, name, n in rows if h == host),
        )
        for host in range(count)
    ]


def true_ns(events):
    return events["time_ns"] - events["stream"].astype(int) * 10**9


def test_every_message_of_a_mesh_is_paired_with_its_own_ends():
    rng, rows = np.random.default_rng(1), []
    for n in range(600):
        sender, receiver = rng.choice(40, 2, replace=False).tolist()
        rows += [(sender, 1000 * n, "a", n), (receiver, 1000 * n + 77, "b", n)]

    (pairs,) = match(hosts_of(rows, 40), [RULE])

    assert (true_ns(pairs.second) - true_ns(pairs.first)).tolist() == [77] * 600


@pytest.mark.parametrize(("hosts", "each"), [(3, 1), (24, 1), (2, 4), (3, 2)])
def test_a_collective_gives_true_pairs_in_proportion_to_its_ranks(hosts, each):
    rng, rows, ranks = np.random.default_rng(hosts), [], hosts * each
    for op in range(20):
        begins = op * 10**5 + rng.choice(10**4, ranks, replace=False)
        for rank, begin in enumerate(begins.tolist()):
            end = int(begins.max()) + 100 + rank
            rows += [(rank // each, begin, "a", op), (rank // each, end, "b", op)]

    (pairs,) = match(hosts_of(rows, hosts), [RULE])

    assert (len(pairs), pairs.unmatched, pairs.ambiguous) == (20 * (2 * ranks - 1), 0, 0)
    assert (true_ns(pairs.second) - true_ns(pairs.first)).min() == pytest.approx(100, abs=ranks)
    assert len(set(zip(pairs.first["stream"], pairs.second["stream"], strict=True))) < 2 * hosts


def test_a_token_that_is_passed_on_is_no_collective():
    rows = [
        ((hop + side) % 3, 1000 * n + 100 * hop + 50 * side, "ab"[side], n)
        for n in range(20)
        for hop in range(3)
        for side in range(2)
    ]

    (pairs,) = match(hosts_of(rows, 3), [RULE])

    assert (len(pairs), pairs.ambiguous, len(pairs.remarks)) == (0, 120, 1)
