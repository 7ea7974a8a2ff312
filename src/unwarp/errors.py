"""The error that means a job cannot be done. Odd data is a finding instead."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike


class UnwarpError(Exception):
    """Says where, what was wanted, and what to do about it."""

    def __init__(self, place: str | PathLike[str] | None, cause: str, advice: str = "") -> None:
        super().__init__(place, cause, advice)
        self.place = None if place is None else str(place)
        self.cause = cause
        self.advice = advice

    def __str__(self) -> str:
        text = f"{self.place}: {self.cause}" if self.place else self.cause
        return f"{text}\n  {self.advice}" if self.advice else text


def changed(place: str | PathLike[str]) -> UnwarpError:
    """Return the error for a file that a later reading does not find as an earlier one did."""
    return UnwarpError(place, "changed while it was read", "Stop its writer, or read a copy.")


class TraceWarning(UserWarning):
    """Something about a trace that its reader should know, such as a fault in its times."""


@contextmanager
def needing(library: str, purpose: str, place: str | PathLike[str] | None = None) -> Iterator[None]:
    """Surround the imports of an extra. If they fail, say how to install it for this Python."""
    try:
        yield
    except ImportError as error:
        from importlib.util import find_spec
        from shlex import join

        words = [sys.executable, "-m", "pip", "install", *library.split()]
        if not find_spec("pip"):  # uv makes environments without it
            words = ["uv", "pip", "install", "--python", sys.executable, *library.split()]
        cause = f"{purpose} needs {' and '.join(library.split())}: {error}"
        raise UnwarpError(place, cause, f"Install it with: {join(words)}") from None
