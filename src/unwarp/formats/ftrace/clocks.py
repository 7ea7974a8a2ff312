"""What is known of each trace clock, and the options of a trace.dat that change its times.

The kernel lists its clocks in `trace_clocks[]` (kernel/trace/trace.c). A clock that is not
in nanoseconds has no recorded rate, so its counts are passed on as they are, with a finding.
"""

from dataclasses import dataclass, field

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.model import Ints, Records, Stream
from unwarp.native import call
from unwarp.schema import Clock, ClockKind
from unwarp.time import SECOND, format_seconds

_MOST_TICKS = 1 << 62  # readers take more for damage
_NANOSECONDS = ("local", "global", "perf", "mono", "mono_raw", "boot", "tai", "tsc2nsec")
_UNITS = {
    "counter": "steps of a shared counter",
    "uptime": "jiffies",
    "x86-tsc": "CPU cycles",
    "ppc-tb": "timebase ticks",
}
#: No daemon steers these. `global` and `perf` follow the steered clock where the TSC is unstable.
_CRYSTALS = ("local", "mono_raw", "x86-tsc", "ppc-tb", "tsc2nsec")
#: Each CPU reads its own counter, and the kernel does not promise that they agree.
PER_CPU = ("local", "perf", "x86-tsc", "tsc2nsec")


def require_fit(stream: Stream, events: Records, origin_ns: int = 0) -> None:
    """Refuse new times that ftrace cannot hold."""
    times_ns, first_ns = events["time_ns"], max(origin_ns, 0)
    for event in events[(times_ns < first_ns) | (times_ns >= origin_ns + _MOST_TICKS)][:1]:
        raise UnwarpError(
            f"{stream.files[0]}, byte {event['offset']}",
            f"the new time {format_seconds(int(event['time_ns']))} does not fit: this file holds "
            f"times from {format_seconds(first_ns)} s, for 146 years",
            "CTF can hold it. Convert first: unwarp export PATH --to ctf -o OUT",
        )


@dataclass
class Timing:
    """The time options, in the order in which trace-cmd applies them."""

    samples: dict[int, Ints] = field(default_factory=dict)  # TIME_SHIFT: by CPU, as in clocks.c
    interpolate: bool = False
    multiplier: int = 0  # TSC2NSEC. trace-cmd does not apply that option's offset.
    shift: int = 0
    offset_ns: int = 0  # DATE and OFFSET
    dated: bool = False

    def apply(self, events: Records, cpu: int) -> None:
        """Correct the times of framed events, in place."""
        samples = self.samples.get(cpu, np.empty(0, np.int64))
        if len(samples) or self.multiplier or self.offset_ns:
            shifting = (samples, len(samples), int(self.interpolate))
            scaling = (self.multiplier, self.shift, self.offset_ns)
            call("unwarp_ftrace_correct", events, len(events), *shifting, *scaling)

    def clock(self, name: str) -> Clock:
        """Return the clock whose ticks are the corrected times, less the offset.

        TAI is not absolute: it counts from 37 s before the Unix epoch, if a daemon has set it.
        """
        kind = ClockKind.CRYSTAL if name in _CRYSTALS and not self.samples else ClockKind.STEERED
        label = name.replace("-", "_") or "ftrace"
        return Clock(label, SECOND, *divmod(self.offset_ns, SECOND), absolute=self.dated, kind=kind)

    def renamed(self, name: str) -> str:
        """Return what to call a clock once its options are applied."""
        return "tsc2nsec" if self.multiplier else name

    def unit(self, name: str) -> str | None:
        """Return what a clock counts, unless that is nanoseconds, as the default one does."""
        if not name or self.renamed(name) in _NANOSECONDS:
            return None
        return _UNITS.get(name, f'the unknown unit of the trace clock "{name}"')
