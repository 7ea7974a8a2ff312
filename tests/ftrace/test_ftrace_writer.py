"""ftrace is written again with new times. trace-cmd is the referee for trace.dat."""

import gzip
import json
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pytest

import unwarp
from make_trace_dat import DATE, OFFSET, TIME_SHIFT, TSC2NSEC, Instance, Machine, TraceDat
from support.command import dumped
from support.ftrace import (
    KERNEL_TEXT,
    dat_of,
    every_kind_of_field,
    read,
    reported,
    times,
    trace_cmd,
)
from support.needs import shared, shared_names
from unwarp.errors import UnwarpError
from unwarp.formats.base import Rewrite
from unwarp.formats.copies import write_copy
from unwarp.formats.find import open_traces
from unwarp.model import Retiming
from unwarp.retiming.shifts import Offset

M = Machine()
DECADES_NS = 1_798_185_737_000_000_000
KINDS = [{"version": 6}, *({"version": 7, "compression": c} for c in ("none", "zstd"))]


def drifted(time_ns):
    return DECADES_NS + time_ns + time_ns // 20_000


@dataclass
class Mapped(Retiming):
    function: object
    gives_bounds = True

    def apply(self, stream, request):
        for batch in stream.batches(request):
            batch.events["time_ns"] = self.function(batch.events["time_ns"])
            yield batch


def rewritten(path, retiming, target):
    (trace,) = open_traces([path])
    write_copy(Rewrite(trace.retimed(retiming), lambda _: target))
    return target


def saved(tmp_path, contents, name="in"):
    (tmp_path / name).write_bytes(
        contents.encode() if isinstance(contents, str) else bytes(contents)
    )
    return tmp_path / name


def moved(rows, function):
    return [(cpu, function(time_ns), *rest) for cpu, time_ns, *rest in rows]


def essence(path):
    return [replace(event, offset=0) for event in read(path)[0]]


@pytest.mark.parametrize("name", shared_names("ftrace/*.dat"))
def test_trace_cmd_shows_a_real_trace_with_only_its_times_changed(name, tmp_path):
    out = rewritten(shared(name), Mapped(drifted), tmp_path / "out")

    assert reported(out, "-R") == moved(reported(shared(name), "-R"), drifted)
    assert out.read_bytes()[:18] == shared(name).read_bytes()[:18]
    assert "v6" in name or "Kallsyms" in trace_cmd("dump", "--summary", "-i", out)


@pytest.mark.parametrize("name", shared_names("ftrace/*.dat") + shared_names("ftrace/*.txt"))
def test_a_real_trace_is_copied_and_round_trips(name, tmp_path):
    there = rewritten(shared(name), Offset(DECADES_NS), tmp_path / "there")
    back = rewritten(there, Offset(-DECADES_NS), tmp_path / "back")

    assert times(read(there)[0]) == [ns + DECADES_NS for ns in times(read(shared(name))[0])]
    assert essence(back) == essence(shared(name))
    assert name.endswith(".dat") or back.read_bytes() == shared(name).read_bytes()
    assert (
        rewritten(shared(name), None, tmp_path / "same").read_bytes() == shared(name).read_bytes()
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("machine", [M, Machine(">", 4)])
def test_long_records_long_gaps_and_instances_are_kept(kind, machine, tmp_path):
    dat = every_kind_of_field(machine, **kind)
    stamps = np.cumsum(np.random.default_rng(1).integers(1, 2**28, 900)).tolist()
    body = machine.body(5, 2, machine.pack("L", 0x1004) + b"again\n\0")
    dat.instances.append(Instance([machine.pages((ns, body) for ns in stamps)], "wifi"))
    path = saved(tmp_path, dat)

    out = rewritten(path, Mapped(drifted), tmp_path / "out")

    assert reported(out, "-R") == moved(reported(path, "-R"), drifted)
    assert essence(out) == [replace(e, time_ns=drifted(e.time_ns)) for e in essence(path)]


def test_zlib_stays_zlib(tmp_path):
    """Debian's trace-cmd is built without it."""
    path = saved(tmp_path, dat_of([5, 6], version=7, compression="zlib"))

    out = rewritten(path, Offset(10), tmp_path / "out")

    assert (times(read(out)[0]), out.read_bytes()[18:22]) == ([15, 16], b"zlib")


@pytest.mark.parametrize("retiming", [Mapped(lambda ns: ns + 7), Offset(7)])
@pytest.mark.parametrize("version", [6, 7])
def test_time_options_are_not_applied_twice(version, retiming, tmp_path):
    options = [
        (DATE, b"0x100000\0"),
        (OFFSET, b"-5\0"),
        (TSC2NSEC, M.pack("IIQ", 3, 3, 0)),
        (TIME_SHIFT, M.pack("QIIIQQQ", 1, 0, 1, 1, 0, 800, 1)),
    ]
    path = saved(
        tmp_path, dat_of([8000, 16_000], clock="x86-tsc", version=version, options=options)
    )

    out = rewritten(path, retiming, tmp_path / "out")

    expected = [0x100000 * 1000 - 5 + ns + 7 for ns in (3300, 6300)]
    assert [row[1] for row in reported(out)] == expected == times(read(out)[0])
    assert unwarp.check(out).ok


@pytest.mark.parametrize("kind", KINDS)
def test_fix_sorts_pages_and_keeps_the_losses(kind, tmp_path):
    def page(first, lost=0):
        return M.page(first, M.record(10, M.switch(1, 0, 1)) * 3, lost)

    pages = page(1000) + page(3000, 20) + page(2000) + page(4000, -1) + M.page(5000, b"", 3)
    path = saved(tmp_path, TraceDat([Instance([pages])], **kind))

    repair = unwarp.fix(path, output=tmp_path / "out")

    assert [(each.code, each.count, each.lost) for each in repair.findings] == [
        ("lost-events", 3, 23)
    ]
    assert [row[:5] for row in reported(tmp_path / "out")] == sorted(r[:5] for r in reported(path))
    assert "[20 EVENTS DROPPED]" in trace_cmd("report", tmp_path / "out")


@pytest.mark.parametrize("kind", KINDS)
def test_fix_keeps_the_whole_records_of_a_cut_file(kind, tmp_path):
    stamps = [np.cumsum(np.random.default_rng(n).integers(1, 10**6, 2000)).tolist() for n in (1, 2)]
    whole = saved(tmp_path, dat_of(*stamps, **kind), "whole")
    path = saved(tmp_path, whole.read_bytes()[:-3001])

    repair = unwarp.fix(path, output=tmp_path / "out")

    assert (repair.before.ok, repair.ok, repair.edits["salvage"] > 0) == (False, True, True)
    assert 2000 < repair.before.events < 4000
    assert reported(tmp_path / "out") == reported(whole)[: repair.before.events]


def test_a_cpu_number_that_was_lost_is_logged_as_a_guess(tmp_path):
    path = saved(tmp_path, bytes(dat_of([], [5, 6], version=7))[:-200])

    repair = unwarp.fix(path, output=tmp_path / "out")

    edit = json.loads(repair.log.read_text().splitlines()[-1])
    assert (edit["field"], edit["new"], edit["guess"]) == ("cpu_id", 0, True)
    assert [row[1] for row in reported(tmp_path / "out")] == [5, 6]


FORMS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "returns": lambda text: text.replace("\n", "\r").encode(),
    "open": lambda text: text.rstrip().encode(),
    "logged": lambda text: "".join(f"[ 1.000001] {n}" for n in text.splitlines(True)).encode(),
    "atrace -z": lambda text: b"TRACE:\n" + zlib.compress(text.encode()),
    "gzip": lambda text: gzip.compress(text.encode(), 6, mtime=0),
    "page": lambda text: f'<html><script class="trace-data">\n{text}</script></html>'.encode(),
    "latency": lambda text: bytes(TraceDat([Instance([b""])], latency_text=text)),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_changes_only_in_its_stamps(form, tmp_path):
    path = saved(tmp_path, FORMS[form](KERNEL_TEXT))

    out = rewritten(path, Mapped(lambda ns: ns + 90_000_010_999), tmp_path / "out").read_bytes()

    text = KERNEL_TEXT.replace(" 10.00000", " 100.00001")
    if form == "gzip":
        assert gzip.decompress(out) == text.encode()
    elif form == "latency":
        assert out.endswith(b"latency  \0" + text.encode())
    else:
        assert out == FORMS[form](text)


@pytest.mark.parametrize("kind", KINDS)
def test_trace_cmd_shows_a_latency_tracers_new_text(kind, tmp_path):
    text = "# tracer: irqsoff\n  bash-9       1d..3 {}us+: tick: n=1\n"
    path = saved(tmp_path, TraceDat([Instance([b""])], latency_text=text.format(12), **kind))

    out = rewritten(path, Offset(5000), tmp_path / "out")

    assert times(read(out)[0]) == [17_000]
    assert text.format(17) in trace_cmd("report", out)


def test_fix_sorts_text_and_leaves_out_only_damage_and_colours(tmp_path):
    lines = [f"a-1 [00{n % 2}] 1.00000{n}: tick: n={n}\n" for n in range(8)]
    lines[2] += " => caller\n"
    lines[5] = "CPU:1 [LOST 30 EVENTS]\n" + lines[5]
    given = [lines[n] for n in (2, 1, 0, 3, 4, 5, 6, 7)]
    given[3:4] = ["\x1b[31m", lines[3], "\x1b[0m1.000003: remains\n"]
    path = saved(tmp_path, "".join(["# tracer: nop\n", *given, "a-1 [000] 1.000009: tick: "]))

    repair = unwarp.fix(path, output=tmp_path / "out")

    assert (tmp_path / "out").read_text() == "".join(["# tracer: nop\n", *lines])
    assert [finding.code for finding in repair.findings] == ["lost-events"]


@pytest.mark.parametrize("by_ns", [-(10**11), 2**62])
@pytest.mark.parametrize("contents", [KERNEL_TEXT, dat_of([5])], ids=["text", "dat"])
def test_a_time_that_does_not_fit_is_refused(contents, by_ns, tmp_path):
    with pytest.raises(UnwarpError, match=r"in, byte \d+: the new time .* does not fit"):
        rewritten(saved(tmp_path, contents), Mapped(lambda ns: ns + by_ns), tmp_path / "out")


@pytest.mark.parametrize("kind", KINDS)
def test_merge_writes_the_times_that_it_would_give_ctf(kind, tmp_path):
    ticks = range(10**9, 3 * 10**9, 10**8)
    rows = (f"{ns},{drifted(ns) - 100},{drifted(ns) + 100}\n" for ns in ticks)
    samples = saved(tmp_path, "ticks,before_ns,after_ns\n" + "".join(rows), "reads.csv")
    reference = saved(tmp_path, dat_of([drifted(10**9)], clock="tai"), "reference")
    dat = dat_of([], ticks[1:-1], **kind)
    dat.instances[0].cpus[0] = M.page(10**9, b"")
    other = unwarp.Host(saved(tmp_path, dat), samples=samples)

    for to in ("same", "ctf"):
        assert unwarp.merge(reference, other, output=tmp_path / to, to=to).ok

    shown = [row[1] for row in reported(tmp_path / "same" / "in")]
    assert shown == [event["time_ns"] for event in dumped(tmp_path / "ctf" / "in")]
    assert max(abs(ns - drifted(own)) for ns, own in zip(shown, ticks[1:], strict=False)) <= 100
    assert (tmp_path / "same" / "reference").read_bytes() == reference.read_bytes()
    assert unwarp.fix(tmp_path / "same", output=tmp_path / "fixed").ok
    assert dumped(tmp_path / "fixed") == dumped(tmp_path / "same")
