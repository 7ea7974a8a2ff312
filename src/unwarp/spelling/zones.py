"""A zone's offsets for many times at once, and the hour that it repeats each autumn."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from unwarp.guesses.dates import LEAST_FOLD_NS
from unwarp.model import Ints, Mask
from unwarp.time import SECOND

_MINUTE = 60 * SECOND  # zones change on a minute
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _by_minute(ns: Ints, moment: Callable[[datetime], datetime]) -> Ints:
    minutes, rows = np.unique(ns // _MINUTE, return_inverse=True)
    offsets = (moment(_EPOCH + timedelta(minutes=each)).utcoffset() for each in minutes.tolist())
    seconds = [(each or timedelta()) // timedelta(seconds=1) for each in offsets]
    return np.array(seconds, np.int64)[rows] * SECOND


def offsets_at(zone: tzinfo, utc_ns: Ints) -> Ints:
    return _by_minute(utc_ns, lambda moment: moment.astimezone(zone))


def offsets_of(zone: tzinfo, local_ns: Ints, fold: int) -> Ints:
    """Return the offsets of local times: where the zone changes, that before (0) or after (1)."""
    return _by_minute(local_ns, lambda moment: moment.replace(tzinfo=zone, fold=fold))


def second_time_round(local_ns: Ints, repeated_ns: int) -> Mask | None:
    """Tell which stamps of one repeated hour, in file order, came after the clocks went back.

    They fall once. Threads may also mix the last stamps before the change with the first after it.
    """
    steps = np.diff(local_ns, prepend=local_ns[0])
    falls = steps < -LEAST_FOLD_NS
    if not falls.any():
        return None
    returns = steps > repeated_ns - LEAST_FOLD_NS
    returns[: falls.argmax()] = returns[np.flatnonzero(falls)[-1] :] = False
    rounds: Ints = np.cumsum(falls) - np.cumsum(returns)
    return rounds.astype(bool) if np.isin(rounds, (0, 1)).all() else None
