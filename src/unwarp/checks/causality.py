"""Check rules: an event that must follow another may not be stamped before it.

When every broken pair has one end in a certain stream, or on a certain host, and one constant
added to its times would mend them all and break no other, that clock is named too.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from unwarp.finding import Diagnosis, Finding, Findings, Place, Remedy, Verdict
from unwarp.model import Ints, Mask, Stream, Trace
from unwarp.rules import Joined, Order, Pairs, Rule, join
from unwarp.rules.crossings import Crossings
from unwarp.rules.spool import grouped
from unwarp.rules.ties import Tie, ties_in
from unwarp.time import OPEN_EARLY, OPEN_LATE, format_duration
from unwarp.values import frozen

REVERSED = Diagnosis(
    "causality/reversed",
    Verdict.FAULT,
    "Events are stamped in an order that a rule forbids.",
    "The rule '{rule}' is broken by more than the bounds of the times allow.",
    "Either a clock is wrong or the rule does not hold. If it must hold, give it as --match: to "
    "`unwarp fix` for the CPUs of one host, or to `unwarp merge` for hosts and devices.",
    (Remedy.MERGE, Remedy.FIX_BY_RULE),
)
_UNTIED = Diagnosis(
    "causality/untied",
    Verdict.FAULT,
    "Events are stamped before their own causes.",
    "By what the file itself says, {rule.events[0]} comes before {rule.events[1]}. Their clocks "
    "disagree by more than the bounds of the times allow.",
    "`unwarp fix` moves the clocks that are off. `unwarp merge` puts all of them on one timeline, "
    "with bounds. Neither needs a flag.",
    (Remedy.FIX,),
)
_BEHIND = Diagnosis(
    "clock-mismatch/behind",
    Verdict.FAULT,
    "Some clocks are behind others.",
    "That follows from the pairs that are stamped in the wrong order, if those are true pairs.",
    "`unwarp fix` chooses which clock of each two to move, by their other neighbours.",
    (Remedy.FIX,),
)
_AHEAD = Diagnosis(
    "clock-mismatch/maybe-ahead",
    Verdict.UNEXPLAINED,
    "Some clocks may be ahead of others.",
    "Usually {rule.events[0]} comes before {rule.events[1]}. Here it nearly never does, and an "
    "offset would explain that. Checked: no order that is certain is broken.",
    "If that order should hold, `unwarp fix --match {rule}` moves those clocks.",
)
OPEN = Diagnosis(
    "causality/open",
    Verdict.UNEXPLAINED,
    "Events are shown in an order that a rule forbids, but their bounds overlap.",
    "The times break the rule '{rule}' by less than they may be wrong, so its order is left open.",
    "More clock samples or tighter limits would decide. If the rule must hold, merge with it as "
    "--match.",
    (Remedy.MERGE,),
)
_UNRELATED = Diagnosis(
    "causality/unrelated",
    Verdict.UNEXPLAINED,
    "A rule could not be checked.",
    "The events of '{rule}' are on clocks that nothing relates, or have no time.",
    "Put the traces on one clock with `unwarp merge`, and check its output.",
    (Remedy.MERGE,),
)
NO_PAIRS = Diagnosis(
    "causality/no-pairs",
    Verdict.UNEXPLAINED,
    "A rule matched no pair of events, so it checked nothing.",
    "No two events of '{rule}' could be told to belong together.",
    "Look at the events with `unwarp dump --event`. The key must be equal in both, and tell one "
    "pair from another.",
)
DOUBTFUL = Diagnosis(
    "causality/doubtful",
    Verdict.UNEXPLAINED,
    "Some events cannot be paired, and may break a rule.",
    "The keys of '{rule}' are used again, and these events follow no partner of their own: it "
    "was lost, or it is stamped after them.",
    "Add a field to the key that tells the uses apart.",
)
SKEWED = Diagnosis(
    "clock-mismatch/skewed",
    Verdict.FAULT,
    "One clock is offset from the others.",
    "One constant added to its times mends every broken pair, and pairs in both directions "
    "bound that constant.",
    "Give the rule as --match to `unwarp {command}`, which shifts it.",
)
_MAYBE_SKEWED = Diagnosis(
    "clock-mismatch/maybe-skewed",
    Verdict.UNEXPLAINED,
    "One clock may be offset from the others.",
    "One constant added to its times mends every broken pair, but the pairs all go one way, so "
    "any larger one would too.",
    "A rule for events that go the other way would decide, and bound the offset.",
)


@frozen
class Skew:
    """Adding from `least_ns` to `most_ns` to these streams mends every pair. A side may be open."""

    streams: Ints  # positions in `Pairs.clocks.streams`
    whole_host: bool
    least_ns: int
    most_ns: int


def check_rules(traces: Sequence[Trace], rules: Iterable[str | Rule]) -> list[Finding]:
    """Return what is wrong with the order of the events that rules name, or formats tie."""
    ties = ties_in(stream for trace in traces for stream in trace.streams)
    habits = [tie for tie in ties if not (tie.is_certain or tie.is_collective)]
    links = join(traces, [*rules, *(tie for tie in ties if tie.is_certain), *habits])
    findings = check_pairs(list(dict.fromkeys(links[: len(links) - len(habits)])))
    if habits and not any(each.id == _UNTIED.id for each in findings):
        findings += _ahead([link for link in dict.fromkeys(links) if link.rule in ties], habits[0])
    return findings


def _ahead(links: Sequence[Joined], habit: Tie) -> list[Finding]:
    pairs, clocks, places = Crossings.of(links), next(iter(links[0])).clocks, []
    streams, latencies_ns = (
        dict(zip(clocks.sources, clocks.streams, strict=True)),
        pairs.latencies_ns,
    )
    for rows in pairs.overdue():
        ahead, behind = streams[pairs.senders[rows[0]]], streams[pairs.receivers[rows[0]]]
        late_ns, count = -int(np.median(latencies_ns[rows])), (latencies_ns[rows] < 0).sum()
        detail = (
            f"{_clock_name(ahead)} may be {format_duration(late_ns)} ahead of "
            f"{_clock_name(behind)}, by {count:,} of {len(rows):,} pairs."
        )
        places.append(Place(str(ahead.files[0]), None, late_ns, None, detail))
    words = {part: getattr(_AHEAD, part).format(rule=habit) for part in ("cause", "advice")}
    worst_ns = max((place.magnitude_ns or 0 for place in places), default=0)
    return [replace(_AHEAD, **words).at_many(places, len(places), worst_ns)] if places else []


def _clock_name(stream: Stream) -> str:
    return stream.clock.name if stream.clock else stream.name


def check_pairs(links: Sequence[Joined], rests_ns: Mapping[str, int] = {}) -> list[Finding]:
    """Return the findings for pairs that one `Matcher` made.

    `rests_ns` has, by name, the traces that were moved from a coarse clock, and how long its ticks
    last. Their events on one tick have one time, so a pair may be shown reversed by that much.
    """
    findings, is_broken = Findings(), False
    for link in links:
        for pairs in link if len(link) else islice(link, 1):
            found = list(_check(pairs, rests_ns, is_empty=not len(link)))
            is_broken |= any(finding.id in (REVERSED.id, _UNTIED.id) for finding in found)
            findings.extend(found)
    extremes = [_extremes(pairs) for link in links for pairs in link] if is_broken else []
    findings.extend(_behind([pairs for pairs in extremes if isinstance(pairs.rule, Tie)]))
    stated = [pairs for pairs in extremes if not isinstance(pairs.rule, Tie)]
    if skew := find_skew(stated):
        findings.add(_skew_finding(stated[0], skew))
    return findings.worst_first()


def _behind(links: Sequence[Pairs]) -> list[Finding]:
    """Name each two clocks between which a tie is broken, the worst first."""
    worst: dict[tuple[str, str], tuple[int, str]] = {}
    for pairs in links:
        first, second = pairs.first, pairs.second
        for row in np.flatnonzero(_broken(pairs) & _exact(pairs) & ~pairs.related()):
            streams = [pairs.clocks.streams[end["stream"][row]] for end in (second, first)]
            behind, ahead = map(_clock_name, streams)
            own = int(first["time_ns"][row] - second["latest_ns"][row]), str(streams[0].files[0])
            worst[behind, ahead] = max(worst.get((behind, ahead), own), own)
    places = []
    for (behind, ahead), (ns, file) in sorted(worst.items(), key=lambda item: -item[1][0]):
        detail = f"{behind} is at least {format_duration(ns)} behind {ahead}."
        places.append(Place(file, None, ns, None, detail, {"min_shift_ns": ns}))
    return [_BEHIND.at_many(places, len(places), places[0].magnitude_ns)] if places else []


def _broken(pairs: Pairs) -> Mask:
    shown_reversed = pairs.comparable() & (pairs.second["latest_ns"] < pairs.first["earliest_ns"])
    broken: Mask = shown_reversed | (pairs.verdicts() == Order.REVERSED)
    return broken


def _extremes(pairs: Pairs) -> Pairs:
    """Keep what decides a skew: of each two streams the quickest pair, and one of each sort."""
    first, second, kept = pairs.first, pairs.second, [np.flatnonzero(_broken(pairs))[:1]]
    rows, latencies = np.flatnonzero(pairs.comparable()), pairs.latencies_ns()
    kept.append(rows[~_exact(pairs)[rows]][:1])
    routes = first["stream"].astype(np.int64) * len(pairs.clocks.streams) + second["stream"]
    kept += [rows[own[[latencies[rows[own]].argmin()]]] for _, own in grouped(routes[rows])]
    return replace(pairs.take(np.unique(np.concatenate(kept))), doubtful=first[:0].copy())


def _exact(pairs: Pairs) -> Mask:
    first, second = (
        end["latest_ns"] - end["earliest_ns"] == pairs.clocks.rests_ns[end["stream"]]
        for end in (pairs.first, pairs.second)
    )
    both: Mask = first & second
    return both


def _check(pairs: Pairs, rests_ns: Mapping[str, int], is_empty: bool) -> Iterator[Finding]:
    def about(diagnosis: Diagnosis) -> Diagnosis:
        return replace(diagnosis, cause=diagnosis.cause.format(rule=pairs.rule))

    latencies, broken, comparable = pairs.latencies_ns(), _broken(pairs), pairs.comparable()
    unknown = ~broken & (pairs.verdicts() == Order.UNKNOWN)
    rests = np.array([rests_ns.get(stream.trace_name, 0) for stream in pairs.clocks.streams])
    early_ns = pairs.first["time_ns"] - pairs.received_ns()
    shown_early = early_ns > rests[pairs.first["stream"]] + rests[pairs.second["stream"]]
    is_tie = isinstance(pairs.rule, Tie)  # nobody asked, so what cannot be tested is no finding
    for diagnosis, chosen in (
        (_UNTIED if is_tie else REVERSED, broken),
        (OPEN, unknown & comparable & shown_early),
        (_UNRELATED, unknown & ~comparable & (not is_tie)),
    ):
        if len(rows := np.flatnonzero(chosen)):
            sized = diagnosis is not _UNRELATED
            places = (_place(pairs, row, -int(latencies[row]) if sized else None) for row in rows)
            worst_ns = -int(latencies[rows].min()) if sized else None
            yield about(diagnosis).at_many(places, len(rows), worst_ns)
    if is_empty and not is_tie:
        detail = f"{pairs.unmatched:,} events have no partner; {pairs.ambiguous:,} are ambiguous."
        detail = " ".join([detail, *pairs.remarks])
        files = [file for stream in pairs.clocks.streams for file in stream.files]
        yield about(NO_PAIRS).at(Place(str(files[0]), detail=detail))
    elif len(pairs.doubtful):
        places = (pairs.place(event, None, "") for event in pairs.doubtful)
        yield about(DOUBTFUL).at_many(places, len(pairs.doubtful), None)


def _place(pairs: Pairs, row: int | np.intp, early_ns: int | None) -> Place:
    ahead, behind = pairs.rule.events or ("its sending", "the packet")
    first = pairs.first[row]
    how = "is matched with" if early_ns is None else f"is {format_duration(early_ns)} before"
    detail = (
        f"With {pairs.describe(int(row))}, {behind} {how} {ahead} "
        f"({pairs.clocks.label(first['stream'])}, byte {first['offset']})."
    )
    return pairs.place(pairs.second[row], early_ns, detail)


def find_skew(links: Sequence[Pairs]) -> Skew | None:
    """Return the host, or else the stream, whose offset would explain every broken pair.

    If either of two would do, the later is named: the first is taken as the reference.
    """
    if not any(_broken(pairs).any() for pairs in links):
        return None
    usable = [(pairs, pairs.comparable()) for pairs in links]
    first = np.concatenate([pairs.first[chosen] for pairs, chosen in usable])
    second = np.concatenate([pairs.second[chosen] for pairs, chosen in usable])
    exact = all(_exact(pairs)[chosen].all() for pairs, chosen in usable)
    latencies = second["time_ns"] - first["time_ns"]
    if not exact or latencies.min(initial=0) >= 0:  # a map, not an offset, placed them
        return None
    sources, worst = links[0].clocks.sources, np.argmin(latencies)
    for groups in (sources, np.arange(len(sources))):
        senders, receivers = groups[first["stream"]], groups[second["stream"]]
        for group in sorted({senders[worst], receivers[worst]}, reverse=True):
            leaves, enters = senders == group, receivers == group
            least = -int(latencies[enters & ~leaves].min(initial=OPEN_LATE))
            most = int(latencies[leaves & ~enters].min(initial=OPEN_LATE))
            if least <= most and (latencies[leaves == enters] >= 0).all():
                least = OPEN_EARLY if least == -OPEN_LATE else least
                return Skew(np.flatnonzero(groups == group), groups is sources, least, most)
    return None


def _skew_finding(pairs: Pairs, skew: Skew) -> Finding:
    stream = pairs.clocks.streams[skew.streams[0]]
    single = len(skew.streams) == 1
    name = pairs.clocks.label(skew.streams[0]) if single else stream.trace_name
    near, far = sorted((abs(skew.least_ns), abs(skew.most_ns)))
    bounded = far < OPEN_LATE
    size = f"{near:,} to {far:,} ns" if bounded else f"at least {near:,} ns"
    limits = {"min_shift_ns": skew.least_ns, "max_shift_ns": skew.most_ns}
    place = Place(
        str(stream.files[0] if single else stream.files[0].parent),
        magnitude_ns=(near + far) // 2 if bounded else near,
        detail=f"{name} is {size} {'behind' if skew.least_ns > 0 else 'ahead'}.",
        values={key: value for key, value in limits.items() if abs(value) < OPEN_LATE},
    )
    command, remedy = ("merge", Remedy.MERGE) if skew.whole_host else ("fix", Remedy.FIX_BY_RULE)
    skewed = replace(SKEWED, advice=SKEWED.advice.format(command=command), remedies=(remedy,))
    return (skewed if bounded else _MAYBE_SKEWED).at(place)
