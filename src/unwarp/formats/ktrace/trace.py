"""Open a binary ktrace file, in the layout that fits its records."""

from pathlib import Path

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.formats.ktrace.guess import guess_file, guess_layout
from unwarp.formats.ktrace.layout import layouts_matching
from unwarp.formats.ktrace.stream import KtraceStream
from unwarp.model import Trace


def recognises(head: bytes) -> bool:
    """Return whether these first bytes of a file hold ktrace records."""
    guess = guess_layout(np.frombuffer(head, np.uint8), layouts_matching(None))
    return guess is not None and guess.convincing


def search(path: Path, words: str | None) -> Trace | None:
    """Open a file if ktrace records are found anywhere in it. `words` narrow the layouts."""
    guess = guess_file(path, layouts_matching(words))
    if words and not guess:
        raise UnwarpError(
            path,
            f'holds no ktrace record in the layout "{words}"',
            "Leave out --ktrace-layout to have the layout detected.",
        )
    if not guess or not (words or guess.convincing):
        return None
    layout = guess.layout
    environment: dict[str, int | str] = {
        "system": layout.system.word if guess.certain else "undecided",
        "word_bits": 8 * layout.word_bytes,
        "byte_order": layout.byte_order,
        "header_bytes": layout.header_bytes,
    }
    if layout.version is not None:
        environment["header_version"] = layout.version
    return Trace(
        path.name, path, "ktrace", [KtraceStream(path, layout, guess.certain)], environment
    )


def open_trace(path: Path, words: str | None = None) -> Trace:
    """Open a file as a trace of one stream."""
    if trace := search(path, words):
        return trace
    raise UnwarpError(
        path,
        "is not a ktrace file: no layout finds records in it",
        "If it is one, state what you know, as in --ktrace-layout netbsd,32. "
        "For kdump's text and other formats, use unwarp check or unwarp dump.",
    )
