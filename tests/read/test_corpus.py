"""Real CTF traces against the figures that babeltrace2 gives for them."""

import json
from collections import Counter
from functools import cache

import pytest

import unwarp
from support.command import run
from support.needs import shared, shared_names
from unwarp.api.dump import dump_pages
from unwarp.formats.find import open_traces
from unwarp.schema import Optional
from unwarp.timeline.selection import Selection

INPUTS = [name for group in ("ctf", "ctf-small", "lttng") for name in shared_names(f"{group}/*/")]


@cache
def _expectations(group):
    return json.loads(shared(f"{group}/expected.json").read_text())


def expected_for(name):
    group, trace = name.split("/")[:2]
    return _expectations(group)[trace]


def events_of(traces, warnings):
    for page in dump_pages(traces, Selection(), "jsonl", "absolute", warnings.append):
        yield from json.loads(b"[" + page.tobytes()[:-1].replace(b"\n", b",") + b"]")


@pytest.mark.parametrize("name", INPUTS)
def test_a_real_trace_reads_as_expected(name):
    expected = expected_for(name)
    if not expected.get("valid", True):
        done = run("check", shared(name), status=None)
        assert done.returncode in (1, 2)
        assert str(shared(name)) in done.stdout + done.stderr
        assert run("dump", shared(name), status=None).stderr
        return
    traces, warnings = open_traces([shared(name)]), []
    names, times, payload = Counter(), [], 0
    classes = [each for trace in traces for each in trace.metadata.event_classes]
    optional = {k for each in classes for k, t in each.payload.members if isinstance(t, Optional)}
    for event in events_of(traces, warnings):
        names[event["name"]] += 1
        times += [] if event["time_ns"] is None else [event["time_ns"]]
        payload += sum(
            v for k, v in event["fields"].items() if type(v) is int and k not in optional
        )
    report = unwarp.check(shared(name))

    assert (report.ok, warnings) == (True, [])
    assert (report.events, names) == (expected["events"], Counter(expected["by_name"]))
    assert report.discarded_events == expected["discarded_events"]
    assert report.discarded_packets == expected["discarded_packets"]
    assert payload % 2**64 == expected.get("payload_int_sum_mod_2_64", payload % 2**64)
    assert times == sorted(times)
    if expected["first_ns"] is None:
        assert (report.first_ns, report.last_ns, times) == (None, None, [])
        return
    # babeltrace2 rounds through a double unless the clock runs at 1 GHz.
    slack = int(any(s.clock.frequency != 10**9 for t in traces for s in t.streams if s.clock))
    assert abs(report.first_ns - expected["first_ns"]) <= slack
    assert abs(report.last_ns - expected["last_ns"]) <= slack
    excess = (sum(times) - expected["ts_sum_mod_2_64"] + 2**63) % 2**64 - 2**63
    assert abs(excess) <= slack * len(times)
    overlaps = sum(f.count for f in report.findings if f.code == "packet-overlap")
    assert overlaps == (expected.get("packet_overlaps") or 0)


def test_the_overlaps_of_the_2011_kernel_trace_are_benign():
    report = json.loads(run("check", "--json", shared("ctf/lttng-modules-2.0-pre5")).stdout)

    (overlap,) = [finding for finding in report["findings"] if finding["code"] == "packet-overlap"]
    assert (overlap["verdict"], overlap["count"], overlap["worst_ns"]) == ("benign", 179, 2_641)
    assert len(overlap["places"]) == 100
