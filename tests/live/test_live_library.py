"""The live clock as C programs use it."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import unwarp
from record_session import private_lttng
from support.needs import ROOT, program
from support.recorder import AARCH64, STRICT, play, runnable

RULE = "app:submit < app:dma_start < app:dma_done < app:complete by id"


@pytest.mark.parametrize(
    ("compiler", "flags", "samples"),
    [("cc", "-O2", 30_000), ("cc", "-fsanitize=thread", 3000), (AARCH64, "-O2", 3000)],
)
def test_readers_see_true_bounds_while_the_sampler_runs(tmp_path, compiler, flags, samples):
    include, files = unwarp.sources("live")
    command = [program(compiler), "-std=c11", "-pthread", *STRICT, "-O1", flags, f"-I{include}"]
    built = tmp_path / "readers"
    subprocess.run(
        [*command, Path(__file__).with_name("readers.c"), *files, "-o", built], check=True
    )

    done = play(runnable(built, compiler), samples)

    assert "ThreadSanitizer" not in done.stderr
    placed, handled, wrong, narrow = map(int, done.stdout.split())
    assert handled > 0
    assert wrong == 0
    assert narrow > samples / 10, placed


def test_the_library_needs_only_memcpy_and_its_like(tmp_path):
    command = [program("cc"), "-std=c11", "-O2", "-fno-stack-protector", "-r", "-nostdlib"]
    subprocess.run([*command, *unwarp.sources("live").files, "-o", tmp_path / "live.o"], check=True)

    needed = play(program("nm"), "--undefined-only", tmp_path / "live.o").stdout.split()[1::2]

    assert needed
    assert [name for name in needed if "mem" not in name and "OFFSET_TABLE" not in name] == []


def test_the_example_puts_a_devices_events_into_an_lttng_session(tmp_path):
    out = tmp_path / "merged"
    program("lttng-sessiond")
    with private_lttng() as lttng:
        for name in ("dma-driver", "live-driver"):
            shutil.copytree(ROOT / "examples" / name, lttng.home / name)
        example, job = lttng.home / "live-driver", lttng.home / "job"
        make = ["make", "-Bs", "-C", example, f"UNWARP={sys.executable} -m unwarp", "CFLAGS=-O1"]
        subprocess.run(make, check=True)
        with lttng.session(job, "enable-event --userspace app:*"):
            done = lttng.run(example / "driver")
        tables = unwarp.open(job).tables(["app:dma_*"])
        unwarp.merge(job, devices=unwarp.Device(retime="app:dma_*(at_ns)"), output=out)

    assert not done.stderr
    truth = list(csv.DictReader(done.stdout.splitlines()))
    for name in ("app:dma_start", "app:dma_done"):
        true_ns = np.array([int(row["true_ns"]) for row in truth if row["event"] == name])
        at, low, high = (tables[name][each].to_numpy() for each in ("at_ns", "from_ns", "until_ns"))
        assert len(true_ns) == 1000
        assert ((low <= true_ns) & (true_ns <= high)).all()
        assert np.median(high - low) < 10_000
        assert np.median(np.abs(at - true_ns)) < 1000
    result = unwarp.order(out, rule=RULE)
    assert result.pairs == 3000
    assert result.reversed < 300
