"""The figure of a linear fit's predicted probabilities, by its main columns."""

from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator

from rung.report.figures.style import label, level_ticks, styled
from rung.report.results import Entry, Results


def curves_of(entry: Entry) -> list[Results]:
    return list((entry.runs[0].get("linear") or {}).get("curves", ()))


def grid_of(entry: Entry, most_columns: int = 3) -> tuple[int, int]:
    count = len(curves_of(entry))
    columns = 2 if count == 4 and most_columns > 1 else min(count, most_columns)
    return -(-count // columns), columns


def size_of(entry: Entry, most_columns: int = 3) -> tuple[float, float]:
    rows, columns = grid_of(entry, most_columns)
    return 1.3 + 3 * columns, 2.8 * rows


def _draw(axes: Any, curve: Results) -> None:
    is_stepwise = curve["kind"] == "category" or len(curve["values"]) <= 4
    count = len(curve["levels"])
    colours = colormaps["viridis"](np.linspace(0, 0.88, count))
    bands = zip(curve["probability"], curve["lower"], curve["upper"], strict=True)
    for place, (middle, lower, upper) in enumerate(bands):
        style = {"color": colours[place], "label": label(curve["levels"][place], 16)}
        if is_stepwise:
            places = np.arange(len(middle)) + 0.5 * (place - (count - 1) / 2) / count
            reach = np.subtract(middle, lower), np.subtract(upper, middle)
            axes.errorbar(places, middle, reach, fmt="o", markersize=4, **style)
        else:
            axes.plot(curve["values"], middle, **style)
            axes.fill_between(curve["values"], lower, upper, color=colours[place], alpha=0.2, lw=0)
    if is_stepwise:
        names = [each if isinstance(each, str) else f"{each:g}" for each in curve["values"]]
        level_ticks(axes.xaxis, names, room=30)
        axes.set_xlim(-0.5, len(names) - 0.5)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    given = (
        f"{label(name)} = {label(value if isinstance(value, str) else f'{value:g}', 16)}"
        for name, value in curve["given"].items()
    )
    axes.set(xlabel=label(curve["column"], 40), title=", ".join(given))


def probabilities(figure: FigureBase, entry: Entry, most_columns: int = 3) -> None:
    grid = figure.subplots(*grid_of(entry, most_columns), squeeze=False, sharey=True)
    for axes, curve in zip_longest(grid.flat, curves_of(entry)):
        if curve is None:
            axes.remove()
        else:
            _draw(axes, curve)
    for axes in grid[:, 0]:
        axes.set(ylabel="Probability", ylim=(0, min(axes.get_ylim()[1], 1)))
    title = label(entry.runs[0]["data"]["target"], 16)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), title=title, loc="outside right center")


def page_probabilities(entry: Entry, is_narrow: bool) -> Figure:
    most_columns = 1 if is_narrow else 3
    with styled():
        figure = Figure(size_of(entry, most_columns), layout="constrained")
        probabilities(figure, entry, most_columns)
    return figure
