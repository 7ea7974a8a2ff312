"""List a ktrace file as kdump does."""

from collections.abc import Callable, Iterator
from pathlib import Path

from unwarp.finding import Finding
from unwarp.readers.ktrace import open_trace
from unwarp.readers.ktrace.listing import Style, listing
from unwarp.readers.ktrace.stream import KtraceStream


def kdump_pages(path: Path, style: Style, warn: Callable[[Finding], None]) -> Iterator[bytes]:
    """Yield runs of whole lines, and pass each finding of damage or loss to `warn`."""
    if not path.stat().st_size:  # ktrace creates the file before there is anything to write
        return
    (stream,) = open_trace(path).streams
    assert isinstance(stream, KtraceStream)
    for text, findings in listing(stream, style):
        yield text
        for finding in findings:
            if finding.code != "backward-step":
                warn(finding)
