"""The report as a person sees it, in headless Chromium."""

import numpy as np
import pytest

import unwarp
from support import needs
from support.browser import chromium, opened
from support.ctf import Trace, packet, packets_of

HOSTILE = "</script><b>"
MS = 1_000_000


@pytest.fixture(scope="module")
def browser():
    with chromium(needs.program("chromium")) as started:
        yield started


def checked(trace, **options):
    report = trace.folder.with_name("report.html")
    unwarp.check(trace.folder, html=report, **options)
    return report


def with_one_displaced(folder, name="chan_0"):
    """Events every millisecond for a second, of which that at 700 ms is written too late."""
    times = [MS * number for number in range(1001)]
    times.insert(702, times.pop(700))
    trace = Trace(folder)
    trace.stream(*packets_of(times, 91), name=name)
    return trace


def shown_range(page, chart="#timeline"):
    return page.eval_on_selector(chart, "chart => chart.layout.xaxis.range")


def point_at(page, selector):
    """Plotly lays a sheet over its marks, so they are reached by position."""
    mark = page.locator(selector).last
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)


def test_a_finding_leads_to_its_place_and_back(browser, tmp_path):
    with opened(browser, checked(with_one_displaced(tmp_path / "trace"))) as page:
        assert "has faults" in page.inner_text("h1")
        assert shown_range(page) == pytest.approx([0, 1], abs=0.02)

        page.click(".finding [data-pin]")
        begin, end = shown_range(page)
        assert 0.6 < begin < 0.7 < end < 0.8

        page.click(".finding summary")
        assert not page.is_visible(".finding dl")
        point_at(page, "#timeline .trace:last-child .point")
        page.wait_for_selector(".hovertext")
        page.mouse.down()
        page.mouse.up()
        page.wait_for_selector(".finding.selected[open]")


def test_dragging_zooms_and_a_double_click_goes_back(browser, tmp_path):
    with opened(browser, checked(with_one_displaced(tmp_path / "trace"))) as page:
        sheet = page.locator("#timeline .nsewdrag")
        sheet.scroll_into_view_if_needed()
        box = sheet.bounding_box()
        middle = box["y"] + box["height"] / 2
        page.mouse.move(box["x"] + box["width"] / 4, middle)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] / 2, middle, steps=3)
        page.mouse.up()
        page.wait_for_function("() => timeline.range[1] < 0.6e9")
        assert shown_range(page) == pytest.approx([0.25, 0.5], abs=0.02)
        drawn = page.evaluate("columnsOf(DATA.views[0].lanes[0], [0.2505e9, 0.5005e9])")
        assert sum(drawn) == pytest.approx(250)

        page.eval_on_selector("#timeline", "chart => chart.emit('plotly_doubleclick')")
        assert shown_range(page) == pytest.approx([0, 1], abs=0.02)


def test_text_from_a_trace_appears_as_typed(browser, tmp_path):
    stream = "<b>&amp;<i>%{x}$a$"
    trace = with_one_displaced(tmp_path / "<img src=x>", stream)
    metadata = trace.folder / "metadata"
    metadata.write_text(metadata.read_text().replace('"tick"', f'"{HOSTILE}"'))

    with opened(browser, checked(trace)) as page:
        assert page.inner_text("#events li code") == HOSTILE
        assert stream in page.text_content("#timeline .ytick")
        assert "<img src=x>" in page.inner_text(".places")
        assert page.locator("b, img").count() == 0
        point_at(page, "#timeline .nsewdrag")
        assert stream in page.text_content(".hovertext")


def test_a_wild_timestamp_gets_a_view_of_its_own(browser, tmp_path):
    times = [MS * number for number in range(100)]
    times[50] = 2**62 + 1
    trace = Trace(tmp_path / "trace")
    trace.stream(packet(times))

    with opened(browser, checked(trace)) as page:
        assert shown_range(page) == pytest.approx([0, 0.099], abs=0.002)
        page.select_option("#view", index=1)
        assert "4611686018.427387905" in page.text_content("#timeline .xtitle")


def test_a_finding_is_found_among_a_thousand_streams(browser, tmp_path):
    trace = Trace(tmp_path / "trace")
    for number in range(1000):
        trace.stream(packet([MS, 2 * MS, 1000 * MS]), name=f"chan_{number}")
    with_one_displaced(trace.folder, "last").stream(packet([MS]), name="chan_0", cpu=2000)

    with opened(browser, checked(trace)) as page:
        page.select_option("#lane-page", index=15)
        assert "other streams" in page.text_content("#timeline")
        page.locator("[data-pin]").first.click()
        assert "last" in page.text_content("#timeline .yaxislayer-above")


@pytest.mark.parametrize(
    ("packets", "words"), [([], "no events"), ([packet([], 5, 9)], "0 events, 1 packet")]
)
def test_a_trace_without_events_says_so(browser, tmp_path, packets, words):
    trace = Trace(tmp_path / "trace")
    trace.stream(*packets)

    with opened(browser, checked(trace)) as page:
        assert words in page.text_content("#streams")


def test_streams_without_a_clock_are_listed(browser, tmp_path):
    (tmp_path / "trace").mkdir()
    (tmp_path / "trace" / "data").write_bytes(bytes(7))
    (tmp_path / "trace" / "metadata").write_text(
        "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; };"
        'event { name = "e"; fields := struct { integer { size = 8; } x; }; };'
    )
    unwarp.check(tmp_path / "trace", html=tmp_path / "report.html")

    with opened(browser, tmp_path / "report.html") as page:
        assert "7 events, no clock" in page.inner_text("#streams")


def test_the_device_job_shows_its_true_rate_and_its_mended_rule(browser, tmp_path):
    samples = "app:clock_sample(ticks,before_ns,after_ns)"
    unwarp.merge(
        needs.FPGA_JOB / "trace",
        devices=[unwarp.Device(needs.FPGA_JOB / "fpga.csv", hz=125e6, samples=samples)],
        rules="dma_done < app:complete by id",
        limits=unwarp.Limits(no_daemon=True),
        output=tmp_path / "merged",
        html=tmp_path / "report.html",
    )

    with opened(browser, tmp_path / "report.html") as page:
        before, after = page.locator(".stages strong").all_inner_texts()
        assert (int(before.replace(",", "")) > 8000, after) == (True, "0")
        assert "rate within 500 ppm" in page.inner_text(".clock dl")
        rates, (low_s, high_s) = page.eval_on_selector(
            "[data-clock]", "chart => [chart.data[2].y.slice(0, -1), chart.layout.yaxis3.range]"
        )
        assert (min(rates), max(rates)) == pytest.approx((37 - 4, 37 + 4), abs=0.5)
        assert 1e-6 < high_s - low_s < 4e-6  # its band is about a microsecond wide


def test_a_stepped_clock_shows_its_cut_and_its_rejected_row(browser, tmp_path):
    ticks = np.arange(200) * 100 * MS
    host_ns = 1_800_000_000 * 10**9 + ticks + 50 * MS * (ticks > 15_000 * MS)
    host_ns[40] += 7 * MS
    evidence = unwarp.Evidence.samples(ticks, host_ns - 500, host_ns + 500)
    unwarp.sync(evidence, hz=1e9, html=tmp_path / "report.html")

    with opened(browser, tmp_path / "report.html") as page:
        marks = page.eval_on_selector(
            "[data-clock]", "chart => Object.fromEntries(chart.data.map((t) => [t.name, t.x]))"
        )
        assert marks["cut"] == pytest.approx([15.05], abs=0.1)
        assert marks["evidence rejected"] == pytest.approx([4, 4], abs=0.01)
        page.locator(".fault [data-pin]").click()
        begin, end = shown_range(page, "[data-clock]")
        assert 13 < begin < 15 < end < 17
