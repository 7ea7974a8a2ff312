"""One bag: which stamps move to the recorder's clock, and which are left. Truth is simulated."""

import numpy as np
import pytest

import unwarp
from support import bags
from support.bags import MS, SECOND, T0, Row, delays, instants, read_by, sensor
from unwarp.formats.mcap.lags import Kind, judged

TRUE, CAMERA = instants(1), instants(2)
ARRIVALS = TRUE + delays(1, MS)
SLOW_CAMERA = sensor("/camera", CAMERA, CAMERA + delays(2, 80 * MS))


def merged(tmp_path, rows, **options):
    path = bags.write(tmp_path / "in.mcap", rows)
    result = unwarp.merge(path, output=tmp_path / "out", **options)
    return tmp_path / "out" / "in.mcap", [each.id for each in result.findings]


def found(tmp_path, rows):
    return {each.id for each in unwarp.check(bags.write(tmp_path / "in.mcap", rows)).findings}


@pytest.mark.parametrize(
    ("offset_ns", "ppm"),
    [(2 * SECOND, 40), (5 * MS, 0), (-400 * MS, -60), (-37 * SECOND, 0), (900 * SECOND - T0, 25)],
)
@pytest.mark.parametrize("command", [unwarp.merge, unwarp.fix])
def test_a_sensor_is_put_on_the_recorders_clock_and_a_slow_camera_stays(
    tmp_path, offset_ns, ppm, command
):
    rows = sensor("/lidar", read_by(TRUE, offset_ns, ppm), ARRIVALS) + SLOW_CAMERA
    assert "clock-mismatch/other-stamps" in found(tmp_path, rows)

    result = command(tmp_path / "in.mcap", output=f"{tmp_path}/out/")

    out = tmp_path / "out" / "in.mcap"
    assert result.findings == []
    assert abs(bags.stamps(out, "/lidar") - TRUE - MS).max() < 100_000  # late by the least latency
    assert (bags.stamps(out, "/lidar") <= ARRIVALS).all()
    assert (bags.stamps(out, "/camera") == CAMERA).all()
    assert (bags.log_times(out) == bags.log_times(tmp_path / "in.mcap")).all()


@pytest.mark.parametrize("max_latency_ns", [None, 10 * MS])
def test_the_early_side_is_open_unless_a_latency_is_stated(tmp_path, max_latency_ns):
    rows = sensor("/lidar", read_by(TRUE, 2 * SECOND, 40), ARRIVALS)

    out, _ = merged(tmp_path, rows, limits=unwarp.Limits(max_latency_ns=max_latency_ns))

    events = [each for each in unwarp.open(out) if each.name == "/lidar.stamp"]
    for event, true_ns in zip(events, TRUE, strict=True):
        assert true_ns <= event.latest_ns < true_ns + 2 * MS
        if max_latency_ns:
            assert true_ns - 10 * MS < event.earliest_ns <= true_ns
        else:
            assert event.earliest_ns is None


@pytest.mark.parametrize("latency_ns", [0, 30 * MS, 900 * MS])
def test_a_true_latency_is_no_fault_and_the_bag_comes_back_as_it_was(tmp_path, latency_ns):
    out, findings = merged(tmp_path, sensor("/camera", TRUE, TRUE + delays(1, latency_ns)))

    assert (findings, out.read_bytes()) == ([], (tmp_path / "in.mcap").read_bytes())


def test_no_kind_of_latency_passes_for_another_clock():
    for seed in range(600):
        random = np.random.default_rng(seed)
        count, seconds = int(random.choice([10, 40, 300])), int(random.choice([2, 30, 600]))
        true_ns, size_ns = instants(seed, count, seconds), int(10 ** random.uniform(4, 8))
        share = np.linspace(0, 1, count)
        shapes = (0 * share, share > random.random(), np.sin(share * random.uniform(7, 30)) + 1)
        lags_ns = (
            delays(seed, size_ns, count, size_ns * random.random()) + size_ns * shapes[seed % 3]
        )

        assert judged(true_ns, true_ns + lags_ns.astype(np.int64)).kind == Kind.OWN, seed


@pytest.mark.parametrize(
    ("stamps_ns", "finding"),
    [
        (TRUE - 3 * SECOND, "doubtful"),
        (SECOND + (TRUE - T0) // 2, "unsteady"),  # simulated at half speed
        (TRUE + 2 * SECOND * (np.arange(300) % 2), "unsteady"),  # two machines
        (TRUE + 50 * MS * (np.arange(300) % 2), "unsteady"),  # whose stamps still rise
        (TRUE + 9 * SECOND * (np.arange(300) == 100), "unsteady"),  # one wild stamp
    ],
)
def test_what_the_arrivals_do_not_decide_is_left(tmp_path, stamps_ns, finding):
    out, findings = merged(tmp_path, sensor("/scan", stamps_ns, ARRIVALS))

    assert (bags.stamps(out, "/scan") == stamps_ns).all()
    assert findings == [f"clock-mismatch/{finding}-stamps"]


@pytest.mark.parametrize(
    ("stated", "offset_ns", "moves"),
    [("/sc*", -3 * SECOND, True), ("/scan=other", -50 * MS, True),
     ("/scan=recorder", -3 * SECOND, False), ("/scan=keep", 2 * SECOND, False)],
)  # fmt: skip
def test_the_user_may_say_whose_clock_it_is(tmp_path, stated, offset_ns, moves):
    with unwarp.reading(stamps=stated):
        out, findings = merged(tmp_path, sensor("/scan", TRUE + offset_ns, ARRIVALS))

    expected = TRUE + (MS if moves else offset_ns)
    assert (findings, abs(bags.stamps(out, "/scan") - expected).max() < 100_000) == ([], True)


@pytest.mark.parametrize(
    ("stated", "cause"), [("/scna", "Did you mean /scan"), ("/scan=rover", "no bag is called")]
)
def test_a_misspelt_name_is_refused(tmp_path, stated, cause):
    with unwarp.reading(stamps=stated), pytest.raises(unwarp.UnwarpError, match=cause):
        merged(tmp_path, sensor("/scan", TRUE, ARRIVALS))


def test_copied_nested_and_unset_stamps(tmp_path):
    own = read_by(TRUE, 2 * SECOND, 40)
    rows = sensor("/lidar", own * (np.arange(300) != 7), ARRIVALS)
    rows += sensor("/filtered", own[::3], ARRIVALS[::3] + 200 * MS)
    for stamp_ns, true_ns, arrival_ns in zip(own, TRUE, ARRIVALS, strict=True):
        each = (true_ns + 55, "wheel"), (stamp_ns, "laser"), (true_ns + SECOND, "odom")
        rows.append(Row("/tf", arrival_ns + MS, bags.transforms(*each)))

    out, findings = merged(tmp_path, rows)

    lidar, (wheel, laser, odom) = (
        bags.stamps(out, "/lidar"),
        bags.stamps(out, "/tf").reshape(-1, 3).T,
    )
    assert (findings, lidar[7]) == ([], 0)
    assert abs(laser - TRUE - MS).max() < 100_000
    assert (np.delete(lidar, 7) == np.delete(laser, 7)).all()
    assert (bags.stamps(out, "/filtered") == laser[::3]).all()
    assert (wheel == TRUE + 55).all()
    assert (odom == TRUE + SECOND).all()  # a localiser dates it ahead


def test_planned_poses_are_no_evidence_but_follow_their_header(tmp_path):
    def plan(stamp_ns):
        place = bags.make("geometry_msgs/Point", 0, 0, 0)
        pose = bags.make(
            "geometry_msgs/Pose", place, bags.make("geometry_msgs/Quaternion", 0, 0, 0, 1)
        )
        ahead = bags.make("geometry_msgs/PoseStamped", bags.header(stamp_ns + 20 * SECOND), pose)
        return bags.make("nav_msgs/Path", bags.header(stamp_ns), [ahead])

    rows = [Row("/own", arrival, plan(t)) for t, arrival in zip(CAMERA, CAMERA + MS, strict=True)]
    rows += [Row("/far", log, plan(t + 99 * SECOND)) for t, log in zip(TRUE, ARRIVALS, strict=True)]

    out, _ = merged(tmp_path, rows)

    ahead = np.array([0, 20 * SECOND])
    assert (bags.stamps(out, "/own").reshape(-1, 2) == CAMERA[:, None] + ahead).all()
    assert abs(bags.stamps(out, "/far").reshape(-1, 2) - TRUE[:, None] - ahead - MS).max() < 100_000


def test_a_remote_cameras_stamps_move_with_their_publish_times_and_keep_their_latency(tmp_path):
    stamps_ns, publish_ns = (read_by(each, SECOND, 30) for each in (TRUE - 40 * MS, TRUE))

    out, findings = merged(tmp_path, sensor("/camera", stamps_ns, ARRIVALS, publish_ns))

    published = np.array([each[2].publish_time for each in bags.messages(out)])
    assert (findings, abs(published - TRUE - MS).max() < 100_000) == ([], True)
    assert abs(published - bags.stamps(out, "/camera") - 40 * MS).max() < 10_000


@pytest.mark.parametrize("is_recorder_simulated", [False, True])
@pytest.mark.parametrize("has_clock", [False, True])
def test_simulated_time_is_told_by_the_clock_topic(tmp_path, has_clock, is_recorder_simulated):
    shown = TRUE - T0 + SECOND
    log_ns = shown - 2 * MS if is_recorder_simulated else ARRIVALS
    rows = sensor("/scan", shown, log_ns, TRUE)
    ticks = (bags.make("rosgraph_msgs/Clock", bags.time(each)) for each in shown)
    rows += [Row("/clock", *each) for each in zip(log_ns, ticks, strict=True) if has_clock]

    out, findings = merged(tmp_path, rows)

    assert (out.read_bytes() == (tmp_path / "in.mcap").read_bytes()) == has_clock
    assert findings == ["clock-mismatch/simulated"] * has_clock


def test_a_recorder_that_was_set_back_is_reported(tmp_path):
    times_ns = TRUE - 5 * SECOND * (np.arange(300) >= 200)
    path = bags.write(tmp_path / "in.mcap", sensor("/scan", times_ns - MS, times_ns), sort=False)

    (finding,) = (each for each in unwarp.check(path).findings if each.code == "backward-step")

    assert (finding.count, finding.worst_ns) == (1, times_ns[199] - times_ns[200])
