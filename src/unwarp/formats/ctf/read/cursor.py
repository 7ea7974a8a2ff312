"""A place in a stream file and the bytes around it, as the C side sees them."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unwarp import native
from unwarp.errors import changed
from unwarp.formats.ctf.read.scanner import Scanner, Stop
from unwarp.model import Bytes

ADDRESS, OFFSET, SIZE, ROW, POSITION, CLOCK, COUNT, ID, HELD, HELD_AT = range(10)  # struct scan


def pieces(begin: int, end: int) -> Iterator[range]:
    """Cut a range of bytes into growing pieces, so that a search reads little past its find."""
    size = 4096
    while begin < end:
        yield range(begin, min(begin + size, end))
        begin, size = begin + size, min(2 * size, 1 << 20)


class Cursor:
    """Holds no file open: each window is read by the path."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._registers = np.zeros(0, np.uint64)
        self.state = np.zeros(10, np.uint64)
        self.path = Path()

    def call(self, function: str, *arguments: object) -> int:
        """Call into `scan.c` or `resync.c`, compiling the event classes that it meets."""
        while True:
            compiled = self._scanner.compiled
            if len(self._registers) < compiled.register_count:
                self._registers = np.zeros(2 * compiled.register_count, np.uint64)
            status = native.call(function, compiled.struct, self._registers, *arguments)
            if status == Stop.UNREADABLE:
                raise changed(self.path)
            if status != Stop.UNCOMPILED:
                return status
            self._scanner.compile_class(int(self.state[ID]))

    def _read(self, begin: int, end: int) -> Bytes:
        data = np.empty(end - begin, np.uint8)
        fd = os.open(self.path, os.O_RDONLY)
        try:
            if os.preadv(fd, [data.data], begin) != len(data):
                raise changed(self.path)
        finally:
            os.close(fd)
        return data

    def load(self, begin: int, end: int) -> Bytes:
        window = self._read(begin, end)
        self.state[:ROW] = native.address_of(window), begin, len(window)
        return window

    def past_zeros(self, begin: int, end: int) -> int:
        """Return the offset of the first byte in a range that is not zero, or else its end."""
        for piece in pieces(begin, end):
            if (data := self._read(piece.start, piece.stop)).any():
                return piece.start + int(np.argmax(data > 0))
        return end

    def preamble(self, packet: np.void) -> Bytes:
        offset = int(packet["offset"])
        return self._read(offset, offset + (int(packet["preamble_bits"]) + 7) // 8)
