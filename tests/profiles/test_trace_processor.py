"""Exported profiles, as Perfetto's own trace processor reads them."""

import gzip
import json
from collections import Counter
from random import Random

import unwarp
from support import profiles
from support.needs import shared
from support.trace_processor import query

ERRORS = "select name from stats where value > 0 and severity != 'info'"
FLOWS = "select a.name, b.name from flow, slice a, slice b on a.id = slice_out and b.id = slice_in"
PLACE = "join thread_track t on t.id = track_id join thread using(utid) join process p using(upid)"
HAS_BOUNDS = "extract_arg(slice.arg_set_id, 'debug.latest_ns')"


def test_merged_ranks_are_in_one_view_each_on_its_machine(tmp_path):
    ranks, paths = profiles.training(Random(1), 4, 3), []
    for rank, records in enumerate(ranks):
        clock = profiles.clock(rank // 2 * 10**9, rank // 2 * 30)
        paths.append(tmp_path / f"rank{rank}.json")
        profiles.write(paths[-1], records, clock, 2026, rank, 4, f"node{rank // 2}")
    unwarp.merge(*paths, output=tmp_path / "merged")

    unwarp.export(tmp_path / "merged", to="perfetto", output=tmp_path / "job.pftrace")

    errors, slices, flows, snapshots, bounds = query(
        tmp_path / "job.pftrace",
        ERRORS,
        f"select p.machine_id, p.name, slice.name, ts, ts + dur from slice {PLACE}",
        FLOWS,
        "select distinct machine_id from clock_snapshot where clock_name = 'REALTIME'",
        f"select distinct p.machine_id from slice {PLACE} where {HAS_BOUNDS}",
    )
    wanted, launches = [], Counter()
    for rank, records in enumerate(ranks):
        stamps_ns = iter(profiles.stamps_ns(tmp_path / "merged" / paths[rank].name))
        for each in records:
            own = [next(stamps_ns) for _ in profiles.instants([each])]
            process = f"rank {rank}: python ({'CPU' if each.stream is None else f'GPU {rank}'})"
            wanted += [(1 + rank // 2, process, each.name, *own)] * (len(own) - 1)
            launches["cudaLaunchKernel", each.name] += each.cat == "kernel"
    assert (errors, Counter(slices), Counter(flows)) == ([], Counter(wanted), launches)
    assert ({(1,), (2,)} <= set(snapshots), bounds) == (True, [(2,)])


def test_a_real_profile_has_the_slices_and_flows_that_perfetto_finds_in_its_json(tmp_path):
    whole = profiles.load(path := shared("other/pytorch-collectives.json.gz"))
    (tmp_path / "real.json").write_bytes(gzip.decompress(path.read_bytes()))
    unwarp.export(path, to="perfetto", output=tmp_path / "real.pftrace")
    # Perfetto's own import puts the calls of a thread with a negative id on another thread.
    (odd,) = {e["name"] for e in whole["traceEvents"] if e["ph"] == "X" and str(e["tid"])[0] == "-"}
    slices = f"select name, category, depth from slice where name != '{odd}' and dur > 0"

    ours, theirs = (
        query(tmp_path / n, ERRORS, slices, FLOWS) for n in ("real.pftrace", "real.json")
    )

    assert list(map(Counter, ours)) == list(map(Counter, theirs))
    assert min(len(ours[1]), len(ours[2])) > 4000


def test_slices_that_cross_stay_whole_and_arguments_can_be_queried(tmp_path):
    events = [
        {"ph": "X", "name": "a", "ts": -5, "dur": 10, "pid": 1, "tid": 1, "args": {"n": [7]}},
        {"ph": "X", "name": "b", "ts": 0, "dur": 10, "pid": 1, "tid": 1},
        {"ph": "s", "name": "go", "cat": "c", "id": "0xa", "ts": 1, "pid": 1, "tid": 1},
        {"ph": "f", "name": "go", "cat": "c", "id": "0xa", "ts": 11, "pid": "", "tid": "t"},
        {"ph": "B", "name": "c", "ts": 12, "pid": "", "tid": "t"},
        {"ph": "E", "ts": 15, "pid": "", "tid": "t"},
    ]
    (tmp_path / "a.json").write_text(json.dumps(events))

    unwarp.export(tmp_path / "a.json", to="perfetto", output=tmp_path / "a.pftrace")

    slices = "select name, ts, dur, extract_arg(arg_set_id, 'debug.args.n[0]') from slice"
    assert query(tmp_path / "a.pftrace", ERRORS, slices, FLOWS) == [
        [],
        [("a", 0, 10_000, 7), ("b", 5000, 10_000, None), ("c", 17_000, 3000, None)],
        [("a", "c")],
    ]
