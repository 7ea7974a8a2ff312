"""What may go wrong between two clocks, and whether their evidence could show it."""

from dataclasses import dataclass, field

from jobs import clocks, unseen
from jobs.clocks import SECOND, US, log_uniform

CLOCK_FAULTS = ("step", "step", "reset", "hard slew", "hard slew", "false --no-daemon")
LIMIT_FAULTS = ("false --min-latency", "false --max-latency")
_BROKEN = ("clock-step", "clock-rate", "rejected-evidence", "causality")


def upset(random, job, clock, fault, span_ns):
    """Return the clock with its fault, and the flags that go with it."""
    at = random.uniform(0.05, 0.95) * span_ns
    if fault == "step":
        size_ns = random.choice((-1, 1)) * log_uniform(random, 20 * US, 20 * SECOND)
        job.blame(fault, ("clock-step", "clock-reset"), ["was stepped"])
        return clock.stepped(at, size_ns), []
    if fault == "reset":
        job.blame(fault, ("clock-reset", "clock-step"))
        return clock.reset(at), []
    if fault == "hard slew":
        job.blame(fault, ("clock-rate", "clock-step"))
        return clocks.slewed_hard(random, clock, span_ns), []
    job.blame(fault, ("clock-rate", "clock-step"), ["--no-daemon"])
    return clocks.steered(random, clock, span_ns), ["--no-daemon"]


@dataclass
class Evidence:
    """The true messages between a clock and its reference, as their stamps give them.

    A row is (the clock's stamp, the reference's stamp) in nanoseconds.
    """

    ticks_ns: tuple  # of the clock, and of the reference
    out: list = field(default_factory=list)  # sent by the clock
    back: list = field(default_factory=list)
    delays_ns: tuple = field(default_factory=lambda: ([], []))

    def add(self, is_out, own_ns, reference_ns, delay_ns):
        (self.out if is_out else self.back).append((own_ns, reference_ns))
        self.delays_ns[is_out].append(delay_ns)

    @property
    def tightest_ns(self):
        """The quickest round trip and both ticks, if there is a round trip."""
        return (
            sum(map(min, self.delays_ns)) + sum(self.ticks_ns) if self.out and self.back else None
        )

    def without_delays(self):
        """Return the rows as if each had been a round trip that took the least delay."""
        rows = [(x, y - ns) for (x, y), ns in zip(self.out, self.delays_ns[True], strict=True)]
        rows += [(x, y + ns) for (x, y), ns in zip(self.back, self.delays_ns[False], strict=True)]
        rows = sorted(rows)[1:-1]  # one late row at either end is what a stall gives
        least_ns = min(self.delays_ns[0] + self.delays_ns[1], default=0)
        return Evidence(self.ticks_ns, *([(x, y + ns) for x, y in rows] for ns in (least_ns, 0)))

    def allows_no_offset(self):
        own, other = self.ticks_ns
        return all(x <= y + other for x, y in self.out) and all(y <= x + own for x, y in self.back)

    def fits(self, *limits, least_ns=0, most_ns=None):
        own, other = self.ticks_ns
        no_later = [(x, y + other - least_ns) for x, y in self.out]
        no_earlier = [(x + own, y + least_ns) for x, y in self.back]
        if most_ns:
            no_later += [(x, y + other + most_ns) for x, y in self.back]
            no_earlier += [(x + own, y - most_ns) for x, y in self.out]
        return unseen.fits_a_clock(no_later, no_earlier, *limits)


def state_latency(random, job, fault, links):
    """Return flags for the latencies: false ones if that is the fault, else sometimes true ones."""
    delays_ns = [delay for link in links for side in link.delays_ns for delay in side]
    if fault not in LIMIT_FAULTS or not delays_ns:
        return (
            {"least_ns": int(min(delays_ns) * 0.8)} if delays_ns and random.random() < 0.15 else {}
        )
    job.blame(fault, _BROKEN, [fault.split()[1]])
    if fault == "false --min-latency":
        return {"least_ns": int(min(delays_ns) * log_uniform(random, 1.5, 30))}
    return {"most_ns": int(max(delays_ns) / log_uniform(random, 1.5, 30)) + 1}


def latency_flags(stated):
    flags = {"least_ns": "--min-latency", "most_ns": "--max-latency"}
    return [word for name, ns in stated.items() for word in (flags[name], f"{ns}ns")]


def decide_unseen(job, fault, links, stated):
    """A fault is unseen if a clock that the job allows for explains each link's evidence."""
    if fault == "false --no-daemon":
        limits = unseen.CRYSTAL_PPM, unseen.CRYSTAL_PPM_PER_S
    elif fault == "hard slew":
        # One-way evidence contradicts no slew, so its bounds must cover any that its rows span.
        limits = (unseen.STEERED_PPM,)
        links = [link if link.tightest_ns else link.without_delays() for link in links]
    elif fault in CLOCK_FAULTS + LIMIT_FAULTS:
        limits = (unseen.KERNEL_PPM,)
    else:
        return
    if links and all(link.fits(*limits, **stated) for link in links):
        job.unseen = unseen.WITHIN_LIMITS
