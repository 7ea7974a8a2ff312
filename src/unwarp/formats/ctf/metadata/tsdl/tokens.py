"""Cut TSDL into tokens, and read its literals.

Tokens are plain strings, and lines are counted only for a message. Most of a kernel's
metadata is a few `integer { ... }` types over and over, so each is kept as one token, which
the parser reads once and then recognises.
"""

from __future__ import annotations

import re
from itertools import islice

from unwarp import limits
from unwarp.formats.ctf.metadata.draft import MetadataError, over_limit

#: A comment that starts so gives the true name of a field that TSDL cannot spell.
NAME_COMMENT = "/* unwarp.name = "
END = ""

# The matcher keeps a record for each escape, so their number is bounded.
_STRING = r'"[^"\\]*(?:\\.[^"\\]*){0,65535}"'
_CHARACTER = r"'[^'\\]*(?:\\.[^'\\]*){0,65535}'"
_TOKEN = re.compile(
    rf"""\s*(?:
        (integer\s*\{{[^{{}}"'/]*\}} | \w+ | := | \.\.\. | [^\s/"']
         | {_STRING}? | {_CHARACTER}? | {re.escape(NAME_COMMENT)}"[^*]*"\ \*/)
        | /\*.*?\*/ | //[^\n]* | (/\*.*|/) | \Z
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_INTEGER = re.compile(r"(?:0[xX]([0-9a-fA-F]{1,64})|(0[0-7]{0,64})|([1-9][0-9]{0,64}))[uUlL]{0,3}")
_ESCAPE = re.compile(
    rb"\\(?:([0-7]{1,3})|[xX]([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.DOTALL
)
_CONTROLS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))
_CLOSED = re.compile(rf"{_STRING}|{_CHARACTER}", re.DOTALL)


class EndedEarly(MetadataError):
    """The text stops in the middle of a declaration."""


class Tokens:
    """A cursor over the tokens. Past the last one it yields `END`."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lines: list[int] = []
        most = limits.METADATA_TOKENS
        if len(text) > most and next(islice(_TOKEN.finditer(text), most, None), None):
            raise over_limit(0, f"the metadata has more than {most:,} tokens")
        found = [token or stray for token, stray in _TOKEN.findall(text)]
        self.items: list[str] = [*filter(None, found), END, END]
        self.position = 0

    def line_of(self, position: int) -> int:
        if not self._lines:
            line, counted = 1, 0
            for match in _TOKEN.finditer(self._text):
                if match.lastindex:
                    start = match.start(match.lastindex)
                    line += self._text.count("\n", counted, start)
                    counted = start
                    self._lines.append(line)
        return self._lines[min(position, len(self._lines) - 1)] if self._lines else 1

    def peek(self) -> str:
        return self.items[self.position]

    def accept(self, token: str) -> bool:
        if self.items[self.position] != token:
            return False
        self.position += 1
        return True

    def expect(self, token: str) -> None:
        if self.items[self.position] != token:
            raise self.unexpected(f'"{token}"')
        self.position += 1

    def unexpected(self, wanted: str) -> MetadataError:
        token = self.peek()
        if token == END:
            return EndedEarly(self.position, f"expected {wanted}, but the metadata ends here")
        found = "a comment that never ends" if token.startswith("/*") else repr(token[:40])
        # The end of a text may cut its last token too.
        kind = EndedEarly if self.items[self.position + 1] == END else MetadataError
        return kind(self.position, f"expected {wanted}, but found {found}")

    def word(self, wanted: str = "a name") -> str:
        token = self.items[self.position]
        if not token.isidentifier():
            raise self.unexpected(wanted)
        self.position += 1
        return token

    def path(self) -> str:
        """Read names joined by dots or arrows."""
        words = [self.word()]
        if self.items[self.position] not in (".", "-"):
            return words[0]
        while self.accept(".") or (self.accept("-") and self.accept(">")):
            words.append(self.word())
        return ".".join(words)

    def true_name(self) -> str | None:
        """Read the comment that gives a name which TSDL cannot spell, if there is one."""
        token = self.items[self.position]
        if not token.startswith(NAME_COMMENT):
            return None
        self.position += 1
        return unescape(token[len(NAME_COMMENT) + 1 : -len('" */')])

    def integer(self) -> int:
        negative = self.accept("-")
        if not negative:
            self.accept("+")
        token = self.peek()
        if token.startswith("'") and len(character := self.string()) == 1:
            return -ord(character) if negative else ord(character)
        match = _INTEGER.fullmatch(token)
        if not match and not token[:66].isdigit():
            raise self.unexpected("a whole number")
        number = match and int(match[match.lastindex or 0], (16, 8, 10)[(match.lastindex or 0) - 1])
        if number is None or number > (2**63 if negative else 2**64 - 1):
            raise MetadataError(self.position, f"{token[:40]} is not a number that fits in 64 bits")
        self.position += 1
        return -number if negative else number

    def string(self) -> str:
        token = self.peek()
        if not _CLOSED.fullmatch(token):
            raise self.unexpected("a string with its closing quote")
        if "\0" in token:
            raise MetadataError(self.position, "this string holds a NUL byte")
        self.position += 1
        return unescape(token[1:-1])

    def value(self) -> int | str:
        """Read the right side of an attribute: a number, a string or a path."""
        token = self.items[self.position]
        if (
            token.isdecimal()
            and token.isascii()
            and len(token) < 19
            and (token == "0" or token[0] != "0")
        ):
            self.position += 1
            return int(token)
        if token == "L" and self.items[self.position + 1].startswith(('"', "'")):
            self.position += 1
            return self.string()
        if token.startswith(('"', "'")):
            return self.string()
        if token.isidentifier():
            return self.path()
        if token != "(":
            return self.integer()
        opened = 0
        while self.accept("("):
            opened += 1
        value = self.value()
        for _ in range(opened):
            self.expect(")")
        return value


def unescape(text: str) -> str:
    """Return the text of a C string. Its bytes are read as UTF-8."""
    if "\\" not in text:
        return text
    return _ESCAPE.sub(_unescaped, text.encode()).decode(errors="replace")


def _unescaped(match: re.Match[bytes]) -> bytes:
    octal, hexadecimal, short, long, other = match.groups()
    if other:
        return bytes([_CONTROLS.get(other[0], other[0])])
    if octal or hexadecimal:
        return bytes([int(octal, 8) & 0xFF if octal else int(hexadecimal, 16)])
    return chr(min(int(short or long, 16), 0x10FFFF)).encode(errors="replace")
