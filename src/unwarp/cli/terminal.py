"""Writing for a terminal: text that cannot control it, and a progress bar."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from unwarp import progress
from unwarp.escapes import plain

_BAR_WIDTH, _FIRST_DRAW_S, _REDRAW_S = 30, 0.5, 0.1
_ERASE = "\r\x1b[K"


def printable(text: str) -> str:
    """Return text with every control character but the newline spelled out."""
    return "\n".join(map(plain, text.split("\n")))


def _erase_bar() -> None:
    if sys.stderr.isatty():
        print(_ERASE, end="", file=sys.stderr, flush=True)


def show(text: str) -> None:
    """Print a result that may quote a trace."""
    _erase_bar()
    encoding = sys.stdout.encoding
    try:
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # the exit status still tells the verdict
        discard_output()


def discard_output() -> None:
    """Send what is left of standard output nowhere, once its reader has gone."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def show_json(value: object) -> None:
    """Print a result for scripts."""
    import json

    show(json.dumps(value, indent=2))


def warn(text: str) -> None:
    """Print a warning that may quote a trace."""
    _erase_bar()
    print(f"warning: {printable(text)}", file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[None]:
    """Draw the progress of long work on standard error, if that is a terminal."""
    due = time.monotonic() + _FIRST_DRAW_S

    def draw(label: str, done: int, total: int) -> None:
        nonlocal due
        if total and time.monotonic() >= due and sys.stderr.isatty():
            due = time.monotonic() + _REDRAW_S
            bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, ".")
            line = f"{_ERASE}{label} [{bar}] {100 * done // total}%"
            print(line, end="", file=sys.stderr, flush=True)

    try:
        with progress.listening(draw):
            yield
    finally:
        _erase_bar()
