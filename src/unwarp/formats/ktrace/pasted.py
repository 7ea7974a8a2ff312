"""kdump's text with a time column, as a trace. Its order is judged as a ktrace file's is.

Many kdumps print -2,514 ns as -1.999997486, that is -1 s + 0.999997486 s, while mended ones print
-0.000002514. A value below -1 can therefore be read two ways. It is read plainly if the text
has a `-0.` anywhere, and the other way if that makes it a step which a kernel's rule explains.
Otherwise both readings are reported, and the step is left out of the times that follow.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from unwarp.finding import MAX_PLACES, Diagnosis, Finding, Findings, Place, Verdict
from unwarp.formats.ktrace.classes import WALL_CLOCK
from unwarp.formats.ktrace.frames import FRAME, by_bytes, span_of
from unwarp.formats.ktrace.order import benign_steps, judged
from unwarp.formats.ktrace.pasted_lines import (
    LINE,
    TYPES_BY_LABEL,
    Lines,
    Text,
    lines_in,
    plain,
    readings_ns,
    skipped_in,
)
from unwarp.formats.ktrace.stream import events_of
from unwarp.formats.ktrace.types import Kind, System
from unwarp.formats.pasting import PROSE, place_of_line
from unwarp.guesses.kernels import ELAPSED_LINES, ELAPSED_SHARE, USUAL_DATE_NS
from unwarp.model import Batch, Catalog, Ints, Records, Request, Stream, Trace
from unwarp.schema import Clock, EventClass, StreamClass

_MENDED = re.compile(rb"[ \t]-0\.\d{6,9}[ \t]+[A-Z]{2}")
_FREEBSD = re.compile(rb"\.\d{6,9}[ \t]+(?:PFLT|PRET|CAP|SCTL)\b")
_FURTHEST_NS = 4 * 10**18
_EXECVE = 59
# These lines name no call, so a frame's `name` holds what is uncertain about its step.
_TWO_READINGS, _FROM_UNSEEN = 1, 2

_UNDECIDED = Diagnosis(
    "backward-step/unclear-listing",
    Verdict.UNEXPLAINED,
    "kdump's text shows a step back that it does not explain.",
    "The step fits no kernel's way of writing, or the line before it is not in the text. Also, "
    "NetBSD's older kdumps, OpenBSD's -R and FreeBSD's -E print a negative time as whole seconds "
    "rounded down and then a positive fraction, and the text may not show which kdump wrote it.",
    "Run `unwarp check` on the ktrace file itself, which holds the exact times.",
)
_UNREAD = Diagnosis(
    "corrupt/unread-listing",
    Verdict.UNEXPLAINED,
    "Some lines look like kdump's, but cannot be read.",
    "They were cut, wrapped or changed, or their type of record is not known.",
    "They were skipped. In a listing of -R, the times after one lack its step. Run `unwarp check` "
    "on the ktrace file itself.",
)


def recognises(head: bytes) -> bool:
    """Return whether the start of a file has a line of kdump's with a time in it."""
    return LINE.search(plain(head)) is not None


class _Listing(Trace):
    is_writable = False  # its times may be differences, from lines that were left out


def open_trace(path: Path) -> Trace:
    """Open a text file as a trace of one stream."""
    stream = PastedStream(path)
    return _Listing(path.name, path, "ktrace", [stream], findings=stream.skipped.worst_first())


def _counts_from_start(lines: Lines) -> bool:
    """Return whether the only column is that of -E, which grows where that of -R wanders."""
    times_ns = readings_ns(lines.last_times)[0]
    return bool(
        len(times_ns) >= ELAPSED_LINES
        and (lines.first_times == lines.last_times).all()
        and (times_ns[3:] >= 0).all()
        and np.mean(np.diff(times_ns) > 0) >= ELAPSED_SHARE
    )


class PastedStream(Stream):
    """The lines of one file."""

    def __init__(self, path: Path) -> None:
        self.name = self.trace_name = path.name
        self.files, self._text = (path,), Text(path)
        self._mended, self._system, first = False, System.NETBSD, None
        self.skipped = Findings()
        for position, window in self._text.windows():
            self._mended |= _MENDED.search(window) is not None
            self._system = System.FREEBSD if _FREEBSD.search(window) else self._system
            lines = lines_in(window, position)
            first = first or lines
            for start, looks_like_one in skipped_in(window, position, lines):
                line = window[start - position : start - position + 200]
                place = place_of_line(path, start * self._text.unit_bytes, line)
                self.skipped.add((_UNREAD if looks_like_one else PROSE).at(place))
        self._elapsed = first is not None and _counts_from_start(first)
        dated = first is not None and readings_ns(first.first_times)[0][0] >= USUAL_DATE_NS
        # A relative time may be negative, and one near zero is no sign of a counter's reset.
        self._zero_ticks = 0 if dated else _FURTHEST_NS
        clock = WALL_CLOCK if dated else Clock("kdump", offset_ticks=-_FURTHEST_NS)
        decimals = len(first.first_times[0].partition(b".")[2]) if first else 9
        self.clock = replace(clock, resolution=10 ** (9 - decimals))
        shared = StreamClass(clock=self.clock)
        names = enumerate(it.name for _, it in TYPES_BY_LABEL.values())
        self.catalog = Catalog([EventClass(name, id, shared, rendered=True) for id, name in names])

    def _frames(self) -> Iterator[Records]:
        last_ns, last_pid, last_kind = 0, -1, 0
        for position, window in self._text.windows():
            if not (lines := lines_in(window, position)):
                continue
            frames = np.zeros(len(lines.pids), FRAME)
            frames["offset"], frames["size"] = lines.positions, lines.sizes
            frames["pid"], frames["thread"] = lines.pids, lines.threads
            frames["code"] = np.where(np.isin(lines.words, [b"execve", b"fexecve"]), _EXECVE, 0)
            frames["code"][lines.words == b"stop"] = 1
            for class_id, (label, (number, it)) in enumerate(TYPES_BY_LABEL.items()):
                for column, value in (("type", number), ("kind", it.kind), ("header", class_id)):
                    frames[column][lines.labels == label] = value

            dates_ns = readings_ns(lines.first_times)[0]
            plainly_ns, by_fields_ns = readings_ns(lines.last_times)
            dated = dates_ns >= USUAL_DATE_NS
            values_ns = np.where(dated, dates_ns, plainly_ns if self._mended else by_fields_ns)
            frames["name"][~dated & (values_ns != plainly_ns)] = _TWO_READINGS
            stands_alone = dated | self._elapsed
            # An excerpt's first line counts from one that was left out.
            pids = np.append(last_pid, frames["pid"][:-1])
            after_data = np.append(last_kind, frames["kind"][:-1]) == Kind.IO
            opens = (pids < 0) | (lines.after_prose & ~after_data & (pids != frames["pid"]))
            unseen = opens & ~stands_alone & (values_ns < 0)
            frames["name"][unseen] = _FROM_UNSEEN

            sums_ns = np.cumsum(np.where(stands_alone | unseen, 0, values_ns))
            anchors = np.maximum.accumulate(np.where(stands_alone, np.arange(len(frames)), -1))
            bases_ns = np.where(anchors < 0, last_ns, values_ns[anchors] - sums_ns[anchors])
            frames["time_ns"] = np.clip(bases_ns + sums_ns, -_FURTHEST_NS, _FURTHEST_NS)
            last_ns, last_pid, last_kind = frames[["time_ns", "pid", "kind"]][-1].item()
            yield frames

    def _place(self, frame: np.void, step_ns: int) -> Place:
        position = int(frame["offset"])
        line = LINE.match(self._text.read(position, int(frame["size"])))
        printed = line[6] if line else b"0.000000"  # the file may have changed
        plainly_ns, by_fields_ns = (int(it[0]) for it in readings_ns(np.array([printed])))
        shown = printed.decode()
        if self._mended or plainly_ns == by_fields_ns:
            step_ns = step_ns or plainly_ns
            detail = f"kdump printed {shown}: a step of {step_ns:,} ns."
        else:
            step_ns = step_ns or by_fields_ns
            seconds, fraction = shown.split(".")
            meaning = f"{seconds} s + 0.{fraction} s, which is {by_fields_ns:,} ns"
            detail = (
                f"kdump printed {shown}. That means {meaning}: its minus covers only the seconds."
                if frame["step"]
                else f"kdump printed {shown}. If its minus covers only the seconds, that means "
                f"{meaning}; from a mended kdump it means {plainly_ns:,} ns."
            )
        offset = position * self._text.unit_bytes
        return Place(
            str(self.files[0]), offset, abs(step_ns), None, f"Pid {frame['pid']}: {detail}"
        )

    def _undecided(self, frames: Records, rows: Ints, steps_ns: Ints) -> list[Finding]:
        places = [self._place(frames[row], int(steps_ns[row])) for row in rows[:MAX_PLACES]]
        sizes_ns = [-int(steps_ns[rows].min(initial=0)), *(it.magnitude_ns or 0 for it in places)]
        return [_UNDECIDED.at_many(places, len(rows), max(sizes_ns))] if places else []

    def read(self, request: Request) -> Iterator[Batch]:
        last_ns = left_out_ns = 0
        for piece in judged(self._frames(), self._system):
            for frames in by_bytes(piece, request.window_bytes):
                steps_ns = np.diff(frames["time_ns"], prepend=last_ns)
                doubtful = (
                    (frames["name"] == _TWO_READINGS) & (frames["step"] == 0) & (steps_ns < 0)
                )
                rows = np.flatnonzero(doubtful | (frames["name"] == _FROM_UNSEEN))
                findings = benign_steps(frames, last_ns, self._place)
                findings += self._undecided(frames, rows, steps_ns)
                last_ns = int(frames["time_ns"][-1])

                shifts_ns = left_out_ns + np.cumsum(np.where(doubtful, steps_ns, 0))
                left_out_ns = int(shifts_ns[-1])
                events = events_of(frames, frames["time_ns"] - shifts_ns)
                begin, size = span_of(frames)
                data = np.frombuffer(self._text.read(begin, size).ljust(size + 1), np.uint8).copy()
                data[frames["offset"] - begin + frames["size"]] = 0
                events["offset"] *= self._text.unit_bytes
                events["ticks"] += self._zero_ticks
                events["class_id"] = frames["header"]
                events["start"] = 8 * (frames["offset"] - begin)
                events["size_bits"] = 8 * (frames["size"] + 1)
                yield Batch.of_records(self, events, data, findings=findings)
