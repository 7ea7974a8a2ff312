"""rosbag2's folder: `metadata.yaml` lists the files of one recording, and sums them up."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import Any, NamedTuple

import yaml

from unwarp.finding import Diagnosis, Finding, Place, Verdict

NAME = "metadata.yaml"
_LONGEST = 1 << 24
_LOCK = Lock()  # a recording's files are written on several threads

_UNREADABLE = Diagnosis(
    "corrupt/bag-listing",
    Verdict.FAULT,
    f"A bag's {NAME} cannot be read.",
    "It is not YAML, so nothing says which files are one recording.",
    "Each file is read on its own, and a copy has no listing. `ros2 bag reindex` makes a new one.",
)


class Totals(NamedTuple):
    span_ns: Sequence[int]  # empty without messages
    counts: Counter[str]  # by topic


def _under(node: Any, *keys: str) -> Any:
    for key in keys:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        node = next((value for name, value in pairs if name.value == key), None)
    return node


def _items(node: Any) -> list[Any]:
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


def _name(node: Any) -> str:
    """Before version 4, a path starts with the folder's own name."""
    return PurePosixPath(node.value).name if isinstance(node, yaml.ScalarNode) else ""


class Listing:
    """What `metadata.yaml` says. One that is missing or unreadable lists no files."""

    def __init__(self, folder: Path) -> None:
        self.path, self.text, self._root = folder / NAME, "", None
        self.findings: list[Finding] = []
        self._written: dict[str, Totals] = {}
        try:
            if self.path.is_file() and self.path.stat().st_size < _LONGEST:
                self.text = self.path.read_bytes().decode()
                whole = yaml.compose(self.text, yaml.SafeLoader)
                self._root = _under(whole, "rosbag2_bagfile_information")
                if whole is None:
                    raise ValueError("it is empty")
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            detail = " ".join(str(error).split())[:200]
            self.findings.append(_UNREADABLE.at(Place(str(self.path), detail=f"{detail}.")))
        self.names = list(map(_name, _items(_under(self._root, "relative_file_paths"))))

    def add(self, name: str, totals: Totals, folder: Path) -> None:
        """Write the listing again, for the files that are now in a folder."""
        with _LOCK:
            self._written[name] = totals
            text = self.text
            edits = {(n.start_mark.index, n.end_mark.index): v for n, v in self._numbers() if n}
            for (begin, end), value in sorted(edits.items(), reverse=True):
                text = f"{text[:begin]}{value}{text[end:]}"
            (folder / NAME).write_bytes(text.encode())

    def _numbers(self) -> Iterator[tuple[Any, int]]:
        root, written = self._root, self._written
        yield from _sums(root, written)
        for file in _items(_under(root, "files")):
            if (name := _name(_under(file, "path"))) in written:
                yield from _sums(file, {name: written[name]})
        for topic in _items(_under(root, "topics_with_message_count")):
            name = str(getattr(_under(topic, "topic_metadata", "name"), "value", ""))
            yield _under(topic, "message_count"), sum(e.counts[name] for e in written.values())


def _sums(node: Any, files: Mapping[str, Totals]) -> Iterator[tuple[Any, int]]:
    yield _under(node, "message_count"), sum(each.counts.total() for each in files.values())
    if times_ns := [time_ns for each in files.values() for time_ns in each.span_ns]:
        yield _under(node, "starting_time", "nanoseconds_since_epoch"), min(times_ns)
        yield _under(node, "duration", "nanoseconds"), max(times_ns) - min(times_ns)
