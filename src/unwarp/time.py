"""Exact arithmetic on times, and their text forms. An absolute time never becomes a float."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from unwarp.errors import UnwarpError

SECOND = 10**9
#: An event without a clock has this time, and a bound that is open below has this value.
NO_TIME = OPEN_EARLY = -(2**63)
OPEN_LATE = 2**63 - 1

_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": SECOND}
_UNITS |= {"min": 60 * SECOND, "h": 3600 * SECOND}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?"
_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


def format_seconds(ns: int) -> str:
    """Return seconds with nine decimals: the sign, then the magnitude."""
    seconds, fraction = divmod(abs(ns), SECOND)
    return f"{'-' if ns < 0 else ''}{seconds}.{fraction:09d}"


def format_duration(ns: int) -> str:
    """Return a duration for people: exact below a millisecond, else to six digits."""
    if abs(ns) < 10**6:
        return f"{ns:,} ns"
    if abs(ns) >= 10**5 * SECOND:  # six digits would soon need an exponent
        return f"{ns / SECOND:,.0f} s"
    return f"{ns / 10**6:.6g} ms" if abs(ns) < SECOND else f"{ns / SECOND:,.6g} s"


def parse_duration(text: str) -> int:
    """Return the nanoseconds in text such as `2us` or `1.5s`."""
    match = re.fullmatch(rf"({_NUMBER})\s*([^\d\s]*)", text.strip())
    if match and (match[2] in _UNITS or not (match[2] or Fraction(match[1]))):
        return round(Fraction(match[1]) * _UNITS.get(match[2], 0))
    raise UnwarpError(
        None, f'"{text}" is not a duration', "Give a number and a unit: 0ns, 2us, 20ms or 1.5s."
    )


def parse_frequency(text: str) -> Fraction:
    """Return the hertz in text such as `125e6` or `48MHz`."""
    match = re.fullmatch(rf"({_NUMBER})\s*([kmg]?)(?:hz)?", text.strip().replace("_", "").lower())
    if match and Fraction(match[1]):
        return Fraction(match[1]) * _PREFIXES[match[2]]
    raise UnwarpError(
        None, f'"{text}" is not a frequency', "Give a positive number of hertz: 125e6 or 125MHz."
    )


def parse_instant(text: str, start_ns: int) -> int:
    """Return the time named by seconds, a date and time, or `+DURATION` after `start_ns`.

    A date without a zone is UTC, as `dump --time date` prints it.
    """
    text = text.strip()
    if text.startswith("+"):
        return start_ns + parse_duration(text[1:] + "s" * text[-1].isdigit())
    if re.fullmatch(rf"-?{_NUMBER}", text):
        return round(Fraction(text) * SECOND)
    fraction = re.search(r"(?<=:\d\d)[.,](\d+)", text)
    try:
        moment = datetime.fromisoformat(text.replace(fraction[0], "") if fraction else text)
    except ValueError:
        raise UnwarpError(
            None,
            f'"{text}" is not a time',
            "Give seconds (1361214076.525), a date (2013-02-18 19:01:16.525) or +1.5s.",
        ) from None
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    digits = fraction[1] if fraction else ""
    return since_epoch // timedelta(seconds=1) * SECOND + int(digits[:9].ljust(9, "0"))
