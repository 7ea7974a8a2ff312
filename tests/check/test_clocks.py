"""Clocks of traces that are opened together."""

import pytest

import unwarp
from support.command import dumped
from support.ctf import Trace, kinds, packet
from support.ctf2 import field, fixed, fragments, structure

ONE, OTHER = (f'uuid = "{digit * 8}-0000-4000-8000-000000000000";' for digit in "12")
ABSOLUTE = "absolute = true;"


@pytest.mark.parametrize(
    ("first", "second", "verdict", "size_ns"),
    [
        (ONE, f"{ONE} offset = 999;", "benign", 999),
        (ONE, f"{ONE} offset = 5500;", "benign", 5_500),
        (ONE, f"{ONE} offset = 20000;", "fault", 20_000),
        (f"{ONE} offset_s = 37;", ONE, "fault", 37 * 10**9),
        (f"{ONE} {ABSOLUTE}", ONE, "fault", 0),
        (f"{ONE} {ABSOLUTE}", OTHER, "unexplained", 0),
        (ONE, OTHER, "unexplained", 0),
        ("", "", "unexplained", 0),
        (ONE, ONE, None, None),
        (f"{ONE} {ABSOLUTE}", f"{OTHER} {ABSOLUTE} offset_s = 5;", None, None),
    ],
)
def test_two_clocks(tmp_path, first, second, verdict, size_ns):
    for name, clock in (("a", first), ("b", second)):
        Trace(tmp_path / name, clock=f"freq = 1000000000; {clock}").stream(packet([10, 20]))

    report = unwarp.check(tmp_path)

    assert kinds(report) == ([("clock-mismatch", verdict)] if verdict else [])
    for finding in report.findings:
        assert finding.worst_ns == size_ns
        assert finding.places[0].file == str(tmp_path / "b" / "metadata")


def test_fix_gives_a_clock_that_was_sampled_twice_one_offset(tmp_path):
    for name, offset in (("a", 0), ("b", 5500)):
        clock = f"freq = 1000000000; offset = {offset}; {ONE}"
        Trace(tmp_path / "in" / name, clock=clock).stream(packet([10, 20]))

    unwarp.fix(tmp_path / "in", output=tmp_path / "out")

    assert [event["time_ns"] for event in dumped(tmp_path / "out")] == [10, 10, 20, 20]


@pytest.mark.parametrize(("uid", "found"), [("0", []), ("1", [("clock-mismatch", "unexplained")])])
def test_ctf_2_clocks_compare_if_they_name_one_origin(tmp_path, uid, found):
    header = structure(t=fixed(roles=["default-clock-timestamp"]))
    stream = field(
        "data-stream-class", default_clock_class_id="c", event_record_header_field_class=header
    )
    for name, own in (("a", "0"), ("b", uid)):
        origin = {"namespace": "lab", "name": "ptp", "uid": own}
        clock = field("clock-class", id="c", name="c", uid=name, frequency=1000, origin=origin)
        (folder := tmp_path / name).mkdir()
        (folder / "metadata").write_bytes(fragments(clock, stream, field("event-record-class")))
        (folder / "stream").write_bytes(b"\1\2")

    assert kinds(unwarp.check(tmp_path)) == found


def test_one_clock_with_two_frequencies_is_unexplained(tmp_path):
    for name, hertz in (("a", 1_000), ("b", 2_000)):
        Trace(tmp_path / name, clock=f"freq = {hertz}; {ONE}").stream(packet([10, 20]))

    assert kinds(unwarp.check(tmp_path)) == [("clock-mismatch", "unexplained")]
