"""Keep every core busy with work that is mostly in C, where the GIL is released."""

import concurrent.futures
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8  # past this, the Python between the C calls is the limit
_offered: ContextVar[Executor | None] = ContextVar("executor")


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


@contextmanager
def offering(executor: Executor | None) -> Iterator[None]:
    """Let the formats that read whole files in `open` do that on an executor, within this block.

    On this machine threads do as well, and their memory can be limited.
    """
    # Naming the class imports `multiprocessing`, so that waits until there is an executor.
    is_local = executor and isinstance(executor, concurrent.futures.ProcessPoolExecutor)
    token = _offered.set(None if is_local else executor)
    try:
        yield
    finally:
        _offered.reset(token)


def offered_executor() -> Executor | None:
    return _offered.get(None)


def map_in_order(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    executor: Executor | None = None,
    ahead: int | None = None,
) -> Iterator[Result]:
    """Yield results in the items' order, with at most `ahead` of them under way.

    Without an executor, the work runs on threads of this process.
    """
    if executor is None and isinstance(items, Sized) and len(items) < 2:
        yield from map(function, items)
        return
    if executor is None:
        with ThreadPoolExecutor(thread_count()) as pool:
            yield from map_in_order(function, items, pool, ahead)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) >= (ahead or thread_count() + 1):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def map_in_context(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return results from threads that see the caller's options, and keep its executor busy."""
    count, context = getattr(offered_executor(), "_max_workers", thread_count()), copy_context()
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
