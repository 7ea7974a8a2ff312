"""What a PyTorch profile knows about the order of its events and those of other ranks.

A collective is told from the others by its group and `Seq`. Without that it is told by its
position in a `ProfilerStep`, and the key then holds the names and sizes of all its kind in that
step, so that ranks pair only where they did the same.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unwarp.formats.chrome.records import Records
from unwarp.model import Ints, Mask
from unwarp.rules.ties import Tie

_KEYS = (("number",), ("signature",))
_WORDS = ("the start of a collective", "its end on another rank")
COLLECTIVE = Tie(_WORDS, _KEYS, "collective", is_collective=True)
#: The same, with those that only the user can vouch for.
ASSUMED = Tie(_WORDS, _KEYS, "assumed-collective", is_collective=True)
TOGETHER = Tie(
    ("the end of a collective", _WORDS[1]),
    _KEYS,
    "collective-ends",
    is_certain=False,
    is_collective=True,
)
LAUNCH = Tie(("a launch", "its work on the GPU"), (("correlation",), ("file",)), "launch")

GPU_WORK = ("kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset")
_CALLS = ("cuda_runtime", "cuda_driver", "xpu_runtime", "Runtime")
_OPERATION = re.compile(r"(allreduce|allgather|reducescatter|barrier)|broadcast|reduce")
#: Where the root stands among the "Concrete Inputs" of a call.
_ROOTS = {"broadcast": ("c10d::broadcast_", 2), "reduce": ("c10d::reduce_", 3)}
_ARGUMENTS = ("Collective name", "Process Group Name", "Process Group Ranks", "Seq")
_SIZES = ("In msg nelems", "Out msg nelems", "dtype", "Input Dims")

_NO_RULE = "SendRecv kernels and all-to-all, which are no evidence"
_NO_ROOT = "broadcasts or reductions whose root is not recorded (it is with record_shapes=True)"
_NO_GROUP = (
    "collectives that name no process group, in a job that may have several. If all ranks take "
    f"part in each, give --match {ASSUMED}"
)
_NO_STEP = (
    "collectives with no Seq, and in no ProfilerStep. If every rank recorded the same ones, give "
    f"--match {ASSUMED}"
)


class End(NamedTuple):
    tie: Tie
    side: int
    record: int
    is_end: bool  # of that record's slice
    key: tuple[int, int]


class _Call(NamedTuple):
    record: int
    begin_ns: int
    end_ns: int
    what: tuple[object, ...]


class _Series(NamedTuple):
    """Collectives that follow one rule, and that every member counts alike."""

    group: tuple[object, ...]
    rooted: str  # "broadcast" or "reduce"; empty if all wait for all
    root: int | None
    step: str | None
    seq: int | None


def digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=6).digest())


def launches(records: Records) -> Ints:
    """Return, for each record of work on a GPU, the record of its launch. -1 if there is none."""
    has_number = records.is_timed & (records.correlation > 0)
    calls = np.flatnonzero(has_number & records.cat.among(*_CALLS))
    calls = calls[np.lexsort((records.ts_ns[calls], records.correlation[calls]))]
    work, found = (
        np.flatnonzero(has_number & records.cat.among(*GPU_WORK)),
        -np.ones_like(records.start),
    )
    if len(calls):
        near = calls.take(
            records.correlation[calls].searchsorted(records.correlation[work]), mode="clip"
        )
        found[work] = np.where(records.correlation[near] == records.correlation[work], near, -1)
    return found


def _latest(records: Records, chosen: Mask, times_ns: Ints) -> Ints:
    """Return the last of some slices that begins by each time, or -1."""
    rows = np.flatnonzero(chosen & records.is_timed & (records.dur_ns >= 0))
    rows = rows[records.ts_ns[rows].argsort(kind="stable")]
    return np.append(-1, rows)[records.ts_ns[rows].searchsorted(times_ns, "right")]


def _numbers(text: str | None) -> list[int]:
    return [int(each) for each in re.findall(r"\b\d{1,18}\b", text or "", re.ASCII)]


class Collectives:
    """Those of one rank. `passed` counts what is no evidence, by the reason."""

    def __init__(self, records: Records, launch_of: Ints) -> None:
        self._records, self.passed = records, Counter[str]()
        self.rank = next(iter(_numbers(" ".join(records.header["rank"]))), None)
        self._series = defaultdict[_Series, list[_Call]](list)
        self._own_ranks: dict[tuple[object, ...], int | None] = {}
        is_kernel = records.name.starting("nccl", "rccl") & records.cat.among("kernel", "Kernel")
        is_slice = records.is_timed & (records.dur_ns >= 0)
        rows = np.flatnonzero(is_slice & (is_kernel | records.name.starting("gloo:")))
        world, sizes = records.header["world_size"], set(records.header["pg_size"])
        # Before PyTorch listed its groups, each had a stream of its own.
        has_one_stream = is_kernel[rows].all() and len(set(records.tid.codes[rows])) == 1
        self._has_one_group = sizes == set(world) if sizes else has_one_stream

        # A kernel may run long after the step that launched it.
        is_launched = launch_of[rows] >= 0
        asked_ns = records.ts_ns[np.where(is_launched, launch_of[rows], rows)]
        is_step = records.name.starting("ProfilerStep#") & ~records.cat.starting("gpu_")
        steps = _latest(records, is_step, asked_ns)
        is_inside = (steps >= 0) & (asked_ns <= records.ts_ns[steps] + records.dur_ns[steps])
        is_inside &= is_launched | ~is_kernel[rows] | (not is_launched.any())
        members = list(records.members(rows, *(f"args.{key}" for key in _ARGUMENTS + _SIZES)))
        names = [own[0] or records.name.at(row) for row, own in zip(rows, members, strict=True)]
        found = [_OPERATION.search(name.lower().replace("_", "")) for name in names]
        roots = self._roots(np.array([each[0] if each else "" for each in found], str), asked_ns)
        for at, (row, operation) in enumerate(zip(rows.tolist(), found, strict=True)):
            _, name, ranks, seq, *size = members[at]
            group, rooted = (
                (*world, name, ranks),
                "" if not operation or operation[1] else operation[0],
            )
            own = self._own_ranks[group] = self._own_rank(ranks)
            if not operation or size[-1] == "[[0]]":  # gloo waits for nobody with nothing to send
                self.passed[_NO_RULE] += 1
            elif rooted and (at not in roots or own is None):
                self.passed[_NO_ROOT] += 1
            else:
                number = next(iter(_numbers(seq)), None) if name else None
                step = records.name.at(steps[at]) if is_inside[at] and number is None else None
                begin_ns, what = int(records.ts_ns[row]), (operation[0], *size)
                call = _Call(row, begin_ns, begin_ns + int(records.dur_ns[row]), what)
                self._series[_Series(group, rooted, roots.get(at), step, number)].append(call)
        self._has_steps = bool(is_step.any())

    def _own_rank(self, ranks: str | None) -> int | None:
        """Return its rank within a group. A long list of members is cut short with dots."""
        members = _numbers((ranks or "").partition("...")[0])
        if ranks is None or members == list(range(len(members))):
            return self.rank
        return members.index(self.rank) if self.rank in members else None

    def _roots(self, operations: np.ndarray, asked_ns: Ints) -> dict[int, int]:
        """Return the root of each collective that alone follows the call which names one."""
        records, roots = self._records, {}
        for operation, (name, position) in _ROOTS.items():
            own = np.flatnonzero(operations == operation)
            calls = _latest(records, records.name.among(name), asked_ns[own])
            uses = Counter(calls.tolist())
            is_sure = np.array([call >= 0 and uses[call] == 1 for call in calls.tolist()], bool)
            inputs = records.members(calls[is_sure], "args.Concrete Inputs")
            for at, (text,) in zip(own[is_sure].tolist(), inputs, strict=True):
                if root := _numbers("".join((text or "").split(",")[position : position + 1])):
                    roots[at] = root[0]
        return roots

    def ends(self) -> Iterator[End]:
        for series, calls in self._series.items():
            doubt = None
            if series.seq is None and series.step is None:
                doubt = _NO_STEP
                if self._has_steps:  # its launch was not recorded, so it is from before them
                    continue
            if not (any(series.group[-2:]) or self._has_one_group):
                doubt = _NO_GROUP
            if doubt:
                self.passed[doubt] += len(calls)
            # Once a rank has ended so many, as many have begun on the others, in whatever order.
            starts, stops = (sorted(calls, key=lambda call: call[at]) for at in (1, 2))
            if series.seq is None:
                signature = digest(series, sorted(ascii(call.what) for call in calls))
            else:  # several kernels may do the work of one
                signature, starts, stops = digest(series._replace(seq=0)), starts[:1], stops[-1:]
            is_root = series.root == self._own_ranks[series.group]
            gives = not series.rooted or is_root == (series.rooted == "broadcast")
            for number, (start, stop) in enumerate(
                zip(starts, stops, strict=True), series.seq or 0
            ):
                key = number, signature
                for tie in (ASSUMED,) if doubt else (ASSUMED, COLLECTIVE):
                    if gives:
                        yield End(tie, 0, start.record, False, key)
                    if not (gives and series.rooted):
                        yield End(tie, 1, stop.record, True, key)
                if not series.rooted and not doubt:
                    yield from (End(TOGETHER, side, stop.record, True, key) for side in (0, 1))
