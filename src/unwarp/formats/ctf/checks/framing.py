"""A CTF stream's answers to the general checks."""

from collections.abc import Iterator

import numpy as np

from unwarp.checks.framing import Framed, Hidden
from unwarp.checks.times import Times
from unwarp.finding import Finding
from unwarp.formats.ctf.checks import loss, narrow, silences
from unwarp.formats.ctf.checks.packets import PacketCheck, plainly_sound
from unwarp.formats.ctf.checks.quirks import Environment
from unwarp.formats.ctf.tiny.diagnoses import FIRMWARE_KEY
from unwarp.model import TIMELINE_KEY, Batch, Ints, Mask, Records

_WIDEST_NARROW_BITS = 62


class CtfFraming(Framed):
    environment: Environment  # its trace's, which names the tracer
    stamp_sizes: set[int]  # the widths that an event's stamp may have

    @property
    def stamp_bits(self) -> int:
        """`merge` and our firmware write a full stamp wherever a narrow one would be misread."""
        is_ours = TIMELINE_KEY in self.environment or FIRMWARE_KEY in self.environment
        return 64 if is_ours else min(self.stamp_sizes, default=64)

    def uncover(
        self, times: Times, state: Records, packets: Records, tallies: Records, period: float | None
    ) -> Hidden:
        hidden = Hidden()
        if len(packets):
            ordered = loss.in_sequence(packets)
            hidden.findings += loss.check_losses(self, ordered)
            moved = ordered["number"] != packets["number"]
            hidden.shuffled = packets["number"][moved].astype(np.int64)
        if self.clock is None or self.stamp_bits > _WIDEST_NARROW_BITS:
            return hidden
        found, sizes = narrow.Narrow(), self.stamp_sizes
        wraps = narrow.wraps_unchecked(state, sizes, packets)
        overrun = silences.overrun_packets(packets, tallies)
        suspect = state["backward"] or state["near_wraps"] or tallies["late"].any()
        seeded = bool((packets["begin_bits"] == 64).all())  # else the survey misses some steps
        if (suspect or overrun or wraps) and (state["long_steps"] or not seeded):
            narrow.undo_false_wraps(times, packets, found)
        if wraps:
            narrow.show_restarts(times, self.stamp_bits, period, found)
        if wanted := overrun + silences.short_packets(packets, tallies, sizes):
            silences.find_hidden_periods(times, packets, wanted, 64 in sizes, found)
        hidden.findings += [*found.doubts.values(), *found.findings.worst_first()]
        hidden.shifts, hidden.packets = found.shifts, found.packets
        return hidden

    def may_hide(self, state: Records, batch: Batch, packets: Records, tallies: Records) -> bool:
        if self.stamp_bits > _WIDEST_NARROW_BITS:
            return False
        sizes = self.stamp_sizes
        if state["near_wraps"] or (
            len(batch) and narrow.wraps_unchecked(state, sizes, batch.packets)
        ):
            return True
        return len(packets) > 0 and bool(
            silences.overrun_packets(packets, tallies)
            or silences.short_packets(packets, tallies, sizes)
        )

    def judge_packets(
        self, packets: Records, tallies: Records, disordered: Mask, shifted: Mask
    ) -> Iterator[Finding]:
        if len(packets) and not plainly_sound(packets, tallies):
            check = PacketCheck(self, packets, tallies)
            yield from check.findings(self.environment, disordered, shifted)

    def losses(self, packets: Records) -> tuple[Records, Ints, Ints]:
        ordered = loss.in_sequence(packets)
        dropped, skipped = loss.dropped_events(ordered), loss.skipped_packets(ordered)
        return ordered, dropped.astype(np.int64), skipped.astype(np.int64)
