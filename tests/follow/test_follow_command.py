"""`merge --follow` as a process: pipes, signals, exit codes, and the output folder."""

import json
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

import unwarp
from support.command import dumped, run, unwarp_command
from support.growing import HZ, RULE, SAMPLES, Bench

PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


def flags(bench, *more):
    return ["merge", bench.trace, "--device", "-", "--hz", str(HZ), "--samples", SAMPLES, *more]


def files_of(folder):
    own = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in own}


def test_sigint_loses_nothing_and_leaves_what_an_offline_merge_would(tmp_path):
    bench, live, offline = Bench(tmp_path), tmp_path / "live", tmp_path / "offline"
    command = unwarp_command(*flags(bench, "--follow", "--delay", "2s", "-o", live))
    rows = bench.log.read_text()
    with subprocess.Popen(command, bufsize=0, **PIPES) as process:
        process.stdin.write(rows.encode())
        for step in range(20):
            packet, more = bench.next()
            bench.write(packet * (step < 19))
            process.stdin.write(more.encode())
            rows += more
            if not step:
                first = process.stdout.readline()
        process.stdin.write(b"629")
        process.send_signal(signal.SIGINT)
        time.sleep(0.1)
        bench.write(packet)  # the tracer still held it
        lines = [json.loads(line) for line in (first + process.stdout.read()).splitlines()]
        errors = process.stderr.read().decode()
        assert process.wait() == 0, errors
    bench.score(lines)
    assert "warning: standard input, byte" in errors
    assert "Followed 320 events, until it was stopped." in errors
    run(*flags(bench, "-o", offline), input=rows)
    assert files_of(live) == files_of(offline) != {}

    def untimed(lines):
        return sorted(
            json.dumps({k: "_ns" in k or v for k, v in x.items() if k != "late"}) for x in lines
        )

    assert untimed(lines) == untimed(dumped(offline))


def test_it_ends_with_its_sources_and_with_0_although_a_rule_is_broken(tmp_path):
    bench = Bench(tmp_path)
    bench.write(*bench.next(1, samples=10))
    more = "--follow", "--idle", "0s", "--rule", "complete < start by id", "--rule", RULE
    done = run(*flags(bench, *more), input=bench.log.read_text())
    bench.score(list(map(json.loads, done.stdout.splitlines())))
    assert "fault  causality  5 places" in done.stderr
    assert "until its sources had ended" in done.stderr


def test_rows_from_a_pipe_are_kept_if_the_last_merge_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    bench = Bench(tmp_path)
    bench.write(*bench.next(1, samples=0))
    more = "--follow", "--idle", "0s", "-o", tmp_path / "out"
    done = run(*flags(bench, *more), input=bench.log.read_text(), status=2)
    folder = Path(done.stderr.split("The rows that were read are in ")[1].splitlines()[0])
    assert [path.read_text() for path in folder.glob("*/*")] == [bench.log.read_text()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--delay", "1s", "-o", "out"], "--delay belongs to --follow"),
        (["--follow", "--json"], "--follow takes no --json"),
        (["--follow", "-o", "host/inside"], "overlaps the input"),
    ],
)
def test_flags_that_do_not_fit_are_refused_before_anything_is_read(tmp_path, arguments, message):
    done = run(*flags(Bench(tmp_path), *arguments), status=2, cwd=tmp_path, input="")
    assert (done.stdout, message in done.stderr) == ("", True)


@pytest.mark.parametrize(
    ("name", "rules", "message"),
    [
        ("fpga.csv", [], "Give a table of ticks as --device"),
        ("captures", [], "cannot be followed: only CTF"),
        ("nowhere", [], "To wait for a trace, make its folder"),
        ("host", ["tcp"], "only by a key"),
        ("host", ["a < b"], "only by a key"),
    ],
)
def test_paths_and_rules_that_cannot_be_followed_are_refused(tmp_path, name, rules, message):
    Bench(tmp_path)
    (tmp_path / "captures").mkdir()
    header = struct.pack("<IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    (tmp_path / "captures/a.pcap").write_bytes(header)
    with pytest.raises(unwarp.UnwarpError, match=message):
        next(unwarp.follow(tmp_path / name, rules=rules))


def test_the_live_demo_finds_the_reset_and_every_true_time_in_its_bounds(tmp_path):
    done = run("demo", "--live", cwd=tmp_path)
    assert "clock-reset" in done.stdout
    assert "800 of 800 true times" in done.stdout
    assert not list(tmp_path.iterdir())
