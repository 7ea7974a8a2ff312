"""A repair as the HTML report shows it: the input's events, at their old and at their new times."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from unwarp.checks.causality import check_rules
from unwarp.checks.counters import Counter
from unwarp.checks.diagnose import Report, StreamDiagnosis, diagnose
from unwarp.finding import Finding, Place, Remedy
from unwarp.model import Trace
from unwarp.output import AnyPath
from unwarp.repair import plan
from unwarp.report.html.clocks import clocks_of
from unwarp.report.html.commands import Invocation
from unwarp.report.html.links import links_of
from unwarp.report.html.origins import Stamping
from unwarp.report.html.page import Page
from unwarp.report.text import counted, tally


def _dry_run(
    traces: Sequence[Trace], rules: Sequence[str], counter: str | None
) -> Callable[[Finding], bool]:
    """Return a test of whether `fix` would remove a finding that it may. It writes nothing."""

    @cache
    def diagnoses() -> list[StreamDiagnosis]:
        return diagnose(traces, Counter.parse(counter) if counter else None)[1]

    @cache
    def still_broken() -> set[tuple[str, str]]:
        plan.add_moves(traces, diagnoses())
        plan.add_offsets(traces, diagnoses(), rules)
        shifted = plan.previewed(traces, diagnoses())
        found = [*check_rules(shifted, rules), *(f for each in shifted for f in each.inspect())]
        return {(each.id, each.cause) for each in found}

    def mends(finding: Finding) -> bool:
        if Remedy.FIX_BY_RULE in finding.remedies or finding.code == "causality":
            return (finding.id, finding.cause) not in still_broken()
        if finding.code != "backward-step":
            return True
        files, by_stream = {p.file for p in finding.places}, {d.stream: d for d in diagnoses()}
        return not any(
            plan.is_withheld([by_stream[stream] for stream in trace.streams])
            for trace in traces
            if any(str(file) in files for stream in trace.streams for file in stream.files)
        )

    return mends


def checking(
    paths: Sequence[AnyPath],
    traces: Sequence[Trace],
    rules: Sequence[str],
    counter: str | None,
    html: AnyPath | None,
) -> Invocation:
    """Return a `check`, which offers a repair only where a dry run of it mends the finding."""
    asked = Invocation("check", paths, (), rules=rules, counter=counter, traces=traces, html=html)
    return replace(asked, fix_mends=_dry_run(traces, rules, counter))


def _verdict(after: Report, edits: int, guesses: int) -> str:
    done = f"Wrote a copy with {counted(edits, 'edit')}"
    done += f", {guesses:,} of them by a guess" * bool(guesses)
    if after.ok:
        return f"{done}, and no fault stands{tally(after)}."
    return f"{done}, but do not rely on it before reading the findings{tally(after)}."


def fix_page(
    asked: Invocation,
    match: Sequence[str],
    diagnoses: Sequence[StreamDiagnosis],
    reports: tuple[Report, Report],
    written: Sequence[Trace],
    edits: int,
    guesses: int,
) -> Page:
    """`asked` has the inputs' traces, and `reports` those before and after."""
    (before, after), traces = reports, asked.traces
    shown = plan.previewed(traces, diagnoses)
    old, new, copies = ([s for t in own for s in t.streams] for own in (traces, shown, written))
    twins = {own: twin for own, twin in zip(new, old, strict=True) if own is not twin}
    homes = {
        str(file): str(stream.files[0])
        for stream, copy in zip(old, copies if len(copies) == len(old) else (), strict=False)
        for file in copy.files
    }

    def moved(_: Finding, place: Place) -> Place:
        """An input's place has its old time, and a copy's has other bytes before it."""
        if place.file in homes:
            return replace(place, file=homes[place.file], offset=None)
        return place if place.offset is None else replace(place, time_ns=None)

    links = links_of(shown, match, "after", with_ties=True)
    stamped = {each.last.rule: each.last for each in links_of(traces, match, "", with_ties=True)}
    for link in links:
        link.stages = {"before": stamped[link.last.rule], **link.stages}
    standing = {(each.id, each.cause) for each in after.findings}
    gone = [each for each in before.findings if (each.id, each.cause) not in standing]
    # What still stands is the copy's to mend, and not by the same repair again.
    onward = Invocation("check", [Path(asked.output or "")], (), rules=match, traces=written)
    onward = replace(onward, fix_mends=lambda _: False)
    return Page(
        *(asked, _verdict(after, edits, guesses), after, shown, clocks_of(traces), links),
        moved=moved,
        stamping=Stamping(twins),
        mended=gone,
        onward=onward,
    )
