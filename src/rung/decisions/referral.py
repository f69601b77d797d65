"""An operating point: refer a row whose chance of being a case is over a threshold.

The threshold is an order statistic of the held-out cases' chances, chosen so that the sensitivity
holds with high confidence and not merely on average (Tong, Feng and Li 2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rung._core.arrays import Array, ArrayRecord, namespace
from rung._core.cut import Cut, cases_text
from rung._core.errors import RungError
from rung.decisions.intervals import effective_count

CONFIDENCE = 0.95
_STEPS = 200
_LEAST_USEFUL_SPECIFICITY = 0.1


class Referral(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    at_least: int = Field(ge=1)  # The index of the lowest level above the cut.
    is_low: bool = False  # Whether the levels below the cut are the ones to refer.
    sensitivity: float = Field(gt=0, lt=1)
    confidence: float  # That the sensitivity holds.
    threshold: float = Field(ge=0, le=1 + 1e-6)  # A sum of probabilities may round upwards.
    cases: int  # The held-out rows behind it. A group counts once.
    specificity: float | None  # On the held-out rows.

    @property
    def cut(self) -> Cut:
        return Cut(self.at_least, self.is_low)

    def refers(self, probs: Any) -> Any:
        chance = namespace(probs).sum(self.cut.side(probs), axis=1)
        # A row like the one that set the threshold must not fall under it by rounding.
        return chance >= self.threshold * (1 - 1e-5)

    def described(self, levels: Sequence[object]) -> dict[str, Any]:
        return self.model_dump(exclude={"is_low"}) | self.cut.ends(levels)

    def warnings(self, levels: Sequence[object]) -> list[str]:
        return self.warnings_about(cases_text(self.cut.ends(levels)))

    def warnings_about(self, cases: str) -> list[str]:
        return [*self._few_cases(cases), *self._clears_too_few(cases)]

    def _clears_too_few(self, level: object) -> list[str]:
        if self.specificity is None or self.specificity >= _LEAST_USEFUL_SPECIFICITY:
            return []
        return [
            f"--refer refers nearly every row: it clears {self.specificity:.0%} of the held-out "
            f"rows that are not {level}. Lower --sensitivity, or give the model more cases or "
            "better inputs."
        ]

    def _few_cases(self, level: object) -> list[str]:
        if self.confidence >= CONFIDENCE:
            return []
        needed = int(np.ceil(np.log(1 - CONFIDENCE) / np.log(self.sensitivity)))
        return [
            f"Too few cases for --refer: {self.cases} held-out cases are at {level}, and "
            f"a sensitivity of {self.sensitivity:g} needs {needed}. The threshold catches them "
            f"all, so it holds with {self.confidence:.0%} confidence, not {CONFIDENCE:.0%}."
        ]


@dataclass(frozen=True)
class OperatingCurves(ArrayRecord):
    """For each cut, what any later choice of a sensitivity needs.

    The first K - 1 rows are for the high end. Those for the low end follow, except in format 2.
    """

    cases: Array
    thresholds: Array  # (cuts, steps). Step j misses at most j / steps of the cases.
    specificities: Array
    is_from_folds: bool = True  # From rows of any time, and not from later or new ones.

    @classmethod
    def fit(cls, chances: Array, true: Array, units: Array, is_from_folds: bool) -> Self:
        """`chances` are as `chances_by_cut` gives them."""
        cases, thresholds, specificities = [], [], []
        for place, cut in enumerate(cuts_of(chances.shape[1] // 2 + 1)):
            is_case = cut.is_case(true)
            own, others = (np.sort(chances[each, place]) for each in (is_case, ~is_case))
            steps = own[np.arange(_STEPS) * len(own) // _STEPS] if len(own) else np.zeros(_STEPS)
            cases.append(effective_count(units[is_case]))
            thresholds.append(steps)
            specificities.append(np.searchsorted(others, steps) / (len(others) or np.nan))
        return cls(
            np.array(cases),
            np.array(thresholds),
            np.array(specificities, np.float32),
            is_from_folds,
        )

    def referral(self, cut: Cut, level_count: int, sensitivity: float) -> Referral | None:
        """None if no held-out row was a case."""
        place = cuts_of(level_count).index(cut)
        if place >= len(self.cases):
            raise RungError(
                "This model was saved by Rung 1.1, which kept nothing to refer the low end with. "
                "Pass --refer to rung calibrate, with labelled rows that it did not train on."
            )
        if not (cases := int(self.cases[place])):
            return None
        # The chance that a threshold which misses so many of these cases misses too many of all.
        risks = _binomial(cases, 1 - sensitivity).cumsum()
        misses = max(int((risks <= 1 - CONFIDENCE).sum()) - 1, 0)
        # The first step that misses that many, or else the last that misses fewer.
        step = min(-(-misses * _STEPS // cases), ((misses + 1) * _STEPS - 1) // cases)
        specificity = float(self.specificities[place, step])
        return Referral(
            at_least=cut.above,
            is_low=cut.is_low,
            sensitivity=sensitivity,
            confidence=min(1 - risks[misses], CONFIDENCE),
            threshold=self.thresholds[place, step],
            cases=cases,
            specificity=None if np.isnan(specificity) else specificity,
        )


def cuts_of(level_count: int) -> list[Cut]:
    return [Cut(above, is_low) for is_low in (False, True) for above in range(1, level_count)]


def chances_by_cut(probs: Array) -> Array:
    """Each row's chance of being a case, with a column for each of `cuts_of`."""
    return np.hstack([probs[:, ::-1].cumsum(1)[:, -2::-1], probs.cumsum(1)[:, :-1]])


def _binomial(count: int, chance: float) -> Array:
    """The binomial probabilities of 0 to `count` hits. The slim install lacks SciPy's."""
    hits = np.arange(count + 1)
    ways = np.r_[0, np.log((count - hits[:-1]) / hits[1:]).cumsum()]
    return np.asarray(np.exp(ways + hits * np.log(chance) + (count - hits) * np.log1p(-chance)))
