"""What a format must do, and what it may do. `docs/architecture.md` walks through adding one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.formats import REGISTRY, Options
from unwarp.model import Stream, Trace
from unwarp.schema import Clock
from unwarp.values import frozen

if TYPE_CHECKING:
    from unwarp.formats.growing import Growing
    from unwarp.retiming.log import Log
    from unwarp.timeline.pieces import Reading

#: A magic number was seen, so no other format needs to be asked.
SURE = 1.0
#: A format is told from so much of a file's start.
HEAD_BYTES = 64 << 10


def _log() -> Log:
    from unwarp.retiming.log import Log

    return Log()


@frozen
class Rewrite:
    """A trace to write again in its own format. Each of its streams is to be read just once."""

    trace: Trace  # its streams have the retimings
    target: Callable[[Path], Path]  # where one of its files or folders goes
    findings: Sequence[Finding] = ()  # about it, from which a format knows what else to mend
    clocks: Mapping[Clock, Clock] = field(default_factory=dict)  # to describe differently
    log: Log = field(default_factory=_log)  # for what the format changes by itself
    #: The same by the name of a stream, for those who write several at once.
    logs: Mapping[str, Log] = field(default_factory=lambda: defaultdict(_log))


class Format(ABC):
    """A way to store traces. Its streams offer their own evidence: see `rules.sightings`."""

    #: Whether `merge` writes it in its own format unasked.
    merges_in_kind: ClassVar[bool] = True

    def claim(self, head: bytes) -> float:
        """Return how likely a file that starts like this is one of its own, from 0 to SURE."""
        return 0

    def claims_folder(self, folder: Path) -> bool:
        """Whether a folder is one trace. Only an entry with a marker is asked."""
        return False

    @abstractmethod
    def open(self, paths: Sequence[Path], options: Options) -> Iterable[Trace]:
        """Open all that it claimed. Damage is a finding; only a hopeless file raises."""

    @abstractmethod
    def write(self, rewrite: Rewrite) -> None:
        """Write a copy that has the streams' times and order, and leaves out what is damaged.

        A sound trace that no retiming moves must come out byte for byte.
        """

    def check(self, options: Options) -> None:  # noqa: B027 - most formats have no options
        """Refuse an option that makes no sense."""

    def search(self, path: Path, options: Options) -> Sequence[Trace]:
        """Look through a file that the user named and no format claims."""
        return ()

    def explain(self, path: Path, head: bytes) -> UnwarpError | None:
        """Return what to do about a file that is no trace, but a part of one of its own."""
        return None

    def relate(self, traces: Sequence[Trace]) -> None:  # noqa: B027 - most files speak for themselves
        """Give all of a merge's traces the streams and clocks that they show only together."""

    def follow(self, place: str, name: str) -> Growing | None:
        """Return a source for a path or an address that it can read while it is being written.

        The names of its traces start with `name`.
        """
        return None

    def mend(self, stream: Stream, log: Log) -> Stream:
        """Return a stream without the wrong stamps that only this format knows, for `fix`."""
        return stream


class Universal(Format):
    """A format that can also hold the events of all the others."""

    @abstractmethod
    def export(
        self, folder: Path, traces: Sequence[Trace], reading: Reading, executor: Executor | None
    ) -> tuple[int, list[str]]:
        """Write a new folder. Return the number of events, and what its reader should know."""

    @abstractmethod
    def take(
        self, folder: Path, trace: Trace, zero_ns: int | None, first_ns: int, bounds: bool
    ) -> None:
        """Write a merged trace, whose streams are sorted, so that it opens with its fellows.

        `zero_ns` is where its own clock starts, or None if it was placed on another.
        `first_ns` is about when the events of that clock begin.
        """


def universal() -> Universal:
    """Return the format that events are converted to."""
    return next(each for entry in REGISTRY if isinstance(each := entry.format, Universal))
