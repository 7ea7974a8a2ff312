"""Things outside the repository that some tests need. In CI, a missing one is a failure."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED_TRACES = ROOT.parent / "shared" / "traces"
FPGA_JOB = ROOT / "examples" / "fpga-job"


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and CI may not skip", pytrace=False)
    pytest.skip(reason)


def program(name):
    """Return the path of a program that the test cannot do without."""
    return shutil.which(name) or missing(f"{name} is not installed")


def shared(relative=""):
    """Return a path in the corpus of real traces, which lies beside the checkout."""
    if not SHARED_TRACES.is_dir():
        missing("the corpus of real traces is not in ../shared/traces")
    return SHARED_TRACES / relative


def shared_names(pattern):
    """Return test parameters for the corpus's matches; without it, one that will skip."""
    found = sorted(str(path.relative_to(SHARED_TRACES)) for path in SHARED_TRACES.glob(pattern))
    return found or [pattern]
