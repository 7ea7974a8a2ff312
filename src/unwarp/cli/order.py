"""`unwarp order`."""

import json

import click

from unwarp.cli import options
from unwarp.cli.terminal import show


@click.command("order")
@options.paths
@click.argument("rule")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(paths: tuple[str, ...], rule: str, as_json: bool) -> int:
    """Say which of two events came first, and how sure that is.

    RULE names events that share a key. Each pair is certain, reversed, or unknown when the
    bounds of its times overlap or nothing relates its clocks. Latencies are intervals.

    \b
    Examples:
      unwarp order merged/ 'app:submit < dma_start by id'
      unwarp order merged/ tcp --json
    """
    from unwarp.api.order import order

    result = order(paths, rule)
    if as_json:
        links = [link.as_json() for link in result.links]
        show(json.dumps({"schema": 1, **vars(result), "links": links}, indent=2))
    else:
        show("\n\n".join("\n  ".join([link.rule, *link.lines()]) for link in result.links))
    return 0
