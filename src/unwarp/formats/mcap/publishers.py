"""Find who published what several bags hold: the only recorder that saw it at once."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from unwarp.errors import UnwarpError
from unwarp.formats.mcap.contents import PUBLISH
from unwarp.formats.mcap.lags import Kind
from unwarp.formats.mcap.recording import Group, Recording, tie_calls
from unwarp.formats.mcap.sources import KEEP, OTHER, RECORDER
from unwarp.guesses import bags as guess
from unwarp.rules.fields import suggestion


def relate(recordings: Sequence[Recording]) -> None:
    """Find the publishers of what several recordings hold, and of what the user named."""
    _check_stated(recordings)
    families = {group: [group] for each in recordings for group in each.groups}
    for one, other in combinations(recordings, 2):
        for group in one.groups:
            for source in (each for each in group.sources if each.origin in other.group_of):
                twin = other.group_of[source.origin]
                copy = next(each for each in twin.sources if each.origin == source.origin)
                if families[group] is not families[twin] and len(source.common(copy)):
                    joined = families[group] + families[twin]
                    families |= dict.fromkeys(joined, joined)
    named = {name: each for each in recordings for name in each.names}
    for family in {id(each): each for each in families.values()}.values():
        stated = next((group.stated for group in family if group.stated), None)
        fitting = {group.recording for group in family if group.judgement.kind == Kind.OWN}
        if owner := named.get(stated) if stated else _publisher(family):
            is_at_home = any(group.recording is owner for group in family)
            for group in family:
                name = owner.clock.name if group.recording is owner else owner.names[0]
                group.clock, group.is_evidence = replace(owner.clock, name=name), True
                group.is_copy = is_at_home and group.recording is not owner
        elif len(family) > 1 and fitting and not stated:
            is_latched = all(len(g.sources[0].distinct_ns) < guess.STRETCHES for g in family)
            for group in family:
                is_own = is_latched and fitting == {group.recording}
                group.clock = group.recording.clock if is_own else None
                group.is_evidence, group.is_disputed = False, not is_latched
    tie_calls(recordings)


def _publisher(copies: Sequence[Group]) -> Recording | None:
    """A topic that some bag shows to be unsteady may have several publishers."""
    near = [group for group in copies if group.is_near]
    if len(copies) < 2 or not near or any(g.judgement.kind == Kind.UNSTEADY for g in copies):
        return None
    best = min(near, key=lambda group: group.judgement.floor_ns)
    far_ns = guess.NEAR_PUBLISH_NS
    if best.sources[0].origin.kind != PUBLISH:
        far_ns = max(far_ns, guess.FARTHER * best.judgement.floor_ns)
    others = (group.judgement for group in copies if group.recording is not best.recording)
    is_rivalled = any(each.kind == Kind.OWN and each.floor_ns <= far_ns for each in others)
    return None if is_rivalled else best.recording


def _check_stated(recordings: Sequence[Recording]) -> None:
    sources = [source for each in recordings for group in each.groups for source in group.sources]
    owners = [OTHER, RECORDER, KEEP, *(name for each in recordings for name in each.names)]
    for pattern, who in recordings[0].stated:
        if who not in owners:
            raise UnwarpError(
                "--stamps", f'no bag is called "{who}"', suggestion(who, owners, "choices")
            )
        if not any(source.is_named(pattern, who) for source in sources):
            advice = suggestion(
                pattern, (each.origin.topic for each in sources), "topics with stamps"
            )
            raise UnwarpError("--stamps", f'no topic with stamps is called "{pattern}"', advice)
