"""What a model made of labelled rows or cases, for all of its targets, and the scores of that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import by_owner, collecting_warnings, warn
from rung._core.results import Evaluation, ReferralScores
from rung.data.observations import Observations
from rung.decisions.any_referral import Condition
from rung.decisions.cases import Cases
from rung.decisions.scored import Scored, joined_if_any, taken_if_any
from rung.evaluation import promises
from rung.evaluation.agreement import model_against_raters
from rung.evaluation.scores import evaluation
from rung.evaluation.subgroups import ON_SENSITIVITY, Subgroups, add_subgroups, subgroup_scores
from rung.grading.parts import Decided, Parts
from rung.grading.predictions import with_handed_over


@dataclass(frozen=True)
class Outcome:
    """Every array has an entry for each row, or else for each case."""

    by_target: tuple[Scored, ...]  # A row may be UNLABELLED for some of several.
    refer: Array | None
    is_handed_over: Array | None
    reviews: Array | None  # Without those of `--hand-over`.
    places: Array  # Among the rows that were read. A case has that of its first row.

    @classmethod
    def of(
        cls,
        parts: Parts,
        observations: Sequence[Observations],
        decided: Decided,
        reviews: Array | None = None,
        places: Array | None = None,
    ) -> Self:
        return cls(
            by_target=tuple(map(Scored, observations, decided.by_target)),
            refer=decided.refer,
            is_handed_over=parts.handed_over(decided),
            reviews=reviews,
            places=np.arange(len(observations[0])) if places is None else places,
        )

    @classmethod
    def joined(cls, outcomes: Sequence["Outcome"]) -> "Outcome":
        """Those of different rows, in the order of their places."""
        by_target = zip(*(outcome.by_target for outcome in outcomes), strict=True)
        whole = cls(
            by_target=tuple(map(Scored.joined, by_target)),
            refer=joined_if_any([outcome.refer for outcome in outcomes]),
            is_handed_over=joined_if_any([outcome.is_handed_over for outcome in outcomes]),
            reviews=joined_if_any([outcome.reviews for outcome in outcomes]),
            places=np.concatenate([outcome.places for outcome in outcomes]),
        )
        return whole.take(whole.places.argsort(kind="stable"))

    def take(self, rows: Array) -> "Outcome":
        return Outcome(
            by_target=tuple(scored.take(rows) for scored in self.by_target),
            refer=taken_if_any(self.refer, rows),
            is_handed_over=taken_if_any(self.is_handed_over, rows),
            reviews=taken_if_any(self.reviews, rows),
            places=self.places[rows],
        )

    def only(self, place: int) -> "Outcome":
        """That of one target, on the rows that have its label."""
        scored = self.by_target[place]
        alone = Outcome((scored,), self.refer, self.is_handed_over, self.reviews, self.places)
        is_labelled = scored.observations.is_labelled
        return alone if is_labelled.all() else alone.take(is_labelled)

    @property
    def decided(self) -> Decided:
        return Decided(tuple(scored.decisions for scored in self.by_target), self.refer)

    @property
    def all_reviews(self) -> Array | None:
        return with_handed_over(self.reviews, self.is_handed_over)

    def per_case(self, parts: Parts, pools: Sequence[str] | None) -> "Outcome":
        """With each target's pool, the outcome of the cases. Without, that of the rows."""
        if pools is None:
            return self
        observations = [scored.observations for scored in self.by_target]
        cases = Cases.of(observations[0].cases)
        counts = [own.is_labelled for own in observations]
        return Outcome.of(
            parts,
            [own.pooled(pool) for own, pool in zip(observations, pools, strict=True)],
            parts.decide_cases(self.decided, cases, pools, counts),
            None if self.reviews is None else cases.reasons(self.reviews),
            self.places[cases.first_rows],
        )

    def is_decidable(self, condition: Condition) -> Array:
        """Whether each row has the labels that the condition asks about."""
        return condition.scored(self.by_target).observations.is_labelled

    def referred(self, condition: Condition) -> Scored:
        """On two levels: whether each row is a case, and whether it is referred."""
        assert self.refer is not None
        scored = condition.scored(self.by_target)
        decisions = scored.decisions._replace(grades=self.refer.astype(np.int64))
        return Scored(scored.observations, decisions).labelled()


class Scores(NamedTuple):
    by_target: list[Evaluation]
    joint_referral: ReferralScores | None


def scores_of(
    parts: Parts,
    rows: Outcome,
    counted: Outcome,
    subgroups: Subgroups,
    prevalence: float | None,
    per: str | None,
) -> Scores:
    """Of `counted`, which has the cases of `per`, or else the rows themselves."""
    if per:
        _warn_of_mixed_cases(rows, subgroups)
    by_target = []
    warnings = {}
    for place, name in enumerate(parts.names):
        with collecting_warnings() as warnings[name]:
            result = _of_target(parts.only(place), counted.only(place), subgroups, prevalence)
        if raters := model_against_raters(rows.by_target[place].labelled()):
            result["raters"] = raters
        if per:
            result["per"] = per
        by_target.append(result)
    for message in by_owner(warnings):
        warn(message)
    return Scores(by_target, _of_joint_referral(parts, counted, subgroups, prevalence))


def _warn_of_mixed_cases(rows: Outcome, subgroups: Subgroups) -> None:
    cases = Cases.of(rows.by_target[0].observations.cases)
    for name, values in subgroups.items():
        codes = values.codes[rows.places]
        if (codes != codes[cases.first_rows][cases.of_rows]).any():
            warn(f"{name!r} varies within a case, and each case goes by its first row's value.")


def _of_target(
    parts: Parts, outcome: Outcome, subgroups: Subgroups, prevalence: float | None
) -> Evaluation:
    (target,) = parts.targets
    (scored,) = outcome.by_target
    result = evaluation(scored, target.scale.levels)
    if scored.decisions.bounds:
        settings = target.settings
        promises.add_coverage(result, scored, settings.coverage or 0, settings.coverage_per_level)
    referred = None
    if parts.referral and parts.condition:
        referred = outcome.referred(parts.condition)
        rates = promises.referral_scores(referred, parts.referral.sensitivity, prevalence)
        ends = parts.referral.cut.ends(target.scale.levels)
        result["refer"] = cast(ReferralScores, ends | rates)
    if (reviews := outcome.all_reviews) is not None:
        result["review"] = promises.review_share(scored.observations, reviews != "")
    if (hand_over := target.decider.hand_over) and outcome.is_handed_over is not None:
        result["hand_over"] = promises.hand_over_scores(scored, hand_over, outcome.is_handed_over)
    own_subgroups = {name: values[outcome.places] for name, values in subgroups.items()}
    add_subgroups(result, scored, own_subgroups, referred)
    return result


def _of_joint_referral(
    parts: Parts, outcome: Outcome, subgroups: Subgroups, prevalence: float | None
) -> ReferralScores | None:
    """On the rows that have all the labels that its condition asks about."""
    if not (referral := parts.joint_referral):
        return None
    referred = outcome.referred(referral.condition)
    if not len(referred):
        return None
    scores = promises.referral_scores(referred, referral.point.sensitivity, prevalence)
    scores["condition"] = referral.condition.text
    scores["rows"] = len(referred)
    if subgroups:
        places = outcome.places[outcome.is_decidable(referral.condition)]
        own = {name: values[places] for name, values in subgroups.items()}
        scores["by"] = subgroup_scores(referred, own, referred)
        for each in (one for column in scores["by"].values() for one in column.values()):
            each["findings"] = [text for text in each["findings"] if text in ON_SENSITIVITY]
    return scores
