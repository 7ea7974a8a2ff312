"""Find the new stamp of each row of a table, from the times of its events.

A sample of an analyser in which no chosen signal changes has no event. It keeps its place
between its neighbours that have one.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from unwarp.checks.times import TIMES_ONLY
from unwarp.errors import UnwarpError
from unwarp.formats.splice import Edits
from unwarp.guesses.tables import SLOPE_SPAN_NS
from unwarp.model import Ints
from unwarp.tables.cells import spans_of
from unwarp.tables.device import DeviceStream
from unwarp.tables.source import Text
from unwarp.tables.timing import scaled


def new_times(stream: DeviceStream) -> tuple[Ints, Ints]:
    """Return the offsets of all the rows, in the file's order, and their new times."""
    parts = [np.zeros((2, 0), np.int64)]
    for events in (batch.events for batch in stream.batches(TIMES_ONLY)):
        parts.append(np.array([events["offset"], events["time_ns"]], np.int64))
    found = np.hstack(parts)
    offsets, rows = np.unique(found[0], return_index=True)
    if stream.table is stream.timing.table or not len(rows):
        return offsets, found[1, rows]
    every, stamps = np.hstack([[block.offsets, own] for block, own in stream.timing.blocks()])
    is_mapped = any(each.gives_bounds and each.moves for each in stream.retimings)
    known = every.searchsorted(offsets)
    return every, _between(stamps, known, found[1, rows], stream.timing.tick_ns, is_mapped)


def _between(
    stamps: Ints, known: Ints, times_ns: Ints, tick_ns: Fraction | None, is_mapped: bool
) -> Ints:
    """Interpolate between the `known` rows. Beyond them, go on at their mean rate."""
    steps = np.diff(stamps, prepend=stamps[0])
    lap = 1 << min(int(stamps.max()).bit_length(), 62)
    counts = np.cumsum(np.where(steps < 0, steps % lap, steps))  # a fall counts as a wrap
    own, outer = counts[known], float(tick_ns or 1)
    span_ns = int(times_ns[-1] - times_ns[0])
    if is_mapped and own[-1] > own[0] and (span_ns >= SLOPE_SPAN_NS or not tick_ns):
        outer = span_ns / int(own[-1] - own[0])
    slopes = np.concatenate([[outer], np.diff(times_ns) / np.diff(own).clip(1), [outer]])
    after = known.searchsorted(np.arange(len(stamps)), "right")
    near = (after - 1).clip(0)
    result: Ints = times_ns[near] + np.rint((counts - own[near]) * slopes[after]).astype(np.int64)
    return result


def stamps_at(times_ns: Ints, tick_ns: Fraction, label: str) -> Ints:
    """Return the stamps that were showing at some times: of several, the first."""
    if int(abs(times_ns).max(initial=0)) / tick_ns >= 2**63 - 1:
        advice = "Name this file first, so that it gives the reference clock, or give --to ctf."
        raise UnwarpError(label, "the new times do not fit in 64 bits of its unit", advice)
    if tick_ns < 1:
        return -scaled(-times_ns, 1 / tick_ns)
    return -scaled(-times_ns - 1, 1 / tick_ns) - 1  # a tick's time is rounded down


def new_cells(parts: Sequence[tuple[Ints, Ints, pa.Array]], text: Text) -> Edits:
    """Return the edits that put cells of ASCII in place of some spans, in a text's encoding."""
    starts, ends = np.hstack([each[:2] for each in parts])
    data, begins, sizes = spans_of(pa.concat_arrays([cells for *_, cells in parts]))
    if text.unit > 1:
        data = np.frombuffer(data.tobytes().decode("latin-1").encode(text.encoding), np.uint8)
    edits = Edits(starts, ends - starts, data, begins * text.unit, sizes * text.unit)
    return edits.rows(starts.argsort(kind="stable"))
