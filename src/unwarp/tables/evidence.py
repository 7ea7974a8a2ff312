"""Read clock evidence from a table. The names of its columns give its kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from unwarp.clock.evidence import Evidence
from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.model import Mask
from unwarp.schema import column_key
from unwarp.tables import open_table
from unwarp.tables.cells import distinct
from unwarp.tables.table import Block, Table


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


def read_evidence(path: str | PathLike[str]) -> tuple[Evidence, Sequence[Finding]]:
    """Read samples, arrivals, messages or pairs from CSV or JSON Lines; `-` is standard input."""
    table = open_table(path, expected=[name for names in _NAMES.values() for name in names])
    label = table.source.label
    roles, names = _recognise(table.names, label)
    columns = [table.column(name) for name in names]
    parts = []
    for block in table.blocks():
        values = (
            _directions(block, column) if role == "direction" else block.readings(column)
            for role, column in zip(roles, columns, strict=True)
        )
        parts.append(replace(_KINDS[roles](*values), row=block.numbers))
    if not parts:
        raise UnwarpError(label, "has a header but no rows of evidence", "One row is enough.")
    whole = Evidence.combined(parts)
    return replace(whole, source=label, row_name="line", in_ns=_counts_ns(names)), table.findings


def evidence_from(columns: Mapping[str, Any]) -> Evidence:
    """Return the evidence in named columns, such as a dictionary's or a data frame's."""
    roles, names = _recognise([name for name in columns if isinstance(name, str)], "evidence")
    values = [columns[name] for name in names]
    if roles[0] == "direction":
        words, codes = np.unique(np.asarray(values[0], str), return_inverse=True)
        if unknown := [word for word in words.tolist() if column_key(word) not in _TO_DEVICE]:
            raise UnwarpError("evidence", f'a direction must be {_DIRECTIONS}, not "{unknown[0]}"')
        values[0] = np.array([_TO_DEVICE[column_key(word)] for word in words.tolist()], bool)[codes]
    return replace(_KINDS[roles](*values), in_ns=_counts_ns(names))


def counter_column(table: Table) -> int:
    """Return the position of the counter in a table of events."""
    name = _named(table.names, "ticks") or "ticks"
    return table.column(name, "Name the counter with --time-column.")


def arrival_column(table: Table) -> int | None:
    """Return the position of the times at which a table's events arrived, if it has them."""
    name = _named(table.names, "arrival")
    return table.column(name) if name and "ns" in column_key(name).split("_") else None


def _named(names: Sequence[str], role: str) -> str | None:
    spelled = {column_key(name): name for name in names}
    return next((spelled[name] for name in _NAMES[role] if name in spelled), None)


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
