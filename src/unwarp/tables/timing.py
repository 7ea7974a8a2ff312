"""Which columns of a table give its times, and how: ticks, decimals of a unit, or dates.

A row's *stamp* is a whole number. It counts `tick_ns`, which is 1 for decimals and dates.
"""

import math
import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import cached_property
from types import MappingProxyType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp.clock.laps import Unwrapper
from unwarp.decode.arrays import texts, to_arrow
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.guesses import tables as guess
from unwarp.model import Ints, Mask
from unwarp.spelling.dates import DAY, Calendar, are_dates
from unwarp.spelling.decimals import Decimals
from unwarp.spelling.spans import Spans, Spelling
from unwarp.spelling.stated import Stated
from unwarp.spelling.survey import calendar_of
from unwarp.tables import cells as cell
from unwarp.tables.choosing import time_columns
from unwarp.tables.exports import ROW
from unwarp.tables.names import is_counter, is_decimal, parse_tick, tick_in, width_in
from unwarp.tables.table import ROUNDED, Block, Skipped, Table
from unwarp.time import OPEN_LATE, SECOND

_UNITS = {SECOND: "seconds", 10**6: "milliseconds", 10**3: "microseconds", 1: "nanoseconds"}
_LOW_BITS = 32  # of `HI:LO`, unless its name gives another width
_SPREADSHEET_EXPONENT = 10**11  # from here on, a spreadsheet shows a number as 1E+11
_TAKEN = Diagnosis(
    "clock-unit/taken",
    Verdict.BENIGN,
    "A table does not name the unit of its times.",
    "Numbers that fall in these decades in one unit were taken to count it from the Unix epoch, "
    "and other numbers with decimals to be seconds.",
    "If that is wrong, give --time-unit, as ticks if they are a counter's.",
)


def scaled(values: Ints, by: Fraction) -> Ints:
    """Multiply exactly, and round down."""
    if by == 1:
        return values
    whole, part = np.divmod(values, by.denominator)
    wide = part.astype(object) if by.numerator * by.denominator >> 63 else part
    result: Ints = whole * by.numerator + (wide * by.numerator // by.denominator).astype(np.int64)
    return result


class Timing:
    """`options` are one table's own: see `choosing.own_options`.

    For a device, whole numbers are a counter's readings, whatever their size or unit.
    """

    near_ns: int | None = None  # its first time, if a merge has said what its dates leave out

    def __init__(
        self, table: Table, options: Mapping[str, str] = MappingProxyType({}), device: bool = False
    ) -> None:
        self.table, self.options = table, dict(options)
        self.columns = time_columns(table, options.get("time_column"))
        self.tick_ns: Fraction | None = None  # if it is known
        #: How many of those a stamp stands for, as far as the rows that were read show.
        self.resolution = OPEN_LATE
        self.findings: list[Finding] = []  # complete once all its blocks have been read
        self.holes: list[tuple[int, int]] = []
        self._notes, self._is_date, self._decimals = list[Finding](), False, Decimals(0)
        last = self.columns[-1]
        self.name = "" if last == ROW else table.names[last]
        if "time_unit" in options:
            self.tick_ns = parse_tick(options["time_unit"])
        else:
            self.tick_ns = table.ticks_ns.get(last) or tick_in(self.name)
        if last != ROW and (block := table.first):
            self._recognise(block, device)
        self.is_signed = bool(self.tick_ns or table.analyser)

    def _recognise(self, block: Block, device: bool) -> None:
        cells = self._text(block)
        if are_dates(_spans(cells)).mean() > guess.SPELLED_SHARE:
            self._is_date, self.tick_ns = True, Fraction(1)
            return
        may_guess = not (self.tick_ns or "time_unit" in self.options or is_counter(self.name))
        if len(self.columns) > 1 or not (self.tick_ns or may_guess):
            return
        kinds, _ = cell.numbers(cells, cell.MARKS)
        is_whole, is_read = kinds & cell.WHOLE.value > 0, ~Decimals(1).read(_spans(cells)).is_bad
        is_marked = is_read & cell.matches(cells, ".*[.,eE].*")
        is_ns = self.tick_ns is not None and self.tick_ns <= 1
        if (is_whole & ~is_read).any():  # hexadecimal, or with its thousands grouped
            return
        has_fractions = is_marked.mean() > guess.SPELLED_SHARE and (is_marked & ~is_whole).any()
        if has_fractions and (is_ns or may_guess or not self.table.has_decimal_commas):
            self._require_no_groups(block, cells, is_marked, "[.,]" if is_ns else ",")
        if may_guess and (has_fractions or not (device or self.table.analyser)):
            times = Decimals(1).read(_spans(cells)).ns[is_read]
            if unit_ns := _epoch_unit(times) or SECOND * bool(has_fractions):
                self.tick_ns = Fraction(unit_ns)
                detail = f'Column "{self.name}" was read as {_UNITS[unit_ns]}.'
                self._notes.append(_TAKEN.at(Place(self.table.source.label, detail=detail)))
        is_text = pa.types.is_string(block.columns[self.columns[0]].type)
        may_have = is_text and not (device or is_ns) and self.columns[0] not in self.table.radixes
        if (has_fractions or may_have) and self.tick_ns and self.tick_ns >= 1 and not self.counts:
            mark = "," if cell.matches(cells, ".*,.*").any() else "."
            self._decimals, self.tick_ns = Decimals(int(self.tick_ns), mark), Fraction(1)

    def _require_no_groups(self, block: Block, cells: pa.Array, chosen: Mask, mark: str) -> None:
        if cell.matches(cell.only(cells, chosen), rf"[1-9]\d{{0,2}}{mark}\d{{3}}").all():
            wanted = "numbers whose mark is plainly decimal, or plainly between thousands"
            advice = "Export it with no thousands separator, and a point before any decimals."
            raise block.refuse(int(chosen.argmax()), self.columns[0], wanted, advice)

    @property
    def is_spelled(self) -> bool:
        """Whether its cells are decimals or dates, and no counter's readings."""
        return self._is_date or bool(self._decimals.unit_ns)

    @property
    def counts(self) -> bool:
        """Whether its stamps are ticks of a counter, and not of a unit of time."""
        return not is_decimal(self.tick_ns)

    def ticks_at(self, scale: Fraction) -> int:
        """Return for how many ticks a stamp stands, once it is `scaled`."""
        return math.ceil(self.resolution * scale + 1 - Fraction(1, scale.denominator))

    @cached_property
    def calendar(self) -> Calendar | None:
        def stamps() -> Iterator[Spans]:
            return (self._spans(block) for block in self.table.blocks())

        path = self.table.source.path
        return calendar_of(path, stamps, self.options, self.near_ns) if self._is_date else None

    @property
    def _spelling(self) -> Spelling:
        return self.calendar or self._decimals

    def _text(self, block: Block) -> pa.Array:
        parts = [block.columns[at].cast(pa.string()) for at in self.columns]
        return pc.binary_join_element_wise(*parts, *texts([" "])) if parts[1:] else parts[0]

    def _spans(self, block: Block) -> Spans:
        return _spans(self._text(block))._replace(places=block.offsets)

    def blocks(self) -> Iterator[tuple[Block, Ints]]:
        """Yield the rows that have a time, and their stamps."""
        found, done = Skipped(self._notes), 0
        unwrap = Unwrapper(int(self.options.get("bits", 64)))  # of a reference, from `merge`
        for block in self.table.blocks():
            if self.columns == (ROW,):
                yield block, np.arange(done, done := done + len(block))
                continue
            try:
                stamps = self.stamps(block)
            except UnwarpError as error:
                block = self._salvaged(block, found, error)
                stamps = self.stamps(block) if len(block) else block.offsets
            if len(block):
                yield block, unwrap(stamps)
        found.extend([*self.table.findings, *(self.calendar.findings if self.calendar else ())])
        self.findings, self.holes = found.worst_first(), sorted([*found.holes, *self.table.holes])
        self.resolution = 1 if self.resolution == OPEN_LATE else self.resolution

    def _salvaged(self, block: Block, found: Skipped, error: UnwarpError) -> Block:
        cells = [block.columns[at].cast(pa.string()) for at in self.columns]
        if self.is_spelled:
            bad = self._spelling.read(self._spans(block)).is_bad
        else:
            kinds = np.array([cell.numbers(each, cell.MARKS)[0] for each in cells])
            bad = (kinds & cell.WHOLE.value == 0).any(axis=0)
        notes = bad.copy()
        notes[bad] = self._are_notes(block.only(bad))
        if notes.any():
            block.note(notes, found)
        if (damaged := bad & ~notes).any():
            if error.advice == ROUNDED or not self.table.spares(int(damaged.sum()), len(block)):
                self.stamps(block.only(~notes))
            block.skip(damaged, found)
        return block.only(~bad)

    def _are_notes(self, block: Block) -> Mask:
        """Tell which rows without a time are prose, rulers, or an analyser's empty samples."""
        parts = [each.cast(pa.string()) for each in block.columns]
        rows = pc.binary_join_element_wise(*parts, *texts([","]))
        found = cell.matches(rows, r"\D* \D*|[-=:+,]*-[-=:+,]*")
        return found | cell.matches(self._text(block), "X+h?") & bool(self.table.analyser)

    def stamps(self, block: Block) -> Ints:
        """Return the stamps of some rows, or refuse the first that has none."""
        at = self.columns[-1]
        if self.is_spelled:
            return self._spelled(block)
        self.resolution = 1
        if len(self.columns) == 1:
            return block.readings(at) if self.is_signed else block.counters(at).view(np.int64)
        low, bits = block.readings(at), self._low_bits
        for row in np.flatnonzero((low >> bits > 0) | (low >> (bits - 1) < -1))[:1]:
            raise block.refuse(row, at, f"the low {bits} bits", "Name the high half first: HI:LO.")
        return block.readings(self.columns[0]) << bits | low & (1 << bits) - 1

    @property
    def _low_bits(self) -> int:
        return min(width_in(self.name) or _LOW_BITS, 62)

    def _spelled(self, block: Block) -> Ints:
        times, at = self._spelling.read(self._spans(block)), self.columns[-1]
        for row in np.flatnonzero(times.is_bad)[:1]:
            wanted = "dates" if self._is_date else "decimal numbers within 292 years of zero"
            raise block.refuse(row, at, wanted, "Mend or remove the row, or check --time-unit.")
        finest_ns, largest_ns = times.finest_ns, int(abs(times.ns).max())
        if unit_ns := self._decimals.unit_ns:
            is_long = abs(times.ns) // unit_ns >= _SPREADSHEET_EXPONENT
            for row in np.flatnonzero(is_long & (times.resolution_ns > unit_ns))[:1]:
                raise block.refuse(row, at, "all the digits of a time", ROUNDED)
            if finest_ns < unit_ns and 10**15 <= largest_ns // finest_ns < 10**17:  # a double's
                step_ns = np.spacing(largest_ns / unit_ns) * unit_ns
                finest_ns = max(finest_ns, int(np.ceil(step_ns)))
        self.resolution = min(self.resolution, finest_ns, unit_ns or finest_ns)
        return times.ns

    def cells(self, block: Block, stamps: Ints) -> dict[int, pa.Array]:
        """Return other stamps for some rows, spelled as their own are, by column."""
        if not self.is_spelled:
            bits = self._low_bits
            parts = [stamps >> bits, stamps & (1 << bits) - 1] if self.columns[1:] else [stamps]
            pairs = zip(self.columns, parts, strict=True)
            return {at: self._whole(block.columns[at], at, own) for at, own in pairs}
        try:
            *_, data, starts, lengths = self._spelling.write(
                self._spans(block), stamps, self.resolution
            )
        except UnwarpError as error:
            raise UnwarpError(self.table.source.label, error.cause, error.advice) from None
        cells = cell.strings(data, np.append(starts, starts[-1] + lengths[-1]))
        if len(self.columns) == 1:
            return {self.columns[0]: cells}
        halves = pc.extract_regex(cells, r"^(?P<day>.*?) (?P<time>\d+:.*)")
        return dict(zip(self.columns, halves.flatten(), strict=True))

    def _whole(self, old: pa.Array, column: int, values: Ints) -> pa.Array:
        old, base = old.cast(pa.string()), self.table.radixes.get(column)
        first = old[0].as_py()
        prefix = first[:2] * (first[:2].lower() == "0x")
        widths = (cell.lengths(old) - len(prefix)) * (base != 2 and base != 8)
        if not (base or prefix):
            new = to_arrow(values).cast(pa.string())
            is_padded = re.match(r"0\d", first) and values.min() >= 0
            return pc.ascii_lpad(new, len(first), "0") if is_padded else new
        new = cell.in_base(values.view(np.uint64), base or 16, widths)
        new = pc.ascii_upper(new) if cell.matches(old, ".*[A-F].*").any() else new
        return new if base else pc.binary_join_element_wise(*texts([prefix]), new, *texts([""]))


class TimeColumn(Timing):
    """A column beside a table's own time, such as of arrivals. Whole numbers may be negative."""

    def __init__(self, table: Table, name: str, options: Mapping[str, str]) -> None:
        dates = {key: options[key] for key in Stated._fields if key in options}
        super().__init__(table, {**dates, "time_column": name}, device=True)
        self.is_signed = True
        for lacking in self.calendar.lacks[:1] if self.calendar else ():
            advice = "Give whole dates." if lacking == "day" else f"Give --{lacking}."
            raise UnwarpError(
                table.source.label, f'the dates of "{name}" have no {lacking}', advice
            )

    def ns(self, block: Block) -> Ints:
        """Without a unit, whole numbers are nanoseconds."""
        return scaled(self.stamps(block), self.tick_ns or Fraction(1))

    @property
    def resolution_ns(self) -> int:
        return math.ceil(self.resolution * (self.tick_ns or 1))


def _spans(cells: pa.Array) -> Spans:
    return Spans(*cell.spans_of(cells))


def _epoch_unit(values: Ints) -> int | None:
    """Return the unit in which some numbers are recent times, if there is one."""
    if not len(values):
        return None
    low, high = np.sort(values)[[len(values) // 10, -1 - len(values) // 10]].tolist()
    first_ns, last_ns = ((year - 1970) * 1461 * DAY // 4 for year in guess.EPOCH_YEARS)
    for unit_ns in _UNITS:
        is_short = (high - low) * unit_ns <= guess.EPOCH_SPAN_DAYS * DAY
        if is_short and first_ns <= low * unit_ns < last_ns:
            return unit_ns
    return None
