"""What a column's name says: whether it is the time, and in which unit."""

import re
from fractions import Fraction

from unwarp.errors import UnwarpError
from unwarp.guesses import tables as guess
from unwarp.model import TICKS
from unwarp.time import SECOND, parse_frequency

_SPELLINGS = {
    Fraction(SECOND): "s sec secs second seconds",
    Fraction(10**6): "ms msec millis milli millisecond milliseconds",
    Fraction(10**3): "us μs usec micros micro microsecond microseconds",
    Fraction(1): "ns nsec nanos nano nanosecond nanoseconds",
    Fraction(1, 10**3): "ps picoseconds",
    Fraction(1, 10**6): "fs femtoseconds",
}
_UNITS = {word: tick_ns for tick_ns, words in _SPELLINGS.items() for word in words.split()}
_RANGE = re.compile(r"\s*\[(\d{1,4})(?::|\.\.)(\d{1,4})\]$")


def without_range(name: str) -> str:
    return _RANGE.sub("", name)


def width_in(name: str) -> int | None:
    """Return the bits of a bus such as `ts[47:0]`."""
    match = _RANGE.search(name)
    return abs(int(match[1]) - int(match[2])) + 1 if match else None


def leaf_of(name: str) -> str:
    """Return `ts` for `top/ts[47:0]`."""
    return re.split(r"[/|]", without_range(name))[-1]


def _words(name: str) -> list[str]:
    leaf = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", leaf_of(name))
    return re.findall(r"[^\W_]+", leaf.casefold())


def tick_in(name: str) -> Fraction | None:
    """Return the nanoseconds of the unit in a name such as `Time [s]` or `time_us`."""
    words = _words(name)
    return next((_UNITS[word] for word in words[-1:] + words[:1] if word in _UNITS), None)


def without_unit(name: str) -> str:
    return "_".join(word for word in _words(name) if word not in _UNITS)


def is_counter(name: str) -> bool:
    return not guess.COUNTER_WORDS.isdisjoint(_words(name))


def is_unit(cell: str) -> bool:
    """Whether a cell is a unit of time, as in a row of units."""
    return len(_words(cell)) == 1 and bool(tick_in(cell) or is_counter(cell))


def time_rank(name: str) -> int | None:
    """Return how plainly a name is that of the time: 0 is best, and None is not at all."""
    words = _words(name)
    rest = set(words) - guess.TIME_WORDS - set(_UNITS)
    if rest - guess.TIME_QUALIFIERS - guess.COUNTER_WORDS or set(words) <= guess.TIME_QUALIFIERS:
        return None
    return 2 if guess.TIME_WORDS.isdisjoint(words) else 1 if rest else 0


def parse_tick(text: str) -> Fraction | None:
    """Return the nanoseconds in a unit such as `us`, `8ns` or `125MHz`; None for `ticks`."""
    unit = text.strip().casefold()
    if unit == TICKS:
        return None
    if unit.endswith("hz"):
        return SECOND / parse_frequency(unit)
    match = re.fullmatch(r"([1-9]\d{0,30}(?:\.\d+|/[1-9]\d{0,30})?)?\s*(\w+)", unit)
    if not match or match[2] not in _UNITS:
        advice = "Give s, ms, us or ns, a tick such as 8ns or 125MHz, or ticks if it is not known."
        raise UnwarpError("--time-unit", f'"{text}" is not a unit of time', advice)
    return Fraction(match[1] or 1) * _UNITS[match[2]]


def is_decimal(tick_ns: Fraction | None) -> bool:
    """Whether a tick is a power of ten of a second."""
    return bool(tick_ns and re.fullmatch(r"10*|1/10+", str(tick_ns)))


def stated_names(text: str | None) -> list[str]:
    """Return all that `--time-column` may mean as the name of a column."""
    items = [text, *(each.rpartition("=")[2] for each in text.split(","))] if text else []
    return [*items, *(half for each in items for half in each.split(":"))]
