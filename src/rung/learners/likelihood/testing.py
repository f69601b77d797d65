"""Sandwich errors, and the tests of each column and of proportional odds."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung.learners.likelihood.estimate import Estimate
from rung.learners.likelihood.newton import (
    Blocks,
    gathered,
    inverse,
    maximum,
    spread_out,
    structure_of,
)

MOST_TESTED_PARAMETERS = 600
_TOLERANCE = 1e-6  # Of a statistic.


class Statistics(NamedTuple):
    """Two of one hypothesis. The second needs no further fit, and is robust where errors are."""

    df: int
    likelihood_ratio: float | None
    direct: float | None
    cuts_cross: bool = False  # In the larger model, whose likelihood is then too high.


@dataclass(frozen=True)
class Tester:
    fit: Estimate
    is_robust: bool
    clusters: Array | None  # Numbered from 0, in the order of the fit's rows.

    @cached_property
    def _row_products(self) -> Blocks:
        lower, upper = self.fit.point.pulls
        return self.fit.point.likelihood.blocks(lower**2, upper**2, lower * upper)

    def _cluster_products(self, structure: Array, clusters: Array) -> Array:
        from scipy.sparse import csr_array

        point, sums = self.fit.point, np.zeros((clusters.max() + 1, structure.max() + 2))
        for level, rows in enumerate(point.likelihood.levels):
            places = clusters[rows], np.arange(rows.stop - rows.start)
            for cut, pulls in zip((level - 1, level), point.pulls[:, rows], strict=True):
                if 0 <= cut < len(structure):
                    adder = csr_array((pulls, places), (len(sums), len(pulls)))
                    sums[:, structure[cut]] += adder @ point.likelihood.matrix[rows]
        return np.asarray(sums[:, :-1].T @ sums[:, :-1])

    def covariance_under(self, structure: Array) -> Array:
        bread = inverse(self.fit.point.information.over(structure))
        if not self.is_robust:
            return bread / self.fit.mean_weight
        if self.clusters is None:
            meat, count = self._row_products.over(structure), len(self.fit.rows)
        else:
            meat, count = self._cluster_products(structure, self.clusters), self.clusters.max() + 1
        return np.asarray(bread @ meat @ bread * count / max(count - 1, 1))

    @cached_property
    def covariance(self) -> Array:
        return self.covariance_under(self.fit.structure)

    def of_terms(self, terms: Array) -> Statistics:
        """That these terms have no effect: the likelihood ratio and Wald's test."""
        fit = self.fit
        tested = np.unique(fit.structure[:, 1:][:, terms & fit.is_used])
        parameters = np.zeros(len(fit.covariance) + 1)
        parameters[fit.structure] = fit.point.coefficients
        smaller = structure_of(len(fit.structure), fit.is_used & ~terms, fit.is_relaxed)
        start, wald = fit.start, None
        if not fit.is_unbounded(np.eye(len(fit.covariance))[tested]).any():
            wald = _chi_square(parameters[tested], self.covariance[np.ix_(tested, tested)])
        if not fit.is_separated:
            # Where the smaller model's maximum would be, were the log-likelihood quadratic.
            pull = np.linalg.solve(fit.covariance[np.ix_(tested, tested)], parameters[tested])
            near = spread_out(parameters[:-1] - fit.covariance[:, tested] @ pull, fit.structure)
            start = max(
                start, fit.point.likelihood.at(near * (smaller >= 0)), key=lambda each: each.value
            )
        known = None if start is fit.start else fit.point.information
        fall = fit.point.value - maximum(start, smaller, 0, _TOLERANCE, known).value
        return Statistics(len(tested), max(2 * fall * fit.mean_weight, 0), wald)

    def of_proportional_odds(self, terms: Array) -> Statistics:
        """That these terms have one effect at all cuts: the likelihood ratio and Rao's test."""
        fit, terms = self.fit, terms & self.fit.is_used & ~self.fit.is_relaxed
        larger = structure_of(len(fit.structure), fit.is_used, fit.is_relaxed | terms)
        own = larger[:, 1:][:, terms]
        if not own[1:].size or larger.max() >= MOST_TESTED_PARAMETERS or fit.is_separated:
            return Statistics(own[1:].size, None, None)
        identity = np.eye(larger.max() + 1)
        steps = identity[own[1:].ravel()] - identity[own[:-1].ravel()]
        bread = inverse(fit.point.information.over(larger))
        if bread.diagonal().max() > 1e8 * fit.covariance.diagonal().max():
            return Statistics(len(steps), None, None)  # Some term has no rows beside some cut.
        departures = steps @ bread @ gathered(fit.point.slope, larger)
        score = _chi_square(departures, steps @ self.covariance_under(larger) @ steps.T)
        point = maximum(fit.point, larger, 0, _TOLERANCE)
        rise = max(2 * (point.value - fit.point.value) * fit.mean_weight, 0)
        return Statistics(len(steps), rise, score, bool(crossings(fit, point.coefficients)))


def crossings(fit: Estimate, coefficients: Array) -> int:
    """The number of rows whose cuts are out of order."""
    gaps = fit.point.likelihood.matrix @ np.diff(coefficients, axis=0).T
    return int((gaps < 0).any(1).sum())


def _chi_square(values: Array, covariance: Array) -> float | None:
    """None where there are too few clusters for so many values."""
    sizes = np.sqrt(covariance.diagonal().clip(1e-300))
    correlations = covariance / np.outer(sizes, sizes)
    if np.linalg.eigvalsh(correlations).min() < 1e-11:
        return None
    return float(values / sizes @ np.linalg.solve(correlations, values / sizes))
