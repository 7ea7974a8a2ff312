import csv
import shutil
import subprocess
import sys

import unwarp
from record_session import private_lttng
from support.babeltrace import babeltrace_events
from support.command import dumped, run
from support.needs import ROOT, program

RULE = "app:submit < dma_start < dma_done < app:complete by id"


def test_the_driver_and_its_device_end_in_one_timeline():
    program("lttng-sessiond")
    with private_lttng() as lttng:
        example, job = lttng.home / "example", lttng.home / "job"
        shutil.copytree(ROOT / "examples" / "dma-driver", example)
        make = ["make", "-Bs", "-C", example, f"UNWARP={sys.executable} -m unwarp", "CFLAGS=-O1"]
        subprocess.run(make, check=True)
        with lttng.session(job / "lttng", "enable-event --userspace app:*"):
            printed = lttng.run(example / "driver", job / "device").stdout

        names = [text.split()[1].rstrip(":") for _, text in babeltrace_events(job)]
        assert names == ["app:submit", "dma_start", "dma_done", "app:complete"] * 1000
        run("check", job, "--rule", RULE)
        placed = [event for event in dumped(job) if event["name"].startswith("dma")]
        result = unwarp.order(job, rule=RULE)

    truth = [int(row["true_ns"]) for row in csv.DictReader(printed.splitlines())]
    for event, true_ns in zip(placed, truth, strict=True):
        assert event["earliest_ns"] <= true_ns <= event["latest_ns"]
    assert (result.pairs, result.reversed) == (3000, 0)
    assert result.certain > 2900
