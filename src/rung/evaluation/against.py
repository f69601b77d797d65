"""`rung evaluate --against`: two models on the same rows."""

from typing import Literal

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, listing, warn
from rung._core.results import Comparison, Difference, Evaluation, ReferralScores
from rung.data.observations import Observations
from rung.evaluation.comparison import differences_of_two, mean_difference
from rung.evaluation.outcome import Outcome
from rung.grading.parts import Parts
from rung.metrics.confusion import HIGHER_IS_BETTER

_OTHER_REFERRAL = (
    "The two models do not refer the same levels, so their referrals are not compared."
)


def matched_targets(parts: Parts, other: Parts) -> dict[int, int]:
    """The other model's place for each target that both grade. Sole targets match by any name."""
    matches = {0: 0}
    if parts.has_several or other.has_several:
        shared = [name for name in parts.names if name in other.names]
        matches = {parts.names.index(name): other.names.index(name) for name in shared}
    if not matches:
        raise RungError(f"The other model grades none of {listing(map(repr, parts.names))}.")
    for place, other_place in matches.items():
        levels = parts.targets[place].scale.levels
        other_levels = other.targets[other_place].scale.levels
        if levels != other_levels:
            raise RungError(
                f"The models have different scales: {listing(levels)}, against "
                f"{listing(other_levels)}. Fit both with the same --order."
            )
    return matches


def add_comparison(
    result: Evaluation, parts: Parts, ours: Outcome, other: Parts, theirs: Outcome, names: Array
) -> None:
    """Each model has one target here. `names` has an entry for each row that was read."""
    (target,) = parts.targets
    (new,) = ours.by_target
    (old,) = theirs.by_target
    differences = differences_of_two(new, old)
    metric = target.settings.optimize
    is_changed = new.grades != old.grades
    gains = np.abs(old.errors) - np.abs(new.errors)
    comparison = Comparison(
        metric=metric,
        finding=_finding(metric, differences[metric]),
        grades=int(is_changed.sum()),
        nearer=int((gains > 0).sum()),
        further=int((gains < 0).sum()),
    )
    columns = {
        "id": names[ours.places],
        "truth": target.scale.labels(new.labels),
        "prediction": target.scale.labels(new.grades),
        "other_prediction": target.scale.labels(old.grades),
    }
    if parts.referral and other.referral and parts.referral.cut == other.referral.cut:
        assert ours.refer is not None
        assert theirs.refer is not None
        is_case = parts.referral.cut.is_case(new.labels)
        more = ours.refer.astype(int) - theirs.refer
        differences |= _rate_differences(new.observations, is_case, more)
        is_missed = is_case & (more < 0)
        comparison["referrals"] = int((more != 0).sum())
        comparison["newly_missed"] = int(is_missed.sum())
        columns |= {"refer": ours.refer, "other_refer": theirs.refer}
        is_changed |= more != 0
        depth = np.abs(new.labels - parts.referral.cut.above)  # A graver case is a greater loss.
        gains = np.where(is_missed, -len(target.scale) - depth, gains)
    elif parts.referral or other.referral:
        warn(_OTHER_REFERRAL)
    changed = np.flatnonzero(is_changed)
    changed = changed[gains[changed].argsort(kind="stable")]  # The greatest losses first.
    rows = zip(*(values[changed].tolist() for values in columns.values()), strict=True)
    result["against"] = differences
    result["comparison"] = comparison
    result["changed"] = [dict(zip(columns, row, strict=True)) for row in rows]


def add_joint_comparison(
    result: ReferralScores, parts: Parts, ours: Outcome, other: Parts, theirs: Outcome, names: Array
) -> None:
    """Of the one referral that a model of several targets makes."""
    condition = parts.condition
    if not (condition and other.joint_referral and other.condition) or (
        other.condition.text != condition.text
    ):
        warn(_OTHER_REFERRAL)
        return
    assert theirs.refer is not None
    referred = ours.referred(condition)
    is_decidable = ours.is_decidable(condition)
    is_case = referred.labels == 1
    more = referred.grades - theirs.refer[is_decidable]
    is_missed = is_case & (more < 0)
    result["against"] = _rate_differences(referred.observations, is_case, more)
    result["referrals"] = int((more != 0).sum())
    result["newly_missed"] = int(is_missed.sum())
    result["missed"] = names[ours.places[is_decidable][is_missed]].tolist()


def _rate_differences(
    observations: Observations, is_case: Array, more: Array
) -> dict[str, Difference]:
    """`more` is 1 where only this model refers a row, and -1 where only the other does."""
    cases = observations.with_weights(observations.weights * is_case)
    others = observations.with_weights(observations.weights * ~is_case)
    return {
        "sensitivity": mean_difference(cases, more),
        "specificity": mean_difference(others, -more),
    }


def _finding(metric: str, found: Difference) -> Literal["better", "worse", "unclear"]:
    if not (found["lower"] > 0 or found["upper"] < 0):
        return "unclear"
    return "better" if (found["difference"] > 0) == (metric in HIGHER_IS_BETTER) else "worse"
