"""A place in a stream file and the bytes around it, as the C side sees them."""

import os
from pathlib import Path

import numpy as np

from unwarp import native
from unwarp.errors import UnwarpError
from unwarp.formats.ctf.read.scanner import Scanner, Stop
from unwarp.model import Bytes

ADDRESS, OFFSET, SIZE, ROW, POSITION, CLOCK, COUNT, ID = range(8)  # struct scan


class Cursor:
    """Holds no file open: each window is read by the path."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._registers = np.zeros(0, np.uint64)
        self.state = np.zeros(8, np.uint64)
        self.path = Path()

    def call(self, function: str, *arguments: object) -> int:
        """Call into `scan.c` or `resync.c`, compiling the event classes that it meets."""
        while True:
            compiled = self._scanner.compiled
            if len(self._registers) < compiled.register_count:
                self._registers = np.zeros(2 * compiled.register_count, np.uint64)
            status = native.call(function, compiled.struct, self._registers, *arguments)
            if status == Stop.UNREADABLE:
                raise self._changed()
            if status != Stop.UNCOMPILED:
                return status
            self._scanner.compile_class(int(self.state[ID]))

    def _changed(self) -> UnwarpError:
        return UnwarpError(self.path, "changed while it was read", "Stop tracing, or read a copy.")

    def _read(self, begin: int, end: int) -> Bytes:
        data = np.empty(end - begin, np.uint8)
        fd = os.open(self.path, os.O_RDONLY)
        try:
            if os.preadv(fd, [data.data], begin) != len(data):
                raise self._changed()
        finally:
            os.close(fd)
        return data

    def load(self, begin: int, end: int) -> Bytes:
        window = self._read(begin, end)
        self.state[:ROW] = native.address_of(window), begin, len(window)
        return window

    def preamble(self, packet: np.void) -> Bytes:
        offset = int(packet["offset"])
        return self._read(offset, offset + (int(packet["preamble_bits"]) + 7) // 8)
