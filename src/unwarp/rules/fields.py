"""Find events and fields by the names that a user typed, or say what there is instead."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from unwarp.decode.program import context_fields, payload_fields
from unwarp.errors import UnwarpError
from unwarp.model import Stream
from unwarp.schema import EventClass, Location, String, column_key
from unwarp.values import frozen


@frozen
class Mention:
    """A key that is no field, but may stand in one of these texts: `key=value`, or as in JSON."""

    pattern: re.Pattern[str]
    texts: tuple[Location, ...]


def suggestion(name: str, known: Iterable[str], what: str) -> str:
    """Return a sentence that offers the nearest of some names, or lists the first."""
    names = sorted(set(known))
    near = [other for other in names if other.endswith(f":{name}")]
    if near := near or get_close_matches(name, names, 3, 0.7):
        return f"Did you mean {' or '.join(near[:3])}?"
    listed = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    return f"The {what} are: {listed}." if names else f"There are no {what}."


def find_classes(streams: Sequence[Stream], name: str, place: str) -> set[EventClass]:
    """Return the classes that `EVENT` or `TRACE/EVENT` names, exactly or else as a pattern."""
    catalogs = {(id(stream.catalog), stream.trace_name): stream for stream in streams}
    named = [
        (event_class, spelling)
        for stream in catalogs.values()
        for event_class in stream.catalog
        for spelling in (event_class.name, f"{stream.trace_name}/{event_class.name}")
    ]
    found = {each for each, spelling in named if spelling == name} or {
        each for each, spelling in named if fnmatchcase(spelling.casefold(), name.casefold())
    }
    if not found:
        advice = suggestion(name, (each.name for each, _ in named), "events")
        raise UnwarpError(place, f'no event is called "{name}"', advice)
    return found


def find_field(event_class: EventClass, names: Sequence[str]) -> Location | None:
    """Return the first of these fields that a class has, in its payload or else its context."""
    fields = [*payload_fields(event_class).items(), *context_fields(event_class).items()]
    exact = (at for name in names for own, at in fields if own == name)
    loose = (at for name in names for own, at in fields if column_key(own) == column_key(name))
    return next(exact, None) or next(loose, None)


def _field_names(event_class: EventClass) -> list[str]:
    return [*payload_fields(event_class), *context_fields(event_class)]


def find_fields(
    classes: Iterable[EventClass], fields: Sequence[Sequence[str]], place: str
) -> dict[EventClass, list[Location]]:
    """Return where the fields are, for the classes that have all. One of them must."""
    found, lacking = {}, None
    for event_class in sorted(classes, key=lambda each: (each.name, each.id, _field_names(each))):
        locations = [find_field(event_class, names) for names in fields]
        if all(locations):
            found[event_class] = [at for at in locations if at]
        else:
            lacking = event_class, fields[locations.index(None)]
    if lacking and not found:
        event_class, names = lacking
        cause = f'"{event_class.name}" has no field "{"=".join(names)}"'
        raise UnwarpError(place, cause, suggestion(names[0], _field_names(event_class), "fields"))
    return found


def find_keys(
    classes: Iterable[EventClass], keys: Sequence[Sequence[str]]
) -> dict[EventClass, list[Location | Mention]]:
    """Return where the keys are, or may be mentioned, for the classes that can have all."""
    found = {}
    for event_class in classes:
        places = [find_field(event_class, names) or _mention(event_class, names) for names in keys]
        if all(places):
            found[event_class] = [at for at in places if at]
    return found


def _mention(event_class: EventClass, names: Sequence[str]) -> Mention | None:
    fields = payload_fields(event_class).values()
    texts = tuple(at for at in fields if isinstance(event_class.member(at), String))
    escaped = list(map(re.escape, names))
    # Each choice starts with a letter of its own, which the search can skip to.
    bare = (rf"{name}(?<![\w.-]{name})=" for name in escaped)
    key = "|".join([*bare, rf'"(?:{"|".join(escaped)})"\s*:\s*'])
    value = r"""(?:"([^"]*)"|'([^']*)'|([^\s,;|&)\]}]*[^\s,;|&)\]}.:]))"""
    return Mention(re.compile(f"(?:{key}){value}"), texts) if texts else None
