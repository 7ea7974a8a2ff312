"""The types of a table's fields. Unless its file states one, a column is an integer, a float or
text, whichever holds all its cells.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp.decode.arrays import to_arrow, to_numpy
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.schema import FieldType, Float, Integer, String
from unwarp.tables.cells import MARKS, WHOLE, Kind, numbers, only, spelled
from unwarp.tables.edges import Edges
from unwarp.tables.table import Block, Table
from unwarp.tables.timing import Timing

# Joined with a column's kinds. The last three are about its numbers without 0x.
_ABOVE_INT64, _ABOVE_DOUBLE, _ABOVE_NINE, _PADDED, _ENDS_IN_NINE = (1 << at for at in range(16, 21))

_OPEN_BASE = Diagnosis(
    "number-base/column",
    Verdict.BENIGN,
    "A column's numbers could be decimal or hexadecimal.",
    "Some have zeros in front, or stand among numbers with 0x. None of them has a letter.",
    "They were read as decimal. If they are hexadecimal, write 0x before each.",
)


class Fields:
    """Learns the types of some columns from all their blocks."""

    def __init__(self, table: Table, columns: Sequence[int], timing: Timing) -> None:
        self._table, self._kinds, self._mark = table, dict.fromkeys(columns, 0), ""
        if timing.name and (first := timing.table.first):  # fields group digits as the counter does
            (last,) = spelled(first.columns[timing.columns[-1]][-1:])
            grouped = re.fullmatch(rf"\d{{1,3}}([{MARKS}])\d{{3}}(\1\d{{3}})+", last)
            self._mark = grouped[1] if grouped else ""

    def see(self, block: Block) -> None:
        for at, kinds in self._kinds.items():
            if at not in self._table.types and not kinds & Kind.TEXT:
                self._kinds[at] |= _kinds_in(block.columns[at], self._mark)

    def types(self) -> tuple[list[FieldType], list[Finding]]:
        doubts, stated = list[Finding](), self._table.types
        seen = self._kinds.items()
        return [stated.get(at) or self._text_type(at, kinds, doubts) for at, kinds in seen], doubts

    def _text_type(self, column: int, kinds: int, doubts: list[Finding]) -> FieldType:
        """Return the type that holds cells of all these kinds and loses nothing."""
        points = kinds & (Kind.REAL | Kind.REAL_OR_HEX)
        commas = kinds & (Kind.COMMA | Kind.COMMA_OR_GROUPED)
        if kinds & Kind.TEXT or (kinds & Kind.NEGATIVE and kinds & _ABOVE_INT64):
            return String()
        if points or commas:
            may_be_comma = self._table.has_decimal_commas and self._mark != "," and not points
            is_real = kinds & Kind.COMMA and may_be_comma if commas else kinds & Kind.REAL
            return (
                Float(64) if is_real and not kinds & (Kind.HEX.value | _ABOVE_DOUBLE) else String()
            )
        is_open = kinds & Kind.HEX or (kinds & _PADDED and not kinds & _ENDS_IN_NINE)
        if (
            is_open
            and kinds & _ABOVE_NINE
            and not (self._table.radixes or isinstance(self._table, Edges))
        ):
            detail = f'It is column "{self._table.names[column]}".'
            doubts.append(_OPEN_BASE.at(Place(self._table.source.label, detail=detail)))
        return Integer(64, signed=bool(kinds & Kind.NEGATIVE), base=16 if kinds & Kind.HEX else 10)

    def values(self, cells: pa.Array, kind: FieldType) -> pa.Array:
        if isinstance(kind, String):
            return cells.cast(pa.string())
        if not pa.types.is_string(cells.type):
            return cells
        kinds, values = numbers(cells, self._mark)
        if isinstance(kind, Integer):
            return to_arrow(values)
        reals, parts = values.view(np.int64).astype(float), kinds & (WHOLE | Kind.EMPTY).value == 0
        written = pc.ascii_ltrim(pc.replace_substring(only(cells, parts), ",", "."), "+")
        reals[parts] = to_numpy(written.cast(pa.float64()))
        return to_arrow(reals)


def _kinds_in(cells: pa.Array, mark: str) -> int:
    kinds, values = numbers(cells, mark)
    bare, is_text = kinds == Kind.UNSIGNED.value, pa.types.is_string(cells.type)
    largest = values[bare | (kinds == Kind.HEX.value)].max(initial=0)
    signs = {
        _ABOVE_INT64: largest >= 2**63,
        _ABOVE_DOUBLE: largest > 2**53,
        _ABOVE_NINE: (values[bare] > 9).any(),
        _PADDED: is_text and (to_numpy(pc.starts_with(cells, "0")) & bare & (values > 0)).any(),
        _ENDS_IN_NINE: (values[bare] % 10 == 9).any(),
    }
    return int(np.bitwise_or.reduce(kinds)) | sum(sign for sign, seen in signs.items() if seen)
