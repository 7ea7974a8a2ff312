"""`--ktrace-layout`, for every command that opens traces."""

import click


def _state(context: click.Context, _: click.Parameter, words: str | None) -> None:
    if words is not None and not context.resilient_parsing:
        from unwarp.readers.ktrace import ktrace_layout

        context.with_resource(ktrace_layout(words))


#: It holds for as long as the command runs, so the command takes no parameter for it.
ktrace_layout_option = click.option(
    "--ktrace-layout",
    metavar="WORDS",
    expose_value=False,
    callback=_state,
    help="Override the detection of ktrace files: any of a system, a word size, a byte order and "
    "a header version, as in netbsd,32,big,v1.",
)
