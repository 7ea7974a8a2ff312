"""A bag as a trace: open the files of recordings, and work out every new time of a copy."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from unwarp.checks.times import TIMES_ONLY
from unwarp.finding import Finding
from unwarp.formats.bounds import saved_streams
from unwarp.formats.mcap import diagnoses
from unwarp.formats.mcap.contents import INNER, PUBLISH, STAMP, Contents, Origin
from unwarp.formats.mcap.folder import Listing, Totals
from unwarp.formats.mcap.recording import Recording, Stated
from unwarp.formats.mcap.sources import OTHER
from unwarp.formats.mcap.streams import LOG, BagStream, LogStream, StampStream
from unwarp.formats.mcap.write import NewTimes, write_bag
from unwarp.model import Ints, Stream, Trace
from unwarp.schema import Clock, derived_identity


@dataclass(eq=False, kw_only=True)
class Bag(Trace):
    contents: Contents
    recording: Recording
    listing: Listing | None

    @property
    def files(self) -> Sequence[Path]:
        """The listing comes along only if its folder was given, and not just this file."""
        is_listed = self.listing and self.root != self.path
        return [self.path, *([self.listing.path] if self.listing and is_listed else [])]

    def inspect(self) -> Sequence[Finding]:
        """`merge` checks each clock alone, and so hears nothing of those that it will move."""
        names, found = {stream.name: stream for stream in self.streams}, list[Finding]()
        if LOG not in names:
            return found
        for group in self.recording.groups:
            is_shown = str(group.sources[0].origin) in names
            is_settled = is_shown if self.is_ours else group.is_evidence and not is_shown
            if group.sources[0].path == self.contents.path and not is_settled:
                found += diagnoses.about(group)
        found += diagnoses.steps(self.contents)
        found += diagnoses.unread(self.contents) if names[LOG].has_bounds else ()
        return found

    def arranged(self) -> list[Stream]:
        """Return its streams. Those of a merged bag are the ones that have bounds beside it."""
        contents, recording, stamps = self.contents, self.recording, []
        saved = saved_streams(Path(str(self.path)))
        origins = {str(origin): origin for origin in contents.readings if origin.kind != INNER}
        for name in saved or origins:
            if not (origin := origins.get(name)):
                continue
            group = recording.group_of[origin]
            if saved:
                stamps.append(StampStream(contents, origin, Clock(name, absolute=True)))
            elif group.clock and group.is_evidence:
                stamps.append(own := StampStream(contents, origin, group.clock, not group.is_copy))
                own.keeps_time = group.clock == recording.clock
                own.is_astray = not own.keeps_time and group.stated in (None, OTHER)
        streams: list[Stream] = [LogStream(contents, recording.clock, stamps), *stamps]
        for stream in streams:
            stream.trace_name = self.name
        return streams


def _listing_of(path: Path, listings: Callable[[Path], Listing]) -> Listing:
    return listings(Path(str(path)).resolve().parent)


def open_bags(paths: Sequence[Path], stated: Stated) -> Iterator[Bag]:
    listings, recordings = cache(Listing), defaultdict(list)
    for path in paths:
        listing = _listing_of(path, listings)
        recordings[listing if path.name in listing.names else path].append(Contents(path))
    for key, files in recordings.items():
        if isinstance(key, Listing):
            own, names, mark = key, [key.path.parent.name], key.text
            own.path = Path(str(files[0].path)).with_name(own.path.name)
        else:
            own, names, mark = None, [key.stem], ascii((key.name, files[0].log_ns[:64].tolist()))
        clock = Clock("recorder", identity=derived_identity(mark), absolute=True)
        recording = Recording([*names, *(each.path.name for each in files)], files, clock, stated)
        for each in files:
            parts = each.path.name, each.path, "mcap"
            bag = Bag(*parts, (), contents=each, recording=recording, listing=own)
            bag.findings = each.findings.worst_first() + _listing_of(each.path, listings).findings
            bag.streams = bag.arranged()
            yield bag


def _carrier(old_ns: Ints, new_ns: Ints) -> Callable[[Ints], Ints]:
    """Return what moves any reading of a clock as the nearest of these moved."""
    known_ns, firsts = np.unique(old_ns, return_index=True)
    shifts_ns = (new_ns - old_ns)[firsts]
    points = (known_ns - known_ns[:1]).astype(float), (shifts_ns - shifts_ns[:1]).astype(float)

    def carried(times_ns: Ints) -> Ints:
        if not len(known_ns):
            return times_ns
        more_ns = np.rint(np.interp(times_ns - known_ns[0], *points)).astype(np.int64)
        return times_ns + shifts_ns[0] + more_ns  # type: ignore[no-any-return]

    return carried


def _new_times(bag: Bag) -> NewTimes:
    contents, groups = bag.contents, bag.recording.group_of
    placed: dict[Origin | None, Ints] = {None: contents.log_ns}
    for stream in bag.streams:
        assert isinstance(stream, BagStream)
        times = [batch.events["time_ns"] for batch in stream.batches(TIMES_ONLY)]
        if times:
            placed[stream.origin if isinstance(stream, StampStream) else None] = np.hstack(times)
    log_ns, on_recorder = placed[None], _carrier(contents.log_ns, placed[None])
    publish_ns = np.where(contents.publish_ns == contents.log_ns, log_ns, contents.publish_ns)
    stamps = [np.zeros((0, 3), np.int64)]
    for origin, (messages, at, times_ns, *_) in contents.readings.items():
        leader = origin._replace(kind=STAMP) if origin.kind == INNER else origin
        if origin in placed:
            new_ns = placed[origin]
        elif leader in placed:
            new_ns = _carrier(contents.readings[leader].times_ns, placed[leader])(times_ns)
        elif leader not in groups or groups[leader].clock == bag.recording.clock:
            new_ns = on_recorder(times_ns)
        else:
            continue
        if origin.kind == PUBLISH:
            publish_ns[messages] = new_ns
        else:
            stamps.append(np.column_stack([messages, at, new_ns])[new_ns != times_ns])
    rows = np.concatenate(stamps)
    return NewTimes(log_ns, publish_ns, np.asfortranarray(rows[rows[:, 0].argsort()]), on_recorder)


def write_copy(bag: Bag, target: Path) -> None:
    contents, new = bag.contents, _new_times(bag)
    is_same = (new.log_ns == contents.log_ns).all() and (
        new.publish_ns == contents.publish_ns
    ).all()
    if is_same and not len(new.stamps) and not contents.findings.worst_first():
        shutil.copyfile(contents.path, target)
    else:
        write_bag(contents, target, new)
    if bag.listing and len(bag.files) > 1:
        counts = Counter[str]()
        for channel, count in Counter(contents.channels.tolist()).items():
            counts[contents.topics[channel].channel.topic] += count
        span_ns = [int(new.log_ns.min()), int(new.log_ns.max())] if counts else []
        bag.listing.add(contents.path.name, Totals(span_ns, counts), target.parent)
