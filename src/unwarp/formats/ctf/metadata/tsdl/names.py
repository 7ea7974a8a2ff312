"""How TSDL names fields, and how it refers to them."""

from collections.abc import Sequence

from unwarp.formats.ctf.metadata.draft import At, Reference
from unwarp.schema import Scope

SCOPE_PATHS = {
    Scope.PACKET_HEADER: "trace.packet.header",
    Scope.PACKET_CONTEXT: "stream.packet.context",
    Scope.EVENT_HEADER: "stream.event.header",
    Scope.COMMON_CONTEXT: "stream.event.context",
    Scope.EVENT_CONTEXT: "event.context",
    Scope.PAYLOAD: "event.fields",
}


def reference_to(at: At, path: str) -> Reference:
    """Return the reference that a dotted path makes."""
    if "." in path:
        for scope, prefix in SCOPE_PATHS.items():
            if path.startswith(prefix + "."):
                return Reference(at, tuple(path[len(prefix) + 1 :].split(".")), scope)
    return Reference(at, tuple(path.split(".")))


def display_names(spellings: Sequence[str], true_names: Sequence[str | None]) -> list[str]:
    """Strip one underscore from each name, unless that would make it another's."""
    names = [
        (spelling.removeprefix("_") or spelling) if true_name is None else true_name
        for spelling, true_name in zip(spellings, true_names, strict=True)
    ]
    if len(set(names)) == len(names):
        return names
    taken: set[str] = set()
    for position in sorted(range(len(names)), key=lambda position: len(spellings[position])):
        name = spellings[position] if names[position] in taken else names[position]
        while name in taken:
            name += f"_{position + 1}"
        names[position] = name
        taken.add(name)
    return names
