"""`unwarp fix`: make a trace right, and readable by other tools."""

from typing import TYPE_CHECKING

import click

from unwarp.cli import options
from unwarp.cli.passed import warning_of_passed
from unwarp.cli.terminal import show, show_json

if TYPE_CHECKING:
    from unwarp.api.fix import Repair


def _text(repair: "Repair", output: str, verbose: bool) -> str:
    from unwarp.report.text import counted, listed, report_head, with_findings

    actions = ", ".join(f"{number:,} {action}" for action, number in repair.edits.items())
    edits = counted(sum(repair.edits.values()), "edit")
    done = f" with {edits} ({actions}), listed in {repair.log}"
    if not repair.edits:
        done = ": nothing needed an edit" if repair.ok else " with no edit: fix cannot mend this"
    lines = [f"Wrote {output}{done}.", f"Checked it. {report_head(repair.after)}"]
    if repair.guesses:
        lines.append(
            f"GUESS: an estimate, not a proof, is behind {counted(repair.guesses, 'edit')}. The "
            'log marks each "guess": true.\n`unwarp check` on the input says what would decide.'
        )
    parts = ["\n".join(lines)]
    if repair.before.findings:
        parts.append(listed(repair.before.findings, verbose, "found  "))
    parts += [f"Still in {output}:"] * bool(repair.after.findings)
    return with_findings(parts, repair.after.findings, verbose)


@options.command("fix", "Write a repaired copy that other tools can read.")
@options.paths
@click.option("-o", "--output", metavar="OUT", required=True, help="Where the copy goes.")
@click.option(
    "--match",
    metavar="RULE",
    multiple=True,
    help="An order that must hold; CPUs are shifted until it does. May repeat.",
)
@options.counter
@options.force
@options.verbose
@options.as_json
@options.html
def command(
    paths: tuple[str, ...],
    output: str,
    match: tuple[str, ...],
    counter: str | None,
    force: bool,
    verbose: bool,
    as_json: bool,
    html: str | None,
) -> int:
    """Repair traces into a copy of the same layout, then check that copy.

    Every edit is logged with its old and new value, and a guess is labelled as one. The input
    is never changed. Exits with 1 if a fault, or something unexplained, still stands.

    \b
    Examples:
      unwarp fix trace/ -o fixed/
      unwarp fix trace/ -o fixed/ --counter 32@48e6
      unwarp fix trace/ -o fixed/ --match 'queue_push < queue_pop by item'
    """
    from unwarp.api.fix import fix
    from unwarp.report.json import finding_json, report_json

    with warning_of_passed(paths):
        repair = fix(*paths, output=output, match=match, counter=counter, force=force, html=html)
    if as_json:
        found = [finding_json(finding) for finding in repair.before.findings]
        done = {"edits": repair.edits, "guesses": repair.guesses, "log": str(repair.log)}
        show_json(report_json(repair.after) | {"input_findings": found, **done})
    else:
        show(_text(repair, output, verbose))
    return int(not repair.ok)
