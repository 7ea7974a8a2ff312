"""Two bags. Robot a's clock is the truth, and b's is off and drifts."""

from pathlib import Path

import numpy as np
import pytest

import unwarp
from support import bags
from support.bags import MS, SECOND, Row, delays, instants, read_by, sensor

NEAR_NS, FAR_NS, EXPOSURE_NS = 50_000, 600_000, 5 * MS
SENT = {"a": instants(1), "b": instants(2), "c": instants(3)}


def robots(folder, publishers="ab", offset_ns=3 * SECOND, ppm=25, has_publish=True, more=()):
    """Write both bags, and return when each message of b's really arrived."""
    offsets = {"a": (0, 0), "b": (offset_ns, ppm), "c": (-20 * SECOND, -10)}
    for seed, recorder in enumerate("ab"):
        rows, arrivals = list(more) if recorder == "b" else [], []
        for name in publishers:
            came = SENT[name] + delays(seed + ord(name), NEAR_NS if name == recorder else FAR_NS)
            stamps, sent = (read_by(SENT[name] - by, *offsets[name]) for by in (EXPOSURE_NS, 0))
            logged = read_by(came, *offsets[recorder])
            rows += sensor(f"/{name}/heat", stamps, logged, sent if has_publish else None)
            arrivals += came.tolist()
        bags.write(folder / f"{recorder}.mcap", rows)
    return np.sort(arrivals)


def merged(folder):
    return unwarp.merge(folder / "a.mcap", folder / "b.mcap", output=folder / "out")


def assert_placed(folder, true_ns, widest_ns, error_ns=100_000):
    events = [e for e in unwarp.open(folder / "out" / "b.mcap") if e.stream == "log"]
    times, earliest, latest = np.array([(e.time_ns, e.earliest_ns, e.latest_ns) for e in events]).T
    assert ((earliest <= true_ns) & (true_ns <= latest)).all()
    assert np.median(latest - earliest) < widest_ns
    assert abs(times - true_ns).max() < error_ns
    assert (bags.log_times(folder / "out" / "b.mcap") == times).all()


@pytest.mark.parametrize(("has_publish", "widest_ns"), [(True, 2 * MS), (False, 13 * MS)])
@pytest.mark.parametrize("offset_ns", [3 * SECOND, -700 * MS, 150 * MS])
def test_traffic_both_ways_lines_the_bags_up(tmp_path, has_publish, widest_ns, offset_ns):
    true_ns = robots(tmp_path, offset_ns=offset_ns, has_publish=has_publish)

    result = merged(tmp_path)

    a, b = (tmp_path / "out" / f"{name}.mcap" for name in "ab")
    assert (result.findings, [c.name for c in result.clocks]) == (
        [],
        ["a.mcap/recorder", "b.mcap/recorder"],
    )
    assert_placed(tmp_path, true_ns, widest_ns)
    assert (bags.log_times(a) == bags.log_times(tmp_path / "a.mcap")).all()
    assert (bags.stamps(b, "/a/heat") == SENT["a"] - EXPOSURE_NS).all()
    assert (bags.stamps(a, "/b/heat") == bags.stamps(b, "/b/heat")).all()
    assert abs(bags.stamps(b, "/b/heat") - SENT["b"] + EXPOSURE_NS).max() < 100_000


def test_what_only_the_moved_bag_holds_moves_with_it_and_keeps_its_latency(tmp_path):
    true_ns = instants(9)
    own = sensor("/b/camera", *(read_by(true_ns + by, 3 * SECOND, 25) for by in (0, 70 * MS)))
    robots(tmp_path, more=own)

    merged(tmp_path)

    assert abs(bags.stamps(tmp_path / "out" / "b.mcap", "/b/camera") - true_ns).max() < 100_000


def test_traffic_one_way_leaves_a_side_open(tmp_path):
    true_ns = robots(tmp_path, "a")

    merged(tmp_path)

    events = [e for e in unwarp.open(tmp_path / "out" / "b.mcap") if e.stream == "log"]
    assert {event.latest_ns for event in events} == {None}
    assert (np.array([event.earliest_ns for event in events]) <= true_ns).all()


def test_a_third_machines_messages_bound_neither(tmp_path):
    robots(tmp_path, "c")

    with pytest.raises(unwarp.UnwarpError, match=r"nothing relates the clock of b\.mcap"):
        merged(tmp_path)


def test_a_third_machine_does_not_disturb_the_others(tmp_path):
    true_ns = robots(tmp_path, "abc")

    assert merged(tmp_path).findings == []

    assert_placed(tmp_path, true_ns, 2 * MS)
    assert (
        abs(bags.stamps(tmp_path / "out" / "b.mcap", "/c/heat") - SENT["c"] + EXPOSURE_NS).max()
        < MS
    )


def test_equal_publish_and_log_times_are_no_evidence(tmp_path):
    for name, offset_ns in (("a", 0), ("b", SECOND)):
        texts = (bags.make("std_msgs/UInt32", n) for n in range(300))
        rows = zip(SENT["a"] + offset_ns, texts, strict=True)
        bags.write(tmp_path / f"{name}.mcap", [Row("/count", *each) for each in rows])

    with pytest.raises(unwarp.UnwarpError, match="nothing relates"):
        merged(tmp_path)


def test_clocks_so_close_that_either_robot_may_have_published_need_the_users_word(tmp_path):
    true_ns = robots(tmp_path, offset_ns=300_000, ppm=0)

    with pytest.raises(unwarp.UnwarpError, match=r"(?s)nothing relates.*--stamps"):
        merged(tmp_path)
    with unwarp.reading(stamps="/a/*=a,/b/*=b.mcap"):
        assert merged(tmp_path).findings == []

    assert_placed(tmp_path, true_ns, 2 * MS)


def test_a_slow_sensor_does_not_pass_for_the_other_robots(tmp_path):
    stamps_ns = SENT["b"] + 100 * MS  # by b's clock, which makes it look quicker to a
    for name, lag_ns in (("a", 51 * MS), ("b", 150 * MS)):
        bags.write(tmp_path / f"{name}.mcap", sensor("/b/scan", stamps_ns, stamps_ns + lag_ns))

    with pytest.raises(unwarp.UnwarpError, match="nothing tells which machine"):
        merged(tmp_path)


def test_a_topic_that_both_robots_publish_is_given_to_neither(tmp_path):
    for name, offset_ns in (("a", 0), ("b", 3 * SECOND)):
        rows = sensor("/chat", SENT["a"], SENT["a"] + offset_ns + MS)
        rows += sensor("/chat", SENT["b"] + 3 * SECOND, SENT["b"] + offset_ns + MS)
        bags.write(tmp_path / f"{name}.mcap", rows)

    with pytest.raises(unwarp.UnwarpError, match="nothing tells which machine"):
        merged(tmp_path)


def test_a_bag_that_the_first_release_merged_keeps_its_bounds():
    events = list(unwarp.open(Path(__file__).parent / "merged-version-1"))

    stamps = [each for each in events if each.name == "/scan.stamp"]
    assert [each.fields["header.stamp"] for each in stamps] == [each.time_ns for each in stamps]
    for event, true_ns in zip(stamps, bags.T0 + 100 * MS * np.arange(10), strict=True):
        assert event.earliest_ns is None
        assert true_ns + MS <= event.latest_ns < true_ns + 2 * MS


def calls(offset_ns):
    """Return the client's events and the server's: a step, a true time and a stamp."""
    came = SENT["a"] + delays(1, FAR_NS)
    times = SENT["a"], came, came + MS, came + MS + delays(2, FAR_NS)
    shown = [read_by(t, offset_ns * (step in (1, 2))) for step, t in enumerate(times)]
    events = [
        [
            (true_ns, bags.service_event(step, own, n), own)
            for n, (true_ns, own) in enumerate(zip(*both, strict=True))
        ]
        for step, both in enumerate(zip(times, shown, strict=True))
    ]
    return events[0] + events[3], events[1] + events[2]


@pytest.mark.parametrize("offset_ns", [3 * SECOND, -200_000])
def test_each_side_of_a_service_in_its_own_bag_bounds_both_ways(tmp_path, offset_ns):
    for name, events in zip("ab", sides := calls(offset_ns), strict=True):
        rows = [Row("/go/_service_event", own + NEAR_NS, raw) for _, raw, own in events]
        bags.write(tmp_path / f"{name}.mcap", rows)

    assert merged(tmp_path).findings == []

    assert_placed(tmp_path, np.sort([each[0] for each in sides[1]]) + NEAR_NS, 2 * MS)


@pytest.mark.parametrize("offset_ns", [3 * SECOND, -20 * MS])
def test_a_remote_server_in_one_bag_is_bounded_both_ways(tmp_path, offset_ns):
    client, server = calls(offset_ns)
    rows = [Row("/go/_service_event", true_ns + NEAR_NS, raw) for true_ns, raw, _ in client]
    rows += [Row("/go/_service_event", true_ns + FAR_NS, raw) for true_ns, raw, _ in server]

    result = unwarp.merge(bags.write(tmp_path / "a.mcap", rows), output=tmp_path / "out")

    events = [e for e in unwarp.open(tmp_path / "out") if e.stream.endswith("server")]
    assert result.findings == []
    for event, true_ns in zip(events, sorted(each[0] for each in server), strict=True):
        assert true_ns - 3 * MS < event.earliest_ns <= true_ns <= event.latest_ns < true_ns + 3 * MS
        assert event.fields["info.stamp"] == event.time_ns
