"""`unwarp sync` and `unwarp.sync` as users call them, and the map's file."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas
import pyarrow
import pytest

import unwarp
from support.command import run
from support.drifting import SECOND, TODAY, US, Clocks
from unwarp import Evidence, UnwarpError
from unwarp.clock import stored

FROZEN = Path(__file__).with_name("map-version-1.json")
#: A 1 MHz counter that runs 100 ppm fast.
SAMPLES = "ticks,before_ns,after_ns\n" + "".join(
    f"{second * 1_000_100},{TODAY + second * SECOND - 400},{TODAY + second * SECOND + 400}\n"
    for second in range(20)
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("samples.csv").write_text(SAMPLES)
    Path("events.csv").write_text('event,ticks\n"a, b",5000500\nc,10001000\n')
    return tmp_path


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))


def test_a_speed_too_small_to_count_with_is_a_stop(folder):
    slow, stopped = (unwarp.sync("samples.csv", 1e6, min_speed=speed) for speed in (1e-300, 0))

    assert np.array_equal(slow.apply([5_500_000])[1:], stopped.apply([5_500_000])[1:])


def test_apply_prints_the_events_with_times_and_the_limits_go_to_standard_error(folder):
    limits = "--min-latency", "100ns", "--no-daemon"
    done = run("sync", "samples.csv", "--hz", "1MHz", *limits, "--apply", "events.csv")

    assert done.stdout.startswith('event,ticks,time_ns,earliest_ns,latest_ns\n"a, b",5000500,')
    for row, second in zip(rows_of(done.stdout), (5, 10), strict=True):
        assert abs(int(row["time_ns"]) - TODAY - second * SECOND) <= 2
        assert 0 < TODAY + second * SECOND - int(row["earliest_ns"]) < 1400
        assert 0 < int(row["latest_ns"]) - TODAY - second * SECOND < 1400
    assert (
        "rate within 500 ppm, changing by at most 10,000 ppb/s, latency at least 100 ns"
        in done.stderr
    )


def test_a_saved_map_applies_without_the_evidence(folder):
    direct = run("sync", "samples.csv", "--hz", "1e6", "-o", "map.json", "--apply", "events.csv")
    Path("samples.csv").unlink()

    later = run("sync", "map.json", "--apply", "-", input=Path("events.csv").read_text())

    assert (later.stdout, later.stderr) == (direct.stdout, direct.stderr)
    assert "keeps the rate" in run("sync", "map.json", "--bits", "32", status=2).stderr


def test_an_output_replaces_nothing_unless_forced_and_never_an_input(folder):
    Path("map.json").write_text("mine")
    command = ("sync", "samples.csv", "--hz", "1e6", "--apply", "events.csv", "-o")

    assert "--force" in run(*command, "map.json", status=2).stderr
    assert "never changed" in run(*command, "events.csv", "--force", status=2).stderr
    assert Path("map.json").read_text() == "mine"


def test_json_names_the_limits_the_cuts_and_the_line_of_each_finding(folder):
    Path("samples.csv").write_text(SAMPLES.replace("\n7000700,", "\n7100700,"))

    text = run("sync", "samples.csv", "--hz", "1e6", "--max-rate-change", "none", "--json").stdout

    document = json.loads(text)
    assert (document["schema"], document["rows"], document["cuts"]) == (1, {"sample": 20}, [])
    assert document["limits"]["max_rate_change_ppb_s"] is None
    assert document["rate_ppm"] == pytest.approx(100, abs=0.01)
    assert document["findings"][0]["places"][0]["line"] == 9


def test_an_open_side_is_empty_and_text_never_becomes_a_formula(folder):
    Path("dma.csv").write_text("Ticks;Arrival NS;=name\n10;5000;=1+1\n20;6000;-5\n30;7000;@x\n")

    rows = rows_of(run("sync", "dma.csv", "--hz", "1e7", "--apply", "dma.csv").stdout)

    assert [row["'=name"] for row in rows] == ["'=1+1", "-5", "'@x"]
    assert [row["earliest_ns"] for row in rows] == [""] * 3
    assert all(0 <= int(row["latest_ns"]) - 1000 * (5 + n) < 110 for n, row in enumerate(rows))


def test_events_after_a_reset_that_the_evidence_missed_are_reported(folder):
    reads = [f"{(5000 + s) * 10**6},{s * SECOND + s * s},{s * SECOND + 901}" for s in range(9)]
    Path("reads.csv").write_text("\n".join(["ticks,before_ns,after_ns", *reads]))
    Path("log.csv").write_text("ticks\n5001000000\n5009000000\n17\n1017\n")

    done = run("sync", "reads.csv", "--hz", "1e6", "--bits", "64", "--apply", "log.csv", "--json")

    (finding,) = json.loads(done.stderr)["findings"]
    assert (finding["code"], finding["count"]) == ("far-from-evidence", 2)


def test_arrival_times_beside_events_decide_their_laps_across_silences(folder):
    seconds = [0, 1, 2, 30, 31, 90]  # a lap of 16 bits at 32,768 Hz takes 2 s
    lines = [f"{(s * 32768 + 5) % 65536},{s * SECOND + 50 * US}" for s in seconds]
    Path("dma.csv").write_text("\n".join(["ticks,arrival_ns", *lines]))

    done = run("sync", "dma.csv", "--hz", "32768", "--bits", "16", "--apply", "dma.csv")

    assert [round(int(row["time_ns"]) / SECOND, 3) for row in rows_of(done.stdout)] == seconds
    assert "undecided" not in done.stderr


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (SAMPLES, ["--min-speed", "0"], "as in --hz"),
        (SAMPLES, ["--hz", "fast"], '"fast" is not a frequency'),
        (SAMPLES, ["--hz", "1e6", "--bits", "65"], "from 2 to 64 bits"),
        (SAMPLES, ["--hz", "1e6", "--max-rate-error", "nan"], "0 ppm or more"),
        (SAMPLES, ["--hz", "1e6", "--min-latency", "5"], "a number and a unit"),
        ("ticks,before_ns,after_ns\n", ["--hz", "1"], "no rows"),
        ("ticks,before_ns,after_ns\n1,9,5\n", ["--hz", "1"], "order of the columns"),
        (
            "ticks,before_ns,after_ns\n1,2,3\n1.7E+15,2,3\n",
            ["--hz", "1"],
            'e.csv:3: column "ticks"',
        ),
        ("ticks,when\n1,2\n", ["--hz", "1"], "(ticks, when) are not those of any kind"),
        ("direction,send,receive\nup,1,2\n", ["--hz", "1"], "to_device or to_host"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_cause(folder, text, flags, message):
    Path("e.csv").write_text(text)

    assert message in run("sync", "e.csv", *flags, status=2).stderr


@pytest.mark.parametrize("table", [dict, pandas.DataFrame, pyarrow.table])
def test_python_takes_named_columns(table):
    columns = {"direction": ["to_device", "to_host"], "send": [1000, 50], "receive": [40, 1030]}

    time_ns, earliest, latest = unwarp.sync(table(columns), "1GHz").apply([45])

    assert time_ns[0] == pytest.approx(1015, abs=1)
    assert 1000 <= earliest[0] <= 1005
    assert 1025 <= latest[0] <= 1030


def test_floats_are_refused_because_they_have_lost_digits():
    with pytest.raises(UnwarpError, match="before_ns must be one column of whole numbers"):
        Evidence.samples([1], np.array([1.8e18]), [TODAY])


def test_a_map_survives_json_whole():
    clocks = Clocks(bits=32, resets={30: 0}, steps={60.04: 10**7})
    clock_map = unwarp.sync(clocks.messages(1500, {700: 10**7}), 125e6, bits=32)
    ticks = clocks.ticks(clocks.instants(3000))

    again = stored.from_json(json.loads(stored.dumps(clock_map)))

    assert np.array_equal(again.apply(ticks), clock_map.apply(ticks))
    for name in ("hz", "limits", "cuts", "findings", "rows", "rejected_rows", "evidence"):
        assert getattr(again, name) == getattr(clock_map, name)


def test_a_version_1_map_still_opens():
    """It was made from a 1 kHz counter, read at 1, 2 and 3 s, and reset to 0 at 3.5 s."""
    clock_map = unwarp.sync(FROZEN)

    time_ns, earliest, latest = clock_map.apply([7500, 1000])

    assert [cut.kind for cut in clock_map.cuts] == ["reset"]
    assert time_ns.tolist() == pytest.approx([1.5 * SECOND, 4.5 * SECOND], abs=10)
    assert ((earliest < time_ns) & (time_ns < latest) & (latest - earliest < 3 * 10**6)).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "version 2, and this unwarp reads up to 1"),
        ('"epochs"', '"other"', "'epochs' is missing"),
        ('"ticks":[', '"ticks":[0,', "an integer for each knot"),
        ('"hz":[1000', '"hz":[0', "out of range"),
        ("]}]}]}", "", "not a whole JSON document"),
    ],
)
def test_a_newer_or_damaged_map_is_refused(tmp_path, old, new, message):
    (tmp_path / "map.json").write_text(FROZEN.read_text().replace(old, new))

    with pytest.raises(UnwarpError, match=message):
        unwarp.sync(tmp_path / "map.json")
