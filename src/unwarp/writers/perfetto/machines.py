"""Tracks for events that name their own process and thread, each on the machine that it ran on.

Every machine has a sequence of packets to itself. The times are already on one timeline, so its
clock snapshot says that its clocks read what every other machine's do.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from unwarp.model import MACHINE_KEY, Trace, first_ns
from unwarp.rules.clocks import Clocks
from unwarp.writers.perfetto import wire
from unwarp.writers.perfetto.meaning import names_its_track

_SPARE_IDS = 5_000_000  # beyond those of Linux


class Lane(NamedTuple):
    """Where an event says that it belongs. An id that is not above 0 is unknown."""

    pid: int
    process: str
    tid: int
    thread: str
    number: int


class Machines:
    """`ids` has each stream's machine, or 0 if its events name no tracks."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        self._streams = [(trace, stream) for trace in traces for stream in trace.streams]
        self._names: dict[str, int] = {}
        self.ids, by_source = list[int](), dict[int, str]()
        for (trace, stream), source in zip(self._streams, Clocks.of(traces).sources, strict=True):
            own = by_source.setdefault(source, stream.clock.name if stream.clock else trace.name)
            name = str(trace.environment.get(MACHINE_KEY, own)) or trace.name
            is_shown = any(map(names_its_track, stream.catalog))
            self.ids.append(self._names.setdefault(name, len(self._names) + 1) if is_shown else 0)
        self._processes: dict[tuple[int, str, int, str], tuple[int, int]] = {}  # the UUID and id
        self._taken: dict[tuple[int, int], int] = {}  # an id, and the process that may yet use it
        self._spare = count(_SPARE_IDS)

    def first_packets(self, arguments: Iterable[str], shift_ns: int) -> Iterator[bytes]:
        if not self._names:
            return
        streams = [stream for _, stream in self._streams]
        is_dated = not shift_ns and all(each.clock and each.clock.absolute for each in streams)
        time_ns = max(first_ns(streams) or 0, 0)
        yield wire.clock_snapshot(time_ns, is_dated, 0)
        for name, machine in self._names.items():
            yield wire.first_packet((), arguments, machine) + wire.machine_name(name, machine)
            yield wire.clock_snapshot(time_ns, is_dated, machine)

    def _free(self, machine: int, wanted: int, process: int = -1) -> int:
        """Return an id that no other process or thread of a machine has."""
        while wanted <= 0 or self._taken.get((machine, wanted), process) != process:
            wanted = next(self._spare)
        self._taken[machine, wanted] = 0
        return wanted

    def declare(self, stream: int, lane: Lane, new_uuid: Callable[[], int]) -> tuple[int, bytes]:
        """Return the UUID of a new track, and the packets that declare it."""
        machine, packets = self.ids[stream], b""
        key = machine, self._streams[stream][0].name, lane.pid, lane.process
        if key not in self._processes:
            uuid, pid = self._processes[key] = new_uuid(), self._free(machine, lane.pid)
            self._taken[machine, pid] = uuid
            packets = wire.task_track(uuid, lane.process, pid, None, machine)
        (parent, pid), uuid = self._processes[key], new_uuid()
        if lane.number:
            return uuid, packets + wire.named_track(uuid, lane.thread, parent, machine)
        tid = self._free(machine, lane.tid, parent)
        return uuid, packets + wire.task_track(uuid, lane.thread, pid, tid, machine)
