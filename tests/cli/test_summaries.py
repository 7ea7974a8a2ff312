"""Help and summaries put first what most people need, and count whatever they leave out."""

import json
import re

import numpy as np
import pytest

import network
from support.command import run
from support.needs import FPGA_JOB, ROOT
from unwarp.cli.sections import SECTIONS
from unwarp.finding import Diagnosis, Place, Verdict
from unwarp.report.text import with_findings

SCREEN = 50


def test_help_lists_the_everyday_flags_apart_from_the_rare_ones():
    texts = [run(command, "--help").stdout for command in ("merge", "check")]
    everyday, *rare = texts[0].split("\nOptions:\n")[1].split("\n\n")

    assert {"--output", "--match", "--device", "--html"} <= set(everyday.split())
    assert len(everyday.splitlines()) <= 24
    assert [section.partition(":")[0] for section in rare] == list(SECTIONS)
    flags = re.findall(r"^  (--[a-z-]+)", "".join(texts), re.MULTILINE)
    assert {flag for each in SECTIONS.values() for flag in each} <= set(flags)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Hosts on a torus. Some swap two records, some step their clocks, and some are cut short."""
    folder = tmp_path_factory.mktemp("fleet")
    paths, _ = network.write(folder, network.Scenario(network.torus(4), 60, 40), seed=1)
    for number, path in enumerate(paths):
        records = np.fromfile(path / "events", network.RECORD)
        if number % 4 == 1:
            records[[50, 51]] = records[[51, 50]]
        if number % 4 == 2:
            records["stamp"][200:] -= 7 * 10**9
        (path / "events").write_bytes(records.tobytes()[: -5 if number % 4 == 3 else None])
    return paths


@pytest.mark.parametrize(
    ("command", "answer"),
    [("check", "has faults"), ("fix", "does not decide"), ("merge", "Do not rely on it")],
)
def test_a_faulty_fleet_fits_a_screen_and_verbose_has_all(fleet, tmp_path, command, answer):
    words = [command, *fleet, *["-o", tmp_path / "out", "--force"] * (command != "check")]
    words += ["--match", network.RULE] * (command == "merge")

    brief, full, as_json = (
        run(*words, *more, status=1).stdout for more in ([], ["-v"], ["--json"])
    )

    assert answer in " ".join(brief.splitlines()[:2])
    assert len(brief.splitlines()) <= SCREEN
    assert full.count("  Why: ") == len(json.loads(as_json)["findings"])
    if command == "merge":
        assert all(f"\n{path.name}: " in full for path in fleet)


@pytest.mark.parametrize("count", [1, 2, 9, 500])
def test_every_finding_is_shown_listed_or_counted(count):
    kinds = (Diagnosis(f"odd/{n}", Verdict.FAULT, "Seen.", "Why.", "Do.") for n in range(count))

    text = with_findings(["Head"], [kind.at(Place("file")) for kind in kinds], verbose=False)

    counted = sum(map(int, re.findall(r"^and (\d+) more", text, re.MULTILINE)))
    assert text.count("fault  odd") + counted == count
    assert len(text.splitlines()) <= SCREEN


@pytest.mark.parametrize(
    ("rule", "budget", "answer"),
    [
        ("app:submit < app:complete by id", [], "The order is certain in 8,379 of 8,379 pairs."),
        ("app:complete < app:submit by id", [], "The order is broken in 8,379 of 8,379 pairs."),
        ("app:submit < app:complete by id", ["--budget", "1s"], "is met."),
        ("app:submit < app:complete by id", ["--budget", "1us"], "is exceeded."),
    ],
)
def test_order_starts_with_its_answer(rule, budget, answer):
    done = run("order", FPGA_JOB / "trace", rule, *budget, status=None)

    assert answer in done.stdout.splitlines()[0]


def test_unmerged_captures_are_not_called_sound(tmp_path):
    captures = ROOT / "examples/captures"  # the server is 35 ms behind

    ordered = run("order", captures, "tcp").stdout
    fixed = run("fix", captures, "--match", "tcp", "-o", tmp_path / "out", status=1).stdout

    assert "unknown in 200 of 200 pairs; 100 are backwards" in ordered.splitlines()[0]
    assert "cannot mend" in fixed.splitlines()[0]
