"""The edit log: JSON Lines, a header and then one edit a line. `docs/findings.md` describes it."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile
from typing import Any

from unwarp.finding import Place

FORMAT, VERSION = "unwarp-edits", 1


class Log:
    """Edits in the order they were made. A long log waits on disk."""

    def __init__(self) -> None:
        self._lines = SpooledTemporaryFile(1 << 20)  # noqa: SIM115 - closed when it is handed on
        self.actions: Counter[str] = Counter()
        self.guesses = 0
        #: By the place of a trace in the output: the guesses of this repair and of earlier ones.
        self.guessed: dict[str, int] = {}

    def add(
        self,
        action: str,
        place: Place,
        field: str,
        old: Any,
        new: Any,
        guess: bool = False,
        **more: Any,
    ) -> None:
        edit = {"action": action, "file": place.file, "offset": place.offset, "field": field}
        edit |= {"old": old, "new": new, "guess": guess, **more}
        if place.detail:
            edit["detail"] = place.detail
        self._lines.write(json.dumps(edit).encode() + b"\n")
        self.actions[action] += 1
        self.guesses += guess

    def add_moves(self, file: str, runs: Iterable[list[int]], guess: bool) -> None:
        """Add runs of records that a sort moved, as their old position, new position and length."""
        start = json.dumps({"action": "move", "file": file, "offset": None, "field": "position"})
        label = json.dumps(guess)
        lines = [
            f'{start[:-1]}, "old": {old}, "new": {new}, "guess": {label}, "events": {count}}}\n'
            for old, new, count in runs
        ]
        self._lines.write("".join(lines).encode())
        self.actions += Counter(move=len(lines))
        self.guesses += guess * len(lines)

    def extend(self, other: "Log") -> None:
        """Take over another log's edits, and close it."""
        other.hand_to(self._lines)
        self.actions += other.actions
        self.guesses += other.guesses

    def hand_to(self, file: Any) -> None:
        with self._lines as lines:
            lines.seek(0)
            shutil.copyfileobj(lines, file)

    def header(self, inputs: Iterable[str]) -> bytes:
        head = {"format": FORMAT, "version": VERSION, "inputs": list(inputs)}
        head |= {"edits": self.actions.total(), "guesses": self.guesses, "guessed": self.guessed}
        return json.dumps(head).encode() + b"\n"
