"""The event view, under a person's pointer and keys, in Chromium and in Firefox."""

import csv

import numpy as np
import pytest

import unwarp
from support import needs
from support.ctf import Trace, packet, packets_of
from support.report import data_of, in_one_browser, typed
from unwarp.report.html import stretches

MS, LANES = 1_000_000, "#lanes canvas"
#: Events every millisecond for a second, of which that at 700 ms is written too late.
DISPLACED = [MS * number for number in (*range(700), 701, 702, 700, *range(703, 1001))]
NAMED = "[...view.marks].filter(([, mark]) => mark.name).map(([row, mark]) => ({ row, ...mark }))"


def checked(trace, **options):
    report = trace.folder.with_name("report.html")
    unwarp.check(trace.folder, html=report, **options)
    return report


def with_one_displaced(folder):
    trace = Trace(folder)
    trace.stream(*packets_of(DISPLACED, 91))
    return trace


def in_view(tab):
    return [int(ns) for ns in tab.value("[view.span.at(0), view.span.at(1)]")]


def x_of(tab, ns):
    return tab.value(f"view.xOf(view.span.elapsed({ns}n))")


def test_the_slowest_request_crosses_to_the_device_and_back(tab, fpga_job):
    rule = "app:submit < app:complete by id"
    (slowest,) = unwarp.order(needs.FPGA_JOB / "trace", rule=rule, worst=1).links[0].worst
    with (needs.FPGA_JOB / "fpga.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if int(row["id"]) == slowest.key["id"]]
    starts = unwarp.open(fpga_job / "merged").select("dma_start", begin=slowest.time_ns)
    start = next(each for each in starts if each.fields["id"] == slowest.key["id"])
    tab.open(fpga_job / "report.html")

    tab.click(".tools [data-go^=slow]")

    assert tab.text("#caption") == f"A slow request: id = {slowest.key['id']}"
    assert f"{slowest.latency.estimate_ns:,} ns" in tab.text(".difference")
    marks = tab.value(f"{NAMED}.filter(({{ row }}) => view.focus.includes(row))")
    marks.sort(key=lambda mark: mark["x"])
    assert [m["name"] for m in marks] == ["app:submit", "dma_start", "dma_done", "app:complete"]
    sides = [x_of(tab, ns) for ns in (start.earliest_ns, start.latest_ns)]
    assert marks[1]["bar"] == pytest.approx(sides)
    labels = tab.value("view.arrows.filter((each) => each.isFocus).map((each) => each.lines[0])")
    assert [label.split(",")[0] for label in labels] == ["certain"] * 3

    tab.press("Escape")
    tab.click(LANES, (marks[1]["x"], marks[1]["y"]))
    card = tab.until("all('.event').length === 1 && one('.event').innerText")
    assert f"id={slowest.key['id']}" in card
    assert f"Raw stamp\n{rows[0]['ticks']}\n" in card
    assert f"{start.earliest_ns // 10**9}.{start.earliest_ns % 10**9:09} (-" in card

    tab.click("[data-times=stamped]")
    labels = tab.value("view.arrows.filter((each) => each.isFocus).map((each) => each.lines[0])")
    assert sum(label.startswith("backwards") for label in labels) == 1


def test_clicks_turn_density_into_events_and_two_give_their_difference(tab, tmp_path):
    trace = Trace(tmp_path / "trace", clock="freq = 1000000000; offset_s = 1800000000;")
    trace.stream(packet([1 + 1_000_003 * n + n % 2 for n in range(3000)]))
    tab.open(checked(trace))
    assert not tab.value(NAMED)

    tab.click(LANES)
    marks = tab.value(NAMED)
    for mark in (marks[5], marks[3]):
        tab.click(LANES, (mark["x"], mark["y"]))

    assert "tick to tick: 2,000,006 ns" in tab.text(".difference")
    row = marks[3]["row"]
    assert f"1800000001.{1 + 1_000_003 * row + row % 2 - 10**9:09}" in tab.text(".event")
    assert f"chan_0, byte {trace.offsets['chan_0'][row]};" in tab.text(".event")


def test_pointer_wheel_and_fingers_move_and_zoom(tab, tmp_path):
    tab.open(checked(with_one_displaced(tmp_path / "trace")))
    whole = in_view(tab)

    tab.click(LANES, (x_of(tab, 250 * MS), 90), (x_of(tab, 500 * MS), 90), holding="Shift")
    assert in_view(tab) == pytest.approx([250 * MS, 500 * MS], abs=2 * MS)
    tab.click(LANES, (x_of(tab, 400 * MS), 90), (x_of(tab, 300 * MS), 90))
    assert in_view(tab) == pytest.approx([350 * MS, 600 * MS], abs=2 * MS)
    x = x_of(tab, 400 * MS)
    tab.scroll(LANES, (x, 90), -120, holding="Control")
    assert x_of(tab, 400 * MS) == pytest.approx(x, abs=2)
    (length,) = np.diff(in_view(tab))
    assert length < 200 * MS
    tab.touch(LANES, [(500, 90), (450, 90), (400, 90)], [(700, 90), (750, 90), (800, 90)])
    assert np.diff(in_view(tab)) == pytest.approx(length / 2, rel=0.05)
    for _ in range(4):
        tab.click("#events [data-do=back]")
    assert in_view(tab) == whole


def test_the_keyboard_alone_copies_zooms_picks_and_goes_back(tab, tmp_path):
    tab.open(checked(with_one_displaced(tmp_path / "trace")))
    whole = in_view(tab)

    def reach(selector):
        for _ in range(20):
            tab.press("Tab")
            if tab.value(f"document.activeElement.matches('{selector}')"):
                return
        pytest.fail(f"Tab does not reach {selector}")

    reach(".command .copy")
    tab.press("Enter")
    tab.until("one('.command .copy').innerText === 'Copied'")
    reach("#search input")
    tab.press("v", holding="Control")
    assert tab.until("one('#search input').value") == tab.text(".command code")
    reach(LANES)
    tab.press(*"+++", "Right", "n", "Enter", "n", "n", "Enter")
    assert np.diff(in_view(tab)) == pytest.approx(np.diff(whole) / 27, rel=0.01)
    assert "tick to tick: 2,000,000 ns" in tab.text(".difference")
    tab.press(*["Backspace"] * 3)
    assert in_view(tab) == whole


def test_a_finding_far_down_leads_to_its_event_and_back(tab, tmp_path):
    trace = Trace(tmp_path / "trace")
    for number in range(520):
        trace.stream(packet([MS, 2 * MS, 1000 * MS]), name=f"chan_{number}")
    # Streams with findings come first, so these push the last one down.
    for number in range(40):
        trace.stream(packet([MS]), packet([1000 * MS], discarded=1), name=f"dropping_{number}")
    trace.stream(*packets_of(DISPLACED, 91), name="dropping_99")
    tab.open(checked(trace))

    tab.click("#finding-0 [data-go]")

    assert "0.700000000" in tab.text(".event")
    begin, end = in_view(tab)
    assert 690 * MS < begin < 700 * MS < end < 710 * MS
    canvas, (pin,) = tab.box(LANES), tab.value("view.drawnPins.filter((p) => p.pin.finding === 0)")
    assert tab.value("one('#lanes').scrollTop") > canvas["height"]
    assert 0 <= canvas["y"] < canvas["y"] + pin["y"] < canvas["bottom"] <= 900  # and so its axis
    tab.click("#finding-0 summary")
    tab.click(LANES, (pin["x"], pin["y"]))
    tab.click("#caption button")
    assert tab.value("one('#finding-0').open && one('#finding-0').matches('.selected')")


@pytest.mark.parametrize("most", [200_000, 100])
@in_one_browser
def test_steady_streams_are_drawn_level(tab, tmp_path, monkeypatch, most):
    monkeypatch.setattr(stretches, "MOST_EVENTS", most)
    trace = Trace(tmp_path / "trace")
    for number in range(100):
        trace.stream(packet([MS * n + 1009 * number for n in range(1300)]), name=f"s{number}")
    tab.open(checked(trace))

    for _ in range(2):
        # The colours along a line of pixels, just under the first lane's peak.
        line = "view.canvas.getContext('2d').getImageData(220, view.topOf(0) + 12, 880, 1).data"
        assert tab.value(f"new Set(new Uint32Array({line}.buffer)).size") == 1
        tab.click("#events [data-do=in]")


def test_a_step_is_shown_on_the_lanes_and_on_its_clock(tab, stepped_job):
    tab.open(stepped_job / "report.html")
    wide = sum(e.latest_ns - e.earliest_ns > MS for e in unwarp.open(stepped_job / "merged"))
    assert f"{wide}\nevents in doubt at 1 cut" in tab.text(".figures")
    assert wide >= 10  # so many lie between the samples around the jump
    chart, scale = "unwarp.clockCharts[0]", "unwarp.clockCharts[0].shown[0].scale"

    for link in ("[data-go^=cut]", ".fault [data-go]"):
        tab.click(link)
        begin, end = in_view(tab)
        assert 15_800 * MS < begin < 16_000 * MS < 16_100 * MS < end < 16_400 * MS
        begin, end = map(int, tab.value(f"[{chart}.span.at(0), {chart}.span.at(1)]"))
        assert 14_000 * MS < begin < 16_000 * MS < 16_100 * MS < end < 18_000 * MS
        assert (
            tab.value("[...view.marks.keys()].filter((row) => view.events.doubt[row]).length")
            == wide
        )
        tab.click("[data-clock] [data-do=whole]")

    assert np.ptp(tab.value(scale)) > 2 * MS
    tab.click("[data-clock] canvas", (300, 60), (400, 60), holding="Shift")
    assert np.ptp(tab.value(scale)) < MS / 10
    tab.hover("[data-clock] canvas", (350, 60))
    assert "bounds -1,0" in tab.text("[data-clock] .tip")  # 500 ns to a side, and their tick


def test_a_wild_timestamp_keeps_every_nanosecond(tab, tmp_path):
    times = [MS * number for number in range(100)]
    times[50:52] = 2**62 + 1, 2**62 + 4
    trace = Trace(tmp_path / "trace")
    trace.stream(packet(times))
    tab.open(checked(trace))
    assert in_view(tab) == pytest.approx([0, 99 * MS], abs=2 * MS)

    tab.value("one('#island').focus()")
    tab.press("Down")
    first, second = tab.until(f"{NAMED}.length === 2 && {NAMED}")
    for mark in (first, second):
        tab.click(LANES, (mark["x"], mark["y"]))

    assert second["x"] - first["x"] == pytest.approx(x_of(tab, 2**62 + 3) - x_of(tab, 2**62))
    assert second["x"] - first["x"] > 100
    assert "tick to tick: 3 ns" in tab.text(".difference")
    assert "4611686018.427387905" in tab.text(".event")


@in_one_browser
def test_events_are_found_by_name_and_field(tab, fpga_job):
    tab.open(fpga_job / "report.html")
    tab.click("#search input")

    tab.press(*"id=17")
    tab.until("one('#matches p').innerText.startsWith('Found 4 events')")
    tab.press(*" DMA_d*e", "Enter")

    assert tab.text(".event h3").startswith("dma_done")
    assert "id=17" in tab.text(".event")
    assert tab.text("#matches p").startswith("Found 1 event,")


@in_one_browser
def test_a_stretch_that_is_not_embedded_is_one_command_away(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(stretches, "MOST_EVENTS", 100)
    monkeypatch.chdir(tmp_path)
    tab.open(checked(with_one_displaced(tmp_path / "trace")))
    assert " of the 1,001 events" in tab.text("#partial")
    tab.click("#finding-0 [data-go]")
    assert "0.700000000" in tab.text(".event")

    tab.press("Home")
    tab.click(LANES, (x_of(tab, 300 * MS), 90), (x_of(tab, 350 * MS), 90), holding="Shift")
    assert not tab.value(NAMED)
    begin, end = in_view(tab)
    typed(*tab.text(".stretch code").split()[1:])

    times = data_of(tmp_path / "trace-stretch.html")["events"]["time"]
    assert times.tolist() == [ns for ns in range(0, 1000 * MS, MS) if begin <= ns <= end]
    tab.open(tmp_path / "trace-stretch.html")
    assert in_view(tab) == [begin, end]
    assert len(tab.value(NAMED)) > 20
