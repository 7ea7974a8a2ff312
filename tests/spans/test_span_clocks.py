"""`fix` and `merge` on simulated fleets, whose true times are known."""

import json
from random import Random

import numpy as np
import pytest

import unwarp
from jobs.clocks import MS, SECOND, US, Clock
from jobs.fleet import Fleet, stamp
from jobs.formats.base import TODAY_NS
from jobs.formats.spans import WRITERS, identify, identity, otlp_lines
from jobs.traffic import Path
from support.needs import shared
from support.trace_processor import query
from unwarp.errors import UnwarpError


def simulated(callees, requests=120, queue_share=0, **wrong):
    names, random = dict.fromkeys([*callees, *"".join(callees.values())]), Random(7)
    paths = {(a, b): Path(400 * US, 100 * US, 0) for a in names for b in names}
    fleet = Fleet({name: callees.get(name, "") for name in names}, paths, 0.1, queue_share)
    spans = fleet.requests(random, [n * 2 * SECOND for n in range(requests)])
    stamp(spans, {name: wrong.get(name, Clock(SECOND, 0)) for name in names}, TODAY_NS)
    return spans


def errors_ns(path, spans):
    """Return, by machine, each event's time and bounds, less its true time."""
    truth = {
        identity(span.ident, at): (span.machine, TODAY_NS + instant)
        for span in spans
        for at, instant in enumerate(span.instants)
    }
    found = {}
    for event in unwarp.open(path):
        machine, true_ns = truth.pop(identify({"name": event.name, "fields": event.fields}))
        times = event.time_ns, event.earliest_ns, event.latest_ns
        found.setdefault(machine, []).append([np.nan if t is None else t - true_ns for t in times])
    assert not truth
    return {machine: np.array(rows).T for machine, rows in found.items()}


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize(("ppm", "action"), [(0, "shift"), (-90, "warp")])
def test_fix_moves_and_marks_only_the_wrong_machine(tmp_path, form, ppm, action):
    spans = simulated({"a": "bd", "b": "c"}, b=Clock(SECOND, -65 * MS, ppm))
    (tmp_path / "in").write_text(WRITERS[form][0](spans))

    repair = unwarp.fix(tmp_path / "in", output=tmp_path / "out")

    errors = {name: abs(own[0]).max() for name, own in errors_ns(tmp_path / "out", spans).items()}
    assert (repair.before.ok, repair.ok, repair.edits) == (False, True, {action: 1})
    assert errors.pop("b") < 100 * US
    assert max(errors.values()) < WRITERS[form][1]
    marks = (tmp_path / "out").read_text().count("unwarp.shift_ns")
    assert marks == sum(span.machine == "b" for span in spans)
    assert json.loads(repair.log.read_text().splitlines()[1])["clock"] == "b"
    assert not unwarp.fix(tmp_path / "out", output=tmp_path / "again").edits


def test_a_server_that_is_ahead_is_pointed_out_and_moved_only_on_request(tmp_path):
    spans = simulated({"a": "bc"}, b=Clock(SECOND, 65 * MS))
    (tmp_path / "in").write_text(otlp_lines(spans))

    unasked = unwarp.fix(tmp_path / "in", output=tmp_path / "same")
    asked = unwarp.fix(tmp_path / "in", output=tmp_path / "out", match="return")

    ((hint,),) = (each.places for each in unasked.findings)
    assert (unasked.ok, unasked.edits) == (False, {})
    assert hint.detail.startswith("b may be 64.5")
    assert [each.code for each in asked.findings] == []
    assert max(abs(own[0]).max() for own in errors_ns(tmp_path / "out", spans).values()) < 50 * US


def test_a_server_that_always_works_on_is_not_taken_to_be_ahead(tmp_path):
    spans = simulated({"a": "b"})
    for span in spans:
        span.stamps[1] += 65 * MS * (span.machine == "b")
    (tmp_path / "in").write_text(otlp_lines(spans))

    repair = unwarp.fix(tmp_path / "in", output=tmp_path / "out", match="return")

    assert (repair.findings, repair.edits) == ([], {})


def test_merge_joins_machines_across_files_and_formats(tmp_path):
    wrong = {"a": Clock(SECOND, 3600 * SECOND, 40), "c": Clock(SECOND, -65 * MS, -70)}
    spans = simulated({"a": "b", "b": "c"}, **wrong)
    paths = [tmp_path / name for name in ("OTLP", "Jaeger", "Zipkin")]
    for number, path in enumerate(paths):
        path.write_text(WRITERS[path.name][0](spans[number::3]))

    result = unwarp.merge(*paths, output=tmp_path / "out", reference="b")

    errors = errors_ns(tmp_path / "out", spans)
    assert (result.findings, len(result.clocks)) == ([], 3)
    assert max(np.quantile(abs(own[0]), 0.99) for own in errors.values()) < 100 * US
    # Only calls are certain, so a caller has a latest time, and a server an earliest.
    (_, early, late), (_, earliest, latest) = errors["a"], errors["c"]
    assert np.isnan(early).all()
    assert np.isnan(latest).all()
    assert late.min() >= 0 >= earliest.max()
    assert np.median(late) < MS
    assert np.median(earliest) > -MS
    assert "unwarp.shift_ns" not in (tmp_path / "out" / "OTLP").read_text()


def test_machines_that_no_call_links_are_kept_apart(tmp_path):
    spans = simulated({"a": "b"}, 20, b=Clock(SECOND, -65 * MS))
    others = [simulated({"x": "y"}, 20, y=Clock(SECOND, -9 * MS)), simulated({"z": ""}, 3)]
    for number, own in enumerate(others, 1):
        for span in own:
            span.ident += 1000 * number
        spans += own
    (tmp_path / "in").write_text(otlp_lines(spans))

    result = unwarp.merge(tmp_path / "in", output=tmp_path / "out")

    errors = errors_ns(tmp_path / "out", spans)
    assert [(each.id, each.count) for each in result.findings] == [("clock-mismatch/apart", 3)]
    assert [(c.name[-1], c.is_related, c.path) for c in result.clocks] == [
        *(("a", True, ()), ("b", True, ("in/a",))),
        *(("x", False, ()), ("y", False, ("in/x",)), ("z", False, ())),
    ]
    assert all(np.isnan(errors[name][1:]).all() for name in "xyz")
    assert not errors["x"][0].any()
    assert not errors["z"][0].any()
    assert abs(errors["y"][0]).max() < 200 * US


def test_a_few_messages_that_waited_in_a_queue_move_nothing(tmp_path):
    spans = simulated({"a": "b"}, 5, queue_share=1)
    (tmp_path / "in").write_text(otlp_lines(spans))

    unwarp.merge(tmp_path / "in", output=tmp_path / "out")

    assert (tmp_path / "out" / "in").read_bytes() == (tmp_path / "in").read_bytes()


def test_files_without_one_shared_call_are_refused(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(otlp_lines(simulated({name: ""}, 3)))

    with pytest.raises(UnwarpError, match="nothing relates the clock of b"):
        unwarp.merge(tmp_path / "a", tmp_path / "b", output=tmp_path / "out")


def test_merge_leaves_the_sound_production_trace_within_a_few_milliseconds(tmp_path):
    path = shared("other/zipkin-production.json")

    result = unwarp.merge(path, output=tmp_path / "out")

    old, new = (json.loads(each.read_text()) for each in (path, tmp_path / "out" / path.name))
    moves_us = [
        b.pop("timestamp", 0) - a.pop("timestamp", 0) for a, b in zip(old, new, strict=True)
    ]
    assert result.ok
    assert max(map(abs, moves_us)) < 5000
    assert [each["id"] for each in old] == [each["id"] for each in new]


def test_perfetto_shows_every_span_on_its_machine(tmp_path):
    spans = simulated({"a": "bc", "b": "c"}, 40, 0.3)
    for span in spans:  # so that requests overlap
        span.stamps = [each - span.instants[0] // SECOND * (SECOND - MS) for each in span.stamps]
    (tmp_path / "in").write_text(otlp_lines(spans))

    unwarp.export(tmp_path / "in", to="perfetto", output=tmp_path / "out")

    (rows,) = query(
        tmp_path / "out",
        "select s.name, ts, dur, p.name from slice s join track t on track_id = t.id "
        "left join thread_track tt on tt.id = t.id left join thread using (utid) "
        "left join process p using (upid) where dur > 0",
    )
    wanted = {f"s{s.ident}": (s.stamps[0], s.stamps[1] - s.stamps[0]) for s in spans}
    assert {name: (ts, dur) for name, ts, dur, _ in rows} == wanted
    assert {row[3] for row in rows} >= set("abc")
