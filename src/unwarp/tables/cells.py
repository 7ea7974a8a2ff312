"""What the cells of a column hold, and the whole numbers among them."""

from enum import IntFlag, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from unwarp.decode.arrays import texts, to_arrow, to_numpy
from unwarp.model import Bytes, Ints, Mask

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


def is_filled(cells: pa.Array) -> Mask:
    return lengths(cells) > 0 if pa.types.is_string(cells.type) else np.ones(len(cells), bool)


def spans_of(cells: pa.Array) -> tuple[Bytes, Ints, Ints]:
    """Return the bytes of some strings, where each starts in them, and its size."""
    _, edges, data = cells.buffers()
    starts = np.frombuffer(edges, np.int32, len(cells) + 1, 4 * cells.offset).astype(np.int64)
    return np.frombuffer(data or b"", np.uint8), starts[:-1], np.diff(starts)


def strings(data: Bytes | bytes, edges: Ints) -> pa.Array:
    buffers = [None, pa.py_buffer(edges.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(edges) - 1, buffers)


def from_base(cells: pa.Array, base: int) -> pa.Array:
    """Respell bare digits so that `numbers` reads them. Other cells stay, as do those too wide."""
    if base == 16:
        return pc.replace_substring_regex(cells, "^([[:xdigit:]]+)h?$", r"0x\1")
    bits, digits = base.bit_length() - 1, pc.ascii_ltrim(cells, "0")
    fits = matches(cells, f"0*[0-{base - 1}]{{1,{64 // bits}}}")
    width = max(int(lengths(digits)[fits].max(initial=0)), 1)
    data = spans_of(pc.ascii_lpad(only(digits, fits), width, "0"))[0]
    values = np.zeros(int(fits.sum()), np.uint64)
    for column in data[: len(values) * width].reshape(-1, width).T:
        values <<= np.uint64(bits)
        values |= column & 7
    return pc.replace_with_mask(cells, to_arrow(fits), to_arrow(values).cast(pa.string()))


def in_base(values: Counters, base: int, widths: Ints) -> pa.Array:
    """Return bare digits in base 2, 8 or 16, with zeros in front up to some widths."""
    shifts = np.arange(0, 64, base.bit_length() - 1, dtype=np.uint64)[::-1]
    digits = (values[:, None] >> shifts).astype(np.uint8) & (base - 1)
    kept = np.logical_or.accumulate(digits > 0, axis=1)
    kept |= np.arange(len(shifts))[::-1] < widths.clip(1)[:, None]
    data = np.frombuffer(b"0123456789abcdef", np.uint8)[digits[kept]]
    return strings(data, np.append(0, kept.sum(axis=1).cumsum()))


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
    if plain.all():
        return np.full(len(cells), Kind.UNSIGNED, np.uint16), to_numpy(cells.cast(pa.uint64()))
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
