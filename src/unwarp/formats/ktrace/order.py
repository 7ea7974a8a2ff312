"""Backward steps that a kernel's way of writing explains.

A thread stamps a record, waits for its turn and writes it, and only then stamps its next. So,
whatever the races, a record is never earlier than anything written up to its own thread's
previous record. A run of late records is excused only if every one of them keeps that rule and
has a reason to be late. A stepped clock breaks the rule with the second record of any thread, and
is left to the general order check, as is anything else.

A step of the clock that is shorter than LONGEST_RACE_NS, and is over before any thread writes
twice, cannot be told from a race. Records are compared up to HORIZON apart.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from unwarp.finding import Diagnosis, Finding, Place, Remedy, Verdict
from unwarp.formats.ktrace.frames import FRAME
from unwarp.formats.ktrace.types import System
from unwarp.guesses.kernels import LONGEST_EMUL_NS, LONGEST_RACE_NS
from unwarp.model import Records, concatenated
from unwarp.native import call
from unwarp.time import NO_TIME, format_duration

HORIZON = 4096

_CHECKED = "Checked: each thread's own records are in order, and the clock then runs on. "
_REORDERED = (
    "The times are right, and only the order in the file is not. `unwarp fix` sorts these records."
)


def _benign(name: str, summary: str, cause: str, advice: str) -> Diagnosis:
    return Diagnosis(f"backward-step/{name}", Verdict.BENIGN, summary, cause, advice, (Remedy.FIX,))


#: By `enum step`.
_STEPS = {
    1: _benign(
        "deferred-emul",
        "A deferred EMUL record is later than the record written after it.",
        "The clock did not go back. When a trace is attached or a traced process forks, NetBSD "
        "owes an EMUL record. It stamps the process's next record, then stamps the EMUL and "
        "writes it first. Checked: the EMUL is not an execve's, and the next record of its "
        f"thread is at most {format_duration(LONGEST_EMUL_NS)} earlier.",
        "No other time is affected. Do not sort the file: the EMUL names the system call table "
        "for what follows. `unwarp fix` gives it its successor's time.",
    ),
    2: _benign(
        "lock-race",
        "A record is slightly earlier than one that another thread wrote before it.",
        "The kernel reads the clock before it takes the lock on the trace, so one thread can "
        f"overtake another. {_CHECKED}The record is at most "
        f"{format_duration(LONGEST_RACE_NS)} late.",
        _REORDERED,
    ),
    3: _benign(
        "late-switch",
        "A context switch is earlier than records that other threads wrote before it.",
        "NetBSD notes the time when a thread goes to sleep, and writes that CSW record only when "
        f"the thread wakes. {_CHECKED}The record is a switch away from its thread.",
        _REORDERED,
    ),
    4: _benign(
        "queued-record",
        "A queued record is earlier than records that other threads wrote before it.",
        "FreeBSD keeps CSW, PSIG, FAULT, FAULTEND, CAPFAIL and PROCCTOR records on a queue until "
        f"the process next writes or returns to user mode. {_CHECKED}The record is of one of "
        "those types.",
        _REORDERED,
    ),
}


def judged(pieces: Iterable[Records], system: System) -> Iterator[Records]:
    """Yield the same frames with their order judged, each once enough has been read after it."""
    rules = np.array([system, HORIZON, LONGEST_EMUL_NS, LONGEST_RACE_NS, NO_TIME], np.int64)
    held, first = [np.empty(0, FRAME)], 0  # what lies before `first` is judged, and only history
    count = 0
    for piece in chain(pieces, [None]):
        if piece is not None:
            held.append(piece)
            count += len(piece)
            if count < 6 * HORIZON:
                continue
        frames = concatenated(held, FRAME)
        # A run of late records may end a horizon on, and an EMUL in it look one further.
        until = count if piece is None else count - 2 * HORIZON - 1
        slots = np.empty(1 << (2 * count).bit_length(), np.int32)
        scratch = (np.empty(count, np.int32), slots, len(slots))
        end = call("unwarp_ktrace_judge", rules, frames, count, first, until, *scratch)
        if end > first:
            yield frames[first:end]
        first = min(end, HORIZON)
        held = [frames[end - first :]]
        count = len(held[0])


def benign_steps(
    frames: Records, before_ns: int, place: Callable[[np.void, int], Place]
) -> list[Finding]:
    """Return findings for judged frames. `place` gets a frame and its signed step."""
    findings = []
    if frames["step"].any():
        steps_ns = np.diff(frames["time_ns"], prepend=before_ns)
        for step, diagnosis in _STEPS.items():
            if len(rows := np.flatnonzero(frames["step"] == step)):
                places = (place(frames[row], int(steps_ns[row])) for row in rows)
                findings.append(diagnosis.at_many(places, len(rows), -int(steps_ns[rows].min())))
    return findings
