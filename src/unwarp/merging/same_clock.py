"""Join a trace that the user says counts the reference's clock, and test that claim by their names.

One kernel keeps several clocks, which start together and part over time.
"""

from typing import NamedTuple

from unwarp.finding import Diagnosis, Finding, Place, Remedy, Verdict
from unwarp.guesses.kernels import DATE_NS
from unwarp.merging.nodes import Node
from unwarp.model import COUNTS_KEY, Trace, first_ns

#: By the names that tracers give them.
_KNOWN = {
    **dict.fromkeys(("monotonic", "mono"), "CLOCK_MONOTONIC"),
    **dict.fromkeys(("monotonic_raw", "mono_raw"), "CLOCK_MONOTONIC_RAW"),
    **dict.fromkeys(("boottime", "boot"), "CLOCK_BOOTTIME"),
    **dict.fromkeys(("local", "global", "perf", "perf clock", "tsc2nsec"), "the scheduler's clock"),
    "tai": "CLOCK_TAI",
}
_ANOTHER = Diagnosis(
    "clock-mismatch/another-clock",
    Verdict.UNEXPLAINED,
    "A trace that was said to count the reference's clock counts another.",
    "The scheduler's clock and CLOCK_MONOTONIC_RAW drift from CLOCK_MONOTONIC by milliseconds or "
    "more, CLOCK_BOOTTIME gains on it in a suspend, and CLOCK_TAI is 37 s ahead of the wall clock "
    "if a daemon has set it.",
    "Order between these traces is off by that difference. Record both on one clock, or leave out "
    "--same-clock and give --match or --samples. For perf, use `perf record -k mono`, and "
    "`perf data convert --tod`, without which the trace does not say so.",
    (Remedy.MERGE,),
)


class _Claim(NamedTuple):
    """What a trace says of its clock."""

    name: str | None
    origin: str | None
    is_date: bool  # its own ticks count from 1970
    zero_ns: int

    @classmethod
    def of(cls, trace: Trace) -> "_Claim":
        clock = trace.streams[0].clock
        assert clock
        if counts := trace.environment.get(COUNTS_KEY):
            return cls(str(counts), None, False, clock.to_ns(0))
        start_ns = first_ns(stream.original for stream in trace.streams) or 0
        # perf gives every clock one name. Its description tells them apart only with --tod.
        named = clock.attributes.get("description") if clock.name == "perf_clock" else clock.name
        name = None if trace.is_ours else _KNOWN.get(str(named))
        is_date = start_ns - max(clock.to_ns(0), 0) >= DATE_NS
        return cls(name, clock.origin, is_date, clock.to_ns(0))

    @property
    def shown(self) -> str:
        """What its times count if they are left as they are."""
        unnamed = f"a clock that {'seems to' if self.is_date else 'does not'} count from 1970"
        return "the wall clock" if self.origin == "unix-epoch" else self.name or unnamed


def joined(trace: Trace, reference: Trace, node: Node) -> tuple[int | None, list[Finding]]:
    """Return what to add to a trace's times, or None if they share an origin and so stay."""
    own, theirs = _Claim.of(trace), _Claim.of(reference)
    if own.origin and own.origin == theirs.origin:
        return None, []
    stays = own.is_date or theirs.is_date
    names = (own.shown, theirs.shown) if stays else (own.name, theirs.name)
    is_counts = any(COUNTS_KEY in each.environment for each in (trace, reference))
    findings = []
    if names[0] != names[1] and (all(names) or is_counts):
        here, there = (name or "nanoseconds" for name in names)
        detail = f"It counts {here}, and {reference.name} counts {there}."
        findings.append(_ANOTHER.at(Place(str(trace.path), detail=detail)))
    elif not (own.name and theirs.name):
        node.notes.append(f"Only --same-clock says that {trace.name} counts this clock.")
    return None if stays else node.origin_ns - own.zero_ns, findings
