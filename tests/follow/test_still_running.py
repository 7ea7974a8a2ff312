"""Reading a trace once while it is written. Each case has a twin whose writer is gone."""

import gc
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings

import numpy as np
import pytest

import unwarp
from record_session import private_lttng
from support.babeltrace import babeltrace_events
from support.command import run
from support.needs import ROOT, program
from support.relay import build_driver, until


def codes(path):
    return {finding.code for finding in unwarp.check(path).findings}


def events_of(path):
    with pytest.warns(unwarp.TraceWarning) as caught:
        events = list(unwarp.open(path))
    assert [str(each.message).split(": ")[1] for each in caught] == ["still-running"]
    return events


def test_a_running_recorder_gives_its_events_with_bounds(tmp_path, monkeypatch):
    folder, spare, truth = tmp_path / "run", tmp_path / "spare", []
    spare.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spare))
    with unwarp.Recorder(folder, subbuffer_bytes=1024, subbuffer_count=64) as recorder:
        assert events_of(folder) == []
        fpga = recorder.device("fpga", hz=125e6, bits=32)
        tick, start = recorder.event("tick", id="u32"), fpga.event("start", id="u32")
        for request in range(200):
            fpga.sample(lambda: time.monotonic_ns() // 8 % 2**32)
            tick(id=request)
            start.at((now_ns := recorder.now_ns()) // 8 % 2**32, id=request)
            truth.append(now_ns + recorder.epoch_offset_ns)
        starts = [event for event in events_of(folder) if event.name == "start"]
        for event, true_ns in zip(starts, truth, strict=True):
            assert event.earliest_ns <= true_ns <= event.latest_ns
        assert np.median([event.latest_ns - event.earliest_ns for event in starts[:-1]]) < 100_000
        checked = run("check", folder).stdout
        assert "still-running" in checked
        assert "400 events" in checked
        assert "unwarp fix" not in checked
        printed = run("dump", folder)
        assert (printed.stdout.count("\n"), printed.stderr.count("still-running")) == (400, 1)
        unwarp.merge(folder, output=tmp_path / "merged")
        assert len(list(babeltrace_events(tmp_path / "merged"))) == 400
    assert "still-running" not in codes(folder)
    del starts, event
    gc.collect()
    assert not list(spare.iterdir())


@pytest.mark.parametrize("mode", ["discard", "overwrite"])
def test_a_busy_recorder_gives_a_run_without_holes_or_damage(tmp_path, mode):
    def emit():
        for first in range(0, 10**9, 50):
            tick(id=first + np.arange(50))
            progress.append(first + 50)
            if is_done.wait(0.0005):
                return

    is_done, progress = threading.Event(), [0]
    size = 1024 if mode == "discard" else 8
    with unwarp.Recorder(
        tmp_path / "r", subbuffer_bytes=1024, subbuffer_count=size, mode=mode
    ) as r:
        tick, writer = r.event("tick", id="u32"), threading.Thread(target=emit)
        writer.start()
        try:
            until(lambda: progress[-1] > 5000)
            for _ in range(5):
                before = progress[-1]
                with warnings.catch_warnings(action="ignore"):
                    timeline = unwarp.open(tmp_path / "r")
                    ids = timeline.tables(["tick"])["tick"]["id"].to_numpy()
                assert len(set(ids)) == len(ids)
                assert mode == "overwrite" or set(range(before)) <= set(ids.tolist())
                assert len(ids) > 0
                assert codes(tmp_path / "r") <= {"still-running", "lost-events"}
        finally:
            is_done.set()
            writer.join()


def test_a_recorder_that_died_is_not_running(tmp_path):
    script = "import os, sys, unwarp; r = unwarp.Recorder(sys.argv[1]); os.kill(os.getpid(), 9)"
    died = subprocess.run([sys.executable, "-c", script, tmp_path / "r"], check=False)
    assert died.returncode == -signal.SIGKILL
    assert codes(tmp_path / "r") == {"unfinished-recording"}


@pytest.fixture
def trace(tmp_path):
    return shutil.copytree(ROOT / "examples" / "fpga-job" / "trace", tmp_path / "trace")


def stream_of(trace):
    return max((p for p in trace.iterdir() if p.name != "metadata"), key=lambda p: p.stat().st_size)


@pytest.mark.parametrize("size", [3, 30, 200])
def test_half_a_packet_is_damage_only_once_its_writer_is_gone(trace, size):
    times, stream = [time_ns for time_ns, _ in babeltrace_events(trace)], stream_of(trace)
    with stream.open("ab", buffering=0) as file:
        file.write(stream.read_bytes()[:size])
        assert codes(trace) == {"still-running"}
        assert [event.time_ns for event in events_of(trace)] == times
    assert "truncated" in codes(trace)
    assert "still-running" not in codes(trace)


def test_damage_before_the_end_of_a_growing_file_is_reported(trace):
    whole = stream_of(trace).read_bytes()
    with stream_of(trace).open("wb", buffering=0) as file:
        file.write(whole[:200] + whole)
        assert {"still-running"} < codes(trace)


def test_a_reader_or_a_log_in_the_folder_is_no_writer(trace):
    with stream_of(trace).open("rb"), (trace / "out.txt").open("w"):
        assert "still-running" not in codes(trace)


def test_metadata_that_is_still_to_come_is_no_error(trace):
    with (trace / "metadata").open("wb"):
        assert codes(trace) == {"still-running"}
        assert events_of(trace) == []
    with pytest.raises(unwarp.UnwarpError, match="the metadata is empty"):
        unwarp.check(trace)


def test_an_lttng_session_is_running_until_it_is_destroyed():
    program("lttng-sessiond")
    with private_lttng() as lttng:
        driver, folder = build_driver(lttng.home), lttng.home / "session"
        channel = "enable-channel --userspace --subbuf-size=4k --num-subbuf=16 small"
        with lttng.session(folder, channel, "enable-event --userspace -c small app:submit"):
            lttng.run(driver, 0, 1000)
            until(lambda: unwarp.check(folder).events)
            assert codes(folder) == {"still-running"}
            so_far = [event.time_ns for event in events_of(folder)]
        assert "still-running" not in codes(folder)
        assert set() < set(so_far) < {time_ns for time_ns, _ in babeltrace_events(folder)}
