"""Open a firmware's capture as CTF traces, one for each run, and write those as CTF folders."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Findings, Place
from unwarp.formats.ctf.checks.loss import LOST_EVENTS
from unwarp.formats.ctf.metadata.load import parse_metadata
from unwarp.formats.ctf.read.stream import CtfStream
from unwarp.formats.ctf.read.trace import METADATA, CtfTrace
from unwarp.formats.ctf.tiny import diagnoses
from unwarp.formats.ctf.tiny.description import VERSION, Description, metadata_text
from unwarp.formats.ctf.tiny.packets import HEADER_BYTES, Contents, Packet
from unwarp.model import PACKET, Catalog, Records
from unwarp.schema import derived_identity
from unwarp.time import SECOND
from unwarp.unpack import mapped

_STREAM = "firmware"
_VERSIONED = (rb"\xc1\x1f\xfc\xc1uwp(.)", rb"uwr(.).{8}uwd\1")


@dataclass(eq=False, kw_only=True)
class Capture(CtfTrace):
    """One run of a firmware. It has no folder: its packets lie anywhere in one file."""

    text: str  # its metadata
    description: Description
    packets: Sequence[Packet]

    @property
    def files(self) -> Sequence[Path]:
        return [self.path]

    def copy_to(self, folder: Path) -> None:
        """Write the metadata, and the whole packets in order, as the firmware would send them."""
        folder.mkdir(parents=True, exist_ok=True)
        with mapped(self.streams[0].files[0]) as data, (folder / _STREAM).open("xb") as file:
            for packet in self.packets:
                padding = max(packet.packet_bits - packet.content_bits, 0) // 8
                file.write(packet.closed(data) + self.description.stored[:padding])
        (folder / METADATA).write_text(self.text, "utf-8")


def open_capture(path: Path) -> list[Capture]:
    """Return the runs in a file that is not empty: none if it has no sign of the firmware."""
    contents = Contents(str(path))
    with mapped(path) as data:
        contents.read(data)
        marks = (re.search(each, data, re.DOTALL) for each in _VERSIONED if not contents.runs)
        version = max((mark[1][0] for mark in marks if mark), default=0)
    if version > VERSION:
        cause = f"is a capture of format version {version}, and this unwarp reads version {VERSION}"
        raise UnwarpError(path, cause, "Upgrade unwarp.")
    if version:
        advice = "Capture for longer, and set a serial port to raw mode: stty -F PORT raw -echo"
        raise UnwarpError(path, "comes from a firmware, but holds no whole packet", advice)
    runs, findings = [], contents.findings
    for run in contents.runs:
        if run[0].digest in contents.descriptions:
            runs.append(run)
        else:
            detail = f"{sum(packet.events for packet in run):,} events."
            findings.add(diagnoses.UNDESCRIBED.at(Place(str(path), run[0].offset, detail=detail)))
    if contents.runs and not runs:
        cause = "holds a firmware's packets, but not the description of their events"
        raise UnwarpError(path, cause, diagnoses.UNDESCRIBED.advice)
    findings.extend(diagnoses.RESTARTED.at(Place(str(path), run[0].offset)) for run in runs[1:])
    return [
        _open_run(
            *(path, run, contents.descriptions[run[0].digest]),
            f"run-{number + 1}" if len(runs) > 1 else "",
            Findings() if number else findings,
        )
        for number, run in enumerate(runs)
    ]


def _gaps(path: Path, run: Sequence[Packet], hz: int) -> Iterator[Finding]:
    """Yield the events that are missing before each packet, and the laps that may be."""
    for last, packet in zip([None, *run], run, strict=False):
        where = str(path), packet.offset, None, packet.begin_ticks * SECOND // hz
        if count := packet.events_before - (last.events_before + last.events if last else 0):
            place = Place(*where, f"{count:,} events before this packet.", {"count": count})
            yield diagnoses.NOT_CAPTURED.at(place, count)
        if not last and (count := packet.discarded):
            place = Place(*where, f"{count:,} events by the end of this packet.", {"count": count})
            yield LOST_EVENTS.at(place, count)
        if packet.has_late_read or (last and packet.late_reads != last.late_reads):
            side = "In" if packet.has_late_read else "Before"
            yield diagnoses.LATE_READ.at(Place(*where, f"{side} this packet."))


def _table(run: Sequence[Packet]) -> Records:
    table = np.zeros(len(run), PACKET)
    for name in ("offset", "content_bits", "begin_ticks", "end_ticks", "discarded", "sequence"):
        table[name] = [getattr(packet, name) for packet in run]
    table["size"], table["preamble_bits"] = table["content_bits"] // 8, 8 * HEADER_BYTES
    table["begin_bits"] = table["end_bits"] = 64
    table["number"] = np.arange(len(run))
    # A file is read forwards, so a ring that has wrapped counts as two.
    table["file"][1:] = np.cumsum(table["offset"][1:] < table["offset"][:-1])
    # `_gaps` counts what was dropped up to the first packet's end, and the packets' gaps.
    table["discarded"] = (table["discarded"] - table["discarded"][0]) % 2**32
    table["discarded_bits"] = 32
    return table


def _open_run(
    path: Path, run: Sequence[Packet], description: Description, part: str, findings: Findings
) -> Capture:
    findings.extend(_gaps(path, run, description.hz))
    late = sum(each.count for each in findings.worst_first() if each.id == diagnoses.LATE_READ.id)
    # Boards with one firmware, and its runs, count different clocks.
    identity = derived_identity(part, [packet.check for packet in run], run[-1].end_ticks)
    text = metadata_text(description, identity, late, str(path))
    metadata = parse_metadata(text.encode(), f"{path} (its description)")
    table, environment = _table(run), metadata.environment
    stream = CtfStream(
        *(_STREAM, [path] * (1 + int(table["file"][-1])), metadata.clocks[0]),
        *(Catalog(metadata.event_classes), metadata.stream_classes[0], None),
        *(table, table[:0], environment),
    )
    return Capture(
        *(path.name, path, "ctf", [stream], environment, findings.worst_first()),
        part=part,
        metadata=metadata,
        folders=(),
        text=text,
        description=description,
        packets=run,
    )
