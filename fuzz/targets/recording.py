"""The recorder's stored formats: its buffers, followed and recovered, and a trace's samples.

The first byte of an input picks one file of the frozen folders, and the rest replaces it.
"""

import shutil
import tempfile
from collections import deque
from contextlib import suppress
from pathlib import Path

from harness import read_fully

from support.needs import ROOT
from unwarp import UnwarpError, follow
from unwarp.formats.find import open_traces
from unwarp.native.recorder import recover

FROZEN = ROOT / "tests" / "record" / "frozen"
FILES = sorted(p.relative_to(FROZEN) for p in FROZEN.glob("*/unwarp/**/*") if p.is_file())


def seeds():
    return [bytes([number]) + (FROZEN / path).read_bytes() for number, path in enumerate(FILES)]


def run(data, folder):
    path = FILES[sum(data[:1]) % len(FILES)]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        trace = shutil.copytree(FROZEN / path.parts[0], Path(scratch, path.parts[0]))
        Path(scratch, path).write_bytes(data[1:])
        if path.parts[0] == "unfinished":
            with suppress(UnwarpError):
                deque(follow(trace), 0)
            recover(trace, trace := trace.with_name("recovered"))
        read_fully(*open_traces([trace]))
