"""Read a job from TOML. Paths in it count from the file's own folder."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from unwarp.clock.limits import Limits
from unwarp.encoding import encoding_of
from unwarp.errors import UnwarpError
from unwarp.merging.job import Device, Host, Job
from unwarp.merging.trace_events import EventFields
from unwarp.rules.fields import suggestion
from unwarp.time import parse_duration

VERSION = 1

_NUMBER = (int, float)
_Types = Mapping[str, tuple[type, ...]]
_JOB: _Types = {"version": (int,), "output": (str,), "match": (list, str), "rules": (list, str)}
_JOB = {**_JOB, "limits": (dict,), "host": (list,), "device": (list,)}
_TEXTS = ("path", "name", "samples", "host", "time_column", "time_unit", "signal")
_CLOCK: _Types = {**dict.fromkeys(_TEXTS, (str,)), "limits": (dict,)}
_HOST: _Types = {**_CLOCK, "same_clock": (bool,)}
_DEVICE: _Types = {
    **_CLOCK,
    **dict.fromkeys(("arrival_column", "name_column", "layout", "start"), (str,)),
    "retime": (list, str),
    "hz": (*_NUMBER, str),
    "names": (str, dict),
}
_LIMITS: _Types = {
    "bits": (int,),
    "max_rate_error": _NUMBER,
    "max_rate_change": (*_NUMBER, str),
    "min_speed": _NUMBER,
    "min_latency": (str,),
    "max_latency": (str,),
    "no_daemon": (bool,),
}
_TYPE_NAMES = {
    int: "a whole number",
    float: "a decimal number",
    str: "text in quotes",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def load_job(path: Path, limits: Limits) -> Job:
    """Return the job in a file. `limits` serve where the file states none."""
    try:
        data = path.read_bytes()
        encoding, start = encoding_of(data)
        document = tomllib.loads(data[start:].decode(encoding))
    except OSError as error:
        raise UnwarpError(path, f"cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UnwarpError(path, f"is not TOML: {error}") from None
    version = document.get("version", VERSION)
    if isinstance(version, int) and version != VERSION:
        cause = f"is a job of version {version!r}, and this unwarp reads version {VERSION}"
        raise UnwarpError(path, cause, "Upgrade unwarp, or correct the version.")
    top = _checked(document, _JOB, str(path))
    limits = _limits(top.get("limits", {}), limits, str(path))

    def entries(kind: str, types: _Types) -> list[dict[str, Any]]:
        found = []
        for number, table in enumerate(top.get(kind, []), 1):
            place = f"{path}: [[{kind}]] number {number}"
            entry = _checked(table, types, place)
            if "path" not in entry and "retime" not in entry:
                raise UnwarpError(place, 'it has no "path"')
            for key in entry.keys() & {"path", "samples"}:
                if entry[key] != "-" and not (key == "samples" and EventFields.spelled(entry[key])):
                    with suppress(RuntimeError):  # no such user, so it is a plain name
                        entry[key] = Path(entry[key]).expanduser()
                    entry[key] = path.parent / entry[key]
            if "limits" in entry:
                inherited = limits if kind == "device" else replace(limits, bits=64)
                entry["limits"] = _limits(entry["limits"], inherited, place)
            if isinstance(names := entry.get("names"), dict):
                entry["names"] = ",".join(f"{key}={name}" for key, name in names.items())
            found.append(entry)
        return found

    hosts = [Host(**entry) for entry in entries("host", _HOST)]
    if not hosts:
        raise UnwarpError(path, "it has no [[host]]", "The first one gives the reference clock.")
    devices = [Device(**entry) for entry in entries("device", _DEVICE)]
    output = path.parent / top["output"] if "output" in top else None
    return Job(hosts, devices, top.get("match", ()), top.get("rules", ()), limits, output, path)


def _checked(table: Any, types: _Types, place: str) -> dict[str, Any]:
    """Return a table whose keys are known and hold the right types. Keys may use - for _."""
    if not isinstance(table, dict):
        raise UnwarpError(place, "it must be a table of keys and values")
    checked = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        if key not in types:
            raise UnwarpError(place, f'there is no key "{written}"', suggestion(key, types, "keys"))
        if type(value) not in types[key]:
            wanted = " or ".join(_TYPE_NAMES[kind] for kind in types[key])
            wanted = f"written as [[{key}]]" if types[key] == (list,) else wanted
            raise UnwarpError(place, f'"{written}" must be {wanted}')
        if isinstance(value, str) and "\0" in value:
            raise UnwarpError(place, f'"{written}" holds a zero byte')
        if types[key] == (list, str):
            value = [value] if isinstance(value, str) else value
            if not all(isinstance(item, str) for item in value):
                raise UnwarpError(place, f'each item of "{written}" must be text in quotes')
        checked[key] = value
    return checked


def _limits(table: Any, inherited: Limits, place: str) -> Limits:
    units = {"max_rate_error": "_ppm", "max_rate_change": "_ppb_s"}
    stated = {}
    for key, value in _checked(table, _LIMITS, f"{place}: limits").items():
        try:
            if value == "none" and key != "min_latency":
                value = None
            elif key.endswith("latency"):
                value = parse_duration(value)
            elif isinstance(value, str):
                raise UnwarpError(None, 'it must be a number or "none"')
        except UnwarpError as error:
            raise UnwarpError(f"{place}: {key}", error.cause, error.advice) from None
        stated[key + units.get(key, "_ns" * key.endswith("latency"))] = value
    try:
        return replace(inherited, **stated)
    except UnwarpError as error:
        raise UnwarpError(place, error.cause, error.advice) from None
