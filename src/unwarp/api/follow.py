"""`unwarp.follow`: merge traces and devices while they are still being written."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from unwarp.api.arguments import Strings, strings
from unwarp.clock.limits import Limits
from unwarp.finding import Finding
from unwarp.following.session import Session
from unwarp.merging.job import Device, Host, Job
from unwarp.output import AnyPath
from unwarp.time import parse_duration
from unwarp.timeline.events import Event, events_of


def follow(
    *paths: AnyPath | Host,
    devices: Device | Iterable[Device] = (),
    match: Strings = (),
    rules: Strings = (),
    limits: Limits | None = None,
    delay: str = "1s",
    idle: str = "10s",
    on_finding: Callable[[Finding], object] = lambda _: None,
) -> Iterator[Event]:
    """Yield the events of growing sources in time order, until all of those have ended.

    The arguments are those of `merge`, and the flags of `merge --follow`. A late event has an
    earlier time than one before it. Each finding goes to `on_finding` when it is made.
    """
    hosts = [path if isinstance(path, Host) else Host(path) for path in paths]
    listed = [devices] if isinstance(devices, Device) else list(devices)
    job = Job(hosts, listed, strings(match), strings(rules), limits or Limits())
    with closing(Session(job, parse_duration(delay), parse_duration(idle), on_finding)) as session:
        for batch, _ in session.outputs():
            yield from events_of(batch.streams, [batch], None)
