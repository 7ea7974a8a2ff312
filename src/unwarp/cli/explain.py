"""`unwarp explain`: teach one finding."""

import click

from unwarp.cli.terminal import show


def _complete(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from unwarp.checks.lessons import lessons

    return [code for code in lessons() if code.startswith(typed)]


@click.command("explain", short_help="Say what a finding means, and what to do about it.")
@click.argument("code", required=False, shell_complete=_complete)
def command(code: str | None) -> None:
    """Teach the finding called CODE. Without one, list them all.

    \b
    Example:
      unwarp explain packet-overlap
    """
    from unwarp.checks.lessons import explain, lessons

    if code is None:
        show("\n".join(f"{name:22}{text.splitlines()[0]}" for name, text in lessons().items()))
    else:
        show(click.wrap_text(f"{code}: {explain(code)}", 96, preserve_paragraphs=True))
