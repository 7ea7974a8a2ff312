"""Clocks of traces that are opened together."""

import pytest

import unwarp
from support.ctf import Trace, kinds, packet

ONE, OTHER = (f'uuid = "{digit * 8}-0000-4000-8000-000000000000";' for digit in "12")
ABSOLUTE = "absolute = true;"


@pytest.mark.parametrize(
    ("first", "second", "verdict", "size_ns"),
    [
        (ONE, f"{ONE} offset = 999;", "benign", 999),
        (ONE, f"{ONE} offset = 1000;", "fault", 1_000),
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


def test_one_clock_with_two_frequencies_is_unexplained(tmp_path):
    for name, hertz in (("a", 1_000), ("b", 2_000)):
        Trace(tmp_path / name, clock=f"freq = {hertz}; {ONE}").stream(packet([10, 20]))

    assert kinds(unwarp.check(tmp_path)) == [("clock-mismatch", "unexplained")]
