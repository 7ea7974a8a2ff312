"""`unwarp merge --follow`: events to standard output, and all else to standard error."""

import sys
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from unwarp.api.merge import merge
from unwarp.checks.watch import one_line
from unwarp.cli.signals import stopping
from unwarp.cli.terminal import discard_output, printable, warn
from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.following.session import Page, Session, json_pages
from unwarp.formats.earlier import stranger_in
from unwarp.merging.job import Job
from unwarp.merging.result import MergeResult, result_text
from unwarp.output import check_target
from unwarp.report.html.target import Target
from unwarp.report.text import counted, finding_text
from unwarp.time import SECOND

_REPEAT_S = 1.0
_PAGES_AHEAD = 8
#: After a signal, tracers get --delay to write what they hold, but no more than this. LTTng's
#: default live timer is 1 s.
_LINGER_NS = 2 * SECOND


class _Warner:
    """Says each finding at once, unless one like it has just been said. The summary has all."""

    def __init__(self) -> None:
        self._said: dict[tuple[str, str], float] = {}

    def __call__(self, finding: Finding) -> None:
        key, now = (finding.id, finding.cause), time.monotonic()
        if now - self._said.get(key, -_REPEAT_S) >= _REPEAT_S:
            self._said[key] = now
            warn(one_line(finding) + f" ({finding.count:,} like it)" * (finding.count > 1))


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def follow(job: Job, delay_ns: int, idle_ns: int, html: str | None, force: bool) -> int:
    if job.output:
        check_target(Path(job.output), force, job.files, stranger_in)
    if html and not job.output:
        raise UnwarpError(None, "--html describes the merged folder", "Name one with -o.")
    if html and job.output:
        Target.checked(html, force, job.files, job.output)
    with closing(session := Session(job, delay_ns, idle_ns, _Warner())):
        try:
            _print_events(session, min(delay_ns, _LINGER_NS))
            _sum_up(session)
            if job.output:
                _say(f"\n{result_text(_merged(session.follower.job, html, force))}")
        except BaseException:
            if folder := session.spare_rows():  # a pipe cannot be read again
                warn(f"The rows that were read are in {folder}")
            raise
    return 0


def _print_events(session: Session, linger_ns: int) -> None:
    """Another thread spells and writes, so that reading goes on meanwhile."""

    def write(page: Page) -> None:
        try:
            sys.stdout.buffer.writelines(page())
            sys.stdout.buffer.flush()
        except OSError as error:
            discard_output()
            session.stop()
            if not isinstance(error, BrokenPipeError):
                raise

    pa.enable_signal_handlers(False)  # else a signal would cancel the rows that it is parsing
    with stopping(lambda: session.stop(linger_ns)), ThreadPoolExecutor(1) as writer:
        pending = deque[Future[None]]()
        for page in json_pages(session.outputs()):
            pending.append(writer.submit(write, page))
            while pending and (pending[0].done() or len(pending) > _PAGES_AHEAD):
                pending.popleft().result()
        for each in pending:
            each.result()


def _sum_up(session: Session) -> None:
    for error in session.follower.unknown_names():
        warn(str(error))
    texts = (finding_text(each, has_json=False) for each in session.findings.worst_first())
    why = "it was stopped" if session.is_stopped else "its sources had ended"
    _say("\n\n".join([*texts, f"Followed {counted(session.events, 'event')}, until {why}."]))


def _merged(job: Job, html: str | None, force: bool) -> MergeResult:
    return merge(
        *job.hosts,
        output=job.output,
        devices=job.devices,
        match=job.match,
        rules=job.rules,
        limits=job.limits,
        html=html,
        force=force,
        to=job.to,
    )
