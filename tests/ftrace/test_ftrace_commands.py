"""ftrace files through the commands, as a user runs them."""

import json

import pytest

from make_trace_dat import Machine, write_large
from support.babeltrace import babeltrace_events
from support.command import dumped, run
from support.ftrace import KERNEL_TEXT, dat_of, every_kind_of_field
from support.needs import shared, shared_names


def checked(path, status):
    return json.loads(run("check", "--json", path, status=status).stdout)


@pytest.mark.parametrize("name", shared_names("ftrace/*.dat") + shared_names("ftrace/*.txt"))
def test_check_finds_only_the_known_fault_in_real_traces(name):
    expected = json.loads(shared("ftrace/expected.json").read_text())[shared(name).name]

    result = checked(shared(name), status=expected["per_cpu_backward_steps"])

    assert (result["events"], result["first_ns"]) == (expected["records"], expected["first_ns"])
    faults = [(f["code"], f["worst_ns"]) for f in result["findings"] if f["verdict"] != "benign"]
    assert faults == [("backward-step", 2000)] * expected["per_cpu_backward_steps"]


def test_the_benchmarks_trace_is_healthy_and_salvaged_when_cut(tmp_path):
    path = write_large(tmp_path / "trace.dat", 60_000, cpu_count=2)
    whole = checked(path, status=0)
    assert [finding["code"] for finding in whole["findings"]] == ["per-cpu-clock"]

    path.write_bytes(path.read_bytes()[:-4096])  # a page holds 23 rounds of 3 events
    cut = checked(path, status=1)

    assert (cut["events"], cut["findings"][0]["code"]) == (whole["events"] - 69, "truncated")


def test_losses_are_counted_but_are_no_fault(tmp_path):
    (tmp_path / "trace").write_text(KERNEL_TEXT + "CPU:1 [LOST 30 EVENTS]\n")

    assert checked(tmp_path / "trace", status=0)["discarded_events"] == 30


def test_dump_warns_that_cycles_are_not_nanoseconds(tmp_path):
    path = dat_of([5], clock="x86-tsc").write(tmp_path / "trace.dat")

    assert "It counts CPU cycles" in run("dump", path).stderr


def test_dump_merges_the_cpus_and_honours_begin(tmp_path):
    path = dat_of([1, 4, 5], [2, 3, 6]).write(tmp_path / "trace.dat")

    events = dumped(path, "--begin", "0.000000003")

    assert [(e["time_ns"], e["context"]["cpu_id"]) for e in events] == [
        (3, 1),
        (4, 0),
        (5, 0),
        (6, 1),
    ]


def test_babeltrace_reads_a_merged_trace_dat(tmp_path):
    path = every_kind_of_field(Machine(">", 4)).write(tmp_path / "trace.dat")

    run("merge", path, "-o", tmp_path / "merged")

    events = babeltrace_events(tmp_path / "merged")
    assert [time_ns for time_ns, _ in events] == [1000, 1001, 1002, 1003]
    assert "loads = [ [0] = 70000, [1] = 9 ]" in events[0][1]
