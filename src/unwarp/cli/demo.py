"""`unwarp demo`: the whole job on a simulated device, with no input."""

from shlex import quote
from typing import TYPE_CHECKING

import click

from unwarp.cli import options
from unwarp.cli.terminal import show
from unwarp.time import format_duration

if TYPE_CHECKING:
    from unwarp.api.demo import Demo
    from unwarp.showcase.score import Score

_EXAMPLES = 3


@click.command("demo", short_help="See the whole job on a simulated device.")
@click.argument("folder", default=".", type=click.Path(file_okay=False))
@click.option("--live", is_flag=True, help="Show merge --follow instead. This leaves no file.")
@options.force
def command(folder: str, live: bool, force: bool) -> int:
    """Record a host and a simulated FPGA whose clock drifts, and put them on one timeline.

    Leaves demo-input/, merged/ and report.html in FOLDER, which is the current one by default.

    \b
    Examples:
      unwarp demo
      unwarp demo first-try/
      unwarp demo --live
    """
    if live:
        from unwarp.cli.live_demo import show_live

        return show_live()
    from unwarp.api.demo import demo

    done = demo(folder, force=force)
    show("\n\n".join([_story(done), _commands(done)]))
    return int(not done.merged.ok)


def _scored(done: "Demo", score: "Score") -> str:
    """Both scores list the same requests: some of those that the naive clock got wrong."""
    wrong = done.before.impossible
    lines = [
        f"{len(score.impossible)} of {len(score.durations_ns)} requests finish before they start."
    ]
    for request in wrong[:: -(len(wrong) // _EXAMPLES + 1)][::-1]:
        span_ns = score.durations_ns[request]
        side = "BEFORE" if span_ns < 0 else "after"
        lines.append(
            f"  id {request}: app:complete is {format_duration(abs(span_ns))} {side} fpga:dma_start"
        )
    lines.append(
        f"Against the truth, the FPGA's times are off by {format_duration(score.median_error_ns)}"
        f" at the median and {format_duration(score.worst_error_ns)} at worst."
    )
    return "\n   ".join(lines)


def _story(done: "Demo") -> str:
    from unwarp.showcase.simulation import HZ, RATE_PPM, REQUESTS, WANDER_PPM

    return f"""\
1. Recorded {REQUESTS} requests from this host to a simulated FPGA, in {done.trace}.
   Its {HZ // 10**6} MHz crystal runs {RATE_PPM} ppm fast, and wanders by {WANDER_PPM} ppm. \
unwarp is told neither.

2. With a naive clock (one reading of the counter, then its nominal rate):
   {_scored(done, done.before)}

3. After unwarp merge:
   {_scored(done, done.after)}
   {done.after.within_bounds} of {done.after.events} true times lie within the bounds that \
their events carry."""


def _commands(done: "Demo") -> str:
    from unwarp.showcase.simulation import COMPLETE, HZ, RETIME, RULE, SAMPLES, START

    paths = done.trace, done.merged.output, done.report
    trace, merged, report = (quote(str(path)) for path in paths)
    return f"""\
To do the same yourself:
  unwarp check {trace} --rule '{START} < {COMPLETE} by id'
  unwarp merge {trace} --retime '{RETIME}' --hz {HZ // 10**6}e6 --no-daemon \\
      --samples '{SAMPLES}' \\
      --rule '{RULE}' \\
      -o {merged} --html {report} --force
  unwarp order {merged} '{START} < {COMPLETE} by id'

The merged trace is {done.merged.output}/. Open the report in a browser: {done.report}"""
