"""The attributes of a TSDL block or type, checked as they are taken."""

from collections.abc import Mapping
from typing import TypeVar

from unwarp.formats.ctf.metadata.draft import At, Draft, MetadataError

T = TypeVar("T")

BOOLEANS: Mapping[int | str, bool] = {"true": True, "false": False, 1: True, 0: False}
_MOST_NOTES = 100


class Notes:
    """Sentences about the text, each said once. A warning has the first place it applies to."""

    def __init__(self) -> None:
        self.warnings: dict[str, At] = {}
        self.dialect: dict[str, None] = {}

    def warn(self, at: At, sentence: str) -> None:
        if len(self.warnings) < _MOST_NOTES:
            self.warnings.setdefault(sentence, at)

    def refused_elsewhere(self, sentence: str) -> None:
        if len(self.dialect) < _MOST_NOTES:
            self.dialect[sentence] = None


class Block:
    """What stands between two braces: `name = value;` and `name := type;`."""

    def __init__(self, kind: str, at: int) -> None:
        self.kind, self.at = kind, at
        self.values: dict[str, int | str] = {}
        self.types: dict[str, Draft] = {}
        self.places: dict[str, int] = {}

    def place(self, name: str) -> int:
        return self.places.get(name, self.at)

    def refusal(self, name: str, wanted: str, value: int | str | None) -> MetadataError:
        if value is None:
            return MetadataError(self.at, f'this {self.kind} has no "{name}"')
        return MetadataError(
            self.place(name), f'"{name}" of this {self.kind} must be {wanted}, not {value!r:.60}'
        )

    def number(self, name: str, default: int | None = None, least: int = 0) -> int:
        value = self.values.pop(name, default)
        if not isinstance(value, int) or value < least:
            wanted = "a whole number" + f" of at least {least}" * (least >= 0)
            raise self.refusal(name, wanted, value)
        return value

    def text(self, name: str) -> str:
        value = self.values.pop(name, None)
        if not isinstance(value, str):
            raise self.refusal(name, "a name or a string", value)
        return value

    def choice(self, name: str, choices: Mapping[int | str, T], default: int | str | None) -> T:
        value = self.values.pop(name, default)
        key = value.lower() if isinstance(value, str) else value
        if key is None or key not in choices:
            raise self.refusal(name, "one of " + ", ".join(map(str, choices)), value)
        return choices[key]

    def uuid(self) -> bytes | None:
        if "uuid" not in self.values:
            return None
        text = self.text("uuid")
        try:
            uuid = bytes.fromhex(text.replace("-", ""))
        except ValueError:
            uuid = b""
        if len(uuid) != 16:
            raise self.refusal("uuid", "32 hexadecimal digits in five groups", text)
        return uuid

    def kept(self, notes: Notes, kinds: Mapping[str, type]) -> dict[str, int | str]:
        """Take the attributes that only matter to other readers, to be written out again."""
        kept = {}
        for name in filter(self.values.__contains__, kinds):
            value = self.values.pop(name)
            if isinstance(value, kinds[name]) and not (isinstance(value, int) and value < 0):
                kept[name] = value
            else:
                notes.refused_elsewhere(f'a {self.kind} has a "{name}" of the wrong kind')
        return kept

    def finish(self, notes: Notes) -> None:
        """Warn of what nothing took."""
        for name in (*self.values, *self.types):
            notes.warn(self.place(name), f'the unknown {self.kind} attribute "{name}" is ignored')
