"""Clocks whose reading is known at every true instant.

An instant is in nanoseconds since the job began. A reading is a float, exact to 0.02 ns because
it counts from the clock's own start; the date is an integer that a file adds.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

US, MS, SECOND = 10**3, 10**6, 10**9
#: The most that ntpd and adjtime() slew a clock by, and the most that chrony does.
ORDINARY_SLEW_PPM, FASTEST_SLEW_PPM = 500, 83_333


@dataclass(frozen=True)
class Clock:
    hz: int  # how often its value changes
    start_ns: float  # its reading at instant 0
    ppm: float = 0
    wander_ppm: float = 0
    wander_ns: float = SECOND  # the period of that wander
    slews: tuple = ()  # (from, to, ppm)
    steps: tuple = ()  # (instant, ns added)

    @property
    def tick_ns(self):
        return SECOND / self.hz

    def reading_ns(self, instants):
        """Return what it would show if it had no tick."""
        at, turn = np.asarray(instants, float), 2 * math.pi / self.wander_ns
        gained = self.ppm * at + self.wander_ppm / turn * np.sin(turn * at)
        gained += sum(ppm * (at.clip(begin, end) - begin) for begin, end, ppm in self.slews)
        stepped = sum((at >= instant) * ns for instant, ns in self.steps)
        return self.start_ns + at + gained * 1e-6 + stepped

    def ticks(self, instants):
        return np.floor(self.reading_ns(instants) / self.tick_ns).astype(np.int64).tolist()

    def stepped(self, instant, ns):
        return replace(self, steps=(*self.steps, (instant, ns)))

    def reset(self, instant):
        return self.stepped(instant, -float(self.reading_ns(instant)))


def log_uniform(random, low, high):
    return math.exp(random.uniform(math.log(low), math.log(high)))


def crystal(random, hz):
    """Up to 100 ppm off, and wandering by up to 0.7 ppm a second."""
    start_ns = log_uniform(random, 100 * SECOND, 10**5 * SECOND)
    wander = random.uniform(0, 2), random.uniform(20, 200) * SECOND
    return Clock(hz, start_ns, random.uniform(-100, 100), *wander)


def steered(random, clock, span_ns):
    """Return the clock under a daemon that sets a new rate a few times."""
    edges = sorted(random.uniform(-0.1, 1.1) * span_ns for _ in range(random.randint(2, 6)))
    most = log_uniform(random, 5, ORDINARY_SLEW_PPM)
    rates = [random.uniform(-most, most) for _ in edges]
    return replace(clock, slews=tuple(zip(edges, edges[1:], rates, strict=False)))


def slewed_hard(random, clock, span_ns):
    """Return the clock under a daemon that takes out a large offset, evenly or as a PLL does."""
    begin, length = random.uniform(0.1, 0.8) * span_ns, log_uniform(random, 0.01, 0.3) * span_ns
    ppm = random.choice((-1, 1)) * log_uniform(random, 3000, FASTEST_SLEW_PPM)
    if random.random() < 0.5:
        return replace(clock, slews=((begin, begin + length, ppm),))
    turns = [
        (begin + n * length / 8, begin + (n + 1) * length / 8, ppm * 0.875**n) for n in range(40)
    ]
    return replace(clock, slews=tuple(turns))
