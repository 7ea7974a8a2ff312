"""Find named events in batches as they come, and pair them by key within a window."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from unwarp.decode.columns import by_class
from unwarp.errors import UnwarpError
from unwarp.following.pool import Pool
from unwarp.formats.growing import Named
from unwarp.guesses.live import KEY_WINDOW
from unwarp.model import Batch, Catalog, Ints, Mask, Records, Stream, concatenated
from unwarp.rules.fields import find_classes, find_fields, find_keys
from unwarp.rules.occurrences import KeyReader, Keys, Words

_WHOLE = re.compile(r"\d{1,19}|0[xX][0-9a-fA-F]{1,16}")
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Texts(Words):
    """Stands a hash in for each text, so that only the latest need be remembered."""

    def __init__(self) -> None:
        super().__init__()
        self.latest: dict[int, str] = {}

    def _numbered(self, words: list[str]) -> NDArray[np.uint64]:
        if len(self.latest) > 4 * KEY_WINDOW:
            self.latest.clear()
        numbers = {}
        for word in dict.fromkeys(words):
            if _WHOLE.fullmatch(word):
                numbers[word] = int(word, 16 if "x" in word.lower() else 10)
            else:
                numbers[word] = hash(word) % 2**64
                self.latest[numbers[word]] = word
        return np.fromiter(map(numbers.__getitem__, words), np.uint64, len(words))


class Wanted:
    """The events of one name. `reader` raises if a stream's one class is not such an event."""

    def __init__(self, pool: Pool, reader: Callable[[Sequence[Stream]], KeyReader]) -> None:
        self._pool, self._reader = pool, reader
        self._readers: dict[tuple[str, int], KeyReader | None] = {}

    @classmethod
    def keyed(
        cls, pool: Pool, name: str, keys: Sequence[Sequence[str]], texts: Texts, place: str
    ) -> "Wanted":
        def reader(streams: Sequence[Stream]) -> KeyReader:
            classes = find_classes(streams, name, place)
            found = find_keys(classes, keys) or find_fields(classes, keys, place)
            return texts.reader(next(iter(found.values())))

        return cls(pool, reader)

    def require(self) -> None:
        """Raise unless some source has declared such events."""
        names = dict.fromkeys(stream.trace_name for stream in self._pool.streams)
        self._reader([Named(name, "", None, self._pool.catalog) for name in names])

    def found_in(self, batch: Batch) -> Iterator[tuple[Ints, Keys]]:
        """Yield some rows of an adopted batch of one stream, and their keys."""
        name = batch.streams[batch.packets["stream"][0]].trace_name
        for class_id, rows in by_class(batch):
            if (name, class_id) not in self._readers:
                self._readers[name, class_id] = None
                with suppress(UnwarpError):
                    alone = Named(name, "", None, Catalog([batch.catalog[class_id]]))
                    self._readers[name, class_id] = self._reader([alone])
            if read := self._readers[name, class_id]:
                yield read(batch, class_id, rows)


def mixed(keys: Keys) -> NDArray[np.uint64]:
    """Return one number for each line of keys, whose high bits are evenly spread."""
    total = np.zeros(len(keys), np.uint64)
    for column in keys.T:
        total = (total ^ (total >> np.uint64(29)) ^ column) * _MIXER
    return total


class Window:
    """The latest events of the two sides of one `<`."""

    def __init__(self, width: int) -> None:
        times = [(name, "i8") for name in ("time_ns", "earliest_ns", "latest_ns", "read_ns")]
        marks = [("stream", "u4"), ("is_second", "?"), ("is_done", "?")]
        keys = [("mixed", "u8"), ("keys", "u8", (width,))]
        self._type = np.dtype([*times, ("ticks", "u8"), *keys, *marks], align=True)
        self._sides: tuple[list[Records], list[Records]] = [], []
        self.new_events = 0

    def add(self, is_second: bool, batch: Batch, rows: Ints, keys: Keys, now_ns: int) -> None:
        own, events = np.zeros(len(rows), self._type), batch.events.take(rows)
        for name in ("time_ns", "earliest_ns", "latest_ns", "ticks"):
            own[name] = events[name]
        own["mixed"], own["keys"], own["is_second"] = mixed(keys), keys, is_second
        own["stream"], own["read_ns"] = batch.packets["stream"][0], now_ns
        self._sides[is_second].append(own)
        self.new_events += len(own)

    def look(self) -> tuple[Records, Ints, Mask, Mask]:
        """Return its events, and the row of the one first event with each one's key, or -1.

        Two masks say which have a key that several first events have, or several second ones.
        What the caller marks in `is_done` is kept.
        """
        events = concatenated([*self._sides[0], *self._sides[1]], self._type)
        split = sum(map(len, self._sides[0]))
        self._sides = [events[:split][-KEY_WINDOW:]], [events[split:][-KEY_WINDOW:]]
        self.new_events = 0
        groups = np.unique(events["mixed"], return_inverse=True)[1]
        counts = np.bincount(groups[:split], minlength=len(events))[groups]
        firsts = np.full(len(events), -1)
        firsts[groups[:split]] = np.arange(split)
        others = np.bincount(groups[split:], minlength=len(events))[groups]
        return events, np.where(counts == 1, firsts[groups], -1), counts > 1, others > 1
