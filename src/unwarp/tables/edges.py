"""An analyser's samples, or a VCD's changes, as a table of events: rises, falls and changes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp.decode.arrays import texts, to_arrow, to_numpy
from unwarp.errors import UnwarpError
from unwarp.model import Ints, Mask
from unwarp.schema import Float, String
from unwarp.tables.cells import WHOLE, Kind, matches, numbers
from unwarp.tables.names import width_in, without_range
from unwarp.tables.table import Block, Table
from unwarp.tables.timing import Timing
from unwarp.tables.vcd import Changes, Signal, VcdBlock, VcdTable

_KINDS = ("rise", "fall", "change")
_UNKNOWN = "[xXzZuUwW-]*"
_SCOPE = re.compile(r"[./|]")


def edges_of(timing: Timing) -> "Edges | None":
    """Return a table's edges, if it is an analyser's on its own time, or has a wanted signal."""
    table, wanted = timing.table, timing.options.get("signal")
    is_sampled = bool(table.analyser and timing.columns == (table.analyser.time,))
    if not (wanted or is_sampled):
        return None
    signals, label = _signals_of(timing), table.source.label
    if chosen := _chosen_among(signals, wanted.split(",") if wanted else [], label):
        return Edges(timing, signals, chosen)
    if table.analyser or (signals and all(each.is_bit for each in signals.values())):
        known = ", ".join(list(_chosen_among(signals, [], label).values())[:20]) or "none"
        cause = f'has no signal "{wanted}"' if wanted else "has no signal"
        raise UnwarpError(label, cause, f"It has: {known}.")
    return None  # the signal is another file's


def _signals_of(timing: Timing) -> dict[int, Signal]:
    """Return what may be read as signals, by column or by a VCD's own number."""
    table = timing.table
    if isinstance(table, VcdTable):
        return dict(enumerate(table.signals))
    found = {}
    for at in table.analyser.signals if table.analyser else range(len(table.names)):
        if at not in timing.columns:
            cells = table.first.columns[at].cast(pa.string()) if table.first else texts([])
            is_bit = (width_in(table.names[at]) or 1) == 1
            is_bit = is_bit and bool(matches(cells, f"(0x)?[01]|{_UNKNOWN}").all())
            found[at] = Signal([table.names[at]], is_bit)
    return found


def _spellings(path: str) -> list[str]:
    """Return all the names that a signal goes by: each end of its path."""
    bare = without_range(path)
    starts = [0, *(each.end() for each in _SCOPE.finditer(bare))]
    return [own[start:] for start in reversed(starts) for own in (bare, path)]


def _chosen_among(signals: dict[int, Signal], wanted: Sequence[str], label: str) -> dict[int, str]:
    """Return the signals that some names or patterns choose, and what their events are called."""
    spellings = {at: [s for p in each.paths for s in _spellings(p)] for at, each in signals.items()}
    uses = Counter(name for own in spellings.values() for name in set(own))
    plain = {
        at: next((name for name in own if uses[name] == 1), f"{own[0]}_{at + 1}")
        for at, own in spellings.items()
    }
    chosen = {} if wanted else plain
    for name in wanted:
        exact = [at for at, own in spellings.items() if name in own]
        if len(exact) > 1:
            advice = f"Give one of: {', '.join(plain[at] for at in exact[:12])}."
            raise UnwarpError(label, f'{len(exact)} signals are called "{name}"', advice)
        pattern = name.casefold()
        chosen |= dict.fromkeys(exact, name) or {
            at: plain[at]
            for at, own in spellings.items()
            if any(fnmatchcase(each.casefold(), pattern) for each in own)
        }
    return chosen


class Edges(Table):
    """A signal's first known value is no event.

    The buses that are not chosen are further columns, with their values at each event.
    """

    def __init__(self, timing: Timing, signals: dict[int, Signal], chosen: dict[int, str]) -> None:
        self._timing, self._chosen, table = timing, chosen, timing.table
        self.source, self.place = table.source, table.place
        others = () if isinstance(table, VcdTable) else signals.items()
        self._others = [at for at, each in others if at not in chosen and not each.is_bit]
        plain = _chosen_among(signals, [], "") if self._others else {}
        self.names = ["event", "value", "real", "text", *(plain[at] for at in self._others)]
        self.types = {2: Float(64), 3: String()}
        self._signals = [signals[at] for at in chosen]

    def blocks(self) -> Iterator[Block]:
        return (block for block, _ in self.stamped())

    def stamped(self) -> Iterator[tuple[Block, Ints]]:
        names = texts([f"{name}.{kind}" for name in self._chosen.values() for kind in _KINDS])
        is_bit, is_pulse = np.array([each[1:] for each in self._signals], bool).reshape(-1, 2).T
        none = np.zeros(0, np.int64)
        held = Changes(none, none, texts([]))  # the last value of each signal
        for block, stamps in self._timing.blocks():
            new = self._changes(block)
            rows, signals = np.append(held.rows, new.rows), np.append(held.signals, new.signals)
            values = pa.concat_arrays([held.values, new.values]).dictionary_encode()
            codes, words = to_numpy(values.indices), values.dictionary
            order = np.argsort(signals.astype(np.min_scalar_type(len(is_bit))), kind="stable")
            is_known = ~matches(words, _UNKNOWN)[codes[order]]
            is_known |= order < len(held.rows)
            newest = np.maximum.accumulate(np.where(is_known, signals[order], -1))
            order = order[newest == signals[order]]  # from each signal's first known value on
            follows = np.diff(signals[order], prepend=-1) == 0
            last = order[np.diff(signals[order], append=-1) != 0]
            held = Changes(0 * last, signals[last], words.take(to_arrow(codes[last])))

            before = np.full(len(codes), -1)
            before[order[follows]] = codes[np.roll(order, 1)[follows]]
            is_event = np.where(is_pulse[signals], True, (before >= 0) & (before != codes))
            is_event[: len(rows) - len(new.rows)] = False
            at = np.flatnonzero(is_event)
            if len(at):
                kinds, columns = _described(words, before[at], codes[at], is_bit[signals[at]])
                events = names.take(to_arrow(len(_KINDS) * signals[at] + kinds))
                own = rows[at]
                others = [block.columns[each].take(to_arrow(own)) for each in self._others]
                places = block.offsets[own], block.numbers[own]
                yield Block(self, [events, *columns, *others], *places), stamps[own]

    def _changes(self, block: Block) -> Changes:
        """Return the chosen signals' first values and changes. They are numbered as chosen."""
        if isinstance(block, VcdBlock):
            rows, signals, values = block.changes
            numbers = np.full(max(int(signals.max(initial=0)), *self._chosen, 0) + 1, -1)
            numbers[list(self._chosen)] = np.arange(len(self._chosen))
            at = np.flatnonzero(numbers[signals] >= 0)
            return Changes(rows[at], numbers[signals[at]], values.take(to_arrow(at)))
        found, parts = [], []
        for cells in (block.columns[at] for at in self._chosen):
            differs = to_numpy(pc.not_equal(cells[1:], cells[:-1]))
            found.append(np.flatnonzero(np.append(True, differs)))
            parts.append(cells.take(to_arrow(found[-1])).cast(pa.string()))
        rows = np.concatenate(found)
        signals = np.repeat(np.arange(len(found)), [*map(len, found)])
        at = rows.argsort(kind="stable")
        return Changes(rows[at], signals[at], pa.concat_arrays(parts).take(to_arrow(at)))


def _described(
    words: pa.Array, before: Ints, after: Ints, is_bit: Mask
) -> tuple[Ints, list[pa.Array]]:
    """Return each event's position in `_KINDS`, and its value as a whole number, a real or text."""
    kinds, values = numbers(words)
    is_whole = kinds & WHOLE.value > 0
    levels = np.where(is_whole & (values < 2), values.astype(np.int64), -2)
    is_edge = is_bit & (levels[before] + levels[after] == 1)
    is_real = kinds == Kind.REAL.value
    padded, columns = pa.concat_arrays([words, texts([""])]), []
    for fits in (is_whole, is_real, ~is_whole & ~is_real):
        columns.append(padded.take(to_arrow(np.where(fits[after] & ~is_edge, after, len(words)))))
    return np.where(is_edge, levels[before], 2), columns
