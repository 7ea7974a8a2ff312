"""Sets of integers, held as inclusive ranges."""

from collections.abc import Iterable

from unwarp.schema import Integer, Option, Ranges


def values_of(integer: Integer) -> Ranges:
    """Return all that an integer can hold."""
    size = integer.size or 64
    return ((-(2 ** (size - 1)), 2 ** (size - 1) - 1) if integer.signed else (0, 2**size - 1),)


def without(ranges: Iterable[tuple[int, int]], removed: Iterable[tuple[int, int]]) -> Ranges:
    """Return the values of `ranges` that are not in `removed`."""
    left, gaps = [], sorted(removed)
    for low, high in ranges:
        for gap_low, gap_high in gaps:
            if gap_low <= high and gap_high >= low:
                if low < gap_low:
                    left.append((low, gap_low - 1))
                low = gap_high + 1
        if low <= high:
            left.append((low, high))
    return tuple(left)


def within(ranges: Ranges, integer: Integer) -> Ranges:
    """Return the part of some ranges that an integer can hold."""
    ((least, most),) = values_of(integer)
    clipped = ((max(low, least), min(high, most)) for low, high in ranges)
    return tuple((low, high) for low, high in clipped if low <= high)


def reachable(options: Iterable[Option]) -> list[Option]:
    """Return the options that can be selected, each with the values that no earlier one takes.

    Other readers refuse an option without a value, and values that select two.
    """
    kept: list[Option] = []
    taken: list[tuple[int, int]] = []
    highest = -(2**64)
    for option in options:
        own: list[tuple[int, int]] = []
        for low, high in option.ranges:
            pieces = [(low, high)] if low > highest else without([(low, high)], taken)
            own += pieces
            taken += pieces
            highest = max(highest, high)
        if own:
            kept.append(Option(option.name, tuple(own), option.type))
    return kept
