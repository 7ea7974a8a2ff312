"""The cases with known answers, and the real traces that babeltrace2 refuses or accepts."""

import json

import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.command import run
from support.needs import shared, shared_names
from unwarp.api.dump import dump_pages
from unwarp.formats.find import open_traces
from unwarp.timeline.selection import Selection

SKEW_RULE = "queue_push < queue_pop by item"
HINTS = {
    "cases/cpu-clock-skew": (["--rule", SKEW_RULE], ["--match", SKEW_RULE]),
    "cases/scaled-counter-wrap": ([], ["--counter", "32@48e6"]),
}


def contents(path):
    files = [path] if path.is_file() else [each for each in path.rglob("*") if each.is_file()]
    return {each.relative_to(path): each.read_bytes() for each in files}


def text(path):
    pages = dump_pages(open_traces([path]), Selection(), "text", "absolute", lambda _: None)
    return b"".join(map(bytes, pages))


@pytest.mark.parametrize("name", shared_names("cases/*/"))
def test_a_case_gets_its_findings_and_its_true_times(tmp_path, name):
    case = json.loads(shared(f"{name}/case.json").read_text())
    check_hints, fix_hints = HINTS.get(name, ([], []))

    report = json.loads(run("check", shared(name), "--json", *check_hints, status=None).stdout)
    run("fix", shared(name), "-o", tmp_path / "once", *fix_hints)
    again = unwarp.fix(tmp_path / "once", output=tmp_path / "twice")

    places = {
        (finding["code"], place["file"], place["offset"]): place
        for finding in report["findings"]
        for place in finding["places"]
    }
    for wanted in case["findings"]:
        place = places[wanted["kind"], str(shared(name) / wanted["file"]), wanted["offset"]]
        assert place.get("count") == wanted.get("count")
        assert (
            abs((place["magnitude_ns"] or 0) - (wanted["magnitude_ns"] or 0))
            <= case["tolerance_ns"]
        )
    assert report["discarded_events"] == case.get("discarded_events", 0)
    times = [time for time, _ in babeltrace_events(tmp_path / "once")]
    errors = [abs(time - true) for time, true in zip(times, case["true_ns"], strict=True)]
    assert max(errors) <= case["tolerance_ns"]
    assert again.edits == {}
    assert contents(tmp_path / "twice") == contents(tmp_path / "once")


def test_a_wrap_without_its_counter_is_repaired_by_a_labelled_guess(tmp_path):
    done = run("fix", shared("cases/scaled-counter-wrap"), "-o", tmp_path / "out")

    _, *edits = map(json.loads, (tmp_path / "out/unwarp/edits.jsonl").read_text().splitlines())
    assert "GUESS" in done.stdout
    assert [edit["guess"] for edit in edits if edit["action"] == "shift"] == [True, True]


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("tc-hello-lost", 32_300),
        ("tc-sync-src", 110_771),
        ("tc-sync-dest", 85_729),
        ("lttng-modules-2.0-pre5", 39_537),
    ],
)
def test_babeltrace_reads_a_trace_that_it_refused(tmp_path, name, events):
    repair = unwarp.fix(shared(f"ctf/{name}"), output=tmp_path / name)

    assert len(babeltrace_events(tmp_path / name)) == events
    assert {finding.code for finding in repair.findings} <= {"lost-events"}


@pytest.mark.parametrize(
    "name", [n for g in ("ctf", "ctf-small", "lttng") for n in shared_names(f"{g}/*/")]
)
def test_fix_leaves_the_events_of_a_healthy_trace_identical(tmp_path, name):
    group, trace = name.split("/")[:2]
    if not json.loads(shared(f"{group}/expected.json").read_text())[trace].get("valid", True):
        done = run("fix", shared(name), "-o", tmp_path / trace, status=None)
        assert (tmp_path / trace).exists() == (done.returncode != 2)
        return

    repair = unwarp.fix(shared(name), output=tmp_path / trace)

    assert (repair.ok, repair.guesses) == (True, 0)
    assert text(tmp_path / trace) == text(shared(name))
    assert repair.after.discarded_events == repair.before.discarded_events
    assert repair.after.discarded_packets == repair.before.discarded_packets
    assert unwarp.fix(tmp_path / trace, output=tmp_path / "twice").edits == {}
