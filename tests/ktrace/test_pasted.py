import pytest

import unwarp
from support.command import run
from support.ktrace import T0, Kernel, read, saved
from support.needs import shared
from unwarp.formats.ktrace import pasted

FORK = """\
   693      1 viewer   0.000004470 CALL  write(9,0x806c000,0x2800)
   721      1 viewer   0.000012292 EMUL  "netbsd"
   721      1 viewer   -1.999997486 RET   fork 0
   693      1 viewer   0.000005866 GIO   fd 9 wrote 4088 bytes
"""


def findings_of(tmp_path, text, encoding="utf-8"):
    return read(saved(tmp_path, text.encode(encoding), "mail.txt")).findings


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (FORK, "utf-8"),
        (f"Hello,\n\nI saw this:\n\n{FORK}\nAny idea why?\n", "utf-8-sig"),
        ("".join(f"> >{line}" for line in FORK.splitlines(True)), "utf-8"),
        ("".join(f"Ann> {line.strip()}\n\n" for line in FORK.splitlines()), "utf-8"),
        (FORK.replace("\n", "\r\n"), "utf-16"),
        (FORK.replace(" ", "\u00a0").replace("-", "\u2212"), "utf-8"),
        (FORK.replace(" ", "\u00a0"), "latin-1"),
        (FORK.replace("      1 ", " ").rstrip(), "utf-8"),
        ("".join(f"\x1b[32m{line}\x1b[0m\n" for line in FORK.splitlines()), "utf-8"),
        (FORK.replace("RET", "\x1b[01;31m\x1b[KRET\x1b[m\x1b[K"), "utf-8"),
        ("".join(f"[   71.000001] {line}" for line in FORK.splitlines(True)), "utf-8"),
        ("".join(f"Dec 25 19:00:00 box kdump: {line}" for line in FORK.splitlines(True)), "utf-8"),
        ("".join(f"2026-12-25T19:00:00.1Z {line}" for line in FORK.splitlines(True)), "utf-8"),
    ],
)
def test_a_misprinted_step_is_translated_and_judged(tmp_path, text, encoding):
    (finding,) = findings_of(tmp_path, text, encoding)

    (place,) = finding.places
    assert (finding.code, finding.verdict, finding.worst_ns) == ("backward-step", "benign", 2514)
    assert "-1.999997486" in place.detail
    assert "-2,514 ns" in place.detail
    line = text.encode(encoding)[place.offset :].decode(encoding.replace("-16", "-16le"))
    assert line.startswith("721")
    assert "fork" in line.splitlines()[0]


def test_a_mended_kdump_is_read_plainly(tmp_path):
    text = FORK.replace("-1.999997486", "-0.000002514") + FORK.splitlines(True)[2]

    result = read(saved(tmp_path, text.encode()))

    assert [(it.verdict, it.count, it.worst_ns) for it in result.findings] == [("benign", 1, 2514)]
    assert result.times[-1] - result.times[-2] == -1_999_997_486
    assert result.excused == [1]


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        (FORK.replace('EMUL  "netbsd"', "CALL  getpid"), ["-2,514 ns", "-1,999,997,486 ns"]),
        (FORK.replace("-1.999997486", "-3.250000"), ["-2,750,000,000 ns", "-3,250,000,000 ns"]),
        (FORK.splitlines()[2], ["-2,514 ns"]),
        (
            FORK.replace('   721      1 viewer   0.000012292 EMUL  "netbsd"', "Later:"),
            ["-2,514 ns"],
        ),
    ],
)
def test_a_step_that_no_rule_explains_gets_both_readings(tmp_path, text, readings):
    (finding,) = findings_of(tmp_path, text)

    assert finding.verdict == "unexplained"
    assert all(reading in finding.places[0].detail for reading in readings)


@pytest.mark.parametrize("flags", [["-R"], ["-T"], ["-E"], ["-T", "-E", "-R"], ["-E", "-R"]])
def test_our_own_listing_reads_back_to_the_same_steps(tmp_path, flags):
    kernel = Kernel()
    path = saved(tmp_path, [kernel.emul(10**6 + 502), *kernel.session(4)])

    result = read(saved(tmp_path, run("kdump", path, *flags).stdout.encode(), "listing"))

    times = read(path).times
    origin = 0 if "-T" in flags else T0 + times[0]
    assert result.times == [at - origin for at in times]
    assert [(it.verdict, it.worst_ns) for it in result.findings] == [("benign", 502)]


def test_the_2010_post_is_read_whole():
    result = read(shared().parent / "background" / "ktrace-goes-backwards.txt")

    (finding,) = result.findings
    assert finding.verdict == "benign"
    assert [place.magnitude_ns for place in finding.places] == [3353, 2514]


def test_text_without_times_is_not_a_trace():
    assert not pasted.recognises(b"   693      1 viewer   CALL  write(9,0x806c000,0x2800)\n")


@pytest.mark.parametrize("row", [0, 1, 4])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Any idea why?", ("skipped-lines", "benign")),
        ("   693      1 viewer   0.0000#4470 CALL  getpid", ("corrupt", "unexplained")),
        ("   693      1 viewer   0.000004470 NEW   thing", ("corrupt", "unexplained")),
        ("   693      1 viewer   0.00000", ("corrupt", "unexplained")),
        ("   693      1 viewer   0.000004470 CALL  re" + "\0" * 90, ("corrupt", "unexplained")),
        ("   693      1 vi" + "\0" * 90 + "/motd", ("corrupt", "unexplained")),
    ],
)
def test_a_skipped_line_is_counted_wherever_it_stands(tmp_path, row, line, expected):
    lines = FORK.splitlines(True)
    lines.insert(row, line + "\n")

    report = unwarp.check(saved(tmp_path, "".join(lines).encode()))

    (found,) = [it for it in report.findings if it.code != "backward-step"]
    assert (report.events, found.count, (found.code, found.verdict)) == (4, 1, expected)
    assert found.places[0].offset == len("".join(lines[:row]))


def test_a_listing_that_is_cut_before_a_lines_time_is_not_whole(tmp_path):
    path = saved(tmp_path, (FORK + "   693      1 vi").encode())

    assert "corrupt" in [it.code for it in unwarp.check(path).findings]


def test_a_records_data_is_not_a_skipped_line(tmp_path):
    path = saved(tmp_path, (FORK + '       "one\n        two"\n').encode())

    assert [it.code for it in unwarp.check(path).findings] == ["backward-step"]
