"""Size, opening time and frame time of reports: reports.py [CASE...] [--browser firefox].

Hosts exchange messages, and are merged with `--html`. *Extra* is the processor time that the report
adds to the merge. *Opening* runs from the start of navigation until every chart is drawn, and its
*CPU* is that of all the browser's processes. A *frame* is one step of a pan, drawn and read back;
the figure is the median of 60, at the slowest of six zooms. It exits with 1 if a page is over
15 MB, opens in over 2 s, or takes over 33 ms a frame.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

import network
import unwarp

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.browser import PROGRAMS, started

CASES = {
    "pair": network.Scenario(network.chain(2), 60, 50_000),
    "mesh": network.Scenario(network.mesh(8), 60, 1785),
    "fleet": network.Scenario(network.torus(10), 60, 250),
    "long": network.Scenario(network.chain(2), 600, 1_000_000),
}
FRAMES = """(() => {
    const context = view.canvas.getContext("2d");
    one("[data-go^=typical]").click();
    const centre = view.span;
    return [1, 10, 100, 1e3, 1e4, 1e5].map((closer) => {
        view.show(centre.zoomed(view.whole().length / centre.length / closer));
        return Array.from({ length: 60 }, (_, frame) => {
            const start = performance.now();
            view.show(view.span.moved(frame % 20 < 10 ? 0.01 : -0.01));
            view.draw();
            context.getImageData(0, 0, 1, 1);
            return performance.now() - start;
        }).sort((a, b) => a - b)[30];
    });
})()"""


def written(folder, scenario):
    """Return the report, the events, and the processor time that the report took."""
    paths, _ = network.write(folder, scenario, seed=1)
    seconds = []
    for html in (None, folder / "report.html"):
        start = time.process_time()
        done = unwarp.merge(
            *paths, match=network.RULE, output=folder / "out", html=html, force=True
        )
        seconds.append(time.process_time() - start)
    return folder / "report.html", done.events, seconds[1] - seconds[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--browser", action="append", choices=PROGRAMS)
    asked, is_missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder:
        pages = {name: written(Path(folder, name), CASES[name]) for name in asked.cases or CASES}
        print("case      events     MB  extra s  browser   opening ms  its CPU ms  frame ms")
        blank = Path(folder, "blank.html")
        blank.write_text("<meta charset=utf-8><body data-ready=1>")
        for browser in asked.browser or PROGRAMS:
            with started(browser, shutil.which) as tab:
                tab.open(next(iter(pages.values()))[0])  # the browser's own start is not the page's
                for name, (report, events, extra_s) in pages.items():
                    tab.open(blank)
                    start_s = tab.processor_s()
                    tab.open(report)
                    used_ms = 1000 * (tab.processor_s() - start_s)
                    size, opening_ms = (
                        report.stat().st_size,
                        tab.value("+one('body').dataset.ready"),
                    )
                    frame_ms = max(tab.value(FRAMES))
                    print(
                        f"{name:<6}{events:>10,}{size / 1e6:>7.1f}{extra_s:>9.1f}  "
                        f"{browser:<10}{opening_ms:>10}{used_ms:>12.0f}{frame_ms:>10.1f}"
                    )
                    is_missed |= size > 15e6 or opening_ms > 2000 or frame_ms > 1000 / 30
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
