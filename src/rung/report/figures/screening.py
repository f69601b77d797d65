"""Figures about subgroups and about referring."""

import numpy as np
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rung.report.figures.style import BLUE, GREY, ORANGE, label, styled
from rung.report.results import Entry

_MEASURES = {"mae": "Mean error, in levels", "bias": "Bias, in levels (above 0: too high)"}


def subgroup_count(entry: Entry) -> int:
    return sum(map(len, entry.runs[0]["evaluation"].get("by", {}).values()))


def subgroups(figure: FigureBase, entry: Entry) -> None:
    scored = entry.runs[0]["evaluation"]
    found = [
        (f"{label(column, 16)}: {label(name)}", each)
        for column, own in scored["by"].items()
        for name, each in own.items()
    ]
    grid = figure.subplots(1, 2, sharey=True)
    for axes, (key, title) in zip(grid, _MEASURES.items(), strict=True):
        axes.axvline(scored["metrics"][key], color=GREY, linestyle="--", linewidth=0.8)
        for place, (_, each) in enumerate(found):
            differs = any(
                ("error" if key == "mae" else "graded") in text for text in each["findings"]
            )
            colour = ORANGE if differs else GREY if each["too_small"] else BLUE
            axes.plot(np.array(each["intervals"][key], float), [place, place], color=colour)
            fill = "white" if each["too_small"] else colour
            axes.plot(
                each["metrics"][key],
                place,
                "D" if differs else "o",
                color=colour,
                markerfacecolor=fill,
            )
        axes.set(xlabel=title, ylim=(len(found) - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(4))
    grid[0].set_yticks(range(len(found)), [name for name, _ in found])
    grid[0].set_xlim(left=0)


def page_subgroups(entry: Entry, is_narrow: bool) -> Figure:
    with styled():
        size = 6.5 if is_narrow else 10.2, 0.7 + 0.24 * subgroup_count(entry)
        figure = Figure(size, layout="constrained")
        subgroups(figure, entry)
    return figure


def has_roc(entry: Entry) -> bool:
    refer = entry.runs[0]["evaluation"].get("refer") or {}
    return refer.get("auc") is not None


def roc(figure: FigureBase, entry: Entry) -> None:
    refer, axes = entry.runs[0]["evaluation"]["refer"], figure.subplots()
    curve = refer["roc"]
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    axes.plot(
        1 - np.array(curve["specificity"]),
        curve["sensitivity"],
        color=BLUE,
        label=f"any threshold (area {refer['auc']:.2f})",
    )
    axes.plot(
        1 - refer["specificity"], refer["sensitivity"], "D", color=ORANGE, label="the model's"
    )
    axes.set(xlabel="Referred needlessly (1 - specificity)", ylabel="Cases caught (sensitivity)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right", fontsize=8)
