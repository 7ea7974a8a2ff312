"""Read the message definitions that a bag holds, in the `.msg` language of ROS 1 and ROS 2."""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

from unwarp.values import frozen

#: By the letters of `struct`.
NUMBERS = {
    "bool": "?",
    "byte": "B",
    "char": "B",
    "float32": "f",
    "float64": "d",
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
}
TEXT, WIDE_TEXT, TIME = "string", "wstring", "time"
ANY = -1  # the length of a sequence
SERVICE_INFO, TRANSFORM = "service_msgs/ServiceEventInfo", "geometry_msgs/TransformStamped"
_TIMES = (TIME, "duration", "builtin_interfaces/Time", "builtin_interfaces/Duration")
_DEEPEST, _MOST_FIELDS = 32, 2000
_DIVIDER = re.compile(r"^={3,}[ \r]*\n *(?:MSG|SRV): *(\S+)", re.MULTILINE)
_MEMBER = re.compile(r"([\w/]+)(?:<=\d+)?(?:\[(<=)?(\d*)\])?\s+(\w+)\s*(=)?")
#: rosbag2 stores a service's own definition for its events, which leaves these out.
_INFO = "uint8 event_type\ntime stamp\nuint8[16] client_gid\nint64 sequence_number"
_EVENT = SERVICE_INFO + " info\n{0}_Request[] request\n{0}_Response[] response"


class Member(NamedTuple):
    name: str
    type: str | Definition
    length: int | None  # None unless it is an array
    is_stamp: bool  # the time of a header, or one that stands in for a header

    @property
    def has_stamps(self) -> bool:
        return self.is_stamp or (isinstance(self.type, Definition) and self.type.stamped > 0)


@frozen(eq=False)
class Definition:
    name: str
    members: tuple[Member, ...]

    @cached_property
    def stamped(self) -> int:
        """How many of its members must be read to find all its stamps."""
        return max((n for n, each in enumerate(self.members, 1) if each.has_stamps), default=0)

    @cached_property
    def has_plain_header(self) -> bool:
        """Whether its only stamp is that of a ROS 2 header, with which it starts."""
        if self.stamped != 1 or self.name == TRANSFORM:
            return False
        _, first, length, _ = self.members[0]
        inner = tuple(each[:3] for each in getattr(first, "members", ()))
        return length is None and inner == (("stamp", TIME, None), ("frame_id", TEXT, None))

    @cached_property
    def size(self) -> int:
        """How many fields it has, counting an array's element once."""
        return sum(1 + getattr(each.type, "size", 0) for each in self.members)


def _plain(name: str) -> str:
    return re.sub(r"/(msg|srv|action)/", "/", name)


def definition_of(name: str, text: str) -> Definition:
    """Return a schema's type. Raise ValueError, with the cause, if it cannot be told."""
    first, *rest = _DIVIDER.split(text)
    root = _plain(name)
    texts = {root: first} if first.strip() or not rest else {}
    texts |= dict(zip(map(_plain, rest[::2]), rest[1::2], strict=True))
    if len(halves := re.split(r"(?m)^---\s*$", first)) == 2 and root.endswith("_Event"):
        service = root.removesuffix("_Event")
        texts |= {f"{service}_Request": halves[0], f"{service}_Response": halves[1]}
        texts |= {root: _EVENT.format(service), SERVICE_INFO: _INFO}
    known: dict[str, Definition] = {}

    def resolved(kind: str, package: str, depth: int) -> str | Definition:
        if kind in NUMBERS or kind in (TEXT, WIDE_TEXT):
            return kind
        if kind in _TIMES:
            return TIME
        names = (kind, f"{package}/{kind}", f"std_msgs/{kind}")
        if not (own := next((each for each in names if each in texts), None)):
            raise ValueError(f"its schema does not define {kind}")
        if depth > _DEEPEST:
            raise ValueError(f"its types nest over {_DEEPEST} deep")
        if own not in known:
            lines = (line.partition("#")[0].strip() for line in texts[own].splitlines())
            members = (member(line, own, depth) for line in lines if line)
            known[own] = Definition(own, tuple(filter(None, members)))
        return known[own]

    def member(line: str, owner: str, depth: int) -> Member | None:
        if not (found := _MEMBER.match(line)):
            raise ValueError(f"its schema has the line {line[:60]!r}")
        kind, is_bounded, count, field, is_constant = found.groups()
        if is_constant:
            return None
        own = resolved(_plain(kind), owner.partition("/")[0], depth + 1)
        length = None if count is None else int(count) if count and not is_bounded else ANY
        is_header = owner in (root, "std_msgs/Header", SERVICE_INFO)
        return Member(
            field, own, length, is_header and (field, own, length) == ("stamp", TIME, None)
        )

    whole = resolved(root, "", 0)
    if not isinstance(whole, Definition):
        return Definition(root, (Member("data", whole, None, False),))
    if whole.size > _MOST_FIELDS:
        raise ValueError(f"its type has over {_MOST_FIELDS:,} fields")
    return whole
