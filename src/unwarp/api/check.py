"""Can these timestamps be trusted?"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING

from unwarp.api.arguments import Strings, strings
from unwarp.api.cluster import Paths, workers_may_die
from unwarp.checks.counters import Counter
from unwarp.checks.diagnose import Report, diagnose
from unwarp.errors import UnwarpError
from unwarp.formats.find import open_traces
from unwarp.model import Trace
from unwarp.output import AnyPath
from unwarp.report.html.target import Target, reported
from unwarp.threads import offering
from unwarp.timeline.selection import Selection

if TYPE_CHECKING:
    from unwarp.report.html.page import Page


def check(
    *paths: AnyPath,
    rules: Strings = (),
    counter: str | None = None,
    executor: Executor | None = None,
    html: AnyPath | None = None,
    force: bool = False,
    begin: str | int | None = None,
    end: str | int | None = None,
) -> Report:
    """Check the traces in some files and folders.

    `rules` are orders that must hold, such as `"submit < done by id"`. `counter` states a
    hardware counter's width and rate, such as `"32@48e6"`. The reading is spread over
    `executor`, whose workers must see the same files, or else over this machine's cores.
    `html` names a report to write, and `force` lets it replace a file. If the report cannot hold
    all events, it takes those from `begin` to `end`; all are checked either way.
    """
    if html is None and (begin, end) != (None, None):
        raise UnwarpError(None, "--begin and --end choose the events of a report", "Add --html.")
    target = None if html is None else Target.checked(html, force, paths)
    rules, given = strings(rules), Paths(paths, executor)
    with workers_may_die(), offering(executor):
        traces = open_traces(given.opened, unfinished=True)
        chosen = Selection.parse([s for trace in traces for s in trace.streams], begin, end)
        report = check_traces(traces, rules, counter, executor)

        def page() -> "Page":
            from unwarp.repair.page import checking
            from unwarp.report.html.pages import check_page

            return check_page(checking(paths, traces, rules, counter, html), report, chosen)

        result = replace(report, findings=given.as_given(report.findings))
        return reported(result, page, target, executor)


def check_traces(
    traces: Sequence[Trace],
    rules: Sequence[str] = (),
    counter: str | None = None,
    executor: Executor | None = None,
) -> Report:
    """Check traces that are already open."""
    stated = Counter.parse(counter) if counter else None
    broken = []
    if rules or any(stream.has_ties for trace in traces for stream in trace.streams):
        from unwarp.checks.causality import check_rules

        broken = check_rules(traces, rules)
    return diagnose(traces, stated, executor)[0].with_findings(broken)
