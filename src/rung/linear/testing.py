"""Standard errors of a cumulative link model, and tests of its columns.

Notation: theta holds the parameters, l is the log-likelihood, U = dl/dtheta is its gradient (the
"score"), and I = -d2l/dtheta2 is the observed information. Under its hypothesis, each statistic
below follows a chi-square distribution with as many degrees of freedom as it fixes parameters.

The fit's weights have a mean of 1, so `fit.mean_weight` scales l and I back to the user's weights.
A `structure` has a row for each cut. Its first column numbers the cut's own parameter, and the
others those of the terms. With two cuts, [[0, 2, 3, -1], [1, 2, 4, -1]] says that the first term
has one effect, the second has one at each cut, and the third is left out.

`fit.covariance` is always I^-1. `Tester.covariance` is the one that is reported.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung.linear.estimate import Estimate
from rung.linear.newton import (
    Blocks,
    Point,
    gathered,
    inverse,
    maximum,
    spread_out,
    structure_of,
)

MOST_TESTED_PARAMETERS = 600
_TOLERANCE = 1e-6  # Of a statistic.
_UNIDENTIFIED = 1e8  # A variance so many times the fit's largest means that no rows inform it.


class Statistics(NamedTuple):
    """Two chi-square statistics for one hypothesis. None where one cannot be computed."""

    df: int
    likelihood_ratio: float | None  # 2 (l of the larger model - l of the smaller).
    direct: float | None  # Wald's or Rao's. It needs no second fit, and is robust where errors are.
    cuts_cross: bool = False  # In the larger model, whose likelihood is then too high.


@dataclass(frozen=True)
class Tester:
    """The covariance of a fit's parameters, and the tests that rest on it."""

    fit: Estimate
    is_robust: bool
    clusters: Array | None  # Numbered from 0, in the order of the fit's rows.

    @property
    def log_likelihood(self) -> float:
        return self.fit.point.value * self.fit.mean_weight

    @property
    def scale_effects(self) -> Array:
        """On the log of the spread, in their columns' own units."""
        return np.empty(0)

    @property
    def sds(self) -> Array:
        """Of the random intercepts."""
        return np.empty(0)

    def without(self, terms: Array) -> "Tester":
        """The tester of the model that lacks the terms in this mask."""
        fit = replace(self.fit, is_used=self.fit.is_used & ~terms)
        return replace(self, fit=replace(fit, point=maximum(fit.start, fit.structure)))

    @property
    def errors(self) -> Literal["model", "robust", "clustered"]:
        if self.clusters is not None:
            return "clustered"
        return "robust" if self.is_robust else "model"

    @cached_property
    def covariance(self) -> Array:
        """Of the structure's parameters, and then of any scale effects or standard deviations."""
        structure = self.fit.structure
        return self._sandwich(structure, inverse(self.fit.point.information.over(structure)))

    def _sandwich(self, structure: Array, bread: Array) -> Array:
        """The covariance V of the parameters that `structure` numbers, at the fit's maximum.

            model-based:  V = I^-1
            robust:       V = I^-1 (sum_g u_g u_g') I^-1 * G / (G - 1)

        The second is the sandwich estimator (White 1982). u_g is the part of U that comes from
        cluster g of G. Without clusters, each row is one. `bread` is I^-1.
        """
        if not self.is_robust:
            return bread / self.fit.mean_weight
        if self.clusters is None:
            meat, count = self._row_products.over(structure), len(self.fit.rows)
        else:
            meat, count = self._cluster_products(structure, self.clusters), self.clusters.max() + 1
        return np.asarray(bread @ meat @ bread * count / max(count - 1, 1))

    @cached_property
    def _row_products(self) -> Blocks:
        """The sum of u u' over the rows."""
        lower, upper = self.fit.point.edge_gradients
        return self.fit.point.likelihood.blocks(lower**2, upper**2, lower * upper)

    def _cluster_products(self, structure: Array, clusters: Array) -> Array:
        """The sum of u_g u_g' over the clusters."""
        from scipy.sparse import csr_array

        point = self.fit.point
        # The last column collects the terms that are left out, whose parameter is -1.
        scores = np.zeros((clusters.max() + 1, structure.max() + 2))
        for level, rows in enumerate(point.likelihood.levels):
            places = clusters[rows], np.arange(rows.stop - rows.start)
            below, above = point.edge_gradients[:, rows]
            for cut, gradients in ((level - 1, below), (level, above)):
                if 0 <= cut < len(structure):  # The end levels have only one cut.
                    by_cluster = csr_array((gradients, places), (len(scores), len(gradients)))
                    scores[:, structure[cut]] += by_cluster @ point.likelihood.matrix[rows]
        return np.asarray(scores[:, :-1].T @ scores[:, :-1])

    def of_terms(self, terms: Array) -> Statistics:
        """Test that the terms in this mask have no effect.

        With b their parameters and V_b the covariance of those, Wald's statistic is b' V_b^-1 b.
        The likelihood ratio compares the fit with one that lacks the terms.
        """
        fit = self.fit
        tested = np.unique(fit.structure[:, 1:][:, terms & fit.is_used])
        wald = None
        if not fit.is_unbounded(np.eye(len(fit.covariance))[tested]).any():
            wald = chi_square(self._parameters[tested], self.covariance[np.ix_(tested, tested)])
        smaller = structure_of(len(fit.structure), fit.is_used & ~terms, fit.is_relaxed)
        start = self._start_without(tested, smaller)
        # Near the fit, its information saves the smaller model from computing its own.
        known = None if start is fit.start else inverse(fit.point.information.over(smaller))
        fall = fit.point.value - maximum(start, smaller, 0, _TOLERANCE, known).value
        return Statistics(len(tested), max(2 * fall * fit.mean_weight, 0), wald)

    @cached_property
    def _parameters(self) -> Array:
        parameters = np.zeros(len(self.fit.covariance) + 1)
        parameters[self.fit.structure] = self.fit.point.coefficients
        return parameters[:-1]

    def _start_without(self, tested: Array, smaller: Array) -> Point:
        """A point from which the smaller model's fit takes few steps.

        Were l quadratic, the maximum under b = 0 would lie at theta - V[:, b] V_b^-1 b.
        """
        fit = self.fit
        if fit.is_separated:
            return fit.start
        solved = np.linalg.solve(fit.covariance[np.ix_(tested, tested)], self._parameters[tested])
        guess = spread_out(self._parameters - fit.covariance[:, tested] @ solved, fit.structure)
        point = fit.point.likelihood.at(np.where(smaller >= 0, guess, 0))
        return point if point.value > fit.start.value else fit.start

    def of_proportional_odds(self, terms: Array) -> Statistics:
        """Test that each term in this mask has the same effect at every cut.

        The larger model gives each such term an effect of its own at each cut. C takes the
        differences between neighbouring cuts. One Newton step from the fit would make them
        d = C I^-1 U, and Rao's score statistic is d' (C V C')^-1 d.
        """
        fit, terms = self.fit, terms & self.fit.is_used & ~self.fit.is_relaxed
        larger = structure_of(len(fit.structure), fit.is_used, fit.is_relaxed | terms)
        by_cut = larger[:, 1:][:, terms]  # The numbers of the terms' parameters.
        df = by_cut[1:].size
        if not df or larger.max() >= MOST_TESTED_PARAMETERS or fit.is_separated:
            return Statistics(df, None, None)
        bread = inverse(fit.point.information.over(larger))
        if bread.diagonal().max() > _UNIDENTIFIED * fit.covariance.diagonal().max():
            return Statistics(df, None, None)  # Some term has no rows beside some cut.
        identity = np.eye(larger.max() + 1)
        contrasts = identity[by_cut[1:].ravel()] - identity[by_cut[:-1].ravel()]
        differences = contrasts @ bread @ gathered(fit.point.slope, larger)
        score = chi_square(differences, contrasts @ self._sandwich(larger, bread) @ contrasts.T)
        point = maximum(fit.point, larger, 0, _TOLERANCE, bread)
        rise = max(2 * (point.value - fit.point.value) * fit.mean_weight, 0)
        return Statistics(df, rise, score, crossings(fit, point.coefficients) > 0)


def crossings(fit: Estimate, coefficients: Array) -> int:
    """The number of rows whose cuts are out of order under these coefficients."""
    gaps = fit.point.likelihood.matrix @ np.diff(coefficients, axis=0).T
    return int((gaps < 0).any(1).sum())


def chi_square(values: Array, covariance: Array) -> float | None:
    """The quadratic form v' V^-1 v, or None if V is singular, as it is with too few clusters."""
    sizes = np.sqrt(covariance.diagonal().clip(1e-300))
    correlations = covariance / np.outer(sizes, sizes)
    if np.linalg.eigvalsh(correlations).min() < 1e-11:
        return None
    return float(values / sizes @ np.linalg.solve(correlations, values / sizes))
