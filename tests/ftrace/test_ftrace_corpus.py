"""Real traces, against their expected.json and trace-cmd."""

import json
import re
from collections import Counter
from itertools import pairwise

import pytest

from support.command import dumped
from support.ftrace import read, reported, times, trace_cmd
from support.needs import shared, shared_names

DATS = shared_names("ftrace/*.dat")


@pytest.mark.parametrize("name", DATS + shared_names("ftrace/*.txt"))
def test_events_match_the_expected_figures(name):
    expected = json.loads(shared("ftrace/expected.json").read_text())[shared(name).name]

    events, findings = read(shared(name))

    assert Counter(str(e.context["cpu_id"]) for e in events) == expected["by_cpu"]
    assert Counter(e.name for e in events) == expected["by_type"]
    assert (min(times(events)), max(times(events))) == (expected["first_ns"], expected["last_ns"])
    assert sum(times(events)) % 2**64 == expected["ts_sum_mod_2_64"]
    steps = sum(a.stream == b.stream and b.time_ns < a.time_ns for a, b in pairwise(events))
    assert steps == expected["per_cpu_backward_steps"]
    assert {finding.code for finding in findings} <= {"per-cpu-clock"}


@pytest.mark.parametrize("name", DATS)
def test_fields_agree_with_trace_cmd(name):
    events, _ = read(shared(name))

    for event, (*head, text) in zip(events, reported(shared(name), "-R"), strict=True):
        context = event.context
        assert [context["cpu_id"], event.time_ns, event.name, context["pid"]] == head[:4]
        assert context["comm"] == head[4] or context["comm"] == "<...>"
        key = f"({'|'.join(event.fields)})="
        pairs = re.findall(rf"{key}(.*?)(?= {key}|\Z)", text, re.S)
        assert pairs
        for key, printed, _ in pairs:
            value = event.fields[key]
            if isinstance(value, str):
                assert value.rstrip("\n") == printed
            elif isinstance(value, int):
                symbol = event.fields.get(f"{key}_symbol")  # newer versions add the address
                assert printed in (symbol, f"{symbol} ({value:#x})") or value == int(printed, 0)
            else:  # trace-cmd shows no value for bprint's arguments
                assert (event.name, key) == ("bprint", "buf")


def test_trace_printk_messages_agree_with_trace_cmd():
    path = shared("ftrace/arm64-v6-1.dat")

    fields = [event.fields for event in read(path)[0] if event.name == "bprint"]

    expected = [row[-1] for row in reported(path) if row[2] == "bprint"]
    assert [f"{f['ip_symbol']}: {f['message']}" for f in fields] == expected != []


@pytest.mark.parametrize("flags", [(), ("-N",), ("-R",), ("-l",), ("--ts-diff",)], ids=str)
@pytest.mark.parametrize("name", DATS)
def test_a_report_reads_as_the_file_it_came_from(name, flags, tmp_path):
    report = tmp_path / "report.txt"
    report.write_text(trace_cmd("report", "-t", *flags, shared(name)))

    def essence(event):
        return event.stream, event.time_ns, event.name, event.fields.get("next_pid")

    events, findings = read(report)

    assert list(map(essence, events)) == list(map(essence, read(shared(name))[0]))
    assert findings == []


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_trace_cmds_own_version_7_reads_like_version_6(compression, tmp_path):
    old, new = shared("ftrace/arm64-v6-1.dat"), tmp_path / "new.dat"
    trace_cmd("convert", "--file-version", 7, "--compression", compression, "-i", old, "-o", new)

    assert [e | {"trace": ""} for e in dumped(new)] == [e | {"trace": ""} for e in dumped(old)]
