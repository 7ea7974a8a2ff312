"""Print a table of events as CSV, with each event's reference time and bounds added."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from unwarp import progress
from unwarp.clock.placer import Placer
from unwarp.clock.widths import Gauge
from unwarp.decode.arrays import texts, to_arrow
from unwarp.schema import column_key
from unwarp.tables.cells import Kind, joined, matches, numbers
from unwarp.tables.evidence import arrival_column
from unwarp.tables.table import Table
from unwarp.time import OPEN_EARLY, OPEN_LATE

_ADDED = ("time_ns", "earliest_ns", "latest_ns")
_NOTHING, _COMMA, _QUOTE, _APOSTROPHE = texts(["", ",", '"', "'"])


def placed_pages(table: Table, counter: int, placer: Placer, gauge: Gauge) -> Iterator[pa.Buffer]:
    """Yield the text. A column that has the name of an added one gets `input_` before it."""
    own = ["input_" * (column_key(name) in _ADDED) + name for name in table.names]
    yield _page([_spelled(texts([name])) for name in (*own, *_ADDED)])
    arrival = arrival_column(table) if placer.has_choices else None
    task, done = progress.Task("placing", table.source.size), 0
    for block in table.blocks():
        near_ns = None if arrival is None else block.integers(arrival)
        placed = placer.place(block.readings(counter), near_ns)
        gauge.add(placed)
        times = (to_arrow(each, (each != OPEN_EARLY) & (each != OPEN_LATE)) for each in placed)
        yield _page([*map(_spelled, block.columns), *(each.cast(pa.string()) for each in times)])
        task.advance(int(block.offsets[-1]) - done)
        done = int(block.offsets[-1])


def _page(columns: Sequence[pa.Array]) -> pa.Buffer:
    return joined(pc.binary_join_element_wise(*columns, _COMMA, null_handling="replace"), "\n")


def _spelled(cells: pa.Array) -> pa.Array:
    """Quote what needs it, and put an apostrophe before text that a spreadsheet would run."""
    if (risky := matches(cells, r"[=+\-@\t\r].*")).any():
        risky = to_arrow(risky & (numbers(cells)[0] == Kind.TEXT.value))
        cells = pc.if_else(risky, pc.binary_join_element_wise(_NOTHING, cells, _APOSTROPHE), cells)
    if (special := matches(cells, r'.*[",\r\n].*')).any():
        inner = pc.replace_substring(cells, '"', '""')
        quoted = pc.binary_join_element_wise(_QUOTE, inner, _QUOTE, _NOTHING)
        cells = pc.if_else(to_arrow(special), quoted, cells)
    return cells
