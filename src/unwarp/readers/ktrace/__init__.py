"""BSD ktrace files: NetBSD, FreeBSD, OpenBSD, DragonFly and early Darwin."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.model import Trace
from unwarp.readers.ktrace.guess import guess_file, guess_layout
from unwarp.readers.ktrace.layout import layouts_matching
from unwarp.readers.ktrace.stream import KtraceStream

_stated: ContextVar[str | None] = ContextVar("ktrace_layout", default=None)


def stated_layout() -> str | None:
    """Return the words of the `ktrace_layout` block that this runs in."""
    return _stated.get()


@contextmanager
def ktrace_layout(words: str) -> Iterator[None]:
    """Narrow the detection of every ktrace file that is opened in this block.

    `words` are those of `--ktrace-layout`, such as `"netbsd,32,big,v1"`.
    """
    layouts_matching(words)
    token = _stated.set(words)
    try:
        yield
    finally:
        _stated.reset(token)


def recognises(head: bytes) -> bool:
    """Return whether these first bytes of a file hold ktrace records."""
    guess = guess_layout(np.frombuffer(head, np.uint8), layouts_matching(None))
    return guess is not None and guess.convincing


def search(path: Path) -> Trace | None:
    """Open a file if ktrace records are found anywhere in it."""
    words = _stated.get()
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


def open_trace(path: Path) -> Trace:
    """Open a file as a trace of one stream."""
    if trace := search(path):
        return trace
    raise UnwarpError(
        path,
        "is not a ktrace file: no layout finds records in it",
        "If it is one, state what you know, as in --ktrace-layout netbsd,32. "
        "For kdump's text and other formats, use unwarp check or unwarp dump.",
    )
