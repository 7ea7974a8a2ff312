"""Move whole clocks, until the pairs that their formats tie are in order.

The clocks that stay count as one. Each other is fitted onto those already settled, as `merge` would
fit it, and is moved by one constant if that will do. Otherwise it follows the fit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.fit import fit
from unwarp.clock.limits import Limits
from unwarp.clock.paths import Edges
from unwarp.finding import Place
from unwarp.guesses import usual as guess
from unwarp.merging.warps import Warp, ordered
from unwarp.model import Batch, Ints, Mask, Request, Retiming, Stream, Trace, first_ns
from unwarp.repair.culprits import culprits, lone
from unwarp.retiming.log import Log
from unwarp.rules import join
from unwarp.rules.clocks import Clocks
from unwarp.rules.crossings import Crossings
from unwarp.rules.spool import grouped
from unwarp.rules.ties import Tie, Tied, is_usual, ties_in
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND
from unwarp.values import frozen

_MICROSECOND = 1000
_LOOSE = Limits(64, 900_000, None)  # next to any rate


@frozen
class Move(Retiming):
    """New times for one clock. A warp of one point adds a constant."""

    warps: Sequence[Warp]
    least_ns: int = OPEN_EARLY  # of the constants that the certain pairs allow
    most_ns: int = OPEN_LATE
    is_local = True

    @property
    def is_constant(self) -> bool:
        return all(len(warp.from_ns) == 1 for warp in self.warps)

    @property
    def largest_ns(self) -> int:
        return int(abs(self.moved(points := self.warps[0].from_ns) - points).max())

    def moved(self, times_ns: Ints) -> Ints:
        for warp in self.warps:
            times_ns = warp.apply(times_ns)
        return times_ns

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        for batch in stream.batches(replace(request, begin_ns=None, end_ns=None)):
            events, packets = batch.events, batch.packets.copy()
            events["earliest_ns"] = events["latest_ns"] = self.moved(events["time_ns"])
            events["time_ns"] = events["latest_ns"]
            for edge in ("begin", "end"):
                has_edge, times_ns = packets[f"{edge}_bits"] > 0, packets[f"{edge}_ns"]
                times_ns[has_edge] = self.moved(times_ns[has_edge])
            yield replace(batch, packets=packets)


def logged(move: Retiming, stream: Stream, events: int, log: Log) -> Stream:
    """Return the stream moved, and log that at its first event. Only a closed range is no guess."""
    assert isinstance(move, Move)
    if (old := first_ns([stream])) is not None and stream.clock:
        new, points = int(move.moved(np.array([old]))[0]), move.warps[0].from_ns
        if move.is_constant:
            sides = {"min_shift_ns": move.least_ns, "max_shift_ns": move.most_ns}
            more = {name: side for name, side in sides.items() if abs(side) < OPEN_LATE}
            is_guess, action, more["shift_ns"] = len(more) < 2, "shift", new - old
        else:
            shifts_ns, is_guess, action = move.moved(points) - points, True, "warp"
            more = {"least_shift_ns": int(shifts_ns.min()), "most_shift_ns": int(shifts_ns.max())}
        names = {"code": "causality", "clock": stream.clock.name, "stream": stream.name}
        place = Place(str(stream.files[0]))
        log.add(action, place, "time_ns", old, new, is_guess, **names, events=events, **more)
    return stream.retimed(move)


def find_moves(traces: Sequence[Trace], named: Sequence[Tie] = ()) -> dict[int, Move]:
    """Return a move for each stream that needs one, by its position among all streams.

    If the user has `named` a usual tie, a clock that nearly always breaks one is moved too.
    """
    clocks = Clocks.of(traces)
    pairs = Crossings.of(join(traces, dict.fromkeys([*ties_in(clocks.streams), *named])))
    heeded, latencies_ns = pairs._replace(is_certain=pairs.is_certain.copy()), pairs.latencies_ns
    for rows in pairs.overdue() if any(map(is_usual, named)) else ():
        heeded.is_certain[rows[latencies_ns[rows] >= np.median(latencies_ns[rows])]] = True
    streams = zip(clocks.sources.tolist(), clocks.streams, strict=True)
    astray = [source for source, each in streams if isinstance(each, Tied) and each.is_astray]
    if not (astray or (latencies_ns[heeded.is_certain] < 0).any()):
        return {}
    is_kept, count = ~lone(pairs), int(clocks.sources.max()) + 1
    keeps_time, units_ns = np.zeros(count, bool), np.ones(count, np.int64)
    for source, stream in zip(clocks.sources.tolist(), clocks.streams, strict=True):
        keeps_time[source] |= isinstance(stream, Tied) and stream.keeps_time
        if stream.clock and stream.clock.tick_ns % _MICROSECOND == 0:
            units_ns[source] = _MICROSECOND
    is_free = culprits(heeded.take(is_kept), keeps_time)
    is_free[astray] = True
    moves, standing = _moves(pairs := pairs.take(is_kept), is_free, units_ns, astray)
    # A clock that hardly moved may only have been taken along, so try without those.
    largest_ns = max((move.largest_ns for move in moves.values()), default=0)
    slight = {c for c, move in moves.items() if move.largest_ns < guess.SLIGHT * largest_ns}
    if spared := [*slight.difference(astray)]:
        is_free[spared] = False
        fewer, left = _moves(pairs, is_free, units_ns, astray)
        moves = fewer if left <= standing else moves
    return {at: moves[own] for at, own in enumerate(clocks.sources.tolist()) if own in moves}


def _moves(
    given: Crossings, is_free: Mask, units_ns: Ints, astray: list[int]
) -> tuple[dict[int, Move], int]:
    """Settle the free clocks in turn, the best tied first. Count the pairs that stay reversed."""
    is_touched, is_free = is_free[given.senders] | is_free[given.receivers], is_free.copy()
    pairs, moves = given.take(is_touched), dict[int, Move]()
    senders, sent_ns, receivers, received_ns, rests_ns, is_certain = pairs
    while is_free.any():
        is_edge = is_free[senders] != is_free[receivers]
        free_ends = np.where(is_free[senders], senders, receivers)
        counts = np.bincount(free_ends[is_edge & is_certain], minlength=len(is_free))
        clock = int((counts + is_free).argmax())
        own = pairs.take(is_edge & (free_ends == clock))
        room = None if clock in astray else _room(pairs, is_free, clock)
        if counts[clock] and (move := _move(own, clock, room, int(units_ns[clock]))):
            moves[clock] = move
            _apply(pairs, clock, move)
        is_free[clock] = False
    # A curve may still put a quick pair the wrong way round. All the other clocks count as -1.
    bent = [clock for clock, move in moves.items() if not move.is_constant]
    senders, receivers = (np.where(np.isin(end, bent), end, -1) for end in (senders, receivers))
    own_ns, rows = received_ns - rests_ns * (receivers >= 0), is_certain & (senders != receivers)
    warps = ordered(senders[rows], sent_ns[rows], receivers[rows], own_ns[rows], -1)
    for clock, warp in warps.items():
        moves[clock] = Move([*moves[clock].warps, warp])
        _apply(pairs, clock, Move([warp]))
    parts = pairs, given.take(~is_touched)
    return moves, sum(int((each.latencies_ns[each.is_certain] < 0).sum()) for each in parts)


def _apply(pairs: Crossings, clock: int, move: Move) -> None:
    sent, came = pairs.senders == clock, pairs.receivers == clock
    pairs.sent_ns[sent], rests_ns = move.moved(pairs.sent_ns[sent]), pairs.rests_ns[came]
    pairs.received_ns[came] = move.moved(pairs.received_ns[came] - rests_ns) + rests_ns


def _room(pairs: Crossings, is_free: Mask, clock: int) -> tuple[int, int]:
    """Return the least and the most to add to a clock, so that constants can mend the others."""
    sides, certain = [], pairs.take(pairs.is_certain)
    routes, which = np.unique(
        certain.senders * len(is_free) + certain.receivers, return_inverse=True
    )
    costs, ends = np.full(len(routes), np.inf), np.divmod(routes, len(is_free))
    np.minimum.at(costs, which, certain.latencies_ns.astype(float))
    for tails, heads in (ends[::-1], ends):
        edges = Edges(tails[own := is_free[tails]], heads[own], costs[None, own])
        found, _, has_loop = edges.relaxed(np.where(is_free, np.inf, 0)[None])
        sides.append(
            OPEN_LATE if has_loop[0] or np.isinf(found[0, clock]) else int(found[0, clock])
        )
    return (-sides[0], sides[1]) if -sides[0] <= sides[1] else (-OPEN_LATE, OPEN_LATE)


def _move(pairs: Crossings, clock: int, room: tuple[int, int] | None, unit_ns: int) -> Move | None:
    """Return what one clock needs, given its pairs with those that are settled.

    Without `room`, no constant is tried.
    """
    pairs = pairs.take(pairs.is_certain | _agreeing(pairs, clock))
    is_inward, is_certain = pairs.receivers == clock, pairs.is_certain
    rows = Evidence.messages(is_inward, pairs.sent_ns, pairs.received_ns)
    rows.kind[~is_certain] = Kind.USUAL
    # Usual pairs show a step that certain ones of one direction miss, so no limit may hide it.
    limits = Limits(bits=64) if is_certain.all() or rows.is_one_way else _LOOSE
    fitted_ns = fit(rows, limits, SECOND).apply(rows.ticks, near_ns=rows.host_ns).time_ns
    from_ns, firsts = np.unique(rows.ticks, return_index=True)
    curve = Move([Warp(from_ns, np.maximum.accumulate(fitted_ns[firsts]))])
    if room is None:
        return curve
    shifts_ns, signs, latencies_ns = fitted_ns - rows.ticks, 2 * is_inward - 1, pairs.latencies_ns
    best_ns = latencies_ns + signs * shifts_ns
    is_kept, margin_ns = ~is_certain & (best_ns >= 0), np.median(abs(best_ns[is_certain]))

    def keeps_habit(by_ns: int) -> bool:
        return not (latencies_ns + signs * by_ns < -margin_ns)[is_kept].any()

    least_ns = -int(latencies_ns[is_certain & is_inward].min(initial=OPEN_LATE))
    most_ns = int(latencies_ns[is_certain & ~is_inward].min(initial=OPEN_LATE))
    if max(least_ns, room[0]) <= min(most_ns, room[1]):
        least_ns, most_ns = max(least_ns, room[0]), min(most_ns, room[1])
    if least_ns <= 0 <= most_ns and keeps_habit(0):
        return None
    first, last = -(-least_ns // unit_ns), most_ns // unit_ns
    by_ns = min(max(int(np.sort(shifts_ns)[len(rows) // 2]) // unit_ns, first), last) * unit_ns
    if first <= last and keeps_habit(by_ns):
        return Move([Warp(rows.ticks[:1], rows.ticks[:1] + by_ns)], least_ns, most_ns)
    return curve


def _agreeing(pairs: Crossings, clock: int) -> Mask:
    """Mark the pairs with the neighbours that agree on where a clock belongs.

    One may be off itself, in the direction that reverses nothing certain.
    """
    is_inward, latencies_ns = pairs.receivers == clock, pairs.latencies_ns
    others, which = np.unique(pairs.senders + pairs.receivers - clock, return_inverse=True)
    slack_ns = np.full((len(others), 2, 2), np.inf)  # outwards and inwards; usual and certain
    for at, rows in grouped(4 * which + 2 * is_inward + pairs.is_certain):
        slack_ns.flat[at] = np.quantile(latencies_ns[rows], 0.75)
    most_ns, least_ns = (slack_ns.min(axis=2) * [1, -1]).T
    tried_ns = np.append(least_ns, most_ns)[:, None]
    fits = (least_ns <= tried_ns) & (tried_ns <= most_ns)
    is_allowed = (tried_ns <= slack_ns[:, 0, 1].min()) & (tried_ns >= -slack_ns[:, 1, 1].min())
    # Those that it must move for count before all others.
    weights = np.bincount(which) + len(which) * (slack_ns[:, :, 1].min(axis=1) < 0)
    votes = fits @ weights * (is_allowed & np.isfinite(tried_ns))[:, 0]
    chosen: Mask = fits[votes.argmax()][which] | (not votes.any())
    return chosen
