"""A value change dump (IEEE 1364-2005, 18.2), as a table with a row for each `#time`.

Its text is words between blanks. A change is one word (`1!`) or two (`b1010 !`), and the code
that names a signal may look like any other word.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp import limits
from unwarp.decode.arrays import texts, to_arrow, to_numpy
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Verdict
from unwarp.model import Ints, Mask
from unwarp.tables.cells import from_base, lengths, matches, only, strings
from unwarp.tables.exports import Analyser
from unwarp.tables.names import parse_tick
from unwarp.tables.source import Text, Window
from unwarp.tables.table import Block, Skipped, TextBlock, TextTable
from unwarp.values import frozen

_COMMAND = re.compile(rb"\$(\w+)\s(.*?)(?<!\S)\$end\b", re.DOTALL)
_COMMENT = re.compile(rb"(?m)^\s*\$comment\s.*?(?:\$end\b|\Z)", re.DOTALL)
_KEYWORDS = ["", "$end", "$dumpvars", "$dumpall", "$dumpon", "$dumpoff"]
_BAD_WORDS = Diagnosis(
    "corrupt/bad-change",
    Verdict.FAULT,
    "Some words of a VCD file are no time, and no change of a declared signal.",
    "The file is damaged there. A change, or the time of those that follow, may be lost.",
    "They were left out, and all others were kept.",
)


class Signal(NamedTuple):
    paths: list[str]  # it may be declared in several scopes
    is_bit: bool
    is_pulse: bool = False  # it fires with each change, though its value stays


class Changes(NamedTuple):
    """Values that signals take, in the order of the rows in which they do."""

    rows: Ints
    signals: Ints
    values: pa.Array


@frozen
class VcdBlock(TextBlock):
    """Its rows are the digits of the times."""

    changes: Changes


class VcdTable(TextTable):
    names, analyser, sorts = ("time",), Analyser(0, ()), False

    def __init__(self, text: Text) -> None:
        self.source, self.text, self.zero = text.source, text, 0
        #: Where in the file the words of `$timescale`, `$timezero` and `$enddefinitions` lie.
        self.commands: dict[str, tuple[int, int]] = {}
        signals, scopes = dict[str, Signal](), list[str]()
        for window, command in self._declarations():
            keyword, words = command[1].decode(), command[2].decode().split()
            span = window.offsets(np.array(command.span())).tolist()
            try:
                if keyword == "var":
                    kind, size, code, *name = words
                    is_bit = int(size) == 1 and kind not in ("real", "string", "event")
                    own = signals.setdefault(code, Signal([], is_bit, kind == "event"))
                    own.paths.append(".".join([*scopes, "".join(name).lstrip("\\")]))
                elif keyword in ("scope", "upscope"):
                    scopes = [*scopes, "".join(words[1:])] if keyword == "scope" else scopes[:-1]
                elif keyword == "timescale" and (tick_ns := parse_tick("".join(words))):
                    self.ticks_ns = {0: tick_ns}
                elif keyword == "timezero":  # GTKWave's, which it adds to every time
                    self.zero = int(np.int64(int(words[0])))
            except (ValueError, IndexError, OverflowError, UnwarpError):
                cause = f"this ${keyword} cannot be read"
                raise window.error(command.start(), cause, "Mend or remove it.") from None
            if len(scopes) > limits.NESTING_DEPTH or span[1] > limits.METADATA_BYTES:
                cause = "the declarations are too long or too deep"
                raise window.error(command.start(), cause, "Dump fewer signals.")
            self.commands[keyword] = span[0], span[1]
        self.signals, self._codes = list(signals.values()), texts(list(signals))
        self._is_pulse = np.array([each.is_pulse for each in self.signals], bool)

    def _declarations(self) -> Iterator[tuple[Window, re.Match[bytes]]]:
        for window in self.text.windows(Skipped()):
            for command in _COMMAND.finditer(window.data, 0, window.data.rfind(b"$end") + 5):
                window.used = command.end()
                yield window, command
                if command[1] == b"enddefinitions":
                    return
        raise UnwarpError(self.source.label, "ends within its declarations, before any time")

    def _read(self) -> Iterator[Block]:
        found, begin = Skipped(self.source.findings), self.commands["enddefinitions"][1]
        for window in self.text.windows(found):
            first = 0
            if window.offset < begin:
                offsets = window.offsets(np.arange(len(window.data)))
                window.used = first = int(offsets.searchsorted(begin))
            if block := self._block(window, first, found):
                yield block
        self.findings, self.holes = found.worst_first(), found.holes

    def spans(self, block: Block, column: int) -> tuple[Ints, Ints]:
        assert isinstance(block, TextBlock)
        return block.offsets, block.window.offsets(block.stops)

    def _block(self, window: Window, first: int, found: Skipped) -> VcdBlock | None:
        """Read up to the window's last time, whose changes may go on in the next."""
        words = _Words(window.data, first)
        end = len(words) if window.is_last else int(np.flatnonzero(words.is_time).max(initial=0))
        if not window.is_last and not words.is_time[:end].any():
            return None
        window.used = len(window.data) if window.is_last else int(words.starts[end])
        if window.is_open and end and self._is_cut(words):
            end -= 1 + int(words.is_code[-1])
            found.cut(window, words.starts[end])

        rows = np.flatnonzero(words.is_time[:end])
        digits = words.text(rows, 1)
        is_sound = to_numpy(pc.ascii_is_decimal(digits)) & (lengths(digits) < 20)
        times = to_numpy(only(digits, is_sound).cast(pa.uint64())).view(np.int64)
        rows, times = rows[is_sound][times >= 0], times[times >= 0]

        at = np.flatnonzero((words.is_bit | words.is_vector)[:end])
        at = at[at + words.is_vector[at] < end]
        codes = pc.index_in(words.text(at + words.is_vector[at], words.is_bit[at]), self._codes)
        at, signals = at[to_numpy(codes.is_valid())], to_numpy(codes.drop_null()).astype(np.int64)

        is_other = np.ones(end, bool)
        is_other[rows] = is_other[at] = is_other[at + words.is_vector[at]] = False
        others = np.flatnonzero(is_other)
        keywords = to_numpy(pc.index_in(words.text(others, 0), texts(_KEYWORDS)))
        if len(bad := others[keywords == 0]):
            if not self.salvages:
                cause = "this is no time, and no change of a declared signal"
                raise window.error(words.starts[bad[0]], cause, "Mend or remove it.")
            found.damage(_BAD_WORDS, window, words.starts[bad], words.stops[bad])
        if not len(rows):
            return None
        is_listed = np.append(False, keywords > 1)[others.searchsorted(at)]  # so nothing fired
        is_kept = ~(is_listed & self._is_pulse[signals])
        at, signals = at[is_kept], signals[is_kept]
        changes = Changes((rows.searchsorted(at) - 1).clip(0), signals, words.values(at))
        starts, stops = words.starts[rows] + 1, words.stops[rows]
        places = window.offsets(starts), window.lines(starts), window, starts, stops
        return VcdBlock(self, [to_arrow(times + self.zero)], *places, changes)

    def _is_cut(self, words: "_Words") -> bool:
        """Whether the last word of a file that has no last newline may be the start of another."""
        (last,) = words.text(np.array([len(words) - 1]), 0).tolist()
        if words.stops[-1] < len(words.data) - 1 or last in _KEYWORDS:
            return False
        if words.is_time[-1]:
            sizes = (words.stops - words.starts)[words.is_time]
            return len(last) < max([2, *sizes[-2:]])
        code = last[not words.is_code[-1] :]
        longer = to_numpy(pc.starts_with(self._codes, code)).sum()
        return bool(words.is_vector[-1] or longer != 1 or code not in self._codes.tolist())


class _Words:
    """The words of some text from `first` on, without its comments."""

    def __init__(self, text: bytes, first: int) -> None:
        if b"$comment" in text:
            text = text[:first] + _COMMENT.sub(lambda each: b" " * len(each[0]), text[first:])
        self.data = np.frombuffer(text, np.uint8)
        solid = self.data > ord(" ")
        solid[:first] = False
        edges = np.flatnonzero(np.diff(solid, prepend=False, append=False))
        self.starts, self.stops = edges[::2], edges[1::2]
        self._leads, count = self.data[self.starts], np.arange(len(self))
        # In a run of words that begin as the value of a vector does, every other one is a code.
        may_be = self._begin(b"bBrRsS")
        self.is_vector = may_be & (
            (count - np.maximum.accumulate(np.where(may_be, -1, count))) & 1 > 0
        )
        self.is_code = np.append(False, self.is_vector)[:-1]
        self.is_time = self._begin(b"#") & ~self.is_code
        self.is_bit = self._begin(b"01xXzZuUwWlLhH-") & ~self.is_code

    def __len__(self) -> int:
        return len(self.starts)

    def _begin(self, marks: bytes) -> Mask:
        return np.isin(np.arange(256), list(marks))[self._leads]

    def _between(self, starts: Ints, stops: Ints) -> pa.Array:
        edges = np.column_stack([starts, stops]).ravel()
        both = strings(self.data, edges if len(edges) else np.zeros(1, np.int64))
        return both.take(to_arrow(np.arange(0, len(edges), 2)))

    def text(self, at: Ints, skipped: Mask | int) -> pa.Array:
        """Return some words, by rising positions, without so many first characters."""
        return self._between(self.starts[at] + skipped, self.stops[at])

    def values(self, at: Ints) -> pa.Array:
        """Return bits as decimal numbers, where all are known. VHDL's weak levels are levels."""
        starts = self.starts[at]
        stops = np.where(self.is_bit[at], starts + 1, self.stops[at])
        encoded = self._between(starts, stops).dictionary_encode()
        written = encoded.dictionary
        bits = pc.ascii_ltrim(pc.ascii_lower(written), "b")
        bits = from_base(pc.replace_substring(pc.replace_substring(bits, "h", "1"), "l", "0"), 2)
        others = pc.replace_substring_regex(written, r"^[rR](-?\d+)$", r"r\1.0")
        others = pc.utf8_slice_codeunits(others, 1)
        return pc.if_else(to_arrow(matches(written, "[rRsS].*")), others, bits).take(
            encoded.indices
        )
