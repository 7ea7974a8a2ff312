"""Frozen dataclasses that are quick to define.

`dataclass(frozen=True)` compiles six methods for each class, which took a sixth of the time of a
small `check`. Here only `__init__` is compiled, and it is mypy that refuses an assignment. Public
classes are frozen in the usual way, since their users may not run mypy.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

Kind = TypeVar("Kind", bound=type)


def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _define(kind: Any, eq: bool, kw_only: bool) -> Any:
    kind.__doc__ = kind.__doc__ or kind.__name__  # else `dataclass` works out a signature
    kind = dataclass(kind, repr=False, eq=False, kw_only=kw_only)
    if "__repr__" not in vars(kind):
        kind.__repr__ = _repr
    if eq:
        key = attrgetter("__class__", *(each.name for each in fields(kind) if each.compare))
        kind.__eq__ = lambda a, b: key(a) == key(b) if type(a) is type(b) else NotImplemented
        kind.__hash__ = lambda a: hash(key(a))
    return kind


@overload
def frozen(kind: Kind, /) -> Kind: ...
@overload
def frozen(*, eq: bool = True, kw_only: bool = False) -> Callable[[Kind], Kind]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: Any = None, /, *, eq: bool = True, kw_only: bool = False) -> Any:
    """Make a class a dataclass whose instances are not to be changed."""
    return _define(kind, eq, kw_only) if kind else lambda kind: _define(kind, eq, kw_only)
