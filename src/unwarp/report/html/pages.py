"""What the reports of `check` and `order` show. Other commands have a `page.py` of their own."""

from collections.abc import Sequence
from dataclasses import replace

from unwarp.checks.diagnose import Report
from unwarp.finding import Verdict
from unwarp.model import COUNTS_KEY, Trace
from unwarp.output import AnyPath
from unwarp.report.html.clocks import clocks_of
from unwarp.report.html.commands import Invocation, flagged, flagged_paths
from unwarp.report.html.links import SLOWEST, links_of
from unwarp.report.html.page import Page
from unwarp.report.html.stretches import ALL
from unwarp.report.text import counted, verdict_sentence
from unwarp.rules.ordering import BUDGET_COUNTS, Ordering
from unwarp.time import format_duration
from unwarp.timeline.selection import Selection

_MOST_LISTED = 100


def check_page(asked: Invocation, report: Report, chosen: Selection) -> Page:
    links = links_of(asked.traces, asked.rules, "as stamped", with_ties=True)
    page = Page(
        asked, verdict_sentence(report), report, asked.traces, clocks_of(asked.traces), links
    )
    sides = chosen.begin_ns, chosen.end_ns
    if sides == (None, None):
        return page
    begin_ns, end_ns = (
        whole if own is None else own for own, whole in zip(sides, ALL, strict=True)
    )
    begin_ns = max(begin_ns, min(report.first_ns or 0, end_ns))
    return replace(page, chosen=(begin_ns, min(end_ns, max(report.last_ns or 0, begin_ns))))


def _order_verdict(orderings: Sequence[Ordering]) -> tuple[str, str]:
    """Return the sentence, and its tone."""

    def total(name: str) -> int:
        return sum(getattr(each, name) for each in orderings)

    pairs, budget_ns = counted(total("pairs"), "pair"), orderings[0].budget_ns
    names = ("certain", "reversed", "unknown") if budget_ns is None else BUDGET_COUNTS
    good, bad, undecided = map(total, names)
    tone = Verdict.FAULT if bad else Verdict.UNEXPLAINED if undecided else "good"
    if budget_ns is None:
        rest = f"{bad:,} are reversed, and the order of {undecided:,} is unknown"
        return f"Of {pairs}, {good:,} are certainly in order, {rest}.", tone
    rest = f"{bad:,} are over it, and {undecided:,} are undecided"
    text = f"Of {pairs}, {good:,} are proved within {format_duration(budget_ns)}, {rest}."
    if total("unsampled"):
        return f"{text} They are only a sample.", Verdict.FAULT if bad else Verdict.UNEXPLAINED
    return text, tone


def order_page(
    paths: Sequence[AnyPath],
    traces: Sequence[Trace],
    rule: str,
    orderings: Sequence[Ordering],
    worst: int,
    pairs: AnyPath | None,
    html: AnyPath | None,
) -> Page:
    budget_ns = orderings[0].budget_ns
    words = [rule, *flagged("--budget", [None if budget_ns is None else f"{budget_ns}ns"])]
    words += [*flagged("--worst", [worst or None]), *flagged_paths("--pairs", [pairs])]
    asked = Invocation("order", paths, words, traces=traces, html=html)
    links = links_of(asked.traces, [rule], "", known=orderings)
    for link in links:
        link.listed = min(max(worst, SLOWEST), _MOST_LISTED)
    verdict, tone = _order_verdict(orderings)
    for unit in {trace.environment.get(COUNTS_KEY) for trace in traces} - {None}:
        verdict += f" What is labelled as ns here counts {unit}."
    nothing, clocks = Report(0, None, None, []), clocks_of(asked.traces)
    return Page(asked, verdict, nothing, asked.traces, clocks, links, tone=tone)
