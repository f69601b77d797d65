"""Average marginal effects, with errors by the delta method."""

from collections.abc import Iterator

import numpy as np

from rung._core.arrays import Array
from rung.linear.estimate import Estimate
from rung.linear.links import density_growth, tail_and_density


def cumulative_effects(fit: Estimate) -> Iterator[tuple[int, Array, Array]]:
    """Each term's place, its mean effect on P(level <= k) for each k, and the slopes of those.

    A number's effect is a slope per unit. A category's is the step from its reference.
    """
    point, terms = fit.point, fit.design.terms
    link, matrix = point.likelihood.link, point.likelihood.matrix
    shares = (point.likelihood.weights / len(matrix))[:, None]

    def by_parameter(per_cut: Array) -> Array:
        slopes = np.zeros((len(per_cut), len(fit.covariance) + 1))
        np.put_along_axis(slopes, fit.structure, per_cut, 1)
        return slopes[:, :-1]

    def means_at(settings: dict[int, float]) -> tuple[Array, Array]:
        """The mean P(level <= k) and its gradient, with some terms set to one value in all rows."""
        places = np.array(list(settings)) + 1
        values = (np.array(list(settings.values())) - fit.centre[places - 1]) / fit.spread[
            places - 1
        ]
        moved = edges + (values - matrix[:, places]) @ point.coefficients[:, places].T
        below, density = tail_and_density(link, moved, 1)
        slopes = (shares * density).T @ matrix
        slopes[:, places] = slopes[:, :1] * values
        return (shares * below).sum(0), slopes

    edges = matrix @ point.coefficients.T
    density = shares * tail_and_density(link, edges, 1)[1]
    mean_density, bends = density.sum(0), (density * density_growth(link, edges)).T @ matrix
    for place in np.flatnonzero(fit.is_used).tolist():
        term, own = terms[place], point.coefficients[:, place + 1]
        if term.kind == "number":
            slopes = own[:, None] * bends
            slopes[:, place + 1] += mean_density
            yield (
                place,
                own * mean_density / fit.spread[place],
                by_parameter(slopes) / fit.spread[place],
            )
            continue
        zeros = {at: 0.0 for at, each in enumerate(terms) if each[1:3] == term[1:3]}
        (high, high_slopes), (low, low_slopes) = means_at(zeros | {place: 1.0}), means_at(zeros)
        yield place, high - low, by_parameter(high_slopes - low_slopes)
