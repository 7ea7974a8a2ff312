"""A map as JSON. `docs/sync.md` describes the format."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from unwarp.clock import diagnoses
from unwarp.clock.evidence import as_int64
from unwarp.clock.limits import Limits
from unwarp.clock.map import ClockMap, Cut
from unwarp.clock.overview import EvidenceRow
from unwarp.clock.segment import EARLIEST, LATEST, TICKS, TIME, Epoch, Segment
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Place, Verdict
from unwarp.model import Ints
from unwarp.time import OPEN_EARLY, OPEN_LATE

FORMAT, VERSION = "unwarp-clock-map", 1
_COLUMNS = {"ticks": TICKS, "earliest_ns": EARLIEST, "time_ns": TIME, "latest_ns": LATEST}
_OPEN = {"begin": OPEN_EARLY, "handover": OPEN_EARLY, "end": OPEN_LATE}
_OPEN |= {"earliest_ns": OPEN_EARLY, "latest_ns": OPEN_LATE}


_Reader = Callable[[dict[str, Any]], Ints]


def _columns(knots: Ints) -> dict[str, Any]:
    columns = {}
    for name, column in _COLUMNS.items():
        values = knots[:, column]
        columns[name] = values.tolist()
        if name in _OPEN:
            for index in np.flatnonzero(values == _OPEN[name]).tolist():
                columns[name][index] = None
    return columns


def _knots(stored: dict[str, Any]) -> Ints:
    knots = np.empty((len(stored["ticks"]), 4), np.int64)
    for name, column in _COLUMNS.items():
        values = np.array([_OPEN.get(name) if value is None else value for value in stored[name]])
        whole = values.dtype == np.int64 and values.shape == (len(knots),)
        _require(whole, f'"{name}" does not hold an integer for each knot')
        knots[:, column] = values
    return knots


def to_json(
    clock_map: ClockMap, spell: Callable[[Ints], dict[str, Any]] = _columns
) -> dict[str, Any]:
    """Return the whole map as values that `json.dumps` takes. `spell` gives a segment's knots."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "hz": [clock_map.hz.numerator, clock_map.hz.denominator],
        "limits": asdict(clock_map.limits),
        "found": list(clock_map.found),
        "rows": dict(clock_map.rows),
        "rejected_rows": clock_map.rejected_rows,
        "cuts": [cut._asdict() for cut in clock_map.cuts],
        "findings": [_finding_to_json(finding) for finding in clock_map.findings],
        "evidence": [list(row) for row in clock_map.evidence],
        "epochs": [
            {
                "origin": epoch.origin % 2**64,
                **_edges(epoch, "begin", "end"),
                "segments": [
                    {"limits": asdict(segment.limits), "first": segment.first, "last": segment.last}
                    | _edges(segment, "begin", "handover", "end")
                    | spell(segment.knots)
                    for segment in epoch.segments
                ],
            }
            for epoch in clock_map.epochs
        ],
    }


def from_json(document: Any, source: str = "map", read: _Reader = _knots) -> ClockMap:
    """Return the map that `to_json` described. Errors give `source` as their place."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise UnwarpError(source, "is not a clock map", "`unwarp sync -o MAP.json` writes one.")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise UnwarpError(
            source,
            f"is a clock map of version {version}, and this unwarp reads up to {VERSION}",
            "Upgrade unwarp.",
        )
    try:
        return _parse(document, read)
    except (ArithmeticError, LookupError, TypeError, ValueError, UnwarpError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise UnwarpError(
            source, f"the clock map is damaged: {cause}", "Make it again from the evidence."
        ) from None


def dumps(clock_map: ClockMap) -> str:
    """Return the text of a map's file."""
    return json.dumps(to_json(clock_map), separators=(",", ":")) + "\n"


def is_map(path: Path) -> bool:
    """Whether a file looks like a map, however it was indented or its keys were sorted."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(4096)
    keys = rb'"(format"\s*:\s*"unwarp-clock-map|cuts"\s*:\s*\[)'
    return re.match(rb"\W*\{\s*" + keys, head.replace(b"\0", b"")) is not None


def load(path: Path) -> ClockMap:
    """Read a map's file."""
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise UnwarpError(path, f"cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UnwarpError(
            path, f"is not a whole JSON document: {error}", "Make it again from the evidence."
        ) from None
    return from_json(document, str(path))


def _edges(holder: Epoch | Segment, *names: str) -> dict[str, int | None]:
    values = {name: getattr(holder, name) for name in names}
    return {name: None if value == _OPEN[name] else value for name, value in values.items()}


def _finding_to_json(finding: Finding) -> dict[str, Any]:
    """What is not compared comes from the diagnosis, and is looked up again on loading."""
    kept = [each.name for each in fields(Finding) if each.compare]
    return {key: value for key, value in asdict(finding).items() if key in kept}


def _require(holds: Any, wanted: str) -> None:
    if not holds:
        raise ValueError(wanted)


def _integer(holder: dict[str, Any], name: str) -> int:
    value = _OPEN.get(name) if holder[name] is None else holder[name]
    _require(type(value) is int and OPEN_EARLY <= value <= OPEN_LATE, f'"{name}" is no integer')
    return int(value or 0)


def _parse(document: dict[str, Any], read: _Reader) -> ClockMap:
    _require(document["version"] == VERSION, "its version is not a known one")
    numerator, denominator = document["hz"]
    hz = Fraction(numerator, denominator)
    _require(1e-4 <= float(hz) <= 1e15, '"hz" is out of range')
    epochs = tuple(_parse_epoch(epoch, read) for epoch in document["epochs"])
    _require(epochs, "it has no epoch")
    _require((epochs[0].begin, epochs[-1].end) == (OPEN_EARLY, OPEN_LATE), "an epoch is missing")
    return ClockMap(
        hz=hz,
        limits=_parse_limits(document["limits"]),
        epochs=epochs,
        cuts=tuple(
            Cut(str(cut["kind"]), *(_integer(cut, name) for name in Cut._fields[1:]))
            for cut in document["cuts"]
        ),
        findings=tuple(map(_parse_finding, document["findings"])),
        rows={str(kind): int(count) for kind, count in dict(document["rows"]).items()},
        rejected_rows=_integer(document, "rejected_rows"),
        evidence=tuple(EvidenceRow(*row) for row in document["evidence"]),
        found=tuple(name for name in ("hz", "bits") if name in document.get("found", ())),
    )


def _parse_limits(stored: dict[str, Any]) -> Limits:
    _integer(stored, "bits")
    stored = {"no_daemon": False} | stored  # the first maps of version 1 lack it
    return Limits(**{name: stored[name] for name in asdict(Limits())})


def _parse_finding(stored: dict[str, Any]) -> Finding:
    places = tuple(Place(**place) for place in stored["places"])
    finding = replace(Finding(**stored), verdict=Verdict(stored["verdict"]), places=places)
    for each in diagnoses.OF_MAPS:
        if (each.code, each.verdict) == (finding.code, finding.verdict):
            return replace(finding, id=each.id, remedies=each.remedies)
    return replace(finding, id=finding.code)


def _parse_epoch(stored: dict[str, Any], read: _Reader) -> Epoch:
    segments = tuple(_parse_segment(segment, read(segment)) for segment in stored["segments"])
    _require(segments, "an epoch has no segment")
    _require(all(a.last <= b.first for a, b in pairwise(segments)), "segments are out of order")
    _require(type(stored["origin"]) is int, '"origin" is no integer')
    origin = as_int64(stored["origin"])
    return Epoch(origin, segments, _integer(stored, "begin"), _integer(stored, "end"))


def _parse_segment(stored: dict[str, Any], knots: Ints) -> Segment:
    ticks = knots[:, TICKS]
    _require(len(ticks) > 1 and (ticks[1:] > ticks[:-1]).all(), '"ticks" must increase')
    _require((knots[:, EARLIEST] <= knots[:, LATEST]).all(), "bounds are reversed")
    edges = {name: _integer(stored, name) for name in ("first", "last", "begin", "end", "handover")}
    _require(edges["first"] <= edges["last"], "a segment ends before it begins")
    return Segment(knots, _parse_limits(stored["limits"]), **edges)
