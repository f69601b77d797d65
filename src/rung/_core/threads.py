"""Work on several cores, for code that releases the GIL."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

from loky import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
_POOL_NAME = "rung-cores"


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


def on_allowed_cores(work: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    """Map `work` over the items, on as many threads as NumPy may use.

    A study's workers thus keep to their share of the cores.
    """
    allowed = allowed_threads()
    if allowed == 1 or len(items) <= 1:
        return [work(item) for item in items]
    with _math_libraries().limit(limits=1), ThreadPoolExecutor(allowed) as pool:
        return list(pool.map(work, items))
