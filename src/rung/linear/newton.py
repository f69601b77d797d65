"""The likelihood of a cumulative link model, and its maximum by Newton's method.

    P(level <= k | x) = F(c_k . x)      log-likelihood = sum_i w_i log(F(upper_i) - F(lower_i))

F is the link's distribution function, and x starts with a 1. A row's two *edges*, lower and upper,
are c . x at the cuts below and above its level.

Each cut k has a row c_k of coefficients, the first being the cut itself.
A model is a `structure`: for each cut and term, the number of its parameter. A term shares one
among all cuts under proportional odds, has one for each where that is relaxed, and has -1 where it
is left out.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung.linear.links import Link, density_growth, quantile, tail_and_density

FAR = 700.0  # Stands for the infinite cuts at the ends of the scale.
_WELL_CONDITIONED = 1e12
_MOST_STEPS, _MOST_HALVINGS = 100, 30


def structure_of(cuts: int, is_used: Array, is_relaxed: Array) -> Array:
    """Number the parameters of a model, given a mask of its used and of its relaxed terms."""
    is_used, is_relaxed = np.r_[True, is_used], np.r_[True, is_relaxed]
    sizes = np.where(is_used, np.where(is_relaxed, cuts, 1), 0)
    numbers = sizes.cumsum() - sizes + np.outer(np.arange(cuts), is_relaxed)
    return np.where(is_used, numbers, -1)


def spread_out(parameters: Array, structure: Array) -> Array:
    return np.asarray(np.r_[parameters, 0][structure])


def gathered(per_cut: Array, structure: Array) -> Array:
    """Slopes by coefficient as slopes by parameter."""
    return np.bincount(structure.ravel() + 1, per_cut.ravel())[1:]


def chances_between(link: Link, edges: Array) -> tuple[Array, Array]:
    """The chance between the edges (2, ...), and the density at each."""
    side = np.where(edges[0] > 0, -1.0, 1.0)
    tails, densities = tail_and_density(link, edges, side)
    return side * (tails[1] - tails[0]), densities


class Blocks(NamedTuple):
    """A symmetric matrix over all coefficients. A row touches only the two cuts about its level."""

    within: Array
    across: Array  # Between each cut and the next.

    def over(self, structure: Array) -> Array:
        """The matrix over the structure's parameters. A last row and column collect those at -1."""
        size = structure.max() + 2
        total = np.zeros((size, size))
        for cut, own in enumerate(structure):
            columns = np.zeros((len(own), size))
            columns[:, own] = self.within[cut] / 2
            if cut:
                columns[:, structure[cut - 1]] += self.across[cut - 1]
            total[own] += columns
        return np.asarray(total + total.T)[:-1, :-1]


@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood of rows that are sorted by level. No level is without rows."""

    link: Link
    matrix: Array  # With a first column of ones.
    weights: Array
    starts: Array  # Of each level's rows, and then their number.

    @cached_property
    def levels(self) -> list[slice]:
        return list(map(slice, self.starts[:-1], self.starts[1:]))

    def start(self) -> Array:
        """The coefficients that give every row the levels' frequencies."""
        totals = np.add.reduceat(self.weights, self.starts[:-1])
        coefficients = np.zeros((len(totals) - 1, self.matrix.shape[1]))
        coefficients[:, 0] = quantile(self.link, totals.cumsum()[:-1] / totals.sum())
        return coefficients

    def edges_at(self, coefficients: Array) -> Array:
        """Each row's lower and upper edge, as (2, rows)."""
        ends = np.zeros((2, self.matrix.shape[1]))
        ends[:, 0] = -FAR, FAR
        padded, edges = np.vstack([ends[0], coefficients, ends[1]]), np.empty((2, len(self.matrix)))
        for level, rows in enumerate(self.levels):
            edges[:, rows] = padded[level : level + 2] @ self.matrix[rows].T
        return edges

    def by_coefficient(self, by_edge: Array) -> Array:
        """Slopes by each row's two edges, as slopes by each cut's coefficients."""
        sums = np.array([by_edge[:, rows] @ self.matrix[rows] for rows in self.levels])
        return np.asarray(sums[:-1, 1] + sums[1:, 0])

    def at(self, coefficients: Array) -> "Point":
        edges = self.edges_at(coefficients)
        chances, densities = chances_between(self.link, edges)
        if not chances.min() > 0:
            return Point(self, coefficients, -np.inf, edges, densities)
        value = float(self.weights @ np.log(chances))
        return Point(self, coefficients, value, edges, densities / chances)

    def blocks(self, lower: Array, upper: Array, both: Array) -> Blocks:
        """The sum of each row's outer product, with these factors for its two cuts."""

        def product(factors: Array, rows: slice) -> Array:
            return np.asarray(self.matrix[rows].T @ (self.matrix[rows] * factors[rows, None]))

        pairs = zip(self.levels[:-1], self.levels[1:], strict=True)
        return Blocks(
            np.array([product(upper, below) + product(lower, above) for below, above in pairs]),
            np.array([product(both, rows) for rows in self.levels[1:-1]]),
        )


@dataclass(frozen=True)
class Point:
    likelihood: Likelihood
    coefficients: Array
    value: float  # The log-likelihood.
    edges: Array  # (2, rows): the lower and the upper cut, less the score.
    ratios: Array  # The density at each, over the row's chance.

    @cached_property
    def edge_gradients(self) -> Array:
        """The slope of each row's weighted log-likelihood by its two edges."""
        return np.asarray(self.ratios * self.likelihood.weights * [[-1], [1]])

    @cached_property
    def slope(self) -> Array:
        return self.likelihood.by_coefficient(self.edge_gradients)

    @cached_property
    def information(self) -> Blocks:
        """The observed information: minus the second derivatives."""
        growth, (lower, upper) = density_growth(self.likelihood.link, self.edges), self.ratios
        return self.likelihood.blocks(
            -self.edge_gradients[0] * (lower + growth[0]),
            self.edge_gradients[1] * (upper - growth[1]),
            self.edge_gradients[0] * upper,
        )


def inverse(information: Array) -> Array:
    """A direction about which the rows say nothing gets a vast variance, and no error."""
    with suppress(np.linalg.LinAlgError):  # Most are far from singular, and that is quicker.
        np.linalg.cholesky(information)
        plain = np.linalg.inv(information)
        if 0 < plain.trace() * information.trace() < _WELL_CONDITIONED:
            return (plain + plain.T) / 2
    values, vectors = np.linalg.eigh(information)
    return np.asarray(vectors / values.clip(1e-15 * values.max() + 1e-100) @ vectors.T)


def maximum(
    point: Point,
    structure: Array,
    penalties: Array | float = 0.0,
    tolerance: float = 1e-10,
    covariance: Array | None = None,
) -> Point:
    """Climb by Newton's method from a point that has the structure: step = I^-1 gradient.

    `penalties` are the precisions of a normal prior, per parameter. The information I costs the
    most, so the inverse at hand is kept while the steps shrink quickly. `covariance` is the first.
    """
    sharing = gathered(np.ones(structure.shape), structure)
    parameters = gathered(point.coefficients, structure) / sharing
    prior = np.diag(penalties * np.ones(len(sharing)))
    if covariance is None:
        covariance = inverse(point.information.over(structure) + prior)
    last_gain = np.inf
    for _ in range(_MOST_STEPS):
        slope = gathered(point.slope, structure) - prior @ parameters
        if slope @ covariance @ slope > last_gain / 20:
            covariance = inverse(point.information.over(structure) + prior)
        step = covariance @ slope
        if (last_gain := float(slope @ step)) < tolerance:
            break
        least = point.value - parameters @ prior @ parameters / 2 - 1e-13 * abs(point.value)
        for halvings in range(_MOST_HALVINGS):
            trial = parameters + step / 2**halvings
            reached = point.likelihood.at(spread_out(trial, structure))
            if reached.value - trial @ prior @ trial / 2 >= least:
                break
        else:
            break
        point, parameters = reached, trial
    return point
