"""What Perfetto's importer would make of an export."""

import struct
from collections import Counter

import pytest

import unwarp
from support.needs import shared
from support.perfetto import Parsed
from support.plain_ctf import kernel_like, plain_trace
from support.trace_processor import query

USER = "i32 vpid; i32 vtid; string procname;"
CALLS = [("app:call_entry", "u32 id; u32 n;"), ("app:call_exit", "u32 id; u32 n;"), ("note", "")]
ENTRY, EXIT, NOTE = range(3)
SWITCH = "string prev_comm; i32 prev_tid; i32 prev_prio; i32 prev_state; string next_comm;"
KERNEL = [
    ("sched_switch", SWITCH + " i32 next_tid; i32 next_prio;"),
    ("sched_waking", "string comm; i32 tid; i32 prio; i32 target_cpu;"),
    ("syscall_entry_read", "u32 fd;"),
    ("syscall_exit_read", "i32 ret;"),
    ("irq_handler_entry", "u32 irq; string name;"),
    ("irq_handler_exit", "u32 irq;"),
    ("lttng_statedump_process_state", "i32 tid; i32 pid; string name;"),
]


@pytest.fixture
def export(tmp_path):
    def run(*paths, **options):
        out = tmp_path / "out.pftrace"
        result = unwarp.export(*paths, output=out, to="perfetto", force=True, **options)
        parsed = Parsed(out)
        parsed.remarks = " ".join(result.remarks)
        return parsed

    return run


def switch(time, old, new, state=1):
    return time, "sched_switch", f"t{old}", old, 120, state, f"t{new}", new, 120


def calls(tmp_path, *events, name="t", **options):
    """Events are (time, class, id) in thread 8 of process 7."""
    own = [(time, kind, 7, 8, "app", *[id_, 0] * (kind != NOTE)) for time, kind, id_ in events]
    return plain_trace(tmp_path / name, CALLS, own, context=USER, **options)


def test_pairs_are_slices_on_their_threads_even_across_cpus(tmp_path, export):
    first = [(10, ENTRY, 7, 7, "main", 1, 5), (20, ENTRY, 7, 8, "helper", 1, 0)]
    first += [(25, NOTE, 7, 8, "helper")]
    second = [(30, EXIT, 7, 7, "main", 1, 6), (40, EXIT, 7, 8, "helper", 1, 0)]

    parsed = export(plain_trace(tmp_path / "t", CALLS, first, second, context=USER, cpus=True))

    assert parsed.outline() == [
        ("7/7 main", "app:call", 10, 30),
        ("7/8 helper", "app:call", 20, 40),
        ("7/8 helper", "note", 25, None),
    ]
    assert {"n": 5, "exit_n": 6, "cpu_id": 0, "exit_cpu_id": 1}.items() <= parsed.items[
        0
    ].arguments.items()
    assert parsed.items[0].category == "app:call_entry"
    assert "7 main" in map(parsed.track, parsed.descriptors)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (
            [(1, EXIT, 1), (2, ENTRY, 2), (3, ENTRY, 2), (4, EXIT, 2), (5, EXIT, 2), (6, ENTRY, 3)],
            [("_exit", 1, None), ("", 2, 5), ("", 3, 4), ("_entry", 6, None)],
        ),
        (
            [(1, ENTRY, 1), (2, ENTRY, 2), (3, EXIT, 1), (4, EXIT, 2)],
            [("", 1, 3), ("_entry", 2, None), ("_exit", 4, None)],
        ),
        ([(5, ENTRY, 1), (3, EXIT, 1)], [("_exit", 3, None), ("_entry", 5, None)]),
    ],
    ids=["cut at both ends", "overlapping", "time steps back"],
)
def test_an_edge_without_its_partner_is_an_instant(tmp_path, export, events, expected):
    parsed = export(calls(tmp_path, *events))

    assert [(i.name.removeprefix("app:call"), i.begin, i.end) for i in parsed.items] == expected


def test_entries_that_never_end_stay_within_perfettos_depth(tmp_path, export, monkeypatch):
    monkeypatch.setattr("unwarp.writers.perfetto.tracks._OUT_BYTES", 2048)
    entries = [(n, ENTRY, n) for n in range(1200)]

    parsed = export(calls(tmp_path, *entries, *[(2400 - n, EXIT, n) for n in range(1199, -1, -1)]))

    slices = [item for item in parsed.items if item.end]
    assert parsed.records == 2400
    assert len(slices) >= 250
    assert all(item.end == 2400 - item.begin for item in slices)


def test_two_threads_that_share_a_cpus_track_are_not_confused(tmp_path, export):
    events = [
        (time, kind, 1, 0) for time, kind in enumerate([ENTRY, ENTRY, EXIT, EXIT, ENTRY, EXIT])
    ]

    parsed = export(plain_trace(tmp_path / "t", CALLS, events, cpus=True))

    assert [(item.begin, item.end) for item in parsed.items if item.end] == [(4, 5)]
    assert {item.track for item in parsed.items} == {"t/CPU 0"}


def test_kernel_events_follow_the_thread_that_runs(tmp_path, export):
    first = [switch(1, 0, 51), (2, "syscall_entry_read", 3), switch(3, 51, 0, state=0x100)]
    first += [(4, "irq_handler_entry", 9, "eth0"), (5, "sched_waking", "t51", 51, 120, 1)]
    first += [(6, "irq_handler_exit", 9), (20, "lttng_statedump_process_state", 51, 50, "t51")]
    second = [switch(7, 0, 51), (8, "syscall_exit_read", -4), (9, "syscall_entry_read", 4)]
    second += [(10, "syscall_entry_read", 5), (11, "syscall_exit_read", 0)]

    parsed = export(plain_trace(tmp_path / "t", KERNEL, first, second, cpus=True))

    assert parsed.outline() == [
        ("50/51 t51", "syscall_read", 2, 8),
        ("t/CPU 0", "eth0", 4, 6),
        ("50/51 t51", "syscall_entry_read", 9, None),
        ("50/51 t51", "syscall_read", 10, 11),
        ("t/CPU 0", "lttng_statedump_process_state", 20, None),
    ]
    assert parsed.items[0].arguments["ret"] == -4
    (_, _), (cpu, out), (_, waking), (other_cpu, _) = parsed.scheduling
    own = out.sched_switch
    assert (cpu, other_cpu, out.timestamp, out.pid) == (0, 1, 3, 51)
    assert (own.prev_comm, own.prev_pid, own.prev_prio, own.prev_state) == ("t51", 51, 120, 0x800)
    assert (own.next_comm, own.next_pid, own.next_prio) == ("t0", 0, 120)
    assert (waking.sched_waking.pid, waking.sched_waking.target_cpu) == (51, 1)


def test_a_second_host_keeps_its_threads_and_cpus_apart(tmp_path, export):
    events = [switch(1, 0, 5), (2, "syscall_entry_read", 3), (3, "syscall_exit_read", 0)]
    hosts = [plain_trace(tmp_path / name, KERNEL, events, cpus=True) for name in "ab"]

    parsed = export(*hosts)

    assert [item.track for item in parsed.items] == ["5/5 t5", "10000005/10000005 t5"]
    assert [(cpu, e.sched_switch.next_pid) for cpu, e in parsed.scheduling] == [
        (0, 5),
        (100, 10_000_005),
    ]
    assert "b is from another host" in parsed.remarks


def test_every_kind_of_field_is_an_argument(tmp_path, export):
    fields = """string text; struct { i32 x; u32 list[2]; } point; u32 earliest_ns;
        floating_point { exp_dig = 8; mant_dig = 24; align = 8; } ratio;
        enum : u32 { a, b } kind; variant <kind> { u32 a; string b; } value;"""
    texts = ["é" * 5000, "x" * 100, b"bad\xff\0"]
    events = [(1, 0, text, -2, 3, 4, 9, struct.pack("<f", 0.25), 1, "s") for text in texts]

    parsed = export(plain_trace(tmp_path / "t", [("e", fields)], events))

    same = {"point": {"x": -2, "list": [3, 4]}, "field_earliest_ns": 9, "ratio": 0.25}
    assert [item.arguments for item in parsed.items] == [
        {"text": text, **same, "kind": 1, "value": {"b": "s"}} for text in [*texts[:2], "bad\\xff"]
    ]


def test_an_event_larger_than_any_buffer_is_written(tmp_path, export):
    text = "x" * (9 << 20)

    parsed = export(plain_trace(tmp_path / "t", [("e", "string s;")], [(1, 0, "a"), (2, 0, text)]))

    assert [item.arguments["s"] for item in parsed.items] == ["a", text]


def test_negative_times_are_shifted_and_that_is_said(tmp_path, export):
    parsed = export(calls(tmp_path, (500, ENTRY, 1), (900, EXIT, 1), (100, NOTE, 0), offset_s=-2))

    assert [(item.begin, item.end) for item in parsed.items] == [(0, None), (400, 800)]
    assert "shifted by +1.999999900 s" in parsed.remarks


def test_events_without_a_clock_keep_their_order_and_that_is_said(export):
    parsed = export(shared("ctf-small/bt-smalltrace"))

    assert [item.begin for item in parsed.items] == [0, 1000]
    assert "no clock" in parsed.items[0].track
    assert "2 events have no time" in parsed.remarks


def test_rules_become_flows_and_slices_that_tell_a_reversed_pair(tmp_path, export):
    classes = [("push", "u32 item;"), ("pop", "u32 item;")]
    pushes = [(10, "push", 1), (20, "push", 2), (70, "push", 3), (80, "push", 4)]
    pops = [(30, "pop", 1), (40, "pop", 2), (60, "pop", 3)]

    parsed = export(plain_trace(tmp_path / "t", classes, pushes, pops), rules="push < pop by item")

    spans = [item for item in parsed.items if item.track == "rules/push < pop by item"]
    assert [(s.name, s.begin, s.end, s.arguments["least_latency_ns"]) for s in spans] == [
        ("push < pop", 10, 30, 20),
        ("push < pop", 20, 40, 20),
        ("push < pop (reversed)", 60, 70, -10),
    ]
    flows = {(i.name, i.arguments["item"]): i.flows for i in parsed.items if i not in spans}
    assert [flows["push", n] == flows["pop", n] != [] for n in (1, 2, 3)] == [True] * 3
    assert flows["push", 4] == []
    assert len({flow for own in flows.values() for flow in own}) == 3


def test_a_merged_job_has_its_chains_and_its_bounds(merged_job, export):
    rule = "app:submit < dma_start < dma_done < app:complete by id"
    timeline = unwarp.open(merged_job).select(end="+1s")

    parsed = export(merged_job, rules=[rule], end="+1s")

    starts = {event["id"]: event for event in timeline.select("dma_start")}
    transfers = [item for item in parsed.items if item.name == "dma"]
    assert len(transfers) >= len(starts) - 1 > 100
    for item in transfers:
        event, arguments = starts[item.arguments["id"]], item.arguments
        assert (item.begin, arguments["earliest_ns"]) == (event.time_ns, event.earliest_ns)
        assert arguments["exit_earliest_ns"] <= item.end <= arguments["exit_latest_ns"]
    ends = Counter(flow for item in parsed.items for flow in item.flows)
    assert set(ends.values()) == {2}
    assert len(ends) == sum(item.track.startswith("rules/") for item in parsed.items)
    assert len(ends) >= 3 * len(transfers) - 3


def test_many_threads_and_lost_exits_leave_every_event_once(tmp_path, export):
    kernel_like(tmp_path / "t", 10_000)

    parsed = export(tmp_path / "t")

    assert parsed.records == 10_000
    switches = unwarp.open(tmp_path / "t").select("sched_switch")
    assert [(e.time_ns, e["cpu_id"], e["next_tid"]) for e in switches] == [
        (e.timestamp, cpu, e.sched_switch.next_pid)
        for cpu, e in parsed.scheduling
        if e.HasField("sched_switch")
    ]


@pytest.mark.parametrize("kind", ["kernel", "job"])
def test_perfettos_trace_processor_finds_what_our_copy_of_its_rules_does(
    tmp_path, export, merged_job, kind
):
    kernel_like(tmp_path / "t", 3000)
    rules = ["app:submit < dma_start < dma_done < app:complete by id"]
    parsed = (
        export(tmp_path / "t") if kind == "kernel" else export(merged_job, rules=rules, end="+1s")
    )

    errors, slices, [(flows,)], switches = query(
        tmp_path / "out.pftrace",
        "select name from stats where value > 0 and severity != 'info'",
        "select name, ts, dur from slice",
        "select count() from flow",
        "select ts, cpu, tid from sched join thread using(utid)",
    )

    assert set(errors) <= {("mismatched_sched_switch_tids",)}  # the generator draws them at random
    assert len(slices) > 1000
    assert Counter(slices) == Counter(
        (item.name, item.begin, (item.end or item.begin) - item.begin) for item in parsed.items
    )
    assert flows == len({flow for item in parsed.items for flow in item.flows})
    assert Counter(switches) == Counter(
        (event.timestamp, cpu, event.sched_switch.next_pid)
        for cpu, event in parsed.scheduling
        if event.HasField("sched_switch")
    )
    assert flows if kind == "job" else switches


def test_ktrace_calls_are_slices_named_after_the_call(export):
    path = shared("ktrace/netbsd-amd64-1.ktrace")
    call, *_ = (e for e in unwarp.open(path).select("SYSCALL") if e["name"] == "open")
    done, *_ = unwarp.open(path).select("SYSRET", begin=call.time_ns)

    first = next(item for item in export(path).items if item.name == "open")

    assert (first.begin, first.end) == (call.time_ns, done.time_ns)
    assert first.track.startswith(f"{call['pid']}/{call['tid']} ")


def test_systrace_has_scheduling_and_its_markers_are_slices(export):
    parsed = export(shared("ftrace/android-systrace-1.txt"))

    cpu, first = parsed.scheduling[0]
    assert (cpu, first.timestamp, first.pid) == (6, 538_064_659_000, 959)
    assert (first.sched_switch.prev_state, first.sched_switch.next_comm) == (1, "swapper/6")
    marked = ("7459/7591 RenderThread", "notifyFramePending", 538_738_762_000, 538_738_774_000)
    assert marked in parsed.outline()


def test_lttng_kernel_priorities_are_the_kernels(export):
    parsed = export(shared("ctf/bt-lttng-tracefile-rotation"), events="sched_switch")

    priorities = Counter(event.sched_switch.next_prio for _, event in parsed.scheduling)
    assert priorities.most_common(1)[0][0] == 120
