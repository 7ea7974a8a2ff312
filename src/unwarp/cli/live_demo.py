"""`unwarp demo --live`: a live merge, scored against the truth as it goes."""

import time
from statistics import median_low

from unwarp.cli.terminal import show
from unwarp.finding import Finding
from unwarp.showcase import live, simulation
from unwarp.time import format_duration, format_seconds
from unwarp.timeline.events import Event

_SHOWN_EVERY = 80


def _tell(finding: Finding) -> None:
    show(f"\n{finding.verdict}  {finding.code}: {finding.summary}")


def _line(event: Event, true_ns: int | None) -> str:
    assert event.time_ns is not None
    line = f"  {format_seconds(event.time_ns)}  {event.name:<15}"
    if true_ns is None or event.earliest_ns is None or event.latest_ns is None:
        return line.rstrip()
    width, error = map(
        format_duration, (event.latest_ns - event.earliest_ns, event.time_ns - true_ns)
    )
    return f"{line} bounds {width} wide; off the truth by {error}"


def show_live() -> int:
    hz, delay = f"{simulation.HZ // 10**6}e6", f"{live.DELAY_NS // 10**6}ms"
    show(f"""\
A driver records {live.REQUESTS} requests, and logs the events of a simulated FPGA to a file.
The FPGA's crystal drifts, and at request {live.RESET_AT} its counter is reset.
Both are followed as they grow, as by:

  unwarp merge trace/ --device fpga.csv --hz {hz} --no-daemon --follow --delay {delay} \\
      --samples '{simulation.SAMPLES}' \\
      --rule '{simulation.RULE}'""")
    errors_ns, inside = list[int](), 0
    for event, true_ns in live.followed(_tell):
        if event.time_ns is not None and event.get("id", 1) % _SHOWN_EVERY == 0:
            if event.name == simulation.SUBMIT:
                age_ms = (time.time_ns() - event.time_ns) // 10**6
                show(f"\nRequest {event['id']}, {age_ms} ms ago:")
            show(_line(event, true_ns))
        if true_ns is not None and event.time_ns is not None:
            errors_ns.append(abs(event.time_ns - true_ns))
            inside += (event.earliest_ns or 0) <= true_ns <= (event.latest_ns or true_ns)
    total = 2 * live.REQUESTS
    show(f"""
The FPGA's times are off by {format_duration(median_low(errors_ns))} at the median.
{inside} of {total} true times lie within the bounds that their events came out with.""")
    return int(inside != total)
