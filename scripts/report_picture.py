"""Remake docs/report.png from examples/fpga-job. It needs the test extra and Chromium."""

import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import unwarp

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.browser import chromium, opened  # noqa: E402


def main():
    program = shutil.which("chromium") or sys.exit("chromium is not on the PATH")
    # The report shows its command, so the paths are short and relative.
    with TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(ROOT / "examples" / "fpga-job", ".", dirs_exist_ok=True)
        samples = "app:clock_sample(ticks,before_ns,after_ns)"
        unwarp.merge(
            "trace",
            devices=[unwarp.Device("fpga.csv", hz="125e6", samples=samples)],
            rules="app:submit < dma_start < dma_done < app:complete by id",
            output="merged",
            html="report.html",
        )
        with (
            chromium(program) as browser,
            opened(browser, Path("report.html"), device_scale_factor=0.75) as page,
        ):
            clip = {"x": 0, "y": 0, "width": page.viewport_size["width"]}
            clip["height"] = page.locator("#events").bounding_box()["y"]
            page.screenshot(path=ROOT / "docs" / "report.png", full_page=True, clip=clip)


if __name__ == "__main__":
    main()
