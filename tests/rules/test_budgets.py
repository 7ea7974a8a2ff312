"""`order --budget`, `--worst` and `--pairs`."""

import csv
import json

import pytest

import unwarp
from support.captures import conversation, save, warped
from support.command import run
from unwarp import UnwarpError
from unwarp.guesses import pairs as guess

RULE = "ask < done by id"
TOOK_NS = [1013, 5000, 7331, 2477, 5001]


def recorded(folder, keys=range(5), kind="u32", lost=0):
    with unwarp.Recorder(folder) as recorder:
        ask, done = (recorder.event(name, id=kind) for name in ("ask", "done"))
        start = recorder.now_ns()
        for n, (key, took_ns) in enumerate(zip(keys, TOOK_NS, strict=False)):
            ask.at(start + n * 10**6, id=key)
            if n >= lost:
                done.at(start + n * 10**6 + took_ns, id=key)
    return folder


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def test_a_budget_includes_its_own_value(tmp_path):
    trace = recorded(tmp_path / "trace")

    tight = json.loads(run("order", trace, RULE, "--budget", "5us", "--json", status=1).stdout)
    loose = unwarp.order(trace, rule=RULE, budget=7331, worst=2)

    for counts in (tight, tight["links"][0]):
        assert (counts["within"], counts["over"], counts["undecided"]) == (3, 2, 0)
    assert (loose.ok, loose.within, loose.caveats) == (True, 5, [])
    slowest = [(each.key, each.latency.estimate_ns) for each in loose.links[0].worst]
    assert slowest == [({"id": 2}, 7331), ({"id": 4}, 5001)]


def test_a_budget_says_that_it_missed_an_unanswered_request(tmp_path):
    words = "order", recorded(tmp_path / "trace", lost=1), RULE, "--budget", "1ms"

    shown, scripted = run(*words), run(*words, "--json")

    assert "proves nothing about 1 events with no partner" in shown.stdout
    (caveat,) = json.loads(scripted.stdout)["caveats"]
    assert caveat in scripted.stderr


def test_captures_prove_a_budget_only_once_merged_and_never_by_a_sample(tmp_path, monkeypatch):
    client, server = conversation()
    paths = tmp_path / "a.pcap", tmp_path / "b.pcap"
    save(paths[0], client)
    save(paths[1], server, warped(10**9, 20))
    unwarp.merge(*paths, output=tmp_path / "out")

    apart = unwarp.order(*paths, rule="tcp", budget="1h", pairs=tmp_path / "pairs.csv")
    whole = unwarp.order(tmp_path / "out", rule="tcp", budget="1s")
    monkeypatch.setattr(guess, "SAMPLE_PACKETS", 100)
    sampled = unwarp.order(tmp_path / "out", rule="tcp", budget="1s")

    assert (apart.ok, apart.undecided) == (False, 400)
    assert {tuple(row[4:]) for row in rows_of(tmp_path / "pairs.csv")[1:]} == {("", "", "")}
    assert (whole.ok, whole.within) == (True, 400)
    assert (sampled.ok, sampled.within, len(sampled.caveats)) == (False, sampled.pairs, 1)


@pytest.mark.parametrize(
    ("kind", "keys", "written"),
    [
        ("i32", [-1, 7], ["-1", "7"]),
        ("u64", [2**64 - 1], [str(2**64 - 1)]),
        ("str", ["=1+1", "@x", 'a,"b"\nc', "-2+é"], ["'=1+1", "'@x", 'a,"b"\nc', "'-2+é"]),
    ],
)
def test_pairs_keep_their_keys_and_hold_no_formula(tmp_path, kind, keys, written):
    trace = recorded(tmp_path / "trace", keys, kind)

    unwarp.order(trace, rule=RULE, pairs=tmp_path / "pairs.csv")

    header, *rows = rows_of(tmp_path / "pairs.csv")
    assert header == ["id", "latency_ns", "least_ns", "most_ns"]
    assert rows == [[key, *[str(ns)] * 3] for key, ns in zip(written, TOOK_NS, strict=False)]


def test_pairs_replace_no_input_and_a_failure_leaves_no_file(tmp_path):
    trace, old = recorded(tmp_path / "trace"), tmp_path / "old.csv"
    old.write_text("mine")
    (tmp_path / "link.csv").symlink_to(trace / "metadata")

    for target, force in ((trace / "metadata", True), (tmp_path / "link.csv", True), (old, False)):
        with pytest.raises(UnwarpError, match=r"overlaps the input|already exists"):
            unwarp.order(trace, rule=RULE, pairs=target, force=force)
    with pytest.raises(UnwarpError, match="no event is called"):
        unwarp.order(trace, rule="ask < gone by id", pairs=old, force=True)

    assert old.read_text() == "mine"
    assert {path.name for path in tmp_path.iterdir()} == {"trace", "old.csv", "link.csv"}
