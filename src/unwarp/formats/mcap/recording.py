"""Decide whose clock each time of one recording counts.

A bag names no machine. Times that must move together form a group, and a group counts its
recorder's clock unless its lags refute that.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from unwarp.formats.mcap.contents import INNER, PUBLISH, Contents, Origin
from unwarp.formats.mcap.lags import Judgement, Kind, judged
from unwarp.formats.mcap.payloads import SERVER
from unwarp.formats.mcap.sources import KEEP, RECORDER, Source, sharers
from unwarp.guesses import bags as guess
from unwarp.model import Ints
from unwarp.schema import Clock, derived_identity
from unwarp.time import format_duration

#: From `--stamps`: a pattern, and whose clock the times that it names count.
Stated = Sequence[tuple[str, str]]


@dataclass(eq=False)
class Group:
    """Sources on one clock. The first arrives soonest, and speaks for all."""

    recording: Recording
    sources: list[Source]
    judgement: Judgement
    stated: str | None = None
    clock: Clock | None = None  # None: its times stay as they are
    is_evidence: bool = False  # its times are events, tied to their arrivals
    is_disputed: bool = False  # between recorders
    is_copy: bool = False  # its publisher's own bag has it too

    @property
    def is_near(self) -> bool:
        """Whether it arrives as soon as the recorder's own machine would deliver it."""
        is_publish = self.sources[0].origin.kind == PUBLISH
        most_ns = guess.NEAR_PUBLISH_NS if is_publish else guess.NEAR_STAMP_NS
        kind, floor_ns, _ = self.judgement
        return kind == Kind.OWN and -guess.ROUNDING_NS <= floor_ns <= most_ns

    def set_apart(self) -> None:
        name = str(self.sources[0].origin)
        identity = derived_identity(self.recording.clock.identity, name)
        self.clock = Clock(name.removeprefix("/"), identity=identity, absolute=True)
        self.is_evidence = True


@dataclass(eq=False)
class Recording:
    """The files that one run of one recorder wrote."""

    names: Sequence[str]  # by which a user may mean it
    files: Sequence[Contents]
    clock: Clock
    stated: Stated
    groups: list[Group] = field(init=False)

    def __post_init__(self) -> None:
        origins = dict.fromkeys(o for file in self.files for o in file.readings if o.kind != INNER)
        sources = [Source(origin, self.files) for origin in origins]
        sources.sort(key=lambda each: (each.may_lead, each.judgement.floor_ns))
        leaders: dict[int, Group] = {}
        for number, (source, others) in enumerate(zip(sources, sharers(sources), strict=True)):
            fitting = (n for n in sorted(others) if n in leaders and source.is_copied(sources[n]))
            own = leaders.setdefault(next(fitting, number), Group(self, [], source.judgement))
            own.sources.append(source)
        self.groups = list(leaders.values())
        self._join_publishers()
        for group in self.groups:
            self._decide(group)
        for pair in self._refuted_by_calls():
            pair.set_apart()
        tie_calls([self])

    @cached_property
    def group_of(self) -> dict[Origin, Group]:
        return {source.origin: group for group in self.groups for source in group.sources}

    def _join_publishers(self) -> None:
        """A stamp that fits its own publish time keeps its true latency by moving with that."""
        publishers = {s.origin: g for g in self.groups for s in g.sources}
        for group in list(self.groups):
            source = group.sources[0]
            other = publishers.get(source.origin._replace(kind=PUBLISH), group)
            rows = (source.publish_ns != source.log_ns) & (source.publish_ns != 0)
            if other is group or other not in self.groups or not rows.any():
                continue
            kind, floor_ns, _ = judged(
                source.times_ns[rows], source.publish_ns[rows], source.may_lead
            )
            is_sure = floor_ns <= guess.NEAR_STAMP_NS or group.judgement.kind != Kind.OWN
            is_alike = other.judgement.kind == Kind.OWN
            if kind == Kind.OWN and (is_sure or is_alike) and not self._stated(group):
                other.sources += group.sources
                self.groups.remove(group)

    def _stated(self, group: Group) -> str | None:
        fits = (who for p, who in self.stated if any(s.is_named(p, who) for s in group.sources))
        return next(fits, None)

    def _decide(self, group: Group) -> None:
        source, group.stated = group.sources[0], self._stated(group)
        if self._is_simulated(source.log_ns):  # then a lag is no latency
            kind = Kind.OWN if self._is_simulated(source.times_ns) else Kind.SIMULATED
            group.judgement = group.judgement._replace(kind=kind)
        elif self._is_simulated(source.times_ns):
            group.judgement = group.judgement._replace(kind=Kind.SIMULATED)
        kind, floor_ns, _ = group.judgement
        is_close = kind != Kind.SIMULATED and abs(floor_ns) <= guess.IMPOSSIBLE_LAG_NS
        if group.stated in (RECORDER, *self.names):
            group.clock = self.clock
        elif group.stated == KEEP:
            group.clock = None
        elif group.stated or kind == Kind.OTHER:
            group.set_apart()
        elif kind == Kind.OWN or is_close:
            group.clock = self.clock

    def _is_simulated(self, times_ns: Ints) -> bool:
        shown = [time_ns for file in self.files for time_ns in file.simulated_ns]
        middle_ns, slack_ns = int(times_ns[len(times_ns) // 2]), guess.ORDINARY_LAG_NS
        return bool(shown) and min(shown) - slack_ns <= middle_ns <= max(shown) + slack_ns

    def _refuted_by_calls(self) -> Iterator[Group]:
        """Yield the later-arriving side of each service whose calls arrive before they leave."""
        for groups, legs_ns in list(_calls([self])):
            quickest_ns = min(int(np.median(each)) for each in legs_ns)
            is_open = all(group.clock == self.clock and not group.stated for group in groups)
            if is_open and quickest_ns < -guess.CALL_SLACK_NS:
                group = max(groups, key=lambda each: each.judgement.floor_ns)
                why = f"{format_duration(-quickest_ns)} before the other side sent it"
                group.judgement = Judgement(Kind.OTHER, quickest_ns, why)
                yield group


def _calls(recordings: Sequence[Recording]) -> Iterator[tuple[tuple[Group, Group], list[Ints]]]:
    """Yield each client's group with its server's, and how long requests and responses took."""
    sides = [(g, s) for r in recordings for g in r.groups for s in g.sources if s.steps[0] >= 0]
    for server_group, server in (each for each in sides if each[1].origin.label == SERVER):
        for client_group, client in sides:
            if client.origin.label == SERVER or client.origin.topic != server.origin.topic:
                continue
            legs = []
            for sender, receiver, step in ((client, server, 0), (server, client, 2)):
                left, came = sender.steps == step, receiver.steps == step + 1
                _, a, b = np.intersect1d(
                    sender.calls[left], receiver.calls[came], return_indices=True
                )
                legs += [receiver.times_ns[came][b] - sender.times_ns[left][a]] * bool(len(a))
            if legs:
                yield (client_group, server_group), legs


def tie_calls(recordings: Sequence[Recording]) -> None:
    """Make evidence of the service events whose two sides are known to count two clocks."""
    for groups, _ in _calls(recordings):
        is_known = all(g.is_evidence or (g.clock and (g.is_near or g.stated)) for g in groups)
        if is_known and len({group.clock and group.clock.identity for group in groups}) > 1:
            groups[0].is_evidence = groups[1].is_evidence = True
