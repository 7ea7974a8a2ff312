"""`unwarp order`: which of two events came first?"""

import os

import click

from unwarp.cli import options
from unwarp.cli.terminal import show, show_json, warn


@click.command("order", short_help="Say which of two events came first, and how sure that is.")
@click.argument("words", metavar="PATH... RULE", nargs=-1, required=True, type=click.Path())
@options.of_formats
@options.as_json
def command(words: tuple[str, ...], as_json: bool) -> int:
    """Say which of two events came first, and how sure that is.

    RULE names events that share a key. Each pair is certain, reversed, or unknown when the
    bounds of its times overlap or nothing relates its clocks. Latencies are intervals.

    \b
    Examples:
      unwarp order merged/ 'app:submit < dma_start by id'
      unwarp order merged/ tcp --json
    """
    from unwarp.api.order import order
    from unwarp.report.json import SCHEMA

    *paths, rule = words
    if not paths or (rule != "tcp" and "<" not in rule and os.path.lexists(rule)):
        raise click.UsageError("Give the traces, then the rule in quotes: trace/ 'A < B by KEY'.")
    result = order(*paths, rule=rule)
    if result.unit != "ns":
        warn(f"clock-unit: what is labelled as ns here counts {result.unit}.")
    if as_json:
        links = [link.as_json() for link in result.links]
        show_json({"schema": SCHEMA, **vars(result), "links": links})
    else:
        show("\n\n".join("\n  ".join([link.rule, *link.lines()]) for link in result.links))
    return 0
