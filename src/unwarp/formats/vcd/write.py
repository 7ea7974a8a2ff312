"""Copy a VCD file with new times.

Viewers hold a time in 63 bits. If the new ones need more, the timescale becomes 1 ns. If some are
negative, GTKWave's `$timezero` says by how much.
"""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow as pa

from unwarp.decode.arrays import texts, to_arrow
from unwarp.errors import UnwarpError
from unwarp.formats.restamping import new_cells, new_times, stamps_at
from unwarp.formats.splice import Edits, removals, splice
from unwarp.model import Ints, Stream
from unwarp.retiming.order import sorting_of
from unwarp.tables.device import DeviceStream
from unwarp.tables.vcd import VcdTable


def write_vcd(stream: Stream, target: Path) -> None:
    assert isinstance(stream, DeviceStream)
    table, tick_ns = stream.timing.table, stream.written_ns
    assert isinstance(table, VcdTable)
    edits = [removals(stream.timing.holes)]
    if stream.is_moved and len(times_ns := new_times(stream)[1]):
        if sorting_of(stream) and (np.diff(times_ns) < 0).any():
            advice = "Convert it, which sorts it: unwarp export PATH --to ctf -o OUT"
            raise UnwarpError(table.source.label, "its changes cannot be sorted in place", advice)
        if int(abs(times_ns).max()) / tick_ns >= 2**62:
            tick_ns = max(tick_ns, Fraction(1))
        stamps = stamps_at(times_ns, tick_ns, table.source.label)
        zero, commands = min(table.zero, int(stamps.min())), {}
        if tick_ns != stream.timing.tick_ns and "timescale" in table.commands:
            zero, commands["timescale"] = min(0, int(stamps.min())), "1 ns"
        if zero != table.zero:
            commands["timezero"] = str(zero)
        edits += [_command(table, *each) for each in commands.items()]
        edits.append(_times(table, stamps - zero))
    splice(table.source.path, target, edits)


def _command(table: VcdTable, keyword: str, words: str) -> Iterator[Edits]:
    text = f"${keyword} {words} $end" + "\n" * (keyword not in table.commands)
    start, end = table.commands.get(keyword, table.commands["enddefinitions"][:1] * 2)
    yield new_cells([(np.array([start]), np.array([end]), texts([text]))], table.text)


def _times(table: VcdTable, stamps: Ints) -> Iterator[Edits]:
    done = 0
    for block in table.blocks():
        cells = to_arrow(stamps[done : (done := done + len(block))]).cast(pa.string())
        yield new_cells([(*table.spans(block, 0), cells)], table.text)
