"""The edit log tells all that was done, in a format that stays as it is."""

import json
from pathlib import Path

import unwarp
from support.command import dumped
from support.needs import ROOT

FROZEN = Path(__file__).with_name("edits-version-1.jsonl")
TRACE = ROOT / "examples/faults/irq-race-false-wrap"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_edits_alone_turn_the_input_into_the_output(tmp_path):
    header, *edits = lines(unwarp.fix(TRACE, output=tmp_path / "out").log)
    events = [[event["time_ns"], event["fields"]] for event in dumped(TRACE)]

    for edit in (edit for edit in edits if edit["action"] == "shift"):
        for event in events[-edit["events"] :]:
            event[0] += edit["shift_ticks"]
        assert events[-edit["events"]][0] == edit["new"]
    moved = list(events)
    for edit in (edit for edit in edits if edit["action"] == "move"):
        old, new, count = edit["old"], edit["new"], edit["events"]
        moved[new : new + count] = events[old : old + count]

    assert header["edits"] == len(edits)
    assert moved == [[event["time_ns"], event["fields"]] for event in dumped(tmp_path / "out")]


def test_a_log_has_all_the_keys_of_version_1(tmp_path):
    written = lines(unwarp.fix(TRACE, output=tmp_path / "out").log)

    assert written[0]["version"] == 1
    for new, old in zip(written, lines(FROZEN), strict=True):
        assert set(old) <= set(new)
        assert (old.get("action"), old.get("field")) == (new.get("action"), new.get("field"))
