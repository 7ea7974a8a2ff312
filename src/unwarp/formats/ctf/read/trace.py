"""Open CTF folders as traces. The chunks of a rotated session become one trace."""

import codecs
import filecmp
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unwarp.checks.watch import STILL_RUNNING
from unwarp.errors import UnwarpError
from unwarp.finding import Findings, Place
from unwarp.formats.ctf.metadata.content import Metadata
from unwarp.formats.ctf.metadata.load import load_metadata
from unwarp.formats.ctf.read import damage
from unwarp.formats.ctf.read.index import StreamFile, index_file
from unwarp.formats.ctf.read.stream import CtfStream
from unwarp.formats.growing import held_files, may_be_held
from unwarp.model import Catalog, Trace
from unwarp.schema import Role, roles_in
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND

METADATA = "metadata"
#: In the environment of a trace that the recorder wrote, and of any rewrite of it.
RECORDING_KEY = "unwarp_recording"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f]")  # but for white space and colours


@dataclass(eq=False, kw_only=True)
class CtfTrace(Trace):
    metadata: Metadata  # of the chunk that declares the most
    folders: Sequence[Path]

    @property
    def files(self) -> Sequence[Path]:
        found = [folder / METADATA for folder in self.folders]
        found += [file for stream in self.streams for file in stream.files]
        for folder in self.folders:
            found += [path for path in stream_paths(folder) if not path.stat().st_size]
            found += folder.glob("index/*.idx")
        return found

    @property
    def is_ours(self) -> bool:
        """Tracers draw their UUIDs at random. Only ours are derived, which their version says."""
        return self.metadata.uuid is not None and self.metadata.uuid[6] >> 4 == 8

    @property
    def is_estimated(self) -> bool:
        return RECORDING_KEY in self.environment


def stream_paths(folder: Path) -> list[Path]:
    """Return the files of a trace folder that every CTF reader takes for streams."""
    with os.scandir(folder) as entries:
        names = [e.name for e in entries if e.is_file() and e.name != METADATA and e.name[0] != "."]
    return [folder / name for name in sorted(names, key=lambda name: (len(name), name))]


def written_now(folders: Sequence[Path]) -> set[Path]:
    """Return the metadata of traces, and their streams, that some process has open to write."""
    places = {
        str(folder.resolve()): folder
        for folder in folders
        if any(map(may_be_held, (folder / METADATA, *stream_paths(folder))))
    }
    parts = (file.rpartition("/") for file in (held_files() if places else ()))
    files = {places[folder] / name for folder, _, name in parts if folder in places}
    return {file for file in files if _may_be_traced(file)}


def _may_be_traced(file: Path) -> bool:
    """Not a note or a log, such as this command's own output, nor a file that is gone."""
    try:
        with file.open("rb", buffering=0) as opened:
            head = opened.read(1024)
    except OSError:
        return False
    return file.name == METADATA or (file.name[0] != "." and b"\0" in head)


def open_folders(folders: Sequence[Path], held: Collection[Path] = ()) -> Iterator[Trace]:
    """Yield the traces in folders that each hold a metadata file. `held` files may grow."""
    chunks: dict[object, list[tuple[Path, Metadata]]] = {}
    previous: Path | None = None
    for folder in folders:
        path = folder / METADATA
        if not (previous and filecmp.cmp(previous, path, shallow=False)):  # chunks repeat it
            try:
                metadata, previous = load_metadata(path), path
            except UnwarpError as error:
                if path not in held:
                    raise
                detail = f"No event can be read yet: {error.cause}."
                running = STILL_RUNNING.at(Place(str(folder), detail=detail))
                yield Trace(folder.name, folder, "ctf", (), {}, [running])
                continue
            if path in held:
                metadata, previous = replace(metadata, malformed=()), None
        _check_clocks(path, metadata)
        key = (metadata.identity, metadata.clocks) if metadata.identity else folder
        chunks.setdefault(key, []).append((folder, metadata))
    for group in chunks.values():
        metadata = max((each for _, each in group), key=lambda each: len(each.event_classes))
        yield _open_trace([folder for folder, _ in group], metadata, held)


def _check_clocks(path: Path, metadata: Metadata) -> None:
    for clock in (each.clock for each in metadata.stream_classes if each.clock):
        if not OPEN_EARLY + SECOND < clock.to_ns(0) < OPEN_LATE:
            raise UnwarpError(
                path,
                f'the clock "{clock.name}" starts {clock.to_ns(0) // SECOND:,} seconds from its '
                "origin, which 64 bits of nanoseconds cannot hold",
                "Its offset in seconds probably holds nanoseconds: correct it in a copy.",
            )


def is_stray_text(path: Path, metadata: Metadata) -> bool:
    """Whether a file is a note or a log. A stream with a magic number or times is never text."""
    has_times = all(each.clock for each in metadata.stream_classes)
    if not (has_times or Role.MAGIC in roles_in(metadata.packet_header)):
        return False
    with path.open("rb", buffering=0) as file:
        head = file.read(1024)
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return False
    is_long_enough = "\n" in text or len(text) >= 16
    return is_long_enough and not _CONTROL.search(text)


def _open_trace(folders: Sequence[Path], metadata: Metadata, held: Collection[Path]) -> CtfTrace:
    catalog, findings = Catalog(metadata.event_classes), Findings()
    for folder in sorted({path.parent for path in held}.intersection(folders)):
        detail = "A process has its files open to write."
        findings.add(STILL_RUNNING.at(Place(str(folder), detail=detail)))
    described = str(folders[0] / METADATA)
    for diagnosis, sentences in (
        (damage.MALFORMED_METADATA, metadata.malformed),
        (damage.OLD_DIALECT, metadata.dialect),
        (damage.SKIPPED_METADATA, metadata.warnings),
    ):
        findings.extend(diagnosis.at(Place(described, detail=each)) for each in sentences)
    groups: dict[object, list[StreamFile]] = {}
    for path in (path for folder in folders for path in stream_paths(folder)):
        if not path.stat().st_size:
            continue
        if not metadata.stream_classes:
            raise UnwarpError(path, "holds data, but the metadata declares no kind of stream")
        if is_stray_text(path, metadata):
            findings.add(damage.STRAY_FILE.at(Place(str(path), 0)))
            continue
        file = index_file(path, metadata, catalog, path in held)
        findings.extend(file.findings)
        if len(file.packets):
            joinable = file.stream_id is not None and file.packets[0]["begin_bits"]
            key = (file.stream_class.id, file.stream_id) if joinable else path
            groups.setdefault(key, []).append(file)
    streams: dict[str, CtfStream] = {}
    for files in groups.values():
        path = files[0].path
        name = path.name if path.name not in streams else f"{path.name}-{len(streams)}"
        streams[name] = CtfStream.of_files(name, files, catalog, metadata.environment)
        findings.extend(streams[name].doubled_packets())
    return CtfTrace(
        *(folders[0].name, folders[0], "ctf", list(streams.values())),
        *(metadata.environment, findings.worst_first()),
        metadata=metadata,
        folders=folders,
    )
