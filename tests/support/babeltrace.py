"""babeltrace2 as the referee."""

import re
import subprocess

from support.needs import program

_LINE = re.compile(r"^\[(-?)(\d+)\.(\d{9})\] (.*)$", re.MULTILINE)


def babeltrace_text(*paths):
    """Return what babeltrace2 prints for traces that it must read to the end."""
    command = [program("babeltrace2"), "--clock-seconds", "--no-delta", *map(str, paths)]
    done = subprocess.run(command, capture_output=True, errors="replace", timeout=120, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def babeltrace_events(*paths):
    """Return (time_ns, rest of the line) for each event, and require them to be in order.

    Version 2.1 accepts time that goes back, so order is asserted here.
    """
    events = [
        (int(sign + seconds + fraction), rest)
        for sign, seconds, fraction, rest in _LINE.findall(babeltrace_text(*paths))
    ]
    times = [time for time, _ in events]
    assert times == sorted(times)
    return events
