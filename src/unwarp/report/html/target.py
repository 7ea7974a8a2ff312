"""Where a report goes: to a file, which commands check before their work, or to a notebook."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from unwarp.errors import UnwarpError
from unwarp.formats import is_trace_folder
from unwarp.output import SIDE_FOLDER, AnyPath, check_target, staged
from unwarp.showing import Shown
from unwarp.values import frozen

if TYPE_CHECKING:
    from unwarp.report.html.page import Page

Result = TypeVar("Result", bound=Shown)

_FRAME = (
    '<iframe title="unwarp report" sandbox="allow-scripts" allow="clipboard-write" '
    'style="width: 100%; height: 860px; border: 0" srcdoc="{}"></iframe>'
)


@frozen
class Target:
    """A path at which a report may be written."""

    path: Path
    force: bool

    @classmethod
    def checked(
        cls,
        html: AnyPath,
        force: bool,
        inputs: Iterable[AnyPath],
        output: AnyPath | None = None,
        is_repair: bool = False,
    ) -> "Target":
        """Refuse a path that is taken, lies in an input, or would spoil the command's `output`."""
        path = Path(html)
        given = map(Path, inputs)
        # A trace may be named by one of its files, and a report there would be taken for another.
        roots = [each.parent if is_trace_folder(each.parent) else each for each in given]
        check_target(path, force, roots)
        if output is not None:
            _check_beside(path, Path(output), is_repair)
        return cls(path, force)

    def write(self, page: "Page", executor: Executor | None = None) -> None:
        from unwarp.report.html.page import rendered

        with staged(self.path, self.force) as new:
            new.write_bytes(rendered(page, executor))


def reported(
    result: Result,
    page: Callable[[], "Page"],
    target: Target | None,
    executor: Executor | None = None,
) -> Result:
    """Write a result's page if there is a target, and let a notebook show it."""

    def framed() -> str:
        from html import escape

        from unwarp.report.html.page import rendered

        return _FRAME.format(escape(rendered(page()).decode()))

    if target:
        target.write(page(), executor)
    options = copy_context()  # what was stated about the formats
    return result._shown_by(lambda: options.run(framed))


def _check_beside(path: Path, output: Path, is_repair: bool) -> None:
    """The top of a repair may be a trace's own folder."""
    report, folder = path.resolve(), output.resolve()
    homes = [output / SIDE_FOLDER] if is_repair else [output, output / SIDE_FOLDER]
    if folder.is_relative_to(report):
        raise UnwarpError(path, f"is needed for the output {output}", "Choose another name.")
    harmless = report.parent in map(Path.resolve, homes) and report.suffix == ".html"
    if report.is_relative_to(folder) and not harmless:
        raise UnwarpError(
            path,
            "readers of the output could take a file there for a part of a trace",
            f"Write it to {homes[0] / 'report.html'}, or outside {output}.",
        )
