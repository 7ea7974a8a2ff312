"""`unwarp order`: which of two events came first?"""

import os
from typing import TYPE_CHECKING

import click

from unwarp.cli import options
from unwarp.cli.terminal import show, show_json, warn

if TYPE_CHECKING:
    from unwarp.api.order import OrderResult


def _answer(result: "OrderResult") -> str:
    from unwarp.report.text import counted
    from unwarp.time import format_duration

    pairs = counted(result.pairs, "pair")
    if result.reversed:
        answer = f"The order is broken in {result.reversed:,} of {pairs}."
    elif result.unknown:
        answer = f"The order is unknown in {result.unknown:,} of {pairs}"
        backwards = sum(link.backwards for link in result.links)
        answer += f"; {backwards:,} are backwards as stamped." if backwards else "."
    else:
        answer = f"The order is certain in {result.certain:,} of {pairs}."
    if result.budget_ns is None:
        return answer
    verdict = "met" if result.ok else "exceeded" if result.over else "not proved"
    return f"The budget of {format_duration(result.budget_ns)} is {verdict}. {answer}"


@options.command("order", "Say which of two events came first, and how sure that is.")
@click.argument("words", metavar="PATH... RULE", nargs=-1, required=True, type=click.Path())
@click.option("--budget", metavar="T", help="Exit with 1 unless every pair is proved this quick.")
@click.option("--worst", metavar="N", default=0, help="List the N slowest pairs, with their keys.")
@click.option("--pairs", metavar="FILE.csv", help="Write each pair's key, latency and interval.")
@options.force
@options.of_formats
@options.as_json
@options.html
def command(
    words: tuple[str, ...],
    budget: str | None,
    worst: int,
    pairs: str | None,
    force: bool,
    as_json: bool,
    html: str | None,
) -> int:
    """Say which of two events came first, and how sure that is.

    RULE names events that share a key. Each pair is certain, reversed, or unknown when the
    bounds of its times overlap or nothing relates its clocks. Latencies are intervals.

    \b
    Examples:
      unwarp order merged/ 'app:submit < dma_start by id'
      unwarp order merged/ 'dma_start < dma_done by id' --budget 50us --worst 5
      unwarp order merged/ tcp --json
    """
    from unwarp.api.order import order
    from unwarp.report.json import SCHEMA

    *paths, rule = words
    if not paths or (rule != "tcp" and "<" not in rule and os.path.lexists(rule)):
        raise click.UsageError("Give the traces, then the rule in quotes: trace/ 'A < B by KEY'.")
    result = order(
        *paths, rule=rule, budget=budget, worst=worst, pairs=pairs, force=force, html=html
    )
    if result.unit != "ns":
        warn(f"clock-unit: what is labelled as ns here counts {result.unit}.")
    if as_json:
        links = [link.as_json() for link in result.links]
        stated = {key: value for key, value in vars(result).items() if value is not None}
        verdict = {} if budget is None else {"ok": result.ok, "caveats": result.caveats}
        show_json({"schema": SCHEMA, **stated, **verdict, "links": links})
        for caveat in result.caveats:
            warn(caveat)
    else:
        texts = ("\n  ".join([link.rule, *link.lines()]) for link in result.links)
        show("\n\n".join([_answer(result), *texts]))
    return int(not result.ok)
