"""Write traces in formats that other tools read."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from unwarp.api.arguments import Strings, strings
from unwarp.api.cluster import Paths, workers_may_die
from unwarp.api.open import Instant, choose, reading_of
from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.formats.base import universal
from unwarp.formats.earlier import stranger_in
from unwarp.formats.find import open_traces
from unwarp.output import AnyPath, staged
from unwarp.threads import offering


@dataclass(frozen=True)
class Exported:
    """What `export` wrote."""

    path: Path
    events: int
    #: The first of each kind of fault that was met in each file. `check` gives the full account.
    findings: tuple[Finding, ...]
    #: What had to change for the format, in sentences.
    remarks: tuple[str, ...]


def export(
    *paths: AnyPath,
    output: AnyPath,
    to: Literal["parquet", "perfetto", "ctf"],
    rules: Strings = (),
    events: Strings = (),
    begin: Instant | None = None,
    end: Instant | None = None,
    executor: Executor | None = None,
    force: bool = False,
) -> Exported:
    """Write the events of traces as Parquet tables, a Perfetto trace or CTF 1.8.

    `rules` become flows and slices in Perfetto. `events`, `begin` and `end` choose events as
    `Timeline.select` does. The work is spread over `executor`, whose workers must see the same
    files, or else over this machine's cores.
    """
    if to not in ("parquet", "perfetto", "ctf"):
        raise UnwarpError(None, f"cannot export to {to!r}", "Choose parquet, perfetto or ctf.")
    chains, given = strings(rules), Paths(paths, executor)
    if chains and to != "perfetto":
        raise UnwarpError(None, f"{to} has no place for rules", "Export to perfetto, or drop them.")
    with workers_may_die(), offering(executor):
        traces = open_traces(given.opened)
    selection = choose(traces, begin, end, strings(events))
    findings: list[Finding] = []
    remarks: list[str] = []
    reading = reading_of(traces, selection, findings.append)
    map_pieces = partial(reading.map, executor=executor, label="exporting")
    stranger = None if to == "perfetto" else stranger_in
    with workers_may_die(), staged(Path(output), force, map(Path, paths), stranger) as path:
        if to == "parquet":
            from unwarp.writers.parquet import write_parquet

            count = write_parquet(path, reading.streams, map_pieces)
        elif to == "perfetto":
            from unwarp.rules import match
            from unwarp.writers.perfetto.file import write_perfetto

            matched = match(traces, chains) if chains else []
            count, remarks = write_perfetto(path, traces, selection, map_pieces, matched)
        else:
            count, remarks = universal().export(path, traces, reading, executor)
    findings.sort(key=lambda finding: (finding.places[0].file, finding.id))
    return Exported(Path(output), count, tuple(given.as_given(findings)), tuple(remarks))
