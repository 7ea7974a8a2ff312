"""What the cells of a column hold, and the whole numbers among them."""

from enum import IntFlag, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from unwarp.decode.arrays import texts, to_arrow, to_numpy
from unwarp.model import Ints, Mask

Counters = NDArray[np.uint64]
#: What may stand between thousands.
MARKS = ",. '\u00a0\u202f\u2019"


class Kind(IntFlag):
    """What a cell holds. A column's kinds are joined with `|`."""

    EMPTY = auto()
    UNSIGNED = auto()
    NEGATIVE = auto()  # its value is in two's complement
    HEX = auto()
    REAL = auto()
    REAL_OR_HEX = auto()  # 1e5
    COMMA = auto()  # 1,5
    COMMA_OR_GROUPED = auto()  # 1,234
    TEXT = auto()


WHOLE = Kind.UNSIGNED | Kind.NEGATIVE | Kind.HEX
_FRACTIONS = {
    Kind.REAL_OR_HEX: r"\d+[eE]\d+",
    Kind.REAL: r"[+-]?((\d+\.\d*|\.\d+)([eE][+-]?\d+)?|\d+[eE][+-]?\d+|nan|NaN|inf|Infinity)",
    Kind.COMMA_OR_GROUPED: r"[+-]?[1-9]\d{0,2},\d{3}",
    Kind.COMMA: r"[+-]?\d+,\d+([eE][+-]?\d+)?",
}


def matches(cells: pa.Array, pattern: str) -> Mask:
    """Return which cells match a pattern from end to end."""
    return to_numpy(pc.match_substring_regex(cells, f"(?s)^(?:{pattern})$"))


def lengths(cells: pa.Array) -> Ints:
    return to_numpy(pc.binary_length(cells))


def only(cells: pa.Array, chosen: Mask) -> pa.Array:
    return cells if chosen.all() else cells.filter(to_arrow(chosen))


def joined(rows: pa.Array, ending: str) -> pa.Buffer:
    """Return strings as one text, with an ending after each."""
    _, edges, data = pc.binary_join_element_wise(rows, *texts(["", ending])).buffers()
    return data[: np.frombuffer(edges, np.int32)[len(rows)]]


def spelled(cells: pa.Array) -> list[str]:
    """Return a few cells as text. Those of binary records may be any bytes."""
    return [each.decode(errors="replace") for each in cells.cast("string").cast("binary").tolist()]


def distinct(cells: pa.Array) -> tuple[Ints, pa.Array]:
    """Return each cell's position among the distinct cells, and those as text."""
    encoded = cells.dictionary_encode()
    return to_numpy(encoded.indices), encoded.dictionary.cast(pa.string())


def numbers(cells: pa.Array, marks: str = "") -> tuple[NDArray[np.uint16], Counters]:
    """Return each cell's `Kind`, and its value if that is whole.

    `marks` may group thousands. All of `MARKS` is for a column that is known to be whole: then
    `12.0` is read too, and `1.234` is not.
    """
    if pa.types.is_integer(cells.type):
        kinds = np.where(to_numpy(cells) < 0, Kind.NEGATIVE.value, Kind.UNSIGNED.value)
        return kinds.astype(np.uint16), to_numpy(cells).astype(np.uint64)
    cells = cells.cast(pa.string())
    plain = to_numpy(pc.ascii_is_decimal(cells)) & (lengths(cells) < 20)
    kinds, values = np.full(len(cells), Kind.EMPTY, np.uint16), np.zeros(len(cells), np.uint64)
    kinds[plain], values[plain] = Kind.UNSIGNED, to_numpy(only(cells, plain).cast(pa.uint64()))
    is_whole = marks == MARKS
    grouped = (rf"\d{{1,3}}([{m}]\d{{3}}){{{1 + (is_whole and m in ',.')},6}}" for m in marks)
    decimal = "|".join([r"0*\d{1,20}", *grouped, *[r"\d{1,16}\.0"] * is_whole])
    forms = {
        Kind.UNSIGNED: f"[+-]?({decimal})",
        Kind.HEX: "0[xX](0_*)*([0-9a-fA-F]_*){1,16}",
        **_FRACTIONS,
        Kind.TEXT: ".+",
    }
    left = ~plain & (lengths(cells) > 0)
    for kind, pattern in forms.items():
        if not left.any():
            break
        rows = np.flatnonzero(left)[matches(only(cells, left), pattern)]
        kinds[rows], left[rows], found = kind, False, cells.take(to_arrow(rows))
        if kind == Kind.HEX:
            found = pc.replace_substring(found, "_", "")
            if (lengths(found) > 18).any():
                found = pc.replace_substring_regex(found, "^0[xX]0+(.{16})$", r"0x\1")
            values[rows] = to_numpy(found.cast(pa.uint64()))
        elif kind == Kind.UNSIGNED and len(rows):
            digits = pc.replace_substring_regex(found, r"\.0$|[^\d-]", "") if marks else found
            wide = digits.cast(pa.decimal128(38)).buffers()[1]
            low, high = np.frombuffer(wide, np.int64, 2 * len(rows)).reshape(-1, 2).T
            # Below 2^53, a counter that passed through a double, as in pandas, is still exact.
            exact = ~to_numpy(pc.ends_with(found, ".0")) | (abs(low) < 2**53)
            signs = [exact & (high == 0), exact & (high == -1) & (low < 0)]
            kinds[rows] = np.select(signs, [Kind.UNSIGNED, Kind.NEGATIVE], Kind.TEXT)
            values[rows] = low.view(np.uint64)
    return kinds, values
