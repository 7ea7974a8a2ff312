import csv
import json
import re
from collections import Counter

import numpy as np
import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.command import dumped, run
from support.needs import FPGA_JOB, ROOT
from support.network import EPOCH_NS, write_host
from unwarp import Device, UnwarpError
from unwarp.clock.limits import Limits

TRACE, CSV = FPGA_JOB / "trace", FPGA_JOB / "fpga.csv"
OFFSET_NS = 1798185051759675711
SAMPLES = "app:clock_sample(ticks,before_ns,after_ns)"
RULE = "app:submit < dma_start < dma_done < app:complete by id"
LAYOUT = "<ticks:u64,id:u32,kind:u16,bytes:u16"
BINARY = ["--layout", LAYOUT, "--name-column", "kind", "--names", "1=dma_start,2=dma_done"]
PLACED = re.compile(r"(\w+): \{ earliest_ns = (\S+), latest_ns = (\S+), raw_ticks = (\d+) \}, (.*)")


def placed_events(folder):
    """Return times, bounds and raw ticks as babeltrace2 reads them, and the rest of each line."""
    found = [(t, m) for t, line in babeltrace_events(folder) if (m := PLACED.search(line))]
    numbers = np.array([[time, *map(int, match.groups()[1:4])] for time, match in found])
    return *numbers.T, [f"{match[1]} {match[5]}" for _, match in found]


@pytest.fixture(scope="module")
def rows():
    with CSV.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def true_ns():
    return OFFSET_NS + np.loadtxt(FPGA_JOB / "truth.csv", int, delimiter=",", skiprows=1, usecols=3)


@pytest.fixture(scope="module")
def samples():
    return [event["fields"] for event in dumped(TRACE, "--event", "app:clock_sample")]


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def assert_placed(folder, true_ns, worst_ns):
    time_ns, earliest_ns, latest_ns, *_ = placed_events(folder)
    assert (earliest_ns <= true_ns).all()
    assert (true_ns <= latest_ns).all()
    assert abs(time_ns - true_ns).max() <= worst_ns
    return np.median(latest_ns - earliest_ns)


@pytest.mark.parametrize("device", [[CSV], [FPGA_JOB / "fpga.bin", *BINARY]], ids=["csv", "binary"])
def test_the_fpga_job_meets_its_targets(tmp_path, device, rows, true_ns):
    flags = ["--hz", "125e6", "--no-daemon", "--samples", SAMPLES, "--rule", RULE, "--json"]
    report = json.loads(run("merge", TRACE, "--device", *device, *flags, "-o", tmp_path).stdout)

    assert assert_placed(tmp_path, true_ns, worst_ns=200) <= 1500
    assert len(babeltrace_events(tmp_path)) == report["events"] == 33_715
    assert babeltrace_events(tmp_path / "trace") == babeltrace_events(TRACE)
    *_, ticks, texts = placed_events(tmp_path)
    assert ticks.tolist() == [int(row["ticks"]) for row in rows]
    assert texts == [f"{r['event']} {{ id = {r['id']}, bytes = {r['bytes']} }}" for r in rows]
    assert report["findings"] == []
    assert [(rule["certain"], rule["backwards"]) for rule in report["rules"]] == [(8379, 0)] * 3
    assert report["rules"][2]["backwards_before"] > 8000
    assert report["clocks"][1]["map"]["limits"]["max_rate_error_ppm"] == 500


def test_order_gives_intervals_that_hold_the_true_latencies(tmp_path, true_ns):
    piped = ["--device", "-", "--hz", "125MHz", "--no-daemon", "--samples", SAMPLES]
    done = run("merge", TRACE, *piped, "-o", tmp_path, input=CSV.read_text())
    submitted = [event["time_ns"] for event in dumped(TRACE, "--event", "app:submit")]

    (link,) = unwarp.order(tmp_path, rule="app:submit < dma_start by id").links
    backwards = json.loads(run("order", tmp_path, "dma_done < dma_start by id", "--json").stdout)

    assert "limits:" in done.stdout
    assert (link.least_ns <= true_ns[::2] - submitted).all()
    assert (link.most_ns >= true_ns[::2] - submitted).all()
    assert np.median(link.most_ns - link.least_ns) < 1500
    assert [backwards[key] for key in ("certain", "reversed", "unknown")] == [0, 8379, 0]


@pytest.mark.parametrize("modulus", [2**32, 64], ids=["unique ids", "wrapping ids"])
def test_a_device_is_placed_by_matched_events_alone(tmp_path, rows, true_ns, modulus):
    ends = dumped(TRACE, "--event", "app:submit", "--event", "app:complete")
    host = [
        (e["time_ns"] - OFFSET_NS, e["fields"]["id"] % modulus, int("complete" in e["name"]), 0)
        for e in ends
    ]
    late = [{**row, "id": int(row["id"]) % modulus} for row in rows[1000:]]

    result = unwarp.merge(
        write_host(tmp_path / "host", host, offset_ns=OFFSET_NS),
        devices=[Device(write_csv(tmp_path / "late.csv", late), hz=125e6)],
        match="net_dev_queue < dma_start < dma_done < net_if_receive_skb by skbaddr=id",
        limits=Limits(no_daemon=True),
        output=tmp_path / "out",
    )

    assert assert_placed(tmp_path / "out", true_ns[1000:], worst_ns=1000) < 4000
    assert all(rule.after.pairs >= 7879 - 64 and not rule.after.backwards for rule in result.rules)
    assert result.ok


@pytest.mark.parametrize("origin_ns", [0, OFFSET_NS], ids=["raw", "as printed"])
def test_a_wrapping_counter_is_placed_from_a_file_and_from_its_saved_map(
    tmp_path, rows, samples, true_ns, origin_ns
):
    evidence = [
        {key: value % 2**28 if key == "ticks" else value + origin_ns for key, value in row.items()}
        for row in samples
    ]
    narrow = write_csv(tmp_path / "n.csv", [{**r, "ticks": int(r["ticks"]) % 2**28} for r in rows])
    write_csv(tmp_path / "evidence.csv", evidence)
    flags = ["--hz", "125e6", "--bits", 28, "--no-daemon"]
    run("sync", tmp_path / "evidence.csv", *flags, "-o", tmp_path / "map.json")

    for source, stated in (("evidence.csv", flags), ("map.json", [])):
        output = tmp_path / f"from {source}"
        run(
            "merge",
            TRACE,
            "--device",
            narrow,
            "--samples",
            tmp_path / source,
            *stated,
            "-o",
            output,
        )
        assert assert_placed(output, true_ns, worst_ns=200) <= 1500


def test_arrival_times_close_only_the_late_side(tmp_path, rows, true_ns):
    delays_ns = 5000 + np.random.default_rng(1).exponential(20_000, len(rows)).astype(int)
    arrivals = (true_ns - OFFSET_NS + delays_ns).tolist()
    stamped = [{**row, "seen": time} for row, time in zip(rows, arrivals, strict=True)]
    device = Device(write_csv(tmp_path / "d.csv", stamped), hz=125e6, arrival_column="seen")

    unwarp.merge(TRACE, devices=[device], output=tmp_path / "out")

    assert_placed(tmp_path / "out", true_ns, worst_ns=8000)
    assert {event["earliest_ns"] for event in dumped(tmp_path / "out" / "d")} == {None}


@pytest.mark.parametrize(("stated", "worst_ns"), [(None, 20_000), (SAMPLES, 200)])
def test_arrival_times_decide_laps_whatever_the_silences_and_the_order(
    tmp_path, rows, true_ns, stated, worst_ns
):
    rng, kept = np.random.default_rng(1), np.r_[:3000, len(rows) - 3000 : len(rows)]
    arrivals = true_ns - OFFSET_NS + 5000 + rng.exponential(20_000, len(rows)).astype(int)
    stamped = [
        {**rows[at], "ticks": int(rows[at]["ticks"]) % 2**26, "seen": arrivals[at]}
        for at in rng.permutation(kept)
    ]
    path, limits = write_csv(tmp_path / "d.csv", stamped), Limits(bits=26)
    device = Device(path, hz=125e6, samples=stated, arrival_column="seen", limits=limits)

    result = unwarp.merge(TRACE, devices=[device], output=tmp_path / "out")

    assert result.findings == []
    assert_placed(tmp_path / "out", true_ns[kept], worst_ns)


@pytest.mark.parametrize("stated", [None, SAMPLES])
@pytest.mark.parametrize(("stray", "codes"), [(100, set()), (3000, {"undecided-lap"})])
def test_matched_rows_decide_laps_unless_a_stray_one_is_next_to_a_silence(
    tmp_path, rows, true_ns, stated, stray, codes
):
    kept = np.r_[2000:5000, 12_000:15_000]
    narrow = [{**rows[at], "ticks": int(rows[at]["ticks"]) % 2**26} for at in kept]
    narrow[stray]["event"] = "other"
    path = write_csv(tmp_path / "d.csv", narrow)
    device = Device(path, hz=125e6, samples=stated, limits=Limits(bits=26, no_daemon=True))

    result = unwarp.merge(TRACE, devices=[device], match=RULE, output=tmp_path / "out")

    assert {f.code for f in result.findings if f.verdict != "benign"} == codes
    if not codes:
        assert assert_placed(tmp_path / "out", true_ns[kept], worst_ns=300) < 5000
        return
    # The bounds cover the laps in doubt, but not the whole recording. Most estimates are right.
    lap_ns, span_ns = 2**26 * 8, int(np.ptp(true_ns))
    assert lap_ns < assert_placed(tmp_path / "out", true_ns[kept], worst_ns=span_ns) < span_ns
    assert np.median(abs(placed_events(tmp_path / "out")[0] - true_ns[kept])) < 10_000


def test_a_counter_is_not_taken_for_a_time_to_retime_by(tmp_path):
    write_host(tmp_path / "host", [(10**13 + n * 10**6, 125_000 * n, 1, n) for n in range(1, 50)])
    device = Device(retime=["net_if_receive_skb(skbaddr)"])

    with pytest.raises(unwarp.UnwarpError, match="--hz"):
        unwarp.merge(tmp_path / "host", devices=[device], output=tmp_path / "out")


def test_a_gap_of_nearly_a_compact_period_is_no_fault_in_what_merge_wrote(tmp_path):
    times = [10**9 + n * 10**9 + (n > 100) * (2**27 - 10**9 - 100) for n in range(200)]
    host = write_host(tmp_path / "host", [(at, 0, 0, 0) for at in times for _ in range(2)])

    assert unwarp.merge(host, output=tmp_path / "out").findings == []


def test_retimed_events_may_be_silent_for_many_laps(tmp_path):
    true_ns = 10**9 + 10**6 * np.r_[:200, 3000:3200]
    events = [(time + 5000, time % 2**28, 1, 0) for time in true_ns.tolist()]
    host = write_host(tmp_path / "host", [*events, (10**9, 7, 0, 0)])
    device = Device(retime=["net_if_receive_skb(skbaddr)"], hz=1e9, limits=Limits(bits=28))

    result = unwarp.merge(host, devices=[device], output=tmp_path / "out")

    moved_ns = np.array([event["time_ns"] for event in dumped(tmp_path / "out" / "retimed")])
    assert result.findings == []
    assert abs(moved_ns - EPOCH_NS - true_ns).max() <= 5010


@pytest.mark.parametrize(
    ("lead_ns", "found"),
    [(-5000, []), (5000, [("moved-events", "benign")]), (10**8, [("causality", "fault")])],
)
def test_a_retimed_event_may_be_recorded_a_little_before_its_time(tmp_path, lead_ns, found):
    true_ns = (10**9 + np.cumsum(np.random.default_rng(1).integers(1, 10**7, 200))).tolist()
    host = write_host(tmp_path / "host", [(t - lead_ns, t % 2**28, 1, 0) for t in true_ns])
    reads = [{"ticks": t % 2**28, "before": t - 100, "after": t + 100} for t in true_ns]
    samples, retime = write_csv(tmp_path / "reads.csv", reads), ["net_if_receive_skb(skbaddr)"]
    device = Device(retime=retime, hz=1e9, samples=samples, limits=Limits(bits=28))

    result = unwarp.merge(host, devices=[device], output=tmp_path / "out")

    assert [(f.code, f.verdict) for f in result.findings] == found


def test_rows_in_any_order_are_sorted_and_not_moved(tmp_path, rows, true_ns):
    shuffled = write_csv(tmp_path / "d.csv", np.random.default_rng(1).permutation(rows).tolist())

    result = unwarp.merge(
        TRACE, devices=[Device(shuffled, hz=125e6, samples=SAMPLES)], output=tmp_path / "out"
    )

    assert_placed(tmp_path / "out", true_ns, worst_ns=200)
    assert result.findings == []
    assert result.clocks[1].reordered_events > 16_000


def test_a_row_whose_counter_is_wiped_is_reported(tmp_path, rows):
    wiped = write_csv(tmp_path / "d.csv", [*rows[:50], {**rows[50], "ticks": 0}, *rows[51:99]])

    result = unwarp.merge(
        TRACE, devices=[Device(wiped, hz=125e6, samples=SAMPLES)], output=tmp_path / "out"
    )

    (finding,) = result.findings
    assert (finding.code, finding.count, result.ok) == ("far-from-evidence", 1, False)
    assert finding.places[0].offset == wiped.read_bytes().index(b"\n0,") + 1


@pytest.mark.parametrize(
    ("reads", "hz", "modulus", "cause"),
    [
        (1, 125e6, 2**64, None),
        (1, 12.5e6, 2**64, "Check --hz"),
        (1, 125e6, 2**28, "try --bits 28"),
        (99, 125e6, 2**34, "say --bits 33"),  # the log has not wrapped
    ],
)
def test_a_log_that_lands_far_off_names_the_likely_cause_once(
    tmp_path, rows, samples, reads, hz, modulus, cause
):
    log = write_csv(tmp_path / "d.csv", [{**r, "ticks": int(r["ticks"]) % modulus} for r in rows])
    evidence = write_csv(tmp_path / "reads.csv", samples[:reads])
    device = Device(log, hz=hz, samples=evidence, limits=Limits(bits=64))

    result = unwarp.merge(TRACE, devices=[device], output=tmp_path / "out")

    found = [(f.code, f.verdict, f.count, cause in f.places[0].detail) for f in result.findings]
    assert found == ([("far-from-evidence", "fault", 1, True)] if cause else [])


def test_a_backward_step_of_the_host_keeps_the_devices_order_and_is_counted(tmp_path):
    def host_ns(ticks):
        return 10**9 + ticks - 5_000_000 * (ticks > 10**9)

    reads = range(0, 2 * 10**9, 10**7 + 1)
    evidence = [{"ticks": t, "before": host_ns(t) - 500, "after": host_ns(t) + 500} for t in reads]
    events = [{"ticks": ticks, "event": "tick", "id": 0} for ticks in range(0, 2 * 10**9, 10**6)]
    samples = write_csv(tmp_path / "samples.csv", evidence)

    result = unwarp.merge(
        write_host(tmp_path / "host", [(10**9, 0, 0, 0)]),
        devices=[Device(write_csv(tmp_path / "d.csv", events), hz=1e9, samples=samples)],
        output=tmp_path / "out",
    )

    _, earliest_ns, latest_ns, ticks, _ = placed_events(tmp_path / "out")
    assert ticks.tolist() == [event["ticks"] for event in events]
    assert (
        (earliest_ns <= EPOCH_NS + host_ns(ticks)) & (EPOCH_NS + host_ns(ticks) <= latest_ns)
    ).all()
    counts = {finding.code: finding.count for finding in result.findings}
    assert counts.keys() == {"clock-step", "moved-events"}
    assert counts["moved-events"] in (3, 4)


@pytest.mark.parametrize("hz", [None, 250e6], ids=["host clock", "own counter"])
def test_events_are_retimed_from_their_own_field(tmp_path, hz):
    rng = np.random.default_rng(2)
    true_ns = 10**9 + np.cumsum(rng.integers(1, 10**6, 4000))
    field = true_ns if hz is None else (true_ns * 0.25001).astype(int) % 2**29
    recorded_ns = true_ns + 2000 + rng.exponential(300_000, len(true_ns)).astype(int)
    events = [
        (at, value, 1, 0) for at, value in zip(recorded_ns.tolist(), field.tolist(), strict=True)
    ]
    host = write_host(tmp_path / "host", [*events, (10**9, 7, 0, 0)])
    device = Device(retime=["net_if_receive_skb(skbaddr)"], hz=hz, limits=Limits(bits=29))

    result = unwarp.merge(host, devices=[device], output=tmp_path / "out")

    assert result.findings == []
    assert len(babeltrace_events(tmp_path / "out")) == 4001
    moved = dumped(tmp_path / "out" / "retimed")
    assert [event["fields"]["skbaddr"] for event in moved] == field.tolist()
    assert [event["context"]["raw_ticks"] for event in moved] == recorded_ns.tolist()
    errors_ns = np.array([event["time_ns"] for event in moved]) - EPOCH_NS - true_ns
    assert abs(errors_ns).max() <= (0 if hz is None else 6000)


def test_a_device_is_placed_through_another(tmp_path, rows, true_ns):
    between = (true_ns[::2] + true_ns[1::2]) // 2
    second = [
        {"ticks": (time - OFFSET_NS) // 10 - 5000, "event": "burst", "id": number}
        for number, time in enumerate(between.tolist())
    ]
    devices = ["--device", CSV, "--device", write_csv(tmp_path / "dram.csv", second)]
    flags = ["--hz", "125e6", "--hz", "100e6", "--samples", SAMPLES, "--samples", "", "--no-daemon"]

    run(
        "merge",
        TRACE,
        *devices,
        *flags,
        "--match",
        "dma_start < burst < dma_done by id",
        "-o",
        tmp_path / "out",
    )

    assert assert_placed(tmp_path / "out" / "dram", between, worst_ns=600) < 4000


def test_awkward_names_stay_plain_names(tmp_path, samples):
    header = ["struct", "event name", 'a"b', "温度", "_x", "raw_ticks", "9 lives", "timestamp"]
    names = ['say "hi"; };', "событие", "integer", "back\\slash"]
    rows = [
        {"ticks": samples[3]["ticks"] + at, "event": name, **dict.fromkeys(header, at)}
        for at, name in enumerate(names)
    ]
    device = Device(write_csv(tmp_path / "d.csv", rows), hz=125e6, samples=SAMPLES)

    unwarp.merge(TRACE, devices=[device], output=tmp_path / "out")

    events = dumped(tmp_path / "out" / "d")
    assert [event["name"] for event in events] == names
    assert events[1]["fields"] == dict.fromkeys(header, 1)
    assert all(
        name in line
        for name, (_, line) in zip(names, babeltrace_events(tmp_path / "out" / "d"), strict=True)
    )


def test_a_broken_rule_is_a_fault_of_the_result(tmp_path):
    flags = ["--hz", "125e6", "--samples", SAMPLES, "--rule", "app:complete < dma_done by id"]
    flags += ["--no-daemon"]

    done = run("merge", TRACE, "--device", CSV, *flags, "--json", "-o", tmp_path, status=1)

    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["code"], finding["verdict"], finding["count"]) == ("causality", "fault", 8379)


def test_samples_on_another_clock_are_not_trusted_in_silence(tmp_path, samples):
    far = [
        {**s, "before_ns": s["before_ns"] + 10**15, "after_ns": s["after_ns"] + 10**15}
        for s in samples
    ]
    device = Device(CSV, hz=125e6, samples=write_csv(tmp_path / "far.csv", far))

    result = unwarp.merge(TRACE, devices=[device], output=tmp_path / "out")

    assert [(f.code, f.verdict) for f in result.findings] == [("clock-mismatch", "unexplained")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": SAMPLES, "limits": Limits(min_speed=0)}, "rate is not stated"),
        ({"hz": 1}, "nothing relates the clock of fpga to that of trace(?s:.*)--samples"),
        ({"hz": 1, "samples": "clock_sample(a,b,c)"}, "Did you mean app:clock_sample"),
        ({"hz": 1, "samples": "app:clock_sample(tick,before_ns,after_ns)"}, "Did you mean ticks"),
        ({"hz": 1, "samples": "app:clock_sample(ticks,after_ns)"}, "before and after the read"),
        ({"hz": 1, "samples": "absent.csv"}, "absent.csv: no such file"),
        ({"hz": 1, "samples": SAMPLES, "time_column": "t"}, 'no column "t"'),
        ({"hz": 1, "samples": SAMPLES, "limits": Limits(bits=32)}, "too much for 32 bits"),
    ],
)
def test_a_job_that_cannot_be_done_leaves_nothing(tmp_path, options, message):
    with pytest.raises(UnwarpError, match=message):
        unwarp.merge(TRACE, devices=[Device(CSV, **options)], output=tmp_path / "out")

    assert not list(tmp_path.iterdir())


def test_a_version_1_job_file_still_runs(tmp_path, true_ns):
    job = ROOT / "tests" / "merging" / "job-version-1.toml"

    report = json.loads(run("merge", job, "-o", tmp_path, "--json").stdout)

    assert Counter(event["trace"] for event in dumped(tmp_path)) == {
        "driver": 16_957,
        "fpga": 16_758,
        "again": 16_758,
    }
    assert_placed(tmp_path / "again", true_ns, worst_ns=200)
    limits = [clock["map"]["limits"] for clock in report["clocks"][1:]]
    assert [(x["max_rate_error_ppm"], x["min_latency_ns"]) for x in limits] == [(100, 0), (100, 10)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "version 2.*\n.*Upgrade"),
        ("[[host]\n", "not TOML.*line 1"),
        ('version = "1"', "must be a whole number"),
        ("version = 1", r"no \[\[host\]\]"),
        ("[host]\npath = 'a'", r"written as \[\[host\]\]"),
        ("[[host]]\npth = 'a'", 'number 1: there is no key "pth"\n.*Did you mean path'),
        ("[[host]]\npath = 5", '"path" must be text'),
        ("[limits]\nmin_latency = '5'", 'min_latency: "5" is not a duration'),
        ("[limits]\nbits = 99", "from 2 to 64"),
        ('output = "a\\u0000"', '"output" holds a zero byte'),
        ("match = [1]", "must be text"),
    ],
)
def test_a_bad_job_file_is_explained(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)

    with pytest.raises(UnwarpError, match=f"job.toml.*{message}"):
        unwarp.merge(tmp_path / "job.toml", output=tmp_path / "out")
