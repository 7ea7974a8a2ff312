"""Chrome's JSON and PyTorch's profiles, one file at a time."""

import json
from collections import Counter
from random import Random

import pytest

import unwarp
from support import profiles
from support.needs import shared
from unwarp import limits
from unwarp.formats.base import Rewrite
from unwarp.formats.copies import write_copy
from unwarp.formats.find import open_traces
from unwarp.retiming.shifts import Offset


def saved(tmp_path, events, **header):
    path = tmp_path / "trace.json"
    path.write_text(json.dumps({"traceEvents": events} | header))
    return path


def event(ph, name, ts, tid=1, **more):
    return {"ph": ph, "name": name, "ts": ts, "pid": 1, "tid": tid} | more


def shifted(path, by_ns):
    (trace,) = open_traces([path])
    write_copy(Rewrite(trace.retimed(Offset(by_ns)), lambda _: path.with_name("out.json")))
    return path.with_name("out.json")


def without_times(path):
    whole = profiles.load(path)
    events = [{k: v for k, v in e.items() if k not in ("ts", "dur")} for e in whole["traceEvents"]]
    return whole | {"traceEvents": events}


@pytest.mark.parametrize("generation", profiles.GENERATIONS)
def test_each_generation_is_read_to_the_nanosecond_and_in_time_order(tmp_path, generation):
    (records,), unit = profiles.training(Random(1), 1), 1000 if generation == 2022 else 1
    path = profiles.write(tmp_path / "a.json.gz", records, profiles.clock(7), generation, 0, 1)

    found = [each.time_ns for each in unwarp.open(path)]

    true_ns = sorted(profiles.TODAY_NS + 7 + at for at in profiles.instants(records))
    assert found == [each // unit * unit for each in true_ns]
    assert unwarp.check(path).findings == []


@pytest.mark.parametrize("name", ["collectives", "rank0"])
def test_a_real_profile_is_sound_and_a_shift_changes_nothing_but_its_times(tmp_path, name):
    path = tmp_path / "real.json.gz"
    path.write_bytes(shared(f"other/pytorch-{name}.json.gz").read_bytes())
    stamps_ns, report = profiles.stamps_ns(path), unwarp.check(path)

    out = shifted(path, -123_456_000)

    assert (report.findings, report.events, report.first_ns) == ([], len(stamps_ns), min(stamps_ns))
    assert profiles.stamps_ns(out) == [each - 123_456_000 for each in stamps_ns]
    assert without_times(out) == without_times(path)
    old, new = (
        [e["ts"] for e in profiles.load(p)["traceEvents"] if e["ph"] == "M"] for p in (path, out)
    )
    assert new == [each - 123_456 for each in old]


def test_events_of_one_time_come_in_the_order_of_their_nesting(tmp_path):
    events = [
        event("s", "flow", 10, id="0x1"),
        event("X", "next", 20, dur=5),
        event("X", "empty", 10, dur=0),
        event("X", "inner", 10, dur=4),
        {"ph": "E", "ts": 20, "pid": 1, "tid": 1},
        event("B", "outer", 10),
        event("X", "last", 14, dur=6),
    ]

    assert [each.name for each in unwarp.open(saved(tmp_path, events))] == [
        *("outer.begin", "inner.begin", "empty.begin", "flow.flow_start", "empty.end"),
        *("inner.end", "last.begin", "last.end", "outer.end", "next.begin", "next.end"),
    ]


def test_fields_name_the_thread_and_pair_the_ends_of_async_slices(tmp_path):
    events = [
        event("b", "get", 1, id=7, cat="net", args={"url": "é\n"}),
        event("b", "get", 2, tid=2, id=8, cat="net"),
        event("e", "get", 3, tid=2, id=7, cat="net"),
        event("e", "get", 4, id=8, cat="net"),
        event("X", "unfinished", "5.5", dur=-1),
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "main"}},
        {},
    ]

    found = list(unwarp.open(path := saved(tmp_path, events)))

    shown = [(e.time_ns, e.fields["thread"], e.fields["lane"], e.fields["slice"]) for e in found]
    assert shown == [
        *((1000, "async", 0, 0), (2000, "async", 1, 1), (3000, "async", 0, 0)),
        *((4000, "async", 1, 1), (5500, "main", 0, 4)),
    ]
    assert json.loads(found[0].fields["args"]) == {"url": "é\n"}
    assert profiles.load(shifted(path, -9000))["traceEvents"][4] == event(
        "X", "unfinished", "-3.5", dur=-1
    )
    assert [e.time_ns for e in unwarp.open(tmp_path / "out.json")] == [
        row[0] - 9000 for row in shown
    ]


def test_a_rule_finds_its_key_among_the_arguments(tmp_path):
    events = [event("i", "put", 10 * n, args={"job": n}) for n in range(3)]
    events += [event("X", "run", 10 * n + 3 + n, tid=2, dur=1, args={"job": n}) for n in range(3)]

    ordering = unwarp.order(saved(tmp_path, events), rule="put < run.begin by job")

    assert (ordering.pairs, ordering.certain) == (3, 3)


def test_long_and_rare_names_give_way_to_the_category(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PROFILE_NAMES", 2)
    names = ["a", "a", "b", "b", "rare", "x" * 81, "x" * 81, "x" * 81]
    path = saved(tmp_path, [event("i", name, at, cat="op") for at, name in enumerate(names)])

    found = list(unwarp.open(path))

    assert Counter(each.name for each in found) == {"a": 2, "b": 2, "op": 4}
    assert [each.fields["name"] for each in found] == names


def test_damage_costs_one_event_and_fix_leaves_sound_json(tmp_path):
    path = saved(tmp_path, [event("X", f"op{n}", n, dur=0.5) for n in range(9)])
    text = path.read_text().replace('"op4"', '"op "4" "')
    path.write_text(text[: text.index(', {"ph": "X", "name": "op8"')])

    repair = unwarp.fix(path, output=tmp_path / "fixed.json")

    assert {f.code: f.places[0].offset for f in repair.before.findings} == {
        "corrupt": text.index('4" "'),
        "truncated": path.stat().st_size,
    }
    kept = profiles.load(tmp_path / "fixed.json")["traceEvents"]
    assert ([each["ts"] for each in kept], repair.findings) == ([0, 1, 2, 3, 5, 6, 7], [])


def test_what_is_not_read_is_counted(tmp_path):
    events = [event("i", "a", 1), event("i", "b", "soon"), event("X", "c", 2, dur=[]), 12345]

    report = unwarp.check(saved(tmp_path, events, systemTraceEvents="# tracer: nop", samples=[]))

    assert [(f.code, f.verdict, f.count) for f in report.findings] == [
        ("corrupt", "unexplained", 3),
        ("missing-samples", "benign", 1),
    ]
    assert report.events == 1


def test_a_profile_without_events_opens_and_a_base_must_be_a_number(tmp_path):
    assert unwarp.check(saved(tmp_path, [])).events == 0
    with pytest.raises(unwarp.UnwarpError, match=r"baseTimeNanoseconds .* is today"):
        unwarp.check(saved(tmp_path, [], baseTimeNanoseconds="today"))
    path = saved(tmp_path, [event("i", "a", 0.001)], baseTimeNanoseconds=1.711964646e18)
    assert unwarp.check(path).first_ns == 1711964646_000000001
