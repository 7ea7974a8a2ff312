"""Inputs that go to disk and are paired lot by lot. Here the limits are a few rows."""

import numpy as np
import pytest

import unwarp
from support.memory_traces import memory_trace
from unwarp.checks.causality import check_rules
from unwarp.rules import join, joining, spool
from unwarp.rules.ordering import Ordering

RULE, COUNT = "a < b by id", 600


@pytest.fixture(autouse=True)
def small_memory(monkeypatch):
    monkeypatch.setattr(joining, "LOT_ROWS", 100)
    monkeypatch.setattr(joining, "PART_ROWS", 30)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1024)


def events(name, times, ids):
    return sorted(
        ((int(at), name, {"id": int(n)}) for at, n in zip(times, ids, strict=True)),
        key=lambda event: event[0],
    )


def requests(seed=1):
    rng = np.random.default_rng(seed)
    sent = np.cumsum(rng.integers(10**5, 10**6, COUNT))
    return rng, sent, sent + rng.integers(1000, 3000, COUNT)


@pytest.mark.parametrize("tags", [COUNT, 16, 3])
@pytest.mark.parametrize("offset_ns", [None, 10**12])
def test_lots_give_the_true_pairs_in_file_order(tags, offset_ns):
    rng, sent, seen = requests()
    served, ids = np.flatnonzero(rng.random(COUNT) < 0.9), np.arange(COUNT) % tags
    a, b = events("a", sent, ids), events("b", seen[served] + (offset_ns or 0), ids[served])
    apart = [memory_trace("x", a=a), memory_trace("y", b=b)]

    (link,) = join(apart if offset_ns else [memory_trace("t", a=a, b=b)], [RULE])

    ordering = Ordering.of(link, worst=2)
    assert isinstance(ordering.times_ns, np.memmap)
    assert ordering.times_ns.tolist() == sent[served].tolist()
    true_ns = np.sort((seen - sent)[served]) + (offset_ns or 0)
    assert np.sort(ordering.latencies_ns).tolist() == true_ns.tolist()
    assert ordering.unmatched + ordering.ambiguous == COUNT - len(served)
    if not offset_ns:
        assert ordering.latency(1.0).estimate_ns == true_ns[-1]
        assert [each.latency.estimate_ns for each in ordering.worst] == [true_ns[-1], true_ns[-2]]


def test_one_reply_in_one_lot_keeps_a_host_from_pairing_with_itself_in_all():
    _, sent, seen = requests()
    ids = np.arange(COUNT)
    client = memory_trace("c", a=events("a", sent, ids), b=events("b", seen, ids))
    server = memory_trace("s", s=events("b", [5], [300]) + events("a", [6], [300]))

    (link,) = join([client, server], [RULE])

    assert link.whole().keys.tolist() == [[300], [300]]


def test_a_key_that_is_often_reused_casts_no_doubt_on_the_others_of_its_lot():
    _, sent, seen = requests()
    ids = np.arange(COUNT) * (np.arange(COUNT) % 8 > 0)
    sent, seen = np.arange(COUNT) * 10**6, np.arange(COUNT) * 10**6 + 10**12
    traces = (
        memory_trace("x", a=events("a", sent, ids)),
        memory_trace("y", b=events("b", seen, ids)),
    )

    (link,) = join(traces, [RULE])

    assert link.whole().latencies_ns().tolist() == [10**12] * (COUNT * 7 // 8)


def test_a_skew_is_found_from_all_the_parts():
    _, sent, seen = requests()
    ids = np.arange(COUNT)
    trace = memory_trace("t", a=events("a", sent, ids), b=events("b", seen - 2000, ids))

    broken, skew = check_rules([trace], [RULE])

    assert broken.count == (seen - 2000 < sent).sum()
    assert skew.places[0].values == {"min_shift_ns": 2000 - (seen - sent).min()}


def test_doubtful_events_are_counted_once_among_many_parts():
    """Both answers to key 0 come before both its uses; every other key is used once."""
    _, sent, seen = requests()
    ids = np.arange(COUNT) + 1
    a = events("a", [*sent, 30, 40], [*ids, 0, 0])
    b = events("b", [*seen, 10, 20], [*ids, 0, 0])

    (link,) = join([memory_trace("t", a=a, b=b)], [RULE])

    assert len(link) == COUNT
    assert [at for part in link for at in part.doubtful["time_ns"].tolist()] == [10, 20]


def test_thinned_evidence_has_the_quickest_pair_and_one_in_a_silence(monkeypatch):
    monkeypatch.setattr(joining, "MOST_EVIDENCE", 100)
    _, sent, seen = requests()
    for times in (sent, seen):
        times[250:] += 10**10
        times[251:] += 10**10
    seen[250] += 5000
    ids = np.arange(COUNT)

    (link,) = join([memory_trace("t", a=events("a", sent, ids), b=events("b", seen, ids))], [RULE])

    kept = [key for part in link.evidence() for key in part.keys[:, 0].tolist()]
    assert {250, (seen - sent).argmin()} <= set(kept)
    assert len(kept) < COUNT / 3


def test_keys_as_text_are_settled_on_disk(tmp_path):
    with unwarp.Recorder(tmp_path / "t") as recorder:
        start, a, b = (
            recorder.now_ns(),
            recorder.event("a", id="u32"),
            recorder.event("b", id="str"),
        )
        for n in range(COUNT):
            a.at(start + 100 * n, id=n)
            b.at(start + 100 * n + 7, id=f"{n:x}")

    result = unwarp.order(tmp_path / "t", rule=RULE, pairs=tmp_path / "p.csv")

    assert result.certain == COUNT
    assert (tmp_path / "p.csv").read_text().split()[1:] == [f"{n},7,7,7" for n in range(COUNT)]
