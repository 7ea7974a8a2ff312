"""Copy a live session from its relay into a CTF folder, packet by packet.

Each attachment starts at the relay's oldest packet, so a broken connection loses nothing that the
relay kept. A trace is known by its UUID, since a session's name may be used again.
"""

import threading
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.formats.ctf.follow.viewer import Address, Attach, Next, RemoteStream, Viewer
from unwarp.formats.ctf.read.trace import METADATA
from unwarp.values import frozen

_POLL_S, _RETRY_S = 0.02, 0.2
_IDENTITY_BYTES = 20  # of a metadata packet: its magic number and the trace's UUID

_ABSENT = Diagnosis(
    "no-session/awaited",
    Verdict.BENIGN,
    "The relay has no such session, so it is waited for.",
    "The session has not been started, has ended, or has another name.",
    "Check the target's host name and the session's name. A session that has ended is in the "
    "relay's output folder.",
)
_BROKEN = Diagnosis(
    "lost-packets/relay-gone",
    Verdict.LOSS,
    "The connection to the relay broke, so packets may be missing.",
    "It is tried again for --idle. If the relay kept the session, nothing is lost. A relay that "
    "restarts has lost it: LTTng sends nothing more until the session is created again.",
    "The times that remain are not affected. The relay's output folder has all that reached it.",
)
_WITHHELD = Diagnosis(
    "lost-packets/withheld",
    Verdict.LOSS,
    "The relay could not hand over part of a stream.",
    "Its files were cleared, overwritten or removed before they were read.",
    "The times that remain are not affected.",
)
_PER_PROCESS = Diagnosis(
    "lost-packets/per-process",
    Verdict.LOSS,
    "A process with buffers of its own has ended, so its last packets may be missing.",
    "A relay may drop the unread packets of such a process, and all of a short-lived one, unsaid.",
    "Record with --buffers-uid. The relay's output folder has all that reached it.",
)


@frozen
class Mark:
    """A stream has no event before `ticks` but those in so many bytes. None: it has ended."""

    size: int
    class_id: int
    ticks: int | None


@dataclass
class _Trace:
    """A trace as one connection knows it."""

    metadata: RemoteStream | None = None  # until the relay lets go of it
    streams: list[RemoteStream] = field(default_factory=list)
    folder: Path | None = None  # once its metadata has begun
    metadata_bytes: int = 0


def _plain(name: str) -> str:
    """Return a relay's name as that of a visible file in the mirror."""
    return name.replace("/", "_").lstrip(".") or "_"


def _append(path: Path, data: bytes | bytearray) -> None:
    with path.open("ab") as file:
        file.write(data)


class Mirror:
    """`run` is for a thread of its own. Another takes `marks` and `findings`."""

    def __init__(self, place: str, address: Address, folder: Path) -> None:
        self._place, self._address, self._folder = place, address, folder
        self._folders: dict[bytes, Path] = {}
        self._newest: dict[Path, tuple[int, int]] = {}  # the span of each file's last packet
        self.marks, self.findings = dict[Path, Mark](), deque[Finding]()
        self.broken_ns: int | None = None  # since when the session has been out of reach
        self.failure: Exception | None = None
        self.stopping, self.is_dropped = threading.Event(), False
        try:
            self._connect()
        except ConnectionError as error:
            cause = f"cannot reach the relay: {_reason(error)}"
            advice = "Is lttng-relayd running there? Its --live-port, 5344 unless it is given, "
            raise UnwarpError(place, cause, f"{advice}listens only on localhost.") from None

    def _connect(self) -> None:
        self._sessions: dict[int, bool] = {}  # whether each is still open
        self._traces: dict[int, _Trace] = {}
        self._copied = dict(self._newest)  # by earlier connections
        self._viewer, self._list_at = Viewer(self._address), 0.0
        try:
            others = self._attach()
        except BaseException:
            self._viewer.close()
            raise
        if not (self._sessions or self.broken_ns):
            detail = f"It has {', '.join(others[:10]) or 'none'}."
            self.findings.append(_ABSENT.at(Place(self._place, detail=detail)))

    def _attach(self) -> list[str]:
        """Attach to the session's parts, one for each tracer. Return the names of the others."""
        others, self._list_at = set(), time.monotonic() + _RETRY_S
        for session in self._viewer.sessions():
            if (session.target, session.name) != self._address[-2:]:
                others.add(f"host/{session.target}/{session.name}")
            elif session.id not in self._sessions:
                status, streams = self._viewer.attach(session.id)
                if status is Attach.NOT_LIVE:
                    advice = "Create it with `lttng create --live`, or follow the relay's folder."
                    raise UnwarpError(self._place, "is not a live session", advice)
                if status is Attach.TAKEN and not self.broken_ns:  # else it may be we who have it
                    advice = "A relay serves one viewer for each session. End the other."
                    raise UnwarpError(self._place, "has another viewer", advice)
                if status is Attach.OK:
                    self._sessions[session.id] = True
                    self._add(streams)
        return sorted(others)

    def _add(self, streams: list[RemoteStream]) -> None:
        for stream in streams:
            trace = self._traces.setdefault(stream.trace_id, _Trace())
            if stream.is_metadata:
                trace.metadata = stream
            else:
                trace.streams.append(stream)

    def run(self) -> None:
        """Return when the session has ended, or once stopped, when all has been copied."""
        try:
            while True:
                try:
                    return self._copy()
                except ConnectionError as error:
                    self._note_break(error)
                finally:
                    self._viewer.close()
                if not self._reconnect():
                    return None
        except OSError as error:
            cause = f"cannot take the session's copy: {_reason(error)}"
            self.failure = UnwarpError(self._folder, cause, "Set TMPDIR to a folder with room.")
        except Exception as error:
            self.failure = error

    def _note_break(self, error: ConnectionError) -> None:
        if not self.broken_ns:
            self.broken_ns = time.monotonic_ns()
            self.findings.append(_BROKEN.at(Place(self._place, detail=f"Cause: {_reason(error)}.")))

    def _reconnect(self) -> bool:
        while not self.stopping.wait(_RETRY_S):
            try:
                self._connect()
            except ConnectionError:
                continue
            return True
        return False

    def _copy(self) -> None:
        drained = set[int]()  # the streams that have had nothing new since the stop
        while not self.is_dropped:
            is_stopped, is_closed = self.stopping.is_set(), not any(self._sessions.values())
            if is_stopped or time.monotonic() >= self._list_at:
                self._attach()
            for session in [key for key, is_open in self._sessions.items() if is_open]:
                streams = self._viewer.new_streams(session)
                self._sessions[session], is_closed = streams is not None, False
                self._add(streams or [])
            is_busy = False
            for key, trace in list(self._traces.items()):
                if not (trace.folder and trace.streams):
                    self._describe(trace)
                for stream in list(trace.streams) if trace.folder else ():
                    if stream.id not in drained and self._advance(trace, stream):
                        is_busy = True
                    elif is_stopped:
                        drained.add(stream.id)
                if not (trace.metadata or trace.streams):
                    del self._traces[key]
            if self._sessions:
                self.broken_ns = None
            is_left = any(trace.folder and trace.streams for trace in self._traces.values())
            if not is_busy:
                if is_stopped or (self._sessions and is_closed and not is_left):
                    return
                self.stopping.wait(_POLL_S)

    def _describe(self, trace: _Trace) -> None:
        """Fetch what the metadata has gained."""
        while stream := trace.metadata:
            if not (data := self._viewer.metadata(stream.id)):
                trace.metadata = None if data is None else stream
                return
            trace.folder = trace.folder or self._folder_of(stream, bytes(data[:_IDENTITY_BYTES]))
            path = trace.folder / METADATA
            _append(path, data[path.stat().st_size - trace.metadata_bytes :])
            trace.metadata_bytes += len(data)
            for each in trace.streams:
                self._file_of(trace, each).touch()

    def _folder_of(self, stream: RemoteStream, identity: bytes) -> Path:
        if identity not in self._folders:
            parts = [_plain(part) for part in stream.folder.split("/") if part] or ["trace"]
            folder = self._folder.joinpath(*parts)
            if folder.exists():
                folder = folder.with_name(f"{folder.name}-{len(self._folders) + 1}")
            folder.mkdir(parents=True)
            (folder / METADATA).touch()
            self._folders[identity] = folder
        return self._folders[identity]

    def _file_of(self, trace: _Trace, stream: RemoteStream) -> Path:
        assert trace.folder
        return trace.folder / _plain(stream.name)

    def _advance(self, trace: _Trace, stream: RemoteStream) -> bool:
        """Ask for a stream's next packet, and return whether there was one."""
        index = self._viewer.next_index(stream.id)
        if index.needs_metadata:
            self._describe(trace)
        if index.status in (Next.RETRY, Next.END_OF_FILE):
            return False
        path, is_lost = self._file_of(trace, stream), index.status == Next.FAILED
        if index.status != Next.PACKET:
            ticks = index.end_ticks if index.status == Next.BEACON else None
            size = path.stat().st_size if path.exists() else 0
            self.marks[path] = Mark(size, index.class_id, ticks)
            if ticks is None:
                trace.streams.remove(stream)
            if not trace.streams and "ust/pid/" in stream.folder:
                self.findings.append(_PER_PROCESS.at(Place(self._place, detail=stream.folder)))
        elif (span := (index.begin_ticks, index.end_ticks)) > self._copied.get(path, (-1, -1)):
            if data := self._viewer.packet(stream.id, index):
                _append(path, data)
                self._newest[path] = span
            is_lost = not data
        if is_lost:
            self.findings.append(_WITHHELD.at(Place(self._place, detail=f"In {stream.name}.")))
        return index.status == Next.PACKET


def _reason(error: OSError) -> str:
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]
