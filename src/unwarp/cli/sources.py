"""`unwarp sources`: where the C libraries' files are."""

import click

from unwarp.cli.terminal import show


@click.command("sources", short_help="Print the paths of a C library's files.")
@click.argument("library", default="record")
@click.option("--include", is_flag=True, help="Print the folder of its header instead.")
def command(library: str, include: bool) -> int:
    """Print the paths of a C library's files, to build into your program.

    LIBRARY is record (the recorder, and the default), tiny (its core for microcontrollers) or
    live (the live clock).

    \b
    Example:
      cc -O2 -pthread -I"$(unwarp sources --include)" driver.c $(unwarp sources) -o driver
    """
    from unwarp.api.sources import sources

    found = sources(library)
    show(str(found.include) if include else "\n".join(map(str, found.files)))
    return 0
