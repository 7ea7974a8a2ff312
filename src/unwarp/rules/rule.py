"""The text of a rule: `app:submit < dma_start < app:complete by id`, or `tcp`."""

import re

from unwarp.errors import UnwarpError
from unwarp.values import frozen

NOT_A_RULE = 'it must have "<" between two or more events'
FORM = "Write it like 'app:submit < dma_start < app:complete by id', in quotes, or as tcp."


@frozen
class Rule:
    """`keys` holds, for each key, the names that its field may have. `tcp` has no events.

    Pulses have no keys. One with a `name` is a format's own: see `ties.py`.
    """

    events: tuple[str, ...]
    keys: tuple[tuple[str, ...], ...]
    name: str = ""

    @classmethod
    def parse(cls, text: str) -> "Rule":
        if text.strip().lower() == "tcp":
            return TCP
        if re.fullmatch(r"[\w-]+", text.strip()):
            return cls((), (), text.strip())
        match = re.fullmatch(r"(.*)\sby\s(.*)", text.strip(), re.IGNORECASE | re.DOTALL)
        events = tuple(name.strip() for name in (match[1] if match else text).split("<"))
        keys = tuple(
            tuple(name.strip() for name in key.split("="))
            for key in (match[2].split(",") if match else ())
        )
        if len(events) < 2 or not all(events) or any(name.startswith("=") for name in events):
            cause = NOT_A_RULE
        elif not all(all(names) for names in keys) or events[-1].lower().endswith(" by"):
            cause = 'it must end with "by" and the fields that its events share'
        elif len(set(events)) < len(events):
            cause = "it names an event twice"
        else:
            return cls(events, keys)
        raise UnwarpError(f"rule '{text}'", cause, FORM)

    def links(self) -> list["Rule"]:
        """Return a rule for each `<`."""
        starts = range(len(self.events) - 1)
        return [Rule(self.events[at : at + 2], self.keys) for at in starts] or [self]

    def __str__(self) -> str:
        keys = ", ".join("=".join(names) for names in self.keys)
        text = " < ".join(self.events) + f" by {keys}" * bool(keys) if self.events else "tcp"
        return self.name or text


TCP = Rule((), (("seq",), ("ack_seq",), ("flags",), ("window", "window_size")))
