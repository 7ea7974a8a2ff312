"""What the reports of `check` and `sync` show. That of `merge` is in `merging.page`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from unwarp.checks.diagnose import Report
from unwarp.clock import stored
from unwarp.clock.limits import Limits
from unwarp.clock.map import ClockMap
from unwarp.clock.summary import figures
from unwarp.finding import Finding, Findings
from unwarp.model import Trace
from unwarp.output import AnyPath
from unwarp.report.html.clocks import Clock, recorded_clocks, width_figure
from unwarp.report.html.page import Page, RuleStages
from unwarp.report.html.remedies import Invocation, flagged, path_word
from unwarp.report.text import tally, verdict_sentence
from unwarp.rules import join
from unwarp.rules.ordering import Ordering


def check_page(
    paths: Sequence[AnyPath],
    rules: Sequence[str],
    counter: str | None,
    traces: Sequence[Trace],
    report: Report,
) -> Page:
    words = list(map(path_word, paths))
    asked = Invocation("check", words, (), rules=rules, counter=counter, traces=traces)
    links = join(traces, rules) if rules else []
    stages = [RuleStages({"as stamped": Ordering.of(pairs)}) for pairs in links]
    return Page(asked, verdict_sentence(report), report, traces, recorded_clocks(traces), stages)


def _sync_verdict(report: Report) -> str:
    if report.ok:
        return f"The evidence fits one clock within the stated limits{tally(report)}."
    return f"Do not rely on this map before reading the findings{tally(report)}."


def sync_page(
    sources: Sequence[Any],
    limits: Limits | None,
    clock_map: ClockMap,
    more: Sequence[Finding] = (),
    flags: Mapping[str, str | None] | None = None,
) -> Page:
    """`more` and `flags` are those of the events to which the map was applied."""
    paths = [path_word(each) for each in sources if isinstance(each, str | PathLike)]
    words = [word for flag, value in (flags or {}).items() for word in flagged(flag, [value])]
    # Nobody can type values that came from Python, and a saved map takes no other limits.
    typed = len(paths) == len(sources) and not any(stored.is_map(Path(path)) for path in paths)
    stated = ["--hz", f"{float(clock_map.hz):.15g}", *words] if typed else None
    facts, findings = figures(clock_map), Findings([*clock_map.findings, *more]).worst_first()
    report = Report(0, facts["first_ns"], facts["last_ns"], findings)
    clocks = [Clock(", ".join(paths) or "the counter", "the reference", [clock_map])]
    return Page(
        Invocation("sync", paths, stated, limits or Limits()),
        _sync_verdict(report),
        report,
        clocks=clocks,
        figures=width_figure(clocks),
    )
