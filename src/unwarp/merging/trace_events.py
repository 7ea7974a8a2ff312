"""Trace events that carry readings of a counter, named like `app:sample(ticks,before,after)`."""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from unwarp.decode.columns import Numbers, columns
from unwarp.errors import UnwarpError
from unwarp.model import Batch, Ints, Stream
from unwarp.rules.fields import find_classes, find_fields
from unwarp.rules.occurrences import Keys, Selection
from unwarp.schema import EventClass, Location
from unwarp.values import frozen

_FORM = re.compile(r"\s*(.*\S)\s*\((.*)\)\s*")


@frozen
class EventFields:
    """Some classes of event, and where the named fields lie in each."""

    text: str
    locations: dict[EventClass, list[Location]]
    width: int

    @staticmethod
    def spelled(text: object) -> bool:
        return isinstance(text, str) and bool(_FORM.fullmatch(text))

    @classmethod
    def find(cls, text: str, streams: Sequence[Stream], widths: Sequence[int], form: str) -> Self:
        """`form` shows, for a message, what is wanted."""
        match = _FORM.fullmatch(text)
        fields = [(name.strip(),) for name in match[2].split(",")] if match else []
        if not match or len(fields) not in widths:
            raise UnwarpError(f"'{text}'", "this is not an event and its fields", form)
        classes = find_classes(streams, match[1], f"'{text}'")
        return cls(text, find_fields(classes, fields, f"'{text}'"), len(fields))

    def read(self, batch: Batch, class_id: int, rows: Ints) -> tuple[Ints, Keys]:
        """Return the rows and their fields, which must be integers."""
        event_class = batch.catalog[class_id]
        fields = {str(at): location for at, location in enumerate(self.locations[event_class])}
        values = []
        for name, column in columns(batch, class_id, rows, fields).items():
            if not isinstance(column, Numbers) or column.values.dtype.kind not in "iu":
                cause = f'the field "{fields[name].path[0]}" of {event_class.name} is no integer'
                raise UnwarpError(f"'{self.text}'", cause, "Counters and times are whole numbers.")
            values.append(column.values.astype(np.uint64))
        return rows, np.column_stack(values)

    def selection(self) -> tuple[Selection, int]:
        return dict.fromkeys(self.locations, self.read), self.width
