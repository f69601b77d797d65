"""What a model is made of, and the decisions that can be changed without training."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from rung._core.cut import cases_text
from rung._core.errors import RungError, warn
from rung._core.progress import say
from rung._predictor import Predictor
from rung._settings import RuleSettings
from rung.decisions.decider import Decider
from rung.decisions.doubt import DoubtCurves
from rung.decisions.referral import OperatingCurves, Referral
from rung.grading.description import Description
from rung.inputs.base import Input
from rung.review.drift import Reference
from rung.review.reviewer import Reviewer
from rung.scales.scale import Scale


@dataclass(frozen=True)
class Parts:
    description: Description
    preprocessing: Input
    predictor: Predictor
    # A model of format 1 lacks these until it is calibrated.
    reviewer: Reviewer | None = None
    curves: OperatingCurves | None = None
    # One of format 2 lacks these likewise.
    doubts: DoubtCurves | None = None
    reference: Reference | None = None
    # With several targets, the predictor gives all their probabilities, and `curves` are of the
    # referral of the whole.
    targets: tuple["Parts", ...] = ()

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
        parts = self.with_decisions(decisions, **rule)
        if decisions.costs != old.costs:
            parts = replace(
                parts,
                doubts=self.doubts and self.doubts.without_costs(),
                reference=self.reference and self.reference.without_costs(),
            )
        if chosen.refer is not None or chosen.sensitivity is not None:
            parts = parts._with_referral(chosen)
        if chosen.hand_over is not None:
            return parts._handing_over(chosen.hand_over)
        if old.hand_over and (decisions.rule, decisions.costs) != (old.rule, old.costs):
            return parts._handing_over(old.hand_over.share)  # Other grades have other doubts.
        return parts

    def _handing_over(self, share: float) -> Self:
        decisions = self.description.decisions
        if not share:
            return self.with_decisions(decisions.changed(hand_over=None), hand_over=None)
        if self.doubts is None:
            raise RungError(
                "This model was saved by Rung 1.1 or before, which kept nothing to set --hand-over "
                "with. Pass it to rung calibrate, with labelled rows that it did not train on."
            )
        hand_over = self.doubts.hand_over(decisions.rule, share)
        say(self.doubts.outlook(decisions.rule, share))
        return self.with_decisions(decisions.changed(hand_over=hand_over), hand_over=share)

    def _with_referral(self, chosen: RuleSettings) -> Self:
        if self.curves is None:
            raise RungError(
                "This model was saved by Rung 1.0, which kept nothing to set --refer with. Pass "
                "--refer to rung calibrate, with labelled rows that it did not train on."
            )
        saved = self.description.settings
        point = chosen.filled(refer=saved.refer, sensitivity=saved.sensitivity).with_implied()
        self.require_same_end(str(point.refer))
        referral = referral_for(point.refer, point.sensitivity, self.scale, self.curves)
        if referral.specificity is not None:
            say(
                f"Referring from a chance of {referral.threshold:.2g}. On held-out rows, that "
                f"cleared {referral.specificity:.0%} of those that are not "
                f"{cases_text(referral.cut.ends(self.scale.levels))}."
            )
        for message in referral.warnings(self.scale.levels):
            warn(message)
        if self.description.columns.time and self.curves.is_from_folds:
            warn(
                "This model kept rows of all times to set --refer with, so after a drift it may "
                "miss more cases than promised. Pass --refer to rung calibrate with recent rows, "
                "or to rung fit."
            )
        decisions = self.description.decisions.changed(referral=referral)
        return self.with_decisions(decisions, refer=point.refer, sensitivity=point.sensitivity)

    def require_same_end(self, refer: str) -> None:
        """A model of cases has learnt nothing of their rows at the other end."""
        settings, is_low = self.description.settings, self.scale.referred(refer).is_low
        old, pool = self.description.decisions.referral, settings.pool or "highest"
        is_other_end = pool == ("highest" if is_low else "lowest")
        if settings.per and is_other_end and not (old and old.is_low == is_low):
            raise RungError(
                f"This model grades each {settings.per!r} by its {pool} row, so --refer {refer!r} "
                "would miss many. Pass that --refer to rung fit."
            )

    def pool(self, given: str | None) -> str:
        """Which row gives a case its grade: as asked, as fitted, or the end that is referred."""
        settings, referral = self.description.settings, self.description.decisions.referral
        if given and settings.per and given != (settings.pool or "highest"):
            warn(f"The model's promises were not set for --pool {given}, and may not hold.")
        if given or settings.per:
            return given or settings.pool or "highest"
        return "lowest" if referral and referral.is_low else "highest"


def referral_for(
    refer: str | None, sensitivity: float | None, scale: Scale, curves: OperatingCurves
) -> Referral:
    cut = scale.referred(str(refer))
    referral = curves.referral(cut, len(scale), sensitivity or 0)
    if referral is None:
        raise RungError(
            f"No held-out row has the level {cases_text(cut.ends(scale.levels))}, so nothing can "
            "set the threshold of --refer. Name a level nearer the middle, or add such rows."
        )
    return referral
