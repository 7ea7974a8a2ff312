"""Where a report may be written."""

import subprocess
import sys

import pytest

import unwarp
from support import needs
from support.ctf import Trace, packet


@pytest.fixture
def trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Trace(tmp_path / "trace").stream(packet([1, 2, 3]))
    return "trace"


@pytest.mark.parametrize(
    "job",
    [
        lambda **options: unwarp.check("missing", **options),
        lambda **options: unwarp.sync("missing", hz=1, **options),
        lambda **options: unwarp.merge("missing", output="out", **options),
        lambda **options: unwarp.fix("missing", output="out", **options),
        lambda **options: unwarp.order("missing", rule="a < b by c", **options),
    ],
)
def test_a_taken_name_is_refused_before_any_input_is_read(tmp_path, job):
    (tmp_path / "report.html").write_text("mine")

    with pytest.raises(unwarp.UnwarpError, match="already exists"):
        job(html=tmp_path / "report.html")

    assert (tmp_path / "report.html").read_text() == "mine"


def test_force_replaces_a_file_and_never_a_folder(tmp_path, trace):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "report.html").write_text("old")

    with pytest.raises(unwarp.UnwarpError, match="is a folder"):
        unwarp.check(trace, html="old", force=True)
    unwarp.check(trace, html="old/report.html", force=True)

    assert (tmp_path / "old" / "report.html").read_text().lstrip().startswith("<!doctype html>")


@pytest.mark.parametrize("path", ["trace", "trace/metadata", "trace/chan_0"])
def test_it_is_not_written_inside_an_input(trace, path):
    with pytest.raises(unwarp.UnwarpError, match="overlaps the input"):
        unwarp.check(path, html="trace/report.html", force=True)


@pytest.mark.parametrize("html", ["out", "out/metadata", "out/trace", "out/trace/report.html"])
def test_it_may_not_spoil_the_output_of_a_merge(tmp_path, trace, html):
    with pytest.raises(unwarp.UnwarpError, match="output"):
        unwarp.merge(trace, output="out", html=html)

    assert not (tmp_path / "out").exists()


def test_it_may_not_become_a_stream_of_a_repair(tmp_path, trace):
    with pytest.raises(unwarp.UnwarpError, match=r"out/unwarp/report\.html"):
        unwarp.fix(trace, output="out", html="out/report.html")
    for force in (False, True):
        unwarp.fix(trace, output="out", html="out/unwarp/report.html", force=force)

    assert unwarp.check("out").findings == []


def test_a_stretch_is_only_for_a_report(trace):
    with pytest.raises(unwarp.UnwarpError, match="Add --html"):
        unwarp.check(trace, begin="+1s")


def test_readers_pass_over_one_at_the_top_of_a_merge(trace):
    for force in (False, True):
        unwarp.merge(trace, output="out", html="out/report.html", force=force)

    report = unwarp.check("out")
    assert (report.events, report.findings) == (3, [])
    printed = subprocess.check_output([needs.program("babeltrace2"), "out"], text=True)
    assert printed.count("tick") == 3


def test_templates_load_only_for_a_report(trace):
    script = (
        "import sys, unwarp; unwarp.check('trace'); unwarp.merge('trace', output='out');"
        "unwarp.sync; print({'jinja2', 'unwarp.report.html.page'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"
