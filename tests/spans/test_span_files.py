"""Reading and writing OTLP, Jaeger and Zipkin. Python's own JSON reader is the referee."""

import json
import pickle

import pytest

import unwarp
from support.needs import shared
from unwarp.errors import UnwarpError
from unwarp.formats.find import open_traces

T0, US, MS = 1_700_000_000_123_456_789, 10**3, 10**6
TRACE = "5b8efff798038103d269b633813fc60c"


def otlp(resource, *spans):
    tags = [{"key": key, "value": {"stringValue": text}} for key, text in resource.items()]
    return {"scopeSpans": [{"spans": spans}], "resource": {"attributes": tags}}


def span(own, parent, kind, begin_ns, length_ns=MS, **more):
    times = {"startTimeUnixNano": str(T0 + begin_ns), "endTimeUnixNano": T0 + begin_ns + length_ns}
    return {"traceId": TRACE, "spanId": own, "parentSpanId": parent, "kind": kind, **times, **more}


def call(early_ns=65 * MS, client=None, server=None, **more):
    served = span("bb" * 8, "aa" * 8, 2, 500 * US - early_ns) | more
    return [
        otlp(client or {"host.name": "web"}, span("aa" * 8, "", 3, 0, 2 * MS)),
        otlp(server or {"host.name": "db"}, served),
    ]


@pytest.fixture
def saved(tmp_path):
    def save(document, name="spans.json"):
        (tmp_path / name).write_text(
            document if isinstance(document, str) else json.dumps(document)
        )
        return tmp_path / name

    return save


def ids(path):
    return [finding.id for finding in unwarp.check(path).findings]


SKEWED = ["causality/untied", "clock-mismatch/behind"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda groups: {"resourceSpans": groups},
        lambda groups: {"batches": groups},
        lambda groups: {"result": {"resourceSpans": groups}},
        lambda groups: [{"resourceSpans": [each]} for each in groups],
        lambda groups: "\r\n\r\n".join(json.dumps({"resourceSpans": [each]}) for each in groups),
        lambda groups: '{"resourceLogs":[]}\n' + json.dumps({"resourceSpans": groups}),
        lambda groups: "\ufeff" + json.dumps({"resourceSpans": groups}, indent=2),
    ],
)
def test_otlp_is_read_to_the_nanosecond_however_it_is_wrapped(saved, wrap):
    path = saved(wrap(call(events=[{"timeUnixNano": str(T0 - 64 * MS), "name": "row"}])))

    found = [(e.time_ns - T0, e.name, e.fields["process"]) for e in unwarp.open(path)]

    assert found == [
        (-64_500_000, "server.begin", "db"),
        (-64_000_000, "event", "db"),
        (-63_500_000, "server.end", "db"),
        (0, "client.begin", "web"),
        (2_000_000, "client.end", "web"),
    ]
    assert ids(path) == SKEWED


@pytest.mark.parametrize(
    ("more", "is_found"),
    [
        ({"kind": "SPAN_KIND_SERVER", "parentSpanId": "AA" * 8, "traceId": TRACE[16:]}, True),
        ({"kind": 5}, True),
        ({"kind": 1}, False),
        ({"traceId": "11" * 16}, False),
        ({"parentSpanId": "", "links": [{"traceId": TRACE, "spanId": "aa" * 8}]}, False),
        ({"early_ns": 500 * US}, False),
        ({"early_ns": 500 * US + 1}, True),
        ({"early_ns": 0, "endTimeUnixNano": T0 + 900 * MS}, False),
        ({"server": {"host.name": "web", "service.name": "other"}}, False),
        ({"server": {"host.name": "web", "host.id": "other"}}, True),
        ({key: {"k8s.node.name": "n", "host.name": key} for key in ("client", "server")}, False),
        ({k: {"host.name": "localhost", "service.name": k} for k in ("client", "server")}, True),
    ],
)
def test_only_a_call_that_another_machine_serves_early_is_a_fault(saved, more, is_found):
    assert ids(saved({"resourceSpans": call(**more)})) == SKEWED * is_found


def test_a_span_that_is_exported_twice_is_still_a_caller(saved):
    assert ids(saved({"resourceSpans": call() * 2})) == SKEWED


@pytest.mark.parametrize(("early_ns", "is_found"), [(956_789, False), (1_956_789, True)])
@pytest.mark.parametrize("host", ["db", "web"])
def test_starts_on_whole_milliseconds_may_be_that_much_early(saved, host, early_ns, is_found):
    groups = call(early_ns, server={"host.name": host})
    paths = [saved({"resourceSpans": [each]}, f"{n}.json") for n, each in enumerate(groups)]

    assert unwarp.check(*paths).ok != is_found


@pytest.mark.parametrize(
    ("more", "finding", "events"),
    [
        ({"startTimeUnixNano": "soon"}, "skipped-lines/unreadable-span-times", 2),
        ({"startTimeUnixNano": "9" * 30}, "skipped-lines/unreadable-span-times", 2),
        ({"startTimeUnixNano": "0"}, "skipped-lines/timeless-spans", 2),
        ({"endTimeUnixNano": T0}, "backward-step/inverted-span", 4),
    ],
)
def test_odd_times_are_counted_and_kept(saved, tmp_path, more, finding, events):
    path = saved({"resourceSpans": call(0, **more)})

    repair = unwarp.fix(path, output=tmp_path / "out")

    assert ([each.id for each in repair.findings], repair.before.events) == ([finding], events)
    assert (tmp_path / "out").read_bytes() == path.read_bytes()


OTHER = {"key": "a", "value": {"intValue": "1"}}


@pytest.mark.parametrize("tags", [{}, *({"attributes": each} for each in (None, [], [OTHER]))])
def test_fix_changes_the_times_and_adds_its_mark_and_nothing_else(saved, tmp_path, tags):
    unwarp.fix(saved({"resourceSpans": call(**tags)}), output=tmp_path / "out")

    mark = {"key": "unwarp.shift_ns", "value": {"intValue": "65000000"}}
    wanted = call(0, attributes=[*(tags.get("attributes") or []), mark])
    assert (tmp_path / "out").read_text().count("\n") == 0
    assert json.loads((tmp_path / "out").read_text()) == json.loads(
        json.dumps({"resourceSpans": wanted})
    )


def test_a_second_move_is_added_to_the_mark(saved, tmp_path):
    mark = {"key": "unwarp.shift_ns", "value": {"intValue": "-7"}}

    unwarp.fix(saved({"resourceSpans": call(attributes=[mark])}), output=tmp_path / "out")

    served = json.loads((tmp_path / "out").read_text())["resourceSpans"][1]["scopeSpans"][0]
    assert served["spans"][0]["attributes"] == [{**mark, "value": {"intValue": "64999993"}}]


def jaeger(reference="CHILD_OF", warnings=None):
    def record(own, kind, begin_us, length_us, **more):
        times = {"startTime": T0 // US + begin_us, "duration": length_us, "processID": f"p{own}"}
        tags = [{"key": "span.kind", "type": "string", "value": kind}]
        return {"traceID": TRACE, "spanID": own, **times, "tags": tags, **more}

    references = [{"refType": reference, "traceID": TRACE, "spanID": "0000000000000001"}]
    served = record("2", "server", -64_500, 1000, references=references, warnings=warnings)
    processes = {
        f"p{n}": {"serviceName": "shop", "tags": [{"key": "ip", "type": "int64", "value": ip}]}
        for n, ip in ((1, 167772161), (2, -1062731775))
    }
    spans = [record("1", "client", 0, 2000), served]
    return {"traceID": TRACE, "spans": spans, "processes": processes}


@pytest.mark.parametrize("wrap", [lambda trace: trace, lambda trace: {"data": [trace]}])
def test_jaeger_names_machines_by_their_addresses(saved, wrap):
    _, behind = unwarp.check(saved(wrap(jaeger()))).findings

    assert behind.places[0].detail == "192.168.0.1 is at least 64.499 ms behind 10.0.0.1."


def test_jaegers_links_and_its_own_adjustments_are_no_evidence(saved):
    adjusted = jaeger(warnings=["This span's timestamps were adjusted by 3ms"])
    spared = jaeger(warnings=["clock skew adjustment disabled; not applying calculated delta"])

    assert ids(saved(jaeger("FOLLOWS_FROM"))) == []
    assert ids(saved(adjusted)) == ["moved-events/adjusted-by-jaeger"]
    assert ids(saved(spared)) == SKEWED


def test_spans_whose_processes_were_cut_off_keep_clocks_of_their_own(saved):
    text = json.dumps(jaeger())

    assert ids(saved(text[: text.index('"processes"')])) == [*SKEWED, "truncated/cut-spans"]


def test_a_damaged_line_costs_only_that_line(saved, tmp_path):
    lines = [json.dumps({"resourceSpans": [each]}) for each in call(0) * 2]
    lines[1] = lines[1][:90]

    repair = unwarp.fix(saved("\n".join(lines)), output=tmp_path / "out")

    assert [each.id for each in repair.before.findings] == ["corrupt/spans"]
    assert (repair.ok, repair.after.events) == (True, 6)
    assert len([json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]) == 4


def test_a_file_that_was_pasted_with_its_fence_is_read_and_the_fence_is_named(saved):
    path = saved(f"```json\n{json.dumps({'resourceSpans': call(0)}, indent=1)}\n```\n")

    assert (ids(path), unwarp.check(path).events) == (["corrupt/spans"], 4)


def test_a_file_without_spans_is_sound(saved):
    assert unwarp.check(saved({"resourceSpans": []})).events == 0


def test_what_is_not_read_says_how_to_get_what_is(saved):
    with pytest.raises(UnwarpError, match="/api/v2"):
        unwarp.check(saved([{"traceId": "1", "id": "1", "duration": 1, "binaryAnnotations": []}]))
    (path := saved("")).write_text(json.dumps({"resourceSpans": call()}), "utf-16")
    with pytest.raises(UnwarpError, match="iconv"):
        unwarp.check(path)


def test_a_stream_travels_to_a_worker_without_the_other_machines(saved):
    (trace,) = open_traces([saved({"resourceSpans": call(name="only the server's")})])

    packed = [pickle.dumps(stream) for stream in trace.streams]

    assert [b"only the server's" in each for each in packed] == [False, True]


def test_the_real_skew_is_mended_as_zipkin_centres_it(tmp_path):
    path = shared("other/zipkin-skew.json")

    repair = unwarp.fix(path, output=tmp_path / "out")

    old, new = (json.loads(each.read_text()) for each in (path, tmp_path / "out"))
    shift_us = old[3]["timestamp"] + (old[3]["duration"] - old[1]["duration"]) // 2
    shift_us -= old[1]["timestamp"]
    mark = {"unwarp.shift_ns": str(shift_us * US)}
    moved = [each | {"timestamp": each["timestamp"] + shift_us, "tags": mark} for each in old[:2]]
    assert (repair.before.ok, repair.ok, new) == (False, True, moved + old[2:])


def test_the_real_production_trace_is_sound_though_servers_end_late(tmp_path):
    path = shared("other/zipkin-production.json")

    repair = unwarp.fix(path, output=tmp_path / "out")
    (returns,) = unwarp.order(path, rule="return").links

    assert (repair.before.ok, repair.edits) == (True, {})
    assert (tmp_path / "out").read_bytes() == path.read_bytes()
    assert (returns.pairs, returns.backwards) == (288, 15)
