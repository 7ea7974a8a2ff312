"""Where a report may go. Commands ask before they start their work."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from unwarp.errors import UnwarpError
from unwarp.formats import is_trace_folder
from unwarp.output import SIDE_FOLDER, AnyPath, check_target, staged

if TYPE_CHECKING:
    from unwarp.report.html.page import Page


@dataclass(frozen=True)
class Target:
    """A path at which a report may be written."""

    path: Path
    force: bool

    @classmethod
    def checked(
        cls, html: AnyPath, force: bool, inputs: Iterable[AnyPath], output: AnyPath | None = None
    ) -> "Target":
        """Refuse a path that is taken, lies in an input, or would spoil the command's `output`."""
        path = Path(html)
        given = map(Path, inputs)
        # A trace may be named by one of its files, and a report there would be taken for another.
        roots = [each.parent if is_trace_folder(each.parent) else each for each in given]
        check_target(path, force, roots)
        if output is not None:
            _check_beside(path, Path(output))
        return cls(path, force)

    def write(self, page: "Page", executor: Executor | None = None) -> None:
        from unwarp.report.html.page import write_page

        with staged(self.path, self.force) as new:
            write_page(page, new, executor)


def _check_beside(path: Path, output: Path) -> None:
    report, folder = path.resolve(), output.resolve()
    if folder.is_relative_to(report):
        raise UnwarpError(path, f"is needed for the output {output}", "Choose another name.")
    harmless = report.parent in (folder, folder / SIDE_FOLDER) and report.suffix == ".html"
    if report.is_relative_to(folder) and not harmless:
        raise UnwarpError(
            path,
            "readers of the output could take a file there for a part of a trace",
            f"Write it to {output / 'report.html'}, or outside {output}.",
        )
