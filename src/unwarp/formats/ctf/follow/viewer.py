"""The viewer's side of LTTng's live protocol, version 2.4: one blocking request at a time.

lttng-tools lays the messages out in `src/bin/lttng-relayd/lttng-viewer-abi.h`.
"""

import errno
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.formats.find import LIVE_SCHEMES

_PORT, _VERSION = 5344, (2, 4)
_TIMEOUT_S = 10.0
_PIECE_BYTES = 1 << 20
_CONNECT, _LIST, _ATTACH, _NEXT_INDEX, _PACKET, _METADATA, _NEW_STREAMS, _CREATE = range(1, 9)
_OK, _COMMAND_CLIENT, _FROM_BEGINNING, _NEW_METADATA_FLAG = 1, 1, 1, 1


class Address(NamedTuple):
    host: str
    port: int
    target: str
    session: str

    @classmethod
    def parse(cls, text: str) -> "Address":
        def refusal(cause: str) -> UnwarpError:
            form = "A live session is net://HOST[:PORT]/host/TARGET/SESSION."
            return UnwarpError(text, cause, f"{form} TARGET is the traced machine's host name.")

        scheme, _, rest = text.partition("://")
        place, *parts = rest.rstrip("/").split("/")
        if scheme.lower() not in LIVE_SCHEMES:
            raise refusal("is not the address of an LTTng live session")
        try:
            relay = urlsplit(f"//{place}")
            host, port = relay.hostname, relay.port
            if not host or port == 0 or relay.netloc != place or not host.encode("idna"):
                raise ValueError
        except ValueError:
            raise refusal(f'"{place}" is not a host, or a host and a port') from None
        if len(parts) != 3 or parts[0] != "host" or not all(parts):
            raise refusal("names no session")
        return cls(host, port or _PORT, *parts[1:])


class Session(NamedTuple):
    id: int
    timer_us: int  # 0 unless it is live
    target: str
    name: str


class RemoteStream(NamedTuple):
    id: int
    trace_id: int
    is_metadata: bool
    folder: str
    name: str


class Attach(IntEnum):
    OK, TAKEN, GONE, NOT_LIVE = range(1, 5)


class Next(IntEnum):
    PACKET, RETRY, ENDED, FAILED, BEACON, END_OF_FILE = range(1, 7)


class Index(NamedTuple):
    """Where a stream's next packet is. A beacon has only its end and its class."""

    offset: int
    size_bits: int
    content_bits: int
    begin_ticks: int
    end_ticks: int
    discarded: int
    class_id: int
    status: int
    flags: int

    @property
    def needs_metadata(self) -> bool:
        return bool(self.flags & _NEW_METADATA_FLAG)


def _require(is_sound: bool) -> None:
    if not is_sound:
        raise ConnectionError(errno.EPROTO, "its answer is not that of a relay's live port")


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")


@contextmanager
def _talking() -> Iterator[None]:
    """Tell the socket's errors from those of the files that are written meanwhile."""
    try:
        yield
    except OSError as error:
        raise ConnectionError(error.errno, error.strerror or "it does not answer") from None


class Viewer:
    """Whatever goes wrong with the relay is a ConnectionError, after which this is of no use."""

    def __init__(self, address: Address) -> None:
        with _talking():
            self._socket = socket.create_connection((address.host, address.port), _TIMEOUT_S)
        try:
            self._send(_CONNECT, "Q3I", 2**64 - 1, *_VERSION, _COMMAND_CLIENT)
            _require(self._receive("Q3I")[1] == _VERSION[0])
            self._send(_CREATE, "")
            _require(self._receive("I") == (_OK,))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._socket.close()

    def _send(self, command: int, layout: str, *values: int) -> None:
        body = struct.pack(f">{layout}", *values)
        with _talking():
            self._socket.sendall(struct.pack(">QII", len(body), command, 0) + body)

    def _bytes(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            with _talking():
                # A relay sends an answer in parts, and holds each until the last is acknowledged.
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                more = self._socket.recv(min(size - len(data), _PIECE_BYTES))
            if not more:
                raise ConnectionError(errno.ECONNRESET, "it closed the connection")
            data += more
        return data

    def _receive(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f">{layout}", self._bytes(struct.calcsize(f">{layout}")))

    def _streams(self, count: int) -> list[RemoteStream]:
        rows = (self._receive("QQI4096s255s") for _ in range(count))
        return [RemoteStream(r[0], r[1], bool(r[2]), _text(r[3]), _text(r[4])) for r in rows]

    def sessions(self) -> list[Session]:
        self._send(_LIST, "")
        rows = (self._receive("QI8x64s255s") for _ in range(self._receive("I")[0]))
        return [Session(row[0], row[1], _text(row[2]), _text(row[3])) for row in rows]

    def attach(self, session: int) -> tuple[Attach, list[RemoteStream]]:
        """The streams start at the oldest packet that the relay still has."""
        self._send(_ATTACH, "QQI", session, 0, _FROM_BEGINNING)
        status, count = self._receive("II")
        _require(status in list(Attach))
        return Attach(status), self._streams(count)

    def new_streams(self, session: int) -> list[RemoteStream] | None:
        """Return None once the session is closed. Its streams may still have packets."""
        self._send(_NEW_STREAMS, "Q", session)
        status, count = self._receive("II")
        _require(1 <= status <= 4)
        return self._streams(count) if status <= 2 else None

    def metadata(self, stream: int) -> bytearray | None:
        """Return what has been added, or None if the stream is gone."""
        self._send(_METADATA, "Q", stream)
        size, status = self._receive("QI")
        _require(1 <= status <= 4 and size <= limits.METADATA_BYTES)
        return self._bytes(size if status == _OK else 0) if status <= 2 else None

    def next_index(self, stream: int) -> Index:
        self._send(_NEXT_INDEX, "Q", stream)
        index = Index(*self._receive("7Q2I"))
        _require(index.status in list(Next))
        return index

    def packet(self, stream: int, index: Index) -> bytearray | None:
        """Return None if the relay cannot read it any more."""
        data, size = bytearray(), index.size_bits // 8
        while wanted := min(size - len(data), _PIECE_BYTES):
            self._send(_PACKET, "QQI", stream, index.offset + len(data), wanted)
            status, given, _ = self._receive("3I")
            _require(1 <= status <= 4 and (status != _OK or 0 < given <= wanted))
            if status != _OK:
                return None
            data += self._bytes(given)
        return data
