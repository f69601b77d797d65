"""Each subgroup's scores, and which subgroups really differ from the other rows."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.results import Evaluation, SubgroupScores
from rung.data.means import t_quantile
from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.evaluation.promises import referral_rates
from rung.evaluation.scores import probability_metrics
from rung.evaluation.uncertainty import FEWEST_GROUPS, Uncertainty, too_few_groups
from rung.metrics.confusion import GRADE_METRICS

Subgroups = Mapping[str, pd.Categorical]  # Each row's subgroup, by the columns of `--by`.
Masks = Mapping[str, Mapping[str, Array]]  # By column, and then by subgroup.
FEWEST_ROWS = 20
_FALSE_FINDINGS = 0.05  # The chance of any, over all columns, subgroups and measures.
# What a measure that is lower, and one that is higher, than in the other rows is called.
_FINDINGS = {
    "mae": ("smaller errors", "larger errors"),
    "bias": ("graded lower", "graded higher"),
    "sensitivity": ("more cases missed", "fewer cases missed"),
}
ON_SENSITIVITY = _FINDINGS["sensitivity"]


def add_subgroups(
    result: Evaluation, scored: Scored, subgroups: Subgroups, referred: Scored | None = None
) -> None:
    """Add `by`, and the `bias` of all rows to hold the subgroups' against.

    `referred` has the same rows on the two levels of a referral.
    """
    if not subgroups:
        return
    result["metrics"]["bias"], result["intervals"]["bias"] = _bias(scored)
    result["by"] = subgroup_scores(scored, subgroups, referred)


def subgroup_scores(
    scored: Scored, subgroups: Subgroups, referred: Scored | None
) -> dict[str, dict[str, SubgroupScores]]:
    masks = {
        column: {str(own.categories[code]): own.codes == code for code in np.unique(own.codes)}
        for column, own in subgroups.items()
    }
    findings = findings_of(scored, masks, referred)
    return {
        column: {
            name: _scores(scored, referred, rows, findings.get((column, name)))
            for name, rows in own.items()
        }
        for column, own in masks.items()
    }


def findings_of(
    scored: Scored, columns: Masks, referred: Scored | None = None
) -> dict[tuple[str, str], list[str]]:
    """How each subgroup that is large enough to judge differs from the other rows."""
    tests = {
        (column, name): own
        for column, subgroups in columns.items()
        for name, rows in subgroups.items()
        if (own := _tests(scored, referred, rows))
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


def _bias(scored: Scored) -> tuple[float, list[float]]:
    """The mean of the predicted minus the true level, and its 95% interval."""
    mean = scored.observations.mean(scored.errors)
    is_rough = too_few_groups(scored.observations) or len(scored) < 2
    return mean.value, [np.nan, np.nan] if is_rough else mean.interval(least_step=1)


def _scores(
    scored: Scored, referred: Scored | None, rows: Array, findings: list[str] | None
) -> SubgroupScores:
    """Of the rows in this mask. `findings` are None if they are too few to judge."""
    own = scored.take(rows)
    uncertainty = Uncertainty(own)
    metrics = {name: own.metric(name) for name in GRADE_METRICS}
    intervals = {name: uncertainty.of_metric(name) for name in GRADE_METRICS}
    metrics["bias"], intervals["bias"] = _bias(own)
    metrics |= probability_metrics(own)
    if referred is not None:
        rates = referral_rates(referred.take(rows))
        metrics["sensitivity"] = rates["sensitivity"]
        metrics["specificity"] = rates["specificity"]
        intervals["sensitivity"] = rates["sensitivity_interval"]
        intervals["specificity"] = rates["specificity_interval"]
    return SubgroupScores(
        rows=len(own),
        metrics=metrics,
        intervals=intervals,
        findings=findings or [],
        too_small=findings is None,
    )


class _Test(NamedTuple):
    statistic: float  # The subgroup's mean less that of the other rows, in standard errors.
    skewness: float  # Of that difference, were the subgroup like the others.
    degrees: float

    def is_clear(self, tail: float) -> bool:
        limit = t_quantile(1 - tail, self.degrees)
        # Rare errors give a long tail on one side, which Cornish and Fisher's term allows for.
        lean = max(math.copysign(1, self.statistic) * self.skewness, 0)
        return abs(self.statistic) > limit + lean * (limit**2 - 1) / 6


def _tests(scored: Scored, referred: Scored | None, rows: Array) -> dict[str, _Test]:
    """The measures in which this subgroup and the other rows are both large enough to compare."""
    observations = scored.observations
    tests = {
        "mae": _test(observations, np.abs(scored.errors), rows),
        "bias": _test(observations, scored.errors, rows),
    }
    if referred is not None:
        cases = observations.with_weights(observations.weights * referred.labels)
        tests["sensitivity"] = _test(cases, referred.grades, rows)
    return {name: test for name, test in tests.items() if test}


def _test(observations: Observations, values: Array, rows: Array) -> _Test | None:
    """Of the mean value in this mask, against that of the other rows."""
    groups = observations.group_numbers
    inside = observations.weights * rows
    outside = observations.weights * ~rows
    for weights in (inside, outside):
        counts = weights > 0
        if counts.sum() < FEWEST_ROWS or len(np.unique(groups[counts])) < FEWEST_GROUPS:
            return None
    own = observations.with_weights(inside).mean(values)
    rest = observations.with_weights(outside).mean(values)
    whole = observations.mean(values)
    shares = np.bincount(groups, inside / inside.sum() - outside / outside.sum())
    sizes = np.bincount(groups, observations.weights / observations.weights.sum())
    # The spread that all rows show guards against a subgroup that happens to have no errors.
    spread = (whole.pulls**2).sum() / (sizes**2).sum()
    third_moment = (whole.pulls**3).sum() / (sizes**3).sum()
    alike = spread * (shares @ shares)
    error = math.sqrt(max(alike, np.square(own.pulls - rest.pulls).sum(), 1e-18))
    skewness = third_moment * (shares**3).sum() / error**3
    return _Test((own.value - rest.value) / error, skewness, min(own.groups, rest.groups) - 1)
