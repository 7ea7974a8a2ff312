"""Events in equal events out, for every real trace and every way out."""

import json
import warnings
from collections import defaultdict

import pyarrow.parquet as pq
import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.needs import shared, shared_names
from support.perfetto import Parsed
from unwarp.api.dump import dump_pages
from unwarp.formats.find import open_traces
from unwarp.timeline.selection import Selection

PATTERNS = ("ctf/*/", "ctf-small/*/", "lttng/*/", "ktrace/*.ktrace", "ftrace/*-1.*", "cases/*/")
REFUSED = ("-fail-", "tc-funky-trace", "tc-ctf2-7.0")
TRACES = [
    name
    for pattern in PATTERNS
    for name in shared_names(pattern)
    if not any(word in name for word in REFUSED)
]
MOST_EVENTS = 300


def leaves(value):
    """Return the values in a field as text. CTF 1.8 spells blobs and booleans with integers."""
    if isinstance(value, dict | list | bytes):
        members = value.values() if isinstance(value, dict) else value
        return [leaf for member in members for leaf in leaves(member)]
    return [] if value is None else [repr(int(value) if isinstance(value, bool) else value)]


def as_printed(value, printed):
    """JSON Lines has text for blobs, bit arrays and numbers that are not finite."""
    if isinstance(value, dict):
        return list(value) == list(printed) and as_printed([*value.values()], [*printed.values()])
    if isinstance(value, list):
        return len(value) == len(printed) and all(map(as_printed, value, printed))
    if isinstance(value, int | float) and isinstance(printed, str):
        return printed == (hex(value) if isinstance(value, int) else json.dumps(value))
    return printed == (value.hex() if isinstance(value, bytes) else value)


def as_cell(value, cell):
    """Whether a cell holds a value. A variant's other options are null; an empty struct is true."""
    if isinstance(value, dict):
        if not value:
            return cell is True
        return all(as_cell(value.get(key), cell[key]) for key in cell | value)
    if isinstance(value, list):
        return len(value) == len(cell) and all(map(as_cell, value, cell))
    return value == cell or (value != value and cell != cell)


def line(event):
    return event.time_ns, event.name, list(event.fields), leaves([event.fields, event.context])


@pytest.mark.parametrize("name", TRACES)
def test_every_way_out_has_the_events_that_dump_prints(name, tmp_path):
    warnings.simplefilter("ignore", unwarp.TraceWarning)
    path = shared(name)
    timeline = unwarp.open(path)
    times = [event.time_ns for _, event in zip(range(MOST_EVENTS + 1), timeline, strict=False)]
    end = times[-1] if len(times) > MOST_EVENTS else None
    timeline = timeline.select(end=end)
    events = list(timeline)
    pages = dump_pages(open_traces([path]), Selection(end_ns=end), "jsonl", "absolute", id)
    printed = map(json.loads, b"".join(pages).split(b"\n")[:-1])
    outputs = {to: tmp_path / to for to in ("parquet", "perfetto", "ctf")}

    counts = [unwarp.export(path, output=o, to=to, end=end).events for to, o in outputs.items()]

    for event, each in zip(events, printed, strict=True):
        for key in ("time_ns", "name", "trace", "stream", "fields", "context"):
            assert as_printed(getattr(event, key), each[key])
    assert counts == [len(events)] * 3
    assert Parsed(outputs["perfetto"]).records == len(events)

    tables = timeline.tables()
    files = map(pq.read_table, outputs["parquet"].iterdir())
    written = {table.schema.metadata[b"event"].decode(): table for table in files}
    rows = {name: table.to_pylist() for name, table in written.items()}
    assert repr(sorted(rows.items())) == repr([(n, t.to_pylist()) for n, t in tables.items()])
    by_name = defaultdict(list)
    for event in events:
        by_name[event.name].append(event)
    assert by_name.keys() == rows.keys()
    for own in by_name.values():
        for event, row in zip(own, rows[own[0].name], strict=True):
            assert (row["time_ns"], row["stream"]) == (event.time_ns, event.stream)
            for key, value in event.fields.items():
                cells = (row.get(column) for column in (key, f"field_{key}", f"{key}_2"))
                assert any(as_cell(value, cell) for cell in cells if cell is not None or not value)

    if "fxd-len-bool" not in name:  # its wide booleans come back as the integers they were
        again = sorted(map(repr, map(line, unwarp.open(outputs["ctf"]))))
        assert again == sorted(map(repr, map(line, events)))


@pytest.mark.parametrize(
    "name",
    [
        "ktrace/netbsd4-i386-emul-warp.ktrace",
        "ktrace/freebsd-amd64-2.ktrace",
        "ftrace/arm64-v7zstd-1.dat",
        "ftrace/android-systrace-1.txt",
        "ctf/ctf2-lttng-2.16-ust",
        "ctf/ctf2-bt-multi-domains",
        "ctf/tc-hello-lost",
    ],
)
def test_babeltrace_reads_the_ctf_of_any_format(name, tmp_path):
    warnings.simplefilter("ignore", unwarp.TraceWarning)

    unwarp.export(shared(name), output=tmp_path / "out", to="ctf")

    times = sorted(event.time_ns for event in unwarp.open(shared(name)))
    assert [time for time, _ in babeltrace_events(tmp_path / "out")] == times
