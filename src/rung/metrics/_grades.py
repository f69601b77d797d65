"""Metrics of predicted level indices, and measures of class imbalance."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rung._core.arrays import Array
from rung._core.errors import RungError, warn
from rung.metrics.confusion import GRADE_METRICS, as_array, confusion_matrix, reduce

_WHY_UNDEFINED = {
    **dict.fromkeys(
        ("kendall_tau_b", "spearman_rho"), "all true or all predicted levels are the same"
    ),
    **dict.fromkeys(
        ("qwk", "linear_kappa", "kappa"), "all true and predicted levels are one and the same"
    ),
    "gmsec": "the lowest or the highest level has no rows",
}


def _score(name: str, matrix: Array) -> float:
    value = float(reduce(name, matrix))
    if math.isnan(value):
        warn(f"{name} is undefined: {_WHY_UNDEFINED[name] if matrix.any() else 'no rows'}.")
    return value


def summary(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> dict[str, float]:
    """The main metrics that need no probabilities."""
    return matrix_summary(confusion_matrix(y_true, y_pred, num_classes))


def matrix_summary(matrix: Array, names: Sequence[str] = GRADE_METRICS) -> dict[str, float]:
    return {name: _score(name, matrix) for name in names}


def accuracy(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """The share of exact predictions."""
    return _score("accuracy", confusion_matrix(y_true, y_pred, num_classes))


def off_by_one(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """The share of predictions at most one level away."""
    return _score("off_by_one", confusion_matrix(y_true, y_pred, num_classes))


def mae(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Mean absolute error, in levels."""
    return _score("mae", confusion_matrix(y_true, y_pred, num_classes))


def rmse(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Root mean squared error, in levels."""
    return _score("rmse", confusion_matrix(y_true, y_pred, num_classes))


def balanced_accuracy(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Mean recall over the levels that occur."""
    return _score("balanced_accuracy", confusion_matrix(y_true, y_pred, num_classes))


def minimum_sensitivity(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """The lowest recall of any level that occurs."""
    return _score("minimum_sensitivity", confusion_matrix(y_true, y_pred, num_classes))


def gmsec(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """The geometric mean of the sensitivities of the extreme classes: the two end levels."""
    return _score("gmsec", confusion_matrix(y_true, y_pred, num_classes))


def amae(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Mean of the MAE per true level, over the levels that occur."""
    return _score("amae", confusion_matrix(y_true, y_pred, num_classes))


def mmae(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """The largest MAE of any true level."""
    return _score("mmae", confusion_matrix(y_true, y_pred, num_classes))


def kendall_tau_b(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Rank correlation, corrected for ties."""
    return _score("kendall_tau_b", confusion_matrix(y_true, y_pred, num_classes))


def qwk(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Quadratic weighted kappa."""
    return _score("qwk", confusion_matrix(y_true, y_pred, num_classes))


def linear_kappa(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Cohen's kappa, with a disagreement weighted by its distance."""
    return _score("linear_kappa", confusion_matrix(y_true, y_pred, num_classes))


def kappa(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Cohen's kappa, with all disagreements alike."""
    return _score("kappa", confusion_matrix(y_true, y_pred, num_classes))


def spearman_rho(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """The correlation of ranks, with tied rows at their mean rank."""
    return _score("spearman_rho", confusion_matrix(y_true, y_pred, num_classes))


def auoc(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Area under the uniform ordinal classification index. Lower is better."""
    return _score("auoc", confusion_matrix(y_true, y_pred, num_classes))


def imbalance(counts: ArrayLike) -> dict[str, float]:
    """The imbalance ratio, smallest over largest class, and normalised entropy of class counts."""
    sizes = np.asarray(as_array(counts), np.float64)
    if sizes.ndim != 1 or len(sizes) < 2 or not (sizes >= 0).all() or not sizes.any():
        raise RungError("counts must list the number of rows at each of two or more levels.")
    total, shares = sizes.sum(), sizes[sizes > 0] / sizes.sum()
    if sizes.all():
        ratio = float(np.mean((total - sizes) / ((len(sizes) - 1) * sizes)))
    else:
        warn("The imbalance ratio is undefined: a level has no rows.")
        ratio = math.nan
    return {
        "ir": ratio,
        "min_max": float(sizes.min() / sizes.max()),
        "entropy": float(-(shares * np.log(shares)).sum() / np.log(len(sizes))),
    }
