"""Arguments and flags that several commands share, so that they mean the same in each."""

import click

paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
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
force = click.option("--force", is_flag=True, help="Replace the output if it exists.")
