"""Have a trace written again in its own format, packed if it came packed."""

from unwarp import formats
from unwarp.formats.base import Rewrite
from unwarp.unpack import is_packed, pack


def write_copy(rewrite: Rewrite) -> None:
    """Write the copy, and the folders that it needs."""
    trace = rewrite.trace
    target = rewrite.target(trace.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    formats.named(trace.format).write(rewrite)
    if is_packed(trace.path):
        pack(target)
