"""Traces as one timeline, to be read in Python."""

from __future__ import annotations

import glob
import html
import inspect
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from difflib import get_close_matches
from numbers import Integral
from typing import TYPE_CHECKING

from unwarp.api.arguments import Strings, strings
from unwarp.checks.watch import Watch, one_line
from unwarp.decode.program import context_fields, payload_fields
from unwarp.errors import TraceWarning, UnwarpError
from unwarp.escapes import plain
from unwarp.finding import Finding
from unwarp.formats.find import open_traces
from unwarp.model import Batch, Request, Stream, Trace
from unwarp.output import AnyPath
from unwarp.schema import EventClass
from unwarp.time import format_seconds
from unwarp.timeline.events import OWN_COLUMNS, Event, events_of
from unwarp.timeline.merge import joint_catalog
from unwarp.timeline.pieces import Reading, Report, Worker
from unwarp.timeline.selection import Selection, start_ns

if TYPE_CHECKING:
    import pyarrow as pa

#: Nanoseconds; a datetime; or text: seconds, a date and time, or `+1.5s` from the start.
Instant = int | str | datetime

_ITERATED_EVENTS = 1 << 15
_NAMES_SHOWN = 12


def _watched(stream: Stream, request: Request, report: Report) -> Iterator[Batch]:
    return Watch((), report).read(stream, request)


def reading_of(traces: Sequence[Trace], selection: Selection, report: Report) -> Reading:
    """Return a reading of some traces that reports each kind of fault when it is first met."""
    streams = [stream for trace in traces for stream in trace.streams]
    return Reading(streams, selection, _watched, Watch(traces, report).say)


def _warn(finding: Finding) -> None:
    """Warn at the line of the caller's that is reading."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("unwarp."):
        level, frame = level + 1, frame.f_back
    warnings.warn(plain(one_line(finding)), TraceWarning, stacklevel=level)


def _instant(value: Instant | None) -> int | str | None:
    if isinstance(value, datetime):
        return value.isoformat()
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, Integral):
        advice = 'A float is too coarse. Give nanoseconds as an int, or text such as "+1.5s".'
        raise UnwarpError(None, f"{value!r} is not a time", advice)
    return int(value)


def choose(
    traces: Sequence[Trace], begin: Instant | None, end: Instant | None, events: Sequence[str]
) -> Selection:
    """Check a choice of events made in Python."""
    streams = [stream for trace in traces for stream in trace.streams]
    return Selection.parse(streams, _instant(begin), _instant(end), events)


class Timeline:
    """The events of some traces, merged by time. Inside a stream, file order is kept.

    It holds no events and no open file: each iteration reads the traces again. A fault that
    is met on the way is raised as a `TraceWarning`, and times stay as the trace has them.
    """

    def __init__(
        self, traces: Sequence[Trace], selection: Selection, fields: tuple[str, ...] | None
    ) -> None:
        self._traces, self._selection, self._fields = traces, selection, fields
        self._streams = [stream for trace in traces for stream in trace.streams]

    def _classes(self, selection: Selection) -> list[EventClass]:
        catalog = joint_catalog(self._streams)[0]
        return [c for c, chosen in zip(catalog, selection.classes(catalog), strict=True) if chosen]

    @property
    def names(self) -> list[str]:
        """The chosen event names that the traces declare. Some may never occur."""
        return sorted({each.name for each in self._classes(self._selection)})

    def select(
        self,
        *events: Strings,
        begin: Instant | None = None,
        end: Instant | None = None,
        fields: Strings | None = None,
    ) -> Timeline:
        """Return a narrower timeline. What is left out is not decoded.

        `events` are names or globs. `begin` and `end` are both included. `fields` names the
        fields of payloads and contexts to keep.
        """
        old, new = self._selection, choose(self._traces, begin, end, strings(*events))
        begins = [time for time in (old.begin_ns, new.begin_ns) if time is not None]
        ends = [time for time in (old.end_ns, new.end_ns) if time is not None]
        patterns = new.patterns or old.patterns
        if old.patterns and new.patterns:
            both = sorted({each.name for each in self._classes(new)}.intersection(self.names))
            if not both:
                cause = f"no event that is already chosen is named like {', '.join(new.patterns)}"
                raise UnwarpError(None, cause)
            patterns = tuple(map(glob.escape, both))
        selection = Selection(max(begins, default=None), min(ends, default=None), patterns)
        kept = self._fields if fields is None else self._known(strings(fields), selection)
        return Timeline(self._traces, selection, kept)

    def _known(self, fields: tuple[str, ...], selection: Selection) -> tuple[str, ...]:
        known = {
            name
            for each in self._classes(selection)
            for name in (*payload_fields(each), *context_fields(each))
            if self._fields is None or name in self._fields
        }
        for name in fields:
            if name not in known and name not in OWN_COLUMNS:
                close = get_close_matches(name, known) or sorted(known)[:_NAMES_SHOWN]
                advice = f"They have, for example: {', '.join(close)}." if close else ""
                raise UnwarpError(None, f'no chosen event has a field "{name}"', advice)
        return fields

    def _reading(self) -> Reading:
        return reading_of(self._traces, self._selection, _warn)

    def __iter__(self) -> Iterator[Event]:
        return events_of(self._streams, self._reading().batches(_ITERATED_EVENTS), self._fields)

    def _named_batches(self) -> Iterator[tuple[str, pa.RecordBatch]]:
        from unwarp.writers.arrow import Tables

        def prepare(streams: Sequence[Stream]) -> Worker[list[tuple[str, pa.RecordBatch]]]:
            convert = Tables(streams, self._fields).record_batches
            return lambda batches: [named for batch in batches for named in convert(batch)]

        for piece in self._reading().map(prepare):
            yield from piece

    def batches(
        self,
        *events: Strings,
        begin: Instant | None = None,
        end: Instant | None = None,
        fields: Strings | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Return record batches in bounded memory. The arguments are those of `select`.

        Each batch has events of one name, which is `batch.schema.metadata[b"event"]`. The
        batches of one name have the same schema and come in time order.
        """
        chosen = self.select(*events, begin=begin, end=end, fields=fields)
        return (batch for _, batch in chosen._named_batches())

    def tables(
        self,
        *events: Strings,
        begin: Instant | None = None,
        end: Instant | None = None,
        fields: Strings | None = None,
    ) -> dict[str, pa.Table]:
        """Return a table for each event name that occurs. The arguments are those of `select`.

        A name that is given in full gets its table even if that is empty.
        """
        import pyarrow as pa

        from unwarp.writers.arrow import Tables

        names = strings(*events)
        chosen, found = self.select(names, begin=begin, end=end, fields=fields), defaultdict(list)
        for name, batch in chosen._named_batches():
            found[name].append(batch)
        tables = {name: pa.Table.from_batches(batches) for name, batches in found.items()}
        for name in (set(names) - set(tables)).intersection(chosen.names):
            schema = Tables(self._streams, chosen._fields).schema(name)
            tables[name] = pa.Table.from_batches([], schema)
        return dict(sorted(tables.items()))

    def _facts(self) -> dict[str, str]:
        names, selection, start = self.names, self._selection, start_ns(self._streams)
        shown = names[:_NAMES_SHOWN] + ["..."] * (len(names) > _NAMES_SHOWN)
        times = {"starts": start, "from": selection.begin_ns, "to": selection.end_ns}
        size_bytes = sum(stream.size_bytes for stream in self._streams)
        facts = {
            "traces": ", ".join(f"{trace.name} ({trace.format})" for trace in self._traces),
            "streams": f"{len(self._streams):,}, {size_bytes:,} bytes",
            **{label: f"{format_seconds(ns)} s" for label, ns in times.items() if ns is not None},
            "event names": f"{len(names):,}: {', '.join(shown)}",
            **({} if self._fields is None else {"fields": ", ".join(self._fields)}),
        }
        return {label: plain(text) for label, text in facts.items()}

    def __repr__(self) -> str:
        lines = (f"\n  {label:<12}{text}" for label, text in self._facts().items())
        return f"<Timeline{''.join(lines)}>"

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{label}</th><td style="text-align: left">{html.escape(text)}</td></tr>'
            for label, text in self._facts().items()
        )
        return f"<table><caption>unwarp.Timeline</caption>{rows}</table>"


def open(*paths: AnyPath) -> Timeline:
    """Open the traces in some files and folders, in any supported formats, as one timeline."""
    return Timeline(open_traces(paths), Selection(), None)
