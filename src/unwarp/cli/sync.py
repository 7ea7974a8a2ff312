"""`unwarp sync`: map one clock onto another."""

import sys
from contextlib import redirect_stdout
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import click

from unwarp import formats
from unwarp.cli import options
from unwarp.cli.limits import FREQUENCY, limit_options
from unwarp.cli.terminal import show, show_json, warn
from unwarp.clock.limits import Limits
from unwarp.finding import Finding, Findings
from unwarp.output import check_target
from unwarp.time import parse_instant

if TYPE_CHECKING:
    from unwarp.clock.map import ClockMap
    from unwarp.clock.placer import Placer
    from unwarp.clock.segment import Placed
    from unwarp.clock.widths import Widths
    from unwarp.model import Ints


@options.command("sync", "Map one clock onto another, with bounds.")
@click.argument("evidence", metavar="EVIDENCE...", nargs=-1, required=True)
@click.option("--hz", type=FREQUENCY, help="The counter's nominal rate: 125e6.  [default: found]")
@limit_options
@click.option("-o", "--output", metavar="MAP.json", help="Save the map.")
@options.force
@click.option(
    "--apply", "events", metavar="EVENTS.csv", help="Print these events with times; - streams."
)
@options.stating([*formats.TIME_OPTIONS, *formats.DATE_OPTIONS])
@click.option(
    "--start",
    metavar="T",
    help="About when the first event happened, if laps or resets leave that open: seconds, a "
    "date and time, or +1.5s from the first evidence.",
)
@options.as_json
@options.html
def command(
    evidence: tuple[str, ...],
    hz: Fraction | None,
    limits: Limits | None,
    output: str | None,
    force: bool,
    events: str | None,
    start: str | None,
    as_json: bool,
    html: str | None,
) -> int:
    """Map a counter onto a reference clock, and bound the error of every time.

    EVIDENCE is a map saved earlier, or tables whose columns give their kind:

    \b
      ticks,before_ns,after_ns  the counter was read between two reference times
      ticks,arrival_ns          something stamped with it arrived later
      direction,send,receive    messages, to_device or to_host
      ticks,host_ns             bare pairs: an estimate, and no bounds

    The bounds are a proof from the limits, which are printed with them. With --apply, the
    events go to standard output as CSV and the summary goes to standard error.

    \b
    Examples:
      unwarp sync samples.csv --hz 125e6 --bits 32 -o map.json
      unwarp sync map.json --apply events.csv > timed.csv
      logger | unwarp sync map.json --apply -
    """
    import numpy as np

    from unwarp.api.sync import mapped, sync
    from unwarp.clock.summary import figures
    from unwarp.clock.widths import Gauge
    from unwarp.following.applying import FileRows, is_piped, piped_rows
    from unwarp.merging.landing import far_rows
    from unwarp.report.html.target import Target
    from unwarp.rules.spool import Spool
    from unwarp.writers.placed_table import placed_pages

    if events is None:
        if start or any(formats.stated().get(each.name) for each in formats.TIME_OPTIONS):
            raise click.UsageError("--time-column, --time-unit and --start describe --apply")
        clock_map = sync(evidence, hz, limits, output=output, html=html, force=force)
        _report(clock_map, None, [], as_json)
        return 0
    if events == "-" and "-" in evidence:
        raise click.UsageError("standard input can hold the evidence or the events, not both")
    if output is not None:
        check_target(Path(output), force, [Path(events)])
    report = None if html is None else Target.checked(html, force, [*evidence, events], output)
    whole = None if is_piped(events) and not report else FileRows(events, formats.stated())
    clock_map, messages = mapped(evidence, hz, limits, output, force)
    tell = (lambda _: None) if as_json else warn
    source = whole or piped_rows(clock_map, bool(start), formats.stated(), tell)
    clock_map, rows = source.suited(clock_map), source.rows
    label = rows.table.source.label
    facts, gauge, far, times = figures(clock_map), Gauge(), Findings(), Spool(4)
    span_ns = facts["first_ns"], facts["last_ns"]
    start_ns = parse_instant(start, span_ns[0]) if start else None

    def see(offsets: "Ints", placed: "Placed") -> None:
        gauge.add(placed)
        if report:
            times.add(np.column_stack([offsets, *placed]))
        far.extend(far_rows(label, offsets, placed.time_ns, span_ns))

    placer = clock_map.placer(source.preview(), start_ns)
    for page in placed_pages(rows, source.stamped(), placer, see):
        sys.stdout.buffer.write(page)
        sys.stdout.buffer.flush()
    findings = [*placer.findings(label), *far.worst_first(), *source.findings]
    if report:
        from unwarp.report.html.sync_page import Applied, sync_page

        applied = Applied(events, start, rows, times, findings, Gauge.read([gauge]))
        paths = list(map(Path, evidence))
        report.write(sync_page(paths, hz, limits, clock_map, messages, output, html, applied))
    with redirect_stdout(sys.stderr):
        _report(clock_map, placer, findings, as_json, Gauge.read([gauge]))
    return 0


def _report(
    clock_map: "ClockMap",
    placer: "Placer | None",
    more: list[Finding],
    as_json: bool,
    widths: "Widths | None" = None,
) -> None:
    from unwarp.clock.summary import describe, figures
    from unwarp.report.json import SCHEMA, finding_json
    from unwarp.report.text import finding_text

    findings = [*clock_map.findings, *more]
    if as_json:
        document = {"schema": SCHEMA, **figures(clock_map, widths)}
        if placer:
            document |= {"events": placer.events, "events_outside_evidence": placer.outside}
        show_json(document | {"findings": [*map(finding_json, findings)]})
        return
    show(describe(clock_map, widths))
    if placer:
        outside = f", {placer.outside:,} of them outside the evidence's span" * (placer.outside > 0)
        show(f"events:   {placer.events:,}{outside}")
    for finding in findings:
        show("\n" + finding_text(finding))
