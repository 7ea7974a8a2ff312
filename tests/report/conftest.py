"""One browser of each kind, and the pages that several tests look at."""

import numpy as np
import pytest

import unwarp
from support import needs
from support.browser import PROGRAMS, started
from support.ctf import Trace, packets_of

MS = 1_000_000


@pytest.fixture(scope="session", params=PROGRAMS)
def browser(request):
    with started(request.param, needs.program) as tab:
        yield tab


@pytest.fixture
def tab(browser):
    """Afterwards, require that the page logged no error and fetched nothing."""
    yield browser
    browser.drawn()
    assert not browser.problems


@pytest.fixture(scope="session")
def fpga_job(tmp_path_factory):
    """The folder with `merged/` and `report.html` of `make demo`."""
    folder, samples = tmp_path_factory.mktemp("fpga"), "app:clock_sample(ticks,before_ns,after_ns)"
    unwarp.merge(
        needs.FPGA_JOB / "trace",
        devices=[unwarp.Device(needs.FPGA_JOB / "fpga.csv", hz=125e6, samples=samples)],
        rules="app:submit < dma_start < dma_done < app:complete by id",
        limits=unwarp.Limits(no_daemon=True),
        output=folder / "merged",
        html=folder / "report.html",
    )
    return folder


@pytest.fixture(scope="session")
def stepped_job(tmp_path_factory):
    """A device with an event every 10 ms, whose reference jumps 2 ms just after 16 s.

    One of its samples, at 5 s, is wrong.
    """
    folder, ticks = tmp_path_factory.mktemp("stepped"), np.arange(200) * 100 * MS
    host_ns = 1000 * MS + ticks + 2 * MS * (ticks > 15_000 * MS)
    host_ns[40] += 7 * MS
    rows = "".join(f"{t},{ns - 500},{ns + 500}\n" for t, ns in zip(ticks, host_ns, strict=True))
    (folder / "samples.csv").write_text("ticks,before_ns,after_ns\n" + rows)
    rows = "".join(f"{(10 * n + 5) * MS},beat,{n}\n" for n in range(1990))
    (folder / "device.csv").write_text("ticks,event,seq\n" + rows)
    Trace(folder / "host").stream(*packets_of([(1000 + 10 * n) * MS for n in range(2000)], 500))
    unwarp.merge(
        folder / "host",
        devices=[unwarp.Device(folder / "device.csv", hz=1e9, samples=folder / "samples.csv")],
        limits=unwarp.Limits(no_daemon=True),
        output=folder / "merged",
        html=folder / "report.html",
    )
    return folder
