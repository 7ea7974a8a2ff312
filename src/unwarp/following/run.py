"""The loop of a live merge: read what is new, and let out what nothing can come before any more.

An event waits `delay` from when it was read, or until its own source is that far past it. It also
waits for every stream that is behind it, unless that has been silent for `delay`.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.following.checking import Check
from unwarp.following.clock import PacedClock
from unwarp.following.device import LiveDevice
from unwarp.following.evidence import Matches, SampleEvents, SampleFile
from unwarp.following.hosts import LiveHost, Reference, source_at
from unwarp.following.pool import Pool
from unwarp.following.refusals import refuse_unless_followable
from unwarp.following.rows import DeviceRows
from unwarp.formats import root_of
from unwarp.merging.hosts import folder_name
from unwarp.merging.job import Device, Host, Job
from unwarp.merging.trace_events import EventFields
from unwarp.model import Batch
from unwarp.rules import Rule
from unwarp.tables.device import stem_of
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND, format_duration

_HELD_EVENTS = 1 << 21  # of one source, for each second of delay; then it is not read
_AHEAD_EVENTS = 1 << 16  # a file's backlog is not read further ahead of the output
_LATE = Diagnosis(
    "late-event/live",
    Verdict.BENIGN,
    "Some events came after later ones had been printed.",
    "Their source was silent for longer than --delay, or wrote them that much out of order.",
    'They are printed out of order, with "late": true. A longer --delay waits for them.',
)


class Output(NamedTuple):
    """Events in time order, of which the first few may be late."""

    batch: Batch
    late: int


class Follower:
    """`step` never waits. With a folder to `keep` rows in, `job` can be merged afterwards."""

    def __init__(self, job: Job, delay_ns: int, idle_ns: int, keep: Path | None = None) -> None:
        refuse_unless_followable(job)
        self._delay_ns, self._idle_ns, self._keep = delay_ns, idle_ns, keep
        self._pool, self._reference, self._names = Pool(), Reference(), set[str]()
        self._hosts, self._devices = list[LiveHost](), list[LiveDevice]()
        self._events, self._files = list[SampleEvents](), list[SampleFile]()
        with ExitStack() as self._stack:
            hosts = list(map(self._add_host, job.hosts))
            devices = [self._add_device(each, job) for each in job.devices]
            self._stack = self._stack.pop_all()
        self.job = replace(job, hosts=hosts, devices=devices)
        matched, others = (
            dict.fromkeys(link for text in texts for link in Rule.parse(text).links())
            for texts in (job.match, job.rules)
        )
        self._matches = [Matches(link, self._reference, self._pool) for link in matched]
        self._checks = [Check(link, self._pool, link in matched) for link in matched | others]
        self._sources: list[LiveHost | LiveDevice] = [*self._hosts, *self._devices]
        self._unchecked = [each.wanted for each in self._events]
        self._started_ns: int | None = None
        self._printed_ns = self._limit_ns = OPEN_EARLY
        self.findings: list[Finding] = []  # for the caller to take
        self.is_behind = self.is_done = False  # more could be read at once; all has been let out

    def close(self) -> None:
        self._stack.close()

    def _named(self, wanted: str) -> str:
        self._names.add(name := folder_name(wanted, self._names))
        return name

    def _copy(self, folder: str, path: object) -> Path | None:
        if not self._keep:
            return None
        (self._keep / folder).mkdir()
        return self._keep / folder / ("device" if path == "-" else Path(str(path)).name)

    def _add_host(self, host: Host) -> Host:
        place = str(host.path) if "://" in str(host.path) else str(root_of(Path(host.path)))
        name = self._named(host.name or Path(place).resolve().name)
        source = source_at(place, name)
        source.is_kept = bool(self._keep)
        self._stack.callback(source.close)
        self._hosts.append(LiveHost(source, host.same_clock, self._reference, self._pool))
        return replace(host, path=source.path, name=name)

    def _add_device(self, device: Device, job: Job) -> Device:
        path, samples = str(device.path), device.samples
        name = self._named(device.name or ("device" if path == "-" else stem_of(path)))
        rows = DeviceRows(device, name, self._pool, copy := self._copy(name, path))
        self._stack.callback(rows.feed.close)
        clock = PacedClock(name, device.limits or job.limits, self._delay_ns)
        self._devices.append(LiveDevice(rows, clock, self._reference, device.start, self._delay_ns))
        if EventFields.spelled(samples):
            self._events.append(SampleEvents(str(samples), clock, self._reference, self._pool))
        elif samples is not None:
            kept = self._copy(self._named(f"{name}-samples"), samples)
            self._files.append(SampleFile(str(samples), clock, self._reference, kept))
            self._stack.callback(self._files[-1].feed.close)
            samples = kept or samples
        return replace(device, path=copy or path, name=name, samples=samples)

    def step(self, now_ns: int, stop: bool = False) -> Iterator[Output]:
        """`now_ns` is a steady real time. From `stop` on, only what is there is still read."""
        is_first = self._started_ns is None
        self._started_ns = now_ns if self._started_ns is None else self._started_ns
        feeds = [*self._sources, *(each.feed for each in self._files)]
        is_last = stop or (not is_first and all(f.has_ended(self._idle_ns) for f in feeds))
        is_all_read = self._read(now_ns, is_last)
        if self._unchecked and self._pool.streams and all(map(self._has_ended, self._hosts)):
            while self._unchecked and all(h.unread_ns == OPEN_LATE for h in self._hosts):
                self._unchecked.pop().require()
        if is_last and is_all_read:
            yield from self.flush(now_ns)
        else:
            yield from self._release(now_ns, is_last, False)

    def flush(self, now_ns: int) -> Iterator[Output]:
        """Let out all that is held."""
        yield from self._release(now_ns, True, True)
        for device in self._devices:
            if batches := device.timeless():
                yield Output(self._pool.in_order(batches), 0)
            self.findings += device.findings
        for check in self._checks:
            self.findings += check.findings(now_ns, is_last=True)
        self.is_done = True

    def unknown_names(self) -> Iterator[UnwarpError]:
        """Yield what is wrong with each event or field that was named and has not been declared."""
        for wanted in (*self._unchecked, *(side for each in self._checks for side in each.sides)):
            try:
                wanted.require()
            except UnwarpError as error:
                yield error

    def _has_ended(self, source: LiveHost | LiveDevice) -> bool:
        return source.has_ended(self._idle_ns)

    def _is_full(self, source: LiveHost | LiveDevice) -> bool:
        if source.count > _HELD_EVENTS * max(self._delay_ns / SECOND, 1):
            return True
        is_ahead = self._limit_ns + self._delay_ns + SECOND < source.unread_ns < OPEN_LATE
        return is_ahead and source.count > _AHEAD_EVENTS and not source.is_pipe

    def _read(self, now_ns: int, is_last: bool) -> bool:
        """Read each source that has room, and return whether none has more."""
        self.is_behind, is_all_read = False, True
        for source in self._sources:
            is_timeless = isinstance(source, LiveDevice) and not source.has_spoken
            if self._is_full(source) and not (is_last and is_timeless):
                is_all_read = False
                continue
            batches, findings = source.read(now_ns, is_last)
            self.findings += findings
            self.is_behind |= source.has_more
            for batch in batches:
                for each in self._events if isinstance(source, LiveHost) else ():
                    self.findings += each.see(batch)
                for link in self._matches:
                    link.see(batch, max(each.count for each in self._sources), now_ns)
        for file in self._files:
            self.findings += file.read(is_last)
            self.is_behind |= file.feed.has_more
        clocks = [device.clock for device in self._devices]
        for link in self._matches:
            self.findings += link.give(clocks, now_ns, 0 if is_last else self._delay_ns // 2)
        return is_all_read and not self.is_behind

    def _limit(self, now_ns: int, is_last: bool) -> int:
        """Return the time up to which events may be let out."""
        since_ns, limit_ns = now_ns - self._delay_ns, OPEN_LATE
        assert self._started_ns is not None
        for source in self._sources:
            if (unread_ns := source.unread_ns) != OPEN_LATE:
                limit_ns = min(limit_ns, unread_ns - self._delay_ns)
            if is_last or self._has_ended(source):
                continue
            if self._started_ns > since_ns and not source.has_spoken:
                return OPEN_EARLY
            passed_ns, young_ns = source.passed_ns(since_ns), source.youngest_ns(since_ns)
            behind_ns = OPEN_EARLY if passed_ns == OPEN_LATE else passed_ns - self._delay_ns
            limit_ns = min(limit_ns, passed_ns, max(young_ns - 1, behind_ns))
        return max(limit_ns, OPEN_EARLY)

    def _release(self, now_ns: int, is_last: bool, is_all: bool) -> Iterator[Output]:
        is_behind = any(host.has_more for host in self._hosts)
        is_behind |= any(file.feed.has_more for file in self._files)
        while True:
            devices = [device for device in self._devices if device.rows.hz]
            for device in self._devices:
                device.settle(now_ns, is_behind)
            limit_ns = self._limit_ns = OPEN_LATE if is_all else self._limit(now_ns, is_last)
            ready_ns = min((device.clock.ready_ns for device in devices), default=OPEN_LATE)
            yield from self._let_out(min(limit_ns, ready_ns), now_ns)
            if ready_ns == OPEN_LATE or ready_ns > limit_ns:
                break
            for device in devices:
                if device.rows.hz and device.clock.ready_ns == ready_ns:
                    self.findings += device.clock.feed(device.rows.hz)
        for device in self._devices:
            self.findings += device.findings
            device.findings = []
        for check in self._checks:
            self.findings += check.findings(now_ns)

    def _let_out(self, limit_ns: int, now_ns: int) -> Iterator[Output]:
        batches: Sequence[Batch] = [
            batch for source in self._sources for batch in source.take(limit_ns, self._printed_ns)
        ]
        if not batches:
            return
        for check in self._checks:
            for batch in batches:
                check.see(batch, now_ns)
        batch = self._pool.in_order(batches)
        times = batch.events["time_ns"]
        if late := int(times.searchsorted(self._printed_ns)):
            stream = batch.streams[batch.packets["stream"][batch.events["packet"][0]]]
            by_ns = self._printed_ns - int(times[0])
            detail = f"One is {format_duration(by_ns)} out of order."
            place = Place(stream.trace_name, None, by_ns, int(times[0]), detail)
            self.findings.append(_LATE.at_many([place], late, by_ns))
        self._printed_ns = max(self._printed_ns, int(times[-1]))
        yield Output(batch, late)
