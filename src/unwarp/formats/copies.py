"""Have a trace written again in its own format, with its bounds, and packed if it came packed."""

from dataclasses import replace

from unwarp import formats
from unwarp.formats.base import Rewrite
from unwarp.formats.bounds import saving_bounds
from unwarp.unpack import is_packed, pack


def write_copy(rewrite: Rewrite) -> None:
    """Write the copy, and the folders that it needs."""
    trace = rewrite.trace
    target = rewrite.target(trace.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    trace = trace if trace.path.is_dir() else saving_bounds(trace, target)
    formats.named(trace.format).write(replace(rewrite, trace=trace))
    if is_packed(trace.path):
        pack(target)
