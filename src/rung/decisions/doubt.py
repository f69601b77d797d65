"""How doubtful held-out rows were, so that a share to hand over can be chosen at any time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rung._core.arrays import Array, ArrayRecord
from rung._core.errors import RungError
from rung.decisions import rules
from rung.decisions.decider import Decider, HandOver
from rung.decisions.scored import Decisions, Scored

_SHARES = np.linspace(0, 1, 101)
_MOST_OPERATIONS = 2e9
# Their order is part of the format.
_RULES = (
    "mode",
    "median",
    "mean",
    "balanced-mode",
    "balanced-median",
    "thresholds",
    "within-one",
    "cost",
)


@dataclass(frozen=True)
class DoubtCurves(ArrayRecord):
    """Each array has a row for each rule. That of the cost rule is NaN if its costs are others."""

    limits: Array  # For each hundredth of the rows that is handed over.
    errors: Array  # The MAE of the rest.

    @classmethod
    def fit(cls, decider: Decider, scored: Scored) -> Self:
        step = 1 + int(len(scored) * scored.level_count**2 / _MOST_OPERATIONS)
        scored = scored.take(slice(None, None, step))
        limits, errors = np.full((2, len(_RULES), len(_SHARES)), np.nan, np.float32)
        for place, grades in enumerate(grades_by_rule(decider, scored.probs)):
            ruled = Scored(scored.observations, Decisions(scored.probs, grades))
            limits[place] = _limits(ruled)
            errors[place] = remaining_error(ruled, limits[place] * (1 + 1e-5))
        return cls(limits, errors)

    def without_costs(self) -> Self:
        return replace(self, limits=np.r_[self.limits[:-1], np.nan * self.limits[-1:]])

    def hand_over(self, rule: str, share: float, own_share: float) -> HandOver:
        """Of several targets, each hands over less than the `share` that all do together."""
        limit = float(np.interp(own_share, _SHARES, self.limits[place_of(rule)]))
        if np.isnan(limit):
            raise RungError(
                "The limit of --hand-over was not set for these costs. Pass both flags to rung fit "
                "or rung calibrate."
            )
        return HandOver(share=share, limit=limit)

    def outlook(self, rule: str, share: float) -> str:
        before, after = np.interp([0, share], _SHARES, self.errors[place_of(rule)])
        return (
            f"Handing over the most doubtful {share:.0%}. On held-out rows, that lowered the mean "
            f"error from {before:.2f} to {after:.2f} levels."
        )


def _limits(scored: Scored) -> Array:
    """The doubt that each share of the weight lies above, interpolated as `np.quantile` does."""
    doubt = scored.decisions.doubt
    order = doubt.argsort(kind="stable")
    weights = scored.observations.weights[order]
    before = weights.cumsum() - weights
    return np.asarray(np.interp((1 - _SHARES) * before[-1], before, doubt[order]))


def remaining_error(scored: Scored, limits: Array) -> Array:
    """For each limit, the MAE of the rows whose doubt is not above it."""
    doubt = scored.decisions.doubt
    order = doubt.argsort(kind="stable")
    weights = scored.observations.weights[order]
    means = (weights * np.abs(scored.errors)[order]).cumsum() / weights.cumsum()
    return np.asarray(means[(doubt[order].searchsorted(limits, "right") - 1).clip(0)])


def shares_of_each(per_target: Sequence[Scored]) -> Array:
    """For each hundredth that all targets hand over together, the share that each one takes."""
    observations = per_target[0].observations
    doubts = [own.decisions.doubt for own in per_target]
    above = np.min([1 - observations.share_below(doubt, doubt) for doubt in doubts], axis=0)
    return observations.quantile(above, _SHARES).astype(np.float32)


def share_of_each(shares: Array, together: float) -> float:
    return float(np.interp(together, _SHARES, shares))


def place_of(rule: str) -> int:
    return _RULES.index(rule)


def grades_by_rule(decider: Decider, probs: Array) -> list[Array]:
    """The grades under each rule, in the order of `place_of`. The cost rule's need to be in use."""
    usable = _RULES if decider.rule == "cost" else _RULES[:-1]
    return [rules.decide(probs, decider.changed(rule=each).cost_matrix()) for each in usable]
