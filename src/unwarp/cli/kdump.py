"""`unwarp kdump`: list a ktrace file of any BSD, with kdump's own flags."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from unwarp.cli import options
from unwarp.cli.terminal import warn
from unwarp.errors import UnwarpError
from unwarp.finding import Finding


@contextmanager
def _seekable(name: str) -> Iterator[Path]:
    """Yield the file, or a copy of what a pipe holds: the reader looks ahead and back."""
    if name != "-" and Path(name).is_file():
        yield Path(name)
        return
    if name != "-" and Path(name).is_dir():
        raise UnwarpError(name, "is a folder, not a ktrace file", "unwarp dump reads any trace.")
    with click.open_file(name, "rb") as source, tempfile.TemporaryDirectory() as folder:
        with Path(folder, "stdin").open("wb") as copy:
            shutil.copyfileobj(source, copy)
        yield Path(folder, "stdin")


def _warn(finding: Finding) -> None:
    sys.stdout.flush()
    for place in finding.places:
        warn(f"{place.file}, byte {place.offset}: {finding.code}: {place.detail}")
    if more := finding.count - len(finding.places):
        warn(f"{finding.code}: {more:,} more places like these")


@options.command("kdump", "List a BSD ktrace file, as kdump does.")
@click.argument("path", metavar="[FILE]", required=False, type=click.Path(allow_dash=True))
@click.option(
    "-f", "file", type=click.Path(allow_dash=True), metavar="FILE", help="Instead of ktrace.out."
)
@click.option("-T", "absolute", is_flag=True, help="Show seconds since the epoch.")
@click.option("-E", "elapsed", is_flag=True, help="Show seconds since the first line.")
@click.option("-R", "relative", is_flag=True, help="Show seconds since the previous line.")
@click.option("-H", "threads", is_flag=True, help="Show thread ids. NetBSD's always are.")
@click.option("-p", "pid", type=int, metavar="PID", help="Only this process (FreeBSD: or thread).")
@click.option(
    "-t",
    "letters",
    metavar="LETTERS",
    help="Only these types: c calls, n paths, i I/O, s signals, w switches, and the other "
    "letters of the file's own system; A for all, - to subtract.",
)
@click.option(
    "-m", "data_bytes", type=click.IntRange(0), metavar="BYTES", help="Show at most this much I/O."
)
@partial(options.of_formats, only="ktrace")
def command(
    path: str | None,
    file: str | None,
    absolute: bool,
    elapsed: bool,
    relative: bool,
    threads: bool,
    pid: int | None,
    letters: str | None,
    data_bytes: int | None,
) -> None:
    """List the records of a ktrace file from any BSD, word size and byte order.

    A step back is printed with its true size. Damage is named on standard error, and stepped over.

    \b
    Examples:
      unwarp kdump -R
      unwarp kdump -f ktrace.out -T -p 693 -t cn
    """
    from unwarp.formats.ktrace.kdump import Style, kdump_pages

    if path and file:
        raise click.UsageError("Give one file: with -f, or without.")
    style = Style(absolute, elapsed, relative, threads, pid, letters, data_bytes)
    with _seekable(file or path or "ktrace.out") as source:
        for page in kdump_pages(source, style, _warn):
            sys.stdout.buffer.write(page)
