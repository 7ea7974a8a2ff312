"""List a ktrace file as kdump does."""

from collections.abc import Callable, Iterator
from pathlib import Path

from unwarp.finding import Finding
from unwarp.formats import stated
from unwarp.formats.ktrace.format import LAYOUT
from unwarp.formats.ktrace.listing import Style as Style
from unwarp.formats.ktrace.listing import listing
from unwarp.formats.ktrace.stream import KtraceStream
from unwarp.formats.ktrace.trace import open_trace
from unwarp.unpack import unpacked


def kdump_pages(path: Path, style: Style, warn: Callable[[Finding], None]) -> Iterator[bytes]:
    """Yield runs of whole lines, and pass each finding of damage or loss to `warn`."""
    if not path.stat().st_size:  # ktrace creates the file before there is anything to write
        return
    path, packing = unpacked(path)
    for finding in packing:
        warn(finding)
    (stream,) = open_trace(path, stated().get(LAYOUT)).streams
    assert isinstance(stream, KtraceStream)
    for text, findings in listing(stream, style):
        yield text
        for finding in findings:
            if finding.code != "backward-step":
                warn(finding)
