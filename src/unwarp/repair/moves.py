"""Move whole clocks, until the pairs that their formats tie are in order.

The clocks that stay count as one. Each other is fitted onto those already settled, as `merge` would
fit it, and is moved by one constant if that will do. Otherwise it follows the fit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.fit import fit
from unwarp.clock.limits import Limits
from unwarp.clock.paths import Edges
from unwarp.finding import Place
from unwarp.guesses import usual as guess
from unwarp.merging.warps import Warp, ordered
from unwarp.model import Batch, Ints, Mask, Request, Retiming, Stream, Trace, first_ns
from unwarp.repair.culprits import Crossings, culprits, without_lone
from unwarp.retiming.log import Log
from unwarp.rules import Joined, join
from unwarp.rules.clocks import Clocks
from unwarp.rules.spool import grouped
from unwarp.rules.ties import Tied, is_usual, ties_in
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND

_MICROSECOND = 1000


@dataclass(frozen=True)
class Move(Retiming):
    """New times for one clock. A warp of one point adds a constant."""

    warps: Sequence[Warp]
    least_ns: int = OPEN_EARLY  # of the constants that the certain pairs allow
    most_ns: int = OPEN_LATE
    is_local = True

    @property
    def is_constant(self) -> bool:
        return all(len(warp.from_ns) == 1 for warp in self.warps)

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


def find_moves(traces: Sequence[Trace]) -> dict[int, Move]:
    """Return a move for each stream that needs one, by its position among all streams."""
    clocks = Clocks.of(traces)
    pairs = _crossings(join(traces, ties_in(clocks.streams)))
    streams = zip(clocks.sources.tolist(), clocks.streams, strict=True)
    astray = [source for source, each in streams if isinstance(each, Tied) and each.is_astray]
    if not (astray or (pairs.latencies_ns[pairs.is_certain] < 0).any()):
        return {}
    pairs, count = without_lone(pairs), int(clocks.sources.max()) + 1
    keeps_time, units_ns = np.zeros(count, bool), np.ones(count, np.int64)
    for source, stream in zip(clocks.sources.tolist(), clocks.streams, strict=True):
        keeps_time[source] |= isinstance(stream, Tied) and stream.keeps_time
        if stream.clock and stream.clock.tick_ns % _MICROSECOND == 0:
            units_ns[source] = _MICROSECOND
    is_free = culprits(pairs, keeps_time)
    is_free[astray] = True
    moves = _moves(pairs, is_free, units_ns, astray)
    return {at: moves[own] for at, own in enumerate(clocks.sources.tolist()) if own in moves}


def _crossings(links: Sequence[Joined]) -> Crossings:
    """What a merge has placed is left to its bounds."""
    parts = []
    for pairs in (link.evidence() for link in links):
        ends, clocks = (pairs.first["stream"], pairs.second["stream"]), pairs.clocks
        senders, receivers = (clocks.sources[end] for end in ends)
        is_placed = np.array([stream.has_bounds for stream in clocks.streams])
        is_certain = np.full(len(pairs), not is_usual(pairs.rule))
        own = Crossings(senders, pairs.first["time_ns"], receivers, pairs.received_ns(), is_certain)
        is_free = ~(is_placed[ends[0]] | is_placed[ends[1]])
        parts.append(own.take(pairs.comparable() & (senders != receivers) & is_free))
    return Crossings(*map(np.concatenate, zip(*parts, strict=True)))


def _moves(pairs: Crossings, is_free: Mask, units_ns: Ints, astray: list[int]) -> dict[int, Move]:
    """Settle the free clocks in turn, the best tied first."""
    pairs, moves = pairs.take(is_free[pairs.senders] | is_free[pairs.receivers]), dict[int, Move]()
    senders, sent_ns, receivers, received_ns, is_certain = pairs
    while is_free.any():
        is_edge = is_free[senders] != is_free[receivers]
        free_ends = np.where(is_free[senders], senders, receivers)
        counts = np.bincount(free_ends[is_edge & is_certain], minlength=len(is_free))
        clock = int((counts + is_free).argmax())
        own = pairs.take(is_edge & (free_ends == clock))
        room = None if clock in astray else _room(pairs, is_free, clock)
        if counts[clock] and (move := _move(own, clock, room, units_ns)):
            moves[clock] = move
            for ends, times_ns in ((senders, sent_ns), (receivers, received_ns)):
                times_ns[ends == clock] = move.moved(times_ns[ends == clock])
        is_free[clock] = False
    # A curve may still put a quick pair the wrong way round. All the other clocks count as -1.
    bent = [clock for clock, move in moves.items() if not move.is_constant]
    senders, receivers = (np.where(np.isin(end, bent), end, -1) for end in (senders, receivers))
    messages = np.array([senders, sent_ns, receivers, received_ns])
    for clock, warp in ordered(*messages[:, is_certain & (senders != receivers)], -1).items():  # type: ignore[call-arg]
        moves[clock] = Move([*moves[clock].warps, warp])
    return moves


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


def _move(
    pairs: Crossings, clock: int, room: tuple[int, int] | None, units_ns: Ints
) -> Move | None:
    """Return what one clock needs, given its pairs with those that are settled.

    Without `room`, no constant is tried.
    """
    pairs = pairs.take(pairs.is_certain | _agreeing(pairs, clock))
    is_inward, latencies_ns, is_certain = (
        pairs.receivers == clock,
        pairs.latencies_ns,
        pairs.is_certain,
    )
    rows = Evidence.messages(is_inward, pairs.sent_ns, pairs.received_ns)
    rows.kind[~is_certain] = Kind.USUAL
    fitted_ns = fit(rows, Limits(bits=64), SECOND).apply(rows.ticks, near_ns=rows.host_ns).time_ns
    shifts_ns, unit_ns = fitted_ns - rows.ticks, int(units_ns[clock])
    from_ns, firsts = np.unique(rows.ticks, return_index=True)
    curve = Move([Warp(from_ns, np.maximum.accumulate(fitted_ns[firsts]))])
    if room is None:
        return curve

    def keeps_habit(by_ns: Ints | int) -> bool:
        signs, usual_ns = 2 * is_inward - 1, latencies_ns[~is_certain]
        own, best = (np.sum(usual_ns + (signs * by)[~is_certain] < 0) for by in (by_ns, shifts_ns))
        return bool(own <= best + guess.MORE_BROKEN * len(usual_ns))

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
    votes = fits @ np.bincount(which) * (is_allowed & np.isfinite(tried_ns))[:, 0]
    chosen: Mask = fits[votes.argmax()][which] | (not votes.any())
    return chosen
