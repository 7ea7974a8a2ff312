"""Look a tracer's known defects up in `quirks.toml`."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

Environment = Mapping[str, int | str]


@cache
def _catalogue() -> list[dict[str, Any]]:
    import tomllib

    return list(tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))["quirk"])


def _version(environment: Environment) -> tuple[int, ...] | None:
    patch = environment.get("tracer_patch", environment.get("tracer_patchlevel", 0))
    parts = (environment.get("tracer_major"), environment.get("tracer_minor", 0), patch)
    numbers = tuple(part for part in parts if isinstance(part, int))
    return numbers if len(numbers) == len(parts) else None


def known_cause(defect: str, environment: Environment) -> str | None:
    """Return why this tracer has a defect, with the source, if it is known to have it."""
    version = _version(environment)
    for quirk in _catalogue():
        tracer_fits = "tracers" not in quirk or environment.get("tracer_name") in quirk["tracers"]
        spans = [[tuple(map(int, v.split("."))) for v in s] for s in quirk.get("versions", ())]
        version_fits = not spans or any(version and low <= version < high for low, high in spans)
        if quirk["defect"] == defect and tracer_fits and version_fits:
            return f"{quirk['cause']} Source: {quirk['source']}."
    return None
