"""Count what the tracer says it dropped, from each packet's two running counters."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from unwarp.finding import Diagnosis, Finding, Place, Remedy, Verdict
from unwarp.guesses import steps as guess
from unwarp.model import Records, Stream

Counts = NDArray[np.uint64]

LOST_EVENTS = Diagnosis(
    "lost-events/lost-events",
    Verdict.LOSS,
    "The tracer dropped events",
    "Its count of discarded events rose: the buffers were full.",
    "The times that remain are not affected. Record with larger or more sub-buffers.",
)
LOST_PACKETS = Diagnosis(
    "lost-packets/lost-packets",
    Verdict.LOSS,
    "Packets are missing from a stream",
    "Their sequence numbers are skipped: the tracer overwrote them, or they fell between two "
    "snapshots.",
    "The times that remain are not affected. Record with larger or more sub-buffers.",
)
GLITCH = Diagnosis(
    "loss-counter/glitch",
    Verdict.BENIGN,
    "The count of discarded events glitches",
    "It leaves its course in one packet, as when it is read in a race. Checked: the packets "
    "around it agree with each other. The stray value is not counted, nor taken for a wrap.",
    "Other readers report an absurd loss here. `unwarp fix` mends the counter.",
    (Remedy.FIX,),
)
RESTART = Diagnosis(
    "loss-counter/restart",
    Verdict.UNEXPLAINED,
    "The count of discarded events falls and does not come back",
    "It is too far from its limit to have wrapped. The tracer was restarted, or it is damaged.",
    "No time is affected, but the loss at this place is unknown and is not counted.",
)


def steady(values: Counts, bits: int) -> tuple[Counts, list[int], list[int]]:
    """Return a running count that never falls, and the rows at which it glitched or restarted."""
    values, mask = values.copy(), np.uint64(2**bits - 1)
    glitches: list[int] = []
    restarts: list[int] = []
    for row in (np.flatnonzero(values[1:] < values[:-1]) + 1).tolist():
        level, value = int(values[row - 1]), int(values[row])
        wraps = bits < 64 and (value - level) % 2**bits < 2 ** (bits - 1)
        if value >= level or (wraps and bits <= 16):
            continue
        back = np.flatnonzero(values[row : row + guess.GLITCH_PACKETS + 1] >= level)
        if len(back):
            values[row : row + back[0]] = level
            glitches.append(row)
        elif wraps:
            continue
        elif row >= 2 and 0 < value >= values[row - 2]:
            values[row - 1] = values[row - 2]
            glitches.append(row - 1)
        elif row == len(values) - 1 and not value:  # a packet that was never closed
            values[row] = level
            glitches.append(row)
        else:
            restarts.append(row)
    rises = np.diff(values, prepend=values[:1]) & mask
    rises[restarts] = 0
    return values[:1] + np.cumsum(rises), glitches, restarts


def _place(stream: Stream, packet: np.void, detail: str, **values: int) -> Place:
    time_ns = int(packet["begin_ns"]) if packet["begin_bits"] else None
    file = str(stream.files[packet["file"]])
    return Place(file, int(packet["offset"]), None, time_ns, detail, values)


def _losses(
    diagnosis: Diagnosis, stream: Stream, packets: Records, lost: Counts, what: str
) -> Iterator[Finding]:
    rows = np.flatnonzero(lost)
    if len(rows):
        places = (
            _place(stream, packets[i], f"{lost[i]:,} {what}", count=int(lost[i])) for i in rows
        )
        yield diagnosis.at_many(places, len(rows), None, sum(lost[rows].tolist()))


def in_sequence(packets: Records) -> Records:
    """Return the packets in the tracer's order, if their numbers show them to be shuffled."""
    numbers = packets["sequence"]
    if packets["sequence_bits"][0] < 32 or (numbers[1:] >= numbers[:-1]).all():
        return packets
    ordered = packets[np.argsort(numbers, kind="stable")]
    rising = (np.diff(ordered["sequence"]) > 0).all()
    agree = (ordered["begin_ticks"][1:] >= ordered["begin_ticks"][:-1]).all()
    return ordered if rising and agree and packets["begin_bits"][0] == 64 else packets


def dropped_events(packets: Records) -> Counts:
    """Return how many events the tracer dropped since the packet before each."""
    counts = steady(packets["discarded"], int(packets["discarded_bits"][0]))[0]
    return np.diff(counts, prepend=counts[:1])


def skipped_packets(packets: Records) -> Counts:
    """Return how many packets are missing before each."""
    stated, skipped = packets["sequence"], np.zeros(len(packets), np.uint64)
    if (bits := int(packets["sequence_bits"][0])) and (stated[1:] - stated[:-1] != 1).any():
        numbers, glitches, _ = steady(stated, bits)
        skipped = np.maximum(np.diff(numbers, prepend=numbers[:1]), 1) - np.uint64(1)
        # What lay in damaged bytes, or follows a damaged number, was not dropped by the tracer.
        skipped[[row + 1 for row in glitches if row + 1 < len(skipped)]] = 0
        before, after = packets[:-1], packets[1:]
        hole = (after["number"] == before["number"] + 1) & (after["file"] == before["file"])
        skipped[1:][hole & (after["offset"] != before["offset"] + before["size"])] = 0
    return skipped


def check_losses(stream: Stream, packets: Records) -> Iterator[Finding]:
    """Yield the losses of one stream, whose packets are given in the tracer's order."""
    if (bits := int(packets["discarded_bits"][0])) and packets["discarded"].any():
        stated = packets["discarded"]
        counts, glitches, restarts = steady(stated, bits)
        yield from _losses(LOST_EVENTS, stream, packets, dropped_events(packets), "events.")
        if counts[0]:
            detail = f"{counts[0]:,} events by the end of the first packet. They may be from "
            yield LOST_EVENTS.at(
                _place(stream, packets[0], f"{detail}before it, and are not counted.")
            )
        for diagnosis, rows in ((GLITCH, glitches), (RESTART, restarts)):
            for row in rows:
                detail = f"It reads {stated[row]:,} after {stated[row - 1]:,}."
                yield diagnosis.at(_place(stream, packets[row], detail))
    if (skipped := skipped_packets(packets)).any():
        yield from _losses(LOST_PACKETS, stream, packets, skipped, "packets before this one.")
