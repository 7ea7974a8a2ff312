"""`unwarp export` as a command: Parquet files, CTF, and how it ends."""

import os
import pty
import resource
import signal
import subprocess
import sys
import time

import duckdb
import numpy as np
import polars
import pyarrow.parquet as pq
import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.command import run
from support.needs import FPGA_JOB, shared
from support.plain_ctf import kernel_like, plain_trace
from unwarp import progress


def test_parquet_of_many_row_groups_reads_alike_in_three_libraries(tmp_path, monkeypatch):
    figures = kernel_like(tmp_path / "t", 150_000)
    monkeypatch.setattr("unwarp.timeline.pieces._BATCH_EVENTS", 5000)
    monkeypatch.setattr("unwarp.timeline.pieces._LOCAL_PIECE_BYTES", 1)
    monkeypatch.setattr("unwarp.writers.parquet._WAITING_BYTES", 100_000)

    result = unwarp.export(tmp_path / "t", output=tmp_path / "out", to="parquet")

    assert (result.events, result.findings, result.remarks) == (150_000, (), ())
    tables = unwarp.open(tmp_path / "t").tables()
    assert sorted(path.name for path in result.path.iterdir()) == [f"{n}.parquet" for n in tables]
    assert pq.ParquetFile(result.path / "sched_switch.parquet").num_row_groups > 15
    for name, table in tables.items():
        path = result.path / f"{name}.parquet"
        assert pq.read_table(path).equals(table)
        assert (np.diff(table["time_ns"]) >= 0).all()
        assert polars.read_parquet(path).equals(polars.from_arrow(table))
        assert duckdb.read_parquet(str(path)).except_(duckdb.from_arrow(table)).fetchall() == []
    files = f"read_parquet('{result.path}/*.parquet', union_by_name = true)"
    ((count, total),) = duckdb.sql(f"select count(*), sum(time_ns) from {files}").fetchall()
    assert (count, total % 2**64) == (150_000, figures["sum_ns_mod_2_64"])


def test_names_cannot_leave_the_folder_or_collide(tmp_path):
    names = ["../../up", "/abs", "..", "a:b", "a_b", "A_B", "a/b", "_hidden", "NUL", "é", "ü"]
    names += ["x" * 400, "x" * 401, "a_b-2"]
    events = [(n, n, n) for n in range(len(names))]
    trace = plain_trace(tmp_path / "in" / "t", [(name, "u32 n;") for name in names], events)
    out = tmp_path / "deep" / "er" / "out"

    unwarp.export(trace, output=out, to="parquet")

    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.parent != trace]
    assert {path.parent for path in files} == {out}
    assert len({path.name.lower() for path in files}) == len(names)
    assert all(path.name[0].isalnum() and path.stem.lower() != "nul" for path in files)
    tables = [pq.read_table(path) for path in files]
    found = {table.schema.metadata[b"event"].decode(): table["n"][0].as_py() for table in tables}
    assert found == {name: n for n, name in enumerate(names)}


def test_hundreds_of_names_need_few_open_files(tmp_path):
    classes = [(f"e{n}", "u32 n;") for n in range(400)]
    trace = plain_trace(tmp_path / "t", classes, [(n, n % 400, n) for n in range(800)])

    done = run(
        *("export", trace, "-o", tmp_path / "out", "--to", "parquet"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )

    assert done.stdout == f"800 events written to {tmp_path / 'out'}\n"
    assert len(list((tmp_path / "out").iterdir())) == 400
    assert pq.read_table(tmp_path / "out" / "e399.parquet")["n"].to_pylist() == [399, 799]


def test_ctf_is_sorted_where_time_steps_back_and_both_are_said(tmp_path):
    trace = plain_trace(tmp_path / "t", [("e", "u32 n;")], [(100, 0, 1), (60, 0, 2), (200, 0, 3)])

    done = run("export", trace, "-o", tmp_path / "out", "--to", "ctf")

    assert [(t, text[-3]) for t, text in babeltrace_events(tmp_path / "out")] == [
        (60, "2"),
        (100, "1"),
        (200, "3"),
    ]
    assert "s0, byte 48: backward-step" in done.stderr
    assert "the events were sorted" in done.stderr


def test_ctf_keeps_bounds_and_takes_a_choice_of_events(merged_job, tmp_path):
    choice = ("--event", "dma_*", "--event", "app:submit", "--begin", "+1s", "--end", "+2s")

    run("export", merged_job, "-o", tmp_path / "out", "--to", "ctf", *choice)

    chosen = list(unwarp.open(merged_job).select("dma_*", "app:submit", begin="+1s", end="+2s"))
    assert list(unwarp.open(tmp_path / "out")) == chosen
    assert [t for t, _ in babeltrace_events(tmp_path / "out")] == [e.time_ns for e in chosen]


def test_what_ctf_1_cannot_express_stays_ctf_2(tmp_path):
    result = unwarp.export(shared("ctf/tc-ctf2-vl-ints"), output=tmp_path / "out", to="ctf")

    assert "is written as CTF 2" in result.remarks[0]
    assert "variable-length integer" in result.remarks[0]


def test_an_output_is_replaced_only_with_force_and_rules_need_perfetto(tmp_path):
    out = tmp_path / "out"
    out.write_text("mine")
    command = ("export", FPGA_JOB / "trace", "-o", out, "--to")

    assert "--force" in run(*command, "perfetto", status=2).stderr
    assert "no place for rules" in run(*command, "ctf", "--rule", "a < b by c", status=2).stderr
    failed = run(*command, "perfetto", "--force", "--rule", "a < b by c", status=2)
    assert 'no event is called "a"' in failed.stderr
    assert out.read_text() == "mine"
    run(*command, "parquet", "--force")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (out / "app_submit.parquet").is_file()


@pytest.mark.parametrize("to", ["parquet", "perfetto", "ctf"])
def test_progress_reaches_the_end(tmp_path, to):
    seen = []

    with progress.listening(lambda *state: seen.append(state)):
        unwarp.export(FPGA_JOB / "trace", output=tmp_path / "out", to=to)

    label, done, total = seen[-1]
    assert label == "exporting"
    assert done > 0.99 * total > 0


#: The command, reading a stream that never ends.
ENDLESS = """
import itertools
from unwarp.cli.main import main
from unwarp.formats.ctf.read.stream import CtfStream

def endless(self, request, batches=CtfStream.batches):
    for _ in itertools.count() if request.fields else [0]:
        yield from batches(self, request)

CtfStream.batches = endless
main()
"""


@pytest.mark.parametrize("to", ["parquet", "perfetto", "ctf"])
def test_a_terminal_gets_a_bar_and_ctrl_c_leaves_nothing(tmp_path, to):
    trace = plain_trace(tmp_path / "t", [("e", "")], [(5, 0)] * 10)
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", ENDLESS, "export", trace, "-o", tmp_path / "out", "--to", to]

    with subprocess.Popen(command, stderr=terminal) as process:
        os.close(terminal)
        shown, deadline = b"", time.monotonic() + 60
        while b"exporting [" not in shown and time.monotonic() < deadline:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(60) == 130
        finally:
            process.kill()
            os.close(screen)

    assert b"exporting [" in shown
    assert [path.name for path in tmp_path.iterdir()] == ["t"]
