"""Metrics with bootstrap intervals, each level's recall, and the screening cuts."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from rung._core.arrays import Array
from rung._core.results import CutScores, Evaluation, Level, LevelScores, Rates
from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.evaluation.uncertainty import Uncertainty
from rung.metrics.confusion import GRADE_METRICS, confusion_matrix, ratio, recall
from rung.metrics.grades import matrix_summary
from rung.metrics.probabilities import has_one_peak, overconfidence


def evaluation(
    scored: Scored, levels: Sequence[Level], names: Sequence[str] = GRADE_METRICS
) -> Evaluation:
    """Every share and mean follows the weights. Only numbers of rows do not."""
    uncertainty = Uncertainty(scored)
    reasons = {name: uncertainty.why_left_out(name) for name in names}
    grades = _level_scores(scored, levels, uncertainty)
    result = Evaluation(
        rows=len(scored),
        levels=list(levels),
        metrics=matrix_summary(scored.matrix, names) | probability_metrics(scored),
        intervals={name: uncertainty.of_metric(name) for name in names},
        intervals_left_out={name: reason for name, reason in reasons.items() if reason},
        confusion=confusion_matrix(scored.labels, scored.grades, len(levels)).tolist(),
        grades=grades,
        cuts=_cuts(scored, levels, uncertainty),
    )
    if scored.observations.is_weighted:
        result["is_weighted"] = True
    return result


def probability_metrics(scored: Scored) -> dict[str, float]:
    if not scored.has_probs:
        return {}
    observations = scored.observations
    gaps = overconfidence(scored.labels, scored.probs, observations.weights)
    return {
        "rps": scored.metric("rps"),
        "nll": scored.metric("nll"),
        "ece": observations.average(gaps),
        "unimodal_share": observations.average(has_one_peak(scored.probs)),
    }


def _level_scores(
    scored: Scored, levels: Sequence[Level], uncertainty: Uncertainty
) -> list[LevelScores]:
    rows = np.bincount(scored.labels, minlength=len(levels))
    recalls = recall(scored.matrix)
    intervals = uncertainty.of_shares(
        lambda matrix: (np.diagonal(matrix, axis1=-2, axis2=-1), matrix.sum(-1))
    )
    return [
        LevelScores(
            level=level,
            rows=int(rows[index]),
            recall=float(recalls[index]),
            recall_interval=intervals[index],
        )
        for index, level in enumerate(levels)
    ]


def _cleared(matrix: Array) -> tuple[Array, Array]:
    """For "grade >= k", k = 1..K-1: the rows below k that are predicted so, and all below k."""
    corner = matrix.cumsum(-1).cumsum(-2)
    return np.diagonal(corner, axis1=-2, axis2=-1)[..., :-1], corner[..., :-1, -1]


def _caught(matrix: Array) -> tuple[Array, Array]:
    hits, rows = _cleared(matrix[..., ::-1, ::-1])
    return hits[..., ::-1], rows[..., ::-1]


def rates_by_cut(scored: Scored, uncertainty: Uncertainty) -> list[Rates]:
    sensitivities = ratio(*_caught(scored.matrix))
    specificities = ratio(*_cleared(scored.matrix))
    sensitivity_intervals = uncertainty.of_shares(_caught)
    specificity_intervals = uncertainty.of_shares(_cleared)
    return [
        Rates(
            sensitivity=float(sensitivities[index]),
            sensitivity_interval=sensitivity_intervals[index],
            specificity=float(specificities[index]),
            specificity_interval=specificity_intervals[index],
        )
        for index in range(scored.level_count - 1)
    ]


def _cuts(scored: Scored, levels: Sequence[Level], uncertainty: Uncertainty) -> list[CutScores]:
    at_least = scored.probs[:, ::-1].cumsum(1)[:, ::-1]
    cuts = []
    for index, rates in enumerate(rates_by_cut(scored, uncertainty), 1):
        cut = cast(CutScores, {"at_least": levels[index]} | rates)
        if scored.has_probs:
            cut["auc"] = auc(scored.observations, at_least[:, index], scored.labels >= index)
        cuts.append(cut)
    return cuts


def auc(observations: Observations, chances: Array, is_case: Array) -> float:
    """The chance that a case ranks above another row."""
    ranks = np.unique(chances, return_inverse=True)[1]
    cases = np.bincount(ranks, observations.weights * is_case)
    others = np.bincount(ranks, observations.weights * ~is_case)
    beaten = others.cumsum() - others / 2
    return float(ratio(cases @ beaten, others.sum() * cases.sum()))
