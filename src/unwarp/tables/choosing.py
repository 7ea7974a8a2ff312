"""Find a table's time, and share out what the user stated among the tables that are opened."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from unwarp.errors import UnwarpError
from unwarp.guesses.tables import SPELLED_SHARE
from unwarp.schema import column_key
from unwarp.spelling.dates import are_dates
from unwarp.spelling.spans import Spans
from unwarp.spelling.stated import Stated, items_for
from unwarp.tables.cells import is_filled, matches, spans_of
from unwarp.tables.exports import ROW
from unwarp.tables.names import is_counter, tick_in, time_rank
from unwarp.tables.table import Table

_NAME_IT = "Name it with --time-column."
_ADVICE = {"time_column": _NAME_IT, "name_column": "Name the events' column with --name-column."}


def _named(table: Table, name: str) -> tuple[int, ...]:
    """Return the column of a name, or the two of `HI:LO`. A name may itself have a colon."""
    halves = ((name[:at], name[at + 1 :]) for at, mark in enumerate(name) if mark == ":")
    for names in ((name,), *halves):
        if len(found := [at for each in names if (at := table.find(each)) is not None]) == len(
            names
        ):
            return tuple(found)
    return ()


def time_columns(table: Table, name: str | None) -> tuple[int, ...]:
    """Return the columns that are named, or else those that are plainly the time."""
    found = (_named(table, name) or (table.column(name, _NAME_IT),)) if name else _plain(table)
    if found == (0,) and table.names[:2] == ["Sample in Buffer", "Sample in Window"]:
        numbers = np.concatenate([[-1], *(block.integers(1) for block in table.blocks())])
        if (np.diff(numbers) <= 0).any():
            cause = "holds several windows, and their samples' numbers skip the time between them"
            advice = "Name a probe that counts time with --time-column, or capture one window."
            raise UnwarpError(table.source.label, cause, advice)
    days = [at for at, own in enumerate(table.names) if column_key(own) in ("date", "day")]
    if len(found) == len(days) == 1 and found[0] != ROW and _hold(table, found[0], r"\d\d?:\d\d.*"):
        return (days[0], *found) if _hold(table, days[0], r"\d+[-./]\w+[-./]\d+") else found
    return found


def _hold(table: Table, column: int, pattern: str | None = None) -> bool:
    """Whether the first cells of a column match a pattern, or else are dates."""
    if not (table.first and pa.types.is_string((cells := table.first.columns[column]).type)):
        return False
    found = matches(cells, pattern) if pattern else are_dates(Spans(*spans_of(cells)))
    return bool(found.mean() > SPELLED_SHARE)


def _candidates(table: Table) -> list[int]:
    """Return the columns that are most plainly the time."""
    columns, first = range(len(table.names)), table.first
    ranks = {at: rank for at in columns if (rank := time_rank(table.names[at])) is not None}
    if table.analyser:  # a probe that counts time also counts it between windows
        named = (at for at in table.analyser.signals if ranks.get(at) == 0)
        return [at for at in named if not _hold(table, at, "(0x)?[01]")] or [table.analyser.time]
    # One that only some events have is a field, such as the ticks of a clock's sample.
    ranks = {at: ranks[at] for at in ranks if first and is_filled(first.columns[at]).all()} or ranks
    best = [at for at, rank in ranks.items() if rank == min(ranks.values())]
    return best or [at for at in columns if at in table.ticks_ns or _hold(table, at)]


def _plain(table: Table) -> tuple[int, ...]:
    if len(best := _candidates(table)) == 1:
        return (best[0],)
    listed = ", ".join([table.names[at] for at in best or range(len(table.names))][:20])
    cause = "several columns may be the time:" if best else "no column is plainly the time:"
    raise UnwarpError(table.source.label, f"{cause} {listed}", _NAME_IT)


def own_options(
    tables: Sequence[Table], options: Mapping[str, str], firm: Sequence[Mapping[str, str]] = ()
) -> list[dict[str, str]]:
    """Return what holds for each table, besides what is `firm`. It takes the columns that it has.

    A unit for all goes to the tables that state none, and to a column of ticks only if no other
    needs it. A unit for one file always holds.
    """
    owns = [dict(each) for each in firm or [{}] * len(tables)]
    for key, advice in _ADVICE.items():
        unused = dict.fromkeys(text.split(",") if (text := options.get(key, "")) else ())
        for table, own in zip(tables, owns, strict=True):
            if text and table.find(text) is not None:  # whatever marks the name has
                own.setdefault(key, text)
                unused.clear()
            for name, item in items_for(table.source.path, text):
                if _named(table, name):
                    own.setdefault(key, name)
                    unused.pop(item, None)
        for item in unused if tables else ():
            tables[0].column(item, advice)
    takers: dict[bool, list[tuple[dict[str, str], str]]] = {False: [], True: []}
    for table, own in zip(tables, owns, strict=True):
        path = table.source.path
        if signals := [name for name, _ in items_for(path, options.get("signal"))]:
            own.setdefault("signal", ",".join(signals))
        for key in Stated._fields:
            for value, _ in items_for(path, options.get(key))[:1]:
                own[key] = value
        for unit, item in items_for(path, options.get("time_unit"))[: "time_unit" not in own]:
            named = _named(table, own["time_column"]) if "time_column" in own else ()
            at = next(iter([*named[-1:], *_candidates(table)]), ROW)
            name = "" if at == ROW else table.names[at]
            if "=" in item:
                own["time_unit"] = unit
            elif not (at in table.ticks_ns or tick_in(name)):
                takers[is_counter(name)].append((own, unit))
    for own, unit in takers[False] or takers[True]:
        own["time_unit"] = unit
    return owns
