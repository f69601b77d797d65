"""Work on several cores, for code that releases the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

from loky import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
_POOL_NAME = "rung-cores"
_ITEMS_AHEAD = 4


@cache
def _math_libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def cores() -> int:
    """The cores that this process may use, also in a container."""
    return int(cpu_count())


def allowed_threads() -> int:
    """The cores that this process may use, or fewer where OMP_NUM_THREADS or a study says so."""
    return int(min([cores(), *(library["num_threads"] for library in _math_libraries().info())]))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """This process's pool of threads. A fork leaves the threads behind, so it gets a new one."""
    return ThreadPoolExecutor(cores(), _POOL_NAME)


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    if threading.current_thread().name.startswith(_POOL_NAME):
        return list(map(work, items))  # Waiting for its own pool could take for ever.
    futures = [_pool(os.getpid()).submit(work, item) for item in items]
    try:
        return [each.result() for each in futures]
    except BaseException:
        # Nothing may go on writing while the caller cleans up.
        wait([each for each in futures if not each.cancel()])
        raise


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yield the items, making each in another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as maker:
        upcoming = maker.submit(next, items, None)
        while (item := upcoming.result()) is not None:
            upcoming = maker.submit(next, items, None)
            yield item


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield each item's result. The threads work a few items ahead, so memory stays flat."""
    pool = ThreadPoolExecutor(threads)
    begun: deque[Future[Result]] = deque()
    try:
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) > _ITEMS_AHEAD * threads:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def on_allowed_cores(work: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    """Map `work` over the items, on as many threads as NumPy may use.

    A study's workers thus keep to their share of the cores.
    """
    allowed = allowed_threads()
    if allowed == 1 or len(items) <= 1:
        return [work(item) for item in items]
    with _math_libraries().limit(limits=1), ThreadPoolExecutor(allowed) as pool:
        return list(pool.map(work, items))
