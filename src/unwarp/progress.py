"""How far long work has come. The library only counts; the command line draws."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Called, from any thread, with the task's label, the work done and the work in all.
Listener = Callable[[str, int, int], None]

_listeners: list[Listener] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the progress of all tasks to `listener` for a while."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


class Task:
    """One pass over a known amount of work, usually bytes."""

    def __init__(self, label: str, total: int) -> None:
        self._label, self._done, self._total = label, 0, total

    def advance(self, amount: int) -> None:
        self._done += amount
        for listener in _listeners:
            listener(self._label, min(self._done, self._total), self._total)
