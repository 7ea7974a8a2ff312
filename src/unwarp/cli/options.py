"""Arguments and flags that several commands share, so that they mean the same in each."""

from collections.abc import Callable
from typing import Any

import click


def _state_layout(context: click.Context, _: click.Parameter, words: str | None) -> None:
    if words is not None and not context.resilient_parsing:
        from unwarp.readers import ktrace

        context.with_resource(ktrace.ktrace_layout(words))


#: It holds for as long as the command runs, so the command takes no parameter for it.
ktrace_layout = click.option(
    "--ktrace-layout",
    metavar="WORDS",
    expose_value=False,
    callback=_state_layout,
    help="Override the detection of ktrace files: any of a system, a word size, a byte order and "
    "a header version, as in netbsd,32,big,v1.",
)


def paths(function: Callable[..., Any]) -> Callable[..., Any]:
    """Take the traces to open, and what is stated about them."""
    traces = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
    return traces(ktrace_layout(function))


def selection(function: Callable[..., Any]) -> Callable[..., Any]:
    """Take a range of time and the names of events."""
    begin = click.option(
        "--begin", metavar="T", help="Seconds, a date and time, or +1.5s from the start."
    )
    end = click.option("--end", metavar="T", help="The same; both ends are included.")
    events = click.option(
        "--event", "patterns", metavar="GLOB", multiple=True, help="Only these; may repeat."
    )
    return begin(end(events(function)))


def empty_range_advice(begin: str | None, end: str | None) -> str | None:
    """Return what to say if a range chose no event: `--end 1.5` is often meant as `+1.5s`."""
    if any(time and not time.strip().startswith("+") for time in (begin, end)):
        return "no event was chosen. A time counts from the clock's origin; +1.5s is from the start"
    return None


cluster = click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Run on the Dask cluster with this scheduler. Its workers must see the same files.",
)
rules = click.option(
    "--rule",
    "rules",
    metavar="RULE",
    multiple=True,
    help="An order that must hold, such as 'submit < done by id'; may repeat.",
)
counter = click.option(
    "--counter", metavar="BITS@HZ", help="The hardware counter's width and rate, such as 32@48e6."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
html = click.option(
    "--html", metavar="FILE", type=click.Path(), help="Also write a report that opens offline."
)
force = click.option("--force", is_flag=True, help="Replace the output if it exists.")
