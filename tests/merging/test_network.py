import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import linprog

import unwarp
from support.command import run
from support.needs import ROOT
from unwarp import Limits

bench = SimpleNamespace(**runpy.run_path(str(ROOT / "bench" / "network.py")))
Scenario, CRYSTALS = bench.Scenario, Limits(no_daemon=True)


def merged(folder, scenario, seed=1, wrong_ns=None, **options):
    paths, floors_ns = bench.write(folder, scenario, seed, wrong_ns)
    result = unwarp.merge(*paths, match=bench.RULE, output=folder / "out", **options)
    return result, *bench.limits_of(scenario, floors_ns)


@pytest.mark.parametrize("routes", [bench.mesh(4), bench.ring(4), bench.torus(3)])
def test_loops_give_the_floor_of_the_error_and_the_quickest_round_trip(tmp_path, routes):
    result, floor_ns, trip_ns = merged(tmp_path, Scenario(routes, 20, 400), limits=CRYSTALS)

    error_ns, width_ns, outside = bench.score(tmp_path / "out")
    assert (result.findings, result.rules[0].after.backwards, outside) == ([], 0, 0)
    assert error_ns < 1.5 * floor_ns
    assert width_ns < 1.25 * trip_ns


@pytest.mark.parametrize("routes", [bench.chain(4), bench.mesh(4), bench.ring(4)])
def test_slews_between_sparse_messages_stay_inside_the_bounds(tmp_path, routes):
    result, *_ = merged(tmp_path, Scenario(routes, 300, 30, slews=3))

    _, width_ns, outside = bench.score(tmp_path / "out")
    assert (result.ok, result.rules[0].after.backwards, outside) == (True, 0, 0)
    assert width_ns < 10**8
    assert [clock.reordered_events for clock in result.clocks] == [0] * 4


def _program(stamps, routes, ids, host, probe_ns, sign):
    """Return the extreme reference time of one reading, by a linear program for each link.

    Each of those has the times on one clock of the other's stamps, with every message going
    forwards and a rate within 2,000 ppm. All paths to the reference are tried.
    """

    def across(one, other, at_ns):
        rows = [(stamps[one][i], stamps[other][i], 1) for i in ids.get((one, other), ())]
        rows += [(stamps[one][i], stamps[other][i], -1) for i in ids.get((other, one), ())]
        own, theirs, ways = np.array(sorted([*rows, (at_ns, 0, 0)]), float).T
        steps, gaps = np.diff(np.eye(len(own)), axis=0), np.diff(own) * (1 - 1 / 1.002)
        offsets = theirs - own
        ranges = [
            (o if w < 0 else None, o if w > 0 else None) for o, w in zip(offsets, ways, strict=True)
        ]
        found = linprog(
            -sign * (ways == 0), np.vstack([steps, -steps]), np.tile(gaps, 2), bounds=ranges
        )
        return at_ns - sign * found.fun if found.status == 0 else None

    def best(at, at_ns, seen):
        if at == 0:
            return sign * at_ns
        near = {end for route in routes if at in route for end in route} - seen
        steps = ((other, across(at, other, at_ns)) for other in near)
        return min((best(o, ns, seen | {o}) for o, ns in steps if ns is not None), default=np.inf)

    return sign * best(host, probe_ns, {host})


@pytest.mark.parametrize(
    "routes", [bench.ring(4), bench.mesh(3), [*bench.ring(4), (2, 0), (1, 3), (3, 2)]]
)
def test_bounds_are_those_of_linear_programs_over_every_path(tmp_path, routes):
    merged(tmp_path, Scenario(routes, 2, 8))
    paths = sorted(tmp_path.glob("host*"))
    records = [np.fromfile(path / "events", bench.RECORD) for path in paths]
    stamps = [dict(zip(r["id"].tolist(), r["stamp"].tolist(), strict=True)) for r in records]
    ids = {route: range(8 * at, 8 * at + 8) for at, route in enumerate(routes)}

    for host, path in list(enumerate(paths))[1:]:
        table = unwarp.open(tmp_path / "out" / path.name).tables()["send"]
        early, late = (
            table[name].cast("int64").to_pylist() for name in ("earliest_ns", "latest_ns")
        )
        for row in (1, len(table) // 2, -1):
            probe_ns = stamps[host][table["id"][row].as_py()]
            least, most = (_program(stamps, routes, ids, host, probe_ns, s) for s in (-1, 1))
            assert early[row] - bench.ZERO_NS <= least < most <= late[row] - bench.ZERO_NS
            assert late[row] - early[row] < 1.03 * (most - least)


@pytest.mark.parametrize("pair", [(0, 2), (1, 3)])
def test_a_link_that_contradicts_the_rest_is_named_and_poisons_nothing(tmp_path, pair):
    wrong_ns = {pair: 3 * 10**6, pair[::-1]: -3 * 10**6}

    result, *_ = merged(tmp_path, Scenario(bench.mesh(4), 10, 200), wrong_ns=wrong_ns)

    (finding,) = (each for each in result.findings if each.id == "causality/contradicts")
    assert [place.file for place in finding.places] == [
        "link of host{:03} and host{:03}".format(*pair)
    ]
    error_ns, _, outside = bench.score(tmp_path / "out")
    assert (result.ok, outside, error_ns < 30_000) == (False, 0, True)


def test_a_lone_loop_that_contradicts_itself_names_all_its_links(tmp_path):
    result, *_ = merged(tmp_path, Scenario(bench.ring(3), 10, 200), wrong_ns={(1, 2): -(10**7)})

    (finding,) = (each for each in result.findings if each.id == "causality/contradicts")
    assert (finding.verdict, finding.count) == ("fault", 3)
    assert finding.worst_ns == pytest.approx(10**7, rel=0.05)


def test_a_slow_one_way_link_does_not_pull_exact_ones(tmp_path):
    scenario = Scenario([*bench.chain(3), (0, 2)], 10, 200)

    merged(tmp_path, scenario, wrong_ns={(0, 2): 10**7})

    assert bench.score(tmp_path / "out")[0] < 30_000


@pytest.mark.parametrize("step_ns", [50_000_000, 10**13])
def test_a_host_that_steps_in_a_mesh_leaves_the_others_exact(tmp_path, step_ns):
    paths, _ = bench.write(tmp_path, Scenario(bench.mesh(4), 10, 300), 1)
    records = np.fromfile(paths[1] / "events", bench.RECORD)
    records["stamp"][len(records) // 2 :] += np.uint64(step_ns)
    records.tofile(paths[1] / "events")

    result = unwarp.merge(*paths, match=bench.RULE, output=tmp_path / "out")

    assert {each.code for each in result.findings} & {"clock-step", "clock-reset"}
    assert "causality/contradicts" not in {each.id for each in result.findings}
    for path in paths[1:]:
        early, error, late = bench.offsets_ns(tmp_path / "out" / path.name)
        assert ((early <= 0) & (late >= 0)).all()
        assert np.quantile(abs(error), 0.95) < 30_000


def test_a_device_takes_the_closed_bounds_of_its_host_in_a_one_way_ring(tmp_path):
    paths, _ = bench.write(tmp_path, Scenario(bench.ring(3), 10, 200), 1)
    own = np.fromfile(paths[1] / "events", bench.RECORD)[20:-20:5]
    rows = zip(own["stamp"].tolist(), own["true_ns"].tolist(), strict=True)
    lines = [f"{ns // 8},{ns - 50},{ns + 50},{true_ns}\n" for ns, true_ns in rows]
    (file := tmp_path / "fpga.csv").write_text(
        "ticks,before_ns,after_ns,true_ns\n" + "".join(lines)
    )
    device = unwarp.Device(file, hz=125e6, samples=file, host="host001")

    unwarp.merge(*paths, devices=device, match=bench.RULE, limits=CRYSTALS, output=tmp_path / "out")

    early, error, late = bench.offsets_ns(tmp_path / "out/fpga")
    assert ((early <= 0) & (late >= 0)).all()
    assert (abs(error).max() < 20_000, np.median(late - early) < 160_000) == (True, True)


def test_the_summary_of_many_clocks_fits_a_screen(tmp_path):
    paths, _ = bench.write(tmp_path, Scenario(bench.ring(12), 2, 20), 1)

    text = run("merge", *paths, "--match", bench.RULE, "-o", tmp_path / "out").stdout

    assert "11 clocks: 440 events placed on host000, by 12 links" in text
    assert len(text.splitlines()) < 24


def test_a_cluster_writes_what_one_process_does(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    bench.write(tmp_path, Scenario(bench.mesh(3), 5, 50), 1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    words = "merge", "host000", "host001", "host002", "--match", bench.RULE, "-o"

    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        monkeypatch.chdir(tmp_path)
        far = run(*words, "far", "--cluster", cluster.scheduler_address).stdout

    def contents(name):
        files = (file for file in (tmp_path / name).rglob("*") if file.is_file())
        return {file.relative_to(tmp_path / name): file.read_bytes() for file in files}

    assert far == run(*words, "near").stdout.replace("to near", "to far")
    assert contents("far") == contents("near")
