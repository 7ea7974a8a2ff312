"""Fill the template. Jinja escapes all text, and the script gets its data as escaped JSON."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import field
from importlib.metadata import version
from pathlib import Path

import jinja2

from unwarp.checks.diagnose import Report
from unwarp.finding import Finding, Verdict
from unwarp.model import Trace
from unwarp.report.html.bundle import bundled
from unwarp.report.html.clocks import Card, Clock, clock_card, cut_label
from unwarp.report.html.commands import Invocation
from unwarp.report.html.latencies import distribution, latency_chart
from unwarp.report.html.links import Link
from unwarp.report.html.network import Edge, network_of
from unwarp.report.html.origins import Stamping
from unwarp.report.html.remedies import remedies
from unwarp.report.html.stretches import Stretch
from unwarp.report.html.timeline import Mover, Timeline
from unwarp.report.text import counted, finding_facts
from unwarp.time import format_duration, format_seconds
from unwarp.values import frozen

_MOST_FINDINGS, _MOST_CLOCKS, _MOST_NAMES = 100, 256, 1000
_POINTS_IN_ALL, _MOST_POINTS = 16_000, 1000
_MOST_BYTES = 14_000_000  # the events' fields get what the rest leaves of this
_FIELDS = '<script type="text/plain" id="fields">'


@frozen
class Page:
    """What a report shows."""

    asked: Invocation
    verdict: str
    report: Report
    traces: Sequence[Trace] = ()  # whose streams get lanes
    clocks: Sequence[Clock] = ()
    links: Sequence[Link] = ()
    figures: Sequence[tuple[str, str]] = ()  # further ones for the top, each with its label
    moved: Mover = lambda _, place: place
    stamping: Stamping = field(default_factory=Stamping)
    edges: Sequence[Edge] = ()
    chosen: Stretch | None = None  # the events to embed, if not those around the findings
    mended: Sequence[Finding] = ()  # those of the input that a repair has removed
    tone: str | None = None  # a verdict's name or "good", if the findings do not give it
    onward: Invocation | None = None  # from which the findings lead on, if not from `asked`

    @property
    def rules(self) -> list[str]:
        return [link.last.rule for link in self.links if link.pairs and not link.is_whole]


def _figures(page: Page, timeline: Timeline, cards: Sequence[Card]) -> list[tuple[str, str]]:
    """Return the few figures that stand under the verdict."""
    report, figures, lanes, spans = page.report, [], timeline.lanes, timeline.islands
    if page.traces:
        events = sum(lane.events for lane in lanes.lanes)
        figures += [(f"{events:,}", f"events in {counted(len(lanes.of_stream), 'stream')}")]
    first_ns, last_ns = (spans[0][0], spans[-1][1]) if spans else (report.first_ns, report.last_ns)
    if first_ns is not None and last_ns is not None:
        figures += [(format_duration(last_ns - first_ns), f"from {format_seconds(first_ns)}")]
    for count, noun in ((report.discarded_events, "events"), (report.discarded_packets, "packets")):
        figures += [(f"{count:,}", f"{noun} lost by the tracer")] if count else []
    if links := [link for link in page.links if not link.is_whole]:
        stages = list(zip(*(link.stages.values() for link in links), strict=False))
        counts = " → ".join(f"{sum(each.backwards for each in stage):,}" for stage in stages)
        noun = "messages" if page.asked.verb == "sync" else "pairs"
        figures += [(counts, f"{noun} backwards" + ", before and after" * (len(stages) > 1))]
    if cut := [card.doubts for card in cards if card.cuts and card.clock.streams]:
        cuts = counted(sum(len(each.cuts) for each in cut), "cut")
        figures += [
            (f"{sum(int(each.counts.sum()) for each in cut):,}", f"events in doubt at {cuts}")
        ]
    return [*figures, *page.figures]


def _tone(report: Report) -> str:
    if report.findings and report.findings[0].verdict is not Verdict.BENIGN:
        return report.findings[0].verdict
    return "good" if report.first_ns is not None else "benign"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"counted": counted, "seconds": format_seconds, "facts": finding_facts}
    environment.filters |= {"duration": format_duration, "commas": "{:,}".format}
    environment.filters |= {"distribution": distribution, "cut_label": cut_label}
    return environment.get_template("page.html")


def rendered(page: Page, executor: Executor | None = None) -> bytes:
    """Read the page's streams, and return it."""
    findings = [*page.report.findings, *page.mended][:_MOST_FINDINGS]
    clocks = page.clocks[:_MOST_CLOCKS]
    points = min(_POINTS_IN_ALL // (len(clocks) or 1), _MOST_POINTS)
    cards = [clock_card(clock, points) for clock in clocks]
    timeline = Timeline(page.traces, findings, page.moved, cards, page.links, page.chosen, executor)
    data = timeline.data(page.stamping) | {
        "targets": timeline.targets,
        "clocks": [card.chart for card in cards],
        "rules": [link.last.rule for link in page.links],
        "latencies": [list(map(latency_chart, link.stages.values())) for link in page.links],
    }
    standing = len(page.report.findings)
    for target in timeline.targets.values():
        target |= {"verdict": "mended"} if target.get("finding", -1) >= standing else {}
    text = _template().render(
        page=page,
        tone=page.tone or _tone(page.report),
        figures=_figures(page, timeline, cards),
        findings=[
            (finding, remedies(finding, page.onward or page.asked) if number < standing else None)
            for number, finding in enumerate(findings)
        ],
        timeline=timeline,
        cards=cards,
        network=network_of(page.edges),
        names=timeline.lanes.names.most_common(_MOST_NAMES),
        data=data,
        script=bundled(),
        version=version("unwarp"),
    )
    before, mark, after = text.encode(errors="backslashreplace").partition(_FIELDS.encode())
    fields = timeline.events.packed_text(_MOST_BYTES - len(before) - len(after))
    return b"".join([before, mark, fields.encode(), after])
