"""Arguments that several functions share, so that they mean the same in each."""

from collections.abc import Iterable

#: One text, or any number of them.
Strings = str | Iterable[str]


def strings(*given: Strings) -> tuple[str, ...]:
    """Return the texts of arguments that may each be one string or several."""
    return tuple(text for each in given for text in ([each] if isinstance(each, str) else each))
