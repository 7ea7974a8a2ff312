"""Print a table of events as CSV, with each event's reference time and bounds added."""

from collections.abc import Iterator

import numpy as np

from unwarp import progress
from unwarp.clock.placer import Placer
from unwarp.tables import Cells, Table, csv_rows
from unwarp.tables.cells import Kind, joined
from unwarp.tables.evidence import arrival_column, readings
from unwarp.tables.table import column_key
from unwarp.time import OPEN_EARLY, OPEN_LATE

_ADDED = ("time_ns", "earliest_ns", "latest_ns")
_STARTS_A_FORMULA = np.isin(np.arange(256), list(b"=+-@\t\r"))


def placed_pages(table: Table, counter: int, placer: Placer) -> Iterator[bytes]:
    """Yield the text. A column that has the name of an added one gets `input_` before it."""
    own = ["input_" * (column_key(name) in _ADDED) + name for name in table.names]
    names = [name.encode() for name in (*own, *_ADDED)]
    yield csv_rows([_inert(Cells.of_rows(np.array([name]), len(name))) for name in names])
    arrival = arrival_column(table) if placer.has_choices else None
    task, done = progress.Task("placing", table.source.path.stat().st_size), 0
    for block in table.blocks():
        near_ns = None if arrival is None else block.integers(arrival)
        time_ns, earliest_ns, latest_ns = placer.place(readings(block, counter), near_ns)
        yield csv_rows(
            [
                *(_inert(block.cells(column)) for column in range(len(own))),
                Cells.of_numbers(time_ns),
                Cells.of_numbers(earliest_ns, earliest_ns == OPEN_EARLY),
                Cells.of_numbers(latest_ns, latest_ns == OPEN_LATE),
            ]
        )
        task.advance(int(block.offsets[-1]) - done)
        done = int(block.offsets[-1])


def _inert(cells: Cells) -> Cells:
    """Put an apostrophe before text that a spreadsheet would run. Numbers keep their signs."""
    risky = cells.lengths > 0
    risky[risky] = _STARTS_A_FORMULA[cells.text[cells.starts[risky]]]
    if risky.any():
        risky &= cells.numbers()[0] & (Kind.TEXT | Kind.NUL).value != 0
    if not risky.any():
        return cells
    marks = Cells.of_rows(np.full(len(cells), ord("'"), np.uint8), risky.astype(np.int64))
    return joined([marks, cells], len(cells))
