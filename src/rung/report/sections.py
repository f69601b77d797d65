"""The parts of which a page is made."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from rung.report.results import Entry, Results
from rung.report.tables.formats import Table


class Shown(NamedTuple):
    """A figure that belongs to the answer."""

    title: str
    reading: str
    figure: Figure
    narrow: Figure | None = None  # For a phone.


class Cards(NamedTuple):
    title: str
    note: str
    entries: list[Results]  # Each has a title, a note, texts by their names, and an image or None.


@dataclass
class Section:
    """The answer first, then the figures, then the details."""

    title: str = ""
    lead: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    opening: list[Shown] = field(default_factory=list)
    answers: list[Table] = field(default_factory=list)
    cards: Cards | None = None
    entries: list[Entry] = field(default_factory=list)
    left_out: tuple[str, ...] = ()  # Figures of the entries.
    details: list[Table] = field(default_factory=list)
    named: list[Table] = field(default_factory=list)  # These name rows, as the notes may.
    notes: list[str] = field(default_factory=list)


def error_sentence(scored: Results, baseline: Results) -> str:
    error = scored["metrics"]["mae"]
    return (
        f"A grade is off by {error:.2f} levels on average{_in_points(error, scored['levels'])}. "
        f"Always giving the median level, {baseline['level']}, would be off by "
        f"{baseline['metrics']['mae']:.2f} levels."
    )


def _in_points(error: float, levels: list[Any]) -> str:
    """On a scale by halves, a level is half a point."""
    steps = np.diff(levels) if not isinstance(levels[0], str | bool) else np.ones(1)
    is_even = np.allclose(steps, steps[0]) and not np.isclose(abs(steps[0]), 1)
    return f", which is {error * abs(steps[0]):.2f} points" if is_even else ""
