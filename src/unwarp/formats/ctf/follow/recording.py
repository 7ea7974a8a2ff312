"""Follow a recorder that still runs. A live clock for each CPU and device gives the times.

Its files are held open, because its close removes them.
"""

import fcntl
import os
import struct
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from unwarp import native
from unwarp.clock.limits import Limits
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Place
from unwarp.formats.ctf.checks.loss import LOST_EVENTS
from unwarp.formats.ctf.follow.rings import LIMITS, MANIFEST, Ring
from unwarp.formats.ctf.metadata.load import load_metadata
from unwarp.formats.ctf.read.damage import BAD_EVENT
from unwarp.formats.ctf.read.trace import METADATA
from unwarp.formats.ctf.recorded_clock import SAMPLE, limits_of
from unwarp.formats.ctf.recording import BUFFERS
from unwarp.formats.growing import Growing, Named, News
from unwarp.guesses.live import FEED_ROWS, HANDED_IN_NS
from unwarp.live.clock import LiveClock
from unwarp.model import EVENT, PLACED, Batch, Bytes, Catalog, Ints, Records
from unwarp.schema import ClockKind, Float, Integer
from unwarp.time import OPEN_EARLY, OPEN_LATE

_DEVICE_HEAD = np.dtype([("name", "S80"), *LIMITS, ("bits", "u8")])
_COUNTER, _EXPLICIT, _FIRST_DEVICE = range(3)
_BEFORE_CPU_ID = 80  # bytes of a packet's preamble


class GrowingRecording(Growing):
    def __init__(self, path: Path, name: str) -> None:
        """Raises FileNotFoundError if the recorder has not quite begun, or has just finished."""
        self.path, self._name, self._folder = path, name, (path / BUFFERS).parent
        with ExitStack() as self._files:
            self._buffers, self._declared = self._open(BUFFERS.name), self._open("events")
            self._declared_bytes = -1
            self._describe()
            buffers = np.asarray(np.memmap(f"/dev/fd/{self._buffers}", np.uint8, "r"))
            self._manifest = manifest = buffers[: MANIFEST.itemsize].view(MANIFEST)[0]
            if manifest["overwrite"]:
                cause = "is recorded in overwrite mode, which cannot be followed"
                raise UnwarpError(path, cause, "Record in discard mode.")
            self._files = self._files.pop_all()
        self._rings = [Ring(buffers, manifest, cpu) for cpu in range(manifest["cpus"])]
        self._clocks: dict[str, LiveClock] = {}
        self._devices: list[tuple[str, int]] = []  # each one's stream, and its file of samples
        self._last_ns = dict[str, int]()
        self._reached_ns = dict.fromkeys(self._rings, OPEN_EARLY)
        self._events = self._lost = 0

    def _open(self, name: str) -> int:
        fd = os.open(self._folder / name, os.O_RDONLY)
        self._files.callback(os.close, fd)
        return fd

    def close(self) -> None:
        self._files.close()

    def has_ended(self, idle_ns: int) -> bool:
        try:
            fcntl.flock(self._buffers, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        fcntl.flock(self._buffers, fcntl.LOCK_UN)
        return True

    def _describe(self) -> None:
        if (size := os.fstat(self._declared).st_size) == self._declared_bytes:
            return
        with tempfile.TemporaryDirectory(prefix="unwarp-") as folder:
            failed = native.call("unwarp_follow_describe", bytes(self.path), os.fsencode(folder))
            if failed and self._declared_bytes < 0:
                status = os.fstat(self._buffers)
                if status.st_size and self.has_ended(0) and (self.path / BUFFERS).exists():
                    raise UnwarpError(self.path, "is a damaged recording", "`unwarp fix` says how.")
                raise FileNotFoundError
            metadata = load_metadata(Path(self.path if failed else folder, METADATA))
        self._declared_bytes, self._clock = size, metadata.clocks[0]
        self._offset_ns = self._clock.to_ns(0)
        self._catalogs = [
            Catalog([each for each in metadata.event_classes if each.stream_class is kind])
            for kind in metadata.stream_classes
        ]
        payloads = ([kind for _, kind in each.payload.members] for each in self._catalogs[0])
        sizes = (
            [k.size // 8 if isinstance(k, Integer | Float) else -1 for k in p] for p in payloads
        )
        self._sizes = np.array([-1 if -1 in own else sum(own) for own in sizes], np.int64)

    def _live(self, name: str, head: np.void, bits: int = 64) -> LiveClock:
        if name not in self._clocks:
            unstated = Limits(bits=bits, no_daemon=self._clock.kind is not ClockKind.STEERED)
            limits, label = limits_of(head, unstated), f"{self._name}/{name}"
            self._clocks[name] = LiveClock(float(head["hz"]), limits, name=label)
        return self._clocks[name]

    def read(self, is_last: bool = False) -> News:
        news, is_dead = News(clocks=[(self._name, self._clock)]), self.has_ended(0)
        behind = [ring for ring in self._rings if ring.has_more]
        furthest = min(behind, key=self._reached_ns.__getitem__, default=None)
        for cpu, ring in enumerate(self._rings):
            if ring.spool is None:
                with suppress(FileNotFoundError):
                    ring.spool = self._open(f"cpu-{cpu}")
            if (ring is furthest or not ring.has_more) and (data := ring.read(is_dead)) is not None:
                self._describe()
                self._take(cpu, data, news)
        self._sample_devices(None, news)
        behind = [ring for ring in self._rings if ring.has_more]
        news.unread_ns = min(map(self._reached_ns.__getitem__, behind), default=OPEN_LATE)
        if news.batches:
            news.passed_ns[self._name] = max(self._reached_ns.values())
        lost = sum(ring.discarded for ring in self._rings)
        if is_dead and not behind:
            lost += sum(ring.committed for ring in self._rings) - self._events
        if lost > self._lost:
            count, self._lost = lost - self._lost, lost
            place = Place(str(self.path), detail=f"{count:,} events.", values={"count": count})
            news.findings.append(LOST_EVENTS.at(place, count))
        return news

    def _take(self, cpu: int, data: Bytes, news: News) -> None:
        ring = self._rings[cpu]
        rows, is_damaged = ring.records(data, self._sizes)
        if is_damaged:
            news.findings.append(BAD_EVENT.at(Place(str(self._folder / f"cpu-{cpu}"))))
        self._events += int((rows["id"] >= 0).sum())
        for domain in np.unique(rows["domain"]).tolist():
            own = rows[rows["domain"] == domain]
            if domain == _COUNTER:
                name, times = f"cpu_{cpu}", self._by_counter(f"cpu_{cpu}", own, news.findings)
                own = own[own["id"] >= 0]
            elif domain == _EXPLICIT:
                name, times = "explicit", np.tile(own["time"] + self._offset_ns, (3, 1))
            else:
                name, times = self._by_device(domain - _FIRST_DEVICE, own, news)
            if not len(own):
                continue
            events = np.zeros(len(own), EVENT)
            events["time_ns"], events["earliest_ns"], events["latest_ns"] = times
            events["start"], events["size_bits"] = 8 * own["start"], 8 * own["size"]
            events["class_id"], events["flags"] = own["id"], PLACED * (domain != _EXPLICIT)
            stream = Named(self._name, name, self._clock, self._catalogs[domain != _COUNTER])
            stream.files, stream.disorder_ns = [self.path], OPEN_LATE
            preamble = bytes(_BEFORE_CPU_ID) + struct.pack("=I", cpu)
            news.batches.append(Batch.of_records(stream, events, data, preamble))
            self._reached_ns[ring] = int(times[0, -1])

    def _by_counter(self, name: str, rows: Records, findings: list[Finding]) -> Ints:
        clock, parts = self._live(name, self._manifest), [np.zeros((3, 0), np.int64)]
        for part in np.split(rows, np.flatnonzero(rows["id"] < 0)[FEED_ROWS::FEED_ROWS]):
            samples, ticks = part[part["id"] < 0], part["time"][part["id"] >= 0]
            sides = (samples[side] + self._offset_ns for side in ("order", "after_ns"))
            findings += clock.sample(samples["time"], *sides)
            parts.append(np.array(clock.place(ticks)))
        times = np.hstack(parts)
        times[0] = np.maximum.accumulate(times[0].clip(self._last_ns.get(name)))
        self._last_ns[name] = int(times[0].max(initial=self._last_ns.get(name, OPEN_EARLY)))
        ahead_ns = int(self._manifest["read_ahead_ns"])
        times[2] = np.maximum(times[2].clip(None, OPEN_LATE - ahead_ns) + ahead_ns, times[0])
        return times

    def _sample_devices(self, until_ns: int | None, news: News) -> None:
        """Open the files of new devices. Feed their clocks up to the first sample after a time."""
        with suppress(FileNotFoundError):
            while (self._folder / f"device-{len(self._devices)}").stat().st_size:
                fd = self._open(f"device-{len(self._devices)}")
                head = np.frombuffer(os.read(fd, _DEVICE_HEAD.itemsize), _DEVICE_HEAD)[0]
                name = f"device_{head['name'][:64].decode(errors='replace')}"
                self._live(name, head, int(head["bits"]))
                self._devices.append((name, fd))
        for name, fd in self._devices if until_ns is not None else ():
            while len(samples := _next_samples(fd)):
                sides = [samples[side] + self._offset_ns for side in ("before_ns", "after_ns")]
                news.findings += self._clocks[name].sample(samples["ticks"], *sides)
                if until_ns is not None and sides[0][-1] > until_ns:
                    break

    def _by_device(self, number: int, rows: Records, news: News) -> tuple[str, Ints]:
        seen_ns = rows["order"] + self._offset_ns
        self._sample_devices(int(seen_ns[-1]), news)
        if number >= len(self._devices):
            return f"device_{number}", np.array([seen_ns, 0 * seen_ns + OPEN_EARLY, seen_ns])
        name = self._devices[number][0]
        times = np.array(self._clocks[name].place(rows["time"], seen_ns))
        # One that seems so old may be from after a reset that no sample has shown yet.
        np.copyto(times[2], seen_ns, where=times[2] < seen_ns - HANDED_IN_NS)
        return name, times


def _next_samples(fd: int) -> Records:
    whole = (os.fstat(fd).st_size - os.lseek(fd, 0, os.SEEK_CUR)) // SAMPLE.itemsize
    return np.frombuffer(os.read(fd, min(whole, FEED_ROWS) * SAMPLE.itemsize), SAMPLE)
