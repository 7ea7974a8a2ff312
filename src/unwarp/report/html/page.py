"""Fill the template. Jinja escapes all text, and the script gets its data as escaped JSON."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from plotly.offline import get_plotlyjs

from unwarp.checks.diagnose import Report
from unwarp.finding import Finding, Place, Verdict
from unwarp.model import Trace
from unwarp.report.html.clocks import Clock, clock_chart
from unwarp.report.html.lanes import Lane, Lanes, read_lanes
from unwarp.report.html.latencies import latency_chart
from unwarp.report.html.remedies import Invocation, remedies
from unwarp.report.html.timeline import Timeline
from unwarp.report.text import counted, finding_facts
from unwarp.rules.ordering import Ordering
from unwarp.time import format_duration, format_seconds

_MOST_FINDINGS, _MOST_CLOCKS, _MOST_NAMES = 100, 256, 1000
_POINTS_IN_ALL, _MOST_POINTS = 16_000, 1000
_FOLDER = Path(__file__).parent


class RuleStages(NamedTuple):
    """One `<` of a rule, by the name of each stage: as stamped, or before and after."""

    stages: dict[str, Ordering]
    is_evidence: bool = False


@dataclass(frozen=True)
class Page:
    """What a report shows."""

    asked: Invocation
    verdict: str
    report: Report
    traces: Sequence[Trace] = ()  # whose streams get lanes
    clocks: Sequence[Clock] = ()
    rules: Sequence[RuleStages] = ()
    figures: Sequence[tuple[str, str]] = ()  # further ones for the top, each with its label
    #: Says where a place is in `traces`, if the findings are about other files.
    moved: Callable[[Finding, Place], Place] = lambda _, place: place


def _lane_label(lane: Lane) -> dict[str, str]:
    note = counted(lane.events, "event")
    if lane.events and not len(lane.density.bins):
        note += ", no clock"
    elif lane.packet_count:
        note += f", {counted(lane.packet_count, 'packet')}"
    return {"label": lane.label, "note": note}


def _pins(
    findings: Sequence[Finding], places: Sequence[Sequence[Place]], lanes: Lanes, timeline: Timeline
) -> dict[str, dict[str, Any]]:
    """Return where each place is drawn, by the numbers of its finding and of itself."""
    pins = {}
    for number, finding in enumerate(findings):
        for row, place in enumerate(places[number]):
            lane, time_ns = lanes.locate(place)
            if time_ns is not None:
                view, elapsed_ns = timeline.position(time_ns) if timeline.spans else (None, None)
                where = {"lane": lane, "view": view, "time": elapsed_ns, "timeNs": str(time_ns)}
                what = {"finding": number, "code": finding.code, "verdict": finding.verdict}
                pins[f"{number}-{row}"] = where | what | {"detail": place.detail}
    return pins


def _figures(page: Page, lanes: Lanes) -> list[tuple[str, str]]:
    """Return the few figures that stand under the verdict."""
    report, figures = page.report, []
    if page.traces:
        figures += [(f"{report.events:,}", f"events in {counted(lanes.streams, 'stream')}")]
    if report.first_ns is not None and report.last_ns is not None:
        span_ns = report.last_ns - report.first_ns
        figures += [(format_duration(span_ns), f"from {format_seconds(report.first_ns)}")]
    for count, noun in ((report.discarded_events, "events"), (report.discarded_packets, "packets")):
        figures += [(f"{count:,}", f"{noun} lost by the tracer")] if count else []
    if page.rules:
        stages = list(zip(*(rule.stages.values() for rule in page.rules), strict=True))
        counts = " → ".join(f"{sum(each.backwards for each in stage):,}" for stage in stages)
        figures += [(counts, "pairs backwards" + ", before and after" * (len(stages) > 1))]
    return [*figures, *page.figures]


def _tone(report: Report) -> str:
    if report.findings and report.findings[0].verdict is not Verdict.BENIGN:
        return report.findings[0].verdict
    return "good" if report.first_ns is not None else "benign"


def write_page(page: Page, path: Path, executor: Executor | None = None) -> None:
    """Read the page's streams, and write it."""
    findings = page.report.findings[:_MOST_FINDINGS]
    places = [[page.moved(each, place) for place in each.places] for each in findings]
    lanes = read_lanes(page.traces, (place for each in places for place in each), executor)
    timeline, clocks = Timeline(lanes.lanes, page.report.first_ns), page.clocks[:_MOST_CLOCKS]
    points = min(_POINTS_IN_ALL // (len(clocks) or 1), _MOST_POINTS)
    charts = [clock_chart(clock, points) for clock in clocks]
    data = {
        "lanes": list(map(_lane_label, lanes.lanes)),
        "views": timeline.views(),
        "pins": _pins(findings, places, lanes, timeline),
        "clocks": [chart for _, chart in charts],
        "rules": [list(map(latency_chart, rule.stages.values())) for rule in page.rules],
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"counted": counted, "seconds": format_seconds, "facts": finding_facts}
    environment.filters |= {"duration": format_duration, "commas": "{:,}".format}
    pieces = environment.get_template("template.html").generate(
        page=page,
        tone=_tone(page.report),
        figures=_figures(page, lanes),
        findings=[(finding, remedies(finding, page.asked)) for finding in findings],
        clocks=[(clock, facts) for clock, (facts, _) in zip(clocks, charts, strict=True)],
        names=lanes.names.most_common(_MOST_NAMES),
        name_count=len(lanes.names),
        data=data,
        plotly=get_plotlyjs(),
        version=version("unwarp"),
    )
    with path.open("x", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(pieces)
