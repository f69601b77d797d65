"""Figures about a table's columns."""

from itertools import zip_longest

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator, MultipleLocator

from rung.report.figures.style import BLUE, GREY, label, styled
from rung.report.results import Entry
from rung.report.tables.estimates import has_odds_ratios

_MOST_COLUMNS, _LONGEST_TICK = 15, 14


def importance(figure: FigureBase, entry: Entry) -> None:
    axes = figure.subplots()
    ranked = sorted(entry.first("importance").items(), key=lambda each: each[1])[-_MOST_COLUMNS:]
    axes.barh(range(len(ranked)), [value for _, value in ranked], color=BLUE)
    axes.set_yticks(range(len(ranked)), [label(name, 36) for name, _ in ranked], fontsize=8)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set_xlabel("Rise in the error of the probabilities (RPS)")


def effects(
    figure: FigureBase, entry: Entry, rows: int = 1, margins: dict[str, float] | None = None
) -> None:
    found = entry.first("effects")
    levels = np.concatenate([each["levels"] for each in found])
    room, is_worded = 0.08 * np.ptp(levels) + 1e-3, isinstance(entry.levels[0], str)
    if is_worded:  # The axis reaches out to whole levels, which have names.
        levels = np.array([np.floor(levels.min()), np.ceil(levels.max() + 1e-9)]).clip(
            0, len(entry.levels) - 1
        )
        room = 0.1
    grid = figure.subplots(rows, max(3, -(-len(found) // rows)), squeeze=False, gridspec_kw=margins)
    for axes, effect in zip_longest(grid.flat, found):
        if effect is None:
            axes.remove()
            continue
        if effect["kind"] == "category":
            order = np.argsort(effect["levels"])
            axes.plot(np.take(effect["levels"], order), "o", color=BLUE)
            names = [label(effect["values"][place], 12) for place in order]
            axes.set_xticks(
                range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor"
            )
            axes.margins(x=0.2)
        else:
            axes.plot(effect["values"], effect["levels"], ".-", color=BLUE, markersize=4)
            axes.xaxis.set_major_locator(MaxNLocator(3))
            axes.ticklabel_format(axis="x", scilimits=(-3, 5), useOffset=False)
        if effect["kind"] == "date":
            dates = AutoDateLocator(minticks=2, maxticks=4)
            axes.xaxis.set_major_locator(dates)
            axes.xaxis.set_major_formatter(ConciseDateFormatter(dates))
        axes.set_title(label(effect["column"]), fontsize=8, y=1)
        axes.set_ylim(levels.min() - room, levels.max() + room)
        if axes in grid[:, 0]:
            axes.set_ylabel("Expected level")
            axes.yaxis.set_major_locator(MaxNLocator(4))
            if is_worded:
                ticks = range(int(levels[0]), int(levels[1]) + 1, 1 + int(np.ptp(levels)) // 6)
                axes.set_yticks(ticks, [label(entry.levels[each], _LONGEST_TICK) for each in ticks])
        else:
            axes.set_yticks([])
        axes.tick_params(labelsize=8)


def page_effects(entry: Entry, is_narrow: bool) -> Figure:
    """The columns' effects for the page. Margins are set by hand, which is far quicker."""
    found = entry.first("effects")
    rows = -(-len(found) // 3) if is_narrow else 1
    below = 0.75 if any(each["kind"] == "category" for each in found) else 0.4
    width, height = 4.6 if is_narrow else 10.2, (1.5 + below) * rows
    longest = max(len(label(each, _LONGEST_TICK)) for each in entry.levels)
    margins = {
        "left": max(0.62, 0.35 + 0.07 * longest) / width,
        "right": 1 - 0.15 / width,
        "wspace": 0.18,
    }
    margins |= {"bottom": below / height, "top": 1 - 0.25 / height, "hspace": (below + 0.25) / 1.25}
    with styled():
        figure = Figure((width, height))
        effects(figure, entry, rows, margins)
    return figure


def coefficients(figure: FigureBase, entry: Entry) -> None:
    """A forest plot of the clearest estimates. Numbers go by a step of about their spread."""
    run, axes = entry.runs[0], figure.subplots()
    known = [each for each in run["coefficients"] if each["estimate"] is not None]
    clearest = sorted(known, key=lambda each: each["p"])[:_MOST_COLUMNS]
    shown = [each for each in known if each in clearest]
    steps = np.array([1 if x.get("is_binary") else float(f"{x['spread']:.1g}") for x in shown])
    values, errors = (steps * [each[key] for each in shown] for key in ("estimate", "se"))
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.errorbar(values, range(len(shown)), xerr=1.96 * errors, fmt="o", color=BLUE, markersize=4)
    names = [
        label(each["term"], 24)
        + ("" if each["spread"] == 1 or each.get("is_binary") else f" (+{step:g})")
        for each, step in zip(shown, steps, strict=True)
    ]
    axes.set_yticks(range(len(shown)), names, fontsize=8)
    axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel="Estimate")
    axes.xaxis.set_major_locator(MaxNLocator(4))
    if has_odds_ratios(run["linear"]):
        ratios = next(
            (each for each in (2, 4, 10) if np.ptp(axes.get_xlim()) < 5 * np.log(each)), 100
        )
        axes.xaxis.set_major_locator(
            MultipleLocator(np.log(ratios) * max(1, np.ptp(axes.get_xlim()) // 20))
        )
        axes.xaxis.set_major_formatter(lambda value, _: f"{np.exp(min(value, 700)):.3g}")
        axes.set_xlabel("Odds ratio")
