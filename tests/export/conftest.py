import pytest

from support.command import run
from support.needs import FPGA_JOB


@pytest.fixture(scope="session")
def merged_job(tmp_path_factory):
    """The example's host trace and device, on one clock and with bounds."""
    out = tmp_path_factory.mktemp("job") / "merged"
    samples = "app:clock_sample(ticks,before_ns,after_ns)"
    device = ("--device", FPGA_JOB / "fpga.csv", "--hz", "125e6", "--samples", samples)
    run("merge", FPGA_JOB / "trace", *device, "-o", out)
    return out
