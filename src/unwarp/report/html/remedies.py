"""The command to type next for a finding, with the user's own paths.

A finding's remedies say what helps. This turns each into a command, where one would help.
"""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from unwarp import formats
from unwarp.clock.limits import Limits, stated_words
from unwarp.finding import Finding, Remedy, Verdict
from unwarp.model import Trace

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


def path_word(path: str | os.PathLike[str]) -> str:
    """Return a path that no command takes for a flag."""
    text = os.fspath(path)
    return f"./{text}" if text.startswith("-") and text != "-" else text


def flagged(flag: str, values: Iterable[object]) -> list[str]:
    """Return the flag with each value that is not None."""
    return [word for value in values if value is not None for word in (flag, str(value))]


@dataclass(frozen=True)
class Invocation:
    """What was asked for."""

    verb: str
    paths: Sequence[str]
    words: Sequence[str] | None  # its other flags; None if no command line can state the job
    limits: Limits = field(default_factory=Limits)
    rules: Sequence[str] = ()  # that were only checked
    counter: str | None = None
    traces: Sequence[Trace] = ()  # the inputs
    output: Path | None = None

    def command(self, *more: str) -> str | None:
        if self.words is None:
            return None
        stated = [*flagged("--rule", self.rules), *flagged("--counter", [self.counter])]
        words = [*self.words, *stated, *stated_words(self.limits)]
        words += ["-o", path_word(self.output)] if self.output else []
        return _command(self.verb, self.paths, *words, *more)


def _command(verb: str, paths: Iterable[str | Path], *words: str) -> str:
    stated = {} if verb == "sync" else formats.stated()
    options = [word for o in formats.OPTIONS for word in flagged(o.flag, [stated.get(o.name)])]
    return shlex.join(["unwarp", verb, *map(path_word, paths), *options, *words])


def _output(paths: Sequence[str | Path], ending: str) -> list[str]:
    """Name a new output that lies in no input: in the current folder, if that is outside them."""
    roots = [Path(path).resolve() for path in paths]
    around = [root for root in roots if Path.cwd().is_relative_to(root)]
    folder = min(around).parent if around else Path()
    target = folder / f"{roots[0].name}-{ending}"
    while target.exists():
        target = target.with_name(f"{target.name}-2")
    return ["-o", path_word(target)]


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
    whole = asked.verb == "check" and all(trace.is_writable for trace in asked.traces)
    paths: Sequence[str | Path] = asked.paths if whole else [trace.path for trace in concerned]
    if Remedy.EXPORT in finding.remedies:
        export = _command("export", paths, "--to", "ctf", *_output(paths, "ctf"))
        yield Offer("Convert it to CTF, which sorts it", export)
    if {Remedy.FIX, Remedy.FIX_BY_RULE}.isdisjoint(finding.remedies):
        return
    words = [*_output(paths, "fixed"), *flagged("--counter", [asked.counter])]
    purpose = "Write a repaired copy" + ", and merge that" * (asked.verb == "merge")
    if Remedy.FIX_BY_RULE in finding.remedies:
        words += flagged("--match", asked.rules or [_ANY_RULE])
        purpose += ", with a rule of your own" * (not asked.rules)
    yield Offer(purpose, _command("fix", paths, *words))
    if Remedy.STATE_COUNTER in finding.remedies and not asked.counter:
        exact = _command("fix", paths, *words, "--counter", "BITS@HZ")
        yield Offer("Or exactly, with the counter's width and rate", exact)


def _joins(finding: Finding, asked: Invocation) -> Iterator[Offer]:
    if Remedy.MERGE not in finding.remedies:
        return
    matches = flagged("--match", asked.rules or [_ANY_RULE])
    if asked.verb == "check" and len(asked.traces) > 1:
        paths = asked.paths if len(asked.paths) > 1 else [str(each.path) for each in asked.traces]
        purpose = "Put the traces on one clock" + ", with a rule of your own" * (not asked.rules)
        yield Offer(purpose, _command("merge", paths, *matches, *_output(asked.paths, "merged")))
    command = replace(asked, rules=()).command(*matches, "--force")
    if asked.verb == "merge" and asked.rules and command:
        yield Offer("If the rules must hold, use them as evidence", command)


def _refits(finding: Finding, asked: Invocation) -> Iterator[Offer]:
    if asked.verb == "check":  # a recording's limits were stated to the recorder
        return
    again = ["--force"] * (asked.verb == "merge")
    for purpose, changes in filter(None, map(_OTHER_LIMITS.get, finding.remedies)):
        limits = replace(asked.limits, **changes)
        if limits != asked.limits and (command := replace(asked, limits=limits).command(*again)):
            yield Offer(purpose, command)
    for purpose, *words in filter(None, map(_MISSING_FLAGS.get, finding.remedies)):
        if command := asked.command(*words, *again):
            yield Offer(purpose, command)


def remedies(finding: Finding, asked: Invocation) -> list[Offer]:
    """Return the commands that repair a finding, or that would decide it."""
    if finding.verdict is Verdict.LOSS:
        return []
    return [*_joins(finding, asked), *_repairs(finding, asked), *_refits(finding, asked)]
