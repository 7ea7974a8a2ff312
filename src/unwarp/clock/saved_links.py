"""Every fitted link of a merge, in one file beside the output. `docs/hosts.md` has the format."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unwarp.clock import stored
from unwarp.clock.map import ClockMap
from unwarp.errors import UnwarpError
from unwarp.model import Ints
from unwarp.output import SIDE_FOLDER

FORMAT, VERSION = "unwarp-links", 1
_NAME = "links.jsonl"


class SavedLink(NamedTuple):
    """`parent` read `clock_map.apply(reading + before_ns) + after_ns` when `child` read that."""

    child: str
    parent: str
    clock_map: ClockMap  # without its sample of the evidence
    before_ns: int
    after_ns: int


def save(folder: Path, links: Sequence[SavedLink]) -> None:
    """Write links into a merged folder, if there are any."""
    if not links:
        return
    (folder / SIDE_FOLDER).mkdir(exist_ok=True)
    with (folder / SIDE_FOLDER / _NAME).open("w", encoding="utf-8") as file:
        print(json.dumps({"format": FORMAT, "version": VERSION}), file=file)
        for link in links:
            line = link._asdict()
            line["map"] = stored.to_json(replace(line.pop("clock_map"), evidence=()), _packed)
            print(json.dumps(line), file=file)


def load(folder: Path, clocks: Collection[str] | None = None) -> list[SavedLink]:
    """Return a merged folder's links, or only those between some clocks. It may have none."""
    path, links = folder / SIDE_FOLDER / _NAME, list[SavedLink]()
    if not path.is_file():
        return links
    try:
        with path.open("rb") as file:
            head = json.loads(file.readline())
            if (head["format"], head["version"]) != (FORMAT, VERSION):
                cause = f"is not a file of links of version {VERSION}"
                raise UnwarpError(path, cause, "Upgrade unwarp, or merge the inputs again.")
            for link in map(json.loads, file):
                if clocks is None or (link["child"] in clocks and link["parent"] in clocks):
                    clock_map = stored.from_json(link["map"], str(path), _unpacked)
                    added = int(link["before_ns"]), int(link["after_ns"])
                    links.append(SavedLink(link["child"], link["parent"], clock_map, *added))
    except (OSError, ValueError, LookupError, TypeError, zlib.error) as error:
        raise UnwarpError(path, f"is damaged: {error}", "Merge the inputs again.") from None
    return links


def _packed(knots: Ints) -> dict[str, Any]:
    """Times differ little from ticks and from one knot to the next, so their high bytes repeat."""
    steps = np.diff(np.diff(knots, axis=0, prepend=0), axis=1, prepend=0).T
    planes = np.ascontiguousarray((steps << 1) ^ (steps >> 63), "<i8").view(np.uint8)
    return {"knots": b64encode(zlib.compress(planes.reshape(-1, 8).T.tobytes(), 1)).decode()}


def _unpacked(segment: dict[str, Any]) -> Ints:
    planes = np.frombuffer(zlib.decompress(b64decode(segment["knots"])), np.uint8)
    folded = planes.reshape(8, -1).T.copy().view("<u8").reshape(4, -1).T
    steps = (folded >> 1).astype(np.int64) ^ -(folded & 1).astype(np.int64)
    return np.ascontiguousarray(steps.cumsum(axis=1).cumsum(axis=0))
