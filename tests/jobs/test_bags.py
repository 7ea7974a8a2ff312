"""The first seeds of the simulator's bags."""

from random import Random

from jobs import families
from jobs.families import bags
from jobs.judge import Class
from jobs.scoreboard import play_all


def test_each_bag_is_placed_rightly_or_alarmed_for_its_true_cause(monkeypatch):
    monkeypatch.setattr(families, "draw", lambda seed, folder: bags.draw(Random(seed), folder))

    scores = play_all(range(20))

    assert {each.ruling.kind for each in scores} == {Class.RIGHT, Class.TRUE_CAUSE}, scores
