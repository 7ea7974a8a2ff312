"""Ranks and GPUs on one timeline, against a simulated job's true times."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import pytest

import unwarp
from support import profiles
from support.needs import shared
from support.profiles import TODAY_NS, Call, clock
from unwarp.formats.find import open_traces
from unwarp.rules import match

CLOCKS = [clock(), clock(3_456_789, 40), clock(-2 * 10**9, -25), clock(70_000, 5)]


def job(folder, ranks, clocks=CLOCKS, generation=2026, hosts=None, suffix="json", groups=()):
    return [
        profiles.write(
            *(folder / f"rank{rank}.{suffix}", records, clocks[rank], generation),
            *(rank, len(ranks), hosts and hosts[rank], groups),
        )
        for rank, records in enumerate(ranks)
    ]


def placed(folder, path, records, slack_ns=0):
    """Check a merged rank's bounds, and return its errors and their widths."""
    true_ns = np.sort(profiles.instants(records)) + TODAY_NS
    found = list(unwarp.open(folder / path.name))
    early, late = (
        np.sort([limit if each is None else each for each in own])
        for own, limit in (
            ([e.earliest_ns for e in found], 0),
            ([e.latest_ns for e in found], 2**62),
        )
    )
    assert (early - slack_ns <= true_ns).all()
    assert (true_ns <= late + slack_ns).all()
    errors_ns = (
        np.array(profiles.stamps_ns(folder / path.name)) - TODAY_NS - profiles.instants(records)
    )
    return abs(errors_ns), late - early


def nesting(path):
    """Return, for each record, the slices of its thread that hold its start."""
    events = [each for each in profiles.load(path)["traceEvents"] if each["ph"] != "M"]
    slices = [(at, each) for at, each in enumerate(events) if "dur" in each]
    return [
        [
            at
            for at, s in slices
            if s["tid"] == e["tid"]
            and s["ts"] <= e["ts"]
            and e["ts"] + e.get("dur", 0) <= s["ts"] + s["dur"]
        ]
        for e in events
    ]


@pytest.mark.parametrize("generation", profiles.GENERATIONS)
def test_ranks_of_each_generation_are_lined_up_and_keep_their_nesting(tmp_path, generation):
    ranks = profiles.training(Random(2), 3)
    paths = job(tmp_path, ranks, generation=generation, suffix="json.gz")
    assert {each.code for each in unwarp.check(*paths).findings} == {"causality", "clock-mismatch"}

    result = unwarp.merge(*paths, output=tmp_path / "out")

    assert result.findings == unwarp.check(tmp_path / "out").findings == []
    assert profiles.load(tmp_path / "out" / paths[0].name) == profiles.load(paths[0])
    for path, records in zip(paths[1:], ranks[1:], strict=True):
        errors_ns, widths_ns = placed(tmp_path / "out", path, records)
        assert errors_ns.max() < 6000  # as far as the ends of one collective differ
        assert np.median(widths_ns) < 300_000  # the waits of two ranks
    assert nesting(tmp_path / "out" / paths[1].name) == nesting(paths[1])


def test_the_ranks_of_a_host_share_a_clock(tmp_path):
    ranks = profiles.training(Random(3), 4)
    paths = job(tmp_path, ranks, [CLOCKS[n // 2] for n in range(4)], hosts="aabb")

    result = unwarp.merge(*paths, output=tmp_path / "out")

    assert [len(each.traces) for each in result.clocks] == [2, 2]
    assert (tmp_path / "out" / paths[1].name).read_bytes() == paths[1].read_bytes()
    assert placed(tmp_path / "out", paths[3], ranks[3])[0].max() < 6000


def test_containers_with_one_name_are_told_apart_by_their_collectives(tmp_path):
    ranks = profiles.training(Random(3), 3)
    paths = job(tmp_path, ranks, hosts=["localhost"] * 3)

    result = unwarp.merge(*paths, output=tmp_path / "out")

    assert (len(result.clocks), result.ok) == (3, True)
    assert placed(tmp_path / "out", paths[2], ranks[2])[0].max() < 6000


@pytest.mark.parametrize("generation", [2024.05, 2026])
@pytest.mark.parametrize(
    ("call", "pairs"),
    [
        (Call("_allgather_base"), {(a, b) for a in range(3) for b in range(3) if a != b}),
        (Call("_reduce_scatter_base", (0, 2)), {(0, 2), (2, 0)}),
        (Call("broadcast", root=1), {(1, 0), (1, 2)}),
        (Call("broadcast", (1, 2), root=1), {(2, 1)}),
        (Call("reduce", root=2), {(0, 2), (1, 2)}),
        (Call("send"), set()),
    ],
)
def test_each_operation_orders_only_the_ranks_that_it_must(tmp_path, call, pairs, generation):
    ranks = profiles.training(Random(4), 3, 3, (call,) * 2)
    paths = job(tmp_path, ranks, [clock()] * 3, generation)

    (found,) = match(open_traces(paths), ["collective"])

    routes = [
        tuple(each)
        for each in np.column_stack([found.first["stream"], found.second["stream"]]) // 2
    ]
    assert sorted(routes) == sorted([*pairs] * 6)
    assert (found.latencies_ns() > 0).all()


def test_a_step_in_which_a_kernel_is_missing_is_not_paired_by_position(tmp_path):
    ranks = profiles.training(Random(5), 2, 4)
    ranks[1].remove(next(each for each in ranks[1] if each.name.startswith("nccl")))

    (found,) = match(open_traces(job(tmp_path, ranks, [clock()] * 2, 2022)), ["collective"])

    assert (len(found), (found.latencies_ns() > 0).all()) == (2 * 3 * 3, True)


@pytest.mark.parametrize(
    ("lacking", "cause"), [("steps", "in no ProfilerStep"), ("groups", "name no process group")]
)
def test_collectives_that_cannot_be_told_apart_need_the_users_word(tmp_path, lacking, cause):
    ranks = profiles.training(
        Random(6), 2, calls=(Call(), Call(group=(0, 1) if lacking == "groups" else None))
    )
    ranks = [[r for r in own if lacking != "steps" or "Step" not in r.name] for own in ranks]
    paths = job(tmp_path, ranks, generation=2022)

    with pytest.raises(unwarp.UnwarpError, match=f"{cause}.*--match assumed-collective"):
        unwarp.merge(*paths, output=tmp_path / "out")
    unwarp.merge(*paths, output=tmp_path / "out", match="assumed-collective")

    assert placed(tmp_path / "out", paths[1], ranks[1])[0].max() < 10_000


def test_two_runs_of_one_rank_are_not_lined_up(tmp_path):
    (records,) = profiles.training(Random(7), 1)
    paths = [profiles.write(tmp_path / f"{n}.json", records, CLOCKS[n], 2026, 0, 8) for n in (0, 2)]

    assert unwarp.check(*paths).findings == []
    with pytest.raises(unwarp.UnwarpError, match="from two runs"):
        unwarp.merge(*paths, output=tmp_path / "out")


def test_the_real_ranks_are_refused_as_holding_no_evidence(tmp_path):
    paths = [shared(f"other/pytorch-rank{n}.json.gz") for n in (0, 1)]

    with pytest.raises(unwarp.UnwarpError, match=r"SendRecv kernels .* no evidence") as error:
        unwarp.merge(*paths, output=tmp_path / "out")

    assert "looks like evidence" not in str(error.value)
    assert not (tmp_path / "out").exists()


def test_gloo_is_evidence_on_the_cpu_where_the_job_has_one_group(tmp_path):
    def rank(number, sizes):
        slices = [("ProfilerStep#1", 1, 0, 900)]
        waits = [37 * (n + 2 * number) % 41 + 3 for n in range(8)]
        slices += [
            ("gloo:all_reduce", 2 + n % 2, 97 * n + 53 - wait, wait) for n, wait in enumerate(waits)
        ]
        events = [
            {
                "ph": "X",
                "cat": "user_annotation",
                "name": name,
                "pid": 1,
                "tid": tid,
                "ts": ts + 5000 * number,
                "dur": dur,
            }
            for name, tid, ts, dur in slices
        ]
        info = {"rank": number, "world_size": 2, "pg_config": [{"pg_size": n} for n in sizes]}
        (path := tmp_path / f"{number}.json").write_text(
            json.dumps({"distributedInfo": info, "traceEvents": events})
        )
        return path

    with pytest.raises(unwarp.UnwarpError, match="name no process group"):
        unwarp.merge(rank(0, [2, 1]), rank(1, [2, 1]), output=tmp_path / "out")
    unwarp.merge(rank(0, [2]), rank(1, [2]), output=tmp_path / "out")

    assert profiles.load(tmp_path / "out" / "1.json")["traceEvents"][1]["ts"] in (16, 17)


@pytest.mark.parametrize("command", [unwarp.fix, unwarp.merge])
def test_a_gpu_whose_work_precedes_its_launches_is_moved_and_its_host_is_not(tmp_path, command):
    (records,) = profiles.training(Random(8), 1, 12, slowest_ns=20_000)
    (path,) = job(tmp_path, [records], [clock(gpu_ns=-700_000)])
    assert "causality" in {each.code for each in unwarp.check(path).findings}

    result = command(path, output=f"{tmp_path}/out/")

    assert (result.ok, unwarp.check(tmp_path / "out").ok) == (True, True)
    errors_ns = (
        np.array(profiles.stamps_ns(tmp_path / "out" / path.name))
        - TODAY_NS
        - profiles.instants(records)
    )
    on_gpu = np.array([r.stream is not None for r in records for _ in profiles.instants([r])])
    assert not errors_ns[~on_gpu].any()
    assert abs(errors_ns[on_gpu]).max() < 8000  # the quickest launch takes 5 us, which is unknown


def test_many_ranks_need_few_pairs_and_check_still_tests_every_two(tmp_path):
    ranks = profiles.training(Random(9), 16, 3)
    clocks = [clock(10**6 * n, n) for n in range(16)]
    paths = job(tmp_path, ranks, clocks)

    result = unwarp.merge(*paths, output=tmp_path / "out")

    assert result.findings == []
    assert len(match(open_traces(paths), ["collective"])[0]) < 9 * 16 * 3
    assert (
        max(
            placed(tmp_path / "out", p, r)[0].max()
            for p, r in zip(paths[1:], ranks[1:], strict=True)
        )
        < 8000
    )

    ranks[0] = [r for r in ranks[0] if "nccl" not in r.name] + [
        profiles.Record(
            r.cat, r.name, r.begin - 10**6, r.end + 10**6, r.more | {"correlation": 0}, r.stream
        )
        for r in ranks[0]
        if "nccl" in r.name
    ]
    clocks = [clock(400_000 * (n == 11)) for n in range(16)]
    assert not unwarp.check(*job(tmp_path, ranks, clocks)).ok


class Pickling(ThreadPoolExecutor):
    """As a cluster does, it shares no object with its tasks."""

    def __init__(self):
        super().__init__(2)
        self.called = []

    def submit(self, function, item):
        self.called.append(function.__name__)
        return super().submit(lambda: copied(function(copied(item))))


def copied(value):
    return pickle.loads(pickle.dumps(value))


def test_a_cluster_reads_and_writes_the_files_and_gives_the_same_bytes(tmp_path):
    paths = job(tmp_path, profiles.training(Random(10), 3), suffix="json.gz")
    alone = unwarp.merge(*paths, output=tmp_path / "alone")

    with Pickling() as executor:
        spread = unwarp.merge(*paths, output=tmp_path / "spread", executor=executor)

    assert (executor.called.count("index"), executor.called.count("_write_all")) == (6, 3)
    assert [c.placed_events for c in spread.clocks] == [c.placed_events for c in alone.clocks]
    for file in (tmp_path / "alone").rglob("*.*"):
        assert (
            file.read_bytes()
            == (tmp_path / "spread" / file.relative_to(tmp_path / "alone")).read_bytes()
        )
