"""Work on other processes and machines, through `concurrent.futures.Executor`.

Only descriptions of streams travel: workers open the traces themselves, under the same paths.
"""

import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from unwarp.errors import UnwarpError, needing
from unwarp.finding import Finding
from unwarp.threads import thread_count
from unwarp.values import frozen

_CONNECT_SECONDS = 10


@frozen
class _Call:
    """Unpickles as its result, so that Dask's scheduler need not import what it names."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


class _Dask(Executor):
    def __init__(self, client: Any) -> None:
        self._executor = client.get_executor(pure=False)
        self._max_workers = max(sum(client.nthreads().values()), 2)

    def submit(self, fn: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        future: Future[Any] = self._executor.submit(
            pickle.loads, pickle.dumps(_Call(fn, arguments))
        )
        return future


@contextmanager
def dask_cluster(address: str | None) -> Iterator[Executor | None]:
    """Connect to a Dask scheduler. It runs the tasks of a worker that dies again on another."""
    if address is None:
        yield None
        return
    with needing("dask[distributed]", "--cluster"):
        import distributed
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        advice = "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        raise UnwarpError(address, f"no Dask scheduler answers: {error}", advice) from None
    try:
        yield _Dask(client)
    except distributed.KilledWorker:
        advice = "Their logs say why; most often they need more memory."
        raise UnwarpError(address, "several workers died on the same task", advice) from None
    except (CancelledError, distributed.client.FutureCancelledError):
        raise UnwarpError(address, "the scheduler went away, or cancelled the work") from None
    except ModuleNotFoundError as error:
        advice = "Install the same version of unwarp on every worker."
        raise UnwarpError(address, f"a worker cannot run the task: {error}", advice) from None
    finally:
        client.close()


@contextmanager
def local_processes() -> Iterator[Executor | None]:
    """Use this machine's cores for work that holds the GIL.

    Only for the command line: each worker imports the main module again.
    """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    try:
        pool = ProcessPoolExecutor(thread_count(), multiprocessing.get_context("spawn"), _follow)
    except (OSError, NotImplementedError):  # no semaphores, as without /dev/shm
        yield None
        return
    with pool:
        yield pool if thread_count() > 1 else None


def _follow() -> None:
    """Leave Ctrl-C to the parent, and end when it does."""
    import multiprocessing

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


class Paths:
    """The paths that were given, as workers need them: their current folder is not ours."""

    def __init__(self, given: Iterable[str | os.PathLike[str]], executor: Executor | None) -> None:
        paths = list(map(Path, given))
        self._relative = [path.absolute() for path in paths if executor and not path.is_absolute()]
        self.opened = [path.absolute() for path in paths] if executor else paths

    def as_given(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return findings with their files named as one process would name them."""

        def named(file: str) -> str:
            moved = any(Path(file).is_relative_to(root.parent) for root in self._relative)
            return file.removeprefix(f"{Path.cwd()}{os.sep}") if moved else file

        return [
            replace(each, places=tuple(replace(at, file=named(at.file)) for at in each.places))
            for each in findings
        ]


@contextmanager
def workers_may_die() -> Iterator[None]:
    """Explain the failure of a pool that, unlike Dask, does not replace a dead worker."""
    try:
        yield
    except BrokenExecutor as error:
        advice = "It may have run out of memory. Nothing was written."
        raise UnwarpError(None, f"a worker died: {error}", advice) from None
