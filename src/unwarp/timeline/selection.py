"""Choose events by time and by name, before their fields are decoded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from unwarp.errors import UnwarpError
from unwarp.model import Batch, Catalog, Request, Stream
from unwarp.time import NO_TIME, format_seconds, parse_instant
from unwarp.values import frozen


def start_ns(streams: Sequence[Stream]) -> int | None:
    """Return the time of the first event, reading only the start of each stream."""
    request, firsts = Request(fields=False, window_bytes=4096), []
    for stream in (stream for stream in streams if stream.clock):
        batch = next(filter(len, stream.batches(request)), None)
        firsts += [] if batch is None else [int(batch.events["time_ns"][0])]
    return min(firsts, default=None)


@frozen
class Selection:
    """Both ends are included. No patterns means every name."""

    begin_ns: int | None = None
    end_ns: int | None = None
    patterns: tuple[str, ...] = ()

    @classmethod
    def parse(
        cls,
        streams: Sequence[Stream],
        begin: str | int | None = None,
        end: str | int | None = None,
        patterns: Sequence[str] = (),
    ) -> "Selection":
        """Check a user's choice. A time is nanoseconds, or text for `time.parse_instant`."""
        if (begin is not None or end is not None) and streams and not any(s.clock for s in streams):
            raise UnwarpError(streams[0].files[0].parent, "has no clock, so no time can be chosen")
        relative = any(isinstance(t, str) and t.strip().startswith("+") for t in (begin, end))
        start = (start_ns(streams) or 0) if relative else 0
        low, high = (parse_instant(t, start) if isinstance(t, str) else t for t in (begin, end))
        if low is not None and high is not None and low > high:
            span = f"{format_seconds(low)} is after the end, {format_seconds(high)}"
            raise UnwarpError(None, f"the begin {span}")
        catalogs = {id(stream.catalog): stream.catalog for stream in streams}.values()
        names = sorted({each.name for catalog in catalogs for each in catalog})
        for pattern in patterns:
            if names and not any(_matches(name, pattern) for name in names):
                from difflib import get_close_matches

                close = [n for n in names if pattern in n] or get_close_matches(pattern, names)
                advice = f"The trace declares, for example: {', '.join((close or names)[:5])}."
                raise UnwarpError(None, f'no event is named like "{pattern}"', advice)
        return cls(low, high, tuple(patterns))

    def request(self, request: Request) -> Request:
        """Add the time range to a request, so that a reader can seek."""
        return replace(request, begin_ns=self.begin_ns, end_ns=self.end_ns)

    def classes(self, catalog: Catalog) -> NDArray[np.bool_]:
        """Return which classes of a catalog are chosen."""
        key = ("selection", self.patterns)
        if key not in catalog.compiled:
            chosen = [any(_matches(c.name, p) for p in self.patterns or "*") for c in catalog]
            catalog.compiled[key] = np.array(chosen, bool)
        mask: NDArray[np.bool_] = catalog.compiled[key]
        return mask

    def apply(self, batch: Batch) -> Batch:
        """Return the chosen events of a batch."""
        if self == Selection() or not len(batch):
            return batch
        times = batch.events["time_ns"]
        chosen = self.classes(batch.catalog)[batch.events["class_id"]] if self.patterns else True
        if self.begin_ns is not None or self.end_ns is not None:
            chosen = chosen & (times != NO_TIME)
        if self.begin_ns is not None:
            chosen = chosen & (times >= self.begin_ns)
        if self.end_ns is not None:
            chosen = chosen & (times <= self.end_ns)
        return batch if np.all(chosen) else batch.take(np.asarray(chosen))

    def read(self, stream: Stream, request: Request) -> Iterator[Batch]:
        """Yield the chosen events of a stream; a `source` for `merge.merged`."""
        return map(self.apply, stream.batches(self.request(request)))


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)
