"""Read a table as a user does, and have a copy written with later times."""

import warnings

import unwarp
from unwarp.formats.base import Rewrite
from unwarp.formats.copies import write_copy
from unwarp.formats.find import open_traces
from unwarp.retiming.shifts import Offset


def events(path):
    with warnings.catch_warnings(action="ignore"):
        return [(event.time_ns, event.name, event.fields) for event in unwarp.open(path)]


def times(path):
    return [event[0] for event in events(path)]


def findings(path):
    return [(each.code, each.verdict, each.count) for each in unwarp.check(path).findings]


def shifted(path, by_ns):
    (trace,), target = open_traces([path]), path.with_name(f"{by_ns}{path.name}")
    write_copy(Rewrite(trace.retimed(Offset(by_ns) if by_ns else None), lambda _: target))
    return target
