"""Look for CPUs whose clocks disagree, through wake-ups that follow their own effect.

If CPU A's clock is ahead of CPU B's, a task that A wakes seems to run on B first. `wakeups.c`
finds such pairs. A missing wake-up can imitate one, so they count only where they are not
rare beside the runs whose wake-up never turns up. Skew longer than a task's cycle blurs which run
belongs to which wake-up, but leaves other impossible orders; they count only in a whole trace.

Skew smaller than the scheduler's latency, a few microseconds, cannot be seen this way, and
neither can skew between CPUs that never wake each other's tasks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from unwarp.decode.columns import Column, Numbers, Texts, by_class, columns
from unwarp.finding import MAX_PLACES, Diagnosis, Finding, Findings, Place, Verdict
from unwarp.formats.ftrace.clocks import PER_CPU
from unwarp.formats.ftrace.cpus import UNKNOWN_CPU, CpuStream
from unwarp.model import Batch, Records, Request
from unwarp.native import call
from unwarp.schema import EventClass, Integer, Location, Scope
from unwarp.time import OPEN_EARLY, format_duration

# These mirror wakeups.c.
_SWITCH_TO_SLEEP, _SWITCH, _WAKE_NEW, _WAKING, _WAKEUP = range(5)
_LATE_WAKEUP, _TWO_CPUS, _TWO_WAKEUPS = range(3)
_STEP = np.dtype(
    [("time_ns", "i8"), ("offset", "i8")] + [(n, "i4") for n in ("kind", "cpu", "pid", "other")]
)
_REVERSAL = np.dtype([("sign", "i8"), ("cause", _STEP), ("run", _STEP)])
_CPU = np.dtype([("woken", "i8"), ("unexplained", "i8"), ("breaks", "i8"), ("private", "i8", 17)])
_TASK_BYTES, _TASK_COUNT = 128, 1 << 16

_NUMBERS = {
    "sched_switch": ("next_pid", "prev_pid"),
    "sched_waking": ("pid", "target_cpu"),
    "sched_wakeup": ("pid", "target_cpu"),
    "sched_wakeup_new": ("pid",),
}
_WAKE_KINDS = {"sched_wakeup_new": _WAKE_NEW, "sched_waking": _WAKING, "sched_wakeup": _WAKEUP}
_MEMORY_BYTES = 8 << 20  # for the windows of all CPUs
_ENOUGH = 3  # reversals between two CPUs for a fault

_SUMMARY = "Tasks seem to run before another CPU wakes them"
_REMEDY = "Record with a clock that all CPUs share: trace-cmd record -C global, or -C mono."
_SKEW = Diagnosis(
    "causality/skew",
    Verdict.FAULT,
    _SUMMARY,
    "The clocks of the CPUs are skewed: the waking CPU's is ahead. Each task had gone to sleep, "
    "had no earlier wake-up, and has no later run that this wake-up could have caused.",
    f"Order and durations across these CPUs are off by at least the largest gap. {_REMEDY}",
)
_PERHAPS_SKEW = Diagnosis(
    "causality/perhaps-skew",
    Verdict.UNEXPLAINED,
    _SUMMARY,
    "The waking CPU's clock may be ahead, but so few cases could also be missing wake-up events.",
    f"A longer trace with sched_waking and sched_switch would decide. {_REMEDY}",
)
_IMPOSSIBLE = Diagnosis(
    "causality/impossible",
    Verdict.FAULT,
    "Tasks seem to run on two CPUs at once, or to be woken twice in one sleep",
    "The clocks of the CPUs are skewed, since no context switch is missing from the trace.",
    f"Order and durations across these CPUs are wrong. The cases do not say which clock is "
    f"ahead, or by how much. {_REMEDY}",
)
_NO_SKEW_SEEN = Diagnosis(
    "per-cpu-clock/no-skew-seen",
    Verdict.BENIGN,
    "The kernel does not promise that this trace clock agrees across CPUs",
    "Each CPU reads its own counter. Nothing in the trace shows that they disagree.",
    f"Times on one CPU compare; close times on different CPUs may be out of order. {_REMEDY}",
)


def _is_usable(event_class: EventClass) -> bool:
    if event_class.name not in _NUMBERS:
        return False
    members = dict(event_class.payload.members)
    has_state = event_class.name != "sched_switch" or "prev_state" in members
    return has_state and all(
        isinstance(members.get(n), Integer) for n in _NUMBERS[event_class.name]
    )


def _sleeps(state: Column) -> NDArray[np.bool_]:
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


def _steps(batch: Batch, position: int, positions: dict[int, int]) -> Records:
    steps = np.zeros(len(batch), _STEP)
    steps["time_ns"], steps["offset"] = batch.events["time_ns"], batch.events["offset"]
    steps["cpu"], steps["other"] = position, -1
    for class_id, rows in by_class(batch):
        name = batch.catalog[class_id].name
        wanted = _NUMBERS[name] + ("prev_state",) * (name == "sched_switch")
        found = columns(batch, class_id, rows, {n: Location(Scope.PAYLOAD, (n,)) for n in wanted})
        pid, *other = (c.values for n in _NUMBERS[name] if isinstance(c := found[n], Numbers))
        steps["pid"][rows] = pid
        if name == "sched_switch":
            steps["kind"][rows] = np.where(_sleeps(found["prev_state"]), _SWITCH_TO_SLEEP, _SWITCH)
            steps["other"][rows] = other[0]
        else:
            steps["kind"][rows] = _WAKE_KINDS[name]
        if name in ("sched_waking", "sched_wakeup"):
            cpus, where = np.unique(other[0], return_inverse=True)
            targets = [positions.get(cpu, -1) for cpu in cpus.tolist()]
            steps["other"][rows] = np.array(targets)[where]
    return steps


def _stream_steps(
    streams: Sequence[CpuStream], position: int, classes: NDArray[np.bool_], gaps: Findings
) -> Iterator[Records]:
    positions = {stream.cpu: position for position, stream in enumerate(streams)}
    request = Request(window_bytes=min(max(_MEMORY_BYTES // len(streams), 1 << 16), 1 << 20))
    latest_ns = OPEN_EARLY
    for batch in streams[position].select(request, classes):
        gaps.extend(batch.findings)
        if len(batch):
            steps = _steps(batch, position, positions)
            # Time that goes back on one CPU is the order check's business, and no evidence here.
            times = np.maximum(np.maximum.accumulate(steps["time_ns"]), latest_ns)
            latest_ns, is_late = int(times[-1]), times != steps["time_ns"]
            steps["time_ns"] = times
            steps["kind"][is_late & (steps["kind"] >= _WAKING)] = _WAKE_NEW
            yield steps


def _in_time_order(sources: list[Iterator[Records]]) -> Iterator[Records]:
    """Merge sorted tables: release what is no later than the earliest table's end."""
    held = {source: np.empty(0, _STEP) for source in sources}
    while True:
        for source in [source for source, steps in held.items() if not len(steps)]:
            held[source] = next(source, held[source])
            if not len(held[source]):
                del held[source]
        if not held:
            return
        horizon_ns = min(steps["time_ns"][-1] for steps in held.values())
        parts = []
        for source, steps in held.items():
            count = np.searchsorted(steps["time_ns"], horizon_ns, "right")
            parts.append(steps[:count].view(f"V{_STEP.itemsize}"))  # copied far faster as bytes
            held[source] = steps[count:]
        ready = np.concatenate(parts).view(_STEP)
        yield ready.take(np.argsort(ready["time_ns"], kind="stable"))


@dataclass
class _Pair:
    """The cases of one sign between two CPUs. In a late wake-up, the first is ahead."""

    sign: int
    first: CpuStream
    second: CpuStream
    count: int = 0
    worst_ns: int | None = None
    places: list[Place] = field(default_factory=list)

    def add(self, cases: Records) -> None:
        gaps = cases["cause"]["time_ns"].view("u8") - cases["run"]["time_ns"].view("u8")
        self.count += len(cases)
        if self.sign == _LATE_WAKEUP:
            self.worst_ns = max(self.worst_ns or 0, int(gaps.max()))
        self.places += map(self._place, cases[: MAX_PLACES - len(self.places)], gaps.tolist())

    def _place(self, case: np.void, gap_ns: int) -> Place:
        time_ns, offset, *_ = case["cause"].tolist()
        file, task, first = str(self.first.files[0]), case["run"]["pid"], self.first.name
        runs = f"Task {task} runs on {self.second.name}"
        if self.sign == _TWO_WAKEUPS:
            detail = f"{runs}, but not between two wake-ups, one of them by {first}."
            return Place(file, offset, None, time_ns, detail)
        runs += f" {format_duration(gap_ns)} before"
        if self.sign == _TWO_CPUS:
            return Place(file, offset, None, time_ns, f"{runs} it leaves {first}.")
        values = {"cpu_ahead": self.first.cpu, "cpu_behind": self.second.cpu}
        return Place(file, offset, gap_ns, time_ns, f"{runs} {first} wakes it.", values)

    def diagnose(self, second: np.void, is_whole: bool) -> Diagnosis | None:
        if self.sign != _LATE_WAKEUP:
            is_common = self.sign == _TWO_CPUS or 100 * self.count >= second["woken"]
            return _IMPOSSIBLE if self.count >= _ENOUGH and is_common and is_whole else None
        if self.count >= _ENOUGH and 4 * self.count >= second["unexplained"]:
            return _SKEW
        is_rare = second["unexplained"] or 10 * self.count < second["woken"]
        return None if is_rare else _PERHAPS_SKEW


def _follow(
    streams: Sequence[CpuStream], classes: NDArray[np.bool_], known: Sequence[Finding]
) -> tuple[list[Finding], int]:
    """Return the findings, and how many wake-ups there were."""
    tasks, cpus = np.zeros(_TASK_BYTES * _TASK_COUNT, np.uint8), np.zeros(len(streams), _CPU)
    pairs: dict[tuple[int, int, int], _Pair] = {}
    wakeups, gaps = 0, Findings(known)
    sources = [_stream_steps(streams, position, classes, gaps) for position in range(len(streams))]
    for steps in _in_time_order(sources):
        wakeups += int(np.count_nonzero(steps["kind"] >= _WAKING))
        found = np.empty(3 * len(steps), _REVERSAL)
        count = call("unwarp_ftrace_follow", steps, len(steps), tasks, _TASK_COUNT, cpus, found)
        found = found[:count]
        keys = np.stack([found["sign"], found["cause"]["cpu"], found["run"]["cpu"]], axis=1)
        for sign, first, second in np.unique(keys, axis=0).tolist() if count else ():
            key = (sign, first, second)
            pair = pairs.setdefault(key, _Pair(sign, streams[first], streams[second]))
            pair.add(found[(keys == key).all(axis=1)])
    codes = {finding.code for finding in gaps.worst_first() if finding.verdict != Verdict.BENIGN}
    is_whole = not (codes & {"lost-events", "corrupt", "truncated"} or cpus["breaks"].any())
    diagnosed = [
        (pair.diagnose(cpus[key[2]], is_whole), pair) for key, pair in sorted(pairs.items())
    ]
    for diagnosis in (_SKEW, _IMPOSSIBLE, _PERHAPS_SKEW):  # the one that says most
        if chosen := [pair for found_kind, pair in diagnosed if found_kind is diagnosis]:
            return [diagnosis.at_many(p.places, p.count, p.worst_ns) for p in chosen], wakeups
    return [], wakeups


def check_skew(streams: Sequence[CpuStream], clock: str, known: Sequence[Finding]) -> list[Finding]:
    """Check the CPUs of one instance. `clock` may be empty; `known` may tell of lost events."""
    if len(streams) < 2 or any(stream.cpu == UNKNOWN_CPU for stream in streams):
        return []
    names = np.array([c.name if _is_usable(c) else "" for c in streams[0].catalog], str)
    findings: list[Finding] = []
    wakeups = 0
    # sched_waking is always stamped by the waker; sched_wakeup only when it is not delegated.
    for wake in [name for name in ("sched_waking", "sched_wakeup") if name in names] or ["none"]:
        if not wakeups and "sched_switch" in names:
            classes = np.isin(names, (wake, "sched_switch", "sched_wakeup_new"))
            findings, wakeups = _follow(streams, classes, known)
    if findings or clock not in PER_CPU:
        return findings
    checked = f"{wakeups:,} wake-ups show no skew" if wakeups else "it has no wake-ups to check"
    detail = f'The trace clock is "{clock}"; {checked}.'
    return [_NO_SKEW_SEEN.at(Place(str(streams[0].files[0]), detail=detail))]
