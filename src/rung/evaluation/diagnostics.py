"""Summaries of predicted distributions whose size does not grow with the number of rows."""

import numpy as np

from rung._core.arrays import Array
from rung.metrics.confusion import ratio

_BINS = 10
_SHARES = np.arange(0, 81, 5) / 100


def mean_distributions(true: Array, probs: Array) -> Array:
    """Row y is the mean prediction for rows of level y, or NaN if there are none."""
    count = probs.shape[1]
    sums = np.stack([np.bincount(true, column, count) for column in probs.T], axis=1)
    return ratio(sums, np.bincount(true, minlength=count)[:, None]).round(5)


def reliability(true: Array, probs: Array) -> dict[str, Array]:
    """Predicted against observed P(grade >= k) in ten bins, pooled over all cuts k."""
    predicted = (1 - probs.cumsum(1)[:, :-1]).clip(0, 1).ravel()
    observed = (true[:, None] > np.arange(probs.shape[1] - 1)).ravel()
    bins = np.minimum((predicted * _BINS).astype(int), _BINS - 1)
    rows = np.bincount(bins, minlength=_BINS)
    means = {
        name: ratio(np.bincount(bins, each, _BINS), rows)
        for name, each in (("predicted", predicted), ("observed", observed))
    }
    return {**means, "rows": rows}


def remaining_error(
    true: Array, grades: Array, probs: Array, weights: Array | None
) -> dict[str, Array]:
    """The MAE of the rows that are left when a share of the least certain go to a person."""
    doubt = (probs * np.abs(np.arange(probs.shape[1]) - grades[:, None])).sum(1)
    order = doubt.argsort(kind="stable")
    own = np.ones(len(true)) if weights is None else weights[order]
    means = (own * np.abs(grades - true)[order]).cumsum() / own.cumsum()
    return {
        "shares": _SHARES,
        "mae": means[np.ceil((1 - _SHARES) * len(true) - 1e-9).astype(int) - 1],
    }
