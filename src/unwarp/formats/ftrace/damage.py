"""What the ftrace readers say about damaged files and lost events."""

from dataclasses import replace

from unwarp.finding import Diagnosis, Remedy, Verdict

_COPY_AGAIN = "Copy the file again if the original still exists."
_LARGER_BUFFER = "Record with a larger buffer (trace-cmd record -b KB) or fewer events."


def _damage(id: str, summary: str, cause: str, advice: str) -> Diagnosis:
    advice += " `unwarp fix` writes a copy without the damage."
    return Diagnosis(id, Verdict.FAULT, summary, cause, advice, (Remedy.FIX,))


CUT_DATA = _damage(
    "truncated/cut-data",
    "The file ends before a CPU's data does",
    "The file was cut short, as by a full disk or an interrupted copy.",
    f"The whole events before the cut were read. {_COPY_AGAIN}",
)
CUT_OPTIONS = _damage(
    "truncated/cut-options",
    "The file ends before its table of CPUs",
    "Version 7 keeps that table after the data, and the file was cut short.",
    "The data was found by its layout. Unless every CPU's data is there, cpu_id is -1; a time "
    f"option stored after the cut is not applied. {_COPY_AGAIN}",
)
BAD_OPTIONS = _damage(
    "corrupt/bad-options",
    "The file's options cannot all be read",
    "A section of options is damaged.",
    "The data was found from what remains. cpu_id is -1 where it is not known; a time option "
    f"in the damaged part is not applied. {_COPY_AGAIN}",
)
BAD_SECTION = _damage(
    "corrupt/bad-section",
    "A part of the file's metadata cannot be read",
    "It is damaged, or the offset that leads to it is wrong.",
    f"Everything else was read. {_COPY_AGAIN}",
)
BAD_EXTENT = _damage(
    "corrupt/bad-extent",
    "One CPU's data overlaps another's",
    "A size or an offset in the table of CPUs is wrong.",
    f"Each CPU's data was read up to where the next starts. {_COPY_AGAIN}",
)
BAD_CHUNK = _damage(
    "corrupt/bad-chunk",
    "Compressed data cannot be unpacked",
    "A chunk's header or its contents are damaged.",
    f"Its events are missing; reading resumed at the next sound chunk. {_COPY_AGAIN}",
)
ZEROED_PAGE = _damage(
    "corrupt/zeroed-page",
    "A ring-buffer page is zeroed",
    "The page was never written, as after a crash, or was overwritten.",
    "Its events are missing; reading resumed at the next page.",
)
BAD_PAGE = _damage(
    "corrupt/bad-page",
    "A ring-buffer page has an impossible header",
    "Its length exceeds the page, or its time is out of range.",
    "Its events are missing; reading resumed at the next page.",
)
BAD_RECORD = _damage(
    "corrupt/bad-record",
    "A ring-buffer page holds something that is not an event",
    "A record's length or type fits neither the page nor the event's format.",
    "Times in a page are deltas, so the rest of the page has none and was skipped. Reading "
    "resumed at the next page.",
)
UNDECLARED = _damage(
    "corrupt/undeclared",
    "Some events have a type that the file does not describe",
    "The page is sound, so the event's format is missing, or noise looks like an event.",
    "Those events were skipped and the others kept; after noise, the rest of the page has wrong "
    "times. trace-cmd record -a saves every format.",
)
UNDECLARED = replace(UNDECLARED, outlasts_fix=True)
CUT_LINE = _damage(
    "truncated/cut-line",
    "The text ends in the middle of an event",
    "The last line has no newline and is incomplete.",
    f"The event was kept if its time is whole. {_COPY_AGAIN}",
)
OPEN_LINE = Diagnosis(
    "truncated/open-line",
    Verdict.BENIGN,
    "The last line has no newline",
    "Editors and pasting drop it. The line has a whole time, and no field is known to be missing.",
    "If the file was cut instead, the last value may be incomplete.",
)
BAD_LINE = _damage(
    "corrupt/bad-line",
    "Some lines are damaged",
    "They hold binary data, or a timestamp without the rest of an event.",
    "They were skipped; reading resumed at the next event.",
)
STRAY_LINE = Diagnosis(
    "corrupt/stray-line",
    Verdict.UNEXPLAINED,
    "Some lines among the events are not events",
    "They may be the remains of events, or another program's output.",
    "They were skipped. Look at them: `unwarp fix` leaves them out of its copy.",
    (Remedy.FIX,),
)
UNREAD_TEXT = Diagnosis(
    "skipped-lines/latency-text",
    Verdict.UNEXPLAINED,
    "A latency tracer's text was not read",
    "The file also has other instances' pages, and unwarp reads only those.",
    "Its events are missing. Record the latency tracer in a file of its own.",
)
OVERRUN = Diagnosis(
    "lost-events/overrun",
    Verdict.LOSS,
    "The kernel overwrote events before they were read",
    "A CPU's ring buffer was full.",
    f"That CPU's events have a gap, or start later than the others'. {_LARGER_BUFFER}",
)
DROPPED = Diagnosis(
    "lost-events/ring-dropped",
    Verdict.LOSS,
    "The kernel dropped new events",
    "A CPU's ring buffer was full and could not be overwritten.",
    f"The file does not say when. {_LARGER_BUFFER}",
)


def describe_loss(cpu: str, count: int) -> str:
    """Return a place's detail. A negative count is one that the kernel did not store."""
    return f"{cpu} lost {f'{count:,}' if count >= 0 else 'an unknown number of'} events here."
