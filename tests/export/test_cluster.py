"""An executor gives the same result as one process: a pool, and a real Dask cluster on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import distributed
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unwarp
from support.command import run
from support.needs import shared
from support.plain_ctf import kernel_like, plain_trace
from unwarp import progress
from unwarp.api.cluster import dask_cluster
from unwarp.timeline import pieces

FORMATS = ("parquet", "perfetto", "ctf")


def contents(path):
    """Parquet may be cut into other row groups; all else is the same byte for byte."""
    files = [path] if path.is_file() else [each for each in path.rglob("*") if each.is_file()]
    return {
        file.relative_to(path): pq.read_table(file)
        if file.suffix == ".parquet"
        else file.read_bytes()
        for file in files
    }


def exported(folder, *paths, **options):
    result = unwarp.export(*paths, output=folder / "out", force=True, **options)
    return result.events, result.findings, result.remarks, contents(result.path)


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(pieces, "PART_BYTES", 1)
    monkeypatch.setattr(pieces, "LEAST_PIECE_BYTES", 1)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Two hosts, one of whose clocks steps back between two packets."""
    folder = tmp_path_factory.mktemp("fleet")
    kernel_like(folder / "big", 200_000, streams=2)
    events = [(time, 0, time) for time in (500, 600, 100, 200, 700, 800)]
    plain_trace(folder / "stepped", [("e", "u32 n;")], events, per_packet=2)
    return folder


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


@given(st.lists(st.lists(st.integers(0, 12), min_size=1, max_size=14), min_size=1, max_size=3))
def test_pieces_join_to_the_merged_order_whatever_the_times_do(streams):
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        for constant in ("PART_BYTES", "LEAST_PIECE_BYTES", "_SAMPLE_EVENTS"):
            patch.setattr(pieces, constant, 1)
        events = [[(t, 0, 100 * s + n) for n, t in enumerate(own)] for s, own in enumerate(streams)]
        trace = plain_trace(Path(name, "t"), [("e", "u32 n;")], *events, per_packet=3)
        with ThreadPoolExecutor(1) as pool:
            unwarp.export(trace, output=Path(name, "out"), to="parquet", executor=pool)
        written = pq.read_table(Path(name, "out", "e.parquet"))["n"].to_pylist()

    expected = []
    while any(events):
        expected.append(min(filter(None, events), key=lambda own: own[0][0]).pop(0)[2])
    assert written == expected


@pytest.mark.parametrize("to", FORMATS)
def test_other_formats_and_a_choice_of_events_work_on_an_executor(tmp_path, small_tasks, to):
    paths = [shared("ktrace/netbsd-amd64-1.ktrace"), shared("ftrace/android-systrace-1.txt")]
    paths += [shared("ctf-small/bt-smalltrace"), shared("lttng/rotation")]
    options = {"to": to, "events": ["[a-zS]*"]}

    with ThreadPoolExecutor(2) as pool:
        apart = exported(tmp_path, *paths, executor=pool, **options)

    assert apart == exported(tmp_path, *paths, **options)


@pytest.mark.parametrize("to", FORMATS)
def test_dask_writes_what_one_process_does(cluster, fleet, tmp_path, small_tasks, monkeypatch, to):
    monkeypatch.chdir(fleet)
    alone = exported(tmp_path, "big", "stepped", to=to)

    with dask_cluster(cluster.scheduler_address) as executor:
        assert exported(tmp_path, "big", "stepped", to=to, executor=executor) == alone

    assert alone[0] == 200_006
    assert "stepped/s0" in [finding.places[0].file for finding in alone[1]]


def test_the_commands_take_a_cluster(cluster, fleet, tmp_path):
    on_cluster = ("--cluster", cluster.scheduler_address)

    reports = [
        json.loads(run("check", "big", "stepped", "--json", *more, cwd=fleet, status=1).stdout)
        for more in ((), on_cluster)
    ]
    done = run("export", "big", "-o", tmp_path / "out", "--to", "parquet", *on_cluster, cwd=fleet)

    assert reports[0] == reports[1]
    assert (done.stdout.split()[0], done.stderr) == ("200,000", "")


@pytest.mark.parametrize("work", ["check", "export"])
def test_the_result_is_the_same_when_a_worker_dies(
    cluster, fleet, tmp_path, small_tasks, monkeypatch, work
):
    monkeypatch.setattr("unwarp.checks.diagnose._PART_BYTES", 1)

    def result(**options):
        if work == "check":
            return unwarp.check(fleet, **options)
        return exported(tmp_path, fleet, to="parquet", **options)

    with distributed.Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        victims = [min(client.run(os.getpid).values())]  # a process of this test's own cluster

    def kill_once(label, done, total):
        if victims and label != "planning":
            assert done < total
            os.kill(victims.pop(), signal.SIGKILL)

    with dask_cluster(cluster.scheduler_address) as executor, progress.listening(kill_once):
        survived = result(executor=executor)

    assert not victims
    assert survived == result()


def test_a_pool_whose_worker_dies_is_explained_and_leaves_nothing(fleet, tmp_path):
    pool = ProcessPoolExecutor(1, get_context("spawn"), initializer=os._exit, initargs=(1,))

    with pool, pytest.raises(unwarp.UnwarpError, match="a worker died"):
        unwarp.export(fleet, output=tmp_path / "out", to="perfetto", executor=pool)

    assert not list(tmp_path.iterdir())


def test_a_scheduler_that_does_not_answer_is_explained(monkeypatch):
    monkeypatch.setattr("unwarp.api.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:  # bound, so that nobody else's server has this port
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"

        with pytest.raises(unwarp.UnwarpError, match="no Dask scheduler"), dask_cluster(address):
            pass


def test_without_dask_the_message_says_how_to_install_it(fleet):
    program = "import sys; sys.modules['distributed'] = None; import unwarp.__main__"
    command = [sys.executable, "-c", program, "check", fleet, "--cluster", "unused"]

    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == 2
    assert f"{sys.executable} -m pip install 'dask[distributed]'" in done.stderr
