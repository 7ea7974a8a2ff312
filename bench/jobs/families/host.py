"""A host: a clock, and the format that its trace is written in."""

from dataclasses import dataclass, field
from itertools import pairwise

from jobs import clocks
from jobs.formats.base import Format

#: Clocks that are coarser than their file says: microseconds, a watch crystal, timer interrupts.
_COARSE_HZ = (10**6, 10**6, 32_768, 1000, 250)


@dataclass(eq=False)
class Host:
    name: str
    form: Format
    clock: clocks.Clock
    records: list = field(default_factory=list)

    @classmethod
    def drawn(cls, random, name, form):
        hz = min(random.choice(_COARSE_HZ), form.hz) if random.random() < 0.15 else form.hz
        return cls(name, form, clocks.crystal(random, hz))

    @property
    def tick_ns(self):
        """How much later than its stamp an event can be."""
        return (
            self.clock.tick_ns + (self.form.hz % self.clock.hz > 0) * clocks.SECOND / self.form.hz
        )

    def streams(self, random):
        """Deal the records out to CPUs, none of which is nearly idle."""
        cpus = random.randint(1, max(min(self.form.most_cpus, len(self.records) // 30), 1))
        for at, record in enumerate(self.records):
            record.cpu = at % cpus if at % 3 == 0 or at < 8 * cpus else random.randrange(cpus)
        return [[each for each in self.records if each.cpu == cpu] for cpu in range(cpus)]

    def name_its_clock(self):
        """No daemon steers ftrace's `local` clock, so one that is steered is `mono`."""
        if self.clock.slews and getattr(self.form, "clock", None) == "local":
            self.form.clock = "mono"

    def widen_stamps(self, streams):
        """Take full stamps if a gap is too long for narrow ones, as the tracer's author would."""
        if self.form.period and (longest_gap_ns(streams) + self.tick_ns) * 1.2 > self.period_ns:
            self.form.use("full")

    @property
    def period_ns(self):
        return self.form.period * clocks.SECOND / self.form.hz

    def tell(self, job):
        job.formats.append(self.form.name)
        job.story.append(f"{self.name}: {len(self.records)} events, {self.form}, {self.clock}")


def longest_gap_ns(streams):
    return max(b.instant - a.instant for stream in streams for a, b in pairwise(stream))
