"""Work on several cores, for code that releases the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from loky import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _math_libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def cores() -> int:
    """The cores that this process may use, also in a container."""
    return int(cpu_count())


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(work, items))


def on_allowed_cores(work: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    """With the threads that NumPy may use, so that a study's workers keep to their share."""
    allowed = min([cores(), *(library["num_threads"] for library in _math_libraries().info())])
    if allowed == 1 or len(items) <= 1:
        return [work(item) for item in items]
    with _math_libraries().limit(limits=1), ThreadPoolExecutor(allowed) as pool:
        return list(pool.map(work, items))
