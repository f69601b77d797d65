"""What a model is made of, and how its targets' probabilities become decisions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from rung._core.arrays import Array, Arrays, Stored
from rung._core.cut import Cut, cases_text
from rung._core.errors import RungError, warn
from rung._predictor import Predictor
from rung.data.schema import Schema
from rung.decisions.any_referral import AnyReferral, Condition
from rung.decisions.cases import Cases
from rung.decisions.referral import OperatingCurves, Referral
from rung.decisions.scored import Decisions
from rung.grading.description import Description
from rung.grading.target import Target
from rung.inputs.base import Feed, Input
from rung.review.base import Sample
from rung.review.formula import formula_faults
from rung.review.reviewer import Reviewer, with_reason


class Decided(NamedTuple):
    """The decisions about some rows or cases."""

    by_target: tuple[Decisions, ...]
    refer: Array | None  # By the model's one referral, whether that is of one target or of several.


@dataclass(frozen=True)
class Parts:
    preprocessing: Input
    predictor: Predictor  # It gives the probabilities of all targets, side by side.
    targets: tuple[Target, ...]
    reviewer: Reviewer | None = None  # A model of format 1 lacks it until it is calibrated.
    # What several targets promise together. A sole target keeps all that in its own Decider.
    joint_referral: AnyReferral | None = None
    joint_curves: OperatingCurves | None = None
    joint_shares: Array | None = None  # For `--hand-over`, as `shares_of_each` gives them.

    @classmethod
    def of(cls, description: Description, preprocessing: Input, predictor: Predictor) -> Self:
        """A model of one target, with nothing kept of its held-out rows."""
        return cls(preprocessing, predictor, (Target(description),))

    @property
    def shared(self) -> Description:
        """For what all targets have alike: the inputs, their roles and the encoder."""
        return self.targets[0].description

    @property
    def schema(self) -> Schema:
        return self.shared.columns

    @property
    def has_several(self) -> bool:
        return len(self.targets) > 1

    @property
    def names(self) -> list[str]:
        return [target.name for target in self.targets]

    @property
    def prefixes(self) -> list[str]:
        """What each target's columns of predictions start with."""
        return [f"{name}_" for name in self.names] if self.has_several else [""]

    @property
    def width(self) -> int:
        return sum(len(target.scale) for target in self.targets)

    def with_targets(self, targets: Iterable[Target]) -> Self:
        return replace(self, targets=tuple(targets))

    def only(self, place: int) -> "Parts":
        """The model of the target at this place alone."""
        if not self.has_several:
            return self
        predictor = OneTarget(self.predictor, self._columns()[place])
        return Parts(self.preprocessing, predictor, (self.targets[place],), self.reviewer)

    def _columns(self) -> list[slice]:
        starts = accumulate((len(target.scale) for target in self.targets), initial=0)
        return [slice(*ends) for ends in pairwise(starts)]

    def raw_by_target(self, raw: Any) -> list[Any]:
        return [raw[:, own] for own in self._columns()] if self.has_several else [raw]

    def probabilities(self, raw: Any) -> list[Any]:
        """Each target's, calibrated."""
        pairs = zip(self.targets, self.raw_by_target(raw), strict=True)
        return [target.decider.probabilities(own) for target, own in pairs]

    def decide(self, raw: Any) -> Decided:
        return self.decide_on(self.probabilities(raw))

    def decide_on(self, probs: Sequence[Any]) -> Decided:
        pairs = zip(self.targets, probs, strict=True)
        return self._decided([target.decider.decide_on(own) for target, own in pairs])

    def decide_cases(
        self, rows: Decided, cases: Cases, pools: Sequence[str], counts: Sequence[Array]
    ) -> Decided:
        """`counts` marks, for each target, the rows that a case's grade may come from."""
        per_target = zip(self.targets, rows.by_target, pools, counts, strict=True)
        return self._decided(
            [
                cases.decide(target.decider, own, pool, mask)
                for target, own, pool, mask in per_target
            ]
        )

    def _decided(self, by_target: Sequence[Decisions]) -> Decided:
        refer = self.refers(by_target) if self.joint_referral else by_target[0].refer
        return Decided(tuple(by_target), refer)

    def refers(self, by_target: Sequence[Decisions]) -> Any:
        if self.joint_referral:
            return self.joint_referral.refers(by_target)
        return self.referral.refers(by_target[0]) if self.referral else None

    def handed_over(self, decided: Decided) -> Array | None:
        """Which rows any target is in doubt about. None without `--hand-over`."""
        taken = [
            target.decider.hand_over.takes(own)
            for target, own in zip(self.targets, decided.by_target, strict=True)
            if target.decider.hand_over
        ]
        return np.any(taken, axis=0) if taken else None

    @property
    def referral(self) -> Referral | None:
        joint = self.joint_referral
        return joint.point if joint else self.targets[0].decider.referral

    @property
    def condition(self) -> Condition | None:
        """Which rows the referral is to catch."""
        if self.joint_referral:
            return self.joint_referral.condition
        if not self.referral:
            return None
        cut = self.referral.cut
        return Condition(cuts=(cut,), text=cases_text(cut.ends(self.targets[0].scale.levels)))

    @property
    def referred_cuts(self) -> Sequence[Cut | None]:
        """For each target, the cut beyond which its rows are cases, if it has one."""
        return self.condition.cuts if self.condition else [None] * len(self.targets)

    def described_referral(self) -> dict[str, Any] | None:
        if self.joint_referral:
            return self.joint_referral.described()
        return self.referral.described(self.targets[0].scale.levels) if self.referral else None

    def pools(self, given: str | None = None) -> list[str]:
        """Which row gives a case its grades: as asked, as fitted, or the end that is referred."""
        if not self.schema.roles.per:
            ends = ["lowest" if cut and cut.is_low else "highest" for cut in self.referred_cuts]
            return [given or end for end in ends]
        fitted = [target.settings.pool or "highest" for target in self.targets]
        if given and set(fitted) != {given}:
            warn(f"The model's promises were not set for --pool {given}, and may not hold.")
        return [given or pool for pool in fitted]

    def reviews(self, sample: Sample) -> Array | None:
        """Why a person should look at each row, but for `--hand-over`."""
        if not self.reviewer:
            return None
        return self.with_formula_faults(self.reviewer.reviews(sample).reasons, sample)

    def with_formula_faults(self, reasons: Array, sample: Sample) -> Array:
        domains = dict.fromkeys(one for each in self.targets for one in each.description.domains)
        makes_promises = self.referral or self.targets[0].decider.interval_bar is not None
        unproven = self.shared.unproven if makes_promises else ()
        for is_faulty, reason in formula_faults(sample, list(domains), unproven):
            reasons = with_reason(reasons, is_faulty, reason)
        return reasons


@dataclass(frozen=True)
class OneTarget(Predictor):
    """One target's columns of the probabilities of all."""

    whole: Predictor
    columns: slice

    def probabilities(self, *arrays: Any) -> Any:
        return self.whole.probabilities(*arrays)[:, self.columns]

    def over_with_features(
        self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None
    ) -> tuple[Array, Arrays]:
        raw, features = self.whole.over_with_features(feed, rows, advance)
        return raw[:, self.columns], features

    def stored(self) -> Stored:
        raise RungError("One of several targets cannot be written alone. Use the whole model.")

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return self.stored()
