"""Which clock an ftrace file counts is never assumed in silence."""

import struct

import pytest

import unwarp
from make_trace_dat import DATE
from support.command import dumped, run
from support.ftrace import dat_of
from support.ktrace import Kernel
from unwarp import Host
from unwarp.formats.find import open_traces
from unwarp.schema import ClockKind

BOOT_NS, UP_NS = 1_798_185_737 * 10**9, 500 * 10**9
NOW_NS, TAI_NS = BOOT_NS + UP_NS, BOOT_NS + UP_NS + 37 * 10**9
METADATA = """/* CTF 1.8 */
trace { major = 1; minor = 8; byte_order = le; };
clock { name = monotonic; offset_s = 1798185737; absolute = true; };
stream { event.header := struct { integer { size = 64; map = clock.monotonic.value; } t; }; };
event { name = tick; fields := struct { integer { size = 8; } x; }; };
"""


def recorded(kind, path):
    """Return a trace of one event, at the same moment on each clock."""
    if kind == "lttng":
        path.mkdir()
        (path / "metadata").write_text(METADATA.replace(" t;", " timestamp;"))
        (path / "stream").write_bytes(struct.pack("<QB", UP_NS, 0))
    elif kind.startswith("text"):
        path.write_text(
            f"a-1 [000] {(TAI_NS if 'tai' in kind else UP_NS) // 10**9}.000000: e: n=1\n"
        )
    elif kind == "dated":
        dat_of([UP_NS], clock="local", options=[(DATE, b"%d\0" % (BOOT_NS // 1000))]).write(path)
    else:
        dat_of([TAI_NS if kind == "tai" else UP_NS], clock=kind).write(path)
    return path


OTHERS = ("local", "global", "perf", "boot", "mono_raw", "counter", "uptime", "x86-tsc")


@pytest.mark.parametrize(
    ("reference", "other", "time_ns", "objects"),
    [
        ("lttng", "mono", NOW_NS, False),
        ("lttng", "dated", NOW_NS, False),
        ("lttng", "text", NOW_NS, False),
        ("lttng", "tai", TAI_NS, True),
        ("lttng", "text of tai", TAI_NS, True),
        *(("lttng", name, NOW_NS, True) for name in OTHERS),
        ("mono", "lttng", UP_NS, False),
        ("text", "lttng", UP_NS, False),
        ("tai", "lttng", NOW_NS, True),
        ("tai", "tai", TAI_NS, False),
        ("tai", "text", UP_NS, True),
        ("local", "global", UP_NS, False),
        ("boot", "mono", UP_NS, True),
        ("x86-tsc", "x86-tsc", UP_NS, False),
        ("x86-tsc", "counter", UP_NS, True),
        ("text", "x86-tsc", UP_NS, True),
    ],
)
def test_the_same_clock_is_tested_by_name(reference, other, time_ns, objects, tmp_path):
    first, second = recorded(reference, tmp_path / "a"), recorded(other, tmp_path / "b")

    result = unwarp.merge(first, Host(second, same_clock=True), output=tmp_path / "out")

    assert [event["time_ns"] for event in dumped(tmp_path / "out" / "b")] == [time_ns]
    assert ("clock-mismatch" in {f.code for f in result.findings if f.verdict.is_bad}) == objects
    is_noted = any("Only --same-clock" in note for note in result.clocks[0].notes)
    assert is_noted == ("text" in (reference, other) and not objects)


def test_cycles_stay_cycles_when_they_are_merged_or_exported(tmp_path):
    def line(cycles, name, op):
        return f"a-1 [000] {cycles + op * 10**7 + op**3}: {name}: op={op}\n"

    host, guest, rule = tmp_path / "host", tmp_path / "guest", "kick < work < done by op"
    host.write_text("".join(line(0, "kick", n) + line(87_000, "done", n) for n in range(50)))
    guest.write_text("".join(line(10**12, "work", n) for n in range(50)))

    unwarp.merge(host, guest, match=[rule], output=tmp_path / "merged")
    unwarp.export(host, output=tmp_path / "exported", to="ctf")

    for output in ("merged", "merged/guest", "exported"):
        assert [each.code for each in unwarp.check(tmp_path / output).findings] == ["clock-unit"]
    assert "clock-unit" in run("order", tmp_path / "merged", rule).stderr


@pytest.mark.parametrize(
    ("contents", "tick_ns", "kind"),
    [
        (b"a-1 [000] 1.000001: e: n=1\n", 1000, ClockKind.STEERED),
        (b"a-1 [000] 1.000001000: e: n=1\n", 1, ClockKind.STEERED),
        (b"  a-1       0d..3 12us+: e: n=1\n", 1000, ClockKind.STEERED),
        (bytes(dat_of([1], clock="mono")), 1, ClockKind.STEERED),
        (bytes(dat_of([1], clock="mono_raw")), 1, ClockKind.CRYSTAL),
        (Kernel("freebsd-v0-64").call(20, [], 0) * 3, 1000, ClockKind.STEERED),
        (Kernel("freebsd-v1-64").call(20, [], 0) * 3, 1, ClockKind.STEERED),
        (b"   693 sh   0.000004 CALL  getpid\n", 1000, ClockKind.STEERED),
        (b"   693 sh   0.000004000 CALL  getpid\n", 1, ClockKind.STEERED),
    ],
    ids=range(9),
)
def test_a_clock_has_its_tick_and_kind(contents, tick_ns, kind, tmp_path):
    (tmp_path / "trace").write_bytes(contents)

    (trace,) = open_traces([tmp_path / "trace"])

    assert (trace.streams[0].clock.tick_ns, trace.streams[0].clock.kind) == (tick_ns, kind)
