"""A fit with random intercepts or a varying spread, and its errors and tests."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung.linear.climbing import Extension, Optimum, climb
from rung.linear.design import aliases
from rung.linear.estimate import Estimate
from rung.linear.formula_design import FormulaDesign, Grouping
from rung.linear.mixed import RandomIntercepts
from rung.linear.newton import spread_out, structure_of
from rung.linear.scaled import VaryingSpread
from rung.linear.testing import Statistics, Tester, chi_square, crossings

USUAL_POINTS = 15
MOST_OTHER_GROUPS = 8000  # Beside the largest grouping's. Their matrix is dense.
_MOST_ROWS_TO_REFIT = 20_000  # With more, a test of random intercepts' model is Wald's alone.
_MOST_RELAXED_PARAMETERS = 100
_FIRST_SD = 0.8


class Groups(NamedTuple):
    """The groups of one random intercept among a fit's rows."""

    grouping: Grouping
    keys: Array  # As `Grouping.keys` gives them, in ascending order.
    firsts: Array  # A row of each.
    codes: Array  # Each row's group.


@dataclass(frozen=True)
class Extended:
    """A fit whose `plain` part has the rows and the terms, and whose optimum has the estimates."""

    plain: Estimate
    optimum: Optimum
    groups: tuple[Groups, ...]  # The largest grouping first.

    @cached_property
    def effects(self) -> list[tuple[Array, Array]]:
        """For each grouping, its groups' effects and their errors."""
        model = self.optimum.model
        if not isinstance(model, RandomIntercepts):
            return []
        return model.effects(self.optimum.coefficients, self.optimum.extras)

    @cached_property
    def _reported(self) -> tuple[Array, Array]:
        """The parameters as they are reported, and their Jacobian by the optimum's."""
        optimum = self.optimum
        if isinstance(optimum.model, VaryingSpread):
            return optimum.model.from_zero(optimum)
        signs = np.ones(len(optimum.parameters))
        signs[-len(optimum.extras) :] = np.where(optimum.extras < 0, -1, 1)
        return signs * optimum.parameters, np.diag(signs)

    @property
    def coefficients(self) -> Array:
        return spread_out(self._reported[0][: -len(self.optimum.extras)], self.optimum.structure)

    @property
    def extras(self) -> Array:
        return self._reported[0][-len(self.optimum.extras) :]

    def reported(self, covariance: Array) -> Array:
        jacobian = self._reported[1]
        return np.asarray(jacobian @ covariance @ jacobian.T)


def groups_in(design: FormulaDesign, rows: Array) -> tuple[Groups, ...]:
    columns, found = design.columns_of(design.dataset.inputs.iloc[rows]), []
    for grouping in design.groupings:
        keys = grouping.keys(columns, design.table)[:, 0]
        distinct, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
        found.append(Groups(grouping, distinct, rows[firsts], codes))
    return tuple(sorted(found, key=lambda each: -len(each.keys)))


def require_estimable(design: FormulaDesign) -> None:
    """Refuse groups, or columns of the scale, of which no fit could say anything."""
    groups = groups_in(design, design.rows)
    for place, each in enumerate(groups):
        name, count = each.grouping.name, len(each.keys)
        if count < 3:
            raise RungError(
                f"Too few groups: {name!r} has {count}, and their spread needs 3 at the least. "
                f"Make it a plain term, as C({name})."
            )
        if count == len(design.rows):
            raise RungError(
                f"Each {name!r} has one row, so its effect is mere noise. Leave it out."
            )
        for other in groups[:place]:
            if count == len(other.keys) == np.unique([each.codes, other.codes], axis=1).shape[1]:
                raise RungError(
                    f"{name!r} and {other.grouping.name!r} are the same groups. Keep one."
                )
    if sum(len(each.keys) for each in groups[1:]) > MOST_OTHER_GROUPS:
        raise RungError(
            f"Beside the largest, the groupings have over {MOST_OTHER_GROUPS:,} groups together. "
            "Leave one out, or fit a sample of the groups."
        )
    values = design.scale_values_of(design.dataset.inputs.iloc[design.rows])
    values = values - values.mean(0)
    if redundant := aliases(values.T @ values, list(design.scale_terms)):
        place, reason = next(iter(redundant.items()))
        raise RungError(f"In the option scale, {design.scale_terms[place].name!r} {reason}.")


def extended(plain: Estimate, points: int, near: "Extended | None" = None) -> Extended:
    """Go on from the fit without them. `near` is a fit of much the same rows, to start from."""
    design, likelihood = plain.design, plain.point.likelihood
    assert isinstance(design, FormulaDesign)
    groups = groups_in(design, plain.rows)
    model: Extension
    if groups:
        model = RandomIntercepts(likelihood, [each.codes for each in groups], points)
        known = (
            {each.grouping: sd for each, sd in zip(near.groups, near.extras, strict=True)}
            if near
            else {}
        )
        # At 0 the slope is 0 whatever the rows say, so a climb could not leave it.
        extras = np.array([max(known.get(each.grouping, _FIRST_SD), 0.1) for each in groups])
    else:
        model = VaryingSpread(
            likelihood, design.scale_values_of(design.dataset.inputs.iloc[plain.rows])
        )
        extras = np.zeros(len(design.scale_terms))
    start = plain.start if plain.is_separated else plain.point
    return Extended(plain, climb(model, plain.structure, start.coefficients, extras), groups)


@dataclass(frozen=True)
class ExtendedTester(Tester):
    """Its `fit` is the plain one, moved to the estimates of `whole`."""

    whole: Extended

    @classmethod
    def of(cls, whole: Extended, is_robust: bool, clusters: Array | None) -> "ExtendedTester":
        plain, shared = whole.plain, slice(-len(whole.extras))
        fit = replace(plain, point=replace(plain.point, coefficients=whole.coefficients))
        vars(fit)["covariance"] = whole.reported(whole.optimum.covariance)[shared, shared]
        # Whether an estimate is finite depends neither on the groups nor on the spread.
        vars(fit)["is_unbounded"] = plain.is_unbounded
        return cls(fit, is_robust, clusters, whole)

    @property
    def log_likelihood(self) -> float:
        return self.whole.optimum.value * self.fit.mean_weight

    @property
    def scale_effects(self) -> Array:
        return np.empty(0) if self.whole.groups else self.whole.extras

    @property
    def sds(self) -> Array:
        return self.whole.extras if self.whole.groups else np.empty(0)

    @property
    def can_refit(self) -> bool:
        return not self.whole.groups or len(self.fit.rows) <= _MOST_ROWS_TO_REFIT

    @cached_property
    def _own_covariance(self) -> Array:
        """Of the optimum's parameters. With weights or clusters, it is the sandwich."""
        optimum = self.whole.optimum
        if not (self.is_robust and isinstance(optimum.model, VaryingSpread)):
            return optimum.covariance / self.fit.mean_weight
        scores = optimum.model.row_scores(optimum)
        if self.clusters is not None:
            scores = np.column_stack([np.bincount(self.clusters, each) for each in scores.T])
        meat = scores.T @ scores * len(scores) / max(len(scores) - 1, 1)
        return np.asarray(optimum.covariance @ meat @ optimum.covariance)

    @cached_property
    def covariance(self) -> Array:
        return self.whole.reported(self._own_covariance)

    def without(self, terms: Array) -> Tester:
        plain, optimum = self.whole.plain, self.whole.optimum
        smaller = Tester(plain, False, None).without(terms).fit
        start = smaller.start if smaller.is_separated else smaller.point
        extras = np.abs(optimum.extras).clip(0.1) if self.whole.groups else 0 * optimum.extras
        reached = climb(optimum.model, smaller.structure, start.coefficients, extras)
        return self.of(Extended(smaller, reached, self.whole.groups), self.is_robust, self.clusters)

    def of_parameters(self, tested: Array) -> Statistics:
        """Test that these parameters are 0."""
        optimum, ratio = self.whole.optimum, None
        wald = chi_square(optimum.parameters[tested], self._own_covariance[np.ix_(tested, tested)])
        if self.can_refit and not self.fit.is_separated:
            ratio = max(
                2 * (optimum.value - optimum.holding(tested).value) * self.fit.mean_weight, 0
            )
        return Statistics(len(tested), ratio, wald)

    def of_terms(self, terms: Array) -> Statistics:
        tested = np.unique(self.fit.structure[:, 1:][:, terms & self.fit.is_used])
        if self.fit.is_unbounded(np.eye(len(self.fit.covariance))[tested]).any():
            return Statistics(len(tested), None, None)
        return self.of_parameters(tested)

    def of_proportional_odds(self, terms: Array) -> Statistics:
        """By the likelihood ratio alone, which is not robust."""
        fit, optimum = self.fit, self.whole.optimum
        larger = structure_of(len(fit.structure), fit.is_used, fit.is_relaxed | terms)
        df = int(larger.max() - fit.structure.max())
        is_too_much = larger.max() >= _MOST_RELAXED_PARAMETERS or not self.can_refit
        if is_too_much or self.is_robust or fit.is_separated:
            return Statistics(df, None, None)
        reached = climb(optimum.model, larger, optimum.coefficients, optimum.extras)
        rise = max(2 * (reached.value - optimum.value), 0)
        return Statistics(df, rise, None, crossings(fit, reached.coefficients) > 0)
