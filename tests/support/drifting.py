"""A simulated counter and reference clock, whose true relation is known."""

from dataclasses import dataclass, field

import numpy as np

from unwarp import Evidence

SECOND, MS, US = 10**9, 10**6, 10**3
TODAY = 1_800_000_000 * SECOND + 123_456_789


@dataclass
class Clocks:
    """Instants are true nanoseconds since the start. The rate wanders by up to 1.9 ppm/s."""

    seed: int = 0
    hz: float = 125e6
    seconds: float = 100
    ppm: float = 37
    wander_ppm: float = 4
    wander_s: float = 13
    bits: int = 64
    first_ticks: int = 2**40
    first_ns: int = TODAY
    resets: dict = field(default_factory=dict)  # second: the counter's new value
    steps: dict = field(default_factory=dict)  # second: ns added to the reference
    slews: dict = field(default_factory=dict)  # (second, second): ppm added to the reference's rate

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        self._phase = self.random.uniform(0, 2 * np.pi)

    def _counted(self, instants):
        turn = 2 * np.pi / (self.wander_s * SECOND)
        gained = self.ppm * instants + self.wander_ppm / turn * np.sin(
            turn * instants + self._phase
        )
        return np.floor((instants + gained * 1e-6) * (self.hz / SECOND)).astype(np.int64)

    def ticks(self, instants):
        counted = self._counted(instants).view(np.uint64)
        ticks = counted + np.uint64(self.first_ticks)
        for second, value in sorted(self.resets.items()):
            since = counted - self._counted(np.array([second * SECOND])).view(np.uint64)
            ticks = np.where(instants >= second * SECOND, since + np.uint64(value), ticks)
        return ticks & np.uint64(2**self.bits - 1)

    def host(self, instants):
        stepped = sum((instants >= second * SECOND) * ns for second, ns in self.steps.items())
        for (begin_s, end_s), ppm in self.slews.items():
            seconds = (instants / SECOND).clip(begin_s, end_s) - begin_s
            stepped += (seconds * ppm * 1000).astype(np.int64)
        return instants + stepped + self.first_ns

    def instants(self, count, begin_s=0, end_s=None):
        end_s = self.seconds if end_s is None else end_s
        return np.sort(self.random.integers(int(begin_s * SECOND), int(end_s * SECOND), count))

    def samples(self, per_second=10):
        count = int(self.seconds * per_second) + 1
        at = (np.arange(count) + self.random.uniform(0, 0.05, count)) * SECOND / per_second
        at = at.astype(np.int64)
        legs = 350 + self.random.gamma(1.5, 130, (2, count))
        legs += (self.random.random((2, count)) < 0.03) * self.random.uniform(
            0, 80 * US, (2, count)
        )
        lead, lag = legs.astype(np.int64)
        return Evidence.samples(self.ticks(at), self.host(at - lead), self.host(at + lag))

    def delays(self, count):
        stalls = (self.random.random(count) < 0.02) * self.random.uniform(0, 20 * MS, count)
        return (25 * US + self.random.exponential(40 * US, count) + stalls).astype(np.int64)

    def arrivals(self, count):
        at = self.instants(count)
        return Evidence.arrivals(self.ticks(at), self.host(at + self.delays(count)))

    def messages(self, count, early_ns=None):
        """`early_ns` maps rows to how long before it left each seems to arrive."""
        sent, out = self.instants(count), self.random.random(count) < 0.5
        received = sent + self.delays(count)
        for row, ns in (early_ns or {}).items():
            received[row] = sent[row] - ns
        send = np.where(out, self.host(sent), self.ticks(sent).view(np.int64))
        receive = np.where(out, self.ticks(received).view(np.int64), self.host(received))
        return Evidence.messages(out, send, receive)

    def pairs(self, count, noise_ns=50 * US):
        at = np.linspace(0, self.seconds * SECOND, count).astype(np.int64)
        noise = self.random.normal(0, noise_ns, count).astype(np.int64)
        return Evidence.pairs(self.ticks(at), self.host(at) + noise)

    def judge(self, clock_map, instants, **options):
        return Outcome(clock_map.apply(self.ticks(instants), **options), self.host(instants))


class Outcome:
    """Placed events beside their true times."""

    def __init__(self, placed, true_ns):
        time_ns, earliest, latest = self.placed = placed
        assert ((earliest <= time_ns) & (time_ns <= latest)).all()
        self.outside = int(((true_ns < earliest) | (true_ns > latest)).sum())
        self.errors = np.abs(time_ns - true_ns)
        is_open = (earliest == -(2**63)) | (latest == 2**63 - 1)
        self.widths = np.where(is_open, np.inf, latest - earliest)
        self.median_error, self.median_width = np.median(self.errors), np.median(self.widths)
