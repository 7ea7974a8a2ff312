"""The entries of `journalctl -o json`. Their time is the journal's, taken when each arrived."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp import limits
from unwarp.decode.arrays import texts, to_arrow, to_numpy
from unwarp.finding import Finding, Place
from unwarp.formats.log import diagnoses
from unwarp.formats.log.dialects import FIRST_WORD
from unwarp.formats.log.lines import WINDOW_BYTES, Field, Lines, Source, coded, cut_out
from unwarp.formats.log.matches import matched
from unwarp.formats.pasting import ESCAPE
from unwarp.guesses.logs import JOURNAL_STEP_NS
from unwarp.jsonscan import Chunk, Kind, Patterns, Position, Values, scan
from unwarp.model import Ints
from unwarp.spelling.decimals import Decimals
from unwarp.spelling.spans import Spans
from unwarp.time import format_seconds
from unwarp.values import frozen

MICROSECONDS = Decimals(1000)
_WALL, _SENT, _STEADY = (
    "__REALTIME_TIMESTAMP",
    "_SOURCE_REALTIME_TIMESTAMP",
    "__MONOTONIC_TIMESTAMP",
)
_MESSAGE, _BOOT, _MACHINE = "MESSAGE", "_BOOT_ID", "_MACHINE_ID"
_BYTES = r"^\[\s*\d{1,3}(?:\s*,\s*\d{1,3})*\s*\]$"
_NO_FIELDS = ("__CURSOR", _WALL, _SENT)  # they hold times, which a copy changes or outdates


def open_journal(path: Path) -> "Journal":
    counts: Counter[bytes] = Counter()
    for chunk in scan(path, Patterns(["*"], records=[""])):
        keys, codes = coded(chunk["*"].keys().cast(pa.binary()))
        counts.update(dict(zip(keys, np.bincount(codes).tolist(), strict=True)))
        counts = Counter(dict(counts.most_common(limits.LOG_NAMES)))
    names = (key.decode(errors="replace") for key, _ in counts.most_common())
    usable = [name for name in names if name.isidentifier() and name not in _NO_FIELDS]
    # The application's own come first, since one of them may be a key.
    chosen = sorted(usable, key=lambda name: name[0] == "_")[: limits.LOG_FIELDS]
    return Journal(path, tuple(sorted(chosen, key=lambda name: (name[0] == "_", name))))


def _text(values: Values) -> pa.Array:
    """A value that is not plain text is written as a list of bytes, as one with colours is."""
    text = values.text().cast(pa.binary())
    is_list = (values.kinds == Kind.ARRAY) & to_numpy(pc.match_substring_regex(text, _BYTES))
    if not is_list.any():
        return text
    lists = (
        map(int, each[1:-1].split(b",")) for each in text.filter(to_arrow(is_list)).to_pylist()
    )
    plain = [ESCAPE.sub(b"", bytes(n & 255 for n in each)) for each in lists]
    spelled = texts([each.decode(errors="backslashreplace") for each in plain]).cast(pa.binary())
    return pc.replace_with_mask(text, to_arrow(is_list), spelled)


@frozen
class Journal(Source):
    path: Path
    keys: tuple[str, ...]

    @cached_property
    def _patterns(self) -> Patterns:
        keys = {*self.keys, _WALL, _SENT, _STEADY, _MESSAGE, _BOOT, _MACHINE}
        return Patterns(sorted(keys), records=[""])

    def __reduce__(self) -> tuple[object, ...]:
        return Journal, (self.path, self.keys)

    def read(self, begin: int, end: int | None, window_bytes: int) -> Iterator[Lines]:
        start = Position(begin) if begin else None
        return map(self._lines, scan(self.path, self._patterns, start, end, window_bytes))

    def _lines(self, chunk: Chunk) -> Lines:
        every = chunk[""]
        is_timed = ~MICROSECONDS.read(Spans.of_json(chunk[_WALL].per(every))).is_bad
        entries = every[is_timed]

        def member(key: str) -> Values:
            return chunk[key].per(every)[is_timed]

        fields = {}
        for key in self.keys:
            values = member(key)
            fields[key] = Field(values.kinds > Kind.NULL, partial(_text, values))
        messages = _text(member(_MESSAGE))
        at, sizes = matched(messages, FIRST_WORD)["event"]
        _, edges, data = messages.buffers()
        at += np.frombuffer(edges, np.int32, len(messages), 4 * messages.offset)
        names = cut_out(np.frombuffer(data or b"", np.uint8), at, sizes.clip(min=0))
        holes = [(hole.start, hole.end, hole.is_cut) for hole in chunk.holes]
        holes += [(int(row["start"]), int(row["end"]), False) for row in every[~is_timed].rows]
        findings = [
            (diagnoses.CUT if is_cut else diagnoses.BROKEN).at(Place(str(self.path), start))
            for start, _, is_cut in sorted(holes)
        ]
        return Lines(
            *(
                Spans.of_json(member(_WALL)),
                entries.starts,
                entries.ends,
                chunk.end.offset,
                names,
                fields,
            ),
            hosts=_text(member(_MACHINE)),
            twins=Spans.of_json(member(_SENT)),
            findings=findings,
            holes=sorted(hole[:2] for hole in holes),
        )

    def steps(self) -> Iterator[Finding]:
        """Find where the wall clock jumps in a boot. A daemon's slews change both clocks alike."""
        last: dict[bytes, Ints] = {}
        for chunk in scan(self.path, self._patterns, window_bytes=WINDOW_BYTES):
            entries = chunk[""]
            wall, steady = (
                MICROSECONDS.read(Spans.of_json(chunk[k].per(entries))) for k in (_WALL, _STEADY)
            )
            boots, codes = coded(_text(chunk[_BOOT].per(entries)))
            for code, boot in enumerate(boots):
                rows = np.flatnonzero((codes == code) & ~wall.is_bad & ~steady.is_bad & bool(boot))
                offsets = wall.ns[rows] - steady.ns[rows]
                jumps = np.diff(offsets, prepend=last.get(boot, offsets[:1]))
                if len(rows):
                    last[boot] = offsets[-1:]
                far = abs(jumps) > JOURNAL_STEP_NS
                for row, ns in zip(rows[far].tolist(), jumps[far].tolist(), strict=True):
                    where = str(self.path), int(entries.starts[row]), abs(ns), int(wall.ns[row])
                    yield diagnoses.STEPPED.at(Place(*where, f"By {format_seconds(ns)} s."))
