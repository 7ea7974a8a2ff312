"""The error that means a job cannot be done. Odd data is a finding instead."""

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


class TraceWarning(UserWarning):
    """Something about a trace that its reader should know, such as a fault in its times."""
