"""The file of pinned entries, and what it means for today's code to keep one."""

import json
from functools import cache
from pathlib import Path

from release import behaviour, surface

FILE = Path(__file__).with_name("pinned.json")
_surface = cache(surface.entries)


def load():
    return json.loads(FILE.read_text())


def save(pins):
    lines = (f"{json.dumps(name)}: {json.dumps(pins[name])}" for name in sorted(pins))
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def names():
    return [*_surface(), *behaviour.names()]


def observe(name, folder):
    """Return today's value of an entry, or None if it is no longer on the surface."""
    if name.startswith(("name ", "result ", "command ", "codes ", "header ")):
        return _surface().get(name, lambda _: None)(folder)
    return behaviour.observe(name, folder)


def breaks(pinned, today, where=""):
    """Yield each way in which `today` fails to keep what is pinned.

    Values must be equal, but objects may gain keys, and four keys have rules of their own:
    `offers` may gain items, `in_order` may gain them at its end, `required` may only lose them,
    and the times in `probes_ns` may move by `within_ns`.
    """
    if not (isinstance(pinned, dict) and isinstance(today, dict)):
        if pinned != today:
            yield f"{where}: was {pinned}, is {today}"
        return
    for key, old in pinned.items():
        here, new = f"{where}/{key}", today.get(key)
        if key not in today:
            yield f"{here}: is gone"
        elif key == "offers":
            yield from (f"{where}: {item} is gone" for item in old if item not in new)
        elif key == "required":
            yield from (f"{where}: {item} is now required" for item in new if item not in old)
        elif key == "in_order":
            yield from breaks(old, new[: len(old)], here)
        elif key == "probes_ns":
            moves = (after - before for before, after in zip(old, new, strict=True))
            yield from (f"{here}: moved {ns} ns" for ns in moves if abs(ns) > pinned["within_ns"])
        else:
            yield from breaks(old, new, here)
