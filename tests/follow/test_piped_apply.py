"""`sync --apply -` prints what a file of the same rows gives, as soon as that is certain."""

import gzip
import json
import subprocess
import threading
from contextlib import contextmanager

import pytest

import unwarp
from support.command import run, unwarp_command

HZ, SECOND = 125_000_000, 10**9
HEADER = "event,arrival_ns,ticks\n"


def samples_of(folder, counter):
    """`counter` gives the reading at each of the seconds 100 to 199."""
    rows = (f"{counter(t)},{t * SECOND - 400},{t * SECOND + 400}\n" for t in range(100, 200))
    (folder / "samples.csv").write_text("ticks,before_ns,after_ns\n" + "".join(rows))
    return folder / "samples.csv"


def saved_map(folder, counter, **limits):
    unwarp.sync(samples_of(folder, counter), HZ, output=folder / "map.json", **limits)
    return folder / "map.json"


def rows_at(counter, seconds, has_arrivals=False):
    rows = [f'"a, b",{t * SECOND + 9000},{counter(t)}\n' for t in seconds]
    return [HEADER.replace("arrival_ns", "arrival_ns" if has_arrivals else "id"), *rows]


def from_file(path, text, *flags, status=0):
    (file := path.with_name("standard input")).write_text(text)
    return run("sync", path, "--apply", file.name, *flags, cwd=path.parent, status=status)


@contextmanager
def piped(path, *flags):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = unwarp_command("sync", path, "--apply", "-", *flags)
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        (watchdog := threading.Timer(60, process.kill)).start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def wide(second):
    return second * HZ


def wrapping(second):
    return second * HZ % 2**32


def was_reset(second):
    return (second - 149 * (second >= 150)) * HZ


@pytest.mark.parametrize(
    ("counter", "limits", "has_arrivals", "flags"),
    [
        (wide, {}, False, ["--json"]),
        (wrapping, {"bits": 32}, True, []),
        (wrapping, {"bits": 32}, False, ["--start", "139"]),
        (was_reset, {"bits": 64}, True, []),
    ],
)
def test_each_row_is_printed_before_the_next_is_written(
    tmp_path, counter, limits, has_arrivals, flags
):
    path, seconds = saved_map(tmp_path, counter, **limits), range(140, 200, 7)
    header, *rows = rows_at(counter, seconds, has_arrivals)
    with piped(path, *flags) as process:
        process.stdin.write("# a title\n" + header + rows[0])
        lines = [process.stdout.readline(), process.stdout.readline()]
        for row in rows[1:]:
            process.stdin.write(row)
            lines.append(process.stdout.readline())
        rest, summary = process.communicate(rows[-1][:-4])  # its writer dies

    for line, second in zip(lines[1:], seconds, strict=True):
        earliest_ns, latest_ns = map(int, line.split(",")[-2:])
        assert earliest_ns <= second * SECOND <= latest_ns < earliest_ns + 1000
    whole = from_file(path, "".join(["# a title\n", header, *rows, rows[-1][:-4]]), *flags)
    assert ("".join(lines) + rest, summary, process.returncode) == (whole.stdout, whole.stderr, 0)
    assert "middle of a row" in summary


def test_rows_that_only_their_end_decides_are_held_and_it_says_why(tmp_path):
    path, rows = saved_map(tmp_path, wrapping, bits=32), rows_at(wrapping, range(100, 200))
    with piped(path) as process:
        process.stdin.writelines(rows[:3])
        assert "the counter wraps. Give --start" in process.stderr.readline()
        printed, _ = process.communicate("".join(rows[3:]))
    assert printed == from_file(path, "".join(rows)).stdout


def test_rows_are_held_until_they_show_their_width(tmp_path):
    path, rows = samples_of(tmp_path, lambda t: wide(t - 100)), rows_at(wide, (1, 2, 40))
    with piped(path) as process:
        process.stdin.writelines(rows[:3])
        assert "give --bits 64" in process.stderr.readline()
        process.stdin.write(rows[3])
        lines = [process.stdout.readline() for _ in rows]
    assert "".join(lines) == from_file(path, "".join(rows)).stdout


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f"a,1,{wrapping(35)}\n", "wraps at 32 bits"),
        ("a,1,12x\n", 'standard input:4: column "ticks" must hold whole numbers'),
        ("a,1,2,3\n", "standard input:4: column 4 has no name"),
    ],
)
def test_a_row_that_cannot_be_placed_ends_it(tmp_path, row, message):
    path = samples_of(tmp_path, lambda t: wide(t - 100) // 4)
    with piped(path) as process:
        process.stdin.writelines(rows_at(wide, (33, 34)))
        assert all(process.stdout.readline() for _ in range(3))
        rest, errors = process.communicate(row)
    assert (rest, process.returncode) == ("", 2)
    assert message in errors


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress("".join(rows_at(wide, (120, 130))).encode()),
        f'{{"ticks": {wide(120)}}}\n{{"ticks": {wide(130)}, "id": 7}}\n'.encode(),
        b"time_s\n120.5\n130.25\n",
        "".join(rows_at(wrapping, range(100, 200))).encode(),
    ],
    ids=["packed", "json", "decimals", "low bits"],
)
def test_what_is_read_from_a_file_is_read_from_a_pipe(tmp_path, data):
    (file := tmp_path / "rows").write_bytes(data)
    command = "sync", samples_of(tmp_path, wide), "--apply"
    assert (
        run(*command, "-", input=data, text=False).stdout == run(*command, file, text=False).stdout
    )


def test_a_table_without_rows_has_no_events(tmp_path):
    path = saved_map(tmp_path, wide)
    for done in (
        from_file(path, "ticks,id\n", "--json"),
        run("sync", path, "--apply", "-", "--json", input="ticks,id\n"),
    ):
        assert done.stdout == "ticks,id,time_ns,earliest_ns,latest_ns\n"
        assert json.loads(done.stderr)["events"] == 0
