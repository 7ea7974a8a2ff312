"""A value change dump (IEEE 1364-2005, 18.2), as a table with a row for each `#time`.

Its text is words between blanks. A change is one word (`1!`) or two (`b1010 !`), and the code
that names a signal may look like any other word.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp import limits
from unwarp.decode.arrays import texts, to_arrow, to_numpy
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Verdict
from unwarp.model import Ints, Mask
from unwarp.tables.cells import from_base, only, strings
from unwarp.tables.exports import Analyser
from unwarp.tables.names import parse_tick
from unwarp.tables.source import Text, Window
from unwarp.tables.table import Block, Skipped, TextBlock, TextTable

_COMMAND = re.compile(rb"\$(\w+)\s(.*?)(?<!\S)\$end\b", re.DOTALL)
_COMMENT = re.compile(rb"(?m)^\s*\$comment\s.*?(?:\$end\b|\Z)", re.DOTALL)
_KEYWORDS = ["$end", "$dumpvars", "$dumpall", "$dumpon", "$dumpoff"]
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


@dataclass(frozen=True)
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
        self.signals, self._codes = list(signals.values()), list(signals)

    def _declarations(self) -> Iterator[tuple[Window, re.Match[bytes]]]:
        for window in self.text.windows(Skipped()):
            for command in _COMMAND.finditer(window.data, 0, window.data.rfind(b"$end") + 5):
                window.used = command.end()
                yield window, command
                if command[1] == b"enddefinitions":
                    return
        raise UnwarpError(self.source.label, "ends within its declarations, before any time")

    def blocks(self) -> Iterator[Block]:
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
        text = window.data
        if b"$comment" in text:
            text = text[:first] + _COMMENT.sub(lambda each: b" " * len(each[0]), text[first:])
        data = np.frombuffer(text, np.uint8)
        solid = data > ord(" ")
        solid[:first] = False
        starts, stops = np.flatnonzero(np.diff(solid, prepend=False, append=False)).reshape(-1, 2).T
        leads, count = data[starts], np.arange(len(starts))
        # In a run of words that begin as the value of a vector does, every other one is a code.
        may_be = np.isin(leads, np.frombuffer(b"bBrRsS", np.uint8))
        is_vector = may_be & ((count - np.maximum.accumulate(np.where(may_be, -1, count))) % 2 == 1)
        is_code = np.append(False, is_vector)[:-1]
        is_time = (leads == ord("#")) & ~is_code
        end = len(starts) if window.is_last else int(np.flatnonzero(is_time).max(initial=0))
        if not window.is_last and not is_time[:end].any():
            return None
        window.used = len(text) if window.is_last else int(starts[end])
        if window.is_open and end and stops[-1] == len(text) - 1:
            before = np.flatnonzero(is_time[:-1])[-1:]
            last = text[starts[-1] :].decode().rstrip("\n")
            if is_time[-1]:
                is_cut = (len(last) < stops[before] - starts[before]).any() or last == "#"
            else:
                code = last[not is_code[-1] :]
                is_cut = [each for each in self._codes if each.startswith(code)] != [code]
            if (is_cut or is_vector[-1]) and last not in _KEYWORDS:
                end -= 1 + int(is_code[-1])
                found.cut(window, starts[end])
        is_kept = count < end

        def words(chosen: Mask | Ints, skipped: Ints | int = 1) -> pa.Array:
            edges = np.column_stack([starts[chosen] + skipped, stops[chosen]]).ravel()
            both = strings(data, edges if len(edges) else np.zeros(1, np.int64))
            return both.take(to_arrow(np.arange(0, len(edges), 2)))

        is_time &= is_kept
        digits = words(is_time)
        is_sound = to_numpy(pc.ascii_is_decimal(digits)) & ((stops - starts)[is_time] < 21)
        times = to_numpy(only(digits, is_sound).cast(pa.uint64())).view(np.int64)
        is_sound[is_sound], times = times >= 0, times[times >= 0]
        is_time[is_time] = is_sound

        is_bit = np.isin(leads, np.frombuffer(b"01xXzZuUwWlLhH-", np.uint8)) & ~is_code & is_kept
        at = np.flatnonzero(is_bit | (is_vector & (count + 1 < end)))
        codes = pc.index_in(words(at + is_vector[at], 1 * is_bit[at]), texts(self._codes))
        at, signals = at[to_numpy(codes.is_valid())], to_numpy(codes.drop_null()).astype(np.int64)

        is_bad = is_kept & ~is_time
        is_bad[at] = is_bad[at + is_vector[at]] = False
        is_bad[is_bad] = ~to_numpy(pc.is_in(words(is_bad, 0), texts(_KEYWORDS)))
        if is_bad.any():
            if not self.salvages:
                cause = "this is no time, and no change of a declared signal"
                raise window.error(starts[is_bad.argmax()], cause, "Mend or remove it.")
            found.damage(_BAD_WORDS, window, starts[is_bad], stops[is_bad])
        if not len(times):
            return None
        begins, ends = starts[is_time] + 1, stops[is_time]
        stops = np.where(is_bit, starts + 1, stops)
        values = _values(words(at, 1 * is_vector[at]), leads[at] | 32)
        changes = Changes((np.cumsum(is_time)[at] - 1).clip(0), signals, values)
        rows = window.offsets(begins), window.lines(begins), window, begins, ends
        return VcdBlock(self, [to_arrow(times + self.zero)], *rows, changes)


def _values(written: pa.Array, leads: Ints) -> pa.Array:
    """Return bits as decimal numbers, where all are known. VHDL's weak levels are levels."""
    is_bits = (leads != ord("r")) & (leads != ord("s"))
    encoded = only(written, is_bits).dictionary_encode()
    bits = pc.ascii_lower(encoded.dictionary)
    bits = pc.replace_substring(pc.replace_substring(bits, "h", "1"), "l", "0")
    return pc.replace_with_mask(
        written, to_arrow(is_bits), from_base(bits, 2).take(encoded.indices)
    )
