"""Events as Python objects.

Fields are decoded a class at a time. A generator for each class then makes one object at a
time, so the garbage collector has nothing to look at, and an event that is kept does not keep
its batch.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, repeat
from typing import Any

import numpy as np

from unwarp.decode.columns import Column, Numbers, by_class, columns, stamps
from unwarp.decode.program import context_fields, payload_fields
from unwarp.model import PLACED, Batch, Ints, Stream
from unwarp.schema import Location
from unwarp.time import NO_TIME, OPEN_EARLY, OPEN_LATE, format_seconds

#: What every event has beside its name and fields. Tables use the same names.
OWN_COLUMNS = ("time_ns", "earliest_ns", "latest_ns", "trace", "stream")
_ORIGIN, _CONTEXT_NAMES, _BOUNDS, _CONTEXT_VALUES = range(4)


class Event:
    """One event. `event["name"]` is a field of its payload, or else of its context."""

    __slots__ = ("_rest", "fields", "name", "time_ns")

    #: Nanoseconds from the clock's origin; None if the stream has no clock.
    time_ns: int | None
    name: str
    #: The payload. Structs are dicts, arrays lists, and a variant is `{option: value}`.
    fields: dict[str, Any]
    _rest: tuple[Any, ...]

    @property
    def context(self) -> dict[str, Any]:
        """The fields of its packet's, its stream's and its own context, such as `cpu_id`."""
        return dict(zip(self._rest[_CONTEXT_NAMES], self._rest[_CONTEXT_VALUES:], strict=True))

    @property
    def trace(self) -> str:
        return str(self._rest[_ORIGIN][0])

    @property
    def stream(self) -> str:
        return str(self._rest[_ORIGIN][1])

    @property
    def earliest_ns(self) -> int | None:
        """The earliest it can be: `time_ns` unless a clock map placed it; None if open."""
        return self._bound(0)

    @property
    def latest_ns(self) -> int | None:
        """The latest it can be: `time_ns` unless a clock map placed it; None if open."""
        return self._bound(1)

    def _bound(self, side: int) -> int | None:
        bounds = self._rest[_BOUNDS]
        if bounds is None:
            return self.time_ns
        return None if bounds[side] in (OPEN_EARLY, OPEN_LATE) else int(bounds[side])

    def __getitem__(self, name: str) -> Any:
        try:
            return self.fields[name]
        except KeyError:
            if name in self._rest[_CONTEXT_NAMES]:
                return self._rest[_CONTEXT_VALUES + self._rest[_CONTEXT_NAMES].index(name)]
            known = ", ".join(self) or "none"
            raise KeyError(f"{self.name} has no field {name!r}; it has: {known}") from None

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401 - this is `get`

    def keys(self) -> list[str]:
        """Return the names that `event[name]` takes, so that `dict(event)` works."""
        return list(dict.fromkeys([*self.fields, *self._rest[_CONTEXT_NAMES]]))

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, name: object) -> bool:
        return name in self.fields or name in self._rest[_CONTEXT_NAMES]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Event):
            return NotImplemented
        parts = (*OWN_COLUMNS, "name", "fields", "context")
        return all(getattr(self, part) == getattr(other, part) for part in parts)

    def __repr__(self) -> str:
        time = "no time" if self.time_ns is None else format_seconds(self.time_ns)
        return f"<Event {time} {self.name!r} {self.fields!r} in {self.stream!r}>"


@cache
def _maker(field_count: int) -> Callable[..., Iterator[Event]]:
    """Return a generator of events with this many fields.

    A dict display is three times as fast as `dict(zip(...))`, and needs source code. Only the
    count enters that source: names and values are arguments.
    """
    keys, values = ("".join(f"{letter}{i}, " for i in range(field_count)) for letter in "kv")
    items = ", ".join(f"k{i}: v{i}" for i in range(field_count))
    source = f"""
def make(name, rows, {keys}):
    for time_ns, rest, {values} in rows:
        event = Event()
        event.time_ns = time_ns
        event.name = name
        event.fields = {{{items}}}
        event._rest = rest
        yield event
"""
    namespace: dict[str, Any] = {"Event": Event}
    exec(source, namespace)
    maker: Callable[..., Iterator[Event]] = namespace["make"]
    return maker


def _values(column: Column) -> Iterable[Any]:
    """Return a column's values. A number is best made when it is used: it is then in the cache."""
    if isinstance(column, Numbers) and column.values.dtype != np.float16:
        return column.values.data
    return column.to_list()


class _Events:
    def __init__(self, streams: Sequence[Stream], fields: Collection[str] | None) -> None:
        self._origins = [(stream.trace_name, stream.name) for stream in streams]
        self._timed, self._chosen = all(stream.clock for stream in streams), fields
        self._fields: dict[int, tuple[tuple[str, ...], int, dict[str, Location]]] = {}

    def _fields_of(
        self, batch: Batch, class_id: int
    ) -> tuple[tuple[str, ...], int, dict[str, Location]]:
        """Return the names, how many of them are the payload's, and where the fields are."""
        if class_id not in self._fields:
            payload, context = (
                [item for item in fields_of(batch.catalog[class_id]).items() if self._wants(item)]
                for fields_of in (payload_fields, context_fields)
            )
            places = {str(i): location for i, (_, location) in enumerate(payload + context)}
            self._fields[class_id] = tuple(n for n, _ in payload + context), len(payload), places
        return self._fields[class_id]

    def _wants(self, item: tuple[str, Location]) -> bool:
        return self._chosen is None or item[0] in self._chosen

    def _of_class(self, batch: Batch, class_id: int, rows: Ints, placed: bool) -> Iterator[Event]:
        names, count, places = self._fields_of(batch, class_id)
        values = list(map(_values, columns(batch, class_id, rows, places).values()))
        stamped, streams = (each.data for each in stamps(batch, rows))
        times = stamped if self._timed else [None if ns == NO_TIME else ns for ns in stamped]
        bounds: Iterable[tuple[int, int] | None] = repeat(None)
        if placed:
            bounds = batch.events[["earliest_ns", "latest_ns"]][rows].tolist()
        origins = map(self._origins.__getitem__, streams)
        rest = zip(origins, repeat(names[count:]), bounds, *values[count:], strict=False)
        lines = zip(times, rest, *values[:count], strict=False)
        return _maker(count)(batch.catalog[class_id].name, lines, *names[:count])

    def of(self, batch: Batch) -> Iterator[Event]:
        placed = bool((batch.events["flags"] & PLACED).any())
        makers = {i: self._of_class(batch, i, rows, placed) for i, rows in by_class(batch)}
        return map(next, map(makers.__getitem__, batch.events["class_id"].copy().data))


def events_of(
    streams: Sequence[Stream], batches: Iterable[Batch], fields: Collection[str] | None
) -> Iterator[Event]:
    """Return the events of the merged batches of some streams, with all or some fields."""
    return chain.from_iterable(map(_Events(streams, fields).of, batches))
