"""All that a saved model needs to turn its learners' probabilities into grades."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from rung._core.arrays import Array, namespace
from rung._core.errors import RungError
from rung.decisions import intervals, rules
from rung.decisions.calibration import Calibration, LinkCalibration, Rising, fit_calibration
from rung.decisions.referral import Referral
from rung.decisions.scored import Decisions, Scored

Bar = Annotated[float, Field(ge=0, le=intervals.OUT_OF_REACH)]


class HandOver(BaseModel):
    """Rows whose doubt is over the limit go to a person."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    share: float = Field(gt=0, lt=1)  # That was asked for.
    limit: NonNegativeFloat

    def takes(self, decided: Decisions) -> Array:
        # Rows like the one that set the limit must not fall on either side by rounding.
        return np.asarray(decided.doubt > self.limit * (1 + 1e-5))


class Decider(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    rule: str
    counts: tuple[NonNegativeFloat, ...]
    costs: tuple[tuple[float, ...], ...] | None = None
    class_weights: tuple[PositiveFloat, ...] | None = None
    calibration: Calibration | LinkCalibration | None = None
    is_monotone: bool = False  # Whether some column may only raise or only lower the grade.
    thresholds: Rising | None = None
    interval_bar: Bar | tuple[Bar, ...] | None = None  # For all levels, or for each.
    referral: Referral | None = None
    hand_over: HandOver | None = None
    # The mean probability of each level, where no calibration has brought it to the level's share.
    believed_shares: tuple[NonNegativeFloat, ...] | None = None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        count = len(self.counts)
        parts = self.class_weights, self.believed_shares, self.interval_bar
        sizes = {len(part) for part in parts if isinstance(part, tuple)}
        sizes |= {self.calibration.level_count} if self.calibration else set()
        sizes |= {max(count, self.referral.at_least + 1)} if self.referral else set()
        sizes |= {len(self.thresholds) + 1} if self.thresholds else set()
        if not any(self.counts):
            raise ValueError("no level has any rows")
        if sizes - {count} or self.cost_matrix().shape != (count, count):
            raise ValueError("its parts differ in their number of levels")
        return self

    def changed(self, **parts: object) -> Self:
        return self.model_copy(update=parts)

    def fitted(self, raw: Scored, calibrate: bool, keep_shape: bool = False) -> Self:
        """Fit the calibration and the thresholds, so that any rule can be chosen later."""
        plain = self.changed(calibration=None)

        def through(decider: "Decider") -> Scored:
            return Scored.of_probs(raw.observations, decider.probabilities(raw.probs))

        if calibrate and self.is_monotone:
            # Its cuts undo any class weights, which alone could turn a blend's direction.
            plain = plain.changed(calibration=LinkCalibration.fit(raw), class_weights=None)
        elif calibrate:
            plain = plain.changed(calibration=fit_calibration(through(plain), keep_shape))
        scored = through(plain)
        shares = np.average(scored.probs, 0, raw.observations.weights) * (np.array(self.counts) > 0)
        return plain.changed(
            thresholds=tuple(rules.fit_thresholds(scored).tolist()),
            believed_shares=None if calibrate and not keep_shape else tuple(shares.tolist()),
        )

    def require_workable_rule(self) -> None:
        """Refuse the cost rule unless its costs suit the scale and any monotone columns."""
        if self.rule == "cost":
            costs = rules.checked_costs(self.costs, len(self.counts))
            if self.is_monotone:
                rules.require_ordered(costs)

    def with_intervals(self, kinds: Sequence[Scored], coverage: float, per_level: bool) -> Self:
        """A copy with intervals that hold for each of these kinds of held-out row."""
        if per_level:
            bars = np.min([intervals.fit_level_bars(kind, coverage) for kind in kinds], axis=0)
            return self.changed(interval_bar=tuple(bars.tolist()))
        return self.changed(interval_bar=min(intervals.fit_bar(kind, coverage) for kind in kinds))

    def cost_matrix(self) -> Array:
        frequencies = np.array(self.believed_shares or self.counts)
        costs = rules.rule_costs(self.rule, frequencies, self.thresholds, self.costs)
        if self.is_monotone and self.rule == "cost":
            rules.require_ordered(costs)
        return costs

    def probabilities(self, raw: Array) -> Array:
        xp = namespace(raw)
        probs = xp.astype(raw, xp.float64)
        if self.class_weights is not None:
            # Weighting shifted the class frequencies that training saw; this shifts them back.
            probs = probs / xp.asarray(np.array(self.class_weights))
        probs = probs / xp.sum(probs, axis=1, keepdims=True)
        result: Array = self.calibration.apply(probs) if self.calibration else probs
        return result

    def decide(self, raw: Array) -> Decisions:
        return self.decide_on(self.probabilities(raw))

    def decide_on(self, probs: Array, chances: Array | None = None) -> Decisions:
        """The grades, intervals and referrals for probabilities that are already calibrated."""
        if isinstance(probs, np.ndarray) and not np.isfinite(probs).all():
            raise RungError(
                "The model's probabilities are not finite, so it gives no grade. It is damaged: "
                "restore it from a copy, or train again."
            )
        grades = rules.decide(probs, self.cost_matrix())
        bar = self.interval_bar
        bounds = None if bar is None else intervals.bounds(probs, bar, grades, len(self.counts))
        decisions = Decisions(probs, grades, bounds, chances=chances)
        if self.referral:
            return decisions._replace(refer=self.referral.refers(decisions))
        return decisions
