"""Look for CPUs whose clocks disagree, through wake-ups that follow their own effect.

If CPU A's clock is ahead of CPU B's, a task that A wakes seems to run on B first. `wakeups.c`
finds such pairs. A missing wake-up can imitate one, so they count only where they are not
rare beside the runs whose wake-up never turns up.

Skew smaller than the scheduler's latency, a few microseconds, cannot be seen this way, and
neither can skew between CPUs that never wake each other's tasks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from unwarp.decode.columns import Column, Numbers, Texts, by_class, columns
from unwarp.finding import MAX_PLACES, Diagnosis, Finding, Place, Verdict
from unwarp.model import Batch, Records, Request
from unwarp.native import call
from unwarp.readers.ftrace.clocks import PER_CPU
from unwarp.readers.ftrace.cpus import UNKNOWN_CPU, CpuStream
from unwarp.schema import EventClass, Integer, Location, Scope
from unwarp.time import OPEN_EARLY, format_duration

# These mirror wakeups.c.
_SWITCH_TO_SLEEP, _SWITCH, _WAKE, _WAKE_NEW = range(4)
_STEP = np.dtype(
    [("time_ns", "i8"), ("offset", "i8")] + [(n, "i4") for n in ("kind", "cpu", "pid", "other")]
)
_REVERSAL = np.dtype([("wake", _STEP), ("run", _STEP)])
_CPU = np.dtype([(name, "i8") for name in ("woken", "unexplained", "last_switch_ns")])
_TASK_BYTES, _TASK_COUNT = 96, 1 << 16

_NUMBERS = {
    "sched_switch": ("next_pid", "prev_pid"),
    "sched_waking": ("pid",),  # its target is only where the task last ran
    "sched_wakeup": ("pid", "target_cpu"),
    "sched_wakeup_new": ("pid",),
}
_MEMORY_BYTES = 8 << 20  # for the windows of all CPUs
_ENOUGH = 3  # reversals between two CPUs for a fault

_SUMMARY = "Tasks seem to run before another CPU wakes them."
_EFFECT = "Order and durations across these CPUs are off by at least the largest gap shown."
_REMEDY = "Record with a clock that all CPUs share: trace-cmd record -C global, or -C mono."
_SKEW = Diagnosis(
    "causality",
    Verdict.FAULT,
    _SUMMARY,
    "The clocks of the CPUs are skewed: the waking CPU's is ahead. Each task had gone to sleep, "
    "had no earlier wake-up, and has no later run that this wake-up could have caused.",
    f"{_EFFECT} {_REMEDY}",
)
_PERHAPS_SKEW = Diagnosis(
    "causality",
    Verdict.UNEXPLAINED,
    _SUMMARY,
    "The waking CPU's clock may be ahead, but so few cases could also be missing wake-up events.",
    f"A longer trace with sched_waking and sched_switch would decide. {_REMEDY}",
)
_NO_SKEW_SEEN = Diagnosis(
    "per-cpu-clock",
    Verdict.BENIGN,
    "The kernel does not promise that this trace clock agrees across CPUs.",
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
            steps["kind"][rows] = _WAKE_NEW if name == "sched_wakeup_new" else _WAKE
        if name == "sched_wakeup":
            cpus, where = np.unique(other[0], return_inverse=True)
            targets = [positions.get(cpu, len(positions)) for cpu in cpus.tolist()]
            steps["other"][rows] = np.array(targets)[where]
    return steps


def _stream_steps(
    streams: Sequence[CpuStream], position: int, classes: NDArray[np.bool_]
) -> Iterator[Records]:
    positions = {stream.cpu: position for position, stream in enumerate(streams)}
    request = Request(window_bytes=min(max(_MEMORY_BYTES // len(streams), 1 << 16), 1 << 20))
    latest_ns = OPEN_EARLY
    for batch in streams[position].select(request, classes):
        if len(batch):
            steps = _steps(batch, position, positions)
            # Time that goes back on one CPU is the order check's business, and no evidence here.
            times = np.maximum(np.maximum.accumulate(steps["time_ns"]), latest_ns)
            latest_ns, is_late = int(times[-1]), times != steps["time_ns"]
            steps["time_ns"] = times
            steps["kind"][is_late & (steps["kind"] == _WAKE)] = _WAKE_NEW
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
    """The reversals between one waking and one running CPU."""

    count: int = 0
    worst_ns: int = 0
    places: list[Place] = field(default_factory=list)

    def add(self, reversals: Records, waker: CpuStream, runner: CpuStream) -> None:
        gaps = reversals["wake"]["time_ns"].view("u8") - reversals["run"]["time_ns"].view("u8")
        self.count, self.worst_ns = self.count + len(gaps), max(self.worst_ns, int(gaps.max()))
        first = reversals["wake"][: MAX_PLACES - len(self.places)]
        for (time_ns, offset, _, _, pid, _), gap in zip(
            first.tolist(), gaps.tolist(), strict=False
        ):
            detail = (
                f"Task {pid} runs on {runner.name} {format_duration(gap)} before {waker.name} "
                "wakes it."
            )
            values = {"waking_cpu": waker.cpu, "running_cpu": runner.cpu}
            self.places.append(Place(str(waker.files[0]), offset, gap, time_ns, detail, values))


def _follow(streams: Sequence[CpuStream], classes: NDArray[np.bool_]) -> tuple[list[Finding], int]:
    """Return the findings, and how many wake-ups there were."""
    tasks, cpus = np.zeros(_TASK_BYTES * _TASK_COUNT, np.uint8), np.zeros(len(streams), _CPU)
    pairs: dict[tuple[int, int], _Pair] = {}
    wakeups = 0
    for steps in _in_time_order([_stream_steps(streams, i, classes) for i in range(len(streams))]):
        wakeups += int(np.count_nonzero(steps["kind"] == _WAKE))
        found = np.empty(len(steps), _REVERSAL)
        count = call("unwarp_ftrace_follow", steps, len(steps), tasks, _TASK_COUNT, cpus, found)
        found = found[:count]
        keys = found["wake"]["cpu"] * len(streams) + found["run"]["cpu"]
        for key in set(keys.tolist()):
            waker, runner = divmod(key, len(streams))
            pair = pairs.setdefault((waker, runner), _Pair())
            pair.add(found[keys == key], streams[waker], streams[runner])
    findings = []
    for (_, runner), pair in sorted(pairs.items()):
        woken, unexplained, _ = cpus[runner].tolist()
        if pair.count >= _ENOUGH and 4 * pair.count >= unexplained:
            findings.append(_SKEW.at_many(pair.places, pair.count, pair.worst_ns))
        elif not unexplained and 10 * pair.count >= woken:
            findings.append(_PERHAPS_SKEW.at_many(pair.places, pair.count, pair.worst_ns))
    return findings, wakeups


def check_skew(streams: Sequence[CpuStream], clock: str) -> list[Finding]:
    """Check the CPUs of one instance, whose clock has the given name, if it is known."""
    if len(streams) < 2 or any(stream.cpu == UNKNOWN_CPU for stream in streams):
        return []
    names = np.array([c.name if _is_usable(c) else "" for c in streams[0].catalog], str)
    findings: list[Finding] = []
    wakeups = 0
    # sched_waking is always stamped by the waker; sched_wakeup only when it is not delegated.
    for wake in ("sched_waking", "sched_wakeup"):
        if not wakeups and wake in names and "sched_switch" in names:
            classes = np.isin(names, (wake, "sched_switch", "sched_wakeup_new"))
            findings, wakeups = _follow(streams, classes)
    if findings or clock not in PER_CPU:
        return findings
    checked = f"{wakeups:,} wake-ups show no skew" if wakeups else "it has no wake-ups to check"
    detail = f'The trace clock is "{clock}"; {checked}.'
    return [_NO_SKEW_SEEN.at(Place(str(streams[0].files[0]), detail=detail))]
