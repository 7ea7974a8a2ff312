"""What both forms of ftrace share: one stream for each CPU."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unwarp.finding import Finding
from unwarp.model import Batch, Bytes, Catalog, Records, Request, Stream
from unwarp.schema import Clock, FieldType, Integer, Struct

UNKNOWN_CPU = -1
PACKET_CONTEXT = Struct((("cpu_id", Integer(32, signed=True)),))


def unique_members(members: Iterable[tuple[str, FieldType]]) -> tuple[tuple[str, FieldType], ...]:
    """Number the names that repeat: `pid`, `pid_2`."""
    unique: dict[str, FieldType] = {}
    for name, field_type in members:
        chosen, number = name, 1
        while chosen in unique:
            number += 1
            chosen = f"{name}_{number}"
        unique[chosen] = field_type
    return tuple(unique.items())


class CpuStream(Stream):
    """The events that one CPU wrote to one ring buffer."""

    def __init__(self, name: str, cpu: int, path: Path, clock: Clock, catalog: Catalog) -> None:
        self.name, self.trace_name, self.files = name, path.name, (path,)
        self.cpu, self.clock, self.catalog = cpu, clock, catalog

    def read(self, request: Request) -> Iterator[Batch]:
        return self.select(request, None)

    @abstractmethod
    def select(self, request: Request, classes: NDArray[np.bool_] | None) -> Iterator[Batch]:
        """Like `read`, for the classes in a mask over the catalog (None: all)."""

    def _batch(self, events: Records, data: Bytes, findings: Sequence[Finding] = ()) -> Batch:
        context = self.cpu.to_bytes(4, "little", signed=True)
        return Batch.of_records(self, events, data, context, findings)
