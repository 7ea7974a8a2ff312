"""Whatever the release offered and did, today's code offers and does."""

from pathlib import Path

import pytest

import unwarp
from release import pins

PINNED = pins.load()
MERGED = Path(__file__).with_name("merged-version-1")


@pytest.mark.parametrize("name", PINNED)
def test_pinned(name, tmp_path):
    if broken := list(pins.breaks(PINNED[name], pins.observe(name, tmp_path), name)):
        advice = f"If the release was wrong: python tests/release/record.py '{name}'"
        pytest.fail("\n".join([*broken, advice]), pytrace=False)


@pytest.mark.parametrize(
    ("pinned", "kept", "broken"),
    [
        ({"a": 1}, {"a": 1, "b": 2}, {"b": 2}),
        ({"a": {"b": [1]}}, {"a": {"b": [1]}}, {"a": {"b": [1, 2]}}),
        ({"offers": [1, 2]}, {"offers": [3, 2, 1]}, {"offers": [1, 3]}),
        ({"in_order": [1, 2]}, {"in_order": [1, 2, 3]}, {"in_order": [1, 3, 2]}),
        ({"required": [1]}, {"required": []}, {"required": [1, 2]}),
        tuple({"probes_ns": [2**60 + ns], "within_ns": 5} for ns in (0, 5, -6)),
    ],
)
def test_additions_pass_and_changes_fail(pinned, kept, broken):
    assert not list(pins.breaks(pinned, kept))
    assert list(pins.breaks(pinned, broken))


def test_a_stored_merge_keeps_its_bounds_and_its_map(tmp_path):
    """Its device counts microseconds from 410,000 s on the host's clock."""
    unwarp.merge(MERGED, output=tmp_path / "again")
    (map_file,) = (MERGED / "unwarp").glob("device*.json")

    for folder in (MERGED, tmp_path / "again"):
        events = list(unwarp.open(folder).select("irq"))
        assert [event["raw_ticks"] for event in events] == [500_000, 1_250_000, 1_750_000]
        for event in events:
            true_ns = 410_000 * 10**9 + event["raw_ticks"] * 1000
            assert event.earliest_ns <= true_ns <= event.latest_ns < event.earliest_ns + 10_000
            (time_ns,), _, _ = unwarp.sync(map_file).apply([event["raw_ticks"]])
            assert time_ns == pytest.approx(event.time_ns, rel=0, abs=10)
