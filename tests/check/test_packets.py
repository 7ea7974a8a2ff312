"""What a packet's bounds and counters promise."""

import pytest

import unwarp
from support.ctf import Trace, kinds, packet

LTTNG = 'tracer_name = "lttng-{}"; tracer_major = 2; tracer_minor = {}; tracer_patchlevel = {};'
BARECTF = 'tracer_name = "barectf"; tracer_major = 2; tracer_minor = 3; tracer_patch = {};'


def test_overlapping_packets_are_benign_when_events_stay_in_order(tmp_path):
    trace = Trace(tmp_path)
    trace.stream(packet([100, 150], end=1_040), packet([200, 1_900], end=2_000))

    (finding,) = unwarp.check(tmp_path).findings

    assert (finding.code, finding.verdict, finding.worst_ns) == ("packet-overlap", "benign", 840)
    assert finding.places[0].offset == trace.packet_offsets["chan_0"][1]
    assert "-840 ticks" in finding.places[0].detail


def test_an_overlap_is_not_benign_when_events_cross_it(tmp_path):
    first = packet([*range(0, 1_000, 10), 1_030], end=1_040)
    Trace(tmp_path).stream(first, packet(list(range(1_020, 9_000, 100))))

    assert kinds(unwarp.check(tmp_path)) == [
        ("backward-step", "fault"),
        ("packet-overlap", "fault"),
    ]


def test_an_overlap_is_not_benign_when_an_event_leaves_its_packet(tmp_path):
    Trace(tmp_path).stream(packet([100, 150], end=1_040), packet([200, 1_900], end=1_800))

    assert ("packet-overlap", "fault") in kinds(unwarp.check(tmp_path))


@pytest.mark.parametrize(
    ("env", "verdict"),
    [
        (LTTNG.format("ust", 10, 7), "benign"),
        (LTTNG.format("ust", 11, 0), "fault"),
        (LTTNG.format("modules", 9, 12), "benign"),
        (LTTNG.format("modules", 9, 13), "fault"),
        (LTTNG.format("modules", 10, 9), "benign"),
        (LTTNG.format("modules", 10, 10), "fault"),
        ('tracer_name = "lttng-ust";', "fault"),
        ("", "fault"),
    ],
)
def test_an_event_after_its_packet_is_benign_only_in_the_affected_versions(tmp_path, env, verdict):
    trace = Trace(tmp_path, env=env)
    trace.stream(packet([100, 150, 170], end=140), packet([200, 300]))

    (finding,) = unwarp.check(tmp_path).findings

    assert (finding.code, finding.verdict) == ("event-outside-packet", verdict)
    assert (finding.worst_ns, finding.places[0].offset) == (30, trace.offsets["chan_0"][1])
    assert ("Source:" in finding.cause) == (verdict == "benign")


def test_a_known_defect_does_not_excuse_an_event_past_the_next_begin(tmp_path):
    trace = Trace(tmp_path, env=LTTNG.format("ust", 10, 0))
    trace.stream(packet([100, 250], end=140), packet([260, 300], begin=200))

    assert kinds(unwarp.check(tmp_path)) == [("event-outside-packet", "fault")]


@pytest.mark.parametrize(("patch", "verdict"), [(0, "benign"), (1, "fault")])
def test_an_event_before_its_packet_is_benign_only_in_old_barectf(tmp_path, patch, verdict):
    Trace(tmp_path, env=BARECTF.format(patch)).stream(
        packet([10, 20]), packet([95, 150], begin=100)
    )

    assert kinds(unwarp.check(tmp_path)) == [("event-outside-packet", verdict)]


@pytest.mark.parametrize(
    ("env", "verdict"), [(LTTNG.format("ust", 13, 0), "benign"), ("", "fault")]
)
def test_a_zero_end_is_benign_only_in_lttng(tmp_path, env, verdict):
    Trace(tmp_path, env=env).stream(packet([10, 20]), packet([100, 150], end=0))

    assert kinds(unwarp.check(tmp_path)) == [("bad-packet-bounds", verdict)]


def test_a_begin_that_decreases_is_a_fault(tmp_path):
    Trace(tmp_path).stream(packet([100, 150]), packet([200, 250], begin=40))

    (finding,) = unwarp.check(tmp_path).findings

    assert (finding.code, finding.verdict, finding.worst_ns) == ("bad-packet-bounds", "fault", 60)


def test_an_end_that_was_cut_short_does_not_turn_a_silence_into_a_step_back(tmp_path):
    late = 100_000_000
    Trace(tmp_path, "compact").stream(packet([10, 20, late], end=30), packet([late + 5, late + 9]))

    assert kinds(unwarp.check(tmp_path)) == [("event-outside-packet", "fault")]


@pytest.mark.parametrize(
    ("bits", "counts", "lost", "others"),
    [
        (64, [0, 5, 5, 12], 12, []),
        (64, [0, 8_908, 0, 14_544], 14_544, [("loss-counter", "benign")]),
        (64, [0, 10, 10**15, 12, 20], 20, [("loss-counter", "benign")]),
        (32, [0, 2**31, 2**32 - 5, 7], 2**32 + 7, []),
        (8, [0, 200, 250, 4], 260, []),
        (64, [0, 900, 950, 3, 8], 955, [("loss-counter", "unexplained")]),
        (64, [40, 45], 5, []),
    ],
)
def test_lost_events_are_the_rises_of_the_counter(tmp_path, bits, counts, lost, others):
    packets = [packet([100 * (i + 1)], discarded=count) for i, count in enumerate(counts)]
    Trace(tmp_path, discarded_bits=bits).stream(*packets)

    report = unwarp.check(tmp_path)

    assert report.discarded_events == lost
    assert kinds(report) == sorted([("lost-events", "loss"), *others])


def test_lost_packets_are_the_gaps_in_the_sequence(tmp_path):
    Trace(tmp_path).stream(*(packet([100 * n], sequence=n) for n in (7, 8, 12, 14)))

    report = unwarp.check(tmp_path)

    assert (report.discarded_packets, report.ok) == (4, True)
    assert [place.values["count"] for place in report.findings[0].places] == [3, 1]


@pytest.mark.parametrize(
    ("header", "has_next", "is_guess"),
    [("compact", False, True), ("compact", True, False), ("full", False, False)],
)
def test_a_reversed_end_is_mended_as_a_guess_if_narrow_stamps_could_hide_a_fall(
    tmp_path, header, has_next, is_guess
):
    packets = [packet(list(range(9_000, 9_500, 10)), end=700), packet([9_600, 9_700])]
    (tmp_path / "in").mkdir()
    Trace(tmp_path / "in", header).stream(*packets[: 1 + has_next])

    repair = unwarp.fix(tmp_path / "in", output=tmp_path / "out")

    assert ("bad-packet-bounds", "fault") in kinds(repair.before)
    assert (repair.guesses > 0) == is_guess
