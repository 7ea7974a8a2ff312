"""Turn records, which may come in any order, into events in the order of their times.

A slice is one record with a duration, or two records that begin and end it. Among equal times,
slices end before others begin and outer ones enclose inner ones, so the order shows the nesting.
"""

from typing import NamedTuple

import numpy as np

from unwarp.formats.chrome.records import Records
from unwarp.model import Ints, Mask
from unwarp.timeline.lanes import lanes_of

OPENING, CLOSING, ASYNC = "XBbS", "EeF", "beSF"


class Events(NamedTuple):
    time_ns: Ints
    record: Ints  # whose stamp it is
    opener: Ints  # the record that begins its slice, or its own
    is_end: Mask
    lane: Ints  # above 0 for a slice that overlaps another of its thread, but is not inside it

    def take(self, rows: Ints) -> "Events":
        return Events._make(column[rows] for column in self)


def numbered(*columns: Ints | Mask) -> tuple[Ints, Ints]:
    """Return a number for each distinct row of small codes, and a row that has each number."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes = codes * (int(column.max(initial=0)) + 1) + column
        if codes.max(initial=0) > 8 * len(codes):
            codes = np.unique(codes, return_inverse=True)[1]
    rows = np.full(int(codes.max(initial=-1)) + 1, -1)
    rows[codes] = np.arange(len(codes))
    return (np.cumsum(rows >= 0) - 1)[codes], rows[rows >= 0]


def _paired(records: Records, tracks: Ints) -> tuple[Ints, Ints]:
    """Return the records that begin a slice, and those that end it, as brackets pair."""
    rows = np.flatnonzero(records.is_timed & records.has_phase("BE" + ASYNC))
    is_async = records.has_phase(ASYNC)[rows]
    shared = (words.codes[rows] * is_async for words in (records.cat, records.id, records.name))
    groups = numbered((tracks[rows] + 1) * ~is_async, *shared)[0]
    order = np.lexsort((records.ts_ns[rows], groups))
    rows, groups = rows[order], groups[order]
    opens = records.has_phase(OPENING)[rows]
    order = np.lexsort((np.cumsum(2 * opens - 1) - opens, groups))  # by depth
    rows, groups, opens = rows[order], groups[order], opens[order]
    firsts = np.flatnonzero(opens[:-1] & ~opens[1:] & (groups[:-1] == groups[1:]))
    return rows[firsts], rows[firsts + 1]


def events_of(records: Records, tracks: Ints, streams: Ints) -> Events:
    """Return the events stream by stream, given each record's track and stream."""
    whole = np.flatnonzero(records.is_timed & (records.dur_ns >= 0))
    openers, closers = (np.append(whole, own) for own in _paired(records, tracks))
    begins_ns = records.ts_ns[openers]
    ends_ns = records.ts_ns[closers] + records.dur_ns[closers].clip(min=0)
    order = np.lexsort((-ends_ns, begins_ns))
    openers, closers, begins_ns, ends_ns = (
        e[order] for e in (openers, closers, begins_ns, ends_ns)
    )

    lanes = np.zeros(len(tracks), np.int64)
    lanes[openers] = lanes_of(tracks[openers], begins_ns, ends_ns)

    is_alone = records.is_timed.copy()
    is_alone[openers] = is_alone[closers] = False
    alone, is_empty = np.flatnonzero(is_alone), begins_ns == ends_ns
    long, empty = (np.flatnonzero(chosen)[::-1] for chosen in (~is_empty, is_empty))
    parts = [
        (ends_ns[long], closers[long], openers[long], np.ones(len(long), bool)),
        (begins_ns, openers, openers, np.zeros(len(openers), bool)),
        (records.ts_ns[alone], alone, alone, records.has_phase(CLOSING)[alone]),
        (ends_ns[empty], closers[empty], openers[empty], np.ones(len(empty), bool)),
    ]
    time_ns, record, opener, is_end = map(np.concatenate, zip(*parts, strict=True))
    return Events(time_ns, record, opener, is_end, lanes[opener]).take(
        np.lexsort((time_ns, streams[opener]))
    )
