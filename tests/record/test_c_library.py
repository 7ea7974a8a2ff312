import os
import signal
import subprocess

import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.command import dumped, run
from support.needs import missing
from support.recorder import AARCH64, codes, play


def numbers(trace):
    return [event.fields["number"] for event in unwarp.open(trace)]


def recovered(recording):
    """Return the trace that `fix` makes, having left its input as it was."""
    contents = {path: path.read_bytes() for path in recording.rglob("*") if path.is_file()}
    trace = recording.with_name("recovered")
    assert unwarp.fix(recording, output=trace).ok
    assert contents == {path: path.read_bytes() for path in recording.rglob("*") if path.is_file()}
    assert len(babeltrace_events(trace)) == unwarp.check(trace).events
    return trace


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("cc", ["-std=c11"]), ("c++", ["-std=c++11", "-x", "c++"]), (AARCH64, ["-std=c11"])],
)
def test_every_type_of_field_reaches_babeltrace(build, out, compiler, flags):
    play(build("every_type.c", compiler, *flags), out)

    lines = [text.split(" ", 1)[1] for _, text in babeltrace_events(out)]
    assert [(line.split(": ")[0], line.rpartition("{")[2].strip(" }")) for line in lines] == [
        ("bare", ""),
        (
            "whole",
            "a = 255, b = 65535, c = 4294967295, d = 18446744073709551615, "
            "e = -128, f = -32768, g = -2147483648, h = -9223372036854775808",
        ),
        (
            "app:other",
            'single = 1.5, twice = -2.25, text = "text", _data_length = 2, '
            "data = [ [0] = 0x0, [1] = 0xFF ]",
        ),
        ("app:other", lines[3].rpartition("{")[2].strip(" }")),  # 2.0.4 misprints empty strings
        ("bare", ""),
    ]
    empty = {"single": 0, "twice": 0, "text": "", "_data_length": 0, "data": []}
    assert dumped(out)[3]["fields"] == empty
    assert unwarp.check(out).discarded_events == 2


def test_the_command_names_all_that_a_program_needs(tmp_path):
    (tmp_path / "main.c").write_text(
        '#include <unwarp_record.h>\nint main(void) { return unwarp_close(unwarp_open("o", 0)); }'
    )
    include, files = run("sources", "--include").stdout.strip(), run("sources").stdout.splitlines()

    subprocess.run(["cc", "-pthread", f"-I{include}", "main.c", *files], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)

    assert babeltrace_events(tmp_path / "o") == []
    assert codes(tmp_path / "o") == set()


def test_events_after_an_abandoned_reservation_are_recovered(scenes, out):
    play(scenes, "abandon", out, status=-signal.SIGKILL)

    assert "unfinished-recording" in run("check", out, status=1).stdout
    assert "unwarp fix" in run("dump", out, status=2).stderr
    trace = recovered(out)
    assert numbers(trace) == list(range(20_000))
    assert unwarp.check(trace).discarded_events == 2
    assert codes(trace) == {"lost-events"}


def test_an_abandoned_reservation_does_not_stop_a_flight_recorder(scenes, out):
    play(scenes, "abandon", out, "overwrite", status=-signal.SIGKILL)

    trace = recovered(out)
    found = numbers(trace)
    assert found[:20] == list(range(20))  # its sub-buffer could not be overwritten
    assert found[-900:] == list(range(19_100, 20_000))
    assert len(found) + unwarp.check(trace).discarded_events == 20_002


@pytest.mark.parametrize("mode", [[], ["overwrite"]])
def test_a_kill_at_any_moment_loses_no_committed_event(scenes, out, mode):
    with subprocess.Popen([scenes, "flood", out, *mode], stdout=subprocess.PIPE) as process:
        for _ in range(300):
            process.stdout.readline()
        process.kill()
        committed = max([30_000, *map(int, process.stdout.read().split())])

    trace = recovered(out)
    found = numbers(trace)
    assert found == sorted(set(found))
    assert committed <= len(found) + unwarp.check(trace).discarded_events <= committed + 100
    assert found[-1] >= committed - 1 if mode else found[0] == 0
    assert codes(trace) <= {"lost-events"}


def test_a_live_recording_is_not_fixed(out, tmp_path):
    with unwarp.Recorder(out):
        assert "still recording" in run("fix", out, "-o", tmp_path / "fixed", status=2).stderr


def test_a_forked_child_records_into_the_same_trace(scenes, out):
    play(scenes, "fork", out)

    assert sorted(numbers(out)) == list(range(2100))
    assert codes(out) == set()


def test_a_full_disk_drops_and_counts_and_leaves_a_recording_to_fix(scenes, out):
    done = play(scenes, "full-disk", out, status=1)

    assert done.stderr.count("new events are dropped and counted") == 1
    assert [path.name for path in out.iterdir()] == ["unwarp"]
    trace = recovered(out)
    found = numbers(trace)
    assert found == list(range(len(found)))
    assert 30_000 < len(found) < 50_000
    assert len(found) + unwarp.check(trace).discarded_events == 50_000


def test_recording_goes_on_when_the_disk_has_room_again(scenes, out):
    play(scenes, "disk-freed", out)

    found = numbers(out)
    assert found[-1000:] == list(range(50_000, 51_000))
    assert 0 < unwarp.check(out).discarded_events == 51_000 - len(found)


def test_a_skewed_counter_is_found_and_time_never_goes_back(scenes, out):
    if len({cpu % 2 for cpu in os.sched_getaffinity(0)}) < 2:
        missing("this needs two CPUs")

    (warning,) = play(scenes, "skewed", out).stderr.splitlines()

    assert "not taken as synchronised" in warning
    assert "docs/record.md" in warning
    lines = [text for _, text in babeltrace_events(out)]
    assert [int(line.split()[-2]) for line in lines] == list(range(80_000))
    assert len({line.split("cpu_id = ")[1].split()[0] for line in lines}) > 1
    assert codes(out) == set()
