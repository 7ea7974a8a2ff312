"""Ask for a missing zone or year where a merge would otherwise write false dates."""

from collections.abc import Sequence

from unwarp.errors import UnwarpError
from unwarp.guesses.dates import SAME_ZONE_NS
from unwarp.merging.placing import Placing
from unwarp.model import Trace, first_ns
from unwarp.spelling import LACKS_KEY


def _lacks(trace: Trace) -> set[str] | None:
    """Return what its dates lack, or None if its times are no dates."""
    if lacks := trace.environment.get(LACKS_KEY):
        return set(str(lacks).split(" and "))
    return set() if any(s.clock and s.clock.absolute for s in trace.streams) else None


def _question(trace: Trace, missing: set[str], cause: str) -> UnwarpError:
    words = sorted(missing)
    advice = f"Give {' and '.join(f'--{each}' for each in words)}."
    return UnwarpError(trace.path, f"its dates have no {' and no '.join(words)}, {cause}", advice)


def require_dates(placings: Sequence[Placing]) -> None:
    """Dates that are moved onto those of the reference claim no more than those know."""
    reference = placings[0].node.traces[0]
    theirs = _lacks(reference)
    for placing in placings:
        node = placing.node
        for trace, placed in zip(node.traces, placing.traces(node.name), strict=True):
            own = _lacks(trace)
            if own is None or theirs is None or own == theirs:
                continue
            if not node.link:
                blamed, other = (trace, reference) if own - theirs else (reference, trace)
                cause = f"so they do not compare with those of {other.name}"
                raise _question(blamed, own - theirs or theirs - own, cause)
            if abs((first_ns(placed.streams) or 0) - (first_ns(trace.streams) or 0)) < SAME_ZONE_NS:
                continue
            if theirs - own:
                cause = f"so those that are written for {trace.name} would be false"
                raise _question(reference, theirs - own, cause)
            if "zone" in own - theirs:
                node.notes.append(
                    f"{trace.name} now shows UTC. With --zone it keeps its local time."
                )
