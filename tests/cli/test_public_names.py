"""The Python interface: its names are documented, and its arguments agree."""

import re

import unwarp
from support.needs import ROOT


def test_the_manual_lists_exactly_the_public_names():
    section = (ROOT / "docs/python.md").read_text().split("## Every public name")[1]
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))

    assert set(re.findall(r"`(\w+)[`(]", first_cells)) == set(unwarp.__all__)
    assert [getattr(unwarp, name).__name__ for name in unwarp.__all__] == unwarp.__all__


def test_a_lone_rule_is_one_rule(tmp_path):
    trace, rule = ROOT / "examples/faults/cpu-clock-skew", "queue_push < queue_pop by item"

    assert unwarp.check(trace, rules=rule).findings[0].code == "causality"
    assert unwarp.fix(trace, output=tmp_path / "out", match=rule).edits["shift"]


def test_events_may_be_given_as_a_list():
    timeline = unwarp.open(ROOT / "examples/fpga-job/trace")

    assert list(timeline.tables(["app:submit", "app:comp*"])) == ["app:complete", "app:submit"]
