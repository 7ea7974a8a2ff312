"""What is odd about a trace, how bad it is, and the evidence that anyone can verify."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from itertools import islice

from unwarp.values import frozen

MAX_PLACES = 100


class Verdict(StrEnum):
    """How bad a finding is, worst first."""

    FAULT = "fault"
    UNEXPLAINED = "unexplained"  # the evidence does not decide; the advice says what would
    LOSS = "loss"  # the tracer says that it dropped data
    BENIGN = "benign"  # a known rule whose conditions were checked

    @property
    def is_bad(self) -> bool:
        """Whether this verdict makes a command exit with 1."""
        return self in (Verdict.FAULT, Verdict.UNEXPLAINED)


class Remedy(Enum):
    """Something that would mend a finding, or decide it. A report turns it into a command."""

    FIX = auto()
    FIX_BY_RULE = auto()  # with an order that must hold
    STATE_COUNTER = auto()  # which makes a repair exact
    EXPORT = auto()  # to a format that is sorted by time
    MERGE = auto()  # with an order that must hold
    LET_RATE_JUMP = auto()
    LET_HALT = auto()
    WIDEN_RATE_ERROR = auto()
    NARROW_RATE_ERROR = auto()
    STATE_BITS = auto()
    STATE_START = auto()


@dataclass(frozen=True)
class Place:
    """One occurrence of a finding."""

    file: str
    offset: int | None = None  # in bytes
    magnitude_ns: int | None = None  # never negative
    time_ns: int | None = None  # where on the timeline, as the trace has it
    detail: str = ""  # a sentence with the values found here, signs included
    values: Mapping[str, int] = field(default_factory=dict)  # further JSON keys of this place


@dataclass(frozen=True)
class Finding:
    """All occurrences of one diagnosis."""

    code: str
    verdict: Verdict
    summary: str
    cause: str
    advice: str
    count: int
    worst_ns: int | None
    places: tuple[Place, ...]  # the first MAX_PLACES
    lost: int = 0  # events or packets, for `lost-events` and `lost-packets`
    id: str = field(default="", compare=False)  # of its diagnosis; not part of the public interface
    remedies: tuple[Remedy, ...] = field(default=(), compare=False)
    outlasts_fix: bool = field(default=False, compare=False)


@frozen
class Diagnosis:
    """One kind of oddity. Figures belong in a place's detail, so that repeats group.

    Code decides by the id and the remedies. The words are for people, and may change.
    """

    id: str  # its public code, a slash, and what tells it from the code's other causes
    verdict: Verdict
    summary: str  # what is seen
    cause: str  # why, and what was checked
    advice: str  # the effect, and what to do
    remedies: tuple[Remedy, ...] = ()
    outlasts_fix: bool = False  # no repair settles it, though a repaired copy no longer shows it

    @property
    def code(self) -> str:
        return self.id.partition("/")[0]

    def at(self, place: Place, lost: int = 0) -> Finding:
        """Return the finding for one occurrence."""
        return self.at_many([place], 1, place.magnitude_ns, lost)

    def at_many(
        self, places: Iterable[Place], count: int, worst_ns: int | None, lost: int = 0
    ) -> Finding:
        """Return the finding for `count` occurrences. Only the first places are consumed."""
        texts = (self.summary, self.cause, self.advice)
        first = tuple(islice(places, MAX_PLACES))
        typed = (self.id, self.remedies, self.outlasts_fix)
        return Finding(self.code, self.verdict, *texts, count, worst_ns, first, lost, *typed)


class Findings:
    """Groups repeats as they arrive, in memory that does not grow with their number."""

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self._groups: dict[tuple[str, Verdict, str], Finding] = {}
        self.extend(findings)

    def add(self, new: Finding) -> None:
        key = (new.id, new.verdict, new.cause)  # a cause may name a rule, or a tracer's defect
        if old := self._groups.get(key):
            sizes = [size for size in (old.worst_ns, new.worst_ns) if size is not None]
            new = replace(
                old,
                count=old.count + new.count,
                worst_ns=max(sizes, default=None),
                places=(old.places + new.places)[:MAX_PLACES],
                lost=old.lost + new.lost,
            )
        self._groups[key] = new

    def extend(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.add(finding)

    def worst_first(self) -> list[Finding]:
        order = list(Verdict)
        return sorted(self._groups.values(), key=lambda f: (order.index(f.verdict), f.code))
