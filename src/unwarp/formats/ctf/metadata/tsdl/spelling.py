"""Spell any name or text in TSDL.

An identifier holds only ASCII letters, digits and underscores. A name that needs more is
spelt as closely as that allows, which is what other readers show, and a comment after it
gives our reader the true one.
"""

import re
import unicodedata
from collections.abc import Container

from unwarp.formats.ctf.metadata.tsdl.tokens import NAME_COMMENT

KEYWORDS = frozenset(
    (
        *("align", "callsite", "char", "clock", "const", "double", "enum", "env", "event"),
        *("float", "floating_point", "int", "integer", "long", "short", "signed", "stream"),
        *("string", "struct", "trace", "typealias", "typedef", "unsigned", "variant", "void"),
        *("_Bool", "_Complex", "_Imaginary"),
    )
)
_ESCAPES = {code: f"\\{code:03o}" for code in (*range(32), 127)} | {34: '\\"', 92: "\\\\"}


def quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def literal(value: int | str) -> str:
    return quoted(value) if isinstance(value, str) else str(value)


def is_identifier(text: str) -> bool:
    return text.isascii() and text.isidentifier() and text not in KEYWORDS


def plain_letters(name: str) -> str:
    """Drop accents, write other scripts as code points, and the rest as underscores."""
    if name.isascii():
        return re.sub(r"\W", "_", name)
    letters = []
    for character in name:
        base = unicodedata.normalize("NFKD", character)[0]
        is_foreign = character.isalnum() and not base.isascii()
        letters.append(f"u{ord(character):04x}" if is_foreign else base)
    return re.sub(r"\W", "_", "".join(letters), flags=re.ASCII)


def identifier(name: str, taken: Container[str]) -> str:
    """Return a legal and new identifier, for a name from which no underscore is stripped."""
    spelling = plain_letters(name)
    if not spelling.isidentifier():
        spelling = "_" + spelling
    while spelling in KEYWORDS or spelling in taken:
        spelling += "_"
    return spelling


def field_spelling(name: str, shown: Container[str]) -> str:
    """Return a spelling that other readers show as the name, or nearly, and as none in `shown`."""
    letters = plain_letters(name) or "unnamed"
    while letters in shown:
        letters += "_"
    return letters if "_" + letters in KEYWORDS else "_" + letters


def true_name_comment(name: str) -> str:
    escaped = quoted(name).replace("*", "\\052")
    return f" {NAME_COMMENT}{escaped} */"
