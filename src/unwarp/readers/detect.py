"""Find the traces under some paths, telling formats by their content."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path

from unwarp.errors import UnwarpError
from unwarp.model import Trace
from unwarp.output import SIDE_FOLDER, AnyPath
from unwarp.readers.ctf.trace import METADATA, open_folders
from unwarp.readers.recording import is_unfinished, open_unfinished, require_finished, with_bounds

#: The formats that live in one file, surest first. Each module has `recognises(head)` and
#: `open_trace(path)`, and is imported only when a file is met.
_FILE_FORMATS: tuple[str, ...] = ("ftrace.dat", "ktrace", "ftrace.text", "ktrace.pasted")
_HEAD_BYTES = 64 << 10
_SUPPORTED = (
    "unwarp reads CTF 1.8 and CTF 2 folders (LTTng, barectf, Zephyr), BSD ktrace files and "
    "kdump -R text, trace.dat files, and ftrace or systrace text."
)
_CTF_STARTS = (b"\xc1\x1f\xfc\xc1", b"\xc1\xfc\x1f\xc1")
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".bin")
_PERF_STARTS = (b"PERFILE2", b"2ELIFREP", b"PERFFILE")


def open_traces(paths: Iterable[AnyPath], unfinished: bool = False) -> list[Trace]:
    """Open every trace in the given files and folders, in that order, each once.

    A recording that was never closed is refused, unless the caller takes `unfinished` ones.
    """
    roots: dict[Path, Path] = {}  # from each trace's path to the argument it was found under
    traces: list[Trace] = []
    folders, seen = [], set()
    for root in map(Path, paths):
        root = root.parent if root.name == METADATA and root.is_file() else root
        for path, trace in _find(root):
            if not unfinished:
                require_finished(path)
            if path.resolve() not in seen:
                seen.add(path.resolve())
                roots[path] = root
                traces += [trace] if trace else []
                folders += [] if trace else [path]
    if not roots:
        raise UnwarpError(None, "no trace was given")
    order = {path: position for position, path in enumerate(roots)}
    traces += map(with_bounds, open_folders(folders))
    traces.sort(key=lambda trace: order[trace.path])
    _name(traces, roots)
    return traces


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _open_file(path: Path) -> Trace | None:
    head = _head(path)
    for name in _FILE_FORMATS:
        reader = import_module(f"unwarp.readers.{name}")
        if reader.recognises(head):
            trace: Trace = reader.open_trace(path)
            return trace
    return None


def _find(root: Path) -> Iterator[tuple[Path, Trace | None]]:
    """Yield each opened file, and each CTF folder without its trace."""
    try:
        is_folder, is_file = root.is_dir(), root.is_file()
        root.stat()
    except OSError as error:
        raise UnwarpError(root, (error.strerror or "cannot be opened").lower()) from None
    if not is_folder and not is_file:
        raise UnwarpError(root, "is not a file or a folder", "Save a pipe's data to a file first.")
    others: list[Path] = []
    found = False
    for path in _walk(root, set()) if is_folder else [root]:
        trace = open_unfinished(path) if path.is_dir() else _open_file(path)
        if path.is_dir() or trace:
            found = True
            yield path, trace
        elif not others or _head(path).startswith(_CTF_STARTS):
            others.insert(0, path)
    if others and _head(others[0]).startswith(_CTF_STARTS):
        raise _orphan_stream(others[0])
    # A ktrace file has no magic to lose, and can be read even if its whole start is destroyed.
    if not found and is_file and (trace := import_module("unwarp.readers.ktrace").search(root)):
        yield root, trace
    elif not found:
        raise _unsupported(root, _head(others[0]) if others else b"")


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield the CTF folders below a folder, and the files that lie in no CTF folder."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    is_ctf = (folder / METADATA).is_file() or is_unfinished(folder)
    if is_ctf:
        yield folder
    with os.scandir(folder) as entries:
        kinds = {e.name: e.is_dir() for e in entries if e.is_dir() or (e.is_file() and not is_ctf)}
    for name in sorted(name for name in kinds if name[0] != "."):
        if not kinds[name]:
            yield folder / name
        elif not (is_ctf and name in ("index", SIDE_FOLDER)) or (folder / name / METADATA).exists():
            yield from _walk(folder / name, seen)


def _orphan_stream(path: Path) -> UnwarpError:
    if (path.parent / METADATA).is_file():
        return UnwarpError(path, "is one stream of a CTF trace", f"Give its folder: {path.parent}")
    return UnwarpError(
        path.parent,
        f'holds the CTF stream "{path.name}" but no "{METADATA}" file',
        "Streams cannot be decoded without it. Copy it here from where the trace was recorded.",
    )


def _unsupported(root: Path, head: bytes) -> UnwarpError:
    if head.startswith(_PERF_STARTS):
        advice = "Convert it first: perf data convert --to-ctf perf-ctf/ -i perf.data"
        return UnwarpError(root, "perf.data is not read directly", advice)
    if root.is_dir():
        cause = f'holds no trace: no folder has a CTF "{METADATA}" file, and no file is a trace'
    elif (root.parent / METADATA).is_file():
        return _orphan_stream(root)
    elif head and root.suffix.lower() in _TABLE_SUFFIXES:
        advice = f"If it holds a device's events, give it to unwarp merge as --device {root}."
        return UnwarpError(
            root, "is not a trace in a supported format", f"{advice}\n  {_SUPPORTED}"
        )
    else:
        cause = "is not a trace in a supported format" if head else "is empty"
    return UnwarpError(root, cause, _SUPPORTED)


def _name(traces: list[Trace], roots: dict[Path, Path]) -> None:
    """Name each trace by its place under its argument, adding the argument's name if needed."""

    def name_of(trace: Trace, with_root: bool) -> str:
        root = roots[trace.path]
        parts = trace.path.relative_to(root).parts
        return "/".join(parts if parts and not with_root else (root.resolve().name, *parts))

    short = Counter(name_of(trace, False) for trace in traces)
    taken: Counter[str] = Counter()
    for trace in traces:
        name = name_of(trace, short[name_of(trace, False)] > 1)
        taken[name] += 1
        trace.name = name if taken[name] == 1 else f"{name}-{taken[name]}"
        for stream in trace.streams:
            stream.trace_name = trace.name
