"""Messages and progress bars on standard error. Standard output is for results alone."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from rung._core import notebook
from rung._core.text import printable

_quiet: ContextVar[bool] = ContextVar("quiet", default=False)
_held: ContextVar[list[str] | None] = ContextVar("notes", default=None)
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)
_SECONDS_BETWEEN_LOG_LINES, _SECONDS_BETWEEN_DRAWINGS = 30, 0.3
_SECONDS_FOR_A_FORECAST = 3


class Stopped(BaseException):
    """Nobody waits for the result any longer."""


@contextmanager
def until(stop: threading.Event) -> Iterator[None]:
    """Quiet work in this block raises `Stopped` at its next step once `stop` is set."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


def _check(stop: threading.Event | None) -> None:
    if stop and stop.is_set():
        raise Stopped


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    token = _quiet.set(quiet or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """Work quietly, and keep what would have been said."""
    notes: list[str] = []
    token = _held.set(notes)
    try:
        with quietly():
            yield notes
    finally:
        _held.reset(token)


def _console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, force_jupyter=False)


def say(message: str) -> None:
    if (notes := _held.get()) is not None:
        notes.append(message)
    if _quiet.get():
        return
    if notebook.in_notebook():
        print(printable(message))  # There, standard error looks like a failure.
    else:
        _console().print(printable(message), soft_wrap=True)


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. A log file gets an occasional line in its place."""
    if _quiet.get():
        stop = _stop.get()
        _check(stop)
        yield lambda steps: _check(stop)
    elif notebook.in_notebook():
        place = None

        def draw(share: float, text: str) -> None:
            nonlocal place
            place = notebook.show(f'<progress value="{share:.3f}"></progress> {text}', text, place)

        try:
            yield _reporting(title, total, _SECONDS_BETWEEN_DRAWINGS, draw)
        finally:
            if place:
                notebook.show("", "", place)
    elif (console := _console()).is_terminal:
        columns = (TextColumn(title), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total)
            yield lambda steps: bar.advance(task, steps)
    else:
        yield _reporting(title, total, _SECONDS_BETWEEN_LOG_LINES, lambda share, text: say(text))


def _reporting(
    title: str, total: int | None, seconds: float, report: Callable[[float, str], None]
) -> Callable[[int], None]:
    start = reported = time.monotonic()
    done = 0

    def advance(steps: int) -> None:
        nonlocal done, reported
        done += steps
        now = time.monotonic()
        if now - reported <= seconds:
            return
        if total is None:
            reported = now
            report(0, f"{title}: {done:,} so far")
        elif 0 < done < total:
            reported, left = now, (now - start) * (total - done) / done
            clock = f"{left // 60:.0f}:{int(left % 60):02d}"
            report(done / total, f"{title}: {done / total:.0%}, up to {clock} left")

    return advance


def is_quiet() -> bool:
    return _quiet.get()


class Forecast:
    """Says once how long a long job will take, from the pace of its first steps."""

    def __init__(self, steps: int, factor: float = 1.0) -> None:
        """The whole job takes `factor` times as long as its steps."""
        self._steps, self._factor = steps, factor
        self._done, self._start, self._has_spoken = 0, time.monotonic(), False

    def advance(self, steps: int) -> None:
        if not (steps or self._done):  # Work that was skipped says nothing of the pace.
            self._start = time.monotonic()
        self._done += steps
        seconds = time.monotonic() - self._start
        if self._has_spoken or not self._done or seconds < _SECONDS_FOR_A_FORECAST:
            return
        self._has_spoken = True
        minutes = self._factor * seconds * self._steps / self._done / 60
        if minutes >= 120:
            say(f"This will take about {minutes / 60:.0f} hours. See --effort quick.")
        elif minutes >= 1.5:
            say(f"This will take about {minutes:.0f} minutes.")
