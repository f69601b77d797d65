"""The likelihood of a cumulative link model with random intercepts, as R's `clmm` has it.

Each group has an unknown standard normal v, and moves its rows' edges by sd * v. The likelihood is
the integral over all v of exp(f), where

    f(v) = sum of the rows' log chances - |v|^2 / 2

The Laplace approximation takes f to be quadratic about its mode m, with the curvature H:

    log-likelihood = f(m) - log det H / 2

With one grouping, the integral falls apart into one for each group. Adaptive quadrature then sums
exp(f) at several points about each mode, and with one point it is Laplace's again.

The gradient is exact. It includes how the mode and the curvature move with the parameters.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung.linear.climbing import Extension
from rung.linear.curvature import Curvature, Membership
from rung.linear.links import Link, density_bend, density_growth
from rung.linear.newton import Likelihood, chances_between

_MOST_STEPS, _MOST_HALVINGS = 100, 30
_SETTLED = 1e-10  # The largest step of a mode.


def normal_points(count: int) -> tuple[Array, Array]:
    """Gauss-Hermite points and weights for a mean over the standard normal distribution."""
    points, weights = np.polynomial.hermite_e.hermegauss(count)
    return points, weights / weights.sum()


class _Rows:
    """Each row's log chance between its edges, and the derivatives by a shift of both."""

    def __init__(self, link: Link, edges: Array) -> None:
        self.link, self.edges = link, edges
        chances, self.by_edge = chances_between(link, edges)
        chances = chances.clip(1e-300)
        self.logs = np.log(chances)
        self.by_edge /= chances
        self.by_edge[0] *= -1
        self.slope = self.by_edge[0] + self.by_edge[1]

    @cached_property
    def _growth(self) -> Array:
        return density_growth(self.link, self.edges)

    @cached_property
    def weights(self) -> Array:
        """Minus the second derivative."""
        return np.asarray(self.slope**2 - (self.by_edge * self._growth).sum(0)).clip(0)

    def changes_by_edge(self) -> tuple[Array, Array]:
        """How `slope` and `weights` change with each edge."""
        of_slope = self.by_edge * (self._growth - self.slope)
        bend = density_bend(self.link, self._growth) - (self.slope**2 - self.weights)
        return of_slope, 2 * self.slope * of_slope - self.by_edge * bend


class _Integral(NamedTuple):
    """The log-likelihood, and its slopes by each thing that it directly depends on."""

    value: float
    by_edge: Array
    by_sd: Array
    by_mode: Array | float
    by_log_width: Array | float  # For each row, by the log of its group's 1 / sqrt(H).


class RandomIntercepts(Extension):
    """The extras are the standard deviations, whose sign does not matter."""

    def __init__(self, likelihood: Likelihood, codes: Sequence[Array], points: int) -> None:
        """`codes` has each grouping's groups, from 0, in the likelihood's order of rows."""
        self.likelihood, self.groups, self.points = likelihood, Membership(codes), points
        self.nodes, self.node_weights = normal_points(points)
        self.modes = np.zeros(sum(self.groups.sizes))  # Each search starts from the last.

    def guessed_information(self) -> Array:
        return np.array(self.groups.sizes, float)

    def _settled(self, edges: Array, sds: Array) -> tuple[_Rows, Curvature]:
        """Move the modes to the maximum of f, by Newton's method."""
        link, groups = self.likelihood.link, self.groups

        def at(modes: Array) -> tuple[_Rows, float]:
            rows = _Rows(link, edges + groups.to_rows(modes, sds))
            return rows, float(rows.logs.sum() - modes @ modes / 2)

        rows, value = at(self.modes)
        if rows.logs.min() < -100:  # So far out, the slopes may have vanished.
            self.modes = np.zeros(len(self.modes))
            rows, value = at(self.modes)
        curvature, last = Curvature(groups, rows.weights, sds), np.inf
        for _ in range(_MOST_STEPS):
            slope = groups.to_groups(rows.slope, sds) - self.modes
            step = curvature.solve(slope)
            # The curvature costs the most, so the one at hand is kept while steps shrink quickly.
            if np.abs(step).max() > last / 20:
                curvature = Curvature(groups, rows.weights, sds)
                step = curvature.solve(slope)
            if (last := np.abs(step).max()) < _SETTLED:
                break
            for _ in range(_MOST_HALVINGS):
                reached, new_value = at(self.modes + step)
                if new_value >= value - 1e-12 * abs(value):
                    break
                step /= 2
            self.modes, rows, value = self.modes + step, reached, new_value
        return rows, Curvature(groups, rows.weights, sds)

    def _laplace(self, rows: _Rows, curvature: Curvature) -> _Integral:
        value = rows.logs.sum() - self.modes @ self.modes / 2 - curvature.log_determinant / 2
        return _Integral(value, rows.by_edge, self.modes[self.groups.places] @ rows.slope, 0.0, 1.0)

    def _quadrature(self, edges: Array, sd: float, curvature: Curvature) -> _Integral:
        (codes,), widths = self.groups.places, curvature.diagonal**-0.5
        nodes = self.nodes[:, None]
        effects = self.modes + nodes * widths  # (points, groups)
        rows = _Rows(self.likelihood.link, edges[:, None] + sd * effects[:, codes])

        def by_group(values: Array) -> Array:
            return np.array([np.bincount(codes, each) for each in values])

        logs = (
            by_group(rows.logs) + (nodes**2 - effects**2) / 2 + np.log(self.node_weights)[:, None]
        )
        shares = np.exp(logs - logs.max(0))
        totals = shares.sum(0)
        shares /= totals
        slopes = by_group(rows.slope)
        pulls = shares * (sd * slopes - effects)
        return _Integral(
            (logs.max(0) + np.log(totals * widths)).sum(),
            (rows.by_edge * shares[:, codes]).sum(1),
            np.array([(shares * slopes * effects).sum()]),
            pulls.sum(0),
            (1 + widths * (pulls * nodes).sum(0))[codes],
        )

    def at(self, coefficients: Array, extras: Array) -> tuple[float, Array, Array]:
        edges, sds, groups = self.likelihood.edges_at(coefficients), extras, self.groups
        if (edges[1] <= edges[0]).any():
            return -np.inf, 0 * coefficients, 0 * extras
        rows, curvature = self._settled(edges, sds)
        if self.points > 1:
            integral = self._quadrature(edges, sds[0], curvature)
        else:
            integral = self._laplace(rows, curvature)

        # Through the curvature: by each row's weight, and by the standard deviations within it.
        inverses = curvature.inverse_parts()[1] * integral.by_log_width
        by_weight, (of_slope, of_weights) = -0.5 * sds @ inverses, rows.changes_by_edge()
        by_shift = by_weight * of_weights.sum(0)
        # Through the modes, which move so that the slope of f stays 0.
        pull = curvature.solve(integral.by_mode + groups.to_groups(by_shift, sds))
        by_slope, modes = groups.to_rows(pull, sds), self.modes[groups.places]

        by_edge = integral.by_edge + by_weight * of_weights + by_slope * of_slope
        by_sd = integral.by_sd - inverses @ rows.weights + pull[groups.places] @ rows.slope
        by_sd += modes @ (by_shift - by_slope * rows.weights)
        return float(integral.value), self.likelihood.by_coefficient(by_edge), by_sd

    def effects(self, coefficients: Array, sds: Array) -> list[tuple[Array, Array]]:
        """For each grouping, how much each group raises the score, and the error of that."""
        curvature = self._settled(self.likelihood.edges_at(coefficients), sds)[1]
        ends, variances = np.cumsum(self.groups.sizes)[:-1], curvature.inverse_parts()[0]
        parts = zip(sds, np.split(self.modes, ends), np.split(variances, ends), strict=True)
        return [(-sd * modes, abs(sd) * np.sqrt(own)) for sd, modes, own in parts]
