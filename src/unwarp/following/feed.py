"""The rows that a pipe or a file gains, through any rotation. They can be kept in a copy."""

import fcntl
import os
import select
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.formats.growing import READ_BYTES, Rest
from unwarp.tables.pieces import Pieces
from unwarp.tables.table import Table

_MARK_BYTES = 64


class Feed:
    """`path` is `-` for standard input. `copy` is a file to write all whole rows to."""

    def __init__(
        self, path: str, layout: str | None, expected: Collection[str], copy: Path | None
    ) -> None:
        self.label = "standard input" if path == "-" else path
        self._pieces, self._path = Pieces(self.label, layout, expected), Path(path)
        try:
            self._fd = os.dup(0) if path == "-" else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise UnwarpError(path, (error.strerror or "cannot be opened").lower()) from None
        status = os.fstat(self._fd)
        if stat.S_ISDIR(status.st_mode):
            os.close(self._fd)
            raise UnwarpError(path, "is a folder, where a table was wanted")
        self.is_pipe = path == "-" or not stat.S_ISREG(status.st_mode)
        with suppress(OSError, AttributeError):  # its writer then waits less often
            fcntl.fcntl(self._fd, fcntl.F_SETPIPE_SZ, READ_BYTES)
        self._copy, self._rest = copy and copy.open("wb"), Rest(self._path)
        self._offset, self._mark = 0, b""  # the last bytes that were read
        self._last_offset: int | None = None  # where to stop, once that is asked for
        self.has_more = self._is_closed = self._has_rested = False
        self._rest.saw(status)

    def has_ended(self, idle_ns: int) -> bool:
        self._has_rested = not self.is_pipe and self._rest.lasts(idle_ns)
        return self._is_closed or self._has_rested

    def close(self) -> None:
        os.close(self._fd)
        if self._copy:
            self._copy.close()

    def read(self, is_last: bool = False) -> tuple[Table | None, list[Finding]]:
        """Return the new rows. With `is_last`, what is written from now on is not waited for."""
        if self._is_closed:
            return None, []
        status = os.fstat(self._fd)
        if is_last and self._last_offset is None:
            is_file = stat.S_ISREG(status.st_mode)
            self._last_offset = status.st_size if is_file else self._offset + READ_BYTES
        data = self._from_pipe() if self.is_pipe else self._from_file(status)
        self._offset += len(data)
        self.has_more |= len(data) == READ_BYTES
        if self._last_offset is not None and self._offset > self._last_offset:
            self.has_more = False
        is_done = is_last and not self.has_more
        table = None
        if data or self._is_closed or is_done:
            # Only a writer that has gone can have left out the last newline on purpose.
            table = self._pieces.add(data, self._is_closed or (is_done and self._has_rested))
            if self._copy:
                self._copy.write(self._pieces.whole)
                self._copy.flush()
        if is_done:
            self._pieces.cut()
            self._is_closed = True
        findings, self._pieces.findings = self._pieces.findings, []
        return table, findings

    def _from_pipe(self) -> bytes:
        parts, room, self.has_more = [], READ_BYTES, False
        while room and not self._is_closed and select.select([self._fd], [], [], 0)[0]:
            parts.append(os.read(self._fd, room))
            room, self._is_closed = room - len(parts[-1]), not parts[-1]
        return b"".join(parts)

    def _from_file(self, status: os.stat_result) -> bytes:
        """A file that no longer holds what was last read has been emptied, and starts again."""
        data = os.pread(self._fd, len(self._mark) + READ_BYTES, self._offset - len(self._mark))
        self.has_more = not data.startswith(self._mark)
        if not self.has_more and len(data) > len(self._mark):
            self._rest.saw(status)
            self.has_more = self._is_replaced(status)
            data, self._mark = data[len(self._mark) :], data[-_MARK_BYTES:]
            return data
        if not self.has_more and self._is_replaced(status):
            with suppress(FileNotFoundError):
                old, self._fd = self._fd, os.open(self._path, os.O_RDONLY)
                self.has_more = True
                os.close(old)
        if self.has_more:
            self._offset, self._mark, self._last_offset = 0, b"", None
            self._pieces.cut()
        return b""

    def _is_replaced(self, status: os.stat_result) -> bool:
        """Its writer may go on in the old file until it has begun the new one."""
        with suppress(FileNotFoundError):
            new = self._path.stat()
            return not os.path.samestat(new, status) and new.st_size > 0
        return False
