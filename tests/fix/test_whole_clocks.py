"""Which clocks `fix` moves, and how far, on a made-up format whose true times are known."""

from pathlib import Path

import numpy as np
import pytest

from unwarp.model import EVENT, Batch, Catalog, Trace
from unwarp.repair.moves import find_moves
from unwarp.rules.ties import Ends, Tie, Tied
from unwarp.schema import Clock

US, MS, SECOND = 10**3, 10**6, 10**9
CALL = Tie(("a call", "its service"), (("id",),), "call")
RETURN = Tie(("a service", "its call"), (("id",),), "return", is_certain=False)


class Machine(Tied):
    """Its events are (true time, tie, side, key)."""

    ties = (CALL, RETURN)

    def __init__(self, name, rows, error):
        self.name, self.trace_name, self.files = name, "made", [Path("made")]
        self.clock, self.catalog = Clock(name, absolute=True), Catalog([])
        self.rows = np.array(sorted(rows))
        self.true_ns = self.rows[:, 0]
        self.stamps = self.true_ns + np.int64(error(self.true_ns) if callable(error) else error)

    def read(self, request):
        events = np.zeros(len(self.rows), EVENT)
        events["time_ns"] = events["earliest_ns"] = events["latest_ns"] = self.stamps
        yield Batch.of_records(self, events, np.zeros(0, np.uint8))

    def ends(self, tie):
        own = self.rows[:, 1] == self.ties.index(tie)
        sides = (np.flatnonzero(own & (self.rows[:, 2] == side)) for side in (0, 1))
        return tuple(Ends(rows, self.rows[rows, 3:].astype(np.uint64)) for rows in sides)


def fleet(links, count=200, **errors):
    """Each link is a caller's letter and a server's. One server in twenty ends late."""
    random, rows = np.random.default_rng(5), {name: [] for name in links if name != " "}
    for number, (caller, server) in enumerate(links.split()):
        for key, at in enumerate(random.integers(0, 600 * SECOND, count).tolist(), number * count):
            there, back = (400 * US + random.exponential(200 * US, 2).astype(int)).tolist()
            late = 90 * MS * (key % 20 == 19)
            rows[caller] += [(at, 0, 0, key), (at + there + 2 * MS + back, 1, 1, key)]
            rows[server] += [(at + there, 0, 1, key), (at + there + 2 * MS + late, 1, 0, key)]
    return [Machine(name, own, errors.get(name, 0)) for name, own in rows.items()]


def fixed(machines):
    """Return each moved machine's move, and its usual error."""
    moves = find_moves([Trace("made", Path("made"), "made", machines)])
    now = [moves[at].moved(m.stamps) if at in moves else m.stamps for at, m in enumerate(machines)]
    return {
        machines[at].name: (move, np.quantile(abs(now[at] - machines[at].true_ns), 0.95))
        for at, move in moves.items()
    }


@pytest.mark.parametrize(
    ("links", "errors", "moved"),
    [
        ("ab", {"b": -65 * MS}, "b"),
        ("ab ac ad", {"a": 65 * MS}, "a"),
        ("ab bc", {"b": 65 * MS}, "b"),
        ("ab bc ad ae", {"b": -65 * MS, "c": -65 * MS}, "bc"),
        ("ab bc ad ae", {"b": -65 * MS, "c": -30 * MS}, "bc"),
        ("ab bc cd ad ae de", {"b": -60 * MS, "c": -35 * MS}, "bc"),
        ("ab ba ac bc", {"b": -3600 * SECOND}, "b"),
        ("ab ac bd ae", {"b": -65 * MS, "d": 200 * MS}, "b"),
    ],
)
def test_the_wrong_clocks_move_by_one_constant(links, errors, moved):
    found = fixed(fleet(links, **errors))

    assert "".join(found) == moved
    assert all(move.is_constant and error < 150 * US for move, error in found.values())


@pytest.mark.parametrize("errors", [{}, {"b": -300 * US}, {"b": 65 * MS}])
def test_nothing_moves_while_every_call_starts_first(errors):
    assert not fixed(fleet("ab ac", **errors))


@pytest.mark.parametrize("links", ["ab ac", "ab bc ad", "ab ba bc ac"])
@pytest.mark.parametrize(
    "error", [lambda t: t * -1e-4, lambda t: (t > 540 * SECOND) * -65 * MS], ids=["drift", "step"]
)
def test_a_clock_that_no_constant_mends_follows_its_estimate(links, error):
    found = fixed(fleet(links, 600, b=error))

    assert list(found) == ["b"]
    assert not found["b"][0].is_constant
    assert found["b"][1] < 300 * US


def test_one_wrong_stamp_moves_no_clock():
    caller, server = fleet("ab")
    server.stamps[np.flatnonzero(server.rows[:, 1] == 0)[100]] -= 65 * MS

    assert not fixed([caller, server])


def test_a_clock_that_keeps_time_stays_though_it_is_outnumbered():
    machines = fleet("ab ac", a=65 * MS)
    machines[0].keeps_time = True

    assert list(fixed(machines)) == ["b", "c"]
