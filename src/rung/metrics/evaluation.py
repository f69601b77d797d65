"""A full evaluation: metrics with bootstrap intervals, recall per grade and screening cuts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rung._arrays import Array
from rung.metrics._grades import summary
from rung.metrics._probabilities import probability_summary
from rung.metrics._uncertainty import Uncertainty
from rung.metrics.confusion import GRADE_METRICS, confusion_matrix, ratio, recall


def evaluation(
    levels: Sequence[object],
    true: Array,
    predicted: Array,
    probs: Array | None = None,
    groups: Array | None = None,
    bounds: tuple[Array, Array] | None = None,
) -> dict[str, Any]:
    """Everything that `rung evaluate` reports."""
    count = len(levels)
    matrix = confusion_matrix(true, predicted, count)
    metrics = summary(true, predicted, count)
    if probs is not None:
        metrics |= probability_summary(true, probs)
    uncertainty = Uncertainty(true, predicted, count, groups)
    recalls = recall(matrix)
    recall_intervals = uncertainty.of_shares(
        lambda each: (np.diagonal(each, axis1=-2, axis2=-1), each.sum(-1))
    )
    grades: list[dict[str, Any]] = [
        {
            "level": level,
            "rows": int(matrix[index].sum()),
            "recall": float(recalls[index]),
            "recall_interval": recall_intervals[index],
        }
        for index, level in enumerate(levels)
    ]
    result = {
        "rows": len(true),
        "levels": list(levels),
        "metrics": metrics,
        "intervals": {name: uncertainty.of_metric(name) for name in GRADE_METRICS},
        "intervals_left_out": {
            name: reason for name in GRADE_METRICS if (reason := uncertainty.why_left_out(name))
        },
        "confusion": matrix.tolist(),
        "grades": grades,
        "cuts": _cuts(levels, matrix, uncertainty, true, probs),
    }
    if bounds is not None:
        covered, width = (bounds[0] <= true) & (true <= bounds[1]), bounds[1] - bounds[0] + 1
        for name, values in (("coverage", covered), ("width", width)):
            metrics[name] = float(values.mean())
            means = ratio(np.bincount(true, values, count), matrix.sum(1))
            for grade, mean in zip(grades, means, strict=True):
                grade[name] = float(mean)
    return result


def _cleared(matrix: Array) -> tuple[Array, Array]:
    """For "grade >= k", k = 1..K-1: the rows below k that are predicted so, and all below k."""
    corner = matrix.cumsum(-1).cumsum(-2)
    return np.diagonal(corner, axis1=-2, axis2=-1)[..., :-1], corner[..., :-1, -1]


def _caught(matrix: Array) -> tuple[Array, Array]:
    hits, rows = _cleared(matrix[..., ::-1, ::-1])
    return hits[..., ::-1], rows[..., ::-1]


def _cuts(
    levels: Sequence[object],
    matrix: Array,
    uncertainty: Uncertainty,
    true: Array,
    probs: Array | None,
) -> list[dict[str, Any]]:
    countings = {"sensitivity": _caught, "specificity": _cleared}
    rates = {name: ratio(*counting(matrix)) for name, counting in countings.items()}
    intervals = {name: uncertainty.of_shares(counting) for name, counting in countings.items()}
    above = None if probs is None else probs[:, ::-1].cumsum(1)[:, ::-1]
    cuts = []
    for index, level in enumerate(levels[1:]):
        cut: dict[str, Any] = {"at_least": level}
        for name, values in rates.items():
            cut[name] = float(values[index])
            cut[f"{name}_interval"] = intervals[name][index]
        if above is not None:
            cut["auc"] = _auc(above[:, index + 1], true > index)
        cuts.append(cut)
    return cuts


def _auc(scores: Array, positive: Array) -> float:
    negatives, positives = np.sort(scores[~positive]), np.sort(scores[positive])
    beaten = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(ratio(beaten.sum() / 2, np.asarray(len(negatives) * len(positives))))
