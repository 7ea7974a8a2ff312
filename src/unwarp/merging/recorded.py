"""Make a recorder's devices clocks of the merge, so that matched events and limits refine them.

The recorder placed their events from samples alone. Those samples become the stated evidence,
and the events get their ticks back. That needs a recording on the reference clock: on another,
the device's events may be all that links its host.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Protocol, runtime_checkable

import numpy as np

from unwarp.clock.evidence import Evidence
from unwarp.clock.limits import Limits
from unwarp.errors import UnwarpError
from unwarp.merging.devices import Nominal
from unwarp.merging.hosts import Hosts, folder_name
from unwarp.merging.job import Job
from unwarp.merging.nodes import Node
from unwarp.model import PLACED, Batch, Ints, Request, Retiming, Stream, first_ns
from unwarp.rules import Rule
from unwarp.rules.fields import find_classes
from unwarp.schema import Clock
from unwarp.values import frozen


@runtime_checkable
class _Sampled(Protocol):
    """The retiming of a stream whose tracer placed it."""

    def device(
        self, stream: Stream, unstated: Limits
    ) -> tuple[float, Limits, Evidence, Callable[[Ints], Ints]] | None:
        """Return its counter's rate, limits and samples, and what turns its times into ticks."""


@frozen
class _Counted(Retiming):
    ticks_at: Callable[[Ints], Ints]

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        for batch in stream.batches(request):
            if len(batch):
                batch.events["ticks"] = self.ticks_at(batch.events["time_ns"]).view(np.uint64)
                batch.events["flags"] &= ~np.array(PLACED, batch.events["flags"].dtype)
            packets = batch.packets.copy()
            packets["begin_bits"] = packets["end_bits"] = 0
            yield replace(batch, packets=packets)


def _is_matched(stream: Stream, job: Job) -> bool:
    """Whether the stream holds an event that is evidence. Its catalog is the whole trace's."""
    named = set()
    for name in (name for text in job.match for name in Rule.parse(text).events):
        with suppress(UnwarpError):
            named |= find_classes([stream], name, name)
    return bool(named) and any(
        batch.catalog[class_id] in named
        for batch in stream.batches(Request(fields=False))
        for class_id in np.flatnonzero(np.bincount(batch.events["class_id"])).tolist()
    )


def recorded_devices(job: Job, hosts: Hosts, taken: set[str]) -> list[Node]:
    """Move the devices that the job says more about out of the reference's traces."""
    host, nodes = hosts.nodes[0], []
    for at, trace in enumerate(host.traces):
        if trace.name not in hosts.checked or trace.is_moved:
            continue
        for stream in trace.streams:
            sampled = next((each for each in stream.retimings if isinstance(each, _Sampled)), None)
            counter = sampled and sampled.device(stream, replace(job.limits, bits=64))
            if not counter or not (job.limits.no_daemon or _is_matched(stream, job)):
                continue
            hz, limits, samples, ticks_at = counter
            name = folder_name(stream.name.removeprefix("device_"), taken)
            clock = Clock(name, identity=f"recorded {name}")
            own = replace(trace, streams=[stream], findings=()).retimed(_Counted(ticks_at))
            start = (host.name, first_ns([stream]) or 0)
            own = own.retimed(Nominal(64, Fraction(hz), start), clock, name, name)
            nodes.append(Node(name, limits, [own], Fraction(hz), True, stated=(host, samples)))
            others = [each for each in host.traces[at].streams if each is not stream]
            host.traces[at] = replace(host.traces[at], streams=others)
            taken.add(name)
    return nodes
