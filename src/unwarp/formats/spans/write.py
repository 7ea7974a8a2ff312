"""Copy a file of spans with new numbers for its times, and with marks where `fix` moved a span.

Both ends of a span are rounded down to the file's unit and then subtracted, so spans still nest.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp.checks.times import TIMES_ONLY
from unwarp.decode.arrays import texts, to_arrow
from unwarp.errors import UnwarpError
from unwarp.formats.base import Rewrite
from unwarp.formats.spans.dialects import Dialect
from unwarp.formats.spans.stream import BEGIN, END, NOTE, SpanStream, SpanTrace, ends_ns
from unwarp.formats.splice import Edits, replacing, splice
from unwarp.model import Ints, Records
from unwarp.spelling.decimals import Decimals
from unwarp.spelling.spans import Spans
from unwarp.unpack import unpacked

_PART_ROWS = 1 << 16


def write_spans(rewrite: Rewrite) -> None:
    trace = rewrite.trace
    assert isinstance(trace, SpanTrace)
    source, spans, dialect = unpacked(trace.path)[0], trace.spans, trace.dialect
    old_ns = {BEGIN: spans["begin"]["ns"], END: ends_ns(spans, dialect)}
    old_ns[NOTE] = trace.notes["time"]["ns"]
    new_ns = {role: times_ns.copy() for role, times_ns in old_ns.items()}
    is_marked = np.zeros(len(spans), bool)
    for stream in (each for each in trace.streams if each.is_moved):
        assert isinstance(stream, SpanStream)
        times_ns = np.concatenate([b.events["time_ns"] for b in stream.batches(TIMES_ONLY)])
        if (times_ns := times_ns // dialect.unit_ns * dialect.unit_ns).min() <= 0:
            advice = "Name this file first, so that it gives the reference clock, or give --to ctf."
            raise UnwarpError(trace.path, "cannot hold a time before 1970", advice)
        for role, own_ns in new_ns.items():
            own = stream.rows["role"] == role
            own_ns[stream.rows["row"][own]] = times_ns[own]
        is_marked[stream.rows["span"]] = bool(rewrite.logs[stream.name].actions)
    shifts_ns = new_ns[BEGIN] - old_ns[BEGIN]
    is_marked &= (shifts_ns != 0) | (new_ns[END] != old_ns[END])
    if dialect.has_durations:
        # Zipkin takes a duration of 0 for none, so one that was longer stays so.
        least_ns = np.minimum(spans["end"]["ns"], dialect.unit_ns)
        new_ns[END] = np.maximum(new_ns[END] - new_ns[BEGIN], least_ns)
    stamps = {BEGIN: spans["begin"], END: spans["end"], NOTE: trace.notes["time"]}
    edits = [_numbers(source, stamps[role], new_ns[role], dialect.unit_ns) for role in stamps]
    edits.append(_numbers(source, spans["mark"], spans["mark"]["ns"] + shifts_ns * is_marked, 1))
    is_marked &= spans["mark"]["size"] == 0
    edits.append(_marks(spans[is_marked], shifts_ns[is_marked], dialect))
    edits.append(replacing(hole.start, hole.end, hole.filler) for hole in trace.holes)
    splice(source, rewrite.target(trace.path), edits)


def _numbers(source: Path, stamps: Records, new_ns: Ints, unit_ns: int) -> Iterator[Edits]:
    changed = np.flatnonzero((stamps["size"] > 0) & (stamps["ns"] != new_ns))
    for rows in (changed[at : at + _PART_ROWS] for at in range(0, len(changed), _PART_ROWS)):
        numbers = Spans(np.memmap(source, np.uint8, "r"), stamps["at"][rows], stamps["size"][rows])
        yield Edits(*Decimals(unit_ns).write(numbers, new_ns[rows], unit_ns))


def _marks(spans: Records, shifts_ns: Ints, dialect: Dialect) -> Iterator[Edits]:
    """Add a tag after a span's others, or as the only one, or in place of null, or with its key."""
    opening, closing = "[]" if dialect.tag_value else "{}"
    befores, afters = [",", "", opening, f',"{dialect.tags}":{opening}'], ["", "", closing, closing]
    counts, is_absent = spans["tag_count"], spans["tags_stop"] == 0
    cases = np.select([counts > 0, counts == 0, ~is_absent], [0, 1, 2], 3)
    ends = np.where(is_absent, spans["stop"], spans["tags_stop"]) - (cases != 2)
    offsets = np.where(cases == 2, spans["tags_start"], ends)
    tags = pc.binary_join_element_wise(
        texts([each + dialect.mark[0] for each in befores]).take(to_arrow(cases)),
        to_arrow(shifts_ns).cast(pa.string()),
        texts([dialect.mark[1] + each for each in afters]).take(to_arrow(cases)),
        texts([""])[0],
    )
    if len(spans):
        edges = np.frombuffer(tags.buffers()[1], np.int32, len(tags) + 1).astype(np.int64)
        data = np.frombuffer(tags.buffers()[2], np.uint8)
        yield Edits(offsets, ends - offsets, data, edges[:-1], np.diff(edges))
