"""Messages and progress bars on standard error. Standard output is for results alone."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from rung._errors import printable

_quiet: ContextVar[bool] = ContextVar("quiet", default=False)
_SECONDS_BETWEEN_LOG_LINES = 30


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    token = _quiet.set(quiet or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


def say(message: str) -> None:
    if not _quiet.get():
        Console(stderr=True, markup=False, highlight=False, emoji=False).print(
            printable(message), soft_wrap=True
        )


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. A log file gets an occasional line in its place."""
    console = Console(stderr=True)
    if not _quiet.get() and (console.is_terminal or console.is_jupyter):
        columns = (TextColumn(title), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total)
            yield lambda steps: bar.advance(task, steps)
        return

    start = reported = time.monotonic()
    done = 0

    def advance(steps: int) -> None:
        nonlocal done, reported
        done += steps
        now = time.monotonic()
        if done and now - reported > _SECONDS_BETWEEN_LOG_LINES:
            reported = now
            left = (now - start) * (total - done) / done
            say(f"{title}: {done / total:.0%}, up to {left // 60:.0f}:{int(left % 60):02d} left")

    yield advance


def is_quiet() -> bool:
    return _quiet.get()
