"""Walk a capture's records through `records.c`, which reads the file itself.

A batch thus holds many packets however large they are, and their bytes never leave the cache.
"""

from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.model import Records
from unwarp.native import call

CAPTURED = np.dtype(
    [(name, "u8") for name in ("offset", "stamp", "digest")]
    + [(name, "u1", 16) for name in ("source", "destination")]
    + [(name, "u4") for name in ("size", "length", "captured", "interface", "device")]
    + [(name, "u4") for name in ("payload_length", "seq", "ack", "tcp_time")]
    + [(name, "u2") for name in ("source_port", "dest_port", "window", "id")]
    + [(name, "u1") for name in ("kind", "way", "marks", "ttl", "flags", "type", "code")]
    + [("unused", "V5")]
)
_WALK = np.dtype(
    [(name, "i8") for name in ("position", "end", "count", "untimed", "wanted", "is_big", "rate")]
    + [(name, "i8") for name in ("longest", "digest_bytes", "link_count")]
)
EVERY_INTERFACE = -1
IS_IPV6 = 16  # of `enum mark`
_BUFFER_BYTES = 256 << 10
_STRIDE_BYTES = 64 << 20  # searched between two chances for a signal to end the work


class Stop(IntEnum):
    END = 0
    FULL = 1
    DESCRIPTION = 2  # a block that describes a section or an interface, or gives its statistics
    CUT = 3
    DAMAGE = 4
    TOO_SMALL = 5
    UNREADABLE = 6


class Form(NamedTuple):
    """How the records of a pcap file, or of one section of a pcapng file, are laid out."""

    order: str  # "<" or ">"
    pcap_rate: int = 0  # the fractions in a second; 0 for pcapng
    longest: int = limits.CAPTURE_RECORD_BYTES


class Walk:
    """A position in a file. It holds the file open only while it reads."""

    def __init__(self, path: Path, form: Form, wanted: int, digest_bytes: int = 0) -> None:
        self._path, self._buffer = path, np.empty(_BUFFER_BYTES, np.uint8)
        self._state = state = np.zeros((), _WALK)
        state["is_big"], state["rate"], state["longest"] = form.order == ">", *form[1:]
        state["wanted"], state["digest_bytes"] = wanted, digest_bytes

    @property
    def untimed(self) -> int:
        """How many packets without a stamp it has passed."""
        return int(self._state["untimed"])

    def read(
        self, begin: int, end: int, links: Sequence[int], most: int
    ) -> tuple[Records, int, Stop]:
        """Return some packets, where the walk then stands, and why it stopped there."""
        state, found = self._state, np.empty(most, CAPTURED)
        state["position"], state["end"], state["count"] = begin, end, 0
        state["link_count"], types = len(links), np.array(links, np.uint32)
        with self._path.open("rb", buffering=0) as file:
            while True:
                window = (file.fileno(), self._buffer, len(self._buffer))
                stop = Stop(call("unwarp_pcap_walk", state, *window, types, found, most))
                if stop != Stop.TOO_SMALL:
                    break
                self._buffer = np.empty(4 * len(self._buffer), np.uint8)
        if stop == Stop.UNREADABLE:
            raise changed(self._path, int(state["position"]))
        return found[: state["count"]], int(state["position"]), stop

    def resume(self, begin: int, end: int, near_second: int) -> int:
        """Return the first sound record from `begin` on, or `end`. -1 is no known second."""
        state = self._state
        with self._path.open("rb", buffering=0) as file:
            for start in range(begin, end, _STRIDE_BYTES):
                state["position"], state["end"] = start, end
                window, limit = (self._buffer, 4096), min(start + _STRIDE_BYTES, end)
                found = call(
                    "unwarp_pcap_resume", state, file.fileno(), *window, limit, near_second
                )
                if found < limit:
                    return found
        return end


def changed(path: Path, offset: int) -> UnwarpError:
    return UnwarpError(
        f"{path}, byte {offset}",
        "the record here cannot be read, or has changed since the file was opened",
        "Stop the capture, or work on a copy.",
    )
