"""The likelihood of a cumulative link model whose spread depends on some columns z, as in `clm`.

P(level <= k | x, z) = F((threshold k - estimates . x) / exp(effects . z))
"""

import numpy as np

from rung._core.arrays import Array
from rung.linear.climbing import Extension, Optimum
from rung.linear.newton import FAR, Likelihood, chances_between


class VaryingSpread(Extension):
    """The extras are the effects of standardised columns."""

    def __init__(self, likelihood: Likelihood, values: Array) -> None:
        self.likelihood, self.centre, self.spread = likelihood, values.mean(0), values.std(0)
        self.values = (values - self.centre) / self.spread.clip(1e-300)

    def guessed_information(self) -> Array:
        return np.full(self.values.shape[1], float(len(self.values)))

    def _by_row(self, coefficients: Array, extras: Array) -> tuple[float, Array, Array]:
        """The log-likelihood, and each row's slopes by its edges and by its log spread."""
        edges, factors = self.likelihood.edges_at(coefficients), np.exp(-self.values @ extras)
        scaled = np.where(np.abs(edges) >= FAR, edges, edges * factors)
        chances, densities = chances_between(self.likelihood.link, scaled)
        if not chances.min() > 0:
            return -np.inf, 0 * edges, 0 * factors
        slopes = densities / chances * self.likelihood.weights * [[-1], [1]]
        value = float(self.likelihood.weights @ np.log(chances))
        return value, slopes * factors, -(slopes * scaled).sum(0)

    def at(self, coefficients: Array, extras: Array) -> tuple[float, Array, Array]:
        value, by_edge, by_spread = self._by_row(coefficients, extras)
        return value, self.likelihood.by_coefficient(by_edge), by_spread @ self.values

    def row_scores(self, optimum: Optimum) -> Array:
        """Each row's part of the gradient, as (rows, parameters)."""
        _, by_edge, by_spread = self._by_row(optimum.coefficients, optimum.extras)
        matrix, structure = self.likelihood.matrix, optimum.structure
        scores = np.zeros((len(matrix), structure.max() + 2))  # The last is of terms left out.
        for level, rows in enumerate(self.likelihood.levels):
            for cut, slopes in zip((level - 1, level), by_edge[:, rows], strict=True):
                if 0 <= cut < len(structure):
                    scores[rows, structure[cut]] += slopes[:, None] * matrix[rows]
        return np.hstack([scores[:, :-1], by_spread[:, None] * self.values])

    def from_zero(self, optimum: Optimum) -> tuple[Array, Array]:
        """The parameters where the spread is 1 at z = 0, as in R, and their Jacobian."""
        shared = optimum.parameters[: -len(optimum.extras)]
        origin = self.centre / self.spread
        factor = np.exp(origin @ optimum.extras)
        jacobian = np.diag(np.r_[np.full(len(shared), factor), 1 / self.spread])
        jacobian[: len(shared), len(shared) :] = factor * np.outer(shared, origin)
        return np.r_[factor * shared, optimum.extras / self.spread], jacobian
