"""Have a trace written again in its own format, with its bounds, and packed if it came packed."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from unwarp import formats
from unwarp.formats.base import Rewrite
from unwarp.formats.bounds import saving_bounds
from unwarp.model import Trace
from unwarp.unpack import is_packed, pack


def copy_files(trace: Trace, target: Callable[[Path], Path]) -> None:
    """Copy a trace byte for byte."""
    for file in dict.fromkeys(trace.files):
        target(file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(str(file), str(target(file)))  # by name, so that a packed one stays packed


def write_copy(rewrite: Rewrite) -> None:
    """Write the copy, and the folders that it needs."""
    trace = rewrite.trace
    target = rewrite.target(trace.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    trace = trace if trace.path.is_dir() else saving_bounds(trace, target)
    formats.named(trace.format).write(replace(rewrite, trace=trace))
    if is_packed(trace.path) and target.is_file():
        pack(target)
