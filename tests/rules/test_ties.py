"""Evidence that a format offers itself, on a made-up format of two clocks."""

from pathlib import Path

import numpy as np
import pytest

from unwarp.checks.causality import check_rules
from unwarp.errors import UnwarpError
from unwarp.model import EVENT, Batch, Catalog, Trace
from unwarp.rules import match
from unwarp.rules.ties import Ends, Tie, Tied
from unwarp.schema import Clock

CALL = Tie(("a call", "its answer"), (("id",),), "call")
BARRIER = Tie(("a start", "an end"), (("id",),), "barrier", is_collective=True)
HABIT = Tie(("a call", "its answer"), (("id",),), "habit", is_certain=False)


class Made(Tied):
    """Its events are (time, 0 for a first or 1 for a second, key), two to a batch."""

    def __init__(self, name, tie, rows):
        self.name, self.trace_name, self.files = name, "made", [Path("made")]
        self.clock, self.catalog = Clock(name, absolute=True), Catalog([])
        self.ties, self.rows = [tie], np.array(rows)

    def read(self, request):
        for at in range(0, len(self.rows), 2):
            events = np.zeros(len(times := self.rows[at : at + 2, 0]), EVENT)
            events["time_ns"] = events["earliest_ns"] = events["latest_ns"] = times
            events["ticks"] = times
            yield Batch.of_records(self, events, np.zeros(0, np.uint8))

    def ends(self, tie):
        sides = (np.flatnonzero(self.rows[:, 1] == side) for side in (0, 1))
        return tuple(Ends(rows, self.rows[rows, 2:].astype(np.uint64)) for rows in sides)


def made(tie, *streams):
    own = [Made(f"clock{n}", tie, rows) for n, rows in enumerate(streams)]
    return [Trace("made", Path("made"), "made", own)]


def times(pairs):
    return sorted(np.column_stack([pairs.first["time_ns"], pairs.second["time_ns"]]).tolist())


def test_ends_are_paired_by_key_alone_and_a_repeated_first_is_not_guessed_at():
    calls = [(11, 0, 1), (23, 0, 2), (31, 0, 3), (37, 0, 3), (41, 0, 4)]
    answers = [(3, 1, 2), (17, 1, 1), (19, 1, 1), (43, 1, 3)]

    (pairs,) = match(made(CALL, calls, answers), ["Call"])

    assert times(pairs) == [[11, 17], [11, 19], [23, 3]]
    assert (pairs.ambiguous, pairs.unmatched) == (3, 1)


def test_every_end_of_a_collective_follows_every_start():
    (pairs,) = match(made(BARRIER, [(1, 0, 7), (8, 1, 7)], [(2, 0, 7), (9, 1, 7)]), ["barrier"])

    assert {(1, 9), (2, 8)} <= set(map(tuple, times(pairs)))


@pytest.mark.parametrize(
    ("tie", "answer", "is_found"),
    [(CALL, (101, 1, 1), True), (CALL, (701, 1, 1), False), (CALL, (101, 1, 2), False),
     (HABIT, (101, 1, 1), False)],
)  # fmt: skip
def test_check_finds_a_broken_tie_unasked_if_it_is_certain(tie, answer, is_found):
    found = [each.id for each in check_rules(made(tie, [(503, 0, 1)], [answer]), [])]

    assert found == ["causality/untied", "clock-mismatch/behind"] * is_found


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(UnwarpError, match="These files also know: call"):
        match(made(CALL, [(1, 0, 1)]), ["cal"])
