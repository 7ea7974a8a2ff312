"""Follow an LTTng live session: a thread mirrors it into a folder, which is read as any other."""

import mmap
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.formats.ctf.follow.folder import GrowingFolder
from unwarp.formats.ctf.follow.mirror import Mark, Mirror
from unwarp.formats.ctf.follow.viewer import Address
from unwarp.formats.growing import READ_BYTES, News
from unwarp.output import UNFINISHED
from unwarp.time import OPEN_LATE

_HEAD_BYTES = limits.PREAMBLE_BYTES


class RelayedSession(GrowingFolder):
    def __init__(self, place: str, name: str) -> None:
        address = Address.parse(place)
        super().__init__(Path(tempfile.mkdtemp(prefix="unwarp-live-")), name)
        UNFINISHED.add(self.path)
        self._place, self._told, self._freed = place, dict[Path, Mark](), dict[Path, int]()
        try:
            self._mirror = Mirror(place, address, self.path)
        except BaseException:
            self._remove()
            raise
        self._thread = threading.Thread(target=self._mirror.run, daemon=True)
        self._thread.start()

    def has_ended(self, idle_ns: int) -> bool:
        if broken_ns := self._mirror.broken_ns:
            return time.monotonic_ns() - broken_ns >= idle_ns
        return not self._thread.is_alive()

    def _stop(self) -> None:
        self._mirror.stopping.set()
        self._thread.join()

    def _remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        UNFINISHED.discard(self.path)

    def close(self) -> None:
        self._mirror.is_dropped = True
        self._stop()
        super().close()
        self._remove()

    def read(self, is_last: bool = False) -> News:
        """The last read waits for what the relay still has."""
        mirror = self._mirror
        if is_last:
            self._stop()
        if mirror.failure:
            raise mirror.failure
        news = super().read(is_last)
        while mirror.findings:
            news.findings.append(mirror.findings.popleft())
        # A mark that is repeated would make a stream that has fallen silent seem alive.
        for path, mark in mirror.marks.copy().items():
            if self._told.get(path) != mark and self._pass(path, mark, news):
                self._told[path] = mark
                if mark.ticks is None:
                    del mirror.marks[path], self._told[path]
        if not self.is_kept:
            self._free()
        elif is_last and not self._traces:
            raise UnwarpError(self._place, "sent no trace, so there is nothing to merge")
        return news

    def _free(self) -> None:
        """Give back the space of what has been read, but for the start that tells each file."""
        for path, file in self._by_path.items():
            start = self._freed.get(path, _HEAD_BYTES)
            start, end = (at - at % mmap.PAGESIZE for at in (start, file.offset))
            if end - start >= READ_BYTES:
                self._freed[path] = end
                with (
                    suppress(OSError),  # this file system has no holes
                    path.open("r+b") as opened,
                    mmap.mmap(opened.fileno(), end - start, offset=start) as mapped,
                ):
                    mapped.madvise(mmap.MADV_REMOVE)

    def _pass(self, path: Path, mark: Mark, news: News) -> bool:
        """Say how far a stream is, if exactly the packets before its mark have been read."""
        trace, file = self._folders.get(path.parent), self._by_path.get(path)
        if not trace or (file.offset if file else 0) != mark.size:
            return False
        clocks = {each.id: each.clock for each in trace.metadata.stream_classes}
        if mark.ticks is None:
            news.passed_ns[trace.name, path.name] = OPEN_LATE
        elif clock := clocks.get(mark.class_id):
            news.passed_ns[trace.name, path.name] = min(clock.to_ns(mark.ticks), OPEN_LATE)
        return True
