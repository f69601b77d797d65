"""How a model's referral, intervals and hand-over fare, and whether their promises hold."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from rung._core.arrays import Array
from rung._core.results import (
    CoverageScores,
    Evaluation,
    Finding,
    HandOverScores,
    Interval,
    Level,
    PredictiveValues,
    ReferralRates,
    ReferralScores,
    ReviewShare,
    Roc,
)
from rung.data.observations import Observations
from rung.decisions.any_referral import IS_CASE
from rung.decisions.decider import HandOver
from rung.decisions.scored import Scored
from rung.evaluation.scores import auc, rates_by_cut
from rung.evaluation.uncertainty import Uncertainty, too_few_groups
from rung.metrics.confusion import ratio

_ROC_STEPS = 60
_TAIL = 0.025


def finding_of(value: float | None, interval: Interval, asked: float) -> Finding:
    """Whether a share keeps its promise. An undefined figure is None or NaN."""
    if value is not None and value >= asked:
        return "held"
    upper = interval[1]
    return "failed" if upper is not None and upper < asked else "unclear"


def referral_rates(referred: Scored) -> ReferralRates:
    """`referred` has two levels. Its labels say which rows are cases, its grades which are sent."""
    observations = referred.observations
    (rates,) = rates_by_cut(referred, Uncertainty(referred))
    # The predictive values are the same shares, with the labels and the grades swapped.
    swapped = Scored.of_grades(observations.with_labels(referred.grades, 2), referred.labels)
    (values,) = rates_by_cut(swapped, Uncertainty(swapped))
    return {
        "cases": int(referred.labels.sum()),
        "prevalence": observations.average(referred.labels),
        "share": observations.average(referred.grades),
        **rates,
        "ppv": values["sensitivity"],
        "ppv_interval": values["sensitivity_interval"],
        "npv": values["specificity"],
        "npv_interval": values["specificity_interval"],
    }


def referral_scores(referred: Scored, asked: float, prevalence: float | None) -> ReferralScores:
    rates = referral_rates(referred)
    chances = referred.decisions.chance(IS_CASE)
    scores = cast(ReferralScores, dict(rates))
    scores["asked"] = asked
    scores["finding"] = finding_of(rates["sensitivity"], rates["sensitivity_interval"], asked)
    scores["auc"] = auc(referred.observations, chances, referred.labels == 1)
    scores["roc"] = _roc(referred)
    if prevalence:
        scores["at_prevalence"] = _at_prevalence(rates, prevalence)
    return scores


def _at_prevalence(rates: ReferralRates, prevalence: float) -> PredictiveValues:
    """The predictive values where this share of the rows are cases, by Bayes' rule."""
    caught = prevalence * rates["sensitivity"]
    cleared = (1 - prevalence) * rates["specificity"]
    share = caught + 1 - prevalence - cleared
    ppv, npv = ratio(np.array([caught, cleared]), np.array([share, 1 - share])).tolist()
    return PredictiveValues(prevalence=prevalence, share=share, ppv=ppv, npv=npv)


def _roc(referred: Scored) -> Roc:
    """The sensitivity and the specificity as the threshold falls."""
    sides = [referred.take(referred.labels == label) for label in (1, 0)]
    chances = [side.decisions.chance(IS_CASE) for side in sides]
    # Both kinds of row give thresholds, so that rare cases get a whole curve.
    steps = [np.sort(own)[:: 1 + len(own) // _ROC_STEPS] for own in chances]
    thresholds = np.r_[np.inf, np.unique(np.concatenate(steps))[::-1]]
    missed = sides[0].observations.share_below(chances[0], thresholds)
    cleared = sides[1].observations.share_below(chances[1], thresholds)
    return Roc(sensitivity=(1 - missed).round(4).tolist(), specificity=cleared.round(4).tolist())


def add_coverage(result: Evaluation, scored: Scored, asked: float, per_level: bool) -> None:
    """Add the intervals' coverage and width, of all rows and of each level."""
    assert scored.decisions.bounds
    lower, upper = scored.decisions.bounds
    is_covered = (lower <= scored.labels) & (scored.labels <= upper)
    widths = upper - lower + 1
    observations = scored.observations
    coverage = observations.average(is_covered)
    interval = _share_interval(observations, is_covered, _TAIL)
    result["metrics"] |= {"coverage": coverage, "width": observations.average(widths)}
    result["intervals"]["coverage"] = interval
    failed: list[Level] = []
    for index, grade in enumerate(result["grades"]):
        is_own = scored.labels == index
        own = observations.take(is_own)
        grade["coverage"] = own.average(is_covered[is_own])
        grade["width"] = own.average(widths[is_own])
        if (
            per_level
            and _share_interval(own, is_covered[is_own], _TAIL / scored.level_count)[1] < asked
        ):
            failed.append(grade["level"])
    finding = "failed" if failed else finding_of(coverage, interval, asked)
    result["coverage"] = CoverageScores(asked=asked, finding=finding, failed_levels=failed)


def _share_interval(observations: Observations, is_hit: Array, tail: float) -> Sequence[float]:
    if len(observations) < 2 or too_few_groups(observations):
        return [np.nan, np.nan]
    ends = observations.mean(is_hit).interval(least_step=1, tail=tail)
    return [max(ends[0], 0.0), min(ends[1], 1.0)]


def review_share(observations: Observations, is_sent: Array) -> ReviewShare:
    return ReviewShare(rows=int(is_sent.sum()), share=observations.average(is_sent))


def hand_over_scores(scored: Scored, hand_over: HandOver, is_taken: Array) -> HandOverScores:
    return {
        "asked": hand_over.share,
        "limit": hand_over.limit,
        **review_share(scored.observations, is_taken),
        "remaining_mae": scored.take(~is_taken).metric("mae"),
    }
