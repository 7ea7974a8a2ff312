"""What a user states about a clock. Every bound is a proof from these limits alone."""

import math
from dataclasses import astuple, dataclass, fields, replace
from fractions import Fraction
from typing import Any, NamedTuple

from unwarp.errors import UnwarpError
from unwarp.guesses import evidence as guess
from unwarp.time import SECOND, format_duration

ANY_RATE_PPM = 1e12
_LONGEST_NS = 10**18


class Slopes(NamedTuple):
    """Limits on reference time as a function of ticks. `slopes.h` mirrors it."""

    nominal: float  # ns per tick
    least: float
    most: float  # infinite if the counter may stop
    bend: float  # ns per tick squared; infinite if the rate may jump


class _Unstated(float):
    """A default. It equals the same number stated, but gives way where a clock is steered."""


class _UnstatedBits(int):
    """The default width, which gives way to one that the readings show."""


class FoundBits(_UnstatedBits):
    """A width that readings showed."""


@dataclass(frozen=True)
class Limits:
    """How a counter may behave against the reference clock. The defaults suit any crystal.

    A rate limit that is not stated is widened to cover a time daemon, unless `no_daemon`.
    A width that is not stated is 64 bits, unless the readings show another.
    """

    bits: int = _UnstatedBits(64)  # the counter's width
    max_rate_error_ppm: float = _Unstated(500)  # how far its rate may be from the nominal one
    max_rate_change_ppb_s: float | None = _Unstated(10_000)  # None: the rate may jump
    min_speed: float = 1.0  # of the full rate, when halted; below 1, the rate may jump
    min_latency_ns: int = 0  # of a message, an arrival, and each leg of a bracketed read
    max_latency_ns: int | None = None
    no_daemon: bool = False  # nothing slewed or stepped either clock

    def __post_init__(self) -> None:
        change, longest = self.max_rate_change_ppb_s, self.max_latency_ns
        for holds, wanted in (
            (2 <= self.bits <= 64, "the counter's width must be from 2 to 64 bits"),
            (0 <= self.max_rate_error_ppm < math.inf, "the rate error must be 0 ppm or more"),
            (change is None or 0 <= change < math.inf, "the rate change must be 0 ppb/s or more"),
            (0 <= self.min_speed <= 1, "the least speed must be a fraction from 0 to 1"),
            (
                0 <= self.min_latency_ns <= _LONGEST_NS,
                "the least latency must be from 0 ns to 30 years",
            ),
            (
                longest is None or self.min_latency_ns <= longest <= _LONGEST_NS,
                "the greatest latency must be from the least latency to 30 years",
            ),
        ):
            if not holds:
                raise UnwarpError(None, wanted)

    @property
    def halts(self) -> bool:
        return self.min_speed < 1

    @property
    def states_bits(self) -> bool:
        return not isinstance(self.bits, _UnstatedBits)

    def plain(self) -> "Limits":
        """Return the limits that, stated, would give the same bounds."""
        return self

    def slopes(self, hz: Fraction) -> Slopes:
        """Restate the limits, which describe ticks over time, for time over ticks."""
        tick_ns, error = float(SECOND / hz), self.max_rate_error_ppm * 1e-6
        slowest = self.min_speed * (1 - error)
        if slowest * _LONGEST_NS <= tick_ns:  # a tick may last for ever, or as good as
            return Slopes(tick_ns, tick_ns / (1 + error), math.inf, math.inf)
        bend = math.inf
        if self.max_rate_change_ppb_s is not None and not self.halts:
            # The second derivative of an inverse function is -f'' / f'^3.
            bend = self.max_rate_change_ppb_s * 1e-18 * tick_ns**2 / slowest**3
        return Slopes(tick_ns, tick_ns / (1 + error), tick_ns / slowest, bend)

    def flags(self) -> dict[str, str]:
        """Return the limits as the command line states them."""
        change, longest = self.max_rate_change_ppb_s, self.max_latency_ns
        return {
            "--bits": str(self.bits),
            "--max-rate-error": f"{self.max_rate_error_ppm:.15g}",
            "--max-rate-change": "none" if change is None else f"{change:.15g}",
            "--min-speed": f"{self.min_speed:.15g}",
            "--min-latency": f"{self.min_latency_ns}ns",
            "--max-latency": "none" if longest is None else f"{longest}ns",
        }

    def __str__(self) -> str:
        change = self.max_rate_change_ppb_s
        error = self.max_rate_error_ppm
        rate = "any rate" if error >= ANY_RATE_PPM else f"rate within {error:,.10g} ppm"
        parts = [f"{self.bits}-bit counter", rate]
        if self.halts:
            parts.append(f"may slow to {self.min_speed:g} of it" if self.min_speed else "may stop")
        elif change is None:
            parts.append("may jump")
        else:
            parts.append(f"changing by at most {change:,.10g} ppb/s")
        latency = f"latency at least {format_duration(self.min_latency_ns)}"
        if self.max_latency_ns is not None:
            latency += f" and at most {format_duration(self.max_latency_ns)}"
        return ", ".join([*parts, latency])


@dataclass(frozen=True)
class FoundRate(Limits):
    """The limits of a counter whose mean rate was measured, and whose nominal rate is unknown.

    The mean may lie at one end of what the limits allow, and the rate of a moment at the other.
    """

    doubt: float = 0  # the share by which the measurement may be off

    def plain(self) -> Limits:
        error = self.max_rate_error_ppm * 1e-6
        ppm = ((1 + error) / (1 - error) / (1 - self.doubt) - 1) * 1e6 if error < 1 else math.inf
        own = {each.name: getattr(self, each.name) for each in fields(Limits)}
        return replace(Limits(**own), max_rate_error_ppm=float(math.ceil(min(ppm, ANY_RATE_PPM))))

    def slopes(self, hz: Fraction) -> Slopes:
        return self.plain().slopes(hz)


def steered(limits: Limits, ppm: float = guess.SLEWED_PPM) -> Limits:
    """Return the limits where a daemon may slew by so much. Those that were stated stay."""
    wider: dict[str, Any] = {"max_rate_error_ppm": ppm, "max_rate_change_ppb_s": None}
    unstated = (name for name in wider if isinstance(getattr(limits, name), _Unstated))
    return limits if limits.no_daemon else replace(limits, **{n: wider[n] for n in unstated})


def stated_words(limits: Limits) -> list[str]:
    """Return the words that state the same limits on a command line."""
    words, usual = ["--no-daemon"] * limits.no_daemon, astuple(Limits())
    kinds = _Unstated, _UnstatedBits
    for flag, value, default in zip(limits.flags().items(), astuple(limits), usual, strict=False):
        if value != default or isinstance(default, kinds) != isinstance(value, kinds):
            words += flag
    return words
