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
from unwarp.jsonscan import Patterns, scan
from unwarp.model import Ints
from unwarp.tables import COMMENT
from unwarp.tables.cells import joined, lengths, matches, only
from unwarp.tables.layout import MAX_COLUMNS
from unwarp.tables.source import Text, Window
from unwarp.tables.table import BAD_ROW, NOTES, Block, Skipped, TextBlock, TextTable

_BETWEEN = " \t\r\n[],\x1e"  # so one list of objects is read too
_GAP = re.compile(f"[{re.escape(_BETWEEN)}]*")
_COMMENT = re.compile(rf'(?:{COMMENT}|[^{{}}"\r\n]+)[\r\n]')  # or a line of prose
_LINE_END = re.compile(r"(?:[ \t\r]*\n)?")
_FLAT = r'\{([^"{}\[]|"([^"\\]|\\.)*")*\}|'
_BARE = r'":\s*([^\s"n,}][^\s",}]*|nan)'
_TYPED_ROWS = 64
_ADVICE = 'Each line must look like {"ticks": 1250, "event": "dma_start"}.'

_Rows = tuple[dict[str, pa.Array], Ints, Ints]  # columns by key, and where rows start and stop


class JsonLinesTable(TextTable):
    """Opening it reads the file once, to learn its keys."""

    def __init__(self, text: Text) -> None:
        self.source, self.text = text.source, text
        self._keys: dict[str, pa.DataType] = {}  # with the type to try first
        self.sorts = not text.head.lstrip().startswith("[")
        self.salvages = True  # what is wrong is refused later, if at all
        deque(self.blocks(), maxlen=0)
        self.names, self.salvages = self.keys, False
        self._scanned: dict[int, Ints] = {}

    @property
    def keys(self) -> list[str]:
        """Those of the rows that have been read."""
        return [key.strip() for key in self._keys]

    def _read(self) -> Iterator[Block]:
        found = Skipped(self.source.findings)
        for window in self.text.windows(found):
            for columns, *rows in filter(None, (self._flat(window), self._any(window, found))):
                for key, cells in columns.items():
                    is_whole = matches(cells[-_TYPED_ROWS:], r"-?\d{0,19}").all()
                    self._keys[key] = pa.int64() if is_whole else pa.string()
                if len(self._keys) > MAX_COLUMNS:
                    cause = f"has more than {MAX_COLUMNS} different keys"
                    raise UnwarpError(self.source.label, cause)
                yield TextBlock.of(self, [*columns.values()], window, *rows)
        self.findings, self.holes = found.worst_first(), found.holes

    def spans(self, block: Block, column: int) -> tuple[Ints, Ints]:
        assert isinstance(block, TextBlock)
        if column not in self._scanned:
            row, parts = () if self.sorts else ("*",), [np.full((2, 1), -1)]
            patterns = Patterns([own := (*row, list(self._keys)[column])], [row])
            for values in (chunk[own] for chunk in scan(self.source.path, patterns)):
                parts.append(values.offset + np.array(values.spans()))
            self._scanned[column] = np.hstack(parts)
        found = self._scanned[column]
        starts, ends = found[:, found[0].searchsorted(block.window.offsets(block.stops)) - 1]
        for start in block.starts[starts < block.offsets]:
            advice = "Mend its JSON, or give --to ctf."
            raise block.window.error(start, "this row's time cannot be replaced", advice)
        return starts, ends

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
        return (
            dict(zip(table.column_names, columns, strict=True)),
            edges[:-1][kept],
            edges[1:][kept],
        )

    def _any(self, window: Window, found: Skipped) -> _Rows | None:
        """Read the objects that are left."""
        text, at, rows = window.data[window.used :].decode(), 0, []
        spans, bad = list[tuple[int, int]](), list[tuple[int, int]]()
        decoder = json.JSONDecoder(object_pairs_hook=_once, parse_float=Decimal, strict=False)
        while (start := _GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            window.used += start - at
            own = spans
            try:
                if comment := text[start] != "{" and _COMMENT.match(text, start):
                    found.add(NOTES.at(window.place(window.used)))
                    at, own = comment.end(), []
                else:
                    row, at = decoder.raw_decode(text, start)
                    rows.append({**row})
                    at = _LINE_END.match(text, at).end()  # type: ignore[union-attr]
            except KeyError as key:
                cause = f'the key "{key.args[0]}" appears twice'
                raise window.error(window.used, cause, "Rename one of them.") from None
            except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
                # Unless more text may complete it, it is cut or wrong.
                closes = text.find("}", getattr(error, "pos", start)) >= 0 or not window.is_open
                at, own = text.find("\n{", start) + 1, bad
                if not at and not (window.is_last and (closes or text[start] != "{")):
                    if window.is_last:
                        found.cut(window, window.used)
                    break
                at = at or len(text)
            own.append((window.used, stop := window.used + len(text[start:at].encode())))
            window.used = stop
        else:
            window.used += start - at
        if bad:
            lines = len(window.edges) - 1 - window.is_last
            if not (self.sorts and self.spares(len(bad), lines)):
                raise window.error(bad[0][0], "this row is not a whole JSON object", _ADVICE)
            found.damage(BAD_ROW, window, *np.array(bad).T)
        keys = dict.fromkeys([*self._keys, *(key for row in rows for key in row)])
        marks = (", ", ": ") if '": ' in text else (",", ":")
        spell = json.JSONEncoder(ensure_ascii=False, separators=marks, default=float).encode

        def cell(value: Any) -> str:
            return str(value) if type(value) in (str, int, Decimal) else spell(value)

        columns = {
            key: texts(["" if (value := row.get(key)) is None else cell(value) for row in rows])
            for key in list(keys)[: MAX_COLUMNS + 1]
        }
        starts, stops = np.array(spans, np.int64).reshape(-1, 2).T
        return (columns, starts, stops) if rows else None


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
