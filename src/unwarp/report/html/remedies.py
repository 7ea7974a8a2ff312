"""The command to type next for a finding, with the user's own paths.

A finding's advice says what helps. This turns that into a command, and offers none where no
command would help.
"""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from unwarp.clock import diagnoses
from unwarp.clock.limits import Limits
from unwarp.finding import Finding, Verdict
from unwarp.model import Trace
from unwarp.readers.ktrace import stated_layout
from unwarp.readers.recording import UNFINISHED

_ANY_RULE = "FIRST < SECOND by KEY"
_HALTS = "If the counter stops or slows in a halt", {"min_speed": 0.0}
_JUMPS = "If no clock was stepped, and the rate may jump", {"max_rate_change_ppb_s": None}
#: Other limits that may explain what a clock's evidence shows, by the finding's cause.
_OTHER_LIMITS = {diagnoses.STEP.cause: (_JUMPS, _HALTS), diagnoses.WRONG_RATE.cause: (_HALTS,)}
#: A fact that only the user has.
_MISSING_FLAGS = {
    diagnoses.RESET.cause: ("If the counter wraps, with its width for N", "--bits", "N"),
    diagnoses.WRONG_RATE.cause: ("If its rate is further off", "--max-rate-error", "PPM"),
    diagnoses.LOST_LAPS.cause: ("With a tighter limit for PPM", "--max-rate-error", "PPM"),
    diagnoses.UNDECIDED.cause: ("With about when the first event was for T", "--start", "T"),
}


class Remedy(NamedTuple):
    purpose: str
    command: str


def path_word(path: str | os.PathLike[str]) -> str:
    """Return a path that no command takes for a flag."""
    text = os.fspath(path)
    return f"./{text}" if text.startswith("-") and text != "-" else text


def flagged(flag: str, values: Iterable[object]) -> list[str]:
    """Return the flag with each value that is not None."""
    return [word for value in values if value is not None for word in (flag, str(value))]


def _limit_words(limits: Limits) -> list[str]:
    usual = Limits().flags()
    stated = {flag: value for flag, value in limits.flags().items() if value != usual[flag]}
    return [word for pair in stated.items() for word in pair]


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
        words = [*self.words, *stated, *_limit_words(self.limits)]
        words += ["-o", path_word(self.output)] if self.output else []
        return _command(self.verb, self.paths, *words, *more)


def _command(verb: str, paths: Iterable[str | Path], *words: str) -> str:
    layout = flagged("--ktrace-layout", [stated_layout()] * (verb != "sync"))
    return shlex.join(["unwarp", verb, *map(path_word, paths), *layout, *words])


def _output(paths: Sequence[str | Path], ending: str) -> list[str]:
    """Name a new output that lies in no input: in the current folder, if that is outside them."""
    roots = [Path(path).resolve() for path in paths]
    around = [root for root in roots if Path.cwd().is_relative_to(root)]
    folder = min(around).parent if around else Path()
    target = folder / f"{roots[0].name}-{ending}"
    while target.exists():
        target = target.with_name(f"{target.name}-2")
    return ["-o", path_word(target)]


def _is_writable(trace: Trace) -> bool:
    return trace.format in ("ctf", "ktrace", UNFINISHED)


def _concerned(finding: Finding, traces: Sequence[Trace]) -> list[Trace]:
    files = {Path(place.file) for place in finding.places}
    return [
        trace
        for trace in traces
        if any(file.is_relative_to(trace.path) for file in files)
        or any(file in files for stream in trace.streams for file in stream.files)
    ]


def _repairs(finding: Finding, asked: Invocation) -> Iterator[Remedy]:
    concerned = _concerned(finding, asked.traces)
    if not concerned or "`unwarp fix" not in finding.advice:
        return
    if asked.verb == "merge" and not finding.verdict.is_bad:  # the output was written afresh
        return
    whole = asked.verb == "check" and all(map(_is_writable, asked.traces))
    paths: Sequence[str | Path] = asked.paths if whole else [trace.path for trace in concerned]
    if not all(map(_is_writable, concerned)):
        if finding.code == "backward-step":  # sorting would hide a step or a wrap, not mend it
            export = _command("export", paths, "--to", "ctf", *_output(paths, "ctf"))
            yield Remedy("Convert it to CTF, which sorts it", export)
        return
    words = [*_output(paths, "fixed"), *flagged("--counter", [asked.counter])]
    purpose = "Write a repaired copy" + ", and merge that" * (asked.verb == "merge")
    if "--match" in finding.advice:
        words += flagged("--match", asked.rules or [_ANY_RULE])
        purpose += ", with a rule of your own" * (not asked.rules)
    yield Remedy(purpose, _command("fix", paths, *words))
    if "--counter" in finding.advice and not asked.counter:
        exact = _command("fix", paths, *words, "--counter", "BITS@HZ")
        yield Remedy("Or exactly, with the counter's width and rate", exact)


def _joins(finding: Finding, asked: Invocation) -> Iterator[Remedy]:
    if "`unwarp merge" not in finding.advice and "merge with it" not in finding.advice:
        return
    matches = flagged("--match", asked.rules or [_ANY_RULE])
    if asked.verb == "check" and len(asked.traces) > 1:
        paths = asked.paths if len(asked.paths) > 1 else [str(each.path) for each in asked.traces]
        purpose = "Put the traces on one clock" + ", with a rule of your own" * (not asked.rules)
        yield Remedy(purpose, _command("merge", paths, *matches, *_output(asked.paths, "merged")))
    command = replace(asked, rules=()).command(*matches, "--force")
    if asked.verb == "merge" and asked.rules and command:
        yield Remedy("If the rules must hold, use them as evidence", command)


def _refits(finding: Finding, asked: Invocation) -> Iterator[Remedy]:
    if asked.verb == "check":  # a recording's limits were stated to the recorder
        return
    again = ["--force"] * (asked.verb == "merge")
    for purpose, changes in _OTHER_LIMITS.get(finding.cause, ()):
        limits = replace(asked.limits, **changes)
        if limits != asked.limits and (command := replace(asked, limits=limits).command(*again)):
            yield Remedy(purpose, command)
    if missing := _MISSING_FLAGS.get(finding.cause):
        purpose, *words = missing
        if command := asked.command(*words, *again):
            yield Remedy(purpose, command)


def remedies(finding: Finding, asked: Invocation) -> list[Remedy]:
    """Return the commands that repair a finding, or that would decide it."""
    if finding.verdict is Verdict.LOSS:
        return []
    return [*_joins(finding, asked), *_repairs(finding, asked), *_refits(finding, asked)]
