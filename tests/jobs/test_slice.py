"""The first seeds of `make jobs`, and what the simulator itself rests on."""

import pytest

from jobs import families, unseen
from jobs.judge import Class
from jobs.scoreboard import markdown, play_all

JOBS = 250


@pytest.fixture(scope="module")
def scores():
    return play_all(range(JOBS))


def test_no_job_is_wrong_with_exit_0_and_few_healthy_ones_are_alarmed(scores):
    def listed(*kinds):
        return [str(score) for score in scores if score.ruling.kind in kinds]

    healthy = [score for score in scores if not score.causes]
    widths = sorted(each.ruling.looseness for each in healthy if each.ruling.looseness)

    assert listed(Class.WRONG, Class.CRASHED) == []
    assert len(listed(Class.FALSE_ALARM)) <= len(healthy) // 100, listed(Class.FALSE_ALARM)
    assert len(listed(Class.OTHER_CAUSE)) <= len(listed(Class.TRUE_CAUSE)) // 10
    assert widths[len(widths) // 4] < 2  # open bounds would always be right
    assert len({name for score in scores for name in score.formats}) == 17
    assert f"| **All** | {JOBS} | {len(healthy)} |" in markdown(scores)


@pytest.mark.parametrize("seed", range(5))
def test_a_seed_always_gives_the_same_files(tmp_path, seed):
    def drawn(folder):
        folder.mkdir()
        commands = families.draw(seed, folder).commands
        return commands, [path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()]

    assert drawn(tmp_path / "first") == drawn(tmp_path / "again")


def test_the_manual_lists_each_kind_that_no_method_can_see(request):
    manual = (request.config.rootpath / "docs/bounds.md").read_text().lower()
    kinds = [each for name, each in vars(unseen).items() if name.isupper() and type(each) is str]

    assert len(kinds) == 8
    assert [kind for kind in kinds if kind not in manual] == []
