"""The names, arguments and neighbours that real traces come with."""

import os

import pytest

import unwarp
from support.command import run
from support.ctf import Trace, kinds, packet
from support.needs import shared

SWAPPED = [10**9 + 1_000 * n for n in (*range(50), 51, 50, *range(52, 100))]


def swapped(folder, name="chan_0", **form):
    Trace(folder, **form).stream(packet(SWAPPED), name=name)
    return folder


@pytest.mark.parametrize("framed", [True, False])
def test_a_note_beside_the_streams_is_not_read_as_one(tmp_path, framed):
    folder = swapped(tmp_path / "in", framed=framed)
    (folder / "README").write_text("Recorded on the café's board.\n" * 40, "utf-8")

    repair = unwarp.fix(folder, output=tmp_path / "out")

    assert kinds(repair.before) == [("backward-step", "fault"), ("stray-file", "benign")]
    assert (repair.after.events, repair.findings) == (100, [])


def test_a_stream_keeps_a_name_that_is_not_utf_8(tmp_path):
    name = os.fsdecode(b"chan\xfe")

    repair = unwarp.fix(swapped(tmp_path / "in", name), output=tmp_path / "out")

    assert repair.ok
    assert (tmp_path / "out" / name).is_file()


def test_repeated_and_nested_arguments_are_one_input(tmp_path):
    inner = swapped(tmp_path / "in" / "a")
    (tmp_path / "link").symlink_to(tmp_path / "in")

    unwarp.fix(inner, tmp_path / "in", tmp_path / "link", output=tmp_path / "out")

    assert list((tmp_path / "out").rglob("metadata")) == [tmp_path / "out" / "a" / "metadata"]


def test_the_log_stays_out_of_a_trace_that_has_its_folders_name(tmp_path):
    swapped(tmp_path / "in" / "unwarp")

    repair = unwarp.fix(tmp_path / "in", output=tmp_path / "out")

    assert (repair.findings, repair.log.is_file()) == ([], True)


def test_fix_is_not_advised_for_a_format_that_it_refuses():
    listing = shared("ktrace/netbsd4-i386-emul-warp.kdump-R.txt")
    advice = " ".join(each.advice for each in unwarp.check(listing).findings)

    assert "unwarp fix" not in advice
    assert "unwarp export --to ctf" in advice


def test_dump_warns_of_a_false_wrap_but_not_of_a_silence(tmp_path):
    times = [10**6 + 300 * n for n in range(100)]
    for name, step in (("back", -350), ("silent", 40_000)):
        stamps = times[:50] + [time + step for time in times[50:]]
        Trace(tmp_path / name, "narrow16", framed=False).stream(packet(stamps))

    assert "backward-step" in run("dump", tmp_path / "back").stderr
    assert run("dump", tmp_path / "silent").stderr == ""
