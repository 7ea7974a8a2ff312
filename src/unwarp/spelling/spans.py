"""Where stamps stand in some bytes, and what every spelling of them can do."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.model import Bytes, Ints, Mask
from unwarp.native import call
from unwarp.time import NO_TIME, OPEN_LATE, format_seconds

if TYPE_CHECKING:
    from unwarp.jsonscan.values import Values

_MOST_GROWTH = 64  # as in digits.h


class Spans(NamedTuple):
    """Stamps in ASCII, without quotes. Blanks around one are its padding."""

    data: Bytes
    offsets: Ints  # in `data`
    sizes: Ints
    base: int = 0  # where `data` begins in its file
    places: Ints | None = None  # where each lies in its file, if `data` is no part of that

    @classmethod
    def of_json(cls, values: "Values") -> "Spans":
        starts, ends = values.spans()
        return cls(values.data, starts, ends - starts, values.offset)

    @property
    def positions(self) -> Ints:
        if self.places is not None:
            return self.places
        return self.base + np.asarray(self.offsets, np.int64)

    @property
    def arguments(self) -> tuple[Bytes, int, Ints, Ints, int]:
        """What each of the C functions takes first."""
        offsets, sizes = (np.ascontiguousarray(each, np.int64) for each in self[1:3])
        return self.data, len(self.data), offsets, sizes, len(offsets)

    def rows(self, rows: slice | Mask | Ints) -> "Spans":
        places = None if self.places is None else self.places[rows]
        return self._replace(offsets=self.offsets[rows], sizes=self.sizes[rows], places=places)

    def text(self, row: int) -> str:
        return self.data[self.offsets[row] :][: self.sizes[row]].tobytes().decode(errors="replace")


class Times(NamedTuple):
    ns: Ints  # digits below 1 ns are rounded down
    resolution_ns: Ints  # what each one's last digit counts; 0 if the span is no time

    @property
    def is_bad(self) -> Mask:
        is_bad: Mask = self.resolution_ns == 0
        return is_bad

    @property
    def finest_ns(self) -> int:
        """The resolution of them all, since many writers drop trailing zeros."""
        return int(self.resolution_ns.min(initial=OPEN_LATE, where=~self.is_bad))


#: The members of a `formats.splice.Edits`.
Respelled = tuple[Ints, Ints, Bytes, Ints, Ints]


class Spelling(ABC):
    @abstractmethod
    def read(self, spans: Spans) -> Times: ...

    def write(self, spans: Spans, ns: Ints, resolution_ns: int, widen: bool = False) -> Respelled:
        """Spell new times as the old ones are, which must all be readable.

        Each is rounded down to one resolution, a power of ten up to 1 s, so that order survives.
        A stamp gets more decimals only if it needs them for that, or with `widen`.
        """
        place = min(len(str(resolution_ns)) - 1, 9)
        arguments, rounded = spans.arguments, np.asarray(ns, np.int64) // 10**place * 10**place
        sizes = arguments[3]
        data = np.empty(int(sizes.clip(min=0).sum()) + _MOST_GROWTH * len(sizes), np.uint8)
        lengths = np.empty(len(sizes), np.int64)
        function, shown, own = self._writing(spans, rounded)
        done = call(function, *arguments, shown, place, int(widen), *own, data, lengths)
        for row in [*np.flatnonzero(np.isin(ns, (NO_TIME, OPEN_LATE)))[:1], done]:
            if row < len(sizes):
                time = format_seconds(int(ns[row]))
                raise UnwarpError(
                    f"byte {spans.positions[row]}",
                    f'the time {time} cannot be spelled like "{spans.text(row)}"',
                    "Name this file first, so that it gives the reference clock, or give --to ctf.",
                )
        return spans.positions, sizes, data, np.cumsum(lengths) - lengths, lengths

    @abstractmethod
    def _writing(self, spans: Spans, ns: Ints) -> tuple[str, Ints, tuple[int, ...]]:
        """Return the C function, the times that the digits are to show, and its own arguments."""
