"""Make a trace's times right, and the trace readable by other tools."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from unwarp.api.arguments import Strings, strings
from unwarp.api.check import check_traces
from unwarp.checks.counters import Counter
from unwarp.checks.diagnose import Report, diagnose
from unwarp.checks.guessed import GUESSED
from unwarp.finding import Finding
from unwarp.formats import is_trace_folder
from unwarp.formats.earlier import stranger_in
from unwarp.formats.find import open_traces
from unwarp.output import SIDE_FOLDER, AnyPath, Stranger, check_target, staged
from unwarp.repair import plan
from unwarp.report.html.target import Target, reported
from unwarp.retiming.log import Log
from unwarp.showing import Shown

if TYPE_CHECKING:
    from unwarp.report.html.page import Page


@dataclass(frozen=True)
class Repair(Shown):
    """What `fix` found, what it did, and what still stands."""

    before: Report
    after: Report
    edits: Mapping[str, int]  # how many of each action
    guesses: int  # edits that the evidence does not prove
    log: Path

    @property
    def findings(self) -> list[Finding]:
        """The findings that stand after the repair."""
        return self.after.findings

    @property
    def ok(self) -> bool:
        """Whether nothing worse than `benign` or `loss` stands."""
        return self.after.ok


def fix(
    *paths: AnyPath,
    output: AnyPath,
    match: Strings = (),
    counter: str | None = None,
    force: bool = False,
    html: AnyPath | None = None,
) -> Repair:
    """Write repaired copies of traces to `output`, and check them.

    `match` gives orders that must hold, such as `"push < pop by item"`, from which skewed CPUs
    are shifted. `counter` states a hardware counter's width and rate, such as `"32@48e6"`.
    `html` names a report to write.
    """
    match = strings(match)
    roots, target = plan.roots_of([Path(path) for path in paths]), Path(output)
    stranger: Stranger | None = stranger_in
    if len(roots) == 1 and (file := next(iter(roots))).is_file():
        into_folder = target.is_dir() or os.fspath(output).endswith(os.sep)
        target, stranger = target / file.name if into_folder else target, None
    check_target(target, force, roots, stranger)
    report = None if html is None else Target.checked(html, force, roots, target, is_repair=True)
    traces = open_traces(roots, unfinished=True)
    plan.require_writable(traces)
    before, diagnoses = diagnose(traces, Counter.parse(counter) if counter else None)
    ties = plan.named_ties(traces, match) if match else {}
    match = [each for each in match if each not in ties or ties[each].is_certain]
    if match or any(stream.has_ties for trace in traces for stream in trace.streams):
        from unwarp.checks.causality import check_rules

        before = before.with_findings(check_rules(traces, match))
    plan.add_moves(traces, diagnoses, list(ties.values()))
    if (rules := [each for each in match if each not in ties]) or plan.shows_skewed_cpus(
        before.findings
    ):
        plan.add_offsets(traces, diagnoses, rules)
    with staged(target, force, roots, stranger) as new:
        log, withheld = plan.write_repaired(traces, diagnoses, roots, new)
        if new.is_dir():
            log_path = target / _store_inside(log, roots, new).relative_to(new)
        else:
            log_path = target.with_name(f"{target.name}.edits.jsonl")
            with staged(log_path, force, roots) as new_log:
                _store(log, roots, new_log)
    after = check_traces(written := open_traces([target]), match)
    shown = [each for each in after.findings if each.id != GUESSED.id or not log.guesses]
    standing = [*withheld, *plan.standing(before.findings, bool(match))]
    after = replace(after, findings=shown).with_findings(standing)
    repair = Repair(before, after, dict(log.actions), log.guesses, log_path)

    def page() -> "Page":
        from unwarp.repair.page import fix_page
        from unwarp.report.html.commands import Invocation, flagged

        asked = Invocation("fix", paths, flagged("--match", match), counter=counter, traces=traces)
        asked = replace(asked, output=target, html=html)
        edits = sum(repair.edits.values())
        return fix_page(asked, match, diagnoses, (before, after), written, edits, repair.guesses)

    return reported(repair, page, report)


def _store(log: Log, roots: Mapping[Path, Path], path: Path) -> None:
    with path.open("xb") as file:
        file.write(log.header(map(str, roots)))
        log.hand_to(file)


def _store_inside(log: Log, roots: Mapping[Path, Path], output: Path) -> Path:
    """Keep the inputs' maps and earlier logs. A repair without edits adds no second log."""
    for root, place in roots.items():
        for kept in (path for path in (root / SIDE_FOLDER).rglob("*.json*") if path.is_file()):
            copy = output / place / kept.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(kept, copy)
    folder = output / SIDE_FOLDER
    while is_trace_folder(folder):  # a trace of that name
        folder /= SIDE_FOLDER
    folder.mkdir(exist_ok=True)
    names = ("edits.jsonl" if n == 1 else f"edits-{n}.jsonl" for n in count(1))
    path = next(folder / name for name in names if not ((folder / name).exists() and log.actions))
    if not path.exists():
        _store(log, roots, path)
    return path
