"""What a model is made of, and the decisions that can be changed without training."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from rung._core.errors import RungError, warn
from rung._core.progress import say
from rung._settings import RuleSettings
from rung.data.scale import Scale
from rung.decisions.decider import Decider
from rung.decisions.referral import OperatingCurves, Referral
from rung.inputs.base import Input
from rung.learners.base import Predictor
from rung.model.description import Description
from rung.review.reviewer import Reviewer


@dataclass(frozen=True)
class Parts:
    description: Description
    preprocessing: Input
    predictor: Predictor
    # A model of format 1 lacks these until it is calibrated.
    reviewer: Reviewer | None = None
    curves: OperatingCurves | None = None

    @cached_property
    def scale(self) -> Scale:
        return Scale(self.description.levels)

    def with_decisions(self, decisions: Decider, **settings: Any) -> Self:
        changes = {
            "decisions": decisions,
            "settings": self.description.settings.changed(**settings),
        }
        return replace(self, description=self.description.model_copy(update=changes))

    def with_rule(self, chosen: RuleSettings) -> Self:
        old = self.description.decisions
        rule = {"rule": chosen.rule_or(old.rule), "costs": chosen.costs or old.costs}
        decisions = old.changed(**rule)
        decisions.require_workable_rule()
        if chosen.refer is None and chosen.sensitivity is None:
            return self.with_decisions(decisions, **rule)
        if self.curves is None:
            raise RungError(
                "This model was saved by Rung 1.0, which kept nothing to set --refer with. Pass "
                "--refer to rung calibrate, with labelled rows that it did not train on."
            )
        saved = self.description.settings
        point = chosen.filled(refer=saved.refer, sensitivity=saved.sensitivity).with_implied()
        referral = referral_for(point.refer, point.sensitivity, self.scale, self.curves)
        if referral.specificity is not None:
            say(
                f"Referring from a chance of {referral.threshold:.2g}. On held-out rows, that "
                f"cleared {referral.specificity:.0%} of those below {point.refer}."
            )
        for message in referral.warnings(point.refer):
            warn(message)
        if self.description.columns.time and self.curves.is_from_folds:
            warn(
                "This model kept rows of all times to set --refer with, so after a drift it may "
                "miss more cases than promised. Pass --refer to rung calibrate with recent rows, "
                "or to rung fit."
            )
        return self.with_decisions(
            decisions.changed(referral=referral),
            **rule,
            refer=point.refer,
            sensitivity=point.sensitivity,
        )


def referral_for(
    refer: str | None, sensitivity: float | None, scale: Scale, curves: OperatingCurves
) -> Referral:
    level = scale.referred_level(str(refer))
    if not curves.cases[level - 1]:
        raise RungError(
            f"No held-out row has the level {scale.levels[level]} or higher, so nothing can set "
            "the threshold of --refer. Name a lower level, or add such rows."
        )
    return curves.referral(level, sensitivity or 0)
