"""Summaries of predicted distributions whose size does not grow with the number of rows."""

import numpy as np

from rung._arrays import Array
from rung.metrics.confusion import ratio

_BINS = 10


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
