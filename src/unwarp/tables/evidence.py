"""Read clock evidence from a table. The names of its columns give its kind."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from os import PathLike
from types import MappingProxyType
from typing import Any

import numpy as np

from unwarp.clock.evidence import Evidence
from unwarp.clock.ticks import plain_tick
from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.model import Ints, Mask
from unwarp.schema import column_key
from unwarp.tables import open_table
from unwarp.tables.cells import distinct
from unwarp.tables.choosing import own_options
from unwarp.tables.names import stated_names, tick_in, without_unit
from unwarp.tables.table import Block, Table
from unwarp.tables.timing import TimeColumn, Timing, scaled
from unwarp.time import SECOND


def _in_ns(*words: str) -> tuple[str, ...]:
    return tuple(form for word in words for form in (f"{word}_ns", f"ns_{word}", word))


#: What each column may be called, the usual name first.
_NAMES = {
    "ticks": ("ticks", "device_ns", "device_ticks", "tick", "counter", "cycles", "tsc"),
    "before": _in_ns("before", "host_before"),
    "after": _in_ns("after", "host_after"),
    "arrival": _in_ns("arrival", "arrived", "host_arrival"),
    "host": _in_ns("host", "reference", "monotonic"),
    "direction": ("direction", "dir"),
    "send": ("send", "sent", "send_ns", "sent_ns"),
    "receive": ("receive", "received", "recv", "receive_ns", "received_ns", "recv_ns"),
}
_KINDS: dict[tuple[str, ...], Callable[..., Evidence]] = {
    ("direction", "send", "receive"): Evidence.messages,
    ("ticks", "before", "after"): Evidence.samples,
    ("ticks", "arrival"): Evidence.arrivals,
    ("ticks", "host"): Evidence.pairs,
}
_TO_DEVICE = {"to_device": True, "host_to_device": True, "to_host": False, "device_to_host": False}
_DIRECTIONS = "to_device or to_host"

#: The names under which a table of events may hold its counter.
COUNTER_NAMES = _NAMES["ticks"]
COLUMN_NAMES = [name for names in _NAMES.values() for name in names]


def read_evidence(
    path: str | PathLike[str], options: Mapping[str, str] = MappingProxyType({})
) -> tuple[Evidence, Sequence[Finding]]:
    """Read samples, arrivals, messages or pairs from a table; `-` is standard input.

    Whole numbers on the device's side are its ticks. All other times become nanoseconds.
    """
    table = open_table(path, expected=COLUMN_NAMES)
    return evidence_in(table, options), table.findings


def evidence_in(table: Table, options: Mapping[str, str]) -> Evidence:
    label = table.source.label
    roles, names = _recognise(table.names, label)
    named = dict(zip(roles, names, strict=True))
    times = {r: TimeColumn(table, name, options) for r, name in named.items() if r != "direction"}

    def values(block: Block, role: str) -> Ints | Mask:
        if role == "direction":
            return _directions(block, table.column(named[role]))
        return times[role].stamps(block) if role == "ticks" else times[role].ns(block)

    parts = [
        replace(_KINDS[roles](*(values(block, role) for role in roles)), row=block.numbers)
        for block in table.blocks()
    ]
    if not parts:
        raise UnwarpError(label, "has a header but no rows of evidence", "One row is enough.")
    whole, own = Evidence.combined(parts), times.get("ticks") or times["send"]
    host_ns = max(each.resolution_ns for role, each in times.items() if role != "ticks")
    own_ns = own.resolution if "ticks" in times else host_ns
    whole = whole.over_ticks(host_ns, own_ns) if max(host_ns, own_ns) > 1 else whole
    in_ns = _counts_ns(names) or own.is_spelled or ("ticks" not in times and bool(own.tick_ns))
    return replace(whole, source=label, row_name="line", in_ns=in_ns)


def evidence_from(columns: Mapping[str, Any]) -> Evidence:
    """Return the evidence in named columns, such as a dictionary's or a data frame's."""
    roles, names = _recognise([name for name in columns if isinstance(name, str)], "evidence")
    for name in (name for name in names[1:] if tick_in(name) not in (None, 1)):
        raise UnwarpError("evidence", f'"{name}" must be whole nanoseconds')
    values = [columns[name] for name in names]
    if roles[0] == "direction":
        words, codes = np.unique(np.asarray(values[0], str), return_inverse=True)
        if unknown := [word for word in words.tolist() if column_key(word) not in _TO_DEVICE]:
            raise UnwarpError("evidence", f'a direction must be {_DIRECTIONS}, not "{unknown[0]}"')
        values[0] = np.array([_TO_DEVICE[column_key(word)] for word in words.tolist()], bool)[codes]
    return replace(_KINDS[roles](*values), in_ns=_counts_ns(names))


class EventRows(Timing):
    """The events that a map is applied to."""

    def __init__(self, path: str | PathLike[str], options: Mapping[str, str]) -> None:
        table = open_table(path, expected=stated_names(options.get("time_column")) or COUNTER_NAMES)
        (own,) = own_options([table], options, [{}])
        usual = (name for name in COUNTER_NAMES if table.find(name) is not None)
        for name in islice(usual, 1):
            own.setdefault("time_column", name)
        super().__init__(table, own, device=True)
        self.is_signed, self.tick, self._scale = True, 1, Fraction(1)

    def count_at(self, hz: Fraction) -> None:
        """Give decimals and dates the ticks of a counter. `tick` is how many a stamp stands for."""
        if self.is_spelled:
            self._scale, shown_ns = hz / SECOND, 1
            for number, (_, stamps) in enumerate(self.blocks()):
                shown_ns = shown_ns if number else plain_tick(stamps)
            self.resolution = max(self.resolution, shown_ns)
            self.tick = self.ticks_at(self._scale)

    def stamped(self) -> Iterator[tuple[Block, Ints]]:
        return ((block, scaled(stamps, self._scale)) for block, stamps in self.blocks())


def arrival_column(table: Table) -> int | None:
    """Return the position of the times at which a table's events arrived, if it has them."""
    name = _named(table.names, "arrival")
    return table.column(name) if name and "ns" in column_key(name).split("_") else None


def _named(names: Sequence[str], role: str) -> str | None:
    spelled = {column_key(name): name for name in names}
    found = [spelled[name] for name in _NAMES[role] if name in spelled]
    stems = _NAMES[role] if role != "ticks" else ("device", "device_time", "time", "timestamp")
    found += [name for name in names if without_unit(name) in stems]
    return next(iter(found), None)


def _counts_ns(names: Sequence[str]) -> bool:
    keys = set(map(column_key, names))
    return "device_ns" in keys or all(key.endswith("_ns") for key in keys - {"direction", "dir"})


def _recognise(names: Sequence[str], label: str) -> tuple[tuple[str, ...], list[str]]:
    for roles in _KINDS:
        found = [name for role in roles if (name := _named(names, role))]
        if len(found) == len(roles):
            return roles, found
    raise UnwarpError(
        label,
        f"its columns ({', '.join(names[:20])}) are not those of any kind of clock evidence",
        "Samples have ticks,before_ns,after_ns; arrivals ticks,arrival_ns; messages "
        "direction,send,receive; bare pairs ticks,host_ns.",
    )


def _directions(block: Block, column: int) -> Mask:
    codes, words = distinct(block.columns[column])
    meanings = [_TO_DEVICE.get(column_key(word)) for word in words.tolist()]
    if None in meanings:
        raise block.refuse(int(np.argmax(codes == meanings.index(None))), column, _DIRECTIONS)
    return np.array(meanings, bool)[codes]
