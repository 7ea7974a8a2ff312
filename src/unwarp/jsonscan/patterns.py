"""Compile paths such as `traceEvents.*.ts` to the automaton that `scan.c` follows."""

from collections.abc import Iterable

import numpy as np

#: Keys joined by dots, or a tuple of keys. `*` is any element or member, and "" is the document.
Pattern = str | tuple[str, ...]

_ANY = "*"
_IS_WANTED, _IS_RECORD = 1, 2


def _steps(pattern: Pattern) -> tuple[str, ...]:
    return tuple(pattern.split(".") if pattern else ()) if isinstance(pattern, str) else pattern


class Patterns:
    """What to find. `records` are found too, and each is given whole or not at all."""

    def __init__(self, wanted: Iterable[Pattern], records: Iterable[Pattern]) -> None:
        whole = list(records)
        steps = {each: _steps(each) for each in (*wanted, *whole)}
        #: The states in which each pattern has matched. Patterns may overlap.
        self.matches: dict[Pattern, list[int]] = {each: [] for each in steps}
        # A state is a depth, and the patterns that still fit there. In state 0 none does.
        found: list[tuple[int, tuple[Pattern, ...]]] = [(0, ()), (0, tuple(steps))]

        def after(depth: int, longer: list[Pattern], key: str) -> int:
            fitting = tuple(each for each in longer if steps[each][depth] in (key, _ANY))
            if fitting:
                found.append((depth + 1, fitting))
            return len(found) - 1 if fitting else 0

        states, edges, names = [], list[tuple[int, int, int]](), b""
        for number, (depth, fitting) in enumerate(found):
            longer = [each for each in fitting if len(steps[each]) > depth]
            flags, first = 0, len(edges)
            for each in set(fitting) - set(longer):
                self.matches[each].append(number)
                flags |= _IS_WANTED | _IS_RECORD * (each in whole)
            for key in dict.fromkeys(steps[each][depth] for each in longer):
                if key != _ANY:
                    edges.append((len(names), len(key.encode()), after(depth, longer, key)))
                    names += key.encode()
            states.append((first, len(edges), after(depth, longer, _ANY), flags))
        self.states, self.edges = np.array(states, np.int32), np.array(edges, np.int32)
        self.names = names

    def holds_records(self, state: int) -> bool:
        """Whether the elements of an array in this state are records."""
        return bool(self.states[self.states[state, 2], 3] & _IS_RECORD)
