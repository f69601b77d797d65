"""What a model made of labelled rows or cases, and the scores of that."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import warn
from rung.data.judging import with_subgroups
from rung.data.ratings import Ratings
from rung.decisions.cases import Cases
from rung.decisions.decider import Decider, Decisions, HandOver
from rung.decisions.referral import cuts_of
from rung.evaluation.agreement import model_against_raters
from rung.evaluation.scores import at_prevalence, evaluation, referral_evaluation, roc
from rung.evaluation.subgroups import Graded
from rung.grading.predictions import with_handed_over
from rung.scales.scale import Level


class Outcome(NamedTuple):
    true: Array
    decided: Decisions
    reviews: Array | None  # Without those of `--hand-over`.
    groups: Array | None
    weights: Array | None
    subgroups: Mapping[str, pd.Categorical] = {}
    chances: Array | None = None  # By cut, for cases. Those of rows follow from their `probs`.
    ratings: Ratings | None = None

    def per_case(self, cases: Cases | None, decider: Decider) -> "Outcome":
        """A case is in the subgroups of its first row."""
        if cases is None:
            return self
        decided, firsts = cases.decide(decider, self.decided)[0], cases.first_rows
        for name, each in self.subgroups.items():
            if (each.codes != each.codes[firsts][cases.of_rows]).any():
                warn(f"{name!r} varies within a case, and each case goes by its first row's value.")
        groups = None if self.groups is None else self.groups[firsts]
        return Outcome(
            cases.labels(self.true),
            decided,
            None if self.reviews is None else cases.reasons(self.reviews),
            groups,
            None if self.weights is None else cases.mean(self.weights),
            {name: each[firsts] for name, each in self.subgroups.items()},
            cases.chances(self.decided, decided),
        )

    def scores(
        self, levels: Sequence[Level], decider: Decider, prevalence: float | None = None
    ) -> dict[str, Any]:
        true, (probs, grades, bounds, refer), _, groups, weights, *_ = self
        result, is_case = evaluation(levels, true, grades, probs, groups, bounds, weights), None
        if decider.referral and refer is not None:
            cut = decider.referral.cut
            is_case, chances = cut.is_case(true), cut.side(probs).sum(1)
            if self.chances is not None:
                chances = self.chances[:, cuts_of(len(levels)).index(cut)]
            rates = referral_evaluation(is_case, refer, groups)
            result["refer"] = cut.ends(levels) | {"asked": decider.referral.sensitivity} | rates
            result["refer"] |= roc(chances, is_case)
            if prevalence:
                result["refer"]["at_prevalence"] = at_prevalence(rates, prevalence)
        if (reviews := with_handed_over(self.reviews, decider, self.decided)) is not None:
            result["review"] = {"rows": int((reviews != "").sum()), "share": (reviews != "").mean()}
        if decider.hand_over:
            result["hand_over"] = self._handed_over(decider.hand_over)
        if self.ratings and groups is not None:
            items, raters, _ = self.ratings
            if found := model_against_raters(items, raters, true, grades, groups, len(levels)):
                result["raters"] = found
        graded = Graded(true, grades, len(levels), groups, weights, probs, is_case, refer)
        return with_subgroups(result, graded, self.subgroups)

    def _handed_over(self, hand_over: HandOver) -> dict[str, Any]:
        is_taken = hand_over.takes(self.decided)
        weights = ~is_taken * (1.0 if self.weights is None else self.weights)
        errors = np.abs(self.decided.grades - self.true)
        return {
            "asked": hand_over.share,
            "limit": hand_over.limit,
            "rows": int(is_taken.sum()),
            "share": is_taken.mean(),
            "remaining_mae": weights @ errors / weights.sum() if weights.any() else np.nan,
        }
