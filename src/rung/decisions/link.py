"""The cumulative link model (McCullagh 1980): P(level <= k) = sigmoid(cut k - score)."""

from typing import Any

import numpy as np

from rung._core.arrays import Array, namespace, sigmoid

_ABSENT_WEIGHT = 0.01  # Of one imagined row, which keeps the cuts of an absent level finite.
_SIDES = {0: (None, None), 1: (0, None), -1: (None, 0)}


def link_probabilities(scores: Any, cuts: Any) -> Any:
    xp = namespace(scores)
    return level_chances(sigmoid(xp.astype(cuts - scores[:, None], xp.float64)))


def level_chances(below: Any) -> Any:
    """Each level's probability, from P(level <= k) at each cut k."""
    xp = namespace(below)
    edge = xp.zeros_like(below[:, :1])
    padded = xp.concat([edge, below, edge + 1], axis=1)
    return xp.clip(padded[:, 1:] - padded[:, :-1], 1e-12, 1.0)


def tails(scores: Array, cuts: Array, labels: Array) -> tuple[Array, Array]:
    """The chances of a level below each row's own, and of one above it."""
    edges = np.r_[-np.inf, cuts, np.inf]
    return sigmoid(edges[labels] - scores), sigmoid(scores - edges[labels + 1])


def fit_link(
    matrix: Array,
    labels: Array,
    weights: Array,
    count: int,
    penalty: float = 1e-3,
    signs: Array | None = None,
) -> tuple[Array, Array]:
    """The coefficients and cuts of greatest likelihood, less penalty/2 times the squared
    coefficients of the standardised columns. A sign of 1 or -1 keeps a coefficient to it."""
    from scipy.optimize import minimize

    centre, spread = matrix.mean(0, np.float64), matrix.std(0, np.float64)
    spread[spread < 1e-12] = np.inf
    absent = np.flatnonzero(np.bincount(labels, weights, count) == 0)
    scaled = np.vstack([(matrix - centre) / spread, np.zeros((len(absent), len(centre)))])
    labels, weights = np.r_[labels, absent], np.r_[weights, np.full(len(absent), _ABSENT_WEIGHT)]
    totals, width = np.bincount(labels, weights, count), len(centre)

    def cuts_of(values: Array) -> Array:
        return np.cumsum(np.r_[values[width], np.exp(values[width + 1 :])])

    def objective(values: Array) -> tuple[float, Array]:
        coefficients, gaps = values[:width], np.exp(values[width + 1 :])
        scores, cuts = scaled @ coefficients, cuts_of(values)
        edges = np.r_[-np.inf, cuts, np.inf]
        # A level's chance is (1 - below) (1 - above) (1 - exp(-gap)), which loses no digits.
        surprise = np.logaddexp(0, edges[labels] - scores) + np.logaddexp(
            0, scores - edges[labels + 1]
        )
        loss = weights @ surprise - totals[1:-1] @ np.log(-np.expm1(-gaps))
        below, above = (weights * each for each in tails(scores, cuts, labels))
        by_cut = np.bincount(labels, below, count)[1:] - np.bincount(labels, above, count)[:-1]
        by_step = by_cut[::-1].cumsum()[::-1]
        slope = np.r_[
            (above - below) @ scaled + penalty * coefficients,
            by_step[0],
            gaps * (by_step[1:] - totals[1:-1] / np.expm1(gaps)),
        ]
        loss += penalty / 2 * coefficients @ coefficients
        return loss / totals.sum(), slope / totals.sum()

    shares = totals.cumsum()[:-1] / totals.sum()
    cuts = np.log(shares / (1 - shares))
    start = np.r_[np.zeros(width), cuts[0], np.log(np.diff(cuts).clip(1e-9))]
    sides = [_SIDES[int(sign)] for sign in (np.zeros(width) if signs is None else signs)]
    bounds = [*sides, (None, None), *[(-25, 5)] * (count - 2)]
    options = {"maxiter": 300, "ftol": 1e-11, "gtol": 1e-6}
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    coefficients = best[:width] / spread
    return coefficients, cuts_of(best) + centre @ coefficients
