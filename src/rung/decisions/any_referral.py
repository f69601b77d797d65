"""One referral for several targets: a row is a case if any of them is beyond its cut.

A row's chance is the highest of its chances by target. That makes a problem of two levels, "no
case" and "case", whose threshold is set as any other is. So the sensitivity holds for the whole.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from rung._core.arrays import Array, namespace
from rung._core.cut import Cut
from rung.decisions.referral import Referral

IS_CASE = Cut(1)


class Condition(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    cuts: tuple[Cut | None, ...]  # For each target, or None if it has no part.
    text: str

    def probs(self, per_target: Sequence[Any]) -> Any:
        """Each row's chances of being no case and a case, from each target's probabilities."""
        xp, pairs = namespace(per_target[0]), zip(self.cuts, per_target, strict=True)
        chances = [xp.sum(cut.side(probs), axis=1, keepdims=True) for cut, probs in pairs if cut]
        chance = reduce(xp.maximum, chances)
        return xp.concat([1 - chance, chance], axis=1)

    def is_known(self, labels: Array) -> Array:
        """Which rows of (rows, targets) have every label that it asks about."""
        return np.asarray((labels[:, [cut is not None for cut in self.cuts]] >= 0).all(1))

    def is_case(self, labels: Array) -> Array:
        pairs = zip(self.cuts, labels.T, strict=True)
        return np.asarray(np.any([cut.is_case(own) for cut, own in pairs if cut], axis=0))


class AnyReferral(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    condition: Condition
    point: Referral

    def refers(self, per_target: Sequence[Any]) -> Any:
        return self.point.refers(self.condition.probs(per_target))

    def described(self) -> dict[str, Any]:
        point = self.point.model_dump(exclude={"is_low", "at_least"})
        return {"condition": self.condition.text, **point}
