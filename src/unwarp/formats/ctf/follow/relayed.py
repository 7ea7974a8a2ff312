"""Follow an LTTng live session: a thread mirrors it into a folder, which is read as any other."""

import shutil
import tempfile
import threading
import time
from pathlib import Path

from unwarp.formats.ctf.follow.folder import GrowingFolder
from unwarp.formats.ctf.follow.mirror import Mark, Mirror
from unwarp.formats.ctf.follow.viewer import Address
from unwarp.formats.growing import News
from unwarp.output import UNFINISHED
from unwarp.time import OPEN_LATE


class RelayedSession(GrowingFolder):
    def __init__(self, place: str, name: str) -> None:
        address = Address.parse(place)
        super().__init__(Path(tempfile.mkdtemp(prefix="unwarp-live-")), name)
        UNFINISHED.add(self.path)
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
        for path, mark in mirror.marks.copy().items():
            if self._pass(path, mark, news) and mark.ticks is None:
                del mirror.marks[path]
        return news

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
