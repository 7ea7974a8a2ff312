"""What users state about dates: one value for all files, or `FILE=VALUE,...`."""

import re
from collections.abc import Mapping
from datetime import UTC, timedelta, timezone, tzinfo
from pathlib import Path
from typing import NamedTuple

from unwarp.errors import UnwarpError

ORDERS = ("dmy", "mdy", "ymd")
_YEARS = range(1900, 2200)


class Stated(NamedTuple):
    zone: tzinfo | None = None
    year: int | None = None
    date_order: str | None = None


def _zone(text: str) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    if text.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if match := re.fullmatch(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?", text.upper()):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        for name in available_timezones():
            if name.lower() == text.lower().replace(" ", "_"):
                return ZoneInfo(name)
    advice = "Give UTC, an offset such as +02:00, or a name such as Europe/Berlin."
    raise UnwarpError("--zone", f'"{text}" is no time zone that this system knows', advice)


def _year(text: str) -> int:
    if not re.fullmatch(r"[0-9]{4}", text) or int(text) not in _YEARS:
        raise UnwarpError("--year", f'"{text}" is not a year', "Give four digits, such as 2024.")
    return int(text)


def _order(text: str) -> str:
    if text.lower() not in ORDERS:
        raise UnwarpError("--date-order", f'"{text}" is not an order', "Give dmy, mdy or ymd.")
    return text.lower()


def items_for(path: Path | None, text: str | None) -> list[tuple[str, str]]:
    """Return the values that hold for a file, its own first, each with the item that gave it."""
    own, shared = [], []
    for item in text.split(",") if text else ():
        name, _, value = (each.strip() for each in item.rpartition("="))
        if not (parts := Path(name).parts):
            shared.append((value, item))
        elif path and Path(str(path)).absolute().parts[-len(parts) :] == parts:
            own.append((value, item))
    return own + shared


def stated_for(path: Path | None, options: Mapping[str, str]) -> Stated:
    """Return what holds for a file. A value that makes no sense is refused, whoever's it is."""
    found: dict[str, object] = {}
    for key, parse in zip(Stated._fields, (_zone, _year, _order), strict=True):
        for item in options[key].split(",") if key in options else ():
            parse(item.rpartition("=")[2].strip())
        for value, _ in items_for(path, options.get(key))[:1]:
            found[key] = parse(value)
    return Stated(**found)  # type: ignore[arg-type]
