"""What each finding means, from `lessons.toml`."""

import tomllib
from difflib import get_close_matches
from pathlib import Path

from unwarp.errors import UnwarpError


def lessons() -> dict[str, str]:
    """Return the paragraphs on each code. The first is a one-line summary."""
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def explain(code: str) -> str:
    """Return what a finding's code means, how its causes are told apart, and what to do."""
    known, wanted = lessons(), code.strip().lower().replace("_", "-")
    if wanted not in known:
        close = get_close_matches(wanted, known, 1)
        advice = f'Did you mean "{close[0]}"? ' if close else ""
        raise UnwarpError(
            None, f'no finding is called "{code}"', f"{advice}`unwarp explain` lists all."
        )
    return known[wanted].strip()
