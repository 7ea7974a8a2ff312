"""The folders under frozen/ are version 1 as it was first written, on a little-endian machine.

Both come from one simulated run: `step` 0 to 39 on two CPUs, 100 us apart;
`step` 40 at an explicit time; and `dma` 41 on a 125 MHz device.
"""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import unwarp
from support.babeltrace import babeltrace_events
from support.command import dumped, run
from support.recorder import codes
from unwarp.native.recorder import recover

FROZEN = Path(__file__).with_name("frozen")
TRUTH = json.loads((FROZEN / "true_times.json").read_text())
BUFFERS = "unwarp/unfinished/buffers"


def copy_of(name, tmp_path):
    return Path(shutil.copytree(FROZEN / name, tmp_path / name))


def patch(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def assert_holds_the_truth(trace):
    events = dumped(trace)
    assert sorted(event["fields"]["id"] for event in events) == list(range(42))
    for event in events:
        earliest, latest = (
            event.get(key, event["time_ns"]) for key in ("earliest_ns", "latest_ns")
        )
        assert earliest <= TRUTH[event["fields"]["id"]] <= latest < earliest + 5000
    assert codes(trace) == set()


def test_a_version_1_trace_opens_with_bounds():
    assert_holds_the_truth(FROZEN / "finished")


def test_a_version_1_recording_is_recovered(out):
    run("fix", FROZEN / "unfinished", "-o", out)

    assert_holds_the_truth(out)


def test_bounds_survive_a_fix_and_a_merge(tmp_path):
    run("fix", FROZEN / "finished", "-o", tmp_path / "fixed")
    run("merge", FROZEN / "finished", "-o", tmp_path / "merged")

    assert_holds_the_truth(tmp_path / "fixed")
    assert_holds_the_truth(tmp_path / "merged")


def test_newer_versions_are_refused(tmp_path, out):
    finished, unfinished = copy_of("finished", tmp_path), copy_of("unfinished", tmp_path)
    patch(finished / "unwarp" / "cpu_0.samples", 8, b"\2")
    patch(unfinished / BUFFERS, 8, b"\2")

    assert "format version 2" in run("check", finished, status=2).stderr
    assert "format version 2" in run("fix", unfinished, "-o", out, status=2).stderr
    assert not out.exists()
    metadata = finished / "metadata"
    metadata.write_text(metadata.read_text().replace("recording = 1", "recording = 3"))
    assert "format version 3" in run("check", finished, status=2).stderr


def test_without_its_samples_a_trace_claims_no_bounds(tmp_path):
    trace = copy_of("finished", tmp_path)
    shutil.rmtree(trace / "unwarp")

    stamped = [event for event in dumped(trace) if event["stream"] != "explicit"]
    assert {(event["earliest_ns"], event["latest_ns"]) for event in stamped} == {(None, None)}
    assert codes(trace) == {"missing-samples"}


def test_a_drained_file_that_was_cut_short_is_salvaged_and_reported(tmp_path, out):
    drained = copy_of("unfinished", tmp_path) / "unwarp" / "unfinished" / "cpu-0"
    drained.write_bytes(drained.read_bytes()[:-40])

    run("fix", tmp_path / "unfinished", "-o", out, status=1)

    assert 35 < len(babeltrace_events(out)) < 42
    assert codes(out) == {"corrupt"}


@pytest.mark.parametrize("name", ["unfinished", "finished"])
@given(random=st.randoms(use_true_random=False))
def test_damaged_files_give_a_trace_or_a_clear_error(tmp_path_factory, name, random):
    trace = copy_of(name, tmp_path_factory.mktemp("damaged"))
    path = random.choice(sorted(path for path in (trace / "unwarp").rglob("*") if path.is_file()))
    in_use = [offset for offset, byte in enumerate(path.read_bytes()) if byte]
    for _ in range(random.randint(1, 4)):
        patch(path, random.choice(in_use), random.randbytes(random.choice([1, 8])))

    try:
        if name == "unfinished":
            recover(trace, trace := trace.with_name("recovered"))
        result = unwarp.check(trace)
    except unwarp.UnwarpError as error:
        assert error.place  # noqa: PT017
    else:
        is_told = any(finding.verdict != "benign" for finding in result.findings)
        assert result.events == 42 or (name == "unfinished" and result.events < 42 and is_told)
