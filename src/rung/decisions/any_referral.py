"""One referral for several targets: a row is a case if any of them is beyond its cut.

A row's chance is the highest of its chances by target. That makes a problem of two levels, "no
case" and "case", whose threshold is set as any other is. So the sensitivity holds for the whole.
"""

import csv
import operator
import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from rung._core.arrays import namespace
from rung._core.cut import Cut, cases_text
from rung._core.errors import RungError, choices
from rung.decisions.referral import Referral
from rung.decisions.scored import Decisions, Scored
from rung.reading.cells import key
from rung.scales.scale import UNLABELLED, Scale

IS_CASE = Cut(1)
_SIGN = re.compile("[<>\u2264\u2265]")


class Condition(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    cuts: tuple[Cut | None, ...]  # For each target, or None if it has no part.
    text: str

    def decisions(self, per_target: Sequence[Decisions]) -> Decisions:
        """On the two levels, from each target's."""
        pairs = [(cut, own) for cut, own in zip(self.cuts, per_target, strict=True) if cut]
        xp = namespace(per_target[0].probs)
        chance = reduce(xp.maximum, [own.chance(cut) for cut, own in pairs])
        is_graded_so = reduce(operator.or_, [cut.is_case(own.grades) for cut, own in pairs])
        probs = xp.stack([1 - chance, chance], axis=1)
        return Decisions(probs, xp.astype(is_graded_so, xp.int64))

    def scored(self, per_target: Sequence[Scored]) -> Scored:
        """On the two levels. A row is UNLABELLED unless it has every label that is asked about."""
        pairs = [(cut, own) for cut, own in zip(self.cuts, per_target, strict=True) if cut]
        is_known = np.all([own.observations.is_labelled for _, own in pairs], axis=0)
        is_case = np.any([cut.is_case(own.labels) for cut, own in pairs], axis=0)
        labels = np.where(is_known, is_case, UNLABELLED)
        decisions = self.decisions([own.decisions for own in per_target])
        return Scored(per_target[0].observations.with_labels(labels, 2), decisions)


class AnyReferral(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    condition: Condition
    point: Referral

    def refers(self, per_target: Sequence[Decisions]) -> Any:
        return self.point.refers(self.condition.decisions(per_target))

    def described(self) -> dict[str, Any]:
        point = self.point.model_dump(exclude={"is_low", "at_least"})
        return {"condition": self.condition.text, **point}


def condition_of(text: str, scales: dict[str, Scale]) -> Condition:
    """What a value of `--refer` means: "2" for one target, and "a>=2,b>=1" for several."""
    if len(scales) == 1:
        (scale,) = scales.values()
        sole = scale.referred(text)
        return Condition(cuts=(sole,), text=cases_text(sole.ends(scale.levels)))
    cuts: dict[str, Cut] = {}
    names = {key(name): name for name in scales}
    for part in next(csv.reader([text], skipinitialspace=True), [""]):
        signs = [each.start() for each in _SIGN.finditer(part)]
        place = next((each for each in signs if key(part[:each]) in names), None)
        if place is None:
            first = part[: signs[0]] if signs else part
            name, scale = next(iter(scales.items()))
            cut = part[signs[0] :] if signs else f">={scale.levels[-1]}"
            raise RungError(
                f"With several targets, each part of --refer names one, as in "
                f"'{name}{cut}', and {part!r} does not. {choices(first, scales)}"
            )
        if (name := names[key(part[:place])]) in cuts:
            raise RungError(f"--refer names {name!r} twice. Give each target one condition.")
        cuts[name] = scales[name].referred(part[place:])
    texts = [f"{name} {cases_text(cut.ends(scales[name].levels))}" for name, cut in cuts.items()]
    return Condition(cuts=tuple(map(cuts.get, scales)), text=", or ".join(texts))
