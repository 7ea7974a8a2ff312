"""Ask of the bytes that salvage passes over whether they are only damage."""

import numpy as np

from unwarp import native
from unwarp.finding import Diagnosis, Finding, Place
from unwarp.formats.ctf.read import damage
from unwarp.formats.ctf.read.cursor import CLOCK, POSITION, Cursor
from unwarp.model import Bytes, Records

_WINDOW_BYTES = 1 << 16
#: How long a stretch can have lasted if nothing says. A random 64-bit stamp still misses it.
OPEN_SPAN = 1 << 48


def count_remains(
    cursor: Cursor, packet: Records, preamble: Bytes, bits: range, clock: int, span: int
) -> int:
    """Return about how many events may be intact at some bits of a packet.

    They would lie within `span` ticks after `clock`.
    """
    state, saved, probe = cursor.state, cursor.state.copy(), packet.copy()
    probe["preamble"], probe["content_bits"] = native.address_of(preamble), bits.stop
    base = int(probe[0]["offset"])
    stretch = np.array([bits.start, bits.stop, bits.step, min(span, 2**64 - 1), 0], np.uint64)
    for bit in bits[:: max(8 * _WINDOW_BYTES // bits.step, 1)]:
        end = min(-(-bits.stop // 8), bit // 8 + _WINDOW_BYTES)
        window = cursor.load(base + bit // 8, base + end)
        state[POSITION], state[CLOCK] = bit, clock
        if window.any():
            cursor.call("unwarp_ctf_remains", probe, state, stretch)
    state[:] = saved
    return int(stretch[-1])


def skipped(diagnosis: Diagnosis, place: Place, remains: int | None) -> Finding:
    """Return the finding for some skipped bytes. None: their events could not be counted."""
    if remains == 0:
        return diagnosis.at(place)
    about = "Some" if remains is None else f"About {remains:,}"
    detail = f"{place.detail} {about} of the events there may be intact."
    values = {**place.values, **({"count": remains} if remains else {})}
    return damage.REMAINS.at(Place(place.file, place.offset, None, place.time_ns, detail, values))
