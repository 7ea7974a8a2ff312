"""What the report of `sync` shows: the clock, its messages, and the events that it placed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unwarp.checks.diagnose import Report
from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.laps import Unwrapper
from unwarp.clock.limits import Limits
from unwarp.clock.map import ClockMap
from unwarp.clock.segment import Placed, place
from unwarp.clock.summary import figures
from unwarp.clock.widths import Widths
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Findings
from unwarp.model import PLACED, Batch, Ints, Request, Retiming, Stream, Trace, first_ns, later
from unwarp.output import AnyPath
from unwarp.report.html.clocks import Clock, width_figure
from unwarp.report.html.commands import Invocation, Word, flagged, flagged_paths
from unwarp.report.html.links import Link
from unwarp.report.html.origins import Stamping
from unwarp.report.html.page import Page
from unwarp.report.text import tally
from unwarp.rules.ordering import Latency, Ordering
from unwarp.rules.spool import Spool
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND, format_seconds
from unwarp.values import frozen

if TYPE_CHECKING:
    from unwarp.tables.evidence import EventRows


@frozen
class Applied:
    """The rows of a table to which the map was applied, and the times that they were given."""

    path: str
    start: str | None
    rows: "EventRows"
    times: Spool  # for each row, its offset and its `Placed`
    findings: Sequence[Finding]
    widths: Widths | None

    @property
    def words(self) -> list[Word]:
        return [*flagged_paths("--apply", [self.path]), *flagged("--start", [self.start])]


@frozen
class _Given(Retiming):
    """Gives a table's rows the times that were printed for them."""

    times: Spool
    gives_bounds = True

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        offsets = np.array(self.times.view()[:, 0])
        for batch in stream.batches(request):  # a row of signals may have several edges, or none
            rows = offsets.searchsorted(batch.events["offset"].astype(np.int64), "right") - 1
            columns = self.times.take(rows).T[1:]
            for name, column in zip(Placed._fields, columns, strict=True):
                batch.events[name] = column
            batch.events["flags"] |= PLACED
            yield batch


class _Unmapped:
    """Times one sequence of readings with no map: nanoseconds as they are, and any other counter
    at its nominal rate, from the time of its first reading."""

    def __init__(self, clock_map: ClockMap, first_ns: int) -> None:
        self._map, self._unwrap = clock_map, Unwrapper(clock_map.limits.bits)
        self._first_ns, self._first = first_ns, np.zeros(0, np.int64)

    def __call__(self, ticks: Ints) -> Ints:
        if (self._map.hz == SECOND and self._map.limits.bits == 64) or not len(ticks):
            return ticks
        counts = self._unwrap(ticks)
        self._first = self._first if len(self._first) else counts[:1].copy()
        elapsed_ns = (counts - self._first) * float(SECOND / self._map.hz)
        return later(elapsed_ns.clip(-(2**61), 2**61).astype(np.int64), self._first_ns)


@frozen
class _AsStamped(Retiming):
    clock_map: ClockMap
    first_ns: int

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        unmapped = _Unmapped(self.clock_map, self.first_ns)
        for batch in stream.batches(request):
            batch.events["time_ns"] = unmapped(batch.events["ticks"].astype(np.int64))
            yield batch


def _with_events(page: Page, clock_map: ClockMap, applied: Applied) -> Page:
    from unwarp.tables.device import DeviceStream

    table = applied.rows.table
    name = Path(table.source.label).name
    try:
        rows = DeviceStream(applied.rows, name, hz=clock_map.hz)
    except UnwarpError as error:  # `sync` itself needs only their counter
        note = f"The events are not shown: {error.place}: {error.cause}."
        return replace(page, clocks=[replace(page.clocks[0], notes=[note])])
    rows.files = [Path(table.source.label)]  # as findings name it, be it standard input
    stream = rows.retimed(_Given(applied.times))
    twin = rows.retimed(_AsStamped(clock_map, first_ns([stream]) or 0))
    return replace(
        page,
        traces=[Trace(name, rows.files[0], "table", [stream])],
        clocks=[replace(page.clocks[0], streams=[stream])],
        stamping=Stamping({stream: twin}),
    )


def _ordering(rule: str, host_ns: Ints, own: Placed, sign: int) -> Ordering:
    """`sign` is 1 for messages that the counter stamped on arrival, and else -1."""
    latencies_ns = sign * (own.time_ns - host_ns)
    least_ns, most_ns = (
        np.where((side == OPEN_EARLY) | (side == OPEN_LATE), if_open, sign * (side - host_ns))
        for side, if_open in zip(own[1:][::sign], (OPEN_EARLY, OPEN_LATE), strict=True)
    )
    certain, wrong, backwards = (
        int(m.sum()) for m in (least_ns > 0, most_ns < 0, latencies_ns < 0)
    )
    counts = certain, wrong, len(host_ns) - certain - wrong, 0, backwards, 0, 0
    return Ordering(rule, *counts, host_ns, latencies_ns, least_ns, most_ns)


def _messages(clock_map: ClockMap, evidence: Evidence) -> list[Link]:
    rows = evidence[np.argsort(evidence.host_ns, kind="stable")]
    after = clock_map.apply(rows.ticks, near_ns=rows.host_ns)
    before = Placed(*[_Unmapped(clock_map, int(after.time_ns[0]))(rows.ticks)] * 3)
    links = []
    for kind, sign in ((Kind.TO_DEVICE, 1), (Kind.TO_HOST, -1)):
        if (own := rows.kind == kind).any():
            rule, host_ns = f"send < receive, {kind.name.lower()}", rows.host_ns[own]
            stages = {
                name: _ordering(rule, host_ns, Placed(*(each[own] for each in placed)), sign)
                for name, placed in (("before", before), ("after", after))
            }
            links.append(Link(stages, is_evidence=True))
    return links


def _offset(clock_map: ClockMap) -> Latency:
    """Return the reference less the counter at its nominal rate, where the evidence begins."""
    epoch = clock_map.epochs[0]
    reading = (epoch.origin + epoch.first) % 2**clock_map.limits.bits
    reading -= 2**64 * (reading > OPEN_LATE and clock_map.hz == SECOND)  # a time before its origin
    own_ns = round(reading * SECOND / clock_map.hz)
    placed = place(epoch.segments, clock_map.hz, np.array([epoch.first]))
    times = vars(Latency.of(True, *(column[0] for column in placed))).values()
    return Latency(*(None if ns is None else ns - own_ns for ns in times))


def _verdict(report: Report) -> str:
    if report.ok:
        return f"The evidence fits one clock within the stated limits{tally(report)}."
    return f"Do not rely on this map before reading the findings{tally(report)}."


def sync_page(
    paths: Sequence[Path],
    hz: Fraction | float | str | None,
    limits: Limits | None,
    clock_map: ClockMap,
    messages: Evidence | None,
    output: AnyPath | None,
    html: AnyPath | None,
    applied: Applied | None = None,
) -> Page:
    """There are no `paths` if some evidence came from Python, where nobody can type it."""
    words = [
        *["--hz", f"{float(clock_map.hz):.15g}"] * (hz is not None),
        *(applied.words if applied else ()),
    ]
    asked = Invocation(
        "sync", paths, words if paths else None, limits or Limits(), output=output, html=html
    )
    facts = figures(clock_map)
    findings = Findings([*clock_map.findings, *(applied.findings if applied else ())])
    report = Report(0, facts["first_ns"], facts["last_ns"], findings.worst_first())
    offset, least, most = (
        "open" if ns is None else f"{format_seconds(ns)} s"
        for ns in vars(_offset(clock_map)).values()
    )
    meaning = "the reference less the counter, where the evidence begins"
    clock = Clock(
        ", ".join(path.name for path in paths) or "the counter",
        "the reference",
        [clock_map],
        widths=applied.widths if applied else None,
        facts=[("offset", f"{offset} [{least} .. {most}]: {meaning}")],
    )
    links = _messages(clock_map, messages) if messages else []
    top = [(offset, "offset, at the start"), *width_figure([clock])]
    page = Page(asked, _verdict(report), report, (), [clock], links, top)
    return _with_events(page, clock_map, applied) if applied and len(applied.times) else page
