"""What every command promises: help, exit codes, and outputs that are whole or absent."""

import json
import os
import re
import resource
import signal
import subprocess
import sys

import pytest

from support.command import run, unwarp_command
from support.ctf import Trace, packet
from support.needs import FPGA_JOB, ROOT
from unwarp.checks.lessons import lessons
from unwarp.cli.main import COMMANDS


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", *unwarp_command(*arguments)[1:]]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}


def test_help_does_not_import_numpy_and_check_does_not_import_pyarrow():
    assert {"click", "numpy"} & imported("--help") == {"click"}
    rule = "app:submit < app:complete by id"
    assert {"numpy", "pyarrow"} & imported("check", FPGA_JOB / "trace", "--rule", rule) == {"numpy"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example(command):
    assert re.search(rf"Examples?:\n(.*\n)*?.*unwarp {command}", run(command, "--help").stdout)


def test_every_code_in_the_source_has_a_lesson():
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))

    assert set(re.findall(r'Diagnosis\(\s*"([a-z-]+)"', sources)) <= set(lessons())
    assert "last commit" in " ".join(run("explain", "packet-overlap").stdout.split())
    assert 'mean "clock-step"' in run("explain", "clockstep", status=2).stderr


def test_check_prints_the_documented_json(tmp_path):
    path = Trace(tmp_path).stream(packet([1_000], end=2_840), packet([2_000, 9_000]))

    report = json.loads(run("check", tmp_path, "--json").stdout)

    (finding,) = report.pop("findings")
    assert report == {
        "schema": 1,
        "events": 3,
        "first_ns": 1_000,
        "last_ns": 9_000,
        "discarded_events": 0,
        "discarded_packets": 0,
    }
    assert set(finding) == {
        "code",
        "verdict",
        "count",
        "worst_ns",
        "summary",
        "cause",
        "advice",
        "places",
    }
    assert {"file": str(path), "offset": 81, "magnitude_ns": 840}.items() <= finding["places"][
        0
    ].items()
    run("check", tmp_path, "--strict", status=1)


@pytest.mark.parametrize(
    ("content", "says"),
    [(b"", "is empty"), (b"hello\n" * 50, "BSD ktrace"), (b"PERFILE2" + bytes(99), "--to-ctf")],
)
def test_a_file_that_is_no_trace_gets_a_message(tmp_path, content, says):
    (tmp_path / "file").write_bytes(content)

    message = run("check", tmp_path / "file", status=2).stderr

    assert str(tmp_path / "file") in message
    assert says in message


def test_a_missing_path_is_named(tmp_path):
    assert f"{tmp_path / 'gone'}: no such" in run("dump", tmp_path / "gone", status=2).stderr


@pytest.fixture
def overlapping(tmp_path):
    times = list(range(0, 10**8, 1_000))
    Trace(tmp_path / "in").stream(packet(times[:10], end=10**6), packet(times[10:]))
    return tmp_path / "in"


def test_an_output_is_replaced_only_with_force_and_never_over_the_input(tmp_path, overlapping):
    run("fix", overlapping, "-o", tmp_path / "out")

    assert "--force" in run("fix", overlapping, "-o", tmp_path / "out", status=2).stderr
    for target in (overlapping, overlapping / "inside", tmp_path):
        assert "never changed" in run("fix", overlapping, "-o", target, "--force", status=2).stderr
    run("fix", overlapping, "-o", tmp_path / "out", "--force")
    assert (tmp_path / "out" / "metadata").exists()


def test_a_full_disk_leaves_nothing(tmp_path, overlapping):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = run("fix", overlapping, "-o", tmp_path / "out", status=2, preexec_fn=limit)

    assert f"{tmp_path / 'out'}: cannot be written" in done.stderr
    assert list(tmp_path.iterdir()) == [overlapping]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_leaves_no_output(tmp_path, overlapping, number):
    script = (
        "import os, sys, time, unwarp.progress, unwarp.cli.main\n"
        "def interrupt(label, *_):\n"
        "    if label == 'writing' and not sent:\n"
        f"        sent.append(os.kill(os.getpid(), {int(number)})); time.sleep(0.2)\n"
        "sent = []\n"
        "with unwarp.progress.listening(interrupt): unwarp.cli.main.main()"
    )
    command = [sys.executable, "-c", script, "fix", overlapping, "-o", tmp_path / "out"]

    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert done.stderr.strip() == ""
    left = [path.name for path in tmp_path.iterdir() if path != overlapping]
    assert [name.endswith(".partial") for name in left] == [True] * (number == signal.SIGKILL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_work_that_would_never_return(tmp_path, overlapping, number):
    script = (
        "import os, threading, unwarp.progress, unwarp.cli.main\n"
        "def hang(label, *_):\n"
        "    if label == 'writing':\n"
        f"        os.kill(os.getpid(), {int(number)}); threading.Event().wait()\n"
        "with unwarp.progress.listening(hang): unwarp.cli.main.main()"
    )
    command = [sys.executable, "-c", script, "fix", overlapping, "-o", tmp_path / "out"]

    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=100)

    assert (done.returncode, list(tmp_path.iterdir())) == (128 + number, [overlapping])


@pytest.mark.parametrize("closed", [1, 2])
@pytest.mark.parametrize(("words", "status"), [("check", 0), ("dump", 0), ("dump --end x", 2)])
def test_a_closed_output_changes_no_exit_status(overlapping, words, status, closed):
    run(*words.split(), overlapping, status=status, preexec_fn=lambda: os.close(closed))


TRACE, RULE = FPGA_JOB / "trace", "app:submit < app:complete by id"


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        (["chek", TRACE], 2, "Did you mean 'check'?"),
        ([TRACE], 2, f"unwarp check {TRACE}"),
        (["check", TRACE, "--match", RULE], 2, "--rule"),
        (["check", FPGA_JOB / "fpga.bin"], 2, "--device"),
        (["order", RULE, TRACE], 2, "then the rule"),
        (["order", TRACE], 2, "then the rule"),
        (["merge", TRACE, "--device", "-", "--samples", "app:x", "-o", "none"], 2, "EVENT(ticks"),
        (["kdump", TRACE], 2, "unwarp dump"),
        (["dump", TRACE, "--end", "1.5"], 0, "+1.5s"),
    ],
)
def test_a_slip_is_answered_with_what_was_meant(arguments, status, says):
    assert says in run(*arguments, status=status).stderr


def test_a_report_that_cannot_be_made_stops_the_job_before_it_writes(tmp_path):
    (tmp_path / "file").touch()

    run("merge", TRACE, "-o", tmp_path / "out", "--html", tmp_path / "file/report.html", status=2)

    assert not (tmp_path / "out").exists()


def test_tables_that_lie_beside_a_trace_are_counted_unless_they_are_named():
    folder = ROOT / "examples" / "bench"

    assert "Not read: 2 files" in run("check", folder).stderr
    assert "Not read: 1 file," in run("check", folder, folder / "host.csv", status=None).stderr
    assert run("check", folder / "capture.vcd").stderr == ""
