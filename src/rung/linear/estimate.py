"""One fit by maximum likelihood, and what stood in its way."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rung._core.arrays import Array
from rung.linear.design import Design, aliases
from rung.linear.links import Link
from rung.linear.newton import (
    Likelihood,
    Point,
    gathered,
    inverse,
    maximum,
    structure_of,
)

# A parameter runs off to infinity if its variance has grown so much since the start, or is this.
_GROWTH, _VAST = 1e5, 1e9
_WEAK_PRIOR = 2.5**-2  # As Gelman et al. (2008) scale it: per standard deviation, or per category.
_ABSENT_END = 12.0  # How far beyond the last cut lies that of a level without rows.


@dataclass(frozen=True)
class Estimate:
    """A model at its maximum likelihood. Terms are standardised, and weights have a mean of 1."""

    design: Design
    rows: Array  # In the order of the likelihood's.
    present: Array  # The levels that have rows.
    centre: Array
    spread: Array
    mean_weight: float
    is_used: Array
    is_relaxed: Array
    left_out: dict[int, str]  # Why, by the term's place.
    point: Point
    start: Point

    @cached_property
    def structure(self) -> Array:
        return structure_of(len(self.present) - 1, self.is_used, self.is_relaxed)

    @cached_property
    def covariance(self) -> Array:
        return inverse(self.point.information.over(self.structure))

    @cached_property
    def start_covariance(self) -> Array:
        return inverse(self.start.information.over(self.structure))

    def is_unbounded(self, contrasts: Array) -> Array:
        """For each row of factors on the parameters: whether separation leaves its sum open."""
        now, before = (
            (contrasts @ each * contrasts).sum(1)
            for each in (self.covariance, self.start_covariance)
        )
        return np.asarray((now > _GROWTH * before) | (now > _VAST * (contrasts**2).sum(1)))

    @cached_property
    def is_separated(self) -> bool:
        return bool(self.is_unbounded(np.eye(len(self.covariance))).any())

    def for_prediction(self, level_count: int, directions: Array) -> Array:
        """As `in_own_units`, with a weak prior where the estimates would be infinite."""
        point = self.point
        if self.is_separated:
            is_number = np.array([term.kind == "number" for term in self.design.terms], bool)
            per_term = np.r_[0, _WEAK_PRIOR * np.where(is_number, 1, self.spread**-2)]
            sharing = gathered(np.ones(self.structure.shape), self.structure)
            penalties = gathered(np.broadcast_to(per_term, self.structure.shape), self.structure)
            point = maximum(self.start, self.structure, penalties / sharing)
        return self.in_own_units(point.coefficients, level_count, directions)

    def in_own_units(
        self, coefficients: Array, level_count: int, directions: Array | int = 0
    ) -> Array:
        """A row for every cut of the scale: the cut, and minus each term's effect in its units."""
        slopes = coefficients[:, 1:] / self.spread
        slopes[slopes * directions > 0] = 0  # The prior may have turned a sign that was near 0.
        own = np.c_[coefficients[:, 0] - slopes @ self.centre, slopes]
        places = self.present.searchsorted(np.arange(level_count - 1), "right") - 1
        cuts = own[places.clip(0, len(own) - 1)]
        cuts[:, 0] += _ABSENT_END * np.sign(places - places.clip(0, len(own) - 1))
        return np.asarray(cuts)


def estimate(
    design: Design, rows: Array, weights: Array, link: Link, is_relaxed: Array, directions: Array
) -> Estimate:
    """`rows` have two levels or more. A direction of 1 or -1 keeps a term's effect to that sign."""
    labels = design.dataset.labels
    rows = rows[labels[rows].argsort(kind="stable")]
    present, starts = np.unique(labels[rows], return_index=True)
    values = design.values(rows)
    centre = np.where(np.ptp(values, 0) > 0, values.mean(0), values[0])
    values -= centre
    products = values.T @ values
    left_out = aliases(products, design.terms)
    spread = np.where(products.diagonal() > 0, np.sqrt(products.diagonal() / len(rows)), 1)
    matrix = np.empty((len(rows), len(spread) + 1), order="F")  # As `values` is.
    matrix[:, 0] = 1
    np.divide(values, spread, out=matrix[:, 1:])
    mean_weight = float(weights[rows].mean())
    likelihood = Likelihood(link, matrix, weights[rows] / mean_weight, np.r_[starts, len(rows)])
    start = likelihood.at(likelihood.start())

    is_free, is_held = ~np.isin(np.arange(len(spread)), list(left_out)), np.zeros(len(spread), bool)
    # Hold the term that most breaks its direction at 0, or free one that would now keep to it.
    for attempt in range(3 * np.count_nonzero(directions) + 1):
        point = maximum(start, structure_of(len(present) - 1, is_free & ~is_held, is_relaxed))
        breach = point.coefficients[0, 1:] * directions
        gradient = point.slope.sum(0)[1:] * directions * is_held
        if breach.max(initial=0) > 0:
            is_held[breach.argmax()] = True
        elif gradient.min(initial=0) < -1e-6 and attempt < np.count_nonzero(directions):
            is_held[gradient.argmin()] = False
        else:
            break
    left_out |= dict.fromkeys(np.flatnonzero(is_held).tolist(), "is held at 0 by its constraint")
    return Estimate(
        design,
        rows,
        present,
        centre,
        spread,
        mean_weight,
        is_free & ~is_held,
        is_relaxed,
        left_out,
        point,
        start,
    )
