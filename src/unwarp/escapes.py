"""Spell out the characters by which text from a trace could control a terminal."""

import re

#: Surrogates stand for bytes that were not valid text.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: str) -> str:
    """Return text as one line, with each control character as `\\xNN`."""
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", text)
