"""Tell a file's layout from its content.

Each layout frames the same sample, and its records add up evidence: payloads whose lengths suit
that system, an EMUL record that names it, usual dates. Nothing depends on the first record, so a
damaged file is told as well as a sound one. A very short file can leave several systems tied.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unwarp.formats.ktrace.frames import FRAME, read_bytes, walk
from unwarp.formats.ktrace.layout import Layout
from unwarp.formats.ktrace.types import Kind
from unwarp.guesses import kernels
from unwarp.model import Bytes, Records

_SAMPLE_BYTES, _SAMPLES = 64 << 10, 16


class Guess(NamedTuple):
    layout: Layout
    certain: bool  # no other system fits as well
    convincing: bool  # this is a ktrace file, even if nobody says so


def _frames(sample: Bytes, layout: Layout) -> Records:
    pieces = walk(lambda at, size: sample[at : at + size], len(sample), layout, len(sample))
    return next(pieces, np.empty(0, FRAME))


def _convinces(frames: Records) -> bool:
    """Return whether these records are more than other binary data yields by chance."""
    evidence, ends = frames["evidence"], frames["offset"] + frames["size"]
    dated = frames["time_ns"] >= kernels.USUAL_DATE_NS
    plausible = evidence >= kernels.PLAUSIBLE_POINTS
    opens = frames["offset"][0] == 0 and plausible[0]
    # Two neighbours, of which one is a call or a return whose length is what it says.
    strict = np.isin(frames["kind"], (Kind.CALL, Kind.RETURN)) & plausible
    pairs = (frames["offset"][1:] == ends[:-1]) & (
        np.abs(np.diff(frames["time_ns"])) < kernels.NEIGHBOURS_NS
    )
    pairs &= plausible[1:] & plausible[:-1]
    return bool(
        (opens and (dated[0] or pairs[:1].any()))
        or (pairs & dated[1:] & (strict[1:] | strict[:-1])).any()
        or np.count_nonzero(pairs) >= kernels.MANY_NEIGHBOURS
    )


def guess_layout(sample: Bytes, layouts: Sequence[Layout]) -> Guess | None:
    """Return the layout that fits best, or None if none finds a record."""
    scores = []
    for layout in layouts:
        frames = _frames(sample, layout)
        usual = int(np.count_nonzero(frames["header"] == 0))
        starts = np.append(frames["offset"][1:], len(sample))
        chained = np.count_nonzero(frames["offset"] + frames["size"] == starts)
        evidence = int(frames["evidence"].sum()) + kernels.CHAINED_POINTS * int(chained)
        scores.append((evidence, usual) if usual else (0, 0))
    best = max(scores)
    if best[0] <= 0:
        return None
    tied = [layout for layout, score in zip(layouts, scores, strict=True) if score == best]
    certain = len({layout.system for layout in tied}) == 1
    return Guess(tied[0], certain, _convinces(_frames(sample, tied[0])))


def guess_file(path: Path, layouts: Sequence[Layout]) -> Guess | None:
    """Guess from the start of a file, or, if that does not decide, from samples further on."""
    size, guesses = path.stat().st_size, []
    for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
        if guess := guess_layout(read_bytes(path, offset, _SAMPLE_BYTES), layouts):
            guesses.append(guess)
            if guess.convincing and guess.certain:
                break
    return max(guesses, key=lambda it: (it.convincing, it.certain), default=None)
