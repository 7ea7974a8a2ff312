"""The command to type next for a finding, with the user's own paths.

A finding's remedies say what may help. This turns each into a command, where one would help.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from unwarp.finding import Finding, Remedy, Verdict
from unwarp.model import Trace
from unwarp.output import AnyPath
from unwarp.report.html.commands import Invocation, command, flagged, unused
from unwarp.rules.clocks import Clocks
from unwarp.rules.matching import offered_by

_ANY_RULE = "FIRST < SECOND by KEY"
#: Other limits that may explain what a clock's evidence shows.
_OTHER_LIMITS: dict[Remedy, tuple[str, dict[str, Any]]] = {
    Remedy.LET_RATE_JUMP: (
        "If no clock was stepped, and the rate may jump",
        {"max_rate_change_ppb_s": None},
    ),
    Remedy.LET_HALT: ("If the counter stops or slows in a halt", {"min_speed": 0.0}),
}
#: A fact that only the user has.
_MISSING_FLAGS = {
    Remedy.STATE_BITS: ("If the counter wraps, with its width for N", "--bits", "N"),
    Remedy.WIDEN_RATE_ERROR: ("If its rate is further off", "--max-rate-error", "PPM"),
    Remedy.NARROW_RATE_ERROR: ("With a tighter limit for PPM", "--max-rate-error", "PPM"),
    Remedy.STATE_START: ("With about when the first event was for T", "--start", "T"),
}


class Offer(NamedTuple):
    purpose: str
    command: str


def _outputs(paths: Sequence[AnyPath], ending: str) -> list[str]:
    output = unused(paths, ending)
    return ["-o", str(output), "--html", f"{output}.html"]


def _concerned(finding: Finding, traces: Sequence[Trace]) -> list[Trace]:
    files = {Path(place.file) for place in finding.places}
    return [
        trace
        for trace in traces
        if any(file.is_relative_to(trace.path) for file in files)
        or any(file in files for stream in trace.streams for file in stream.files)
    ]


def _repairs(finding: Finding, asked: Invocation) -> Iterator[Offer]:
    concerned = _concerned(finding, asked.traces)
    # What is harmless, a merge has written afresh.
    if not concerned or (asked.verb == "merge" and not finding.verdict.is_bad):
        return
    whole = asked.verb != "merge" and all(trace.is_writable for trace in asked.traces)
    paths = asked.paths if whole else list(dict.fromkeys(trace.path for trace in concerned))
    by_rule = Remedy.FIX_BY_RULE in finding.remedies
    can_fix, needs_rule = by_rule or Remedy.FIX in finding.remedies, by_rule and not asked.rules
    mends = can_fix and (needs_rule or asked.fix_mends(finding))
    words = [*flagged("--counter", [asked.counter]), *_outputs(paths, "fixed")]
    words = [*flagged("--match", (asked.rules or [_ANY_RULE]) if by_rule else ()), *words]
    if mends:
        purpose = "Write a repaired copy" + ", with a rule of your own" * needs_rule
        purpose += ", by a guess that leaves this finding" * (finding.outlasts_fix and not by_rule)
        purpose += ", and merge that" * (asked.verb == "merge")
        yield Offer(purpose, command("fix", paths, *words))
    if Remedy.STATE_COUNTER in finding.remedies and not asked.counter:
        purpose = "Repair it exactly, with the counter's width and rate"
        yield Offer(purpose, command("fix", paths, "--counter", "BITS@HZ", *words))
    if Remedy.EXPORT in finding.remedies or (finding.code == "backward-step" and not mends):
        export = command("export", paths, "--to", "ctf", "-o", str(unused(paths, "ctf")))
        yield Offer("Convert it to CTF, which sorts it", export)


def _has_clocks_to_join(traces: Sequence[Trace]) -> bool:
    """Traces of one kind that claim one clock may be clones, which a merge tells apart."""
    kinds = Counter((t.format, t.environment.get("domain")) for t in traces if not t.is_ours)
    return bool(Clocks.of(traces).timelines.any()) or max(kinds.values(), default=0) > 1


def _joins(finding: Finding, asked: Invocation) -> Iterator[Offer]:
    if Remedy.MERGE not in finding.remedies:
        return
    if asked.verb == "merge":
        again = replace(asked, rules=()).again(*flagged("--match", asked.rules))
        if asked.rules and again:
            yield Offer("If the rules must hold, use them as evidence", again)
    elif _has_clocks_to_join(asked.traces):
        if asked.rules and Remedy.FIX_BY_RULE in finding.remedies and asked.fix_mends(finding):
            return
        is_carried = offered_by([stream for trace in asked.traces for stream in trace.streams])
        rules = asked.rules or [_ANY_RULE] * (not is_carried)
        paths = asked.paths if len(asked.paths) > 1 else [each.path for each in asked.traces]
        words = *flagged("--match", rules), *_outputs(asked.paths, "merged")
        purpose = "Put the traces on one clock" + ", with a rule of your own" * (_ANY_RULE in rules)
        yield Offer(purpose, command("merge", dict.fromkeys(paths), *words))


def _refits(finding: Finding, asked: Invocation) -> Iterator[Offer]:
    if asked.verb not in ("merge", "sync"):  # a recording's limits were stated to the recorder
        return
    for purpose, changes in filter(None, map(_OTHER_LIMITS.get, finding.remedies)):
        limits = replace(asked.limits, **changes)
        if limits != asked.limits and (again := replace(asked, limits=limits).again()):
            yield Offer(purpose, again)
    for purpose, *words in filter(None, map(_MISSING_FLAGS.get, finding.remedies)):
        if again := asked.again(*words):
            yield Offer(purpose, again)


def remedies(finding: Finding, asked: Invocation) -> list[Offer]:
    """Return the commands that repair a finding, or that would decide it."""
    if finding.verdict is Verdict.LOSS:
        return []
    return [*_joins(finding, asked), *_repairs(finding, asked), *_refits(finding, asked)]
