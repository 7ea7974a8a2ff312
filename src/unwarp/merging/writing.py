"""Write the placed traces, and the maps beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from unwarp.clock import stored
from unwarp.merging.nodes import Node
from unwarp.model import Batch, Request, Retiming, Stream
from unwarp.output import SIDE_FOLDER
from unwarp.progress import Task


@dataclass(frozen=True)
class Counted(Retiming):
    """Changes nothing, and shows how many events have passed."""

    task: Task
    moves = False

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        for batch in stream.batches(request):
            yield batch
            self.task.advance(len(batch))


def write_maps(folder: Path, nodes: Sequence[Node]) -> None:
    """Save each clock's map onto its parent."""
    for node in nodes:
        if node.link:
            path = folder / SIDE_FOLDER / f"{node.name}.json"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(stored.dumps(node.link.clock_map), "utf-8")
