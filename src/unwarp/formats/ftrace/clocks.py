"""What is known of each trace clock, and the options of a trace.dat that change its times.

The kernel lists its clocks in `trace_clocks[]` (kernel/trace/trace.c). A clock that is not
in nanoseconds has no recorded rate, so its counts are passed on as they are, with a finding.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.model import Ints, Records, Stream
from unwarp.native import call
from unwarp.schema import Clock
from unwarp.time import SECOND, format_seconds

_MOST_TICKS = 1 << 62  # readers take more for damage
_NANOSECONDS = ("local", "global", "perf", "mono", "mono_raw", "boot", "tai", "tsc2nsec")
_UNITS = {
    "counter": "steps of a shared counter, which give order but no durations",
    "uptime": "jiffies",
    "x86-tsc": "CPU cycles",
    "ppc-tb": "timebase ticks",
}
#: Each CPU reads its own counter, and the kernel does not promise that they agree.
PER_CPU = ("local", "perf", "x86-tsc", "tsc2nsec")

_NOT_NANOSECONDS = Diagnosis(
    "clock-unit/not-nanoseconds",
    Verdict.UNEXPLAINED,
    "The times are raw counts, not nanoseconds",
    "The trace does not say how long one count of its clock is.",
    "Every time and duration shown is in counts, although labelled as seconds or ns; order is "
    "not affected. Record with trace-cmd record -C mono, or with --tsc2nsec for cycles.",
)


def raw_counts(path: Path, detail: str) -> Finding:
    """Return the finding for times whose unit is not known to be the nanosecond."""
    return _NOT_NANOSECONDS.at(Place(str(path), detail=detail))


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
        """Return the clock whose ticks are the corrected times, less the offset."""
        seconds, rest = divmod(self.offset_ns, SECOND)
        return Clock(name.replace("-", "_") or "ftrace", SECOND, seconds, rest, absolute=self.dated)

    def renamed(self, name: str, is_placed: bool) -> str:
        """Return what to call a clock once its options are applied, or a map has been."""
        if is_placed:  # it no longer counts what its name says
            return "local" if name in PER_CPU or not name else "global"
        return "tsc2nsec" if self.multiplier else name

    def check_unit(self, name: str, path: Path) -> list[Finding]:
        """Report a clock that does not count nanoseconds. One without a name is the default."""
        if not name or name in _NANOSECONDS or self.multiplier:
            return []
        unit = _UNITS.get(name, "a unit that unwarp does not know")
        return [raw_counts(path, f'The trace clock is "{name}". It counts {unit}.')]
