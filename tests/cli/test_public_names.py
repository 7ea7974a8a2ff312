"""The Python interface: its names are documented, and its arguments agree."""

import inspect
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


def test_a_lone_device_and_a_lone_retime_reach_the_report_whole(tmp_path):
    device = unwarp.Device(retime="app:clock_sample(before_ns)")
    trace, report = ROOT / "examples/fpga-job/trace", tmp_path / "report.html"

    unwarp.merge(trace, devices=device, output=tmp_path / "out", html=report)

    assert "clock_sample(before_ns)" in report.read_text()
    assert "--retime a " not in report.read_text()


def test_the_manual_gives_every_keyword_of_a_function():
    listed = re.findall(r"^\| `(\w+)\((.*?)\)` \|", (ROOT / "docs/python.md").read_text(), re.M)

    assert len(listed) > 10
    for name, words in listed:
        parameters = inspect.signature(getattr(unwarp, name)).parameters.values()
        wanted = {each.name for each in parameters if each.kind != each.VAR_KEYWORD}
        assert wanted <= set(re.findall(r"\w+", words)), name
