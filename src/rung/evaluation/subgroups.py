"""Each subgroup's scores, and which subgroups really differ from the other rows."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung.data.means import interval_of, mean_of, t_quantile
from rung.evaluation.scores import referral_evaluation
from rung.evaluation.uncertainty import FEWEST_GROUPS, Uncertainty, too_few_groups, units_of
from rung.metrics.confusion import GRADE_METRICS, reduce, weighted_matrix
from rung.metrics.probabilities import probability_summary

FEWEST_ROWS = 20
_FALSE_FINDINGS = 0.05  # The chance of any, over all columns, subgroups and measures.
# What a measure that is lower, and one that is higher, than in the other rows is called.
_FINDINGS = {
    "mae": ("smaller errors", "larger errors"),
    "bias": ("graded lower", "graded higher"),
    "sensitivity": ("more cases missed", "fewer cases missed"),
}


class Graded(NamedTuple):
    true: Array
    predicted: Array
    level_count: int
    groups: Array | None = None
    weights: Array | None = None
    probs: Array | None = None
    is_case: Array | None = None  # With the next, after `--refer`.
    refer: Array | None = None

    def take(self, rows: Array) -> "Graded":
        return Graded(*(each[rows] if isinstance(each, np.ndarray) else each for each in self))  # type: ignore[arg-type]


def by_subgroup(graded: Graded, columns: Mapping[str, Mapping[str, Array]]) -> dict[str, Any]:
    """`columns` has, for each column and each of its values, a mask of the rows."""
    found = findings_of(graded, columns)
    return {
        column: {
            name: _scores(graded.take(rows))
            | {"findings": found.get((column, name), []), "too_small": (column, name) not in found}
            for name, rows in subgroups.items()
        }
        for column, subgroups in columns.items()
    }


def findings_of(
    graded: Graded, columns: Mapping[str, Mapping[str, Array]]
) -> dict[tuple[str, str], list[str]]:
    """How each subgroup that is large enough to judge differs from the other rows."""
    tests = {
        (column, name): own
        for column, subgroups in columns.items()
        for name, rows in subgroups.items()
        if (own := _tests(graded, rows))
    }
    # The tests of a column's only two subgroups mirror each other, and count once.
    count = sum(
        len(own) / (2 if len(columns[column]) == 2 else 1) for (column, _), own in tests.items()
    )
    tail = _FALSE_FINDINGS / 2 / max(count, 1)
    return {
        subgroup: [
            _FINDINGS[name][bool(test.statistic > 0)]
            for name, test in own.items()
            if test.is_clear(tail)
        ]
        for subgroup, own in tests.items()
    }


def bias_of(graded: Graded) -> tuple[float, list[float]]:
    """The mean of the predicted minus the true level, and its 95% interval."""
    mean = mean_of(graded.predicted - graded.true, *_weights_and_units(graded))
    is_rough = too_few_groups(graded.groups) or len(graded.true) < 2
    return mean.value, [np.nan, np.nan] if is_rough else interval_of(mean, least_step=1)


def _weights_and_units(graded: Graded) -> tuple[Array, Array]:
    weights = np.ones(len(graded.true)) if graded.weights is None else graded.weights
    return weights, units_of(graded.groups, len(weights))


def _scores(graded: Graded) -> dict[str, Any]:
    true, predicted, count, groups, weights, probs, is_case, refer = graded
    matrix = weighted_matrix(true, predicted, count, weights)
    metrics = {name: float(reduce(name, matrix)) for name in GRADE_METRICS}
    uncertainty = Uncertainty(true, predicted, count, groups, weights)
    intervals = {name: uncertainty.of_metric(name) for name in GRADE_METRICS}
    metrics["bias"], intervals["bias"] = bias_of(graded)
    if probs is not None:
        metrics |= probability_summary(true, probs, weights)
    if is_case is not None and refer is not None:
        rates = referral_evaluation(is_case, refer, groups)
        for name in ("sensitivity", "specificity"):
            metrics[name], intervals[name] = rates[name], rates[f"{name}_interval"]
    return {
        "rows": len(true),
        "metrics": metrics,
        "intervals": intervals,
    }


class _Test(NamedTuple):
    statistic: float  # The subgroup's mean less that of the other rows, in standard errors.
    skewness: float  # Of that difference, were the subgroup like the others.
    degrees: float

    def is_clear(self, tail: float) -> bool:
        limit = t_quantile(1 - tail, self.degrees)
        # Rare errors give a long tail on one side, which Cornish and Fisher's term allows for.
        lean = max(math.copysign(1, self.statistic) * self.skewness, 0)
        return abs(self.statistic) > limit + lean * (limit**2 - 1) / 6


def _tests(graded: Graded, rows: Array) -> dict[str, _Test]:
    """The measures in which this subgroup and the other rows are both large enough to compare."""
    (weights, units), errors = _weights_and_units(graded), graded.predicted - graded.true
    measures = {"mae": (np.abs(errors), weights), "bias": (errors, weights)}
    if graded.is_case is not None and graded.refer is not None:
        measures["sensitivity"] = graded.refer, graded.is_case * 1.0
    tests = {}
    for name, (values, counted) in measures.items():
        sides = counted * rows, counted * ~rows
        if any(
            (each > 0).sum() < FEWEST_ROWS or len(np.unique(units[each > 0])) < FEWEST_GROUPS
            for each in sides
        ):
            continue
        own, rest = (mean_of(values, each, units) for each in sides)
        whole = mean_of(values, counted, units)
        shares = np.bincount(units, sides[0] / sides[0].sum() - sides[1] / sides[1].sum())
        sizes = np.bincount(units, counted / counted.sum())
        # The spread that all rows show guards against a subgroup that happens to have no errors.
        spread, third = ((whole.pulls**power).sum() / (sizes**power).sum() for power in (2, 3))
        alike = spread * (shares @ shares)
        error = math.sqrt(max(alike, np.square(own.pulls - rest.pulls).sum(), 1e-18))
        skewness = third * (shares**3).sum() / error**3
        tests[name] = _Test(
            (own.value - rest.value) / error, skewness, min(own.units, rest.units) - 1
        )
    return tests
