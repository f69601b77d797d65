"""How metrics are named, and their values printed."""

from typing import Any

from rung.metrics.confusion import HIGHER_IS_BETTER
from rung.report.tables.formats import Cell

# The JSON of a run, a study, or a part of one. `_core/results.py` has their keys.
Results = dict[str, Any]

METRICS = {
    "mae": ("MAE", "How many levels off a prediction is, on average."),
    "amae": ("AMAE", "MAE with every true level weighted alike, so rare levels count in full."),
    "auoc": ("A_UOC", "Errors and their size on a scale of 0 to 1, every level weighted alike."),
    "qwk": ("QWK", "Agreement beyond chance, with far misses counting most. 1 is perfect."),
    "kendall_tau_b": (
        "Tau-b",
        "How well predictions put rows in order. 1 is perfect, 0 is chance.",
    ),
    "linear_kappa": ("Linear kappa", "Agreement beyond chance, with a miss counted by its size."),
    "kappa": ("Kappa", "Agreement beyond chance, with all misses alike."),
    "spearman_rho": ("Spearman's rho", "The correlation of the ranks."),
    "balanced_accuracy": (
        "Bal. acc.",
        "The share graded exactly right, averaged over true levels.",
    ),
    "accuracy": ("Accuracy", "The share graded exactly right."),
    "off_by_one": ("Within one", "The share that is right or one level off."),
    "rmse": ("RMSE", "Like MAE, with large errors weighing more."),
    "mmae": ("MMAE", "The MAE of the level that fares worst."),
    "rps": ("RPS", "The error of the whole predicted distribution, mindful of the order."),
    "nll": ("NLL", "Surprise at the true level. Confident mistakes cost most."),
    "ece": ("ECE", "The gap between confidence and accuracy."),
    "unimodal_share": ("One peak", "The share of predicted distributions with a single peak."),
    "coverage": ("Coverage", "The share of intervals that hold the true level."),
    "width": ("Width", "The number of levels in an interval, on average."),
}
IN_LEVELS = ("mae", "amae", "rmse", "mmae", "width")
_HEADLINE = ("mae", "amae", "auoc", "qwk", "kendall_tau_b", "balanced_accuracy", "accuracy")


def metric_name(key: str) -> str:
    return METRICS[key][0]


def heading(key: str) -> str:
    return metric_name(key) + (
        "" if key == "coverage" else " ↑" if key in HIGHER_IS_BETTER else " ↓"
    )


def heading_with_unit(key: str) -> str:
    name = metric_name(key)
    return heading(key).replace(name, f"{name}, levels") if key in IN_LEVELS else heading(key)


def unit_of(scored: Results) -> str:
    if scored.get("per"):
        return "cases"
    return "ratings" if scored.get("raters") else "rows"


def number(value: float | None, form: str = ".3f") -> str:
    return "n/a" if value is None else format(value, form)


def span(interval: list[float | None] | None, form: str = ".3f") -> str:
    return (
        ""
        if not interval or None in interval
        else " to ".join(number(end, form) for end in interval)
    )


def headline(first: str) -> list[str]:
    return list(dict.fromkeys([first, *_HEADLINE]))


def plain_cells(*texts: object) -> list[Cell]:
    return [Cell(str(text)) for text in texts]


def with_span(entry: Results, name: str) -> str:
    ends = span(entry[f"{name}_interval"], ".2f")
    return number(entry[name], ".2f") + (f" ({ends})" if ends else "")
