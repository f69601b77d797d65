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
    """The main metrics that need no probabilities.

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        Each metric's value, by the name of its function.

    Examples:
        >>> rung.metrics.summary([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4)["mae"]
        0.8
    """
    return matrix_summary(confusion_matrix(y_true, y_pred, num_classes))


def matrix_summary(matrix: Array, names: Sequence[str] = GRADE_METRICS) -> dict[str, float]:
    return {name: _score(name, matrix) for name in names}


def accuracy(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """The share of exact predictions.

        mean([true = predicted])

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        From 0 to 1. Higher is better.

    Examples:
        >>> round(rung.metrics.accuracy([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.4
    """
    return _score("accuracy", confusion_matrix(y_true, y_pred, num_classes))


def off_by_one(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """The share of predictions at most one level away.

        mean([|true - predicted| <= 1])

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        From 0 to 1. Higher is better.

    Examples:
        >>> round(rung.metrics.off_by_one([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.8
    """
    return _score("off_by_one", confusion_matrix(y_true, y_pred, num_classes))


def mae(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Mean absolute error.

        mean(|true - predicted|)

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        The error in levels. Lower is better.

    Examples:
        >>> round(rung.metrics.mae([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.8
    """
    return _score("mae", confusion_matrix(y_true, y_pred, num_classes))


def rmse(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Root mean squared error.

        sqrt(mean((true - predicted)^2))

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        The error in levels. Lower is better.

    Examples:
        >>> round(rung.metrics.rmse([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        1.1
    """
    return _score("rmse", confusion_matrix(y_true, y_pred, num_classes))


def balanced_accuracy(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Mean recall over the levels that occur.

        mean over k of recall_k, the share of level k's rows that are predicted as k

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        From 0 to 1. Higher is better.

    Examples:
        >>> round(rung.metrics.balanced_accuracy([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.38
    """
    return _score("balanced_accuracy", confusion_matrix(y_true, y_pred, num_classes))


def minimum_sensitivity(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """The lowest recall of any level that occurs.

        min over k of recall_k, the share of level k's rows that are predicted as k

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        From 0 to 1. Higher is better.

    Examples:
        >>> round(rung.metrics.minimum_sensitivity([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.0
    """
    return _score("minimum_sensitivity", confusion_matrix(y_true, y_pred, num_classes))


def gmsec(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """The geometric mean of the sensitivities of the extreme classes: the two end levels.

        sqrt(recall_0 * recall_(K-1))

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        From 0 to 1, or NaN if an end level has no rows. Higher is better.

    Examples:
        >>> round(rung.metrics.gmsec([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.0
    """
    return _score("gmsec", confusion_matrix(y_true, y_pred, num_classes))


def amae(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Average MAE, in which every level that occurs counts alike, however rare it is.

        mean over k of the MAE of level k's rows

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        The error in levels. Lower is better.

    Examples:
        >>> round(rung.metrics.amae([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.88
    """
    return _score("amae", confusion_matrix(y_true, y_pred, num_classes))


def mmae(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Maximum MAE: that of the level which is graded worst.

        max over k of the MAE of level k's rows

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        The error in levels. Lower is better.

    Examples:
        >>> round(rung.metrics.mmae([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        2.0
    """
    return _score("mmae", confusion_matrix(y_true, y_pred, num_classes))


def kendall_tau_b(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Kendall's rank correlation over all pairs of rows, corrected for ties.

        (concordant - discordant) / sqrt(pairs untied in true * pairs untied in predicted)

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        From -1 to 1, or NaN if either side has one level only. Higher is better.

    Examples:
        >>> round(rung.metrics.kendall_tau_b([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.12
    """
    return _score("kendall_tau_b", confusion_matrix(y_true, y_pred, num_classes))


def qwk(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Quadratic weighted kappa: agreement beyond chance, with squared distances.

        1 - mean((true - predicted)^2) / the same mean if the predictions were shuffled

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        1 for full agreement, and 0 for that of chance.

    Examples:
        >>> round(rung.metrics.qwk([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.32
    """
    return _score("qwk", confusion_matrix(y_true, y_pred, num_classes))


def linear_kappa(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Cohen's kappa, with a disagreement weighted by its distance.

        1 - mean(|true - predicted|) / the same mean if the predictions were shuffled

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        1 for full agreement, and 0 for that of chance.

    Examples:
        >>> round(rung.metrics.linear_kappa([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.23
    """
    return _score("linear_kappa", confusion_matrix(y_true, y_pred, num_classes))


def kappa(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Cohen's kappa, with all disagreements alike.

        1 - mean([true != predicted]) / the same mean if the predictions were shuffled

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        1 for full agreement, and 0 for that of chance.

    Examples:
        >>> round(rung.metrics.kappa([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.17
    """
    return _score("kappa", confusion_matrix(y_true, y_pred, num_classes))


def spearman_rho(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Spearman's rank correlation, with tied rows at their mean rank.

        correlation(rank(true), rank(predicted))

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        From -1 to 1, or NaN if either side has one level only. Higher is better.

    Examples:
        >>> round(rung.metrics.spearman_rho([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.22
    """
    return _score("spearman_rho", confusion_matrix(y_true, y_pred, num_classes))


def auoc(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> float:
    """Area under the uniform ordinal classification index (Silva, Pinto and Cardoso 2018).

        the integral of UOC(beta) for beta from 0 to 1

    UOC is the cost of the best monotone path through the confusion matrix, whose rows are scaled to
    add up to 1. Beta is the penalty for a cell's distance from the diagonal.

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        From 0 to 1. Lower is better.

    Examples:
        >>> round(rung.metrics.auoc([0, 1, 2, 2, 3], [0, 2, 2, 1, 1], 4), 2)
        0.76
    """
    return _score("auoc", confusion_matrix(y_true, y_pred, num_classes))


def imbalance(counts: ArrayLike) -> dict[str, float]:
    """Measure how unevenly N rows are spread over K levels.

        ir = mean over k of (N - n_k) / ((K - 1) * n_k)

    Args:
        counts: The number of rows n_k at each level.

    Returns:
        `ir`, the imbalance ratio; `min_max`, the smallest count over the largest; and `entropy`,
        divided by its largest possible value. Each is 1 for equal counts.

    Examples:
        >>> rung.metrics.imbalance([30, 10])["min_max"]
        0.3333333333333333
    """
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
