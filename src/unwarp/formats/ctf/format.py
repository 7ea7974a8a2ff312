"""CTF's entry points. The writers are imported only to write."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from unwarp.errors import UnwarpError
from unwarp.formats import Options
from unwarp.formats.base import Rewrite, Universal
from unwarp.formats.ctf.read.trace import METADATA, CtfTrace, open_folders, written_now
from unwarp.formats.ctf.recording import Unfinished, is_recording, is_unfinished, with_bounds
from unwarp.formats.ctf.tiny.diagnoses import late_reads_in
from unwarp.model import Trace, first_ns

if TYPE_CHECKING:
    from unwarp.formats.growing import Growing
    from unwarp.timeline.pieces import Reading

_PACKET_STARTS = (b"\xc1\x1f\xfc\xc1", b"\xc1\xfc\x1f\xc1")
_FIRMWARE_TAG = b"uwp"


def _open_unfinished(folder: Path) -> Trace | None:
    with suppress(FileNotFoundError):  # it was closed just now
        if is_unfinished(folder) and is_recording(folder):
            from unwarp.formats.ctf.follow.snapshot import snapshot

            return snapshot(folder)
    return Unfinished.of(folder) if is_unfinished(folder) else None


class Ctf(Universal):
    merges_in_kind = False  # `take` also stores each event's bounds

    def claims_folder(self, folder: Path) -> bool:
        return (folder / METADATA).is_file() or is_unfinished(folder)

    def explain(self, path: Path, head: bytes) -> UnwarpError | None:
        if not head.startswith(_PACKET_STARTS):
            return None
        if (path.parent / METADATA).is_file():
            return UnwarpError(
                path, "is one stream of a CTF trace", f"Give its folder: {path.parent}"
            )
        if head.startswith(_FIRMWARE_TAG, 4):  # it needs no metadata: `search` reads it
            return None
        return UnwarpError(
            path.parent,
            f'holds the CTF stream "{path.name}" but no "{METADATA}" file',
            "Streams cannot be decoded without it. Copy it here from where the trace was recorded.",
        )

    def open(self, paths: Sequence[Path], options: Options) -> Iterator[Trace]:
        folders = []
        for path in paths:
            if recording := _open_unfinished(path):
                yield recording
            else:
                folders.append(path)
        for trace in open_folders(folders, written_now(folders)):
            if isinstance(trace, CtfTrace):
                trace.findings = [*late_reads_in(trace), *trace.findings]
            yield with_bounds(trace) if isinstance(trace, CtfTrace) else trace

    def search(self, path: Path, options: Options) -> Sequence[Trace]:
        from unwarp.formats.ctf.tiny.capture import open_capture

        return open_capture(path) if path.stat().st_size else ()

    def follow(self, place: str, name: str) -> Growing | None:
        from unwarp.formats.ctf.follow.folder import GrowingFolder

        if "://" in place and not Path(place).exists():
            from unwarp.formats.ctf.follow.relayed import RelayedSession

            return RelayedSession(place, name)
        return GrowingFolder(Path(place), name) if Path(place).is_dir() else None

    def write(self, rewrite: Rewrite) -> None:
        from unwarp.formats.ctf.repair import repair
        from unwarp.formats.ctf.tiny.capture import Capture

        trace = rewrite.trace
        if isinstance(trace, Capture) and not trace.is_moved:
            trace.copy_to(rewrite.target(trace.path) / trace.part)
        elif isinstance(trace, Capture):
            folder = rewrite.target(trace.path) / trace.part
            self.take(folder, trace, None, first_ns(trace.streams) or 0, False)
        elif all(each.in_ticks or not each.moves for s in trace.streams for each in s.retimings):
            repair(rewrite)
        else:  # its clock cannot count these times
            bounds = any(stream.has_bounds for stream in trace.streams)
            self.take(rewrite.target(trace.path), trace, None, first_ns(trace.streams) or 0, bounds)

    def export(
        self, folder: Path, traces: Sequence[Trace], reading: Reading, executor: Executor | None
    ) -> tuple[int, list[str]]:
        from unwarp.formats.ctf.write.export import write_ctf

        return write_ctf(folder, traces, reading, executor)

    def take(
        self, folder: Path, trace: Trace, zero_ns: int | None, first_ns: int, bounds: bool
    ) -> None:
        from unwarp.formats.ctf.write.merged import write_merged

        write_merged(folder, trace, zero_ns, first_ns, bounds)


FORMAT = Ctf()
