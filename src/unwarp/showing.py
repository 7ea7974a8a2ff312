"""Results that a notebook shows as their HTML report, which is made only if it asks."""

from collections.abc import Callable
from typing import Any, Self


class Shown:
    """The report is no part of a result's value: it is not compared, copied or pickled."""

    __slots__ = ("_draw",)

    def _shown_by(self, draw: Callable[[], str | None]) -> Self:
        object.__setattr__(self, "_draw", draw)
        return self

    def _repr_html_(self) -> str | None:
        draw: Callable[[], str | None] | None = getattr(self, "_draw", None)
        return draw() if draw else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)
