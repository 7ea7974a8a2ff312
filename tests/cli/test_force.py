"""--force replaces what unwarp wrote, and nothing else."""

import shutil

import pytest

import unwarp
from support.needs import FPGA_JOB, ROOT

OVERLAP = ROOT / "examples" / "faults" / "packet-overlap"
RECORDING = ROOT / "tests" / "record" / "frozen" / "finished"
KTRACE = ROOT / "examples" / "ktrace.out"
SAMPLES = {"ticks": [0, 10**6], "before_ns": [0, 10**6], "after_ns": [900, 10**6 + 900]}

FOLDERS = {
    "fix": lambda out: unwarp.fix(OVERLAP, output=out, force=True),
    "fix, a copy": lambda out: unwarp.fix(FPGA_JOB / "trace", output=out, force=True),
    "fix, several": lambda out: unwarp.fix(KTRACE, RECORDING, output=out, force=True),
    "ctf": lambda out: unwarp.export(KTRACE, output=out, to="ctf", force=True),
    "parquet": lambda out: unwarp.export(KTRACE, output=out, to="parquet", force=True),
    "merge": lambda out: unwarp.merge(OVERLAP, output=out, html=out / "report.html", force=True),
}
FILES = {
    "sync": lambda out: unwarp.sync(SAMPLES, 10**9, output=out, force=True),
    "perfetto": lambda out: unwarp.export(KTRACE, output=out, to="perfetto", force=True),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("earlier", FOLDERS)
def test_any_earlier_output_is_replaced(tmp_path, earlier):
    FOLDERS[earlier](tmp_path / "out")

    FOLDERS["ctf"](tmp_path / "out")

    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names == {"index", "ktrace.out", "metadata"}


@pytest.mark.parametrize("name", ["notes.txt", "unwarp/notes.json", "week1/.hidden"])
@pytest.mark.parametrize("command", FOLDERS)
def test_a_file_that_the_user_added_to_an_output_is_named_and_kept(tmp_path, command, name):
    out = tmp_path / "out"
    FOLDERS[command](out)
    (out / name).parent.mkdir(exist_ok=True)
    (out / name).write_text("The bug is in the second burst.\n")
    before = contents(out)

    with pytest.raises(unwarp.UnwarpError, match=name):
        FOLDERS[command](out)

    assert contents(out) == before


@pytest.mark.parametrize("trace", [FPGA_JOB / "trace", RECORDING])
def test_a_trace_that_cannot_be_made_again_is_kept(tmp_path, trace):
    before = contents(shutil.copytree(trace, tmp_path / "out"))

    with pytest.raises(unwarp.UnwarpError, match="no part of an earlier output"):
        FOLDERS["fix"](tmp_path / "out")

    assert contents(tmp_path / "out") == before


def test_an_output_of_the_first_release_is_replaced(tmp_path):
    shutil.copytree(ROOT / "tests" / "writers" / "format-1", tmp_path / "out")

    assert FOLDERS["parquet"](tmp_path / "out").events == 13


@pytest.mark.parametrize("command", FILES)
def test_a_file_never_replaces_a_folder(tmp_path, command):
    (tmp_path / "out").mkdir()

    with pytest.raises(unwarp.UnwarpError, match="is a folder"):
        FILES[command](tmp_path / "out")


def test_the_demo_replaces_its_own_folders_only(tmp_path):
    unwarp.demo(tmp_path)
    unwarp.demo(tmp_path, force=True)
    (tmp_path / "demo-input" / "mine").write_text("mine")

    with pytest.raises(unwarp.UnwarpError, match="mine"):
        unwarp.demo(tmp_path, force=True)
