"""A real LTTng session is followed while it writes and rotates. babeltrace2 is the referee."""

import re
import subprocess
import time

from record_session import private_lttng
from support.babeltrace import babeltrace_events
from support.needs import ROOT, program
from support.relay import build_driver, until

_SOURCE = r"""
#include <lttng/tracef.h>
#include <stdlib.h>
int main(int count, char **words)
{
    for (int id = atoi(words[1]), end = id + 2000; id < end; id++)
        tracef("%d", id);
}
"""


def test_each_event_of_a_rotating_session_comes_out_once_while_it_runs(following):
    program("lttng-sessiond")
    with private_lttng() as lttng:
        folder, app = lttng.home / "session", lttng.home / "app"
        command = [program("cc"), "-x", "c", "-", "-o", app, "-llttng-ust", "-ldl"]
        subprocess.run(command, input=_SOURCE, text=True, check=True)
        with lttng.session(
            folder,
            "enable-channel --userspace --switch-timer 50000 fast",
            "enable-event --userspace --channel fast lttng_ust_tracef:*",
        ):
            lttng.run("mkdir", "-p", folder)
            live = following(folder, delay=0.1)
            for first in range(0, 8000, 2000):
                lttng.run(app, first)
                deadline = time.monotonic() + 20
                while len(live.lines) < first + 2000 and time.monotonic() < deadline:
                    live.step(0.02)
                    time.sleep(0.02)
                assert len(live.lines) == first + 2000
                if first:
                    lttng.control("rotate")
        times = [time_ns for time_ns, _ in babeltrace_events(folder)]
        lines = live.stop()

    assert sorted(int(line["fields"]["msg"]) for line in lines) == list(range(8000))
    assert sorted(line["time_ns"] for line in lines) == times
    assert {line["trace"] for line in lines} == {lines[0]["trace"]}
    assert set(live.codes) <= {"late-event/live"}


def test_the_manuals_session_is_followed_while_its_program_still_runs(following):
    program("lttng-sessiond")
    manual = (ROOT / "docs" / "live.md").read_text()
    recipe = re.search(r"--output session/\n(.*?)lttng start", manual, re.DOTALL)[1]
    commands = re.findall(r"lttng (.*)", recipe.replace("'", ""))
    with private_lttng() as lttng, lttng.session(folder := lttng.home / "session", *commands):
        command = [build_driver(lttng.home), "0", "1000000"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, **lttng.options) as driver:
            try:
                live = following(folder, delay=0.1)
                until(lambda: live.step(0.02))
                assert driver.poll() is None
            finally:
                driver.kill()
    assert live.lines[0]["name"].startswith("app:")
