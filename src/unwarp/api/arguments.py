"""Arguments that several functions share, so that they mean the same in each."""

from collections.abc import Iterable

#: One text, or any number of them.
Strings = str | Iterable[str]


def strings(given: Strings) -> tuple[str, ...]:
    """Return an argument that may be one string or several."""
    return (given,) if isinstance(given, str) else tuple(given)
