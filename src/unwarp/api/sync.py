"""`unwarp.sync`: map one clock onto another, with bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unwarp import formats
from unwarp.clock import stored
from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.fit import fit
from unwarp.clock.limits import Limits
from unwarp.clock.map import ClockMap
from unwarp.clock.settings import found_rate
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Findings
from unwarp.output import AnyPath, check_target, staged
from unwarp.report.html.target import Target, reported
from unwarp.tables.evidence import evidence_from, read_evidence
from unwarp.time import SECOND, parse_frequency

if TYPE_CHECKING:
    from unwarp.report.html.page import Page

Source = AnyPath | Evidence | Mapping[str, Any]


def sync(
    evidence: Source | Sequence[Source],
    hz: Fraction | float | str | None = None,
    limits: Limits | None = None,
    *,
    output: AnyPath | None = None,
    html: AnyPath | None = None,
    force: bool = False,
    **stated: Any,
) -> ClockMap:
    """Return the map from a counter of nominal rate `hz` onto the reference clock.

    Without `hz` or `bits`, those are found from the evidence. `evidence` is a file, named
    columns, an `Evidence`, or a list of those. It may instead be a map that was saved to `output`
    earlier. `html` names a report to write. Other keywords set single limits:

        clock_map = unwarp.sync("samples.csv", hz=125e6, bits=32, output="map.json")
        time_ns, earliest_ns, latest_ns = unwarp.sync("map.json").apply(ticks)
    """
    sources = list(evidence) if isinstance(evidence, list | tuple) else [evidence]
    report = None if html is None else Target.checked(html, force, _paths(sources), output)
    limits = replace(limits or Limits(), **stated) if stated else limits
    clock_map, messages = mapped(sources, hz, limits, output, force)
    named = _paths(sources) if len(_paths(sources)) == len(sources) else []

    def page() -> "Page":
        from unwarp.report.html.sync_page import sync_page

        return sync_page(named, hz, limits, clock_map, messages, output, html)

    return reported(clock_map, page, report)


def _paths(sources: Sequence[Any]) -> list[Path]:
    return [Path(source) for source in sources if isinstance(source, str | PathLike)]


def mapped(
    sources: Sequence[Any],
    hz: Fraction | float | str | None,
    limits: Limits | None,
    output: AnyPath | None,
    force: bool,
) -> tuple[ClockMap, Evidence | None]:
    """Return the map, and the messages among its evidence unless it was a saved one."""
    paths, messages = _paths(sources), None
    if output is not None:
        check_target(Path(output), force, paths)
    if saved := next(filter(stored.is_map, paths), None):
        if len(sources) > 1 or hz is not None or limits is not None:
            raise UnwarpError(
                saved,
                "is a finished map, which keeps the rate and the limits that it was made with",
                "Give it alone, or make a new one from the evidence.",
            )
        clock_map = stored.load(saved)
    else:
        clock_map, rows = _fitted(sources, hz, limits or Limits())
        messages = rows[(rows.kind == Kind.TO_DEVICE) | (rows.kind == Kind.TO_HOST)]
    if output is not None:
        with staged(Path(output), force, paths) as target:
            target.write_text(stored.dumps(clock_map))
    return clock_map, messages


def _fitted(
    sources: Sequence[Any], hz: Fraction | float | str | None, limits: Limits
) -> tuple[ClockMap, Evidence]:
    if not sources:
        raise UnwarpError(None, "no evidence was given")
    read = [_evidence_of(source) for source in sources]
    parts = [part.over_ticks() for part, _ in read]
    rows, rate = Evidence.combined(parts), parse_frequency(hz) if isinstance(hz, str) else hz
    if rate is None:
        rate, limits = (SECOND, limits) if rows.in_ns else found_rate(rows, limits)
    fitted = fit(rows, limits, rate)
    found = Findings(finding for _, own in read for finding in own).worst_first()
    return replace(fitted, findings=(*fitted.findings, *found)), rows


def _evidence_of(source: Any) -> tuple[Evidence, Sequence[Finding]]:
    if isinstance(source, str | PathLike):
        return read_evidence(source, formats.stated())
    if isinstance(source, Evidence):
        return source, ()
    return evidence_from(source.to_pydict() if hasattr(source, "to_pydict") else source), ()
