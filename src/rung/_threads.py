"""Work on several cores, for code that releases the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from loky import cpu_count
from threadpoolctl import threadpool_info, threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """The cores that this process may use, also in a container."""
    return int(cpu_count())


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(work, items))


def on_allowed_cores(work: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    """With the threads that NumPy may use, so that a study's workers keep to their share."""
    allowed = min([cores(), *(library["num_threads"] for library in threadpool_info())])
    if allowed == 1 or len(items) == 1:
        return [work(item) for item in items]
    with threadpool_limits(1), ThreadPoolExecutor(allowed) as pool:
        return list(pool.map(work, items))
