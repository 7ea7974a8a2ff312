"""Follow all the CTF traces under a folder, as they gain packets, streams, events and chunks.

A rotation renames files and a ring reuses their names, so a file is known by its first packet.
"""

import os
import time
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from unwarp.errors import UnwarpError
from unwarp.formats.ctf.follow.tail import Tail, decoded, whole_packets
from unwarp.formats.ctf.metadata.content import Metadata
from unwarp.formats.ctf.metadata.load import parse_metadata
from unwarp.formats.ctf.read import damage
from unwarp.formats.ctf.read.index import Walker, identify
from unwarp.formats.ctf.read.scanner import declares_size
from unwarp.formats.ctf.read.stream import CtfStream
from unwarp.formats.ctf.read.trace import METADATA, RECORDING_KEY, is_stray_text
from unwarp.formats.ctf.recording import is_unfinished
from unwarp.formats.find import claimant, open_traces
from unwarp.formats.growing import READ_BYTES, Finished, Growing, News, Rest
from unwarp.model import Catalog
from unwarp.output import SIDE_FOLDER
from unwarp.schema import Role
from unwarp.time import OPEN_EARLY, SECOND

#: A tracer may write an event before its declaration. After so long, it is taken for damage.
_METADATA_LAG_NS = 10 * SECOND
_LISTING_SHARE = 20  # of the time goes to listing the folder, at most
#: Where LTTng keeps a chunk for the moment that it rotates.
_ROTATING = (".tmp_old_chunk", ".tmp_new_chunk")

_Version = tuple[int, int, int]


@dataclass(eq=False)
class _Trace:
    name: str
    text: bytes
    metadata: Metadata
    catalog: Catalog
    tails: dict[Hashable, Tail] = field(default_factory=dict)


@dataclass(eq=False)
class _File:
    trace: _Trace
    stream: Hashable
    begin: tuple[int, int]  # its place among the files of its stream
    path: Path
    offset: int = 0
    listing: int = 0  # the last that showed it
    undeclared: tuple[int, Catalog] | None = None  # since when, and in which catalog


def _refuse_other_trace(path: Path) -> None:
    if (entry := claimant(path)) and not entry.is_loose:
        raise UnwarpError(path, "cannot be followed: only CTF can", "Merge it without --follow.")


class GrowingFolder(Growing):
    """Each trace is called by its place under `name`, as `merge` calls it."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self._name, self._rest = path, name, Rest(path)
        self._versions: dict[Path, _Version] = {}  # of each file, when it was last looked into
        self._folders: dict[Path, _Trace] = {}
        self._traces: dict[Hashable, _Trace] = {}
        self._files: dict[Hashable, _File] = {}
        self._by_path: dict[Path, _File] = {}
        self._unread: dict[_File, None] = {}
        self._recordings: dict[Path, Growing] = {}
        self._listings, self._list_at_ns = 0, 0

    def has_ended(self, idle_ns: int) -> bool:
        ends = [each.has_ended(idle_ns) for each in self._recordings.values()]
        return all(ends) and (self._rest.lasts(idle_ns) or bool(ends and not self._traces))

    def close(self) -> None:
        for each in self._recordings.values():
            each.close()

    def read(self, is_last: bool = False) -> News:
        news = News()
        if is_last or time.monotonic_ns() >= self._list_at_ns:
            self._list(news, is_last)
        budget, stuck = READ_BYTES, set[_File]()
        while ready := [file for file in self._heads() if file not in stuck]:
            file = min(ready, key=lambda each: each.trace.tails[each.stream].passed_ns)
            if budget <= 0:
                news.unread_ns = file.trace.tails[file.stream].passed_ns
                break
            size = self._read_file(file, news, is_last)
            budget -= size
            stuck |= {file} if file in self._unread and not size else set()
        for each in self._recordings.values():
            news.add(each.read(is_last))
        return news

    def _heads(self) -> list[_File]:
        """Return the oldest file of each stream that has something unread."""
        files = sorted(self._unread, key=lambda file: file.begin, reverse=True)
        return list({(file.trace, file.stream): file for file in files}.values())

    def _list(self, news: News, is_last: bool) -> None:
        spent_ns, self._listings = -time.thread_time_ns(), self._listings + 1
        found = dict(self._walk(self.path))
        spent_ns += time.thread_time_ns()
        self._list_at_ns = time.monotonic_ns() + _LISTING_SHARE * spent_ns
        self._versions = {path: own for path, own in self._versions.items() if path in found}
        self._by_path = {path: file for path, file in self._by_path.items() if path in found}
        for path in sorted(found, key=lambda path: path.name != METADATA):
            status = found[path]
            version = status.st_ino, status.st_size, status.st_mtime_ns
            if self._versions.get(path) != version:
                self._rest.saw(status)
                with suppress(FileNotFoundError):  # it was renamed just now
                    look = self._describe if path.name == METADATA else self._look
                    if look(path, news, is_last):
                        self._versions[path] = version
        for file in self._by_path.values():
            file.listing = self._listings
            if is_last and file.offset < found.get(file.path, status).st_size:
                self._unread[file] = None
        # A listing may miss a file that is being moved, but several in a row do not.
        self._files = {k: f for k, f in self._files.items() if f.listing > self._listings - 100}
        self._folders = {k: t for k, t in self._folders.items() if k / METADATA in found}

    def _walk(self, folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
        """Yield the files of the folders that have metadata."""
        if folder not in self._recordings and is_unfinished(folder):
            from unwarp.formats.ctf.follow.recording import GrowingRecording

            try:
                self._recordings[folder] = GrowingRecording(folder, self._name_of(folder))
            except FileNotFoundError:
                return
        if folder in self._recordings:
            return
        with suppress(FileNotFoundError, NotADirectoryError):
            with os.scandir(folder) as listing:
                entries = list(listing)
            is_trace = any(entry.name == METADATA for entry in entries)
            for entry in entries:
                path = folder / entry.name
                if entry.is_dir() and not (is_trace and entry.name in ("index", SIDE_FOLDER)):
                    if not (entry.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
                        yield from self._walk(path)
                elif is_trace and entry.is_file() and entry.name[0] != ".":
                    yield path, entry.stat()
                elif self._listings == 1 and entry.is_file():
                    _refuse_other_trace(path)

    def _name_of(self, folder: Path) -> str:
        parts = folder.relative_to(self.path).parts
        return "/".join((self._name, *(part for part in parts if part not in _ROTATING)))

    def _describe(self, path: Path, news: News, is_last: bool) -> bool:
        """Take in a metadata file, unless it is half written. Each chunk repeats it."""
        text, folder = path.read_bytes(), path.parent
        known = (t for t in self._traces.values() if t.text == text and t.metadata.identity)
        if not (trace := next(known, None)):
            try:
                metadata = parse_metadata(text, str(path))
            except UnwarpError:
                if is_last and folder not in self._folders and (text or not self._traces):
                    raise
                return False
            if not metadata.stream_classes or (metadata.malformed and not is_last):
                return False
            if RECORDING_KEY in metadata.environment:  # it was closed: its reader adds the bounds
                (whole,) = open_traces([folder])
                streams = whole.retimed(name=self._name_of(folder)).streams
                self._recordings[folder] = Finished(folder, streams, whole.findings)
                return True
            new = _Trace(self._name_of(folder), text, metadata, Catalog(metadata.event_classes))
            trace = self._traces.setdefault(metadata.identity or folder, new)
            if len(text) > len(trace.text):
                trace.text, trace.metadata, trace.catalog = text, metadata, new.catalog
            news.clocks += [(trace.name, own.clock) for own in metadata.stream_classes if own.clock]
        self._folders[folder] = trace
        return True

    def _look(self, path: Path, news: News, is_last: bool) -> bool:
        """Take note of a stream file that has changed, if it can be told which it is."""
        if not (trace := self._folders.get(path.parent)):
            return path.parent in self._recordings
        with path.open("rb", buffering=0) as opened:
            if not os.fstat(opened.fileno()).st_size:
                # Its first packet may begin before all that has been read.
                if all(tail.name != path.name for tail in trace.tails.values()):
                    news.passed_ns[trace.name, path.name] = OPEN_EARLY
                return True
            if is_stray_text(path, trace.metadata):
                return True
            walker, key, file = self._open(trace, path, opened.fileno())
            if not file:
                if is_last:
                    news.findings += whole_packets(walker, 0, True)[2]
                return is_last
        file = self._by_path[path] = self._files.setdefault(key, file)
        file.path, self._unread[file] = path, None
        if file.stream not in trace.tails:
            is_taken = any(tail.name == path.name for tail in trace.tails.values())
            trace.tails[file.stream] = Tail(path.name + f"-{len(trace.tails)}" * is_taken)
        return True

    def _open(self, trace: _Trace, path: Path, fd: int) -> tuple[Walker, Hashable, _File | None]:
        """Return what reads a file, what it is known by, and the file if it has a whole packet."""
        walker, offset = identify(path, fd, trace.metadata, trace.catalog)
        kind = walker.stream_class
        if not (kind.clock and declares_size(kind)):
            cause = "its packets do not say where they end" if kind.clock else "it has no times"
            raise UnwarpError(path, f"cannot be followed: {cause}", "Merge it without --follow.")
        if not len(first := walker.walk(offset, 1)[1]):
            return walker, None, None
        is_named = walker.state["bits"][Role.STREAM_ID]
        stream = kind.id, int(walker.state["value"][Role.STREAM_ID]) if is_named else path.name
        begin = int(first[0]["sequence"]), int(first[0]["begin_ticks"])
        head = os.pread(fd, int(first[0]["preamble_bits"]) // 8, offset)
        return walker, (trace, stream, head), _File(trace, stream, begin, path)

    def _read_file(self, file: _File, news: News, is_last: bool) -> int:
        """Add a file's next packets to the news, and return how many bytes that passed."""
        trace, tail = file.trace, file.trace.tails[file.stream]
        since_ns, lacking = file.undeclared or (time.monotonic_ns(), None)
        may_wait = not is_last and time.monotonic_ns() - since_ns < _METADATA_LAG_NS
        if may_wait and lacking is trace.catalog:
            return 0
        try:
            opened = file.path.open("rb", buffering=0)
        except FileNotFoundError:
            return self._lost_sight(file, is_last)
        with opened:
            walker, key, _ = self._open(trace, file.path, opened.fileno())
            if self._files.get(key) is not file:
                return self._lost_sight(file, is_last)
            packets, end, findings = whole_packets(walker, file.offset, is_last)
            if len(packets):
                kind, environment = walker.stream_class, trace.metadata.environment
                stream = CtfStream(
                    *(tail.name, (file.path,), kind.clock, trace.catalog, kind, None),
                    *(packets, packets[:0], environment, trace.name),
                )
                batches, more, tail = decoded(stream, tail, opened.fileno())
                if may_wait and any(each.code == damage.BAD_EVENT.code for each in more):
                    file.undeclared = since_ns, trace.catalog
                    return 0
                trace.tails[file.stream], findings = tail, findings + more
                news.batches += batches
                news.passed_ns[trace.name, tail.name] = tail.passed_ns
        news.findings += findings
        size, file.offset = end - file.offset, end
        if not size or end >= walker.file_size:
            del self._unread[file]
            file.undeclared = None
        return size

    def _lost_sight(self, file: _File, is_last: bool) -> int:
        """A file was moved, and the next listing will show where. Or else it was removed."""
        self._list_at_ns = 0
        if is_last or file.listing < self._listings - 2:
            del self._unread[file]
        return 0
