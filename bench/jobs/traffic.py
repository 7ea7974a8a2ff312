"""When things happen, who talks to whom, and which of it gets recorded."""

from dataclasses import dataclass
from itertools import accumulate, combinations, count, pairwise

from jobs.clocks import MS, US, log_uniform

NOTE, SEND, RECEIVE, SAMPLE = KINDS = ("note", "send", "receive", "sample")
RHYTHMS = ("random", "random", "steady", "bursts", "silences")


@dataclass(eq=False)
class Record:
    """One event. `ident` is written with it, so that its truth can be looked up."""

    ident: int
    instant: int
    kind: str = NOTE
    key: int = 0
    cpu: int = 0
    stamp: int = 0  # in its file's unit
    route: tuple = ()  # a message's sender and receiver, and its number
    values: tuple = ()  # a sample's ticks, before and after


class Records:
    """Makes the records of one job, each with its own identity."""

    def __init__(self):
        self._idents = count(1)

    def new(self, instant, kind=NOTE, key=0):
        return Record(next(self._idents), int(instant), kind, key)


def instants(random, rhythm, number, span_ns):
    """Return rising instants that fill a span."""

    def gap():
        if rhythm == "steady":
            return random.gauss(1, 0.002)
        if rhythm == "bursts":
            return random.expovariate(1) * (30 if random.random() < 0.1 else 0.3)
        if rhythm == "silences":
            return random.expovariate(1) * (60 if random.random() < 0.01 else 1)
        return random.expovariate(1)

    sums = list(accumulate(gap() for _ in range(number + 1)))
    return [int(span_ns * each / sums[-1]) + n for n, each in enumerate(sums[:-1])]


@dataclass(frozen=True)
class Path:
    """The way from one clock to another."""

    floor_ns: float
    queue_ns: float
    stalls: float  # the share of messages that are held up for milliseconds

    @classmethod
    def drawn(cls, random, least_ns, most_ns):
        floor_ns = log_uniform(random, least_ns, most_ns)
        return cls(floor_ns, floor_ns * log_uniform(random, 0.05, 3), random.choice((0, 0, 0.02)))

    def delay(self, random):
        stall = random.uniform(100 * US, 5 * MS) * (random.random() < self.stalls)
        return int(self.floor_ns + random.expovariate(1 / self.queue_ns) + stall) + 1


def links(random, hosts):
    """Return the pairs of hosts that talk: a star, a chain or a mesh, numbered in any order."""
    order = random.sample(range(hosts), hosts)
    star = [(order[0], other) for other in order[1:]]
    return random.choice((star, list(pairwise(order)), list(combinations(order, 2))))


def window(random, span_ns, is_late):
    """Return the instants in which something was being recorded."""
    if not is_late:
        return range(-10 * span_ns, 10 * span_ns)
    return range(int(random.uniform(0, 0.3) * span_ns), int(random.uniform(0.7, 1.1) * span_ns))


def recorded(random, records, during, missing):
    """Return the records that are in a window and not missed, in true order."""
    kept = [each for each in records if each.instant in during and random.random() >= missing]
    return sorted(kept, key=lambda each: each.instant)
