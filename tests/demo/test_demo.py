"""`unwarp demo`, as a new user runs it."""

import csv
import random
import shlex
import time

import pytest

import unwarp
from support.command import dumped, run
from unwarp.showcase import simulation


def test_it_mends_what_it_shows_to_be_broken_and_its_commands_run(tmp_path):
    printed = run("demo", "my demo", cwd=tmp_path).stdout

    folder = tmp_path / "my demo"
    assert {path.name for path in folder.iterdir()} == {"demo-input", "merged", "report.html"}
    naive, merged = (
        {(event["name"], event["fields"].get("id")): event for event in dumped(path)}
        for path in (folder / "demo-input" / "trace", folder / "merged")
    )
    impossible = sum(
        naive["app:complete", number]["time_ns"] < naive["fpga:dma_start", number]["time_ns"]
        for number in range(400)
    )
    assert impossible > 200
    assert f" {impossible} of 400 requests finish before" in printed
    assert " 0 of 400 requests finish before" in printed
    truth = list(csv.DictReader((folder / "demo-input" / "truth.csv").read_text().splitlines()))
    assert len(truth) == 800
    for row in truth:
        event = merged[row["event"], int(row["id"])]
        assert event["earliest_ns"] <= int(row["true_ns"]) <= event["latest_ns"]

    lines = printed.replace("\\\n", "").splitlines()
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("  unwarp ")]
    for command, status in zip(commands, (1, 0, 0), strict=True):
        run(*command, cwd=tmp_path, status=status)


@pytest.mark.parametrize("name", ["report.html", "merged/mine", "demo-input/mine"])
def test_nothing_is_overwritten_without_force(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")

    with pytest.raises(unwarp.UnwarpError, match="already exists"):
        unwarp.demo(tmp_path)

    assert len(list(tmp_path.iterdir())) == 1
    assert (tmp_path / name).read_text() == "mine"


def test_it_is_right_on_a_slow_machine_that_stalls(tmp_path, monkeypatch):
    chance, clock_ns = random.Random(2), [time.monotonic_ns()]

    def now_ns(_):
        clock_ns[0] += 3 * 10**9 if chance.random() < 0.005 else chance.randint(5_000, 15_000)
        return clock_ns[0]

    monkeypatch.setattr(unwarp.Recorder, "now_ns", now_ns)
    monkeypatch.setattr(simulation, "_PAUSE_S", 0)
    (tmp_path / "report.html").write_text("old")

    done = unwarp.demo(tmp_path, force=True)

    assert done.merged.findings == []
    assert done.before.impossible
    assert (done.after.impossible, done.after.within_bounds) == ([], 800)
    assert done.after.worst_error_ns < 15_000
