"""What is odd about a log."""

from dataclasses import replace

from unwarp.finding import Diagnosis, Finding, Place, Remedy, Verdict

CUT = Diagnosis(
    "truncated/log-line",
    Verdict.FAULT,
    "The log ends inside a line.",
    "The line has no ending, and stops short of those before it. Its writer was stopped, or the "
    "log was copied while it grew.",
    "All the lines before it were read. `unwarp fix` leaves it out.",
    (Remedy.FIX,),
)
UNENDED = Diagnosis(
    "truncated/no-line-ending",
    Verdict.BENIGN,
    "The last line has no ending.",
    "An editor left that out, or the log was cut there. Checked: the line's time is whole.",
    "It was read. Its text may be incomplete.",
)
BROKEN = Diagnosis(
    "corrupt/journal-entry",
    Verdict.FAULT,
    "Some bytes are no entry of a journal.",
    "They are not JSON, or lack a __REALTIME_TIMESTAMP.",
    "All whole entries were read. `unwarp fix` leaves these bytes out.",
    (Remedy.FIX,),
)
NOISE = Diagnosis(
    "corrupt/log-noise",
    Verdict.UNEXPLAINED,
    "Some lines hold bytes that are no text.",
    "A crash leaves zeros, and a serial line at the wrong rate leaves noise.",
    "Lines may be missing there, or two may have been joined. All that have a time were read, and "
    "a copy keeps the bytes.",
)
UNTIMED = Diagnosis(
    "skipped-lines/untimed",
    Verdict.BENIGN,
    "Some lines have no time.",
    "Such are a traceback, a dump and a banner. Checked: none starts like the lines that have one.",
    "Each stays with the line before it, also in a copy.",
)
UNREAD = Diagnosis(
    "skipped-lines/unread-time",
    Verdict.UNEXPLAINED,
    "Some lines start with a time, but were not read as events.",
    "The time is damaged, or the line does not fit the pattern.",
    "Each stays with the line before it, and keeps its old time in a copy. If they are sound, give "
    "a --line that fits them too.",
)
UNUSED_PATTERN = Diagnosis(
    "skipped-lines/unused-pattern",
    Verdict.BENIGN,
    "--line fits none of this log's first lines.",
    "It may be meant for another log.",
    "This one was read as it is without the flag.",
)
MANY_NAMES = Diagnosis(
    "skipped-lines/many-names",
    Verdict.BENIGN,
    'Some events are called "line", since the log has too many different names.',
    "The word that names a line is often a value.",
    "Their times and fields were read. To choose the names, give --line.",
)
LOST = Diagnosis(
    "lost-events/log",
    Verdict.LOSS,
    "The logger dropped messages.",
    "Its buffer was full, and it says so.",
    "The remaining times are not affected. Record with a larger buffer.",
)
THREADS = Diagnosis(
    "backward-step/threads",
    Verdict.BENIGN,
    "Some lines are slightly out of order.",
    "A thread reads the clock, and then waits for its turn to write. Checked: each is less late "
    "than time daemons step a clock by, or is late by one last digit.",
    "No time is wrong. The lines keep their order.",
)
RESTART = Diagnosis(
    "clock-step/early-restart",
    Verdict.UNEXPLAINED,
    "The device's clock starts again soon after it started.",
    "It may be in a loop of restarts. The file's order is true.",
    "Times on the two sides do not compare. `unwarp merge --match` gives each run its own map.",
    (Remedy.MERGE,),
)
STEPPED = Diagnosis(
    "clock-step/journal",
    Verdict.UNEXPLAINED,
    "The wall clock jumps against the monotonic one.",
    "It was set, or, if it jumps ahead, the machine may have been suspended.",
    "If it was set, durations across the jump are out by its size. Within one boot, the field "
    "__MONOTONIC_TIMESTAMP is not affected.",
)


def lost(place: Place, count: int) -> Finding:
    return LOST.at(replace(place, values={"count": count}), count)
