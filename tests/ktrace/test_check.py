"""The reader's excuses and the general order check, together."""

import json

import pytest

import unwarp
from support.command import run
from support.ktrace import Kernel, offsets_of, saved
from support.needs import shared

NET = Kernel()
SECOND = 10**9


def verdicts(path):
    return [(finding.code, finding.verdict) for finding in unwarp.check(path).findings]


def stepped(step_ns):
    """Two processes that take turns, and a clock that is set back half-way."""
    return [
        NET.call(20, [], 9 * SECOND + row * 5000 - step_ns * (row >= 50), pid=693 + row % 2)
        for row in range(100)
    ]


def test_the_2010_trace_gets_its_answer():
    path = shared("ktrace/netbsd4-i386-emul-warp.ktrace")

    (finding,) = json.loads(run("check", path, "--json").stdout)["findings"]

    assert (finding["code"], finding["verdict"]) == ("backward-step", "benign")
    assert [(it["offset"], it["magnitude_ns"]) for it in finding["places"]] == [(50, 3353)]
    assert "EMUL" in finding["cause"]
    second = run("dump", path, "--time", "delta").stdout.splitlines()[1]
    assert second.startswith("-0.000003353 ")
    assert second.endswith(" xshowppm CALL  accept(3,0xbfbfe90c,0xbfbfe908)")


@pytest.mark.parametrize("step_ns", [2 * 10**6, SECOND, 3600 * SECOND])
def test_a_wall_clock_step_is_a_fault_even_between_processes(tmp_path, step_ns):
    records = stepped(step_ns)

    (finding,) = unwarp.check(saved(tmp_path, records)).findings

    assert (finding.code, finding.verdict) == ("clock-step", "fault")
    assert (finding.places[0].offset, finding.worst_ns) == (offsets_of(records)[50], step_ns - 5000)


def test_a_wall_clock_step_in_pasted_text_is_a_fault(tmp_path):
    text = run("kdump", "-R", saved(tmp_path, stepped(SECOND // 2))).stdout

    assert verdicts(saved(tmp_path, text.encode(), "text")) == [("clock-step", "fault")]


@pytest.mark.parametrize("first", [NET.namei(b"/a", 5000), NET.emul(2 * SECOND)])
def test_the_same_step_without_the_pattern_is_not_benign(tmp_path, first):
    ((_, verdict),) = verdicts(saved(tmp_path, [first, NET.call(30, [3], 1647)]))

    assert verdict.is_bad


def test_check_takes_the_layout(tmp_path):
    path = saved(tmp_path, NET.session())

    run("check", path, "--ktrace-layout", "netbsd,v1")
    assert "freebsd,big" in run("check", path, "--ktrace-layout", "freebsd,big", status=2).stderr
