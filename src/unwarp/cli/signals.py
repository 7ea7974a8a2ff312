"""End at once on SIGINT or SIGTERM, whatever the process is busy with.

The main thread normally unwinds and cleans up. It cannot while it is deep in C, or waits for other
threads that are, so a watchdog then removes the unfinished outputs and ends the process.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from unwarp.output import UNFINISHED

_GRACE_S = 1.0


def _watch(pipe: int) -> None:
    while (number := os.read(pipe, 1)[0]) not in (signal.SIGINT, signal.SIGTERM):
        pass
    time.sleep(_GRACE_S)
    for folder in list(UNFINISHED):
        import shutil  # whoever made the folder has loaded it, so no import lock is waited for

        shutil.rmtree(folder, ignore_errors=True)
    os._exit(128 + number)


@cache
def obey_signals() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)
    threading.Thread(target=_watch, args=(reading,), daemon=True).start()


@contextmanager
def stopping(stop: Callable[[], None]) -> Iterator[None]:
    """Let the first SIGINT or SIGTERM in this block only call `stop`. A second ends the process."""

    def restore() -> None:
        signal.set_wakeup_fd(watchdog)
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        stop()

    watchdog = signal.set_wakeup_fd(-1)
    handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
    for each in handlers:
        signal.signal(each, handle)
    try:
        yield
    finally:
        restore()
