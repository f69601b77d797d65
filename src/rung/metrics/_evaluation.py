"""A full evaluation: metrics with bootstrap intervals, recall per grade and screening cuts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rung.metrics._confusion import GRADE_METRICS, Array, confusion_matrix, ratio, recall, reduce
from rung.metrics._grades import summary
from rung.metrics._probabilities import probability_summary

# Beyond this many levels, the path search of A_UOC is too slow to repeat for every sample.
MOST_LEVELS_FOR_AUOC = 32


def evaluation(
    levels: Sequence[object],
    true: Array,
    predicted: Array,
    probs: Array | None = None,
    groups: Array | None = None,
    bounds: tuple[Array, Array] | None = None,
) -> dict[str, Any]:
    """Everything that `rung evaluate` reports. Intervals are 95% percentile intervals."""
    count = len(levels)
    matrix = confusion_matrix(true, predicted, count)
    metrics = summary(true, predicted, count)
    if probs is not None:
        metrics |= probability_summary(true, probs)
    draws = int(np.clip(1e7 / count**2, 50, 1000))
    samples = np.stack([each[0] for each in resample(true, [predicted], count, groups, draws)])
    names = [name for name in GRADE_METRICS if name != "auoc" or count <= MOST_LEVELS_FOR_AUOC]
    recalls, sampled_recalls = recall(matrix), recall(samples)
    grades: list[dict[str, Any]] = [
        {
            "level": level,
            "rows": int(matrix[index].sum()),
            "recall": float(recalls[index]),
            "recall_interval": _interval(sampled_recalls[:, index]),
        }
        for index, level in enumerate(levels)
    ]
    result = {
        "rows": len(true),
        "levels": list(levels),
        "metrics": metrics,
        "intervals": {name: _interval(reduce(name, samples)) for name in names},
        "confusion": matrix.tolist(),
        "grades": grades,
        "cuts": _cuts(levels, matrix, samples, true, probs),
    }
    if bounds is not None:
        covered, width = (bounds[0] <= true) & (true <= bounds[1]), bounds[1] - bounds[0] + 1
        for name, values in (("coverage", covered), ("width", width)):
            metrics[name] = float(values.mean())
            means = ratio(np.bincount(true, values, count), matrix.sum(1))
            for grade, mean in zip(grades, means, strict=True):
                grade[name] = float(mean)
    return result


def resample(
    true: Array, predictions: Sequence[Array], count: int, groups: Array | None, draws: int
) -> Iterator[Array]:
    """Confusion matrices (len(predictions), K, K) of each bootstrap sample of rows or groups.

    This is Rubin's Bayesian bootstrap, with random weights in place of random repeats. Repeats
    would often leave a rare level out, which biases every average over levels.
    """
    generator = np.random.default_rng(0)
    cells = true * count + np.stack(predictions)
    if groups is None and len(predictions) == 1:
        # Rows of one cell are alike, so the time does not depend on the number of rows.
        counts = np.bincount(cells[0], minlength=count**2)
        yield from generator.gamma(counts, size=(draws, count**2)).reshape(-1, 1, count, count)
        return
    units = np.arange(len(true)) if groups is None else np.unique(groups, return_inverse=True)[1]
    for _ in range(draws):
        weights = generator.exponential(size=units.max() + 1)[units]
        matrices = [np.bincount(row, weights, count**2) for row in cells]
        yield np.stack(matrices).reshape(-1, count, count)


def _interval(samples: Array) -> list[float]:
    defined = samples[np.isfinite(samples)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) else [np.nan, np.nan]


def _screening(matrix: Array) -> dict[str, Array]:
    """Sensitivity and specificity of "grade >= k" for k = 1..K-1."""
    corner = matrix.cumsum(-1).cumsum(-2)
    total, negatives, cleared = corner[..., -1, -1:], corner[..., :-1, -1], corner[..., -1, :-1]
    rightly_cleared = np.diagonal(corner, axis1=-2, axis2=-1)[..., :-1]
    return {
        "sensitivity": 1 - ratio(cleared - rightly_cleared, total - negatives),
        "specificity": ratio(rightly_cleared, negatives),
    }


def _cuts(
    levels: Sequence[object], matrix: Array, samples: Array, true: Array, probs: Array | None
) -> list[dict[str, Any]]:
    rates, sampled = _screening(matrix), _screening(samples)
    above = None if probs is None else probs[:, ::-1].cumsum(1)[:, ::-1]
    cuts = []
    for index, level in enumerate(levels[1:]):
        cut: dict[str, Any] = {"at_least": level}
        for name, values in rates.items():
            cut[name] = float(values[index])
            cut[f"{name}_interval"] = _interval(sampled[name][:, index])
        if above is not None:
            cut["auc"] = _auc(above[:, index + 1], true > index)
        cuts.append(cut)
    return cuts


def _auc(scores: Array, positive: Array) -> float:
    negatives, positives = np.sort(scores[~positive]), np.sort(scores[positive])
    beaten = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(ratio(beaten.sum() / 2, np.asarray(len(negatives) * len(positives))))
