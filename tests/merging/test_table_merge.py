"""Tables in a merge, against a simulated counter."""

import csv
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from random import Random

import pytest

import unwarp
from support.command import run
from support.needs import ROOT
from unwarp import UnwarpError

START_NS, RULE = 1_800_000_000 * 10**9, "submit < start < complete by id"
_random = Random(1)
TRUE_NS = [START_NS + 10**7 * n + _random.randrange(5 * 10**6) for n in range(300)]
LEGS_NS = [(_random.randrange(1000, 3000), _random.randrange(1000, 3000)) for _ in TRUE_NS]


def own_ns(true_ns):
    """The device's clock runs 40 ppm fast."""
    return 7 * 10**9 + (true_ns - START_NS) * 1_000_040 // 10**6


def seconds(ns, digits=9):
    return f"{Decimal(ns // 10 ** (9 - digits)).scaleb(-digits):.{digits}f}"


def write(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return path


@pytest.fixture
def host(tmp_path):
    rows = []
    for n, (at, (there, back)) in enumerate(zip(TRUE_NS, LEGS_NS, strict=True)):
        rows += [(seconds(at - there), "submit", n), (seconds(at + back), "complete", n)]
    return write(tmp_path / "host.csv", "time_s,event,id", rows)


def device(folder, header="ticks", stamp=lambda ns: ns // 8):
    rows = ((stamp(own_ns(at)), "start", n) for n, at in enumerate(TRUE_NS))
    return write(folder / "fpga.csv", f"{header},event,id", rows)


def assert_placed(merged, name="start", widest_ns=60_000, truth=TRUE_NS):
    placed = list(unwarp.open(merged).select(name))
    for event, true_ns in zip(placed, truth, strict=True):
        assert event.earliest_ns <= true_ns <= event.latest_ns
    assert sorted(e.latest_ns - e.earliest_ns for e in placed)[len(placed) // 2] < widest_ns
    return placed


COUNTERS = {
    "ticks": ("ticks", lambda ns: ns // 8, {}),
    "a stated rate": ("ticks", lambda ns: ns // 8, {"hz": 125e6}),
    "wrapping hexadecimal": ("cycles", lambda ns: hex(ns // 8 % 2**26), {}),
    "wrapping microseconds": ("time_us", lambda ns: ns // 1000 % 2**20, {}),
    "microseconds": ("time_us", lambda ns: ns // 1000, {}),
    "coarse seconds": ("Time [s]", lambda ns: seconds(ns - 8 * 10**9, 5), {}),
    "seconds of a counter": ("Time [s]", lambda ns: seconds(ns // 8 * 8), {"hz": 125e6}),
}


@pytest.mark.parametrize("form", COUNTERS)
@pytest.mark.parametrize("way", ["path", "device"])
def test_any_time_is_placed_within_its_bounds(tmp_path, host, form, way):
    header, stamp, settings = COUNTERS[form]
    path = device(tmp_path, header, stamp)
    paths, devices = ([path], []) if way == "path" else ([], [unwarp.Device(path)])

    result = unwarp.merge(
        host, *paths, devices=devices, match=RULE, output=tmp_path / "m", **settings
    )

    assert result.findings == []
    assert (tmp_path / "m/host.csv").read_bytes() == host.read_bytes()
    assert (tmp_path / ("m/fpga.csv" if paths else "m/fpga/metadata")).is_file()
    assert_placed(tmp_path / "m")


def test_ticks_come_back_as_nanoseconds_and_all_else_stays(tmp_path, host):
    path, merged = (
        device(tmp_path, "hi,lo", lambda ns: "{},{}".format(*divmod(ns, 2**32))),
        tmp_path / "m",
    )
    words = ["merge", host, path, "--time-column", "hi:lo", "--match", RULE, "-o", merged]

    assert run(*words).returncode == 0

    old, new = (
        list(csv.reader(each.read_text().splitlines())) for each in (path, merged / path.name)
    )
    assert (new[0], [row[2:] for row in new]) == (old[0], [row[2:] for row in old])
    times_ns = [int(hi) << 32 | int(lo) for hi, lo, *_ in new[1:]]
    assert times_ns == [event.time_ns for event in assert_placed(merged)]
    header = json.loads((merged / "unwarp/fpga.csv.0.bounds").read_bytes().partition(b"\n")[0])
    assert header["options"] == {"time_column": "hi:lo", "time_unit": "ns"}
    with unwarp.reading(time_column="hi:lo"):
        assert unwarp.merge(host, path, match=RULE, output=merged, force=True).ok


@pytest.mark.parametrize("settings", [{"hz": 125e6}, {}])
def test_a_wrapping_counter_can_be_the_reference(tmp_path, host, settings):
    path = device(tmp_path, stamp=lambda ns: ns // 8 % 2**26)

    result = unwarp.merge(path, host, match=RULE, output=tmp_path / "m", **settings)

    assert result.findings == []
    assert (tmp_path / "m/fpga.csv").read_bytes() == path.read_bytes()
    starts = [event.time_ns for event in unwarp.open(tmp_path / "m").select("start")]
    assert starts[-1] - starts[0] == pytest.approx(TRUE_NS[-1] - TRUE_NS[0], rel=1e-4)
    for event, start_ns, (there, _) in zip(
        unwarp.open(tmp_path / "m").select("submit"), starts, LEGS_NS, strict=True
    ):
        assert event.earliest_ns - 9 <= start_ns - there <= event.latest_ns + 9


def test_a_reference_of_ticks_with_nothing_to_show_its_rate_asks_for_it(tmp_path):
    with pytest.raises(UnwarpError, match="--hz"):
        unwarp.merge(device(tmp_path), output=tmp_path / "m")


@pytest.mark.parametrize("to", [None, "ctf"])
@pytest.mark.parametrize("form", ["vcd", "csv"])
def test_edges_are_paired_by_their_rhythm_and_other_signals_follow(tmp_path, host, form, to):
    samples = [(-(10**8), 0, 0)]
    for at in TRUE_NS:
        samples += [
            (at - START_NS, 1, 0),
            (at - START_NS + 10**5, 0, 0),
            (at - START_NS + 10**6, 0, 1),
        ]
    samples = [(own_ns(START_NS + ns) // 40 * 40, *levels) for ns, *levels in samples]
    path = write(tmp_path / "la", "Time [s],go,other", ((seconds(ns), *r) for ns, *r in samples))
    if form == "vcd":
        head = "$timescale 1ps $end $var wire 1 a go $end $var wire 1 b other $end"
        head += " $enddefinitions $end"
        write(path, head, ([f"#{ns}000 {go}a {other}b"] for ns, go, other in samples))

    with unwarp.reading(signal="go"):
        result = unwarp.merge(
            host, path, match="submit < go.rise < complete", output=tmp_path / "m", to=to
        )

    assert result.ok
    assert_placed(tmp_path / "m", "go.rise")
    if not to:
        alone = (tmp_path / "m/la").rename(tmp_path / "alone")
        others = [event.time_ns for event in unwarp.open(alone).select("other.rise")]
        assert others == pytest.approx([at + 10**6 for at in TRUE_NS], abs=2000, rel=0)


def test_evidence_and_events_may_be_decimal_seconds(tmp_path, host):
    reads = [(own_ns(at), at - 400, at + 400) for at in TRUE_NS[::3]]
    rows = (
        (seconds(own, 7), seconds(before, 6), seconds(after, 6)) for own, before, after in reads
    )
    samples = write(tmp_path / "samples.csv", "device_s,before [s],after [s]", rows)
    path = device(tmp_path, "uptime", lambda ns: seconds(ns * 1000, 2))

    words = ["--apply", path, "--time-column", "uptime", "--time-unit", "ms", "--no-daemon"]
    placed = list(csv.DictReader(run("sync", samples, *words).stdout.splitlines()))
    fpga = unwarp.Device(path, samples=samples, time_column="uptime", time_unit="ms")
    unwarp.merge(host, devices=fpga, output=tmp_path / "m")

    for row, true_ns in zip(placed, TRUE_NS, strict=True):
        assert (
            int(row["earliest_ns"])
            <= true_ns
            <= int(row["latest_ns"])
            < int(row["earliest_ns"]) + 20_000
        )
    assert_placed(tmp_path / "m")


def test_arrivals_may_be_dates_whose_zone_is_asked_for(tmp_path, host):
    def stamp(ns):
        arrived_ns = (ns - 7 * 10**9) * 10**6 // 1_000_040 + 5000 + ns % 7000
        return f"{ns // 8},2027-01-15 09:00:0{seconds(arrived_ns, 6)}"

    path, limits = device(tmp_path, "ticks,came", stamp), unwarp.Limits(max_latency_ns=20_000)
    settings = {"hz": 125e6, "arrival_column": "came", "limits": limits, "output": tmp_path / "m"}

    with pytest.raises(UnwarpError, match="--zone"):
        unwarp.merge(host, path, **settings)
    with unwarp.reading(zone="Europe/Berlin"):
        assert unwarp.merge(host, path, **settings).ok
    assert_placed(tmp_path / "m")


def test_a_job_file_states_how_each_table_is_read(tmp_path, host):
    device(tmp_path, "n", lambda ns: ns // 1000)
    (tmp_path / "job.toml").write_text(
        f'output = "m"\nmatch = "{RULE}"\n[[host]]\npath = "host.csv"\n'
        '[[host]]\npath = "fpga.csv"\ntime_column = "n"\ntime_unit = "us"\n'
    )

    assert unwarp.merge(tmp_path / "job.toml").ok
    assert_placed(tmp_path / "m")


def test_a_device_keeps_its_format_if_asked(tmp_path, host):
    fpga = unwarp.Device(device(tmp_path))

    unwarp.merge(host, devices=fpga, match=RULE, output=tmp_path / "m", to="same")

    assert_placed(tmp_path / "m/fpga.csv")


def test_without_evidence_the_offered_command_keeps_the_table_a_path(tmp_path, host):
    with pytest.raises(
        UnwarpError, match=r"unwarp merge \S*host.csv \S*fpga.csv --hz 125e6 --match"
    ):
        unwarp.merge(host, device(tmp_path), hz="125e6", output=tmp_path / "m")


def test_a_host_s_table_may_hold_the_samples(tmp_path):
    rows = ((at + 900, "read", own_ns(at) // 8, at - 400, at + 400) for at in TRUE_NS[::3])
    header = f"time_ns,event,ticks,before_ns,after_ns\n{START_NS},begin,,,"
    host, samples = write(tmp_path / "host.csv", header, rows), "read(ticks,before_ns,after_ns)"

    job = {"samples": samples, "limits": unwarp.Limits(no_daemon=True), "output": tmp_path / "m"}
    assert unwarp.merge(host, device(tmp_path), **job).ok
    assert_placed(tmp_path / "m")


@pytest.mark.parametrize("command", ["merge", "fix"])
def test_a_table_that_is_saved_into_an_output_is_neither_read_nor_replaced(tmp_path, host, command):
    def again():
        stated = {"match": RULE} if command == "merge" else {}
        getattr(unwarp, command)(host, path, output=tmp_path / "m", force=True, **stated)

    path = device(tmp_path)
    again(), again()
    write(tmp_path / "m/mine.csv", "time_s,event", [(1, "note")])

    assert unwarp.open(tmp_path / "m").names == ["complete", "start", "submit"]
    with pytest.raises(UnwarpError, match=r"mine\.csv"):
        again()


def test_a_device_s_rate_is_not_taken_for_that_of_a_reference_without_a_unit(tmp_path):
    host = write(tmp_path / "host.csv", "time,event", [(5_000_000, "begin")])

    with pytest.raises(UnwarpError, match=r"--time-unit host\.csv=ns"):
        unwarp.merge(host, device(tmp_path), hz=125e6, output=tmp_path / "m")


def test_a_merged_table_of_the_first_version_opens_without_flags():
    first, *rest = unwarp.open(ROOT / "tests/merging/table-version-1")

    assert (first.time_ns, first.earliest_ns) == (1800000000019145072, 1800000000019140096)
    assert (len(rest), first.fields) == (7, {"id": 1})


def test_a_table_of_ticks_is_written_here_when_hosts_go_to_workers(tmp_path, host):
    class Pickling(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            return super().submit(function, *pickle.loads(pickle.dumps(arguments)))

    path = device(tmp_path, stamp=lambda ns: ns // 8 % 2**26)
    with Pickling(1) as executor:
        assert unwarp.merge(host, path, match=RULE, output=tmp_path / "m", executor=executor).ok
    assert_placed(tmp_path / "m")


def test_times_of_day_keep_their_form_and_a_reference_without_a_zone_is_asked_for_it(
    tmp_path, host
):
    path = device(tmp_path, "time", lambda ns: f"23:59:{seconds(ns + 10**10)}")

    assert unwarp.merge(host, path, match=RULE, output=tmp_path / "m").findings == []
    assert (tmp_path / "m/fpga.csv").read_text().split()[1].startswith("08:00:00.")
    assert_placed(tmp_path / "m")
    path = device(tmp_path, "time", lambda ns: f"2027-01-15 09:00:{seconds(ns + 10**10)}")
    with pytest.raises(UnwarpError, match="--zone"):
        unwarp.merge(path, host, match=RULE, output=tmp_path / "n")
