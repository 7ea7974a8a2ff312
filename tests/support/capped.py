"""Run a program under a cap on memory and on processor time."""

import os
import resource
import subprocess

MEMORY_BYTES = 512 << 20
SECONDS = 20


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


def run_capped(command):
    # Sanitizers reserve terabytes, and NumPy's linear algebra a buffer for each core.
    environment = {k: v for k, v in os.environ.items() if k not in ("LD_PRELOAD", "UNWARP_LIBRARY")}
    environment["OPENBLAS_NUM_THREADS"] = "1"
    options = {"capture_output": True, "text": True, "timeout": 300}
    return subprocess.run(command, preexec_fn=_cap, env=environment, check=False, **options)
