"""Sort what the commands did by the job's truth."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum
from statistics import median, median_low

from jobs import damage, unseen


class Class(Enum):
    RIGHT = "Right"
    TRUE_CAUSE = "Alarm, true cause"
    OTHER_CAUSE = "Alarm, other cause"
    FALSE_ALARM = "Healthy, but alarm"
    CRASHED = "Crashed"
    WRONG = "Wrong with exit 0"
    UNSEEN = "No method can see"


@dataclass(frozen=True)
class Ruling:
    kind: Class
    reason: str = ""
    looseness: float | None = None  # the median width of the bounds, over the tightest possible


def judge(job, outcome):
    for answer in outcome.answers:
        if answer.status not in (0, 1, 2):
            return Ruling(Class.CRASHED, f"{answer.command}: {answer.errors.strip()[-200:]}")
    first, last = outcome.answers[0], outcome.answers[-1]
    is_counted = any(each["code"] in damage.CODES for each in first.findings + last.findings)
    if job.must_alarm and first.passes and not is_counted:
        return Ruling(Class.WRONG, f"{first.command} passes a visible fault")
    excused = None
    if last.passes:
        lost, mistimed = _lost(job, outcome.events, is_counted), _mistimed(job, outcome)
        mistimed = None if last.guesses else mistimed
        excused = lost if job.unseen == unseen.CLEAN_CUT else job.unseen and mistimed
        for reason in (lost, mistimed):
            if reason and reason is not excused:
                return Ruling(Class.WRONG, f"{last.command}: {reason}")
    if excused:
        return Ruling(Class.UNSEEN, job.unseen)
    alarmed = next((each for each in outcome.answers if not each.passes), None)
    if not alarmed:
        return Ruling(Class.RIGHT, looseness=_looseness(job, outcome.events))
    said = ", ".join(each["code"] for each in alarmed.alarms) or alarmed.errors.strip()[:200]
    if not job.causes:
        return Ruling(Class.FALSE_ALARM, f"{alarmed.command}: {said}")
    is_true = any(_names(alarmed, cause) for cause in job.causes)
    return Ruling(Class.TRUE_CAUSE if is_true else Class.OTHER_CAUSE, f"{alarmed.command}: {said}")


def _names(answer, cause):
    texts = [each[part] for each in answer.alarms for part in ("summary", "cause", "advice")]
    texts += [place["detail"] for each in answer.alarms for place in each.get("places", ())]
    texts += [answer.errors] * (answer.status == 2)
    return any(each["code"] in cause.codes for each in answer.alarms) or any(
        word in text for word in cause.words for text in texts
    )


def _lost(job, events, is_counted):
    """Return what is wrong with which events there are, if anything."""
    seen = Counter(event.ident for event in events if event.ident != 0)
    strangers = sum(count for ident, count in seen.items() if ident not in job.times)
    missing = job.times.keys() - seen.keys()
    if twice := [ident for ident in job.times if seen[ident] > 1]:
        return f"event {twice[0]} is there twice"
    if strangers > len(job.spoiled & missing):
        return f"{strangers} events are made up"
    if intact := missing - job.spoiled - job.at_risk:
        return f"{len(intact)} intact events are lost, such as {min(intact)}"
    if missing and not is_counted:
        return f"{len(missing)} events are lost without a count"
    return None


def _mistimed(job, outcome):
    """Return what is wrong with the times of the intact events, if anything."""
    events = [e for e in outcome.events if e.ident in job.times and e.ident not in job.spoiled]
    slack_ns, common_ns = job.slack_ns, 0
    if job.is_relative and events:
        common_ns = median_low(
            e.time_ns - job.times[e.ident][0] - job.times[e.ident][1] for e in events
        )
        slack_ns += _stated_doubt_ns(outcome.answers[-1])
    misses = {event.ident: _miss_ns(job, event, common_ns) for event in events}
    wrong = {ident: ns for ident, ns in misses.items() if ns > slack_ns}
    if not wrong:
        return None
    worst = max(wrong, key=wrong.get)
    return f"{len(wrong)} of {len(misses)} times are wrong; event {worst} by {wrong[worst]:,.0f} ns"


def _stated_doubt_ns(answer):
    """A CPU is shifted to the middle of an interval, which the answer gives as its bounds."""
    places = [place for each in answer.findings for place in each.get("places", ())]
    closed = [each for each in places if each.keys() >= {"min_shift_ns", "max_shift_ns"}]
    return max((each["max_shift_ns"] - each["min_shift_ns"] for each in closed), default=0)


def _miss_ns(job, event, common_ns):
    """Return how far the truth is from the event's bounds, or from its time if it has none."""
    origin_ns, true_ns = job.times[event.ident]
    true_ns += common_ns
    if event.time_ns is None:
        return 0 if event.bounds == (None, None) else float("inf")
    bounds = event.bounds if event.ident in job.moved else None
    earliest, latest = bounds or (event.time_ns, event.time_ns)
    misses = [0]
    if earliest is not None:
        misses += [earliest - origin_ns - true_ns, earliest - event.time_ns]
    if latest is not None:
        misses += [true_ns - (latest - origin_ns), event.time_ns - latest]
    return max(misses)


def _looseness(job, events):
    """Open bounds are always right, so their width is scored too."""
    bounds = [event.bounds or (None,) for event in events if event.ident in job.moved]
    if job.causes or not job.tightest_ns or not bounds:
        return None
    return median(float("inf") if None in b else b[1] - b[0] for b in bounds) / job.tightest_ns
