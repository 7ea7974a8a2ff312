"""The page around the event view, in Chromium and in Firefox."""

import pytest

import unwarp
from support import needs
from support.ctf import Event, Trace, packet
from support.report import in_one_browser

HOSTILE = "</script><b>&amp;"
BRIGHTNESS = """(() => {
    const page = getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0];
    return [Number(page), view.canvas.getContext("2d").getImageData(2, 8, 1, 1).data[0]];
})()"""


def test_text_from_a_trace_appears_as_typed(tab, tmp_path):
    trace = Trace(tmp_path / "<img src=x>", classes=((HOSTILE, "string text;"),))
    stream, texts = "<b>&amp;<i>{{x}}", [f"<b>{n}</b>\0".encode() for n in range(4)]
    events = [Event(ns, 0, payload=text) for ns, text in zip((10, 30, 20, 40), texts, strict=True)]
    trace.stream(packet(events), name=stream)
    unwarp.check(trace.folder, html=tmp_path / "report.html")
    tab.open(tmp_path / "report.html")

    assert "<img src=x>" in tab.text(".places")
    assert tab.text("#names button") == HOSTILE
    tab.click("#names button")
    assert "<b>0</b>" in tab.text("#matches button")
    tab.click("#matches button")
    assert tab.text(".event h3") == f"{HOSTILE} <img src=x>/{stream}"
    tab.hover("#lanes canvas", (20, 90))
    assert stream in tab.text("#lanes .tip")
    assert tab.value("all('b, img').length") == 0


def test_a_phone_shows_whole_words_and_does_not_scroll_sideways(tab, stepped_job, fpga_job):
    for folder in (fpga_job, stepped_job):
        tab.open(folder / "report.html", width=360, height=700)
        tab.value("all('details').forEach((each) => { each.open = true; })")
        tab.click("[data-go]")

        assert tab.value("document.documentElement.scrollWidth") <= 360
        assert tab.value("view.plotWidth") > 270
    assert tab.box(".places li span")["width"] > 200


def test_the_theme_follows_the_system_until_it_is_switched(tab, stepped_job):
    tab.open(stepped_job / "report.html")
    is_dark = tab.name == "firefox"  # as `support.browser` starts them

    for _ in range(2):
        assert [level < 128 for level in tab.value(BRIGHTNESS)] == [is_dark] * 2
        tab.click("#theme")
        is_dark = not is_dark


@in_one_browser
def test_the_device_job_shows_its_true_rate_and_its_mended_rule(tab, fpga_job):
    tab.open(fpga_job / "report.html")

    before, after = tab.value("all('.stages')[2].innerText.match(/[\\d,]+/g)")
    assert (int(before.replace(",", "")) > 8000, after) == (True, "0")
    rates = tab.value("unwarp.clockCharts[0].shown[1].layers[0].values")
    assert (min(rates), max(rates)) == pytest.approx((37 - 4, 37 + 4), abs=0.5)
    tab.value("all('[data-link] canvas')[1].focus()")
    tab.press("n")
    assert ", bounds " in tab.value("all('[data-link] .tip')[1].innerText")


@in_one_browser
def test_a_map_alone_leads_from_its_finding_to_its_chart(tab, stepped_job, tmp_path):
    unwarp.sync(stepped_job / "samples.csv", hz=1e9, no_daemon=True, html=tmp_path / "report.html")
    tab.open(tmp_path / "report.html")
    chart = "unwarp.clockCharts[0]"
    rejected = f"{chart}.shown[2].layers.filter((l) => l.kind === 'crosses').flatMap((l) => l.x)"
    assert tab.value(rejected) == pytest.approx([4e9, 4e9], abs=1e7)

    tab.click(".fault [data-go]")

    begin, end = map(int, tab.value(f"[{chart}.span.at(0), {chart}.span.at(1)]"))
    assert 14e9 < begin < 16e9 < end < 18e9


@in_one_browser
def test_pages_with_nothing_to_draw_say_so(tab, tmp_path):
    Trace(tmp_path / "none").stream()
    Trace(tmp_path / "hollow").stream(packet([], 5, 9))
    (tmp_path / "timeless").mkdir()
    (tmp_path / "timeless" / "data").write_bytes(bytes(7))
    (tmp_path / "timeless" / "metadata").write_text(
        "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; };"
        'event { name = "e"; fields := struct { integer { size = 8; } x; }; };'
    )
    said = {"none": "no events", "hollow": "0 events", "timeless": "7 events, no clock"}

    for name, words in said.items():
        unwarp.check(tmp_path / name, html=tmp_path / f"{name}.html")
        tab.open(tmp_path / f"{name}.html")
        assert words in tab.text("body").replace("\n", " ")


@in_one_browser
def test_spans_of_many_clocks_are_named_and_their_lanes_brought_together(tab, tmp_path):
    unwarp.check(needs.shared("other/zipkin-production.json"), html=tmp_path / "report.html")
    tab.open(tmp_path / "report.html")
    tab.click("#search input")

    tab.press(*"server.b 283e42f5", "Enter")

    tab.until("view.focus.length > 1")
    tab.drawn()
    mark = tab.value("view.marks.get(view.picked[0])")
    assert mark["name"] == "server.begin post pages/install/page"
    tops = tab.value("view.focus.map((row) => view.topOf(view.events.lane[row]))")
    assert 0 < min(tops) < max(tops) < tab.box("#lanes")["height"]


def test_a_notebook_shows_a_result_as_its_page(tab, tmp_path):
    report = unwarp.check(needs.ROOT / "examples/faults/irq-race-false-wrap")
    cell = f"<meta charset=utf-8><body data-ready=1>{report._repr_html_()}"
    (tmp_path / "notebook.html").write_text(cell)

    tab.open(tmp_path / "notebook.html")

    (page,) = tab.send("browsingContext.getTree", root=tab.context)["contexts"]
    frame = page["children"][0]["context"]
    assert tab.until("globalThis.unwarp && view.events.length", frame) == report.events
