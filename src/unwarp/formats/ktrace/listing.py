"""Records as kdump lists them. Filters come first, so times are measured between listed lines."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.formats.ktrace.frames import span_of
from unwarp.formats.ktrace.stream import KtraceStream, Payloads, written
from unwarp.formats.ktrace.types import TYPES, System, types_of
from unwarp.model import Bytes, Request
from unwarp.native import call
from unwarp.values import frozen

#: What ktrace(1) does not trace unless asked, and so what `-t +` leaves out.
_NOT_BY_DEFAULT = {"CSW", "FAULT", "FAULTEND", "EXEC_ENV", "EXECENV"}


@frozen
class Style:
    """What to list, and which columns."""

    absolute: bool = False
    elapsed: bool = False
    relative: bool = False
    threads: bool = False  # NetBSD's are always shown
    pid: int | None = None
    letters: str | None = None
    data_bytes: int | None = None  # of each I/O record; None for all


def _selected(system: System, letters: str | None) -> set[int]:
    """Return the numbers of the types to list. TYPES stands for all higher ones."""
    types, everything = types_of(system), set(range(TYPES + 1))
    if letters is None:
        return everything - {number for number, it in types.items() if not it.letter}
    groups = {"A": everything, "+": set[int]()}
    for number, it in types.items():
        if it.letter:
            groups.setdefault(it.letter, set()).add(number)
            groups["+"] |= set() if it.name in _NOT_BY_DEFAULT else {number}
    chosen: set[int] = set()
    subtracting = False
    for letter in letters:
        if letter == "-":
            chosen = chosen or everything
            subtracting = True
        elif letter in groups:
            chosen = chosen - groups[letter] if subtracting else chosen | groups[letter]
        else:
            known = ", ".join(f"{it.letter} {it.label}" for it in types.values() if it.letter)
            raise UnwarpError(
                None,
                f'-t: "{letter}" is not a trace point of {system.word}',
                f"Use {known}; + for the usual ones, A for all, - to leave out those after it.",
            )
    return chosen


def _list(arguments: tuple[Any, ...], out: Bytes) -> int:
    return call("unwarp_ktrace_list", *arguments, out, len(out))


def listing(stream: KtraceStream, style: Style) -> Iterator[tuple[bytes, list[Finding]]]:
    """Yield whole lines of printable ASCII, with what was found among their records."""
    layout, payloads = stream.layout, Payloads(stream)
    selected = np.isin(np.arange(TYPES + 1), list(_selected(layout.system, style.letters)))
    threads = bool(layout.thread[1]) and (style.threads or layout.system is System.NETBSD)
    data_bytes = 2**62 if style.data_bytes is None else min(style.data_bytes, 2**62)
    columns = (style.absolute, style.elapsed, style.relative, threads, data_bytes)
    first_ns = previous_ns = None
    for frames, findings in stream.framed(Request().window_bytes):
        wanted = selected[np.minimum(frames["type"], TYPES)]
        if style.pid is not None:
            by_thread = (frames["thread"] == style.pid) & (layout.system is System.FREEBSD)
            wanted &= (frames["pid"] == style.pid) | by_thread
        source = payloads.load(frames) if len(frames) else ()
        text = b""
        if len(shown := frames.take(np.flatnonzero(wanted))):
            if first_ns is None:
                first_ns = previous_ns = int(shown["time_ns"][0])
            state = np.array([*columns, first_ns, previous_ns], np.int64)  # `struct style`
            lines = partial(_list, (*source, shown, len(shown), state))
            text = written(lines, 5 * span_of(shown)[1]).tobytes()
            previous_ns = int(shown["time_ns"][-1])
        yield text, findings
