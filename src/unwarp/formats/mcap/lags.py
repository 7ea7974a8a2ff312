"""Judge from their lags whether some times count the clock that timed their arrivals.

A stamp that is earlier than its arrival by a steady amount may be on that very clock, and right.
Only what no latency explains shows another clock.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from unwarp.guesses import bags as guess
from unwarp.model import Ints
from unwarp.time import format_duration


class Kind(Enum):
    OWN = auto()  # nothing speaks against the recorder's clock
    OTHER = auto()
    DOUBTFUL = auto()  # a long latency, or another clock
    UNSTEADY = auto()  # not one clock that keeps pace with the recorder's
    SIMULATED = auto()


class Judgement(NamedTuple):
    kind: Kind
    floor_ns: int  # the usual least lag
    why: str = ""


def judged(times_ns: Ints, arrivals_ns: Ints, may_lead: bool = False) -> Judgement:
    """`may_lead` says that their publisher dates them ahead on purpose."""
    order = np.argsort(arrivals_ns, kind="stable")
    times_ns, arrivals_ns = times_ns[order], arrivals_ns[order]
    lags_ns, is_few = arrivals_ns - times_ns, len(np.unique(times_ns)) < guess.STRETCHES
    stretches = np.array_split(np.arange(len(lags_ns)), 1 if is_few else guess.STRETCHES)
    quickest = np.array([rows[lags_ns[rows].argmin()] for rows in stretches])
    floors_ns = lags_ns[quickest]
    floor_ns = int(np.sort(floors_ns)[len(floors_ns) // 2])
    lead_ns = guess.POSTDATED_NS if may_lead else guess.ROUNDING_NS
    is_causal = floors_ns.min() >= -lead_ns
    why = f"{format_duration(abs(floor_ns))} {'after' if floor_ns < 0 else 'before'} its arrival"
    if is_few:
        if is_causal and floor_ns <= guess.LATCHED_NS:
            return Judgement(Kind.OWN, floor_ns, why)
        is_ahead = lags_ns.max() < -lead_ns
        return Judgement(Kind.OTHER if is_ahead else Kind.DOUBTFUL, floor_ns, why)

    rate, rise_ns, strays_ns = _line(arrivals_ns[quickest], floors_ns - floor_ns)
    waits_ns = lags_ns - floor_ns - rate * (arrivals_ns - arrivals_ns[len(lags_ns) // 2])
    long_ns = np.clip(abs(floor_ns), guess.SHORT_WAIT_NS, guess.ORDINARY_LAG_NS)
    is_steady = (
        (waits_ns > long_ns).mean() <= guess.MOST_WAITING
        and abs(strays_ns).max() <= guess.STRAY_NS
        and (abs(rate) <= guess.MOST_DRIFT or rise_ns <= guess.STRAY_NS)
    )
    least_ns = max(guess.LEAST_DRIFT_NS, guess.DRIFT_SCATTERS * strays_ns.std(ddof=2))
    if is_steady and rise_ns >= least_ns and abs(rate) <= guess.MOST_DRIFT:
        return Judgement(Kind.OTHER, floor_ns, f"{why}, and drifts by {-rate * 1e6:+,.1f} ppm")
    if is_causal and floor_ns <= guess.ORDINARY_LAG_NS:
        return Judgement(Kind.OWN, floor_ns, why)
    if not is_steady:
        spread = format_duration(int(lags_ns.max()) - int(lags_ns.min()))
        return Judgement(Kind.UNSTEADY, floor_ns, f"{why}, but that varies by {spread}")
    if not -lead_ns <= floor_ns <= guess.IMPOSSIBLE_LAG_NS:
        return Judgement(Kind.OTHER, floor_ns, why)
    return Judgement(Kind.DOUBTFUL, floor_ns, why + ", but at times after it" * (not is_causal))


def _line(times_ns: Ints, floors_ns: Ints) -> tuple[float, float, np.ndarray]:
    """Return the slope of the best line, how far it rises or falls, and each floor's distance."""
    x, y = (each - each.mean() for each in (times_ns - times_ns[0], floors_ns))
    rate = float(x @ y / (x @ x or 1))
    return rate, abs(rate) * float(np.ptp(x)), y - rate * x
