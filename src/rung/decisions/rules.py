"""Decision rules. Each is a K x K cost matrix; the grade is the level of least expected cost."""

from collections.abc import Sequence

import numpy as np

from rung._core.arrays import Array, namespace, product
from rung._core.errors import RungError, choices
from rung._settings import RULES
from rung.decisions.scored import Scored
from rung.metrics.confusion import distances

RULE_FOR_METRIC = {
    "accuracy": "mode",
    "mae": "median",
    "rmse": "mean",
    "balanced_accuracy": "balanced-mode",
    "amae": "balanced-median",
    "auoc": "balanced-median",
    "mmae": "balanced-median",
    "qwk": "thresholds",
    "kendall_tau_b": "thresholds",
    "off_by_one": "within-one",
}


def rule_costs(
    rule: str,
    counts: Array,
    thresholds: Sequence[float] | Array | None = None,
    costs: Sequence[Sequence[float]] | None = None,
) -> Array:
    """The cost of predicting each level (columns) for each true level (rows)."""
    count = len(counts)
    if rule not in RULES:
        raise RungError(f"Unknown rule {rule!r}. {choices(rule, RULES)}")
    if rule == "cost":
        return checked_costs(costs, count)
    if rule == "thresholds":
        # Each step up costs its threshold minus the mean, so steps are taken while that is < 0.
        edges = np.arange(count - 1) + 0.5 if thresholds is None else np.asarray(thresholds)
        return np.pad((edges - np.arange(count)[:, None]).cumsum(1), ((0, 0), (1, 0)))
    distance = distances(count).astype(np.float64)
    plain = {
        "mode": distance > 0,
        "median": distance,
        "mean": distance**2,
        # Among levels that are about as often within one, the nearest wins.
        "within-one": (distance > 1) + distance / 100,
    }
    matrix = plain[rule.removeprefix("balanced-")].astype(np.float64)
    if rule.startswith("balanced-"):
        # A level that training never saw is no part of a class average.
        matrix *= np.where(counts > 0, counts.sum() / np.maximum(counts, 1e-12), 0)[:, None] / count
    return matrix


def checked_costs(costs: Sequence[Sequence[float]] | None, count: int) -> Array:
    if costs is None or len(costs) != count or any(len(row) != count for row in costs):
        raise RungError(
            f"The cost rule needs --costs with {count} rows of {count} numbers: one row per true "
            "level and one column per predicted level, lowest first."
        )
    return np.asarray(costs, dtype=np.float64)


def require_ordered(costs: Array) -> None:
    """Karlin and Rubin's condition: once a higher grade is the cheaper, it stays so further up."""
    for grade in range(len(costs) - 1):
        saving = costs[:, [grade]] - costs[:, grade + 1 :]
        if (np.logical_or.accumulate(saving > 0) & (saving < 0)).any():
            raise RungError(
                "These --costs favour a lower grade at a higher true level, so --increasing and "
                "--decreasing could not hold. Let costs grow with the distance from the true level."
            )


def decide(probs: Array, costs: Array) -> Array:
    xp = namespace(probs)
    # Rounded, so that an exact tie goes to the lower level whatever the order of summation.
    grades: Array = xp.argmin(xp.round(product(probs, xp.asarray(costs)) * 1e12), axis=1)
    return grades


def expected_index(probs: Array) -> Array:
    return np.asarray(probs @ np.arange(probs.shape[1]))


def fit_thresholds(scored: Scored) -> Array:
    """Thresholds on the mean level that maximise quadratic weighted kappa on held-out rows.

    For calibrated means, kappa is best when they are stretched about their centre and rounded.
    Fitting that one stretch is far steadier on few rows than fitting K - 1 free thresholds.
    """
    average = scored.observations.average
    expected = expected_index(scored.probs)
    true_mean = average(scored.labels)
    true_variance = average(np.square(scored.labels - true_mean))
    edges = np.arange(scored.level_count - 1) + 0.5
    best = edges
    least = np.inf
    for shrink in np.linspace(1, 0.3, 29):
        trial = average(expected) + (edges - true_mean) * shrink
        predicted = np.searchsorted(trial, expected)
        by_chance = true_variance + average(np.square(predicted - true_mean))
        disagreement = average(np.square(predicted - scored.labels)) / max(by_chance, 1e-12)
        if disagreement < least * (1 - 1e-12):
            best = trial
            least = disagreement
    return best
