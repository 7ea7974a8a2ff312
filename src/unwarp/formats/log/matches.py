"""Find where the groups of a dialect lie in a window of lines. RE2 does that, through Arrow."""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp.decode.arrays import to_arrow, to_numpy
from unwarp.errors import UnwarpError
from unwarp.formats.log.dialects import Dialect
from unwarp.model import Ints

_KEPT_BYTES = 8 << 20  # for one log

#: Where each group starts in each line, and its size: -1 if it took no part.
Groups = dict[str, tuple[Ints, Ints]]


def matched(lines: pa.Array, pattern: str) -> Groups:
    try:
        found = pc.extract_regex_span(lines, pattern=pattern)
    except pa.ArrowInvalid as error:
        advice = "It is read by RE2, which has no look-around and no back-references."
        raise UnwarpError("--line", str(error), advice) from None
    groups = {}
    for member, spans in zip(found.type, found.flatten(), strict=True):
        numbers = np.frombuffer(spans.values.buffers()[1] or b"", np.int32, 2 * len(spans))
        has = to_numpy(spans.is_valid())
        groups[member.name] = numbers[::2].astype(np.int64) * has, np.where(has, numbers[1::2], -1)
    return groups


def _groups_of(lines: pa.Array, dialect: Dialect) -> Groups:
    groups = matched(lines, dialect.quick or dialect.pattern)
    if dialect.quick:
        rows = np.flatnonzero(groups["time"][1] < 0)
        for name, spans in matched(lines.take(to_arrow(rows)), dialect.pattern).items():
            none = np.zeros(len(lines), np.int64)
            at, sizes = groups[name] = groups.pop(name, (none, none - 1))
            at[rows], sizes[rows] = spans
    return groups


class Matches:
    """Matching is most of the cost of reading, and a log is read many times. So this keeps the
    groups of its first windows, packed to a few bytes for each line.
    """

    def __init__(self) -> None:
        self._kept: dict[tuple[int, int], tuple[list[str], np.dtype, bytes]] = {}
        self._room = _KEPT_BYTES

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Matches, ()

    def of(self, raw: bytes, lines: pa.Array, dialect: Dialect) -> Groups:
        """`lines` are those of `raw`. The dialect's patterns must be the same each time."""
        key = len(raw), hash(raw)
        if key in self._kept:
            names, dtype, packed = self._kept[key]
            table = np.frombuffer(zlib.decompress(packed), dtype).reshape(len(names), 2, -1)
            return {
                name: (at, sizes)
                for name, (at, sizes) in zip(names, table.astype(np.int64), strict=True)
            }
        groups = _groups_of(lines, dialect)
        if self._room > 0:
            table = np.array(list(groups.values()))
            table = table.astype(np.min_scalar_type(-2 - table.max(initial=0)))
            self._kept[key] = list(groups), table.dtype, (packed := zlib.compress(table.data, 1))
            self._room -= len(packed)
        return groups
