"""Observations that tie a counter (the device) to the reference clock (the host).

Every kind has one form: the counter read `ticks` no earlier than one reading of the reference
and no later than another. A side that was not observed is open. Rows may be in any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unwarp.clock.limits import Limits
from unwarp.clock.ticks import plain_tick
from unwarp.errors import UnwarpError
from unwarp.model import Ints, Mask, later
from unwarp.time import OPEN_EARLY, OPEN_LATE


class Kind(IntEnum):
    """How a row was observed."""

    SAMPLE = 0
    ARRIVAL = 1
    TO_DEVICE = 2
    TO_HOST = 3
    PAIR = 4
    USUAL = 5  # like a message, but only usually in order: see `usual.py`


def as_int64(value: int) -> int:
    """Return the int64 that has the same low 64 bits."""
    return (value + 2**63) % 2**64 - 2**63


def integers(values: ArrayLike, name: str) -> Ints:
    """Return one column as int64. Values from 2**63 up keep their bits, as a counter's do."""
    array = np.asarray(values)
    if array.dtype.kind in "fO" and not isinstance(values, np.ndarray):
        array = np.asarray(values, dtype=object)  # NumPy rounds a list that straddles 2**63
    if array.dtype.kind == "O" and all(
        isinstance(value, int | np.integer) and -(2**63) <= value < 2**64 for value in array.flat
    ):
        array = np.array([int(value) % 2**64 for value in array.flat], np.uint64)
    if array.ndim > 1 or (array.size and array.dtype.kind not in "iu"):
        raise UnwarpError(
            None,
            f"{name} must be one column of whole numbers that fit in 64 bits",
            "A float has already lost the low digits of a time. Keep the values as integers.",
        )
    array = np.ascontiguousarray(array)
    return array.view(np.int64) if array.dtype == np.uint64 else array.astype(np.int64, copy=False)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Rows of evidence. Build it with `samples`, `arrivals`, `messages`, `pairs` or `combined`."""

    ticks: Ints  # the bits of the counter's reading
    before_ns: Ints  # OPEN_EARLY if there was no reading before
    after_ns: Ints  # OPEN_LATE if there was none after; a pair has one reading in both
    kind: NDArray[np.uint8]
    row: Ints  # what findings call each row: its number from 1, unless a reader knows better
    source: str = "evidence"  # what findings give as the file
    row_name: str = "row"
    in_ns: bool = False  # whether the counter is known to count nanoseconds

    @classmethod
    def samples(cls, ticks: ArrayLike, before_ns: ArrayLike, after_ns: ArrayLike) -> Self:
        """The counter was read between two readings of the reference."""
        return cls._of(Kind.SAMPLE, *_columns(ticks=ticks, before_ns=before_ns, after_ns=after_ns))

    @classmethod
    def arrivals(cls, ticks: ArrayLike, arrival_ns: ArrayLike) -> Self:
        """Something stamped with the counter reached the host later."""
        stamps, after = _columns(ticks=ticks, arrival_ns=arrival_ns)
        return cls._of(Kind.ARRIVAL, stamps, np.full_like(after, OPEN_EARLY), after)

    @classmethod
    def messages(cls, to_device: ArrayLike, send: ArrayLike, receive: ArrayLike) -> Self:
        """Messages, each end stamped by its own side's clock.

        Where `to_device` is true, `send` is reference time and `receive` is ticks; elsewhere
        it is the other way round. One truth value stands for all rows.
        """
        sent, received = _columns(send=send, receive=receive)
        out = np.asarray(to_device)
        if (out.size and out.dtype.kind not in "biu") or out.shape not in ((), sent.shape):
            raise UnwarpError(None, "to_device must hold true or false for each message")
        return cls._of(
            np.where(out, Kind.TO_DEVICE, Kind.TO_HOST),
            np.where(out, received, sent),
            np.where(out, sent, OPEN_EARLY),
            np.where(out, OPEN_LATE, received),
        )

    @classmethod
    def pairs(cls, ticks: ArrayLike, host_ns: ArrayLike) -> Self:
        """Both clocks were read at about the same time. This gives an estimate and no bound."""
        stamps, host = _columns(ticks=ticks, host_ns=host_ns)
        return cls._of(Kind.PAIR, stamps, host, host)

    @classmethod
    def combined(cls, parts: Sequence["Evidence"]) -> Self:
        """All rows of one or more sets of evidence about the same two clocks."""
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS
        }
        return cls(
            **columns,
            source=", ".join(dict.fromkeys(part.source for part in parts)),
            row_name=parts[0].row_name,
            in_ns=all(part.in_ns for part in parts),
        )

    @classmethod
    def _of(cls, kind: ArrayLike, ticks: Ints, before_ns: Ints, after_ns: Ints) -> Self:
        kinds = np.broadcast_to(kind, ticks.shape).astype(np.uint8)
        return cls(ticks, before_ns, after_ns, kinds, np.arange(1, len(ticks) + 1))

    def named(self, source: str) -> Self:
        """Return the same rows, with the name that findings give as their file."""
        return replace(self, source=source)

    def usually(self) -> Self:
        """Return the same messages, as pairs that guide an estimate and are in no bound."""
        return replace(self, kind=np.full_like(self.kind, Kind.USUAL))

    def over_ticks(self, host_tick_ns: int = 1, own_tick_ns: int = 1) -> Self:
        """Return the rows with each reading of the reference standing for a whole tick.

        That is the longer of the one given and the one that the readings show. With
        `own_tick_ns`, the rows describe the moment at which such a tick of the counter began.
        """
        is_pair = self.kind == Kind.PAIR
        readings = np.column_stack([self.before_ns, np.where(is_pair, OPEN_LATE, self.after_ns)])
        readings = readings[(readings != OPEN_EARLY) & (readings != OPEN_LATE)]
        late_ns, own_ns = plain_tick(readings, host_tick_ns) - 1, own_tick_ns - 1
        middle_ns = (late_ns - own_ns) // 2
        is_message = self.kind == Kind.TO_DEVICE  # it came before the tick's end
        return replace(
            self,
            ticks=self.ticks + own_ns * is_message,
            before_ns=later(self.before_ns, np.where(is_pair, middle_ns, -own_ns * ~is_message)),
            after_ns=later(self.after_ns, np.where(is_pair, middle_ns, late_ns)),
        )

    def __len__(self) -> int:
        return len(self.ticks)

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    @property
    def host_ns(self) -> Ints:
        """One reading of the reference for each row."""
        return np.where(self.before_ns == OPEN_EARLY, self.after_ns, self.before_ns)

    @property
    def is_one_way(self) -> bool:
        """Whether every row leaves the same side open."""
        return bool((self.before_ns == OPEN_EARLY).all() or (self.after_ns == OPEN_LATE).all())

    def window(self, limits: Limits) -> tuple[Ints, Ints]:
        """Return when each reading of the counter was taken, at the earliest and the latest."""
        has_before = (self.before_ns != OPEN_EARLY) & (self.kind != Kind.PAIR)
        has_after = (self.after_ns != OPEN_LATE) & (self.kind != Kind.PAIR)
        earliest = np.where(has_before, self.before_ns + limits.min_latency_ns, OPEN_EARLY)
        latest = np.where(has_after, self.after_ns - limits.min_latency_ns, OPEN_LATE)
        if (longest := limits.max_latency_ns) is not None:
            earliest = np.where(has_after & ~has_before, self.after_ns - longest, earliest)
            latest = np.where(has_before & ~has_after, self.before_ns + longest, latest)
        return earliest, latest


_COLUMNS = ("ticks", "before_ns", "after_ns", "kind", "row")


def _columns(**given: ArrayLike) -> list[Ints]:
    columns = [integers(values, name) for name, values in given.items()]
    if len({len(column) for column in columns}) > 1:
        sizes = ", ".join(f"{name} has {len(c)}" for name, c in zip(given, columns, strict=True))
        raise UnwarpError(None, f"the columns must have the same number of rows, but {sizes}")
    return columns
