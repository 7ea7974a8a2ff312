"""Remake docs/report.png from examples/fpga-job. It needs the test extra and ChromeDriver."""

import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import unwarp

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.browser import started  # noqa: E402

#: Of the request in view, pick the host's submission and the device's start.
PICK = """view.pick(["app:submit", "dma_start"].map(
    (name) => view.focus.find((row) => view.events.nameOf(row) === name)))"""


def main():
    # The report shows its files, so the paths are short and relative.
    with TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(ROOT / "examples" / "fpga-job", ".", dirs_exist_ok=True)
        samples = "app:clock_sample(ticks,before_ns,after_ns)"
        unwarp.merge(
            "trace",
            devices=[unwarp.Device("fpga.csv", hz="125e6", samples=samples)],
            rules="app:submit < dma_start < dma_done < app:complete by id",
            limits=unwarp.Limits(no_daemon=True),
            output="merged",
            html="report.html",
        )
        with started("chromium", lambda name: shutil.which(name) or sys.exit(f"no {name}")) as tab:
            tab.open(Path("report.html"), width=1100, height=1000, scale=1.5)
            tab.click("[data-go^=typical]")
            tab.value(PICK)
            tab.until("one('.difference').innerText.includes('dma_start')")
            tab.hover("#events h2")
            tab.value("(view.canvas.blur(), scrollTo(0, 0))")
            box = tab.value("one('#events .card').getBoundingClientRect()")
            sides = {name: box[name] for name in ("x", "y", "width", "height")}
            tab.picture(ROOT / "docs" / "report.png", **sides)


if __name__ == "__main__":
    main()
