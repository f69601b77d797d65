"""Each diagnostic, drawn for one model or method."""

from collections.abc import Callable
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator

from rung._core.arrays import Array
from rung.metrics.confusion import HIGHER_IS_BETTER, ratio
from rung.report.figures.columns import coefficients, effects, importance, page_effects
from rung.report.figures.curves import curves_of, page_probabilities, probabilities, size_of
from rung.report.figures.screening import has_roc, page_subgroups, roc, subgroup_count, subgroups
from rung.report.figures.style import BLUE, GREY, ORANGE, Picture, label, level_ticks, styled
from rung.report.results import Entry
from rung.report.tables.scores import IN_LEVELS, METRICS, metric_name, unit_of

_MOST_WRITTEN_LEVELS = 8
_MOST_DISTRIBUTIONS = 7
_MOST_PAIRED_BARS = 25
_FEWEST_IN_A_BIN = 10
_LONGEST_TICK = 14


def confusion(figure: FigureBase, entry: Entry) -> None:
    counts, axes = entry.confusion, figure.subplots()
    shares = ratio(counts, counts.sum(1, keepdims=True))
    is_written = len(counts) <= _MOST_WRITTEN_LEVELS
    picture = axes.imshow(
        shares,
        cmap="Blues",
        vmin=0,
        vmax=1 if is_written else np.percentile(shares[shares > 0], 97),
        aspect="auto",
        interpolation="none",
    )
    if is_written:
        size = 8 if len(counts) < 7 else 7
        for row, column in np.argwhere(counts):
            text = f"{shares[row, column]:.0%}\n{counts[row, column]}"
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)
    else:
        figure.colorbar(picture, ax=axes, extend="max", format=lambda share, _: f"{share:.0%}")
    level_ticks(axes.xaxis, entry.levels, room=32)
    level_ticks(axes.yaxis, entry.levels)
    axes.set(xlabel="Predicted", ylabel="True")


def class_counts(figure: FigureBase, entry: Entry) -> None:
    counts, axes = entry.confusion, figure.subplots()
    places, right = np.arange(len(counts)), counts.diagonal()
    if len(counts) <= _MOST_PAIRED_BARS:
        axes.bar(places - 0.2, counts.sum(1), 0.4, color="#b8bec7", label="true")
        shift, width = 0.2, 0.4
    else:
        axes.step(places, counts.sum(1), where="mid", color=GREY, linewidth=1, label="true")
        shift, width = 0, 1
    axes.bar(places + shift, right, width, color=BLUE, label="predicted, right")
    wrong = counts.sum(0) - right
    axes.bar(places + shift, wrong, width, right, color=ORANGE, label="predicted, wrong")
    level_ticks(axes.xaxis, entry.levels)
    axes.set(xlabel="Level", ylabel=unit_of(entry.runs[0]["evaluation"]).capitalize())
    _legend(axes, 3)


def _legend(axes: Any, columns: int) -> None:
    legend = axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=columns,
        borderpad=0,
        columnspacing=0.9,
        handlelength=1.3,
        handletextpad=0.4,
        fontsize=8,
    )
    legend.set_in_layout(True)


def _with_unit(key: str) -> str:
    return metric_name(key) + (", in levels" if key in IN_LEVELS else "")


def _shown_levels(entry: Entry) -> Array:
    present = np.flatnonzero(entry.confusion.sum(1))
    places = np.linspace(0, len(present) - 1, _MOST_DISTRIBUTIONS).round().astype(int)
    commonest = entry.confusion.sum(1)[present].argmax()
    places[abs(places - commonest).argmin()] = commonest
    return np.asarray(present[np.unique(places)])


def _has_short_levels(entry: Entry) -> bool:
    return all(len(str(level)) <= 3 for level in entry.levels)


def _room_for_ticks(entry: Entry) -> float:
    """The further inches that slanted names of levels take."""
    longest = min(max(len(str(level)) for level in entry.levels), _LONGEST_TICK)
    return 0 if _has_short_levels(entry) else 0.055 * longest


def distributions(
    figure: FigureBase, entry: Entry, rows: int = 1, margins: dict[str, float] | None = None
) -> None:
    means, raw = (
        np.mean(np.array(entry.each(key), dtype=float), axis=0)
        for key in ("distributions", "raw_distributions")
    )
    places, shown = np.arange(len(means)), _shown_levels(entry)
    values = places if isinstance(entry.levels[0], str) else np.array(entry.levels, float)
    is_short = _has_short_levels(entry)
    grid = figure.subplots(rows, -(-len(shown) // rows), squeeze=False, gridspec_kw=margins)
    top = 1.05 * max(means[shown].max(), raw[shown].max())
    for axes, true in zip_longest(grid.flat, shown):
        if true is None:
            axes.remove()
            continue
        mean = means[true] @ values
        name = label(entry.levels[true], 20)
        colours = [ORANGE if each == true else BLUE for each in places]
        axes.bar(places, means[true], 0.8 if len(means) < 30 else 1, color=colours)
        # Calibration makes methods look alike, so the loss's own shape is drawn too.
        if not np.allclose(raw[true], means[true], atol=1e-4):
            axes.plot(places, raw[true], "o", color="black", markersize=min(3, 30 / len(means)))
        if len(means) > _MOST_PAIRED_BARS:
            axes.axvline(true, color=ORANGE, linewidth=1)
        variance, form = means[true] @ (values - mean) ** 2, ".2f" if len(means) <= 10 else ".1f"
        title = f"True {name}" if is_short else name
        axes.set_title(
            f"{title}\nmean {mean:{form}}, var {variance:{form}}",
            fontsize=8,
            y=1,
        )
        names = [label(each, _LONGEST_TICK) for each in entry.levels]
        level_ticks(axes.xaxis, names, most=7 if len(means) < 8 else 4, room=21 if is_short else 0)
        axes.set_ylim(0, top)
        if axes in grid[:, 0]:
            axes.set_ylabel("Probability")
        else:
            axes.set_yticks([])
        axes.tick_params(labelsize=8)


def page_distributions(entry: Entry, is_narrow: bool) -> Figure:
    """The mean distributions for the page. Margins are set by hand, which is far quicker."""
    rows = -(-len(_shown_levels(entry)) // 3) if is_narrow else 1
    ticks = _room_for_ticks(entry)
    width, height = (4.6, (1.55 + ticks) * rows) if is_narrow else (10.2, 1.7 + ticks)
    margins = {
        "left": 0.55 / width,
        "right": 1 - 0.08 / width,
        "wspace": 0.12,
        "hspace": 0.7 + ticks,
    }
    margins |= {"bottom": (0.27 + ticks) / height, "top": 1 - 0.4 / height}
    with styled():
        figure = Figure((width, height))
        distributions(figure, entry, rows, margins)
    return figure


@lru_cache(maxsize=16)
def _embedded(features: bytes, rows: int) -> Array:
    """Cached, since methods on a frozen encoder share their features."""
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    values = np.frombuffer(features).reshape(rows, -1)
    start = "pca" if values.shape[1] > 1 and values.std(0)[1] > 0 else "random"
    with threadpool_limits(1):  # The same picture on any number of cores.
        tsne = TSNE(
            perplexity=min(30, (rows - 1) / 3), init=start, max_iter=400, angle=0.8, random_state=0
        )
        return np.asarray(tsne.fit_transform(values))


def tsne(figure: FigureBase, entry: Entry) -> None:
    features, axes, count = (
        np.array(entry.first("features"), dtype=float),
        figure.subplots(),
        len(entry.levels),
    )
    points = _embedded(features.tobytes(), len(features))
    scale = BoundaryNorm(np.arange(count + 1) - 0.5, count)
    dots = axes.scatter(
        points[:, 0],
        points[:, 1],
        c=entry.first("feature_labels"),
        cmap=colormaps["viridis"].resampled(count),
        norm=scale,
        s=float(np.clip(3000 / len(points), 12, 30)),
        linewidths=0,
    )
    bar = figure.colorbar(dots, ax=axes)
    bar.minorticks_off()
    level_ticks(bar.ax.yaxis, entry.levels)
    axes.set_axis_off()


def learning_curves(figure: FigureBase, entry: Entry) -> None:
    run, (top, bottom) = entry.runs[0], figure.subplots(2, sharex=True)
    history = {
        key: np.array([line[key] for line in run["history"]], dtype=float)
        for key in run["history"][0]
    }
    name = "cost" if "valid_cost" in history else entry.metric
    marker = "o" if len(run["history"]) < 15 else ""
    top.plot(
        history["epoch"],
        history["train_loss"],
        color=GREY,
        linestyle="--",
        marker=marker,
        label="training",
    )
    top.plot(history["epoch"], history["valid_loss"], color=BLUE, marker=marker, label="validation")
    bottom.plot(history["epoch"], history[f"valid_{name}"], color=BLUE, marker=marker)
    top.axvline(run["best_epoch"], color=ORANGE, linestyle=":", label="kept")
    bottom.axvline(run["best_epoch"], color=ORANGE, linestyle=":")
    top.set_ylabel("Loss")
    learner = run.get("history_of", "network")
    units = {"boosting": "Boosting, in steps of 10 trees", "corn-trees": "Fifths of the trees"}
    unit = units.get(learner, "Epoch")
    bottom.set(xlabel=unit, ylabel=_with_unit(name) if name in METRICS else "Cost")
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _legend(top, 3)


def tuning(figure: FigureBase, entry: Entry) -> None:
    axes = figure.subplots()
    scores = np.array([trial["score"] for trial in entry.trials], dtype=float)
    numbers = np.arange(1, len(scores) + 1)
    best = (np.fmax if entry.metric in HIGHER_IS_BETTER else np.fmin).accumulate(scores)
    axes.plot(numbers, scores, "o", color=BLUE, label="trial")
    axes.step(numbers, best, where="post", color=ORANGE, label="best so far", zorder=1)
    axes.set(xlabel="Trial", ylabel=f"Validation {_with_unit(entry.metric)}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _legend(axes, 2)


def reliability(figure: FigureBase, entry: Entry) -> None:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    stages = [("before", ORANGE, "s--"), ("after", BLUE, "o-")]
    settings = entry.runs[0]["settings"]
    if not (settings.get("calibrate") or settings.get("probabilities")):
        stages = stages[1:]
    for stage, colour, form in stages:
        parts = {
            key: np.array([each[stage][key] for each in entry.each("reliability")], dtype=float)
            for key in ("rows", "predicted", "observed")
        }
        rows = parts["rows"].sum(0)
        x, y = (
            ratio(np.nansum(parts[key] * parts["rows"], 0), rows)[rows >= _FEWEST_IN_A_BIN]
            for key in ("predicted", "observed")
        )
        axes.plot(x, y, form, color=colour, markersize=4, label=f"{stage} calibration")
    axes.set(xlabel="Predicted P(level ≥ k)", ylabel="Observed share")
    if stages[1:]:
        _legend(axes, 2)


def intervals(figure: FigureBase, entry: Entry) -> None:
    top, bottom = figure.subplots(2, sharex=True)
    for axes, key in ((top, "coverage"), (bottom, "width")):
        values = np.array(
            [[grade[key] for grade in run["evaluation"]["grades"]] for run in entry.runs],
            dtype=float,
        )
        axes.bar(range(len(entry.levels)), values.mean(0), color=BLUE)
        axes.set_ylabel(_with_unit(key))
    top.axhline(
        entry.runs[0]["settings"]["coverage"],
        color=ORANGE,
        linestyle="--",
        label="promised for each level"
        if entry.runs[0]["settings"].get("coverage_per_level")
        else "promised over all rows",
    )
    level_ticks(bottom.xaxis, entry.levels)
    bottom.set_xlabel("True level")
    _legend(top, 1)


def remaining_error(figure: FigureBase, entry: Entry) -> None:
    axes, curves = figure.subplots(), entry.each("remaining_error")
    errors = np.mean([each["mae"] for each in curves], axis=0)
    axes.plot(curves[0]["shares"], errors, color=BLUE, label="the least certain")
    axes.axhline(errors[0], color=GREY, linestyle="--", linewidth=1, label="any at random")
    axes.xaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
    axes.set(
        xlabel="Rows that a person grades",
        ylabel="Mean error of the rest, in levels",
        ylim=(0, None),
    )
    _legend(axes, 2)


class Panel(NamedTuple):
    draw: Callable[[FigureBase, Entry], None]
    title: str
    reading: str
    applies: Callable[[Entry], Any] = lambda entry: True
    # A wide panel's figures for a wide and a narrow page.
    on_page: Callable[[Entry, bool], Figure] | None = None
    is_worth_showing: Callable[[Entry], bool] = lambda entry: True  # On the page.

    def figure(self, entries: list[Entry], titled: bool = True) -> Figure:
        """One panel per entry, side by side."""
        longest = max(len(label(level)) for entry in entries for level in entry.levels)
        width, height = 4.3, 3.2
        if self.on_page:
            width, height = 10.2, 2.5 if self.draw is effects else 1.7 + _room_for_ticks(entries[0])
            if self.draw is subgroups:
                height = 0.7 + 0.24 * max(map(subgroup_count, entries))
            if self.draw is probabilities:
                width, height = np.max(list(map(size_of, entries)), axis=0)
        elif longest > 4 and self.draw in (confusion, class_counts, intervals):
            height += 0.045 * longest  # For the slanted names of the levels.
        if titled:
            height += 0.25
        columns = 1 if self.on_page else min(len(entries), 2 if len(entries) == 4 else 3)
        rows = -(-len(entries) // columns)
        with styled():
            figure = Picture((width * columns, height * rows), layout="constrained")
            parts = figure.subfigures(rows, columns, squeeze=False).flat
            for part, entry in zip(parts, entries, strict=False):
                self.draw(part, entry)
                if titled:
                    part.suptitle(label(entry.name, 40), fontweight="bold")
        return figure


def _has_features(entry: Entry) -> bool:
    features = np.array(entry.first("features") or [], dtype=float)
    return len(features) >= 5 and bool(features.std(0).max() > 0)


PANELS = {
    panel.draw.__name__: panel
    for panel in (
        Panel(
            probabilities,
            "Predicted probabilities",
            "The probability of each level, or range of levels, if every row had this value, "
            "averaged over the rows and over any groups. Bands and bars are 95% intervals.",
            curves_of,
            on_page=page_probabilities,
        ),
        Panel(
            coefficients,
            "Forest plot of the estimates",
            "To the right of the line, a term raises the level. Bars are 95% intervals, and a "
            "number goes by the step in brackets. At most the 15 clearest are shown.",
            lambda entry: any(each["se"] for each in entry.runs[0].get("coefficients") or ()),
        ),
        Panel(
            confusion,
            "Confusion matrix",
            "Each row shows where one true level went, as shares, and on a scale of up to eight "
            "levels also as counts. A dark diagonal is good; cells far from it are grave mistakes.",
        ),
        Panel(
            class_counts,
            "True and predicted counts",
            "A predicted bar much lower than the true one means that the model avoids that level.",
        ),
        Panel(
            roc,
            "Referring: the ROC curve",
            "A lower threshold catches more cases, and refers more rows needlessly. The nearer "
            "the curve comes to the top left, the better.",
            has_roc,
        ),
        Panel(
            subgroups,
            "Subgroups",
            "Bars are 95% intervals, and the dashed line is all rows. An orange diamond differs "
            "from the rest beyond chance. A hollow dot has too few rows to judge.",
            subgroup_count,
            on_page=page_subgroups,
        ),
        Panel(
            remaining_error,
            "The error that remains",
            "What is gained when a person grades the rows on which the model expects to err the "
            "most. A steep fall means that it knows when it is unsure.",
            lambda entry: entry.each("remaining_error"),
        ),
        Panel(
            distributions,
            "Mean predicted distribution",
            "Each panel is of one true level, drawn in orange. Of over seven levels, the commonest "
            "and six others are shown. Look for one peak, at that level. Any dots are before "
            "calibration. For levels that are words, mean and variance count positions from 0.",
            lambda entry: entry.each("distributions"),
            on_page=page_distributions,
        ),
        Panel(
            tsne,
            "t-SNE of the features",
            "Rows that the model finds alike lie close together. Colours that change gradually "
            "show that it has learnt the order.",
            _has_features,
        ),
        Panel(
            reliability,
            "Reliability",
            "On the diagonal, a stated chance of reaching a level is the true one. All cuts k "
            "are pooled.",
            lambda entry: entry.each("reliability"),
        ),
        Panel(
            learning_curves,
            "Learning curves",
            "A validation loss that rises while the training loss falls is overfitting. The "
            "metric is on validation rows, with the model's calibration and rule.",
            lambda entry: entry.runs[0]["history"],
            is_worth_showing=lambda entry: len(entry.runs[0]["history"]) > 1,
        ),
        Panel(
            tuning,
            "Tuning history",
            "Each dot is a trial's mean over the splits. The first tries the defaults; a flat "
            "line means that tuning gained nothing.",
            lambda entry: entry.trials,
        ),
        Panel(
            intervals,
            "Intervals",
            "How often the interval holds the true level, and how many levels it spans. Without "
            "--coverage-per-level, rare levels may fall below the promise.",
            lambda entry: entry.runs[0]["settings"]["coverage"],
        ),
        Panel(
            importance,
            "What the model relies on",
            "How much worse predictions get when one column is shuffled. Columns that say the "
            "same thing share the credit.",
            lambda entry: entry.first("importance"),
        ),
        Panel(
            effects,
            "Which way each column pushes",
            "The expected level if every row had this value, and its other columns stayed as they "
            "are. That describes the model, and is no proof of a cause.",
            lambda entry: entry.first("effects"),
            on_page=page_effects,
        ),
    )
}
