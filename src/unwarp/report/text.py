"""Results as text for people: the verdict, evidence anyone can verify, and the consequence."""

from collections import Counter
from collections.abc import Sequence
from textwrap import fill

from unwarp.checks.diagnose import Report
from unwarp.finding import Finding, Verdict
from unwarp.time import format_duration, format_seconds

_WIDTH = 100
_PLACES_SHOWN = 3
_SCREEN_LINES, _LISTED = 50, 6


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _paragraph(label: str, text: str) -> str:
    indents = {"initial_indent": label, "subsequent_indent": " " * len(label)}
    return fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False, **indents)  # type: ignore[arg-type]


def finding_facts(finding: Finding) -> str:
    facts = [counted(finding.count, "place")]
    if finding.worst_ns:
        facts.append("the worst " * (finding.count > 1) + format_duration(finding.worst_ns))
    if finding.lost:
        facts.append(f"{finding.lost:,} lost")
    return ", ".join(facts)


def finding_text(finding: Finding, has_json: bool = True) -> str:
    lines = [f"{finding.verdict}  {finding.code}  {finding_facts(finding)}"]
    lines.append(_paragraph("  ", finding.summary.rstrip(".") + "."))
    for place in finding.places[:_PLACES_SHOWN]:
        lines.append(f"    {place.file}" + f", byte {place.offset}" * (place.offset is not None))
        lines += [_paragraph("      ", place.detail)] if place.detail else []
    if finding.count > _PLACES_SHOWN:
        hint = " (--json lists the first 100)" if has_json else ""
        lines.append(f"    and {finding.count - _PLACES_SHOWN:,} more{hint}")
    lines.append(_paragraph("  Why:     ", finding.cause))
    lines.append(_paragraph("  Effect:  ", finding.advice))
    lines.append(f"  More:    unwarp explain {finding.code}")
    return "\n".join(lines)


def listed(findings: Sequence[Finding], verbose: bool, label: str = "") -> str:
    """Return a line for each finding, or for the first few and one that counts the others."""
    shown = findings if verbose or len(findings) <= _LISTED + 1 else findings[:_LISTED]
    lines = [
        f"{label}{each.verdict}  {each.code}: {each.summary.rstrip('.')} "
        f"({counted(each.count, 'place')})"
        for each in shown
    ]
    if rest := findings[len(shown) :]:
        lines.append(f"and {len(rest):,} more{_tally(rest)}, which --verbose lists")
    return "\n".join(lines)


def with_findings(parts: Sequence[str], findings: Sequence[Finding], verbose: bool) -> str:
    """Join the parts, the worst finding, those that still fit a screen, and a list of the rest."""
    text = "\n\n".join(parts)
    for done, finding in enumerate(findings):
        longer, rest = f"{text}\n\n{finding_text(finding)}", findings[done:]
        lines = longer.count("\n") + 3 + min(len(rest) - 1, _LISTED + 1)
        if done and lines > _SCREEN_LINES and not verbose:
            title = f"{counted(len(rest), 'more finding')}; --verbose gives places and causes:"
            return f"{text}\n\n{title}\n{listed(rest, verbose)}"
        text = longer
    return text


def tally(report: Report) -> str:
    """Return the end of a sentence: the number of findings with each verdict, in brackets."""
    return _tally(report.findings)


def _tally(findings: Sequence[Finding]) -> str:
    verdicts = Counter(finding.verdict for finding in findings)
    counts = ", ".join(
        counted(count, "fault") if verdict == Verdict.FAULT else f"{count} {verdict}"
        for verdict in Verdict
        if (count := verdicts[verdict])
    )
    return f" ({counts})" if counts else ""


def verdict_sentence(report: Report) -> str:
    """Return the answer to "can I trust these timestamps?"."""
    verdicts = {finding.verdict for finding in report.findings}
    if Verdict.FAULT in verdicts:
        return f"This trace has faults: do not rely on it as it stands{tally(report)}."
    if Verdict.UNEXPLAINED in verdicts:
        return f"The evidence does not decide whether these timestamps are right{tally(report)}."
    if report.first_ns is None:
        return f"There are no timestamps to check{tally(report)}."
    if any(finding.code == "guessed-repair" for finding in report.findings):
        return f"No fault was found, but some of these timestamps are a guess{tally(report)}."
    return f"No fault was found in these timestamps{tally(report)}."


def report_head(report: Report) -> str:
    """Return the verdict, and what it is about."""
    extent = counted(report.events, "event")
    if report.first_ns is not None and report.last_ns is not None:
        duration = format_duration(report.last_ns - report.first_ns)
        extent += f" over {duration}, from {format_seconds(report.first_ns)}"
    if report.discarded_events or report.discarded_packets:
        extent += f"; the tracer lost {counted(report.discarded_events, 'event')}"
        extent += f" and {counted(report.discarded_packets, 'packet')}"
    return f"{verdict_sentence(report)}\n{extent}."


def report_text(report: Report, verbose: bool = False) -> str:
    return with_findings([report_head(report)], report.findings, verbose)
