"""Collect where and when some kinds of event occur, with their keys, in one pass."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count

import numpy as np
from numpy.typing import NDArray

from unwarp.decode.columns import Column, Numbers, by_class, columns
from unwarp.errors import UnwarpError
from unwarp.guesses.tables import DECIMAL_KEYS, HEX_LETTER_SHARE
from unwarp.model import Batch, Bytes, Ints, Records, Request, concatenated, later
from unwarp.progress import Task
from unwarp.rules.clocks import Clocks
from unwarp.rules.fields import Mention
from unwarp.schema import RAW_TICKS, EventClass, Location, Scope
from unwarp.values import frozen

#: It begins as an EVENT does, and is as long. `pairs.c` mirrors it.
OCCURRENCE = np.dtype(
    [
        ("time_ns", "i8"),
        ("earliest_ns", "i8"),
        ("latest_ns", "i8"),
        ("ticks", "u8"),
        ("offset", "u8"),  # in its file, in bytes
        ("raw_ticks", "u8"),  # what its own clock read, if `merge` has moved it; else 0
        ("position", "i8"),  # among all the events of its stream, from 0
        ("stream", "u4"),  # position among the streams of all the traces
        ("file", "u4"),  # position in its stream's files
    ]
)
Keys = NDArray[np.uint64]  # a line for each event, a column for each key
#: Given a batch, a class and its rows, return the rows that count and their keys.
KeyReader = Callable[[Batch, int, Ints], tuple[Ints, Keys]]
Selection = Mapping[EventClass, KeyReader]

# Keys that are not integers are numbered from here, far from any id or address.
_FIRST_WORD = 0xA5C3_96E1 << 32
_HEX = "([0-9a-fA-F]{1,16})"
_NUMBERS = {
    10: re.compile(rf"0[xX]{_HEX}|([0-9]{{1,19}})(?:\.0)?"),
    16: re.compile(f"0[xX]{_HEX}|{_HEX}"),
}
#: What a text that could be a hexadecimal number looks like: a group for each form.
_FORMS = re.compile(f"([0-9]{{1,16}})|{_HEX}|0[xX]{_HEX}")
_DIGITS, _LETTERED, _PREFIXED = 1, 2, 3


@frozen
class Occurrences:
    """Events, stream after stream and in file order."""

    events: Records  # of OCCURRENCE
    keys: Keys

    def __len__(self) -> int:
        return len(self.events)


class Words:
    """Stands a number in for each text or list, so that every key is a number."""

    def __init__(self) -> None:
        self._numbers = defaultdict[str, int](count(_FIRST_WORD).__next__)
        self._spelled: dict[int, Keys] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def among(self, parts: Iterable[Keys]) -> Keys:
        """Return, sorted, the texts among some values of a key, and one that is none if any is."""
        is_seen, other = np.zeros(len(self), bool), np.zeros(0, np.uint64)
        for keys in parts:
            is_word = keys - np.uint64(_FIRST_WORD) < len(self)
            is_seen[keys[is_word] - np.uint64(_FIRST_WORD)] = True
            other = np.append(other, keys[~is_word][:1])[:1]
        texts = np.flatnonzero(is_seen).astype(np.uint64) + np.uint64(_FIRST_WORD)
        return np.sort(np.append(texts, other))

    def numbers(self, column: Column) -> NDArray[np.uint64]:
        if isinstance(column, Numbers) and column.values.dtype.kind != "f":
            return column.values.astype(np.uint64)
        return self._numbered(list(map(str, column.to_list())))

    def _numbered(self, words: list[str]) -> NDArray[np.uint64]:
        return np.fromiter(map(self._numbers.__getitem__, words), np.uint64, len(words))

    def settle(self, sides: Sequence[Keys], place: str) -> None:
        """Replace texts that spell numbers by those, in all the values of one key.

        One side may have an id as text, or as a float. A side's texts all have one base.
        """
        found, has_letters, has_numbers = [], False, False
        for keys in sides:
            rows = np.flatnonzero(keys - np.uint64(_FIRST_WORD) < len(self))
            words = keys[rows] - np.uint64(_FIRST_WORD)
            own = np.flatnonzero(np.bincount(words.view(np.int64)))
            forms = self._forms[own]
            bare, lettered = own[np.isin(forms, (_DIGITS, _LETTERED))], own[forms == _LETTERED]
            has_letters |= bool(len(lettered))
            has_numbers |= len(rows) < len(keys) or _PREFIXED in forms
            has_numbers |= not len(lettered) and len(bare) >= DECIMAL_KEYS
            found.append((keys, rows, words, bare, lettered))
        if has_letters and not has_numbers:
            return  # text is compared with text
        for keys, rows, words, bare, lettered in found:
            base = 16 if len(lettered) > HEX_LETTER_SHARE * len(bare) else 10
            if len(lettered) and base == 10 and (self._in_base(16)[bare] > 15).any():
                text = list(self._numbers)[lettered[0]]
                cause = f'a key may be decimal or hexadecimal: "{text}" is among its values'
                raise UnwarpError(
                    place, cause, "Write 0x before hexadecimal ones, or mend that one."
                )
            keys[rows] = self._in_base(base)[words]

    @cached_property
    def _forms(self) -> Bytes:
        found = map(_FORMS.fullmatch, self._numbers)
        return np.array([each.lastindex if each else 0 for each in found], np.uint8)

    def _in_base(self, base: int) -> Keys:
        """Return the number that each text spells, or else the one that stands in for it."""
        if base not in self._spelled:
            values = (
                (int(each[1], 16) if each[1] else int(each[2], base)) if each else number
                for number, each in enumerate(
                    map(_NUMBERS[base].fullmatch, self._numbers), _FIRST_WORD
                )
            )
            self._spelled[base] = np.fromiter(values, np.uint64, len(self))
        return self._spelled[base]

    @cached_property
    def _words(self) -> dict[int, str]:
        return {own - sign: word for word, own in self._numbers.items() for sign in (0, 2**64)}

    def spell(self, numbers: list[int]) -> list[int | str]:
        """Give keys back as they were, once all have been read."""
        return list(map(self._words.get, numbers, numbers))

    def reader(self, places: Sequence[Location | Mention]) -> KeyReader:
        """Return a reader of these as keys. An event whose text lacks one does not count."""

        def read(batch: Batch, class_id: int, rows: Ints) -> tuple[Ints, Keys]:
            keys, has_all = np.empty((len(rows), len(places)), np.uint64), np.ones(len(rows), bool)
            for own, place in zip(keys.T, places, strict=True):
                fields = place.texts if isinstance(place, Mention) else (place,)
                decoded = columns(batch, class_id, rows, {str(at): at for at in fields}).values()
                if isinstance(place, Mention):
                    texts = map(" ".join, zip(*(each.to_list() for each in decoded), strict=True))
                    found = list(map(place.pattern.search, texts))
                    has_all &= (has := np.array(found, bool))
                    own[has] = self._numbered([each[each.lastindex or 0] for each in found if each])
                else:
                    own[:] = self.numbers(*decoded)
            return (rows, keys) if has_all.all() else (rows[has_all], keys[has_all])

        return read


def collect(clocks: Clocks, selections: Sequence[tuple[Selection, int]]) -> list[Occurrences]:
    """Return the occurrences of each selection, given with its number of keys."""
    parts = [
        [Occurrences(np.empty(0, OCCURRENCE), np.empty((0, width), np.uint64))]
        for _, width in selections
    ]
    for at, found in occurrences(clocks, [selection for selection, _ in selections]):
        parts[at].append(found)
    return [in_file_order(found) for found in parts]


def occurrences(
    clocks: Clocks, selections: Sequence[Selection]
) -> Iterator[tuple[int, Occurrences]]:
    """Yield a selection's position and some of its occurrences, in file order."""
    wanted = {event_class for selection in selections for event_class in selection}
    streams = [(at, s) for at, s in enumerate(clocks.streams) if not wanted.isdisjoint(s.catalog)]
    task = Task("matching", len(streams))
    for number, stream in streams:
        position = 0
        for batch in stream.batches(Request()):
            classes = list(by_class(batch))
            for at, selection in enumerate(selections):
                found = []
                for class_id, rows in classes:
                    if read := selection.get(batch.catalog[class_id]):
                        kept, keys = read(batch, class_id, rows)
                        events = located(clocks, number, position, batch, kept)
                        events["raw_ticks"] = stored_raw_ticks(batch, class_id, kept)
                        found.append(Occurrences(events, keys))
                if found:
                    yield at, in_file_order(found) if len(found) > 1 else found[0]
            position += len(batch)
        task.advance(1)


def located(clocks: Clocks, stream: int, position: int, batch: Batch, rows: Ints) -> Records:
    """Return some rows of a batch that starts at a position in its stream."""
    chosen = batch.events.take(rows)
    events, files = chosen.view(OCCURRENCE), batch.packets["file"].take(chosen["packet"])
    shift_ns, rest_ns = clocks.shifts_ns[stream], clocks.rests_ns[stream]
    for name, by_ns in (("time", shift_ns), ("earliest", shift_ns), ("latest", shift_ns + rest_ns)):
        if by_ns:
            events[f"{name}_ns"] = later(events[f"{name}_ns"], by_ns)
    events["raw_ticks"], events["position"] = 0, position + rows
    events["stream"], events["file"] = stream, files
    return events


def stored_raw_ticks(batch: Batch, class_id: int, rows: Ints) -> NDArray[np.uint64]:
    if RAW_TICKS in dict(batch.catalog[class_id].stream_class.common_context.members):
        fields = {RAW_TICKS: Location(Scope.COMMON_CONTEXT, (RAW_TICKS,))}
        if isinstance(raw := columns(batch, class_id, rows, fields)[RAW_TICKS], Numbers):
            return raw.values
    return np.zeros(len(rows), np.uint64)


def in_file_order(parts: list[Occurrences]) -> Occurrences:
    events = concatenated([part.events for part in parts], OCCURRENCE)
    keys = np.concatenate([part.keys for part in parts])
    parts.clear()
    order = np.lexsort((events["position"], events["stream"]))
    return Occurrences(events.take(order), keys[order])
