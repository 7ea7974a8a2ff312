"""Pair pulses, which have no key, by their rhythm.

A candidate says that one pulse goes with one of the other train. It walks outwards from there,
follows the drift, and scores the log of the odds that what it meets is no chance. The best must
be far above both chance and every other shift. Periodic pulses fit all shifts alike, so only a
coarse time can choose. Across a silence in which the clocks could slip, each part is on its own.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unwarp.guesses import pulses as guess
from unwarp.model import Floats, Ints, Mask, Records
from unwarp.values import frozen

_STEPS = 3, 3, 6, 12, 40  # each way; the worst candidates are dropped after each round
_BEAM, _AT_ONCE, _BLOCK, _PARTS, _NEIGHBOURS = 1024, 1 << 16, 8, 16, 4
_CANDIDATE = np.dtype(
    [
        ("anchor", "i8"),
        ("tolerance", "f8"),
        ("score", "f8"),
        ("seen", "f8"),  # how many pulses the other train could have answered
        ("own", "i8", 2),  # the last pair before the anchor, and after it
        ("other", "i8", 2),
        ("offset", "f8", 2),
    ]
)
_HOW = (
    "They need a coarse time, right to a third of their period: give a device's --start, the time "
    "of its first event, or record both sides on wall clocks."
)
_SEVERAL = f"Several shifts fit the pulses, as all do if those are strictly periodic. {_HOW}"
_TOO_COARSE = (
    "Several shifts fit the pulses, and the coarse time does not choose one. It must be right to a "
    "third of their period, which is not assumed of wall clocks if that is under 90 ms."
)
_NONE = (
    "No shift fits the pulses better than chance: they are too few or unrelated, their jitter is "
    "over a twelfth of their gaps, or a counter's rate is wrong. Add 'by KEY' if they have one."
)
_BY_COARSE = "A coarse time chose the pulses' shift. It is taken on trust, to a third of a period."
_LEFT = "Some pulses were set aside: they fit too loosely, or the rhythm was lost there."


@frozen
class Coarse:
    """About how much later the second train's clock reads, and the least that it may be off."""

    offset_ns: int
    error_ns: float | None  # None on one timeline, where a second pulse follows its first


class Found(NamedTuple):
    first: Ints
    second: Ints
    slack_ns: Ints
    open_first: Ints  # the pulses that may have a partner
    open_second: Ints
    remarks: list[str]


class _Train:
    """The train in which partners are looked for."""

    def __init__(self, times: Floats, gap: float) -> None:
        self.times, self.gap = times, gap
        gaps = np.diff(times, prepend=-np.inf, append=np.inf)
        self.rooms = np.minimum(gaps[:-1], gaps[1:])

    def nearest(self, times: Floats) -> tuple[Ints, Floats]:
        """Return the nearest pulses, and the gaps in which the times lie."""
        rows = self.times.searchsorted(times).clip(1, len(self.times) - 1)
        before, after = self.times[rows - 1], self.times[rows]
        return rows - (times - before < after - times), after - before

    def look(self, times: Floats, tolerances: Floats) -> tuple[Ints, Mask, Floats]:
        """Return the nearest pulses, whether each is the only one in reach, and the scores."""
        rows, gaps = self.nearest(times)
        is_near = abs(self.times[rows] - times) < tolerances
        is_hit = is_near & (self.rooms[rows] > 2 * tolerances) & (tolerances < self.gap / 4)
        odds = 1 - guess.PARTNERED + is_hit * guess.PARTNERED * gaps / (2 * tolerances)
        counts = is_hit | (~is_near & (times > self.times[0]) & (times < self.times[-1]))
        return rows, is_hit, np.log(odds) * counts


def _walk(probes: Floats, train: _Train, anchors: Ints, partners: Ints) -> Records:
    """Return the best candidates that begin with these pairs, the best last."""
    kept = [np.zeros(0, _CANDIDATE)]
    for at in range(0, len(anchors), _AT_ONCE):
        own, other = anchors[at : at + _AT_ONCE], partners[at : at + _AT_ONCE]
        found = np.zeros((len(guess.TOLERANCES), len(own)), _CANDIDATE)
        found["anchor"], found["own"], found["other"] = own, own[:, None], other[:, None]
        found["offset"] = (train.times[other] - probes[own])[:, None]
        found["tolerance"] = np.array(guess.TOLERANCES)[:, None] * train.gap
        kept.append(_advanced(probes, train, found.ravel(), range(3)))
    return _advanced(probes, train, np.concatenate(kept), range(3, len(_STEPS)))


def _advanced(probes: Floats, train: _Train, found: Records, rounds: range) -> Records:
    for turn in rounds:
        done = sum(_STEPS[:turn])
        for step in range(done + 1, min(done + _STEPS[turn] + 1, len(probes))):
            wanted = found["anchor"][:, None] + (-step, step)
            own = wanted.clip(0, len(probes) - 1)
            tolerances = found["tolerance"][:, None]
            tolerances = tolerances + guess.DRIFT * abs(probes[own] - probes[found["own"]])
            times = probes[own] + found["offset"]
            rows, is_hit, scores = train.look(times, tolerances)
            is_hit, scores = is_hit & (own == wanted), scores * (own == wanted)
            found["score"] += scores[:, 0] + scores[:, 1]
            found["seen"] += (scores[:, 0] != 0) * 1 + (scores[:, 1] != 0)
            found["offset"] += is_hit * (train.times[rows] - times) / 2
            np.copyto(found["own"], own, where=is_hit)
            np.copyto(found["other"], rows, where=is_hit)
        found = found.take(np.argsort(found["score"])[-max(_BEAM, len(found) // 6) :])
    return found


def _follow(probes: Floats, train: _Train, best: np.void) -> tuple[Floats, Mask]:
    """Return the offset at each pulse, and where the rhythm bears it out."""
    offsets, scores = np.zeros(len(probes)), np.zeros(len(probes))
    start = int(best["own"][0])
    for begins in (range(start, len(probes), _BLOCK), range(start - _BLOCK, -_BLOCK, -_BLOCK)):
        offset, last = best["offset"][0], probes[start]
        for begin in begins:
            times = probes[part := slice(max(begin, 0), begin + _BLOCK)]
            tolerances = best["tolerance"] + guess.DRIFT * abs(times - last)
            rows, is_hit, scores[part] = train.look(times + offset, tolerances)
            if scores[part].sum() > 0:
                own = np.sort((train.times[rows] - times)[is_hit])
                offset, last = own[len(own) // 2], times[is_hit][len(own) // 2]
            offsets[part] = offset
    totals, rows = np.append(0, np.cumsum(scores)), np.arange(len(probes))
    around = totals[(rows + 4 * _BLOCK).clip(max=len(rows))] - totals[(rows - 4 * _BLOCK).clip(0)]
    return offsets, (around > guess.SURPRISE) & (scores > 0)


def _rate(found: Records) -> Floats:
    rates: Floats = found["score"] / np.maximum(found["seen"], 1)
    return rates


def _chosen(
    probes: Floats, train: _Train, found: Records, tried: int, surprise: float
) -> Floats | str:
    """Return each pulse's offset by the best candidate, or NaN; or why there is none."""
    luck = np.log(len(guess.TOLERANCES) * max(tried, 1))  # the most that chance should score
    fits = found["score"] > luck + guess.SURPRISE
    # Where it scores more, as among pulses on a grid, the best must do so in proportion.
    lead = max(guess.LEAD, 1 + guess.SURPRISE / luck)
    if found["score"].max(initial=0) < luck + surprise:
        return _NONE

    def is_alone(own: slice, offsets: Floats) -> bool:
        rows = np.full(len(probes), -1)
        rows[own] = train.nearest(probes[own] + offsets)[0]
        rivals = (rows[found["own"]] != found["other"]).all(axis=1)
        rivals &= (rows[found["own"]] >= 0).any(axis=1)
        is_close = lead * found["score"] > found["score"][-1]
        is_close |= fits & (_rate(found) > guess.SAME_QUALITY * _rate(found)[-1])
        return not (rivals & is_close).any()

    # Most periodic trains are told from the best's own stretch, without following it further.
    near, start = slice(found["own"][-1, 0], found["own"][-1, 1] + 1), found[-1:].copy()
    start["own"] -= near.start
    if not is_alone(near, _follow(probes[near], train, start[0])[0]):
        return _SEVERAL
    offsets, is_sure = _follow(probes, train, found[-1])
    return np.where(is_sure, offsets, np.nan) if is_alone(slice(None), offsets) else _SEVERAL


def _offsets(probes: Floats, train: _Train, window: Floats | None, said: list[str]) -> Floats:
    """`window` has the least and the most offset that a coarse time allows."""
    count = min(len(probes), int(np.clip(_AT_ONCE // len(train.times), 8, 48)))
    anchors = ((np.arange(count) + 0.5) * len(probes) / count).astype(np.int64)
    rows = np.arange(len(train.times))
    found = _walk(probes, train, anchors.repeat(len(rows)), np.tile(rows, count))
    chosen = _chosen(probes, train, found, count * len(rows), guess.SURPRISE_ALONE)
    if isinstance(chosen, str) and window is not None:
        rows = train.nearest(probes + window.mean())[0]
        offsets = train.times[rows] - probes
        anchors = np.flatnonzero(probes + window[1] > train.times[0])[: 3 * _BLOCK]
        anchors = anchors[(offsets[anchors] > window[0]) & (offsets[anchors] < window[1])]
        near = _walk(probes, train, anchors, rows[anchors])
        is_good = len(near) and guess.LEAD * _rate(near)[-1] > _rate(found)[-1]
        again = _chosen(probes, train, near, len(anchors), guess.SURPRISE) if is_good else _NONE
        if not isinstance(again, str):
            said.append(_BY_COARSE)
            return again
        chosen = _TOO_COARSE if chosen == _SEVERAL else chosen
    if isinstance(chosen, str):
        said.append(chosen)
        return np.full(len(probes), np.nan)
    return chosen


def _deviations(times: Floats, offsets: Floats) -> Floats:
    """Return how far each offset is from that of its neighbours, drift apart."""
    lag = min(2 * _NEIGHBOURS, len(times) // 2)
    rate = np.median((offsets[lag:] - offsets[:-lag]) / (times[lag:] - times[:-lag] + 1))
    levels = offsets - rate * times
    around = sliding_window_view(np.pad(levels, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
    deviations: Floats = levels - np.median(np.delete(around, _NEIGHBOURS, 1), axis=1)
    return deviations


def _settled(probes: Floats, train: _Train, offsets: Floats) -> tuple[Ints, Ints, Floats, Ints]:
    """Return the pairs, their deviations if some may be coincidences, and the doubtful probes."""
    sure = np.flatnonzero(~np.isnan(offsets))
    expected = probes + np.interp(probes, probes[sure], offsets[sure])
    rows = train.nearest(expected)[0]
    distances, turns = abs(train.times[rows] - expected), np.arange(len(probes))
    is_inside = abs(sure[sure.searchsorted(turns).clip(max=len(sure) - 1)] - turns) < _BLOCK
    is_near = is_inside & (distances < train.gap / 4)
    # Each must be much the nearest to the other.
    gaps = np.diff(probes, prepend=-np.inf, append=np.inf)
    rooms = np.minimum(np.minimum(gaps[:-1], gaps[1:]), train.rooms[rows])
    jitter = guess.DEVIATIONS * np.median(distances[sure])
    own = np.flatnonzero(is_near & (rooms > 2 * np.maximum(distances, jitter)))
    if len(own) < 3:
        return own[:0], own[:0], np.zeros(0), turns
    deviations = _deviations(probes[own], train.times[rows[own]] - probes[own])
    usual = guess.DEVIATIONS * (np.median(abs(deviations)) + 1)

    # Two pulses that both lack a partner may meet. Those that did not show how often.
    spares = own[-1] - own[0] + 1 - len(own), np.ptp(rows[own]) + 1 - len(own)
    chance = 2 * (spares[0] + 1) * (spares[1] + 1) / np.ptp(probes[own])
    chance *= len(own) < max(len(probes), len(train.times))
    is_kept = (abs(deviations) < usual) | (chance * abs(deviations) < guess.COINCIDENCES)
    deviations *= chance * usual > guess.COINCIDENCES
    own = own[is_kept]
    return own, rows[own], deviations[is_kept], np.flatnonzero(is_near | ~is_inside)


def pair_pulses(first_ns: Ints, second_ns: Ints, coarse: Coarse | None) -> Found:
    """Pair two trains, each in time order."""
    none, everything = np.zeros(0, np.int64), (np.arange(len(first_ns)), np.arange(len(second_ns)))
    is_related = coarse is not None and coarse.error_ns is None
    is_even = is_related and len(first_ns) == len(second_ns)
    if is_even and (first_ns <= second_ns).all() and (second_ns[:-1] < first_ns[1:]).all():
        return Found(*everything, 0 * everything[0], none, none, [])
    if min(len(first_ns), len(second_ns)) < 3:
        return Found(none, none, none, *everything, [_NONE])
    sign = 1 if len(first_ns) <= len(second_ns) else -1
    probes, others = ((each - each[0]).astype(float) for each in (first_ns, second_ns)[::sign])
    gap = max(min(float(np.median(np.diff(each))) for each in (probes, others)), 1)
    train, window, said = _Train(others, gap), None, list[str]()
    if coarse and (coarse.error_ns or 0) <= guess.COARSE_SHARE * gap:
        shares = np.array([-1, 1]) * guess.COARSE_SHARE
        shares = np.array([-guess.TOLERANCES[0], 2 * guess.COARSE_SHARE]) if is_related else shares
        middle = coarse.offset_ns - (int(second_ns[0]) - int(first_ns[0]))
        window = np.sort(sign * (float(middle) + shares * gap))

    parts = np.split(
        everything[sign < 0], np.flatnonzero(guess.DRIFT * np.diff(probes) > gap / 6) + 1
    )
    found, doubtful = [(none, none, np.zeros(0))], np.ones(len(probes), bool)
    for part in sorted(parts, key=len)[-_PARTS:]:
        stale = coarse and coarse.error_ns and guess.CRYSTAL_DRIFT * probes[part[0]] > gap / 3
        offsets = _offsets(probes[part], train, None if stale else window, said)
        if not np.isnan(offsets).all():
            own, rows, deviations, unsure = _settled(probes[part], train, offsets)
            found.append((part[own], rows, deviations))
            doubtful[part] = np.isin(part, part[unsure])
    found.sort(key=lambda each: each[0][:1].sum())
    own, rows, deviations = map(np.concatenate, zip(*found, strict=True))
    slips = abs(np.diff(others[rows] - probes[own])) - guess.DRIFT * np.diff(probes[own])
    if (slips > gap / 2).any() or (np.diff(rows) <= 0).any():
        own, said = none, [_SEVERAL]
    if not len(own):
        why = [text for text in said if text != _BY_COARSE] or [_NONE]
        why = [_TOO_COARSE if coarse and text == _SEVERAL else text for text in why]
        return Found(none, none, none, *everything, [max(why, key=lambda text: text != _NONE)])
    doubtful[own] = False
    unsure = np.flatnonzero(doubtful)
    near = train.nearest(probes[unsure] + np.interp(unsure, own, others[rows] - probes[own]))[0]
    # A coincidence may be sooner than any true pair, so early ones count as if they were usual.
    slack_ns = np.ceil(np.maximum(-sign * deviations, 0)).astype(np.int64)
    remarks = [_BY_COARSE] * (_BY_COARSE in said and not is_related) + [_LEFT] * bool(len(unsure))
    if sign < 0:
        return Found(rows, own, slack_ns, near, unsure, remarks)
    return Found(own, rows, slack_ns, unsure, near, remarks)
