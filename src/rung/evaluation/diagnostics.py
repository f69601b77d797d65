"""Summaries of predicted distributions whose size does not grow with the number of rows."""

import numpy as np

from rung._core.arrays import Array
from rung.decisions.scored import Scored
from rung.metrics.confusion import ratio

_BINS = 10
_SHARES = np.arange(0, 81, 5) / 100


def mean_distributions(scored: Scored) -> Array:
    """Row y is the mean prediction for rows of level y, or NaN if there are none."""
    weights = scored.observations.weights
    sums = [np.bincount(scored.labels, weights * own, scored.level_count) for own in scored.probs.T]
    return ratio(np.stack(sums, axis=1), scored.observations.level_weights()[:, None]).round(5)


def reliability(scored: Scored) -> dict[str, Array]:
    """Predicted against observed P(grade >= k) in ten bins, pooled over all cuts k."""
    cuts = scored.level_count - 1
    predicted = (1 - scored.probs.cumsum(1)[:, :-1]).clip(0, 1).ravel()
    observed = (scored.labels[:, None] > np.arange(cuts)).ravel()
    weights = scored.observations.weights.repeat(cuts)
    bins = np.minimum((predicted * _BINS).astype(int), _BINS - 1)
    totals = np.bincount(bins, weights, _BINS)
    return {
        "predicted": ratio(np.bincount(bins, weights * predicted, _BINS), totals),
        "observed": ratio(np.bincount(bins, weights * observed, _BINS), totals),
        "rows": np.bincount(bins, minlength=_BINS),
    }


def remaining_error(scored: Scored) -> dict[str, Array]:
    """The MAE of the rows that are left when a share of the least certain go to a person."""
    order = scored.decisions.doubt.argsort(kind="stable")
    weights = scored.observations.weights[order]
    reached = weights.cumsum()
    means = (weights * np.abs(scored.errors)[order]).cumsum() / reached
    places = reached.searchsorted((1 - _SHARES) * reached[-1] * (1 - 1e-12))
    return {"shares": _SHARES, "mae": means[places]}
