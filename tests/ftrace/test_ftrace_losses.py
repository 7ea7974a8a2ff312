"""What a kernel says that it lost is still lost in the CTF that is written from its trace."""

import re
import subprocess

import pytest

import unwarp
from make_trace_dat import CPUSTAT, Instance, Machine, TraceDat
from support.command import run
from support.ktrace import T0, Kernel
from support.needs import program

M = Machine()


def trace_dat():
    def page(ticks, lost):
        return M.page(ticks, M.record(0, M.switch(1, 0, 1)), lost)

    pages = page(1000, 0) + page(3000, 20) + page(2000, 0) + page(4000, -1)
    counters = [(CPUSTAT, b"CPU: 0\noverrun: 321\ndropped events: 4000\n\0")]
    return bytes(TraceDat([Instance([pages])], options=counters))


def text():
    lines = [f"a-1 [00{n % 2}] 0.00000{n}: tick: n={n}\n" for n in range(1, 6)]
    lines[2:2] = ["CPU:1 [LOST 30 EVENTS]\n"]
    header = "# tracer: nop\n# entries-in-buffer/entries-written: 5/705\n"
    return "".join([header, *lines, "CPU:0 [LOST 2 EVENTS]\n"]).encode()


def ktrace():
    kernel = Kernel("freebsd-v1-64")
    return b"".join(kernel.call(20, [], 1000 * n, drop=n == 3) for n in range(1, 9))


@pytest.mark.parametrize("command", [("export", "--to", "ctf"), ("merge",)])
@pytest.mark.parametrize(
    ("contents", "losses"),
    [
        (trace_dat, [(1, 3000), (20, 1000), (300, 1000), (4000, 4000)]),
        (text, [(2, 4000), (30, 1000), (700, 2000)]),
        (ktrace, [(1, T0 + 2000)]),
    ],
)
def test_babeltrace_and_check_count_the_losses(contents, losses, command, tmp_path):
    """Each loss is given with the time of the event before it, or else of the first."""
    source, output = tmp_path / "trace", tmp_path / "out"
    source.write_bytes(contents())

    run(*command, source, "-o", output, status=int(contents is trace_dat and len(command) == 1))

    words = [program("babeltrace2"), "--clock-seconds", output]
    warnings = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    found = re.findall(r"discarded (\d+) events? between \[(\d+)\.(\d+)\]", warnings)
    assert sorted((int(count), int(s + ns)) for count, s, ns in found) == losses
    total = sum(count for count, _ in losses)
    assert unwarp.check(output).discarded_events == total == unwarp.check(source).discarded_events
