import numpy as np
import pytest

from support.memory_traces import memory_trace
from unwarp import UnwarpError
from unwarp.checks.causality import check_rules
from unwarp.rules import Order, Rule, match
from unwarp.rules.ordering import Latency, Ordering

RULE = "a < b by id"


def events(name, times, ids=None):
    ids = range(len(times)) if ids is None else ids
    return [(time, name, {"id": key}) for time, key in zip(times, ids, strict=True)]


def spelled(text):
    """Two streams of one key, from text in which each letter is 10 ns after the last."""
    times = {name: [10 * at for at, own in enumerate(text) if own == name] for name in "ab"}
    return memory_trace("t", **{n: events(n, at, [7] * len(at)) for n, at in times.items()})


def paired_times(pairs):
    return list(zip(pairs.first["time_ns"].tolist(), pairs.second["time_ns"].tolist(), strict=True))


def test_a_rule_is_split_into_its_links():
    rule = Rule.parse(" app:submit<dma start < done BY id=tag,queue ")

    assert [str(link) for link in rule.links()] == [
        "app:submit < dma start by id=tag, queue",
        "dma start < done by id=tag, queue",
    ]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("a by id", 'have "<"'),
        ("a <= b by id", 'have "<"'),
        ("a < b by", 'end with "by"'),
        ("a < b by id,", 'end with "by"'),
        ("a < a by id", "twice"),
        ("a < submit by id", 'no event is called "submit"\n.*Did you mean app:submit'),
        ("a < app:submit by idd", '"a" has no field "idd"\n.*Did you mean id'),
        ("tcp", "no trace has events with TCP headers"),
    ],
)
def test_a_bad_rule_is_explained(rule, message):
    trace = memory_trace("t", s=events("a", [1]) + events("app:submit", [2]))

    with pytest.raises(UnwarpError, match=message):
        match([trace], [rule])


@pytest.mark.parametrize(
    ("text", "expected", "unmatched", "ambiguous"),
    [
        ("abab", [(0, 10), (20, 30)], 0, 0),
        ("aabb", [(0, 20), (10, 30)], 0, 0),
        ("babab", [(10, 20), (30, 40)], 1, 0),  # traced from the middle of a request
        ("ababa", [(0, 10), (20, 30)], 1, 0),
        ("abaabab", [(0, 10), (50, 60)], 0, 3),  # one reply is lost: nothing says which
        ("abbaaba", [(0, 10), (30, 20), (40, 50)], 1, 0),  # one pair is reversed
        ("baba", [], 0, 4),
    ],
)
def test_a_reused_key_is_paired_or_counted(text, expected, unmatched, ambiguous):
    (pairs,) = match([spelled(text)], [RULE])

    assert paired_times(pairs) == expected
    assert (pairs.unmatched, pairs.ambiguous) == (unmatched, ambiguous)


def wrapping_ids(gaps_ns, seed):
    """A device with a drifting clock that missed the first 700 requests, and a few others."""
    rng = np.random.default_rng(seed)
    sent = np.cumsum(gaps_ns(rng))
    seen = ((sent + rng.integers(2000, 4000, len(sent))) * 1.0001).astype(int) + 10**12
    kept = np.flatnonzero(rng.random(len(sent)) > 0.01)[700:]
    host = memory_trace("host", s=events("a", sent.tolist(), np.arange(len(sent)) % 16))
    (pairs,) = match(
        [host, memory_trace("dev", s=events("b", seen[kept].tolist(), kept % 16))], [RULE]
    )
    return pairs, kept


@pytest.mark.parametrize("seed", range(4))
def test_wrapping_ids_on_unrelated_clocks_are_paired_by_their_rhythm(seed):
    pairs, kept = wrapping_ids(lambda rng: rng.integers(50_000, 2_000_000, 20_000), seed)

    assert (kept[pairs.second["position"]] == pairs.first["position"]).all()
    assert len(pairs) > 0.99 * len(kept)


def test_a_burst_does_not_pair_a_lost_answer_with_the_next_use():
    rng = np.random.default_rng(0)
    sent = np.cumsum(rng.exponential(np.where(rng.random(2000) < 0.1, 3e7, 3e5))).astype(int)
    asked, served = (np.flatnonzero(rng.random(2000) > 0.2) for _ in range(2))
    seen = sent[served] + rng.integers(2000, 4000, len(served)) + 10**12
    host = memory_trace("host", s=events("a", sent[asked].tolist(), asked % 16))

    (pairs,) = match([host, memory_trace("d", s=events("b", seen.tolist(), served % 16))], [RULE])

    assert (asked[pairs.first["position"]] == served[pairs.second["position"]]).all()
    assert len(pairs) > 1000


def test_wrapping_ids_of_periodic_traffic_are_not_guessed():
    pairs, kept = wrapping_ids(lambda _: np.full(3000, 1_000_000), 0)

    assert (len(pairs), pairs.ambiguous) == (0, 3000 + len(kept))


@pytest.mark.parametrize("late", [0, 1, 16])
@pytest.mark.parametrize(
    ("keys", "jitter_ns"), [(1, 10**6), (4, 10**6), (40, 10**6), (1, 1), (4, 1)]
)
def test_equal_counts_on_unrelated_clocks_prove_no_pair(late, keys, jitter_ns):
    rng = np.random.default_rng(late)
    times, ids = np.cumsum(10**6 + rng.integers(0, jitter_ns, 80)), np.arange(80) % keys
    seen = (times + 10**12 + rng.integers(0, 5000, 80))[late : late + 64]
    host = memory_trace("host", s=events("a", times[:64].tolist(), ids[:64]))
    device = memory_trace("dev", s=events("b", seen.tolist(), ids[late : late + 64]))

    (pairs,) = match([host, device], [RULE])

    assert (pairs.first["position"] == pairs.second["position"] + late).all()
    counts_agree = sorted(ids[:64]) == sorted(ids[late : late + 64])
    assert len(pairs) == (0 if jitter_ns == 1 or (late and counts_agree) else 64 - late)


def test_hosts_that_use_the_same_names_and_ids_are_paired_across():
    client = memory_trace("client", s=events("a", [10]) + events("b", [40]))
    server = memory_trace("server", s=events("b", [1020]) + events("a", [1030]))

    (pairs,) = match([client, server], [RULE])

    assert paired_times(pairs) == [(1030, 40), (10, 1020)]
    assert (pairs.verdicts() == Order.UNKNOWN).all()


def test_a_reply_is_not_paired_with_its_request_where_the_caller_missed_both():
    client = memory_trace("c", s=sorted(events("a", [100], [1]) + events("b", [400], [1])))
    served = events("b", [20, 200], [0, 1]) + events("a", [30, 300], [0, 1])

    (pairs,) = match([client, memory_trace("s", s=sorted(served))], [RULE])

    assert sorted(paired_times(pairs)) == [(100, 200), (300, 400)]


@pytest.mark.parametrize(("lost", "verdicts"), [(True, []), (False, ["fault"])])
def test_losses_a_lap_apart_are_not_taken_for_a_reversed_pair(lost, verdicts):
    tags, times = [n % 8 for n in range(40)], range(0, 4000, 100)
    sent, answered = events("a", times, tags), events("b", [at + 10 for at in times], tags)
    if lost:
        del sent[11], answered[19]
    else:
        answered[11] = (1090, *answered[11][1:])
    trace = memory_trace("t", a=sent, b=answered[:-1])

    found = [each for each in check_rules([trace], [RULE]) if each.code == "causality"]

    assert [each.verdict for each in found] == verdicts


def test_a_key_whose_two_uses_each_lost_an_end_is_no_reversed_pair():
    tags, times = [n % 8 for n in range(16)], range(0, 1600, 100)
    sent, answered = events("a", times, tags), events("b", [at + 10 for at in times], tags)
    del sent[3], answered[15], answered[11]

    assert not check_rules([memory_trace("t", a=sent, b=answered)], [RULE])


def test_bounds_decide_between_streams_and_file_order_within_one():
    starts = events("a", [100, 200, 300])
    placed = events("b", [(101, 110, 120), (195, 205, 215), (280, 290, 299)])
    close = events("a", [(400, 410, 420)], [9]) + events("b", [(401, 411, 421)], [9])

    (pairs,) = match([memory_trace("t", host=starts, device=placed + close)], [RULE])

    assert pairs.verdicts().tolist() == [
        Order.CERTAIN,
        Order.UNKNOWN,
        Order.REVERSED,
        Order.CERTAIN,
    ]
    assert [side.tolist() for side in pairs.intervals_ns()] == [[1, -5, -20, 0], [20, 15, -1, 21]]
    assert Ordering.of(pairs).latency(1.0) == Latency(10, 1, 21)


def verdicts(*traces):
    return [(finding.code, finding.verdict) for finding in check_rules(traces, [RULE])]


def test_a_reversal_inside_the_bounds_is_left_open():
    host = events("a", [100])

    assert verdicts(memory_trace("t", h=host, d=events("b", [(80, 90, 99)]))) == [
        ("causality", "fault")
    ]
    assert verdicts(memory_trace("t", h=host, d=events("b", [(80, 90, 101)]))) == [
        ("causality", "unexplained")
    ]
    assert verdicts(memory_trace("t", h=host, d=events("b", [(80, 102, 110)]))) == []


def test_a_rule_that_checks_nothing_does_not_pass():
    no_pair = memory_trace("t", s=events("a", [1], [1]) + events("b", [2], [2]))
    unrelated = memory_trace("x", s=events("a", [1])), memory_trace("y", s=events("b", [2]))

    assert verdicts(no_pair) == verdicts(*unrelated) == [("causality", "unexplained")]


@pytest.mark.parametrize(("back_at", "skewed"), [(280, True), (230, False)])
def test_an_offset_is_blamed_only_if_one_would_mend_every_pair(back_at, skewed):
    cpu0 = events("a", [100], [1]) + events("b", [back_at], [2])
    cpu1 = events("b", [60], [1]) + events("a", [200], [2])

    found = check_rules([memory_trace("t", cpu0=cpu0, cpu1=cpu1)], [RULE])

    assert [finding.code for finding in found] == ["causality", "clock-mismatch"][: 1 + skewed]
    if skewed:
        (place,) = found[1].places
        assert (place.file, place.values) == ("cpu1", {"min_shift_ns": 40, "max_shift_ns": 80})


def segment(time, way, seq, interface=0, flags=0x8010):
    fields = {"seq": seq, "ack_seq": 1, "flags": flags, "window": 9, "name": interface}
    return time, f"inet_sock_local_{way}", fields


@pytest.mark.parametrize(
    "spellings",
    [
        (0x002, 0xA002, 0x400A),  # SYN
        (0x0C2, 0xA0C2, 0x430A),  # SYN, ECE, CWR
        (0x004, 0x5004, 0x2005),  # RST
        (0x018, 0x8018, 0x1808),  # PSH, ACK
        (0x011, 0x8011, 0x8808),  # FIN, ACK
    ],
)
def test_tcp_pairs_flags_however_a_probe_spells_them(spellings):
    sends = [segment(seq, "out", seq, flags=flags) for seq, flags in enumerate(spellings * 2)]
    others = [*spellings[1:], spellings[0], 0x010, 0x8010, 0x0808]  # then a bare ACK
    receives = [segment(10 + seq, "in", seq, flags=flags) for seq, flags in enumerate(others)]

    (pairs,) = match([memory_trace("a", s=sends), memory_trace("b", s=receives)], ["tcp"])

    assert paired_times(pairs) == [(0, 10), (1, 11), (2, 12)]


def test_tcp_leaves_out_a_duplicate_whose_original_was_not_recorded():
    sender = memory_trace("a", s=[segment(500, "out", 1)])
    receiver = memory_trace("b", s=[segment(100, "in", 1), segment(600, "in", 1)])

    (pairs,) = match([sender, receiver], ["tcp"])

    assert (len(pairs), pairs.ambiguous) == (0, 3)


def test_tcp_leaves_out_retransmissions_but_not_a_bridge_and_its_port():
    sends = [(0, 1, 0), (10, 2, 0), (15, 2, 1), (20, 3, 0), (200_000_000, 3, 1)]
    sender = memory_trace("a", s=[segment(time, "out", *rest) for time, *rest in sends])
    receiver = memory_trace("b", s=[segment(1000 + seq, "in", seq) for seq in (1, 2, 3)])

    (pairs,) = match([sender, receiver], ["tcp"])

    assert paired_times(pairs) == [(0, 1001), (10, 1002)]
    assert pairs.ambiguous == 3


def test_tcp_through_two_routers_pairs_only_what_is_certain():
    hosts = [
        memory_trace("origin", s=[segment(0, "out", 1)]),
        memory_trace("near", s=[segment(10, "in", 1), segment(11, "out", 1)]),
        memory_trace("far", s=[segment(20, "in", 1), segment(21, "out", 1)]),
        memory_trace("end", s=[segment(30, "in", 1)]),
    ]

    (pairs,) = match(hosts, ["tcp"])

    assert paired_times(pairs) == [(0, 10), (0, 20), (0, 30), (11, 30), (21, 30)]


def test_one_event_may_have_several_answers():
    published = events("a", [100, 1000, 2000])
    received = events("b", [110, 120, 990, 1020, 2010], [0, 0, 1, 1, 2])

    (pairs,) = match([memory_trace("t", a=published, b=received)], [RULE])

    assert pairs.latencies_ns().tolist() == [10, 20, -10, 20, 10]


@pytest.mark.parametrize("tags", [1, 4, 64])
def test_a_known_clock_says_which_use_of_a_key_was_served(tags):
    rng = np.random.default_rng(tags)
    sent, served = np.arange(1000) * 10**6, np.flatnonzero(rng.random(1000) < 0.8)
    started = sent[served] + rng.integers(1000, 3000, len(served))
    a, b = events("a", sent.tolist(), np.arange(1000) % tags), events("b", started, served % tags)

    (pairs,) = match([memory_trace("t", a=a, b=b)], [RULE])

    assert pairs.first["position"].tolist() == served.tolist()


def test_a_retry_is_left_open_where_answers_are_as_slow_as_retries():
    (pairs,) = match([spelled("ab" * 20 + "aab" + "ab" * 20)], [RULE])

    assert (len(pairs), pairs.ambiguous, len(pairs.remarks)) == (40, 3, 1)
