import json
import re

import numpy as np
import pytest

import unwarp
from support import captures
from support.babeltrace import babeltrace_events
from support.command import dumped, run
from support.needs import FPGA_JOB, shared
from support.network import EPOCH_NS, simulate_hosts, write_host
from unwarp import Host, Limits
from unwarp.merging.result import result_json

SEGMENT = re.compile(
    r"(local_out|local_in|dev_queue|receive_skb).*( seq = .*ack_seq = \w+).*(flags = \w+)"
)
CRYSTALS = Limits(no_daemon=True)
CHAIN = {("a", "b"): 20_000, ("b", "a"): 30_000, ("b", "c"): 20_000, ("c", "b"): 20_000}


def latencies_ns(*folders):
    """Return each segment's time in flight, as babeltrace2 reads the traces."""
    sent, received = {}, {}
    for time_ns, line in babeltrace_events(*folders):
        if match := SEGMENT.search(line):
            side = sent if match[1] in ("local_out", "dev_queue") else received
            side[match[2], match[3]] = time_ns
    return np.array([received[key] - sent[key] for key in sent.keys() & received.keys()])


def errors_and_widths_ns(folder):
    """Require the true times to be inside the bounds."""
    events = dumped(folder)
    keys = ("earliest_ns", "time_ns", "latest_ns")
    earliest, time, latest = np.array([[event[key] for key in keys] for event in events]).T
    true = np.array([event["fields"]["skbaddr"] for event in events])
    assert ((earliest <= true) & (true <= latest)).all()
    return abs(time - true), latest - earliest


def test_the_real_pair_of_hosts_has_no_segment_that_arrives_early(tmp_path):
    hosts = shared("ctf/tc-sync-src"), shared("ctf/tc-sync-dest")

    report = json.loads(run("merge", *hosts, "--match", "tcp", "--json", "-o", tmp_path).stdout)

    (rule,) = report["rules"]
    assert (rule["pairs"], rule["backwards_before"], rule["backwards"]) == (46, 24, 0)
    latencies = latencies_ns(tmp_path)
    assert (len(latencies), (latencies > 0).all()) == (46, True)
    assert report["events"] == 196_500


def test_the_summary_has_the_widths_of_the_moved_events(tmp_path):
    a, b, _ = simulate_hosts(tmp_path, CHAIN, messages=50)
    c = write_host(tmp_path / "late", [(10**9 + 10**5 * at, 0, 0, 0) for at in range(140_000)])
    (tmp_path / "reads.csv").write_text("ticks,before_ns,after_ns\n1000000000,999990000,1000010000")
    late = Host(c, samples=tmp_path / "reads.csv", host="b")

    result = unwarp.merge(a, b, late, match="tcp", output=tmp_path / "out")

    (table,) = unwarp.open(tmp_path / "out/late").tables(fields=[]).values()
    widths = table["latest_ns"].to_numpy() - table["earliest_ns"].to_numpy()
    summary = result_json(result)["clocks"][2]["map"]
    assert summary["max_width_ns"] == widths.max() > 10**7
    assert summary["median_width_ns"] == pytest.approx(np.median(widths), rel=1e-3)


def test_hosts_that_nothing_relates_have_no_known_order():
    hosts = shared("ctf/tc-sync-src"), shared("ctf/tc-sync-dest")

    result = unwarp.order(*hosts, rule="tcp")

    assert (result.certain, result.reversed, result.unknown) == (0, 0, 46)
    assert "24 are backwards" in run("order", *hosts, "tcp").stdout


def test_a_chain_of_three_hosts_composes_its_bounds(tmp_path):
    hosts = simulate_hosts(tmp_path, CHAIN)

    result = unwarp.merge(*hosts, match="tcp", limits=CRYSTALS, output=tmp_path / "out")

    assert result.findings == []
    assert [clock.path for clock in result.clocks] == [(), ("a",), ("b", "a")]
    assert (latencies_ns(*hosts) < 0).sum() > 1000
    assert (latencies_ns(tmp_path / "out") > 0).sum() == 6000
    for name, round_trips_ns in (("b", 50_000), ("c", 90_000)):
        errors, widths = errors_and_widths_ns(tmp_path / "out" / name)
        assert np.percentile(errors, 99) < 7000  # 5,000 of it is the asymmetry of a and b
        assert round_trips_ns <= np.median(widths) < 1.1 * round_trips_ns


@pytest.mark.parametrize(
    ("oddity", "code"), [({"slew_ppm": 500}, "clock-rate"), ({"clones": True}, "clock-mismatch")]
)
def test_slewed_and_cloned_hosts_are_placed_and_reported(tmp_path, oddity, code):
    hosts = simulate_hosts(tmp_path, CHAIN, messages=500, **oddity)

    result = unwarp.merge(*hosts, match="tcp", output=tmp_path / "out")

    assert [(f.code, f.verdict) for f in result.findings] == [(code, "benign")]
    assert (latencies_ns(tmp_path / "out") > 0).sum() == 2000
    assert np.median(errors_and_widths_ns(tmp_path / "out" / "c")[0]) < 10_000


def test_one_way_messages_bound_a_slewed_host(tmp_path):
    hosts = simulate_hosts(tmp_path, {("a", "b"): 20_000}, messages=500, slew_ppm=500)

    unwarp.merge(*hosts, match="tcp", output=tmp_path / "out")

    events = dumped(tmp_path / "out" / "b")
    assert {event["latest_ns"] for event in events} == {None}
    assert all(event["earliest_ns"] <= event["fields"]["skbaddr"] for event in events)


def test_a_slew_that_breaks_a_stated_limit_is_a_fault(tmp_path):
    a, b, _ = simulate_hosts(tmp_path, CHAIN, messages=500, slew_ppm=500)
    steady = Host(b, limits=Limits(max_rate_change_ppb_s=10_000))

    result = unwarp.merge(a, steady, match="tcp", output=tmp_path / "out")

    assert ("clock-step", "fault") in [(f.code, f.verdict) for f in result.findings]


def test_clones_in_one_path_are_not_merged_in_silence(tmp_path):
    simulate_hosts(tmp_path / "all", CHAIN, messages=20, clones=True)

    result = unwarp.merge(tmp_path / "all", match="tcp", output=tmp_path / "out")

    assert ("causality", "fault", 40) in [(f.code, f.verdict, f.count) for f in result.findings]


def test_an_idle_trace_is_left_out_unless_it_is_the_reference(tmp_path):
    busy, idle = write_host(tmp_path / "a", [(10**9, 0, 0, 0)]), write_host(tmp_path / "idle", [])

    assert "idle holds no events" in run("merge", busy, idle, "-o", tmp_path / "out").stdout
    assert len(babeltrace_events(tmp_path / "out")) == 1
    assert "holds no events" in run("merge", idle, busy, "-o", tmp_path / "no", status=2).stderr


def _capture(path):
    path.write_bytes(captures.pcap([(10**18, captures.Packet("192.0.2.1", "192.0.2.2").framed())]))
    return path


def _ctf(path):
    return max(write_host(path, [(10**9, 0, 0, 0)]).iterdir(), key=lambda f: f.name != "metadata")


@pytest.mark.parametrize("in_one_folder", [False, True])
@pytest.mark.parametrize(("write", "kept_bytes"), [(_capture, 30), (_ctf, 3)])
def test_a_trace_cut_before_its_first_event_is_a_fault(tmp_path, write, kept_bytes, in_one_folder):
    (folder := tmp_path / "in").mkdir()
    write(good := folder / "good")
    file = write(cut := folder / "cut")
    file.write_bytes(file.read_bytes()[:kept_bytes])

    result = unwarp.merge(*[folder] if in_one_folder else [good, cut], output=tmp_path / "out")

    assert (result.events, result.ok) == (1, False)
    assert [(f.code, f.places[0].file) for f in result.findings] == [("truncated", str(file))]
    assert result.clocks[0].notes == (f"{cut} holds no events, and was left out.",)
    with pytest.raises(unwarp.UnwarpError, match=re.escape(result.findings[0].summary)):
        unwarp.merge(cut, good, output=tmp_path / "no")


def test_a_triangle_whose_maps_disagree_reverses_no_message(tmp_path):
    lopsided = {("a", "b"): 2000, ("b", "a"): 30_000, ("a", "c"): 30_000, ("c", "a"): 2000}
    hosts = simulate_hosts(tmp_path, lopsided | {("b", "c"): 10_000, ("c", "b"): 70_000})

    result = unwarp.merge(*hosts, match="tcp", output=tmp_path / "out")

    assert result.findings == []
    assert (latencies_ns(tmp_path / "out") > 0).sum() == 9000
    assert babeltrace_events(tmp_path / "out" / "a") == babeltrace_events(hosts[0])
    assert errors_and_widths_ns(tmp_path / "out" / "b")[0].max() < 20_000


def test_a_merged_pair_is_merged_again_and_its_bounds_add_up(tmp_path):
    a, b, c = simulate_hosts(tmp_path, CHAIN)
    unwarp.merge(b, c, match="tcp", limits=CRYSTALS, output=tmp_path / "pair")

    result = unwarp.merge(
        a, tmp_path / "pair", match="tcp", limits=CRYSTALS, output=tmp_path / "out"
    )

    assert result.ok
    assert (latencies_ns(tmp_path / "out") > 0).sum() == 6000
    assert 90_000 <= np.median(errors_and_widths_ns(tmp_path / "out/pair/c")[1]) < 99_000


def test_a_hosts_other_traces_go_with_the_one_that_has_the_messages(tmp_path):
    a, b = simulate_hosts(tmp_path, {("a", "b"): 20_000, ("b", "a"): 20_000})
    kernel = b.rename(tmp_path / "kernel")
    b.mkdir()
    kernel.rename(b / "kernel")
    first = dumped(b)[100]
    offset_ns = int(re.search(r"offset = (\d+)", (b / "kernel/metadata").read_text())[1])
    event = first["time_ns"] - offset_ns, first["fields"]["skbaddr"], 0, 0
    write_host(b / "ust", [event], clock_name="b", offset_ns=offset_ns + 37 * 10**9)

    result = unwarp.merge(a, b, match="tcp", output=tmp_path / "out")

    assert result.clocks[1].traces == ("b/kernel", "b/ust")
    assert "moved by -37 s" in result.clocks[1].notes[0]
    assert errors_and_widths_ns(tmp_path / "out/b/ust")[0] < 2000


def test_a_host_with_no_path_is_named_with_what_would_join_it(tmp_path):
    hosts = simulate_hosts(tmp_path, {("a", "b"): 1000, ("b", "a"): 1000}, messages=20)
    stray = write_host(tmp_path / "stray", [(5, 0, 0, 0)])

    done = run("merge", *hosts, stray, "--match", "tcp", "-o", tmp_path / "out", status=2)

    assert "nothing relates the clock of stray to that of a" in done.stderr
    assert "--same-clock" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_host_is_placed_from_an_evidence_file(tmp_path):
    reference = write_host(tmp_path / "a", [(10**9, 0, 0, 0)])
    other = write_host(tmp_path / "b", [(7 * 10**9, EPOCH_NS + 2 * 10**9, 0, 0)])
    rows = (f"{t + 5 * 10**9},{t - 100},{t + 100}\n" for t in range(10**9, 3 * 10**9, 10**8))
    (tmp_path / "reads.csv").write_text("ticks,before_ns,after_ns\n" + "".join(rows))

    unwarp.merge(reference, Host(other, samples=tmp_path / "reads.csv"), output=tmp_path / "out")

    errors, widths = errors_and_widths_ns(tmp_path / "out" / "b")
    assert (errors[0] < 10, widths[0] < 300) == (True, True)


@pytest.mark.parametrize(
    ("case", "code"), [("fake-clock-mixed", "backward-step"), ("truncated-packet", "truncated")]
)
def test_a_fault_in_an_input_is_reported(tmp_path, case, code):
    folder = shared(f"cases/{case}")

    result = unwarp.merge(folder, output=tmp_path)

    assert code in {finding.code for finding in result.findings if finding.verdict == "fault"}
    truth = json.loads((folder / "case.json").read_text())["true_ns"]
    assert [time for time, _ in babeltrace_events(tmp_path)] == truth


@pytest.mark.parametrize("name", ["ktrace/netbsd4-i386-emul-warp.ktrace", "ctf/ctf2-bt-sequence"])
def test_any_format_is_merged_on_a_clock_said_to_be_the_same(tmp_path, name):
    path = shared(name)

    run("merge", FPGA_JOB / "trace", "--same-clock", path, "-o", tmp_path)

    def contents(trace):
        return sorted((e["time_ns"], e["name"], str(e["fields"])) for e in dumped(trace))

    assert contents(tmp_path / path.name) == contents(path)
    is_ctf2 = (tmp_path / path.name / "metadata").read_bytes().startswith(b"\x1e")
    assert is_ctf2 == ("ctf2" in name)
    assert is_ctf2 or len(babeltrace_events(tmp_path)) == 16_957 + len(contents(path))


def test_two_cpus_of_a_moved_host_keep_their_certain_order(tmp_path):
    reference = write_host(tmp_path / "a", [(10**9, 0, 0, 0)])
    close = [(10**9 + 10 * at, at // 2, at % 2, 0) for at in range(20)]
    (tmp_path / "reads.csv").write_text("ticks,before_ns,after_ns\n1000000000,999990000,1000010000")
    moved = Host(write_host(tmp_path / "b", close), samples=tmp_path / "reads.csv")
    unwarp.merge(reference, moved, output=tmp_path / "out")

    result = unwarp.order(tmp_path / "out/b", rule="net_dev_queue < net_if_receive_skb by skbaddr")

    assert (result.certain, result.unknown) == (10, 0)


def test_a_clock_that_counts_from_boot_takes_the_references_offset(tmp_path):
    from_boot = shared("cases/cpu-clock-skew/trace")
    reference = write_host(tmp_path / "a", [(10**9, 0, 0, 0)])

    unwarp.merge(reference, Host(from_boot, same_clock=True), output=tmp_path / "out")

    moved = [time - EPOCH_NS for time, _ in babeltrace_events(tmp_path / "out" / "trace")]
    # At 2 GHz, babeltrace2 rounds the input through a double.
    assert abs(np.array(moved) - [time for time, _ in babeltrace_events(from_boot)]).max() <= 1


@pytest.mark.parametrize(("description", "objects"), [("perf clock", True), ("monotonic", False)])
def test_perfs_own_clock_is_not_taken_for_the_monotonic_one(tmp_path, description, objects):
    app, perf = (write_host(tmp_path / name, [(10**9, 0, 0, 0)]) for name in ("app", "perf"))
    text = (perf / "metadata").read_text().replace("monotonic", "perf_clock")
    (perf / "metadata").write_text(text.replace("freq", f'description = "{description}"; freq'))

    done = run("merge", app, "--same-clock", perf, "-o", tmp_path / "out", status=int(objects))

    assert ("-k mono" in " ".join(done.stdout.split())) == objects


def test_a_later_hop_tells_laps_by_the_order_of_the_events(tmp_path):
    true_ns = np.arange(10**9, 11 * 10**9, 10**8).tolist()
    events = [(time, EPOCH_NS + time, 0, 0) for time in true_ns]
    a, b, c = (write_host(tmp_path / name, events) for name in "abc")
    rows = (f"{time},{time - 100},{time + 100}\n" for time in true_ns)
    (reads := tmp_path / "reads.csv").write_text("ticks,before_ns,after_ns\n" + "".join(rows))
    middle, last = Host(b, samples=reads, limits=Limits(bits=31)), Host(c, samples=reads, host="b")

    result = unwarp.merge(a, middle, last, output=tmp_path / "out")

    assert result.findings == []
    assert errors_and_widths_ns(tmp_path / "out" / "c")[1].max() < 1000
