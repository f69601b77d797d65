"""An operating point: refer a row whose chance of a level or higher is over a threshold.

The threshold is an order statistic of the held-out cases' chances, chosen so that the sensitivity
holds with high confidence and not merely on average (Tong, Feng and Li 2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rung._core.arrays import Array, ArrayRecord, namespace
from rung.decisions.intervals import effective_count

CONFIDENCE = 0.95
_STEPS = 200
_LEAST_USEFUL_SPECIFICITY = 0.1


class Referral(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    at_least: int = Field(ge=1)  # A level's index.
    sensitivity: float = Field(gt=0, lt=1)
    confidence: float  # That the sensitivity holds.
    threshold: float = Field(ge=0, le=1 + 1e-6)  # A sum of probabilities may round upwards.
    cases: int  # The held-out rows behind it. A group counts once.
    specificity: float | None  # On the held-out rows.

    def refers(self, probs: Any) -> Any:
        chance = namespace(probs).sum(probs[:, self.at_least :], axis=1)
        # A row like the one that set the threshold must not fall under it by rounding.
        return chance >= self.threshold * (1 - 1e-5)

    def described(self, levels: Sequence[object]) -> dict[str, Any]:
        return self.model_dump() | {"at_least": levels[self.at_least]}

    def warnings(self, level: object) -> list[str]:
        return [*self._few_cases(level), *self._clears_too_few(level)]

    def _clears_too_few(self, level: object) -> list[str]:
        if self.specificity is None or self.specificity >= _LEAST_USEFUL_SPECIFICITY:
            return []
        return [
            f"--refer {level} refers nearly every row: it clears {self.specificity:.0%} of the "
            "held-out rows below that level. Lower --sensitivity, or hold out more cases, as "
            "--folds 5 does."
        ]

    def _few_cases(self, level: object) -> list[str]:
        if self.confidence >= CONFIDENCE:
            return []
        needed = int(np.ceil(np.log(1 - CONFIDENCE) / np.log(self.sensitivity)))
        return [
            f"Too few cases for --refer: {self.cases} held-out cases are at {level} or higher, and "
            f"a sensitivity of {self.sensitivity:g} needs {needed}. The threshold catches them "
            f"all, so it holds with {self.confidence:.0%} confidence, not {CONFIDENCE:.0%}."
        ]


@dataclass(frozen=True)
class OperatingCurves(ArrayRecord):
    """For each level but the lowest, what any later choice of a sensitivity needs."""

    cases: Array
    thresholds: Array  # (K - 1, steps). Step j misses at most j / steps of the cases.
    specificities: Array
    is_from_folds: bool = True  # From rows of any time, and not from later or new ones.

    @classmethod
    def fit(cls, probs: Array, true: Array, units: Array, is_from_folds: bool) -> Self:
        chances = probs[:, ::-1].cumsum(1)[:, ::-1]
        cases, thresholds, specificities = [], [], []
        for level in range(1, probs.shape[1]):
            is_case = true >= level
            own, others = (np.sort(chances[each, level]) for each in (is_case, ~is_case))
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

    def referral(self, at_least: int, sensitivity: float) -> Referral:
        """There must be a case at that level or higher."""
        cases = int(self.cases[at_least - 1])
        # The chance that a threshold which misses so many of these cases misses too many of all.
        risks = _binomial(cases, 1 - sensitivity).cumsum()
        misses = max(int((risks <= 1 - CONFIDENCE).sum()) - 1, 0)
        # The first step that misses that many, or else the last that misses fewer.
        step = min(-(-misses * _STEPS // cases), ((misses + 1) * _STEPS - 1) // cases)
        specificity = float(self.specificities[at_least - 1, step])
        return Referral(
            at_least=at_least,
            sensitivity=sensitivity,
            confidence=min(1 - risks[misses], CONFIDENCE),
            threshold=self.thresholds[at_least - 1, step],
            cases=cases,
            specificity=None if np.isnan(specificity) else specificity,
        )


def _binomial(count: int, chance: float) -> Array:
    """The binomial probabilities of 0 to `count` hits. The slim install lacks SciPy's."""
    hits = np.arange(count + 1)
    ways = np.r_[0, np.log((count - hits[:-1]) / hits[1:]).cumsum()]
    return np.asarray(np.exp(ways + hits * np.log(chance) + (count - hits) * np.log1p(-chance)))
