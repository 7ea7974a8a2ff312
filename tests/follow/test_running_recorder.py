"""A recorder is followed while it runs. The finished trace and the true times are the referees."""

import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import unwarp
from support.command import dumped


def untimed(line):
    return [line[key] for key in ("name", "trace", "stream", "context", "fields")]


def test_events_come_out_while_it_runs_and_equal_those_of_the_finished_trace(tmp_path, following):
    (tmp_path / "run").mkdir()
    live, truth = following(tmp_path / "run"), {}
    assert live.step() == []
    with unwarp.Recorder(tmp_path / "run", subbuffer_bytes=1024, subbuffer_count=256) as recorder:
        tick = recorder.event("tick", id="u32")
        fpga = recorder.device("fpga", hz=125e6, bits=32)
        start = fpga.event("start", id="u32")
        for request in range(300):
            fpga.sample(lambda: time.monotonic_ns() // 8 % 2**32)
            before_ns = recorder.now_ns()
            tick(id=request)
            now_ns = recorder.now_ns()
            start.at(now_ns // 8 % 2**32, id=request)
            truth["tick", request], truth["start", request] = (before_ns, now_ns), (now_ns,) * 2
            if request % 50 == 49:
                live.step(0.5)
        live.step(2)
        assert len(live.lines) == 600
        note = recorder.event("note", id="u32", text="string", data="bytes", share="f64")
        note.at(now_ns := recorder.now_ns(), id=0, text="é\n", data=b"\0\1", share=0.5)
        truth["note", 0], offset_ns = (now_ns,) * 2, recorder.epoch_offset_ns
    live.step(0.1)
    assert live.follower.is_done
    finished = dumped(tmp_path / "run")
    assert sorted(map(repr, map(untimed, live.lines))) == sorted(map(repr, map(untimed, finished)))
    for line in live.lines:
        least_ns, most_ns = (ns + offset_ns for ns in truth[line["name"], line["fields"]["id"]])
        earliest_ns, latest_ns = (
            line.get(f"{k}_ns", line["time_ns"]) for k in ("earliest", "latest")
        )
        assert earliest_ns <= most_ns
        assert least_ns <= latest_ns
    widths = [line["latest_ns"] - line["earliest_ns"] for line in live.lines if "latest_ns" in line]
    assert np.median(widths) < 100_000


def test_no_event_is_lost_or_doubled_while_threads_recycle_the_buffers(tmp_path, following):
    def emit(thread):
        for first in range(0, 20_000, 100):
            tick(id=thread * 20_000 + first + np.arange(100))

    with unwarp.Recorder(tmp_path / "run", subbuffer_bytes=2048, subbuffer_count=8) as recorder:
        tick, live = recorder.event("tick", id="u32"), following(tmp_path / "run")
        threads = [threading.Thread(target=emit, args=(number,)) for number in range(2)]
        live.step()
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            live.step(0.01)
    assert sorted(line["fields"]["id"] for line in live.stop()) == list(range(40_000))
    assert sum(finding.lost for finding in live.follower.findings) == 0


def test_a_recorder_that_was_killed_has_ended_and_its_events_are_read(tmp_path):
    script = f"""import os, unwarp
recorder = unwarp.Recorder({str(tmp_path / "run")!r})
recorder.event("tick", id="u32")(id=[1, 2, 3])
os._exit(0)"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert [event["id"] for event in unwarp.follow(tmp_path / "run")] == [1, 2, 3]


def test_a_finished_recording_keeps_its_own_times_and_bounds(tmp_path):
    with unwarp.Recorder(tmp_path / "run") as recorder:
        recorder.event("tick", id="u32")(id=np.arange(500))
    assert list(unwarp.follow(tmp_path / "run")) == list(unwarp.open(tmp_path / "run"))


def test_overwrite_mode_is_refused(tmp_path, following):
    refusal = pytest.raises(unwarp.UnwarpError, match="overwrite mode, which cannot be followed")
    with unwarp.Recorder(tmp_path / "run", mode="overwrite"), refusal:
        following(tmp_path / "run").step()
