"""A full evaluation: metrics with bootstrap intervals, recall per grade and screening cuts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rung._core.arrays import Array
from rung.evaluation.uncertainty import Uncertainty
from rung.metrics.confusion import GRADE_METRICS, confusion_matrix, ratio, recall, weighted_matrix
from rung.metrics.grades import matrix_summary
from rung.metrics.probabilities import probability_summary

_ROC_STEPS = 60


def evaluation(
    levels: Sequence[object],
    true: Array,
    predicted: Array,
    probs: Array | None = None,
    groups: Array | None = None,
    bounds: tuple[Array, Array] | None = None,
    weights: Array | None = None,
    names: Sequence[str] = GRADE_METRICS,
) -> dict[str, Any]:
    """Everything that `rung evaluate` reports. Counts of rows, and coverage, are not weighted."""
    count = len(levels)
    counts = confusion_matrix(true, predicted, count)
    matrix = weighted_matrix(true, predicted, count, weights)
    metrics = matrix_summary(matrix, names)
    if probs is not None:
        metrics |= probability_summary(true, probs, weights)
    uncertainty = Uncertainty(true, predicted, count, groups, weights)
    recalls = recall(matrix)
    recall_intervals = uncertainty.of_shares(
        lambda each: (np.diagonal(each, axis1=-2, axis2=-1), each.sum(-1))
    )
    grades: list[dict[str, Any]] = [
        {
            "level": level,
            "rows": int(counts[index].sum()),
            "recall": float(recalls[index]),
            "recall_interval": recall_intervals[index],
        }
        for index, level in enumerate(levels)
    ]
    result = {
        "rows": len(true),
        "levels": list(levels),
        "metrics": metrics,
        "intervals": {name: uncertainty.of_metric(name) for name in names},
        "intervals_left_out": {
            name: reason for name in names if (reason := uncertainty.why_left_out(name))
        },
        "confusion": counts.tolist(),
        "grades": grades,
        "cuts": _cuts(levels, matrix, uncertainty, true, probs, weights),
    }
    if bounds is not None:
        covered, width = (bounds[0] <= true) & (true <= bounds[1]), bounds[1] - bounds[0] + 1
        for name, values in (("coverage", covered), ("width", width)):
            metrics[name] = float(values.mean())
            means = ratio(np.bincount(true, values, count), counts.sum(1))
            for grade, mean in zip(grades, means, strict=True):
                grade[name] = float(mean)
    return result


def one_score(name: str, true: Array, given: Array, count: int, weights: Array | None) -> float:
    """One metric of `given`, which holds grades or probabilities."""
    if given.ndim == 2:
        return probability_summary(true, given, weights)[name]
    return matrix_summary(weighted_matrix(true, given, count, weights), [name])[name]


def referral_evaluation(is_case: Array, refer: Array, groups: Array | None) -> dict[str, Any]:
    """How many cases a referral catches, and how many other rows it clears."""
    true, predicted = is_case.astype(np.int64), refer.astype(np.int64)
    uncertainty = Uncertainty(true, predicted, 2, groups)
    (rates,) = _cuts((0, 1), confusion_matrix(true, predicted, 2), uncertainty, true)
    del rates["at_least"]
    # The predictive values are the same shares of the transposed matrix.
    (values,) = _cuts(
        (0, 1),
        confusion_matrix(predicted, true, 2),
        Uncertainty(predicted, true, 2, groups),
        predicted,
    )
    for name, alike in (("ppv", "sensitivity"), ("npv", "specificity")):
        rates |= {name: values[alike], f"{name}_interval": values[f"{alike}_interval"]}
    return {"cases": int(true.sum()), "share": float(refer.mean()), **rates}


def at_prevalence(rates: dict[str, Any], prevalence: float) -> dict[str, float]:
    """The predictive values where this share of the rows are cases, by Bayes' rule."""
    caught, cleared = prevalence * rates["sensitivity"], (1 - prevalence) * rates["specificity"]
    share = caught + 1 - prevalence - cleared
    ppv, npv = ratio(np.array([caught, cleared]), np.array([share, 1 - share])).tolist()
    return {"prevalence": prevalence, "share": share, "ppv": ppv, "npv": npv}


def roc(chances: Array, is_case: Array) -> dict[str, Any]:
    """The sensitivity and the specificity as the threshold falls, and the area under that curve."""
    own, others = np.sort(chances[is_case]), np.sort(chances[~is_case])
    # Both kinds of row give thresholds, so that rare cases get a whole curve.
    steps = [each[:: 1 + len(each) // _ROC_STEPS] for each in (own, others)]
    thresholds = np.r_[np.inf, np.unique(np.concatenate(steps))[::-1]]
    missed, cleared = (
        np.searchsorted(each, thresholds) / (len(each) or np.nan) for each in (own, others)
    )
    return {
        "auc": _auc(chances, is_case, None),
        "roc": {"sensitivity": (1 - missed).round(4), "specificity": cleared.round(4)},
    }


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
    probs: Array | None = None,
    weights: Array | None = None,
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
            cut["auc"] = _auc(above[:, index + 1], true > index, weights)
        cuts.append(cut)
    return cuts


def _auc(scores: Array, positive: Array, weights: Array | None) -> float:
    ranks = np.unique(scores, return_inverse=True)[1]
    own = 1 if weights is None else weights
    negatives, positives = (np.bincount(ranks, own * each) for each in (~positive, positive))
    beaten = negatives.cumsum() - negatives / 2
    return float(ratio(positives @ beaten, negatives.sum() * positives.sum()))
