"""The text forms: their columns, their fields, the ways they are saved, and their damage."""

import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.ftrace import KERNEL_TEXT, read, times, verdicts
from unwarp import limits
from unwarp.errors import UnwarpError

HEAD = "bash-9 [001] d..3 5.000001: "
LINE = HEAD + "tick: n=1\n"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "trace.txt"

    def load(text, **request):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(path, **request)

    return load


def essence(events):
    return [(e.time_ns, e.name, e.context, e.fields) for e in events]


@pytest.mark.parametrize(
    ("head", "time_ns", "context"),
    [
        ("  bash-9  [001]  5.000001:", 5_000_001_000, {}),
        ("  bash-9  [001] d..3  5.000000001:", 5_000_000_001, {"flags": "d..3"}),
        ("bash-9 (   12) [001] dNh2.  5.5:", 5_500_000_000, {"flags": "dNh2.", "tgid": 12}),
        ("bash-9 (-------) [001] .... 5.5:", 5_500_000_000, {"flags": "....", "tgid": -1}),
        ("bash-9 [001]-0x1  5.5: (+12)   ", 5_500_000_000, {"flags": "0x1"}),
        ("    bash-9       1d.h3  123us+:", 123_000, {"flags": "d.h3"}),
        ("    bash-9       1d.h3    0us :", 0, {"flags": "d.h3"}),
        ("wifi:             bash-9     [001]  5.5:", 5_500_000_000, {"instance": "wifi"}),
        ("  a-1 [2] b: c-9 [001] 5.5:", 5_500_000_000, {"comm": "a-1 [2] b: c"}),
        ("   irq/9-é-9 [1] 1700000000.123456789:", 1700000000123456789, {"comm": "irq/9-é"}),
    ],
)
def test_columns(head, time_ns, context, load):
    (event,), findings = load(f"# tracer: nop\n{head} tick: n=1\n")

    assert (event.time_ns, event.name, event.fields, findings) == (time_ns, "tick", {"n": 1}, [])
    assert event.context == {"cpu_id": 1, "pid": 9, "comm": "bash"} | context


@pytest.mark.parametrize(
    ("rest", "name", "fields"),
    [
        ("e: a=-1 b=0xff c=007 d=x y e=", "e", {"a": -1, "b": 255, "c": 7, "d": "x y", "e": ""}),
        ("e: a=18446744073709551615", "e", {"a": 2**64 - 1}),
        ("e: a=18446744073709551616 p=00001234", "e", {"a": str(2**64), "p": "00001234"}),
        ("e: dev 8,0 a=b=c, d=5 [ns]", "e", {"a": "b=c", "d": 5, "text": "dev 8,0"}),
        ("e: text=1 a=2 a=3", "e", {"text": 1, "a": 2, "a_2": 3}),
        ("e: vec=1 [action=TIMER]", "e", {"vec": 1, "action": "TIMER"}),
        ("e:", "e", {"text": ""}),
        ("e: a=1\n  b=2", "e", {"a": 1, "text": "  b=2"}),
        ("print: f: a=1\nsecond\n\nthird", "print", {"text": "f: a=1\nsecond\n\nthird"}),
        ("<stack trace>\n => f\n => g", "kernel_stack", {"text": " => f\n => g"}),
        ("f.isra.0 <-g", "function", {"ip_symbol": "f.isra.0", "parent_ip_symbol": "g"}),
        ("sys_read(fd: 3, count: 10)", "sys_enter_read", {"text": "(fd: 3, count: 10)"}),
        ("sys_read -> 0x10", "sys_exit_read", {"ret": 16}),
        ("9:120:R   + [001] 7:120:S a", "9", {"text": "120:R   + [001] 7:120:S a"}),
        ("?? what", "unnamed", {"text": "?? what"}),
        (
            "sched_wakeup: a:1 b:7 [-1] success=1 CPU:002",
            "sched_wakeup",
            {"comm": "a:1 b", "pid": 7, "prio": -1, "success": 1, "target_cpu": 2},
        ),
        (
            "sched_switch: k/0:1:7 [120] D|K ==> a b:8 [0]",
            "sched_switch",
            {"prev_comm": "k/0:1", "prev_pid": 7, "prev_prio": 120, "prev_state": "D|K"}
            | {"next_comm": "a b", "next_pid": 8, "next_prio": 0},
        ),
    ],
)
def test_fields(rest, name, fields, load):
    (event,), findings = load(f"{HEAD}{rest}\n")

    assert (event.name, event.fields, findings) == (name, fields, [])


def test_a_key_is_an_integer_only_if_it_always_is(load):
    events, _ = load(f"{HEAD}e: a=1 b=2\n{HEAD}e: a=3 b=x c=4\n{HEAD}f: b=5\n")

    assert [e.fields for e in events] == [{"a": 1, "b": "2"}, {"a": 3, "b": "x", "c": 4}, {"b": 5}]


def test_a_name_with_ever_new_keys_is_kept_as_text(load):
    events, _ = load("".join(f"{HEAD}e: k{n}={n}\n" for n in range(100)))

    assert [events[0].fields, events[-1].fields] == [{"k0": 0}, {"text": "k99=99"}]


def test_function_graph_needs_its_time_column(load):
    (event,), _ = load("# tracer: function_graph\n  360.774522 |   1)   0.541 us    |  f();\n")
    assert (event.stream, event.time_ns, event.name) == ("cpu1", 360_774_522_000, "funcgraph")

    with pytest.raises(UnwarpError, match="funcgraph-abstime"):
        load("# tracer: function_graph\n 1)   0.541 us    |  f();\n")


VIEWER = "<!DOCTYPE html>\n<title>Android System Trace</title>\n<script>'# tracer: '\n"
PAGE = f"""{VIEWER}{"var x;" * 20_000}</script>
<script class="trace-data" type="application/text">\nPROCESS DUMP\n</script>
<script class="trace-data" type="application/text">\n{KERNEL_TEXT}  </script>
<script class="trace-data" type="application/text">{{"traceEvents": []}}</script>
"""
JAVASCRIPT = KERNEL_TEXT.replace("\n", "\\n\\\n")
SAVED = {
    "crlf": KERNEL_TEXT.replace("\n", "\r\n"),
    "cr": KERNEL_TEXT.replace("\n", "\r"),
    "padded": KERNEL_TEXT.replace("\n", "  \n"),
    "bom": KERNEL_TEXT.encode("utf-8-sig"),
    "powershell": KERNEL_TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16be": KERNEL_TEXT.encode("utf-16be"),
    "trace_pipe": KERNEL_TEXT[KERNEL_TEXT.index("          <idle>") :],
    "atrace": "capturing trace... done\nTRACE:\n" + KERNEL_TEXT,
    "atrace -z": b"capturing trace... done\nTRACE:\n" + zlib.compress(KERNEL_TEXT.encode()),
    "systrace": PAGE,
    "old systrace": f'{VIEWER}var linuxPerfData = "\\\n{JAVASCRIPT}\\n";\n  </script>\n</html>',
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("window_bytes", [7, 1 << 20])
def test_every_way_of_saving_gives_the_same_events(form, window_bytes, load):
    expected, _ = load(KERNEL_TEXT)

    events, findings = load(SAVED[form], window_bytes=window_bytes)

    assert sorted(times(events)) == [10**10 + 1000 * n for n in range(1, 8)]
    assert (essence(events), findings) == (essence(expected), [])


def test_offsets_point_at_the_lines(load):
    events, _ = load(PAGE, window_bytes=100)

    assert PAGE[events[-1].offset :].startswith("            bash-9       [001] ..s..")


def test_losses_are_counted_from_markers_and_the_header(load):
    header = "# tracer: nop\n# entries-in-buffer/entries-written: 2/1002   #P:2\n"
    markers = "CPU:1 [LOST 30 EVENTS]\nCPU:0 [LOST EVENTS]\nCPU:1 [4 EVENTS DROPPED]\n"

    events, (finding,) = load(f"{header}{HEAD}print: hello\n{markers}{LINE}")

    assert (finding.code, finding.count, finding.lost) == ("lost-events", 4, 1034)
    assert [event.fields for event in events] == [{"text": "hello"}, {"n": 1}]


def test_times_without_a_decimal_point_are_not_passed_off_as_nanoseconds(load):
    events, findings = load("bash-9 [001] d..3 123456789: tick: n=1\n")

    assert (times(events), verdicts(findings)) == ([123456789], [("clock-unit", "unexplained")])


@pytest.mark.parametrize(
    ("middle", "verdict"),
    [
        ("\0" * 5_000_000 + "\n", "fault"),
        (HEAD + "tick: n\0\0\0\n", "fault"),
        ("1] d..3 5.000001: tick: n=1\n", "fault"),
        ("bash-9 [001] d..3 99999999999.000001: tick: n=1\n", "fault"),
        ("bash-9 [99999] d..3 5.000001: tick: n=1\n", "fault"),
        ("Connection reset\n" * 5000, "unexplained"),
    ],
    ids=range(6),
)
def test_damaged_lines_are_skipped_and_reported(middle, verdict, load):
    events, findings = load(LINE + middle + LINE)

    assert [event.fields for event in events] == [{"n": 1}] * 2
    assert verdicts(findings) == [("corrupt", verdict)]
    assert findings[0].places[0].offset == len(LINE)


def test_ones_that_overwrite_the_start_of_a_line_are_not_part_of_a_value(tmp_path):
    line = LINE.encode()
    (tmp_path / "trace").write_bytes(line + line[:-1] + b"\xff" * len(line) + b"\n" + line)

    events, findings = read(tmp_path / "trace")

    assert (len(events), verdicts(findings)) == (2, [("corrupt", "fault")])


@given(size=st.integers(4, len(LINE) - 1))
def test_a_cut_line_is_reported_and_gives_no_wrong_time(size, load):
    events, findings = load(LINE * 2 + LINE[:size])

    assert times(events) == [5_000_001_000] * (2 + (size >= len(HEAD) - 1))
    assert verdicts(findings) == [("truncated", "benign" if "n=" in LINE[:size] else "fault")]


def test_too_many_kinds_of_event_are_refused(load):
    with pytest.raises(UnwarpError, match=r"byte \d+: the text has too many kinds of event"):
        load("".join(f"{HEAD}e{n}:\n" for n in range(limits.FTRACE_TEXT_KINDS + 1)))


def test_an_empty_trace_has_no_events_but_an_unknown_layout_is_refused(load):
    assert load("# tracer: nop\n#\n") == ([], [])

    with pytest.raises(UnwarpError, match="no line is an ftrace event; the first is '9 1 500"):
        load("# tracer: nop\n9 1 5000001 tick\n")


def test_a_document_that_quotes_a_trace_is_not_one(load):
    with pytest.raises(UnwarpError, match="not a trace in a supported format"):
        load("Notes\nWe saw\nthis:\n" + LINE + "and\nmore\n")


@pytest.mark.parametrize(
    "dress",
    [
        "[   71.000001] {}",
        "<0>[   71.000001][  T123] {}",
        "[Fri Dec 25 19:00:00 2026] {}",
        "Dec 25 19:00:00 box kernel: [   71.000001] {}",
        "2026-12-25T19:00:00.123456+00:00 box kernel: {}",
        "0,812,71000001,-;{}",
        "> > {}",
        "\x1b[1;32m{}\x1b[0m",
        "\x1b[32m[   71.000001] \x1b[m\x1b[K{}",
    ],
)
@pytest.mark.parametrize("window_bytes", [7, 1 << 20])
def test_prefixes_and_colours_change_no_event(dress, window_bytes, load):
    expected, _ = load(KERNEL_TEXT)
    text = "".join(dress.format(line) + "\n" for line in KERNEL_TEXT.splitlines())

    events, findings = load(text, window_bytes=window_bytes)

    assert (essence(events), findings) == (essence(expected), [])


def test_an_unknown_prefix_or_a_colour_in_the_middle_of_a_file_changes_no_event(load):
    odd = ["(console)     bash-9       1d..3 5000001us : tick: n=1\n", "node7|" + " " * 12 + LINE]
    odd.append(LINE.replace("000", "0\x1b[31m0\x1b[m0"))

    events, findings = load(LINE * 3000 + "".join(odd))

    assert (essence(events), findings) == (essence(events[:1]) * 3003, [])


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("$ cat trace\n", "", ("skipped-lines", "benign")),
        ("ck: n=1\n", "", ("corrupt", "unexplained")),
        ("#" + LINE, "", ("corrupt", "unexplained")),
        ("", "    bash-9 [001] d..3 5.0x0001: tick: n=1\n", ("corrupt", "fault")),
    ],
)
def test_a_skipped_line_is_counted_wherever_it_stands(before, after, expected, load):
    events, findings = load(before + LINE + after)

    assert ([e.fields for e in events], verdicts(findings)) == ([{"n": 1}], [expected])
    assert [place.offset for place in findings[0].places] == [len(LINE) if after else 0]
