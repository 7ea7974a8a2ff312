"""The properties of a JSON object in CTF 2 metadata, checked as they are taken."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from unwarp.formats.ctf.metadata.draft import MetadataError
from unwarp.schema import Ranges

T = TypeVar("T")

_KINDS = {int: "a whole number", str: "a string", list: "an array", dict: "an object"}
#: Properties that only drafts of the specification had. They moved or changed their meaning.
_PRE_RELEASE = frozenset(
    ("user-attributes", "default-clock-class-name", "origin-is-unix-epoch", "members")
)


def pre_release(at: str, evidence: str) -> MetadataError:
    return MetadataError(
        at,
        f"this is a pre-release dialect of CTF 2, not CTF 2.0: it has {evidence}",
        "Record the trace again with a released tracer, or as CTF 1.8.",
    )


def wrong(at: str, wanted: str, value: object) -> MetadataError:
    shown = _KINDS[type(value)] if isinstance(value, list | dict) else json.dumps(value)[:60]
    return MetadataError(at, f"expected {wanted}, but found {shown}")


def ranges_of(at: str, value: object) -> Ranges:
    if not isinstance(value, list) or not value:
        raise wrong(at, "an array of one or more ranges", value)
    for position, pair in enumerate(value):
        match pair:
            case [int(low), int(high)] if -(2**63) <= low <= high < 2**64:
                continue
        raise wrong(f"{at}[{position}]", "a range of 64-bit numbers, [lowest, highest]", pair)
    return tuple((int(low), int(high)) for low, high in value)


class Properties:
    """One object, and the path that leads to it."""

    def __init__(self, at: str, value: object) -> None:
        if not isinstance(value, dict):
            raise wrong(at, "an object", value)
        self.at = at
        self.values: dict[str, Any] = value
        if not _PRE_RELEASE.isdisjoint(value):
            raise pre_release(at, f'"{min(_PRE_RELEASE.intersection(value))}"')
        if "extensions" in value:
            for namespace, extensions in self.get("extensions", dict).items():
                if extensions:
                    raise MetadataError(
                        self.place("extensions"),
                        f'the trace needs an extension from "{namespace}" that unwarp lacks',
                        "An extension may change how streams decode. Record the trace without it.",
                    )

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def place(self, name: str) -> str:
        return f"{self.at}/{name}"

    def required(self, name: str) -> Any:
        if name not in self.values:
            raise MetadataError(self.at, f'the property "{name}" is missing')
        return self.values[name]

    def get(self, name: str, kind: type[T], default: T | None = None) -> T:
        """Return a property, which is required unless it has a default."""
        value = self.required(name) if default is None else self.values.get(name, default)
        if type(value) is not kind:
            raise wrong(self.place(name), _KINDS[kind], value)
        return value

    def number(self, name: str, default: int | None = None, least: int = 0) -> int:
        value = self.get(name, int, default)
        if not least <= value < 2**64:
            raise wrong(self.place(name), f"a 64-bit number of at least {least}", value)
        return value

    def choice(self, name: str, choices: Mapping[str, T], default: str | None = None) -> T:
        value = self.get(name, str, default)
        if value not in choices:
            raise wrong(self.place(name), "one of " + ", ".join(choices), value)
        return choices[value]

    def child(self, name: str) -> Properties:
        return Properties(self.place(name), self.required(name))

    def children(self, name: str) -> list[Properties]:
        items = enumerate(self.get(name, list, []))
        return [Properties(f"{self.place(name)}[{position}]", item) for position, item in items]
