"""Say which files of a folder were not read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from unwarp.cli.terminal import warn


@contextmanager
def warning_of_passed(named: Sequence[str]) -> Iterator[None]:
    from unwarp.formats.find import noting_passed
    from unwarp.report.text import counted

    with noting_passed() as passed:
        yield
    given = {Path(each).resolve() for each in named}
    if rest := sorted(path for path in passed if path.resolve() not in given):
        count = counted(len(rest), "file")
        warn(
            f"Not read: {count}, such as {rest[0]}. Name a table or a log that lies beside traces."
        )
