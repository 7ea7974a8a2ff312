"""Print times with their bounds as CSV: a table's events, or the latencies of pairs."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp.clock.placer import Placer
from unwarp.clock.segment import Placed
from unwarp.decode.arrays import texts, to_arrow
from unwarp.model import Ints
from unwarp.rules import Joined
from unwarp.rules.ordering import Ordering
from unwarp.schema import column_key
from unwarp.tables.cells import Kind, joined, matches, numbers
from unwarp.tables.evidence import EventRows, arrival_column
from unwarp.tables.table import Block
from unwarp.time import NO_TIME, OPEN_EARLY, OPEN_LATE

_ADDED = ("time_ns", "earliest_ns", "latest_ns")
_LATENCY = ("latency_ns", "least_ns", "most_ns")
_PAGE_ROWS = 1 << 14
_NOTHING, _COMMA, _QUOTE, _APOSTROPHE = texts(["", ",", '"', "'"])


def placed_pages(
    rows: EventRows,
    stamped: Iterable[tuple[Block, Ints]],
    placer: Placer,
    see: Callable[[Ints, Placed], None],
) -> Iterator[pa.Buffer]:
    """Yield the text of a table with times and bounds added. `see` gets those, by rows' offsets."""
    table, rest = rows.table, rows.tick - 1
    yield _header(table.names, _ADDED)
    arrival = arrival_column(table) if placer.has_choices else None
    for block, ticks in stamped:
        near_ns = None if arrival is None else block.integers(arrival)
        own = Placed(ticks + rest // 2, ticks, ticks + rest)
        placed = placer.place_bounded(own) if rest else placer.place(ticks, near_ns)
        see(block.offsets, placed)
        yield _page(
            [*(_spelled(each.cast(pa.string())) for each in block.columns), *map(_times, placed)]
        )


def pair_pages(links: Sequence[Joined]) -> Iterator[pa.Buffer]:
    """Yield a row for each pair. If the rule has several `<`, a last column tells them apart."""
    is_chain = len(links) > 1
    yield _header([names[0] for names in links[0].rule.keys], _LATENCY + ("rule",) * is_chain)
    for pairs in (part for link in links for part in link):
        link = Ordering.of(pairs)
        columns = np.where(pairs.related(), link.latencies_ns, NO_TIME), link.least_ns, link.most_ns
        for start in range(0, len(pairs), _PAGE_ROWS):
            rows = slice(start, start + _PAGE_ROWS)
            keys = (_spelled(texts([*map(str, own)])) for _, own in pairs.spelled_keys(rows))
            rule = _spelled(texts([link.rule] * is_chain))
            yield _page([*keys, *(_times(each[rows]) for each in columns), *rule])


def _header(own: Sequence[str], added: Sequence[str]) -> pa.Buffer:
    """A column that has the name of an added one gets `input_` before it."""
    names = ["input_" * (column_key(name) in added) + name for name in own]
    return _page([_spelled(texts([name])) for name in (*names, *added)])


def _times(times_ns: Ints) -> pa.Array:
    return to_arrow(times_ns, (times_ns != OPEN_EARLY) & (times_ns != OPEN_LATE)).cast(pa.string())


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
