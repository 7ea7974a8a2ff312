import re

import pytest

from support.command import run
from support.ktrace import Kernel, saved
from support.needs import shared
from unwarp import UnwarpError
from unwarp.formats.ktrace.kdump import kdump_pages
from unwarp.formats.ktrace.listing import Style

NET = Kernel()
TWO = [
    NET.emul(5000),
    NET.call(4, [1, 0x2000, 6], 1647),
    NET.namei(b"/tmp", 6000, pid=700),
    NET.io(1, 1, b"ab\ncd\n", 7000),
    NET.switch(True, 10**9),
]


def lines(tmp_path, records, **style):
    pages = kdump_pages(saved(tmp_path, records), Style(**style), pytest.fail)
    return b"".join(pages).decode("ascii").splitlines()


def test_the_2010_trace_prints_as_kdump_did_but_for_the_sign():
    printed = shared("ktrace/netbsd4-i386-emul-warp.kdump-R.txt").read_text()

    done = run("kdump", "-Rf", shared("ktrace/netbsd4-i386-emul-warp.ktrace"))

    assert done.stdout.rstrip() == printed.rstrip().replace("-1.999996647", "-0.000003353")


def test_ktrace_out_is_the_default_and_columns_come_in_kdumps_order(tmp_path):
    saved(tmp_path, TWO)

    assert run("kdump", "-R", "-E", "-T", "-p693", "-t", "ci", cwd=tmp_path).stdout == (
        "   693      1 cat      1280936334.715001647 0.000000000 0.000000000 "
        "CALL  write(1,0x2000,6)\n"
        "   693      1 cat      1280936334.715007000 0.000005353 0.000005353 "
        "GIO   fd 1 wrote 6 bytes\n"
        '       "ab\n\tcd\n       "\n'
    )


def test_a_pipe_is_read_and_damage_is_named_on_standard_error():
    done = run("kdump", "-f", "-", "-m", "0", input=b"".join(TWO)[:-3], text=False)

    assert len(done.stdout.splitlines()) == 4
    assert b"byte 220: truncated" in done.stderr


@pytest.mark.parametrize(
    ("letters", "labels"),
    [("w", "CSW"), ("+", "EMUL CALL NAMI GIO"), ("A-ci", "EMUL NAMI CSW"), ("-enw", "CALL GIO")],
)
def test_letters_choose_types(tmp_path, letters, labels):
    listed = lines(tmp_path, TWO, letters=letters, data_bytes=0)

    assert [line.split()[3] for line in listed] == labels.split()


def test_an_unknown_letter_is_refused_with_the_systems_own(tmp_path):
    with pytest.raises(UnwarpError, match=r"(?s)not a trace point of netbsd.*e EMUL"):
        lines(tmp_path, TWO, letters="y")


def test_freebsd_hides_threads_and_process_records_and_counts_microseconds(tmp_path):
    kernel = Kernel("freebsd-v0-64")
    records = [kernel.record(10, kernel.pack("I", 0x209), 0)]
    records += [kernel.call(20, [], 9000, tid=100080), kernel.ret(20, 7, 4000, tid=100081)]

    assert lines(tmp_path, records, elapsed=True) == [
        "   693 cat      0.000000 CALL  getpid",
        "   693 cat      -0.000005 RET   getpid 7",
    ]
    assert lines(tmp_path, records, threads=True, pid=100081) == [
        "   693 100081 cat      RET   getpid 7"
    ]


def test_no_byte_of_a_trace_can_control_the_terminal(tmp_path):
    hostile = bytes(range(1, 256))
    records = [NET.namei(hostile, 1, comm=b"\x1b[2J\n\x9b"), NET.io(1, 1, b"\0" + hostile, 2)]

    listed = lines(tmp_path, [*NET.session(), *records])

    assert all(re.fullmatch(r"[\t -~]*", line) for line in listed)
    assert any("\\^[[2J\\n\\M^[" in line for line in listed)
    assert max(len(line.expandtabs()) for line in listed[-8:]) < 80


def test_relative_times_run_on_across_windows(tmp_path):
    records = [NET.call(20, [], 7 * step) for step in range(45_000)]

    assert {line.split()[3] for line in lines(tmp_path, records, relative=True)[1:]} == {
        "0.000000007"
    }


def test_an_empty_file_lists_nothing(tmp_path):
    assert lines(tmp_path, []) == []
