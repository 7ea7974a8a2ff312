"""Run a live merge in real time, and look after the copies of rows that its output needs."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Findings
from unwarp.following.run import Follower, Output
from unwarp.merging.job import Job
from unwarp.model import Batch
from unwarp.time import NO_TIME, OPEN_LATE, SECOND
from unwarp.writers.text import Lines
from unwarp.writers.text_programs import Style

_POLL_NS = 15_000_000
_PAGE_EVENTS = 1 << 14

Page = Callable[[], Sequence[bytes | memoryview]]


class Session:
    """If the job has an output, `follower.job` can be merged from the end until the close."""

    def __init__(
        self, job: Job, delay_ns: int, idle_ns: int, tell: Callable[[Finding], object]
    ) -> None:
        self._tell, self.findings = tell, Findings()
        self._keep = Path(tempfile.mkdtemp(prefix="unwarp-rows-")) if job.output else None
        try:
            self.follower = Follower(job, delay_ns, idle_ns, self._keep)
        except BaseException:
            self._discard()
            raise
        self._stop_ns, self.events = OPEN_LATE, 0

    @property
    def is_stopped(self) -> bool:
        return self._stop_ns != OPEN_LATE

    def stop(self, after_ns: int = 0) -> None:
        """End once all is out that has been written by then."""
        self._stop_ns = min(self._stop_ns, time.monotonic_ns() + after_ns)

    def outputs(self) -> Iterator[Output]:
        follower = self.follower
        try:
            while not follower.is_done:
                now_ns = time.monotonic_ns()
                yield from self._told(follower.step(now_ns, now_ns >= self._stop_ns))
                if not (follower.is_behind or follower.is_done):
                    time.sleep(max(now_ns + _POLL_NS - time.monotonic_ns(), 0) / SECOND)
        except UnwarpError:
            if self.events:  # before the first, it is the flags that are wrong
                yield from self._told(follower.flush(time.monotonic_ns()))
            raise

    def _told(self, outputs: Iterable[Output]) -> Iterator[Output]:
        for output in outputs:
            self.events += len(output.batch)
            yield output
        new, self.follower.findings = Findings(self.follower.findings), []
        for finding in new.worst_first():
            self.findings.add(finding)
            self._tell(finding)

    def spare_rows(self) -> Path | None:
        """Return the folder of copies if it holds rows, and then leave it at the close."""
        if not (self._keep and any(file.stat().st_size for file in self._keep.glob("*/*"))):
            return None
        folder, self._keep = self._keep, None
        return folder

    def _discard(self) -> None:
        if self._keep:
            shutil.rmtree(self._keep, ignore_errors=True)

    def close(self) -> None:
        self.follower.close()
        self._discard()


def json_pages(outputs: Iterable[Output]) -> Iterator[Page]:
    """Yield what spells each page of lines as `dump` does, for any thread to call."""
    lines, known = None, None
    for batch, late in outputs:
        if known != (known := (len(batch.streams), len(batch.catalog))):
            lines = Lines(batch.streams, batch.catalog, Style.JSONL)
        assert lines
        for begin, end in ((0, late), (late, len(batch))):
            for at in range(begin, end, _PAGE_EVENTS):
                own = batch.take(slice(at, min(at + _PAGE_EVENTS, end)))
                yield partial(_spelled, lines, own, at < late)


def _spelled(lines: Lines, batch: Batch, is_late: bool) -> Sequence[bytes | memoryview]:
    pages = lines.of(batch, 0, NO_TIME, NO_TIME)
    if is_late:
        return [page.tobytes().replace(b"}\n", b', "late": true}\n') for page in pages]
    return [page.data for page in pages]
