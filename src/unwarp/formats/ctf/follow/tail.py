"""The packets that a stream gains, whichever of its files they are in."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unwarp.decode.program import Status
from unwarp.finding import Finding
from unwarp.formats.ctf.checks.loss import check_losses
from unwarp.formats.ctf.read.cursor import CLOCK
from unwarp.formats.ctf.read.index import Indexer, Walker
from unwarp.formats.ctf.read.scan import Scan
from unwarp.formats.ctf.read.scanner import Stop
from unwarp.formats.ctf.read.stream import CtfStream
from unwarp.formats.growing import READ_BYTES
from unwarp.model import PACKET, Batch, Records, concatenated
from unwarp.time import OPEN_EARLY

_MOST_PACKETS = 1024
#: Why a walk stops at a packet that is still being written.
_UNFINISHED = (Status.OK, Status.FULL, Status.OVERRUN, Stop.CUT)


@dataclass(eq=False)
class Tail:
    """What one stream carries from each read to the next."""

    name: str
    passed_ns: int = OPEN_EARLY
    clock: int = 0  # from which narrow stamps count on
    last: Records | None = None  # its newest packet


def whole_packets(walker: Walker, offset: int, is_last: bool) -> tuple[Records, int, list[Finding]]:
    """Return some packets from an offset on, and where to go on. Damage is stepped over."""
    status, packets, _ = walker.walk(offset, _MOST_PACKETS)
    if len(packets):
        packets = packets[: max(np.cumsum(packets["content_bits"]).searchsorted(8 * READ_BYTES), 1)]
        return packets, int(packets[-1]["offset"] + packets[-1]["size"]), []
    indexer, end = Indexer(walker), walker.file_size
    if status not in _UNFINISHED:
        end = indexer.next_sound(offset + 1)
    if end == walker.file_size and not is_last:
        return packets, offset, []
    return indexer.packets(offset, end), end, indexer.findings.worst_first()


def decoded(stream: CtfStream, tail: Tail, fd: int) -> tuple[list[Batch], list[Finding], Tail]:
    """Return the events of a stream's packets, what is odd about them, and its next state.

    They are read through an open file, since a rotation may rename it at any moment.
    """
    scan = Scan(stream, stream.stream_class, READ_BYTES)
    scan.state[CLOCK] = tail.clock
    batches = list(scan.batches(Path(f"/dev/fd/{fd}"), stream.packets))
    findings = [*_at((f for batch in batches for f in batch.findings), stream.files[0])]
    packets = concatenated([batch.packets for batch in batches], PACKET)
    if tail.last is not None and len(packets):  # what was dropped until then has been reported
        packets = concatenated([tail.last, packets], PACKET)
    counted = packets.copy()
    if tail.last is not None:
        counted["discarded"] -= np.minimum(counted["discarded"], counted["discarded"][:1])
    findings += check_losses(stream, counted) if len(counted) else ()
    ends = [int(batch.events["time_ns"][-1]) for batch in batches if len(batch)][-1:]
    ends += [int(each["end_ns"]) for each in packets[-1:] if each["end_bits"] == 64]
    passed_ns, clock = max(ends, default=tail.passed_ns), int(scan.state[CLOCK])
    return batches, findings, Tail(tail.name, passed_ns, clock, packets[-1:].copy())


def _at(findings: Iterable[Finding], path: os.PathLike[str]) -> Iterator[Finding]:
    for finding in findings:
        yield replace(finding, places=tuple(replace(p, file=str(path)) for p in finding.places))
