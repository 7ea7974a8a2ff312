"""Tell a file's layout from its content.

Each layout frames the same sample, and its records add up evidence: payloads whose lengths suit
that system, an EMUL record that names it, usual dates. Nothing depends on the first record, so a
damaged file is told as well as a sound one. A very short file can leave several systems tied.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unwarp.model import Bytes, Records
from unwarp.readers.ktrace.frames import FRAME, read_bytes, walk
from unwarp.readers.ktrace.layout import Layout

_SAMPLE_BYTES, _SAMPLES = 64 << 10, 16
_CONVINCING = 10  # the evidence of a record with a fitting payload and a usual date
_PLAUSIBLE = 6  # with only one of the two


class Guess(NamedTuple):
    layout: Layout
    certain: bool  # no other system fits as well
    convincing: bool  # this is a ktrace file, even if nobody says so


def _frames(sample: Bytes, layout: Layout) -> Records:
    pieces = walk(lambda at, size: sample[at : at + size], len(sample), layout, len(sample))
    return next(pieces, np.empty(0, FRAME))


def _convinces(frames: Records) -> bool:
    evidence = frames["evidence"]
    # Records that follow each other from the start of the file need less than stray ones.
    chained = frames["offset"] == np.cumsum(frames["size"]) - frames["size"]
    return bool(
        np.count_nonzero(evidence >= _CONVINCING) >= 2
        or (chained[0] and evidence[0] >= _PLAUSIBLE and frames["time_ns"][0] >= 10**17)
        or np.count_nonzero(chained & (evidence >= _PLAUSIBLE)) >= 2
        or np.count_nonzero(evidence >= _PLAUSIBLE) >= 16
    )


def guess_layout(sample: Bytes, layouts: Sequence[Layout]) -> Guess | None:
    """Return the layout that fits best, or None if none finds a record."""
    scores = []
    for layout in layouts:
        frames = _frames(sample, layout)
        usual = int(np.count_nonzero(frames["header"] == 0))
        scores.append((int(frames["evidence"].sum()), usual) if usual else (0, 0))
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
