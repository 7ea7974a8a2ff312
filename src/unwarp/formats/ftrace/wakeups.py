"""Look for CPUs whose clocks disagree, through scheduler events that follow their own effect.

If CPU A's clock is ahead of CPU B's, a task that A wakes seems to run on B first. `wakeups.c`
finds such pairs. A missing wake-up can imitate one, so they count only where they are not
rare beside the runs whose wake-up never turns up. Skew longer than a task's cycle blurs which run
belongs to which wake-up, but leaves other impossible orders; they count only in a whole trace.

Skew smaller than the scheduler's latency, a few microseconds, cannot be seen this way, and
neither can skew between CPUs that never wake each other's tasks.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from unwarp.decode.columns import Column, Numbers, Texts, by_class, columns
from unwarp.finding import MAX_PLACES, Diagnosis, Finding, Findings, Place, Remedy, Verdict
from unwarp.formats.ftrace.clocks import PER_CPU
from unwarp.formats.ftrace.cpus import UNKNOWN_CPU, CpuStream
from unwarp.guesses import kernels as guess
from unwarp.model import EXCUSED, Batch, Latency, Mask, Records, Request, Stream
from unwarp.native import call
from unwarp.schema import EventClass, Integer, Location, Scope
from unwarp.time import OPEN_EARLY, format_duration

# These mirror wakeups.c.
_KINDS = ("switch to sleep", "switch", "forget", "create", "free", "waking", "wakeup")
_FORGET = _KINDS.index("forget")
_LATE_WAKEUP, _TWO_CPUS, _TWO_WAKEUPS, _NOT_ALIVE, _IN_ORDER, _LONG_NOT_ALIVE = range(6)
_STEP = np.dtype(
    [("time_ns", "i8"), ("offset", "i8")] + [(n, "i4") for n in ("kind", "cpu", "pid", "other")]
)
_REVERSAL = np.dtype([("sign", "i8"), ("cause", _STEP), ("run", _STEP)])
_CPU = np.dtype([("woken", "i8"), ("unexplained", "i8"), ("breaks", "i8"), ("private", "i8", 17)])
_TASK_BYTES, _TASK_COUNT = 192, 1 << 16

#: The kind of step that each event is, and its numbers.
_EVENTS = {
    "sched_switch": ("switch", "next_pid", "prev_pid"),
    "sched_waking": ("waking", "pid", "target_cpu"),
    "sched_wakeup": ("wakeup", "pid", "target_cpu"),
    "sched_wakeup_new": ("create", "pid"),
    "sched_process_fork": ("create", "child_pid"),
    "sched_process_free": ("free", "pid"),
}

_SUMMARY = "Tasks seem to run before another CPU wakes or creates them, or after it frees them"
_REMEDY = "Record with a clock that all CPUs share: trace-cmd record -C global, or -C mono."
_FIX = "`unwarp fix` shifts the CPUs, if it finds constants that mend every case."
_SKEW = Diagnosis(
    "causality/skew",
    Verdict.FAULT,
    _SUMMARY,
    "The clocks of the CPUs are skewed. Each woken task had gone to sleep, had no earlier wake-up, "
    "and has no later run that this wake-up could have caused. No pid was given to another task.",
    f"Order and durations across these CPUs are off by at least the largest gap. {_FIX} {_REMEDY}",
    (Remedy.FIX,),
)
_PERHAPS_SKEW = Diagnosis(
    "causality/perhaps-skew",
    Verdict.UNEXPLAINED,
    _SUMMARY,
    "One CPU's clock may be ahead, but so few cases could also be missing events.",
    f"A longer trace with sched_waking and sched_switch would decide. {_REMEDY}",
)
_IMPOSSIBLE = Diagnosis(
    "causality/impossible",
    Verdict.FAULT,
    "Tasks seem to run on two CPUs at once, or to be woken twice in one sleep",
    "The clocks of the CPUs are skewed, since no context switch is missing from the trace.",
    "Order and durations across these CPUs are wrong. The cases do not say which clock is "
    f"ahead, or by how much. {_FIX} {_REMEDY}",
    (Remedy.FIX,),
)
_NO_SKEW_SEEN = Diagnosis(
    "per-cpu-clock/no-skew-seen",
    Verdict.BENIGN,
    "The kernel does not promise that this trace clock agrees across CPUs",
    "Each CPU reads its own counter. Nothing in the trace shows that they disagree.",
    f"Times on one CPU compare; close times on different CPUs may be out of order. {_REMEDY}",
)


def _is_usable(event_class: EventClass) -> bool:
    if event_class.name not in _EVENTS:
        return False
    members = dict(event_class.payload.members)
    has_state = event_class.name != "sched_switch" or "prev_state" in members
    return has_state and all(
        isinstance(members.get(n), Integer) for n in _EVENTS[event_class.name][1:]
    )


def _sleeps(state: Column) -> Mask:
    """Whether each state is S, D or I. The bits for a preempted task vary between kernels."""
    if isinstance(state, Numbers):
        value = state.values.astype(np.int64)
        return np.isin(value, (1, 2, 0x80, 0x82, 0x402))
    if isinstance(state, Texts) and len(state.data):
        first, last = (
            state.data.take(at, mode="clip") for at in (state.offsets[:-1], state.offsets[1:] - 1)
        )
        return np.isin(first, list(b"SDI")) & ~np.isin(last, list(b"+"))
    return np.zeros(1, bool)


def _steps(batch: Batch, positions: dict[int, int]) -> Records:
    steps, events = np.zeros(len(batch), _STEP), batch.events
    steps["time_ns"], steps["offset"] = events["time_ns"], events["offset"]
    steps["cpu"], steps["other"] = batch.packets["stream"][events["packet"]], -1
    for class_id, rows in by_class(batch):
        kind, *numbers = _EVENTS[batch.catalog[class_id].name]
        wanted = numbers + ["prev_state"] * (kind == "switch")
        found = columns(batch, class_id, rows, {n: Location(Scope.PAYLOAD, (n,)) for n in wanted})
        pid, *other = (c.values for n in numbers if isinstance(c := found[n], Numbers))
        steps["pid"][rows], steps["kind"][rows] = pid, _KINDS.index(kind)
        if kind == "switch":
            steps["kind"][rows] -= _sleeps(found["prev_state"])
            steps["other"][rows] = other[0]
        elif other:
            cpus, where = np.unique(other[0], return_inverse=True)
            targets = [positions.get(cpu, -1) for cpu in cpus.tolist()]
            steps["other"][rows] = np.array(targets)[where]
    steps["kind"][(events["flags"] & EXCUSED != 0) & (steps["kind"] > _FORGET)] = _FORGET
    return steps


def _chosen(classes: Mask, stream: Stream, request: Request) -> Iterator[Batch]:
    """Time that goes back on one CPU is the order check's business, and no evidence here."""
    assert isinstance(stream, CpuStream)
    latest_ns = OPEN_EARLY
    for batch in stream.batches(request) if stream.retimings else stream.select(request, classes):
        batch = batch.take(classes[batch.events["class_id"]]) if stream.retimings else batch
        times = np.maximum(np.maximum.accumulate(batch.events["time_ns"]), latest_ns)
        batch.events["flags"][times != batch.events["time_ns"]] = EXCUSED
        batch.events["time_ns"], latest_ns = times, int(times.max(initial=latest_ns))
        yield batch


@dataclass
class _Pair:
    """The cases of one sign between two CPUs. The first has their causes."""

    sign: int
    first: CpuStream
    second: CpuStream
    count: int = 0
    worst_ns: int = OPEN_EARLY  # the most by which a cause is later than its effect
    places: list[Place] = field(default_factory=list)

    def add(self, cases: Records) -> None:
        gaps = cases["cause"]["time_ns"] - cases["run"]["time_ns"]
        self.count += len(cases)
        self.worst_ns = max(self.worst_ns, int(gaps.max()))
        self.places += map(self._place, cases[: MAX_PLACES - len(self.places)], gaps.tolist())

    def _place(self, case: np.void, gap_ns: int) -> Place:
        time_ns, offset, kind, *_ = case["cause"].tolist()
        file, task, first = str(self.first.files[0]), case["run"]["pid"], self.first.name
        runs = f"Task {task} runs on {self.second.name}"
        if self.sign == _TWO_WAKEUPS:
            detail = f"{runs}, but not between two wake-ups, one of them by {first}."
            return Place(file, offset, None, time_ns, detail)
        runs += f" {format_duration(gap_ns)} before"
        if self.sign == _TWO_CPUS:
            return Place(file, offset, None, time_ns, f"{runs} it leaves {first}.")
        values = {"cpu_ahead": self.first.cpu, "cpu_behind": self.second.cpu}
        detail = f"{runs} {first} {'creates' if _KINDS[kind] == 'create' else 'wakes'} it."
        if kind < _FORGET:
            late = format_duration(gap_ns)
            detail = f"Task {task} still runs on {first} {late} after {self.second.name} frees it."
        return Place(file, offset, gap_ns, time_ns, detail, values)

    def diagnose(self, second: np.void, is_whole: bool, sees_lives: bool) -> Diagnosis | None:
        is_enough = self.count >= guess.SKEW_CASES
        if self.sign in (_NOT_ALIVE, _LONG_NOT_ALIVE):
            is_one_task = self.sign == _NOT_ALIVE or (is_whole and sees_lives)
            return (_SKEW if is_enough else _PERHAPS_SKEW) if is_one_task else None
        if self.sign != _LATE_WAKEUP:
            is_common = guess.WAKEUPS_PER_DOUBLE * self.count >= second["woken"]
            is_common |= self.sign == _TWO_CPUS
            return _IMPOSSIBLE if is_enough and is_common and is_whole else None
        if is_enough and guess.UNEXPLAINED_PER_CASE * self.count >= second["unexplained"]:
            return _SKEW
        is_rare = second["unexplained"] or guess.WAKEUPS_PER_DOUBT * self.count < second["woken"]
        return None if is_rare else _PERHAPS_SKEW


@dataclass
class _Outcome:
    diagnosis: Diagnosis | None = None  # the one that says most
    pairs: list[_Pair] = field(default_factory=list)  # its cases
    wakeups: int = 0
    every: Iterable[_Pair] = ()


def _follow(
    streams: Sequence[CpuStream], classes: Mask, known: Sequence[Finding], tells_order: bool
) -> _Outcome:
    from unwarp.timeline.merge import merged

    tasks, cpus = np.zeros(_TASK_BYTES * _TASK_COUNT, np.uint8), np.zeros(len(streams), _CPU)
    rules = np.array([guess.IDLE_EXIT_NS, guess.LINKS_TO_TRUST, guess.RUNS_TO_EXPIRE, tells_order])
    positions = {stream.cpu: position for position, stream in enumerate(streams)}
    pairs: dict[tuple[int, int, int], _Pair] = {}
    counts, gaps = np.zeros(len(_KINDS), np.int64), Findings(known)
    for batch in merged(streams, source=partial(_chosen, classes)):
        gaps.extend(batch.findings)
        steps, found = _steps(batch, positions), np.empty(6 * len(batch), _REVERSAL)
        counts += np.bincount(steps["kind"], minlength=len(_KINDS))
        state = (tasks, _TASK_COUNT, cpus)
        found = found[: call("unwarp_ftrace_follow", rules, steps, len(steps), *state, found)]
        is_long = found["cause"]["time_ns"] - found["run"]["time_ns"] > guess.PID_REUSE_NS
        found["sign"][is_long & (found["sign"] == _NOT_ALIVE)] = _LONG_NOT_ALIVE
        keys = np.stack([found["sign"], found["cause"]["cpu"], found["run"]["cpu"]], axis=1)
        for sign, first, second in np.unique(keys, axis=0).tolist() if len(found) else ():
            key = (sign, first, second)
            pair = pairs.setdefault(key, _Pair(sign, streams[first], streams[second]))
            pair.add(found[(keys == key).all(axis=1)])
    codes = {finding.code for finding in gaps.worst_first() if finding.verdict != Verdict.BENIGN}
    is_whole = not (codes & {"lost-events", "corrupt", "truncated"} or cpus["breaks"].any())
    created, freed, *woken = counts[_FORGET + 1 :].tolist()
    diagnosed = [
        (pair.diagnose(cpus[key[2]], is_whole, bool(created and freed)), pair)
        for key, pair in sorted(pairs.items())
        if pair.sign != _IN_ORDER
    ]
    for diagnosis in (_SKEW, _IMPOSSIBLE, _PERHAPS_SKEW):
        if chosen := [pair for found_kind, pair in diagnosed if found_kind is diagnosis]:
            return _Outcome(diagnosis, chosen, sum(woken), pairs.values())
    return _Outcome(None, [], sum(woken), pairs.values())


def _examine(streams: Sequence[CpuStream], known: Sequence[Finding], tells_order: bool) -> _Outcome:
    names = np.array([c.name if _is_usable(c) else "" for c in streams[0].catalog], str)
    outcome = _Outcome()
    # sched_waking is always stamped by the waker; sched_wakeup only when it is not delegated.
    for wake in [name for name in ("sched_waking", "sched_wakeup") if name in names] or ["none"]:
        if not outcome.wakeups and "sched_switch" in names:
            others = [name for name, (kind, *_) in _EVENTS.items() if not kind.startswith("wak")]
            outcome = _follow(streams, np.isin(names, (wake, *others)), known, tells_order)
    return outcome


def _are_comparable(streams: Sequence[CpuStream]) -> bool:
    return len(streams) > 1 and all(stream.cpu != UNKNOWN_CPU for stream in streams)


def check_skew(streams: Sequence[CpuStream], clock: str, known: Sequence[Finding]) -> list[Finding]:
    """Check the CPUs of one instance. `clock` may be empty; `known` may tell of lost events."""
    if not _are_comparable(streams):
        return []
    found = _examine(streams, known, False)
    if found.diagnosis:
        at_many, is_sized = found.diagnosis.at_many, found.diagnosis is not _IMPOSSIBLE
        return [at_many(p.places, p.count, p.worst_ns if is_sized else None) for p in found.pairs]
    if clock not in PER_CPU:
        return []
    checked = f"{found.wakeups:,} wake-ups show no skew"
    detail = f'The trace clock is "{clock}"; '
    detail += f"{checked if found.wakeups else 'it has no wake-ups to check'}."
    return [_NO_SKEW_SEEN.at(Place(str(streams[0].files[0]), detail=detail))]


def latencies(streams: Sequence[CpuStream], known: Sequence[Finding]) -> list[Latency]:
    """Return what `Trace.latencies` does, for the CPUs of one instance."""
    found = _examine(streams, known, True) if _are_comparable(streams) else _Outcome()
    late = [p for p in found.every if p.sign in (_LATE_WAKEUP, _NOT_ALIVE, _LONG_NOT_ALIVE)]
    pairs = late if late and found.diagnosis else [p for p in found.every if p.sign == _IN_ORDER]
    return [(pair.first, pair.second, -pair.worst_ns) for pair in pairs]
