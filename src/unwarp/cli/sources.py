"""`unwarp sources`: where the recorder's C files are."""

import click

from unwarp.cli.terminal import show


@click.command("sources", short_help="Print the paths of the recorder's C files.")
@click.option("--include", is_flag=True, help="Print the folder of unwarp_record.h instead.")
def command(include: bool) -> int:
    """Print the paths of the recorder's C files, to build into your program.

    \b
    Example:
      cc -O2 -pthread -I"$(unwarp sources --include)" driver.c $(unwarp sources) -o driver
    """
    from unwarp.api.sources import sources

    found = sources()
    show(str(found.include) if include else "\n".join(map(str, found.files)))
    return 0
