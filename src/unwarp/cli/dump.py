"""`unwarp dump`: print the events of traces."""

import sys

import click

from unwarp.cli import options
from unwarp.cli.terminal import warn


@options.command("dump", "Print the events in time order.")
@options.paths
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "jsonl", "csv"]),
    default="text",
    show_default=True,
    help="One line an event in each.",
)
@click.option(
    "--time",
    "time_form",
    type=click.Choice(["absolute", "delta", "elapsed", "date"]),
    default="absolute",
    show_default=True,
    help="How text shows a time. Dates are in UTC.",
)
@options.selection
def command(
    paths: tuple[str, ...],
    style: str,
    time_form: str,
    begin: str | None,
    end: str | None,
    patterns: tuple[str, ...],
) -> None:
    """Print the events of traces, merged by time. Inside a stream, file order is kept.

    Times are printed as the trace has them. A fault that is met is named on standard error.

    \b
    Examples:
      unwarp dump trace/ --begin +1.5s --event 'sched_*'
      unwarp dump ktrace.out --time delta
    """
    from unwarp.api.dump import dump_pages
    from unwarp.checks.watch import one_line
    from unwarp.formats.find import open_traces
    from unwarp.timeline.selection import Selection

    traces = open_traces(paths)
    streams = [stream for trace in traces for stream in trace.streams]
    selection = Selection.parse(streams, begin, end, patterns)
    pages = 0
    for page in dump_pages(traces, selection, style, time_form, lambda f: warn(one_line(f))):
        sys.stdout.buffer.write(page.data)
        pages += 1
    header_pages = int(style == "csv")
    if pages == header_pages and (advice := options.empty_range_advice(begin, end)):
        warn(advice)
