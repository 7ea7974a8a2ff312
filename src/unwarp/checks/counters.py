"""A hardware counter whose value was scaled to a stream's ticks: stated, or recognised."""

import re
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.guesses import steps as guess
from unwarp.model import Ints
from unwarp.time import parse_frequency
from unwarp.values import frozen

_WHOLE_MHZ = range(10**6, guess.FASTEST_MHZ * 10**6 + 1, 10**6)


@frozen
class Counter:
    """A hardware counter's width and rate."""

    bits: int
    hz: Fraction

    @classmethod
    def parse(cls, text: str) -> "Counter":
        match = re.fullmatch(r"\s*(\d{1,2})\s*@(.+)", text)
        if not match or not 1 <= int(match[1]) <= 63:
            advice = "Give its width and its rate: 32@48e6."
            raise UnwarpError(None, f'"{text}" does not describe a counter', advice)
        return cls(int(match[1]), parse_frequency(match[2]))

    def __str__(self) -> str:
        rate = f"{self.hz // 10**6}e6" if self.hz % 10**6 == 0 else f"{float(self.hz):.15g}"
        return f"{self.bits}@{rate}"

    def period(self, frequency: int) -> Fraction:
        """Return the period in the ticks of a clock."""
        return (frequency << self.bits) / self.hz


def rate_of(gaps: Ints, frequency: int) -> int | Fraction:
    """Return the slowest common rate on whose ticks some gaps lie, or else the clock's own."""
    gaps = np.unique(gaps)
    for hz in sorted([*guess.COUNTER_HZ, *_WHOLE_MHZ]):
        tick = float(frequency / hz)
        if tick <= 2 or (2 / tick) ** int((gaps > 1).sum()) > guess.RATE_CHANCE:
            break
        if (abs((gaps + tick / 2) % tick - tick / 2) < 1).all():  # both ends were rounded
            return hz
    return frequency


def recognise(
    frequency: int, shown_hz: int | Fraction, low: int, likely: int, high: int, chance: float
) -> Counter | None:
    """Return a counter whose period is in a range of ticks that is too narrow for that chance."""
    families: list[tuple[Sequence[int], Sequence[int | Fraction]]]
    families = [(range(1, 64), [shown_hz])]
    families += [
        ([bits], rates)
        for rates in (_WHOLE_MHZ, guess.COUNTER_HZ)
        for bits in reversed(guess.COUNTER_BITS)
    ]
    for widths, rates in families:
        periods = np.outer(2.0 ** np.array(widths), frequency / np.array(rates, float))
        width, rate = divmod(int(np.argmin(abs(periods - float(likely)))), len(rates))
        rivals = (abs(np.log(periods / high)) < 0.5).sum()  # their density, on a scale of ratios
        counter = Counter(widths[width], Fraction(rates[rate]))
        if low - 1 <= counter.period(frequency) <= high and rivals * (high - low) < chance * high:
            return counter
    return None
