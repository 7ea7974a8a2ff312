"""`unwarp export`: write traces for other tools."""

from typing import Literal

import click

from unwarp.cli import options
from unwarp.cli.terminal import show, warn


@options.command("export", "Write Parquet tables, a Perfetto trace or CTF.")
@options.paths
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    required=True,
    type=click.Path(),
    help="The folder or file to write.",
)
@click.option(
    "--to",
    type=click.Choice(["parquet", "perfetto", "ctf"]),
    required=True,
    help="A folder with a table for each event name, one file for ui.perfetto.dev, or CTF 1.8.",
)
@options.rules
@options.selection
@options.cluster
@options.force
def command(
    paths: tuple[str, ...],
    output: str,
    to: Literal["parquet", "perfetto", "ctf"],
    rules: tuple[str, ...],
    begin: str | None,
    end: str | None,
    patterns: tuple[str, ...],
    cluster: str | None,
    force: bool,
) -> None:
    """Write the events of traces in a format that other tools read.

    Times are written as the trace has them. A fault that is met is named on standard error.
    In Perfetto, the pairs that a --rule matches become flows and slices.

    \b
    Examples:
      unwarp export trace/ -o tables/ --to parquet
      unwarp export merged/ -o job.pftrace --to perfetto --rule 'submit < done by id'
      unwarp export ktrace.out -o ktrace-ctf/ --to ctf
    """
    from unwarp.api.cluster import dask_cluster
    from unwarp.api.export import export
    from unwarp.checks.watch import one_line
    from unwarp.report.text import counted

    with dask_cluster(cluster) as executor:
        result = export(
            *paths,
            output=output,
            to=to,
            rules=rules,
            events=patterns,
            begin=begin,
            end=end,
            executor=executor,
            force=force,
        )
    for line in (*map(one_line, result.findings), *result.remarks):
        warn(line)
    if not result.events and (advice := options.empty_range_advice(begin, end)):
        warn(advice)
    show(f"{counted(result.events, 'event')} written to {output}")
