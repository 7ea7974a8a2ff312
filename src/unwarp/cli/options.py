"""Arguments and flags that several commands share, so that they mean the same in each."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from unwarp import formats
from unwarp.cli.sections import Sectioned

_Command = Callable[..., Any]


def command(name: str, short_help: str) -> Callable[[_Command], click.Command]:
    """Make a command that has rare flags."""
    return click.command(name, Sectioned, short_help=short_help)


def _state(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> None:
    context.meta[name := str(option.name)] = values
    if values and not context.resilient_parsing:
        is_list = any(each.is_list for each in formats.OPTIONS if each.name == name)
        text = ",".join(filter(None, values)) if is_list else values[-1]
        context.with_resource(formats.stating(**{name: text}))


def stating(options: Iterable[formats.Option]) -> Callable[[_Command], _Command]:
    """Take some options of formats. They hold for as long as the command runs."""

    def add(function: _Command) -> _Command:
        for each in reversed(dict.fromkeys(options)):
            click.option(
                each.flag,
                metavar=each.metavar,
                help=each.help,
                multiple=True,
                expose_value=False,
                callback=_state,
            )(function)
        return function

    return add


def of_formats(function: _Command, only: str | None = None) -> _Command:
    """Take the options of all formats, or of one."""
    chosen = (entry for entry in formats.REGISTRY if only in (None, entry.name))
    return stating(option for entry in chosen for option in entry.options)(function)


def paths(function: Callable[..., Any]) -> Callable[..., Any]:
    """Take the traces to open, and what is stated about them."""
    traces = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
    return traces(of_formats(function))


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
verbose = click.option(
    "-v", "--verbose", is_flag=True, help="Print in full what the summary shortens to fit a screen."
)
html = click.option(
    "--html", metavar="FILE", type=click.Path(), help="Also write a report that opens offline."
)
force = click.option("--force", is_flag=True, help="Replace the output if it exists.")
