"""Run the command line in this process: thousands of start-ups would take minutes."""

import gc
import os
import runpy
import signal
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock


class Refused(Exception):
    """The command exited with 2."""


def run(*arguments):
    """Return the exit status and the bytes of standard output."""
    status, output, errors = captured(*arguments)
    if status == 2:
        raise Refused(errors)
    return status, output


def captured(*arguments):
    """Return the exit status, the bytes of standard output, and the text of standard error."""
    handler, threshold = signal.getsignal(signal.SIGTERM), gc.get_threshold()
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as output,
        tempfile.TemporaryFile("w+", encoding="utf-8") as errors,
        redirect_stdout(output),
        redirect_stderr(errors),
        mock.patch.object(sys, "argv", ["unwarp", *map(str, arguments)]),
        mock.patch.dict(os.environ),
    ):
        status = 0
        try:
            runpy.run_module("unwarp", run_name="__main__")
        except SystemExit as stop:
            status = stop.code
        finally:  # the command takes the process for its own
            signal.signal(signal.SIGTERM, handler)
            gc.set_threshold(*threshold)
            gc.unfreeze()
        output.seek(0)
        errors.seek(0)
        return status, output.buffer.read(), errors.read()
