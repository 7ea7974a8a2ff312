"""A source of events that is still being written, as `merge --follow` reads it."""

import fcntl
import os
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from unwarp.finding import Finding
from unwarp.model import Batch, Catalog, Request, Stream
from unwarp.schema import Clock
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND

#: About how much one `read` takes in, so that a backlog is worked off in short steps.
READ_BYTES = 1 << 20


@dataclass
class News:
    """What became whole since the last `read`."""

    #: Each of one stream, and in its order. Streams and catalogs may be new objects each time.
    batches: list[Batch] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    #: For streams that have moved on: no event to come is earlier. OPEN_LATE ends a stream.
    passed_ns: dict[Hashable, int] = field(default_factory=dict)
    #: If more could be read at once: the time from which that starts.
    unread_ns: int = OPEN_LATE
    #: The clocks that have been declared, with the name of a trace that counts each.
    clocks: list[tuple[str, Clock]] = field(default_factory=list)

    def add(self, other: "News") -> None:
        self.batches += other.batches
        self.findings += other.findings
        self.clocks += other.clocks
        self.passed_ns |= other.passed_ns
        self.unread_ns = min(self.unread_ns, other.unread_ns)


class Named(Stream):
    """A stream whose events are handed out as they come, so that it only names them."""

    def __init__(self, trace_name: str, name: str, clock: Clock | None, catalog: Catalog) -> None:
        self.trace_name, self.name, self.files = trace_name, name, ()
        self.clock, self.catalog = clock, catalog

    def read(self, request: Request) -> Iterator[Batch]:
        return iter(())


class Growing(ABC):
    """No method waits. What is half written is left for a later call."""

    path: Path  # where `merge` finds afterwards all that was read
    is_kept = True  # or else nobody will look there

    @abstractmethod
    def read(self, is_last: bool = False) -> News:
        """Return what is new. With `is_last` nothing will be added, so a torn end is damage."""

    @abstractmethod
    def has_ended(self, idle_ns: int) -> bool:
        """Whether its writer has finished or, where that cannot be known, is gone for so long."""

    def close(self) -> None:  # noqa: B027 - most hold nothing open
        """Let go of what it holds. `path` is not used after this."""


class Finished(Growing):
    """Streams that are whole already. The one that is furthest behind is read next."""

    def __init__(self, path: Path, streams: Sequence[Stream], findings: Sequence[Finding]) -> None:
        self.path, self._findings = path, list(findings)
        self._left: dict[Iterator[Batch], int] = {s.batches(Request()): OPEN_EARLY for s in streams}

    def read(self, is_last: bool = False) -> News:
        news, self._findings = News(findings=self._findings), []
        if self._left:
            behind = min(self._left, key=self._left.__getitem__)
            if (batch := next(behind, None)) is None:
                del self._left[behind]
            else:
                news.batches.append(batch)
                news.findings += batch.findings
                self._left[behind] = int(batch.events["time_ns"].max(initial=self._left[behind]))
        news.unread_ns = min(self._left.values(), default=OPEN_LATE)
        return news

    def has_ended(self, idle_ns: int) -> bool:
        return True


class Rest:
    """Tells when a file or a folder is no longer written, which nothing in it says."""

    def __init__(self, path: Path) -> None:
        self._path, self._changed_ns, self._held_ns = path, OPEN_EARLY, OPEN_EARLY
        self._is_held, self._born_ns = False, time.monotonic_ns()

    def saw(self, status: os.stat_result) -> None:
        """Take note of a file that is new or has changed. One that was there first has its age."""
        now_ns, age_ns = time.monotonic_ns(), max(time.time_ns() - status.st_mtime_ns, 0)
        self._changed_ns = max(
            self._changed_ns, now_ns - age_ns * (now_ns - self._born_ns < SECOND)
        )

    def lasts(self, idle_ns: int) -> bool:
        now_ns = time.monotonic_ns()
        if self._changed_ns == OPEN_EARLY or now_ns - self._changed_ns < idle_ns:
            return False
        if self._held_ns <= self._changed_ns or (self._is_held and now_ns - self._held_ns > SECOND):
            self._is_held, self._held_ns = is_held(self._path), now_ns
        return not self._is_held


def is_held(path: Path) -> bool:
    """Whether a process that this user can see has a file open to write, or one in a folder."""
    inside = f"{path.resolve()}/"
    return any(f"{file}/".startswith(inside) for file in held_files())


def may_be_held(file: Path) -> bool:
    """Spare most files the search of /proc: Linux lends no read lease on one that has a writer."""
    try:
        with file.open("rb", buffering=0) as opened:
            fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)  # the default, SIGIO, would kill us
            fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return True
    return False


def held_files() -> Iterator[str]:
    """Yield the real path of each file that a process that this user can see has open to write."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError), os.scandir(process / "fd") as links:
            for link in links:
                with suppress(OSError):
                    if os.lstat(link).st_mode & 0o200:
                        yield os.readlink(link)  # noqa: PTH115 - there are thousands
