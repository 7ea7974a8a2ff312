"""What logs are made of, and short ways to read and move one."""

from datetime import UTC, datetime, timedelta

import unwarp
from unwarp.formats.base import Rewrite
from unwarp.formats.copies import write_copy
from unwarp.formats.find import open_traces
from unwarp.retiming.shifts import Offset


def moment(time_ns, zone=UTC):
    since = timedelta(microseconds=time_ns // 1000)
    return (datetime.fromtimestamp(0, UTC) + since).astimezone(zone)


def journal_entry(wall_ns, steady_ns, message, boot="a", host="alpha", **more):
    return {
        "MESSAGE": message,
        "_BOOT_ID": boot * 32,
        "__REALTIME_TIMESTAMP": str(wall_ns // 1000),
        "_SOURCE_REALTIME_TIMESTAMP": str(wall_ns // 1000 - 40),
        "__MONOTONIC_TIMESTAMP": str(steady_ns // 1000),
        "_MACHINE_ID": host.encode().hex().ljust(32, "0"),
        "_HOSTNAME": host,
        **more,
    }


def events(path):
    return [(event.time_ns, event.name, event.fields) for event in unwarp.open(path)]


def ids_of(*paths):
    return [finding.id for finding in unwarp.check(*paths).findings]


def shifted(path, by_ns):
    """Return a copy of a log with later times."""
    (trace,) = open_traces([path])
    write_copy(Rewrite(trace.retimed(Offset(by_ns)), lambda _: path.with_name("shifted")))
    return path.with_name("shifted")
