"""How doubtful held-out rows were, so that a share to hand over can be chosen at any time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rung._core.arrays import Array, ArrayRecord
from rung._core.errors import RungError
from rung.decisions import rules
from rung.decisions.decider import Decider, HandOver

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
    def fit(cls, decider: Decider, probs: Array, true: Array) -> Self:
        step = 1 + int(len(true) * probs.shape[1] ** 2 / _MOST_OPERATIONS)
        probs, true = probs[::step], true[::step]
        limits, errors = np.full((2, len(_RULES), len(_SHARES)), np.nan, np.float32)
        for place, grades in enumerate(grades_by_rule(decider, probs)):
            doubt = rules.expected_error(probs, grades)
            order = doubt.argsort(kind="stable")
            means = np.abs(grades - true)[order].cumsum() / np.arange(1, len(true) + 1)
            limits[place] = np.quantile(doubt, 1 - _SHARES)
            errors[place] = means[
                (doubt[order].searchsorted(limits[place] * (1 + 1e-5), "right") - 1).clip(0)
            ]
        return cls(limits, errors)

    def without_costs(self) -> Self:
        return replace(self, limits=np.r_[self.limits[:-1], np.nan * self.limits[-1:]])

    def hand_over(self, rule: str, share: float) -> HandOver:
        limit = float(np.interp(share, _SHARES, self.limits[place_of(rule)]))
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


def place_of(rule: str) -> int:
    return _RULES.index(rule)


def grades_by_rule(decider: Decider, probs: Array) -> list[Array]:
    """The grades under each rule, in the order of `place_of`. The cost rule's need to be in use."""
    usable = _RULES if decider.rule == "cost" else _RULES[:-1]
    return [rules.decide(probs, decider.changed(rule=each).cost_matrix()) for each in usable]
