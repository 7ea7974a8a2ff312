"""`@frozen` gives what `dataclass(frozen=True)` gives, which is the referee."""

from dataclasses import dataclass, field, replace

import pytest

from unwarp.values import frozen


def observed(decorator):
    @decorator
    class Point:
        x: int
        note: str = field(default="", compare=False, repr=False)

    @decorator
    class Twin(Point):
        pass

    points = [Point(1), Point(1, "other"), Point(2), Twin(1), replace(Point(2), x=1)]
    equal = [[a == b for b in (*points, 1, (1,))] for a in points]
    return equal, len(set(points)), list(map(repr, points))


@pytest.mark.parametrize("eq", [True, False])
def test_equality_hashes_and_text_are_those_of_a_frozen_dataclass(eq):
    assert observed(frozen(eq=eq)) == observed(dataclass(frozen=True, eq=eq))
