"""Tell an earlier output of ours, which `--force` may replace, from a folder of the user's.

Outputs carry no list of their files, so each file must show by its content that it is ours.
A recording is not: nothing could make it again.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from unwarp.errors import UnwarpError
from unwarp.formats import REGISTRY, is_trace_folder
from unwarp.formats.find import open_traces, was_written
from unwarp.output import SIDE_FILE, SIDE_FOLDER

_EDIT_LOG = re.compile(rb'\{"format": "unwarp-edits"')
_REPORT = re.compile(rb"\s*<!doctype html>.{,1000}<title>unwarp ", re.DOTALL)


def files_in(folder: Path) -> Iterator[Path]:
    """Yield all that is not a folder, at any depth. A link is not followed."""
    with os.scandir(folder) as entries:
        found = sorted((each.is_dir(follow_symlinks=False), each.name) for each in entries)
    for is_folder, name in found:
        yield from files_in(folder / name) if is_folder else [folder / name]


def stranger_in(folder: Path) -> Path | None:
    """Return the first file of a folder that no command of ours wrote."""
    logs = folder.glob(f"{SIDE_FOLDER}/**/edits*.jsonl")
    is_repair = any(_EDIT_LOG.match(_head(log)) for log in logs)  # its traces may be plain copies
    ours: set[Path] = set()
    for file in files_in(folder):
        if file.is_symlink() or not file.is_file():
            return file
        if file not in ours and not _stands_alone(file):
            ours |= _traces_at(file.parent if is_trace_folder(file.parent) else file, is_repair)
            if file not in ours:  # it may only describe the traces beside it, as a bag's list does
                ours |= _traces_at(file.parent, is_repair)
            if file not in ours:
                return file
    return None


def _head(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(2048)


def _stands_alone(file: Path) -> bool:
    """Whether a file is a map, a log, a report or an exported table."""
    head = _head(file)
    if head.startswith(b"PAR1"):
        import pyarrow.parquet as pq

        try:
            schema = pq.read_schema(file)
        except (OSError, ValueError):
            return False
        return b"event" in (schema.metadata or {}) and schema.names[-2:] == ["trace", "stream"]
    return bool(_REPORT.match(head) or (SIDE_FOLDER in file.parent.parts and SIDE_FILE.match(head)))


def _traces_at(path: Path, is_repair: bool) -> set[Path]:
    """Return the files of our own traces in a file or a folder."""
    try:
        traces = open_traces([path])
    except UnwarpError:
        return set()
    loose = {entry.name for entry in REGISTRY if entry.is_loose}  # users save those anywhere
    traces = [each for each in traces if each.format not in loose or was_written(each.path)]
    return {file for trace in traces if is_repair or trace.is_ours for file in trace.files}
