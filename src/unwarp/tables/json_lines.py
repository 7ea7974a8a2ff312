"""JSON Lines: an object for each row. Every key that any row has is a column.

Arrow parses lines of flat objects, as integers and strings: other numbers are first put in
quotes, to keep them as written. The json module reads the rest: nested values, and objects that
share or span lines.
"""

import json
import re
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from unwarp.decode.arrays import texts
from unwarp.errors import UnwarpError
from unwarp.finding import Findings
from unwarp.model import Ints
from unwarp.tables.cells import joined, lengths, matches, only
from unwarp.tables.source import Text, Window
from unwarp.tables.table import COMMENT, CUT_ROW, MAX_COLUMNS, NOTES, Block, Table

_BETWEEN = " \t\r\n[],\x1e"  # so one list of objects is read too
_GAP = re.compile(f"[{re.escape(_BETWEEN)}]*")
_COMMENT = re.compile(COMMENT + r"[\r\n]")
_FLAT = r'\{([^"{}\[]|"([^"\\]|\\.)*")*\}|'
_BARE = r'":\s*([^\s"n,}][^\s",}]*|nan)'
_TYPED_ROWS = 64
_ADVICE = 'Each line must look like {"ticks": 1250, "event": "dma_start"}.'

_Rows = tuple[dict[str, pa.Array], Ints]  # columns by key, and where the rows start


class JsonLinesTable(Table):
    """Opening it reads the file once, to learn its keys."""

    def __init__(self, text: Text) -> None:
        self.source, self._text = text.source, text
        self._keys: dict[str, pa.DataType] = {}  # with the type to try first
        deque(self.blocks(), maxlen=0)
        self.names = [key.strip() for key in self._keys]

    def blocks(self) -> Iterator[Block]:
        found = Findings(self.source.findings)
        for window in self._text.windows(found):
            for columns, starts in filter(None, (self._flat(window), self._any(window, found))):
                for key, cells in columns.items():
                    is_whole = matches(cells[-_TYPED_ROWS:], r"-?\d{0,19}").all()
                    self._keys[key] = pa.int64() if is_whole else pa.string()
                if len(self._keys) > MAX_COLUMNS:
                    cause = f"has more than {MAX_COLUMNS} different keys"
                    raise UnwarpError(self.source.label, cause)
                yield Block(self, [*columns.values()], window.offsets(starts), window.lines(starts))
        self.findings = found.worst_first()

    def _flat(self, window: Window) -> _Rows | None:
        """Read all whole lines, if each is a flat object or blank."""
        edges = window.edges
        lines = pc.ascii_trim(window.between(edges), _BETWEEN)
        flat = matches(lines, _FLAT)
        if window.is_open and not flat[-1]:
            edges, lines, flat = edges[:-1], lines[:-1], flat[:-1]
        if not flat.all() or not (kept := lengths(lines) > 0).any():
            return None
        lines, as_text = only(lines, kept), dict.fromkeys(self._keys, pa.string())
        table = _parsed(lines, self._keys, "error") or _parsed(
            pc.replace_substring_regex(lines, _BARE, r'":"\1"'), as_text, "infer"
        )
        if not table:
            return None
        window.used, (nothing,) = int(edges[-1]), texts([""])
        columns = (each.combine_chunks().cast(pa.string()).fill_null(nothing) for each in table)
        return dict(zip(table.column_names, columns, strict=True)), edges[:-1][kept]

    def _any(self, window: Window, found: Findings) -> _Rows | None:
        """Read the objects that are left."""
        text, at, rows, starts = window.data[window.used :].decode(), 0, [], []
        decoder = json.JSONDecoder(object_pairs_hook=_once, parse_float=Decimal, strict=False)
        while (start := _GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            window.used += start - at
            try:
                if comment := _COMMENT.match(text, start):
                    found.add(NOTES.at(window.place(window.used)))
                    at = comment.end()
                else:
                    row, at = decoder.raw_decode(text, start)
                    rows.append({**row})
                    starts.append(window.used)
            except KeyError as key:
                cause = f'the key "{key.args[0]}" appears twice'
                raise window.error(window.used, cause, "Rename one of them.") from None
            except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
                # Unless more text may complete it, it is cut or wrong.
                closes = "}" in text[getattr(error, "pos", start) :] or not window.is_open
                if (window.is_last and (closes or text[start] != "{")) or "\n{" in text[start:]:
                    cause = "this row is not a whole JSON object"
                    raise window.error(window.used, cause, _ADVICE) from None
                if window.is_last:
                    found.add(CUT_ROW.at(window.place(window.used)))
                break
            window.used += len(text[start:at].encode())
        else:
            window.used += start - at
        keys = dict.fromkeys([*self._keys, *(key for row in rows for key in row)])
        marks = (", ", ": ") if '": ' in text else (",", ":")
        spell = json.JSONEncoder(ensure_ascii=False, separators=marks, default=float).encode

        def cell(value: Any) -> str:
            return str(value) if type(value) in (str, int, Decimal) else spell(value)

        columns = {
            key: texts(["" if (value := row.get(key)) is None else cell(value) for row in rows])
            for key in list(keys)[: MAX_COLUMNS + 1]
        }
        return (columns, np.array(starts)) if rows else None


def _parsed(lines: pa.Array, types: dict[str, pa.DataType], others: str) -> pa.Table | None:
    data, schema = joined(lines, "\n"), pa.schema(types)
    try:
        return pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data)),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
        )
    except pa.ArrowInvalid:
        return None


def _once(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(members)) < len(members):
        keys = [key for key, _ in members]
        raise KeyError(next(key for key in keys if keys.count(key) > 1))
    return found
