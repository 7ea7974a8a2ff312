"""Find the traces under some paths, telling formats by their content."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from unwarp import formats
from unwarp.errors import UnwarpError
from unwarp.formats import REGISTRY, Entry, foreign
from unwarp.formats.base import HEAD_BYTES, SURE
from unwarp.model import Trace
from unwarp.output import SIDE_FILE, SIDE_FOLDER, AnyPath
from unwarp.unpack import head_of, unpacked

#: Of the address of an LTTng live session.
LIVE_SCHEMES = ("net", "net4", "net6")
_SUPPORTED = f"unwarp reads {'; '.join(entry.title for entry in REGISTRY)}."
_passed: ContextVar[set[Path]] = ContextVar("passed")


@contextmanager
def noting_passed() -> Iterator[set[Path]]:
    """Collect the tables and logs that are not read in this block, as they lie beside traces."""
    token = _passed.set(passed := set[Path]())
    try:
        yield passed
    finally:
        _passed.reset(token)


def open_traces(paths: Iterable[AnyPath], unfinished: bool = False) -> list[Trace]:
    """Open every trace in the given files and folders, in that order, each once.

    A trace with an obstacle is refused, unless the caller takes `unfinished` ones.
    """
    roots: dict[Path, Path] = {}  # from each trace's path to the argument it was found under
    traces: list[Trace] = []
    claimed, seen = defaultdict(list), set()
    for root in (formats.root_of(Path(path)) for path in paths):
        for path, entry in _find(root):
            if path.resolve() not in seen:
                seen.add(path.resolve())
                roots[path] = root
                if entry:
                    claimed[entry].append(path)
                else:
                    traces += _search(path)
    if not roots:
        raise UnwarpError(None, "no trace was given")
    for entry, own in claimed.items():
        contents = [unpacked(path)[0] for path in own]
        traces += entry.format.open(contents, formats.stated())
    for trace in traces:
        if not unfinished and trace.obstacle:
            raise trace.obstacle
        trace.path = Path(str(trace.path))  # only its streams read through the unpacking
        trace.findings = [*unpacked(trace.path)[1], *trace.findings]
        if (trace.path.parent / SIDE_FOLDER).is_dir():
            from unwarp.formats.bounds import add_saved_bounds

            add_saved_bounds(trace)
    order = {path: position for position, path in enumerate(roots)}
    traces.sort(key=lambda trace: order[trace.path])
    _name(traces, roots)
    return traces


def claimant(path: Path) -> Entry | None:
    """Return the format of a file or a folder."""
    if path.is_dir():
        return next((e for e in REGISTRY if e.marker and e.format.claims_folder(path)), None)
    if (path.parent / SIDE_FOLDER).is_dir():
        from unwarp.formats.bounds import saved_reading

        if name := saved_reading(path)[0]:
            return next((entry for entry in REGISTRY if entry.name == name), None)
    head, best, most = head_of(path, HEAD_BYTES), None, 0.0
    for entry in () if SIDE_FILE.match(head) else REGISTRY:
        if not entry.marker and most < SURE and (weight := entry.format.claim(head)) > most:
            best, most = entry, weight
    return best


def _find(root: Path) -> Iterator[tuple[Path, Entry | None]]:
    """Yield what some format claims, or else the one file that was named."""
    try:
        is_folder, is_file = root.is_dir(), root.is_file()
        root.stat()
    except OSError as error:
        scheme, is_address, rest = str(root).partition(":/")  # a Path keeps only one slash
        if is_address and scheme.lower() in LIVE_SCHEMES:
            cause = "is an LTTng live session, which only `unwarp merge --follow` reads"
            advice = "Follow it, or give the folder that its relay writes."
            raise UnwarpError(f"{scheme}://{rest}", cause, advice) from None
        raise UnwarpError(root, (error.strerror or "cannot be opened").lower()) from None
    if not is_folder and not is_file:
        raise UnwarpError(root, "is not a file or a folder", "Save a pipe's data to a file first.")
    found, loose, first_head = list[tuple[Path, Entry]](), list[tuple[Path, Entry]](), None
    unread = None
    for path in _walk(root, set()) if is_folder else [root]:
        if entry := claimant(path):
            (loose if entry.is_loose and not was_written(path) else found).append((path, entry))
            continue
        head = head_of(path, HEAD_BYTES)
        first_head = head if first_head is None else first_head
        if SIDE_FILE.match(head):
            continue
        unread = unread or foreign.refusal(path, head)
        for each in REGISTRY:
            if refusal := each.format.explain(path, head):
                raise refusal
    if unread and not found:
        raise unread
    _passed.get(set()).update(path for path, _ in loose if found)
    if found or loose:
        yield from found or loose
    elif is_file:
        yield root, None
    else:
        raise _unsupported(root, first_head or b"")


def was_written(file: Path) -> bool:
    """Whether `merge` or `fix` put a file into its folder, as the folder beside it says."""
    side = file.parent / SIDE_FOLDER
    if not side.is_dir():
        return False
    if (side / f"{file.name}.0.bounds").is_file():
        return True
    for log in side.glob("edits*.jsonl"):
        with suppress(OSError, ValueError, LookupError, TypeError), log.open("rb") as lines:
            inputs = list(map(Path, json.loads(lines.readline())["inputs"]))
            if any(each.name == file.name or (each / file.name).is_file() for each in inputs):
                return True
    return False


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield the folders that are traces, and the files that lie in none."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    if is_trace := bool(claimant(folder)):
        yield folder
    with os.scandir(folder) as entries:
        kinds = {
            e.name: e.is_dir() for e in entries if e.is_dir() or (e.is_file() and not is_trace)
        }
    for name in sorted(name for name in kinds if name[0] != "."):
        if not kinds[name]:
            yield folder / name
        elif not (is_trace and name in ("index", SIDE_FOLDER)) or claimant(folder / name):
            yield from _walk(folder / name, seen)


def _search(path: Path) -> Sequence[Trace]:
    """A format without a magic number can be read even if a file's whole start is destroyed."""
    for entry in REGISTRY:
        if traces := entry.format.search(unpacked(path)[0], formats.stated()):
            return traces
    raise _unsupported(path, head_of(path, HEAD_BYTES))


def _unsupported(root: Path, head: bytes) -> UnwarpError:
    if root.is_dir():
        markers = " or ".join(f'"{marker}"' for marker in formats.MARKERS)
        cause = f"holds no trace: no folder has a {markers} file, and no file is a trace"
    elif formats.is_trace_folder(root.parent):
        return UnwarpError(root, "is one stream of a trace", f"Give its folder: {root.parent}")
    elif head and root.suffix.lower() == ".bin":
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
        parts = (trace.path / trace.part).relative_to(root).parts
        return "/".join(parts if parts and not with_root else (root.resolve().name, *parts))

    short = Counter(name_of(trace, False) for trace in traces)
    taken: Counter[str] = Counter()
    for trace in traces:
        name = name_of(trace, short[name_of(trace, False)] > 1)
        taken[name] += 1
        trace.root = roots[trace.path]
        trace.name = name if taken[name] == 1 else f"{name}-{taken[name]}"
        for stream in trace.streams:
            stream.trace_name = trace.name
