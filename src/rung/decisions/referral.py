"""An operating point: refer a row whose chance of being a case is over a threshold.

The threshold is an order statistic of the held-out cases' chances, chosen so that the sensitivity
holds with high confidence and not merely on average (Tong, Feng and Li 2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rung._core.arrays import Array, ArrayRecord
from rung._core.cut import Cut, cuts_of
from rung._core.errors import RungError
from rung._settings import USUAL_PROMISE
from rung.decisions.scored import Decisions, Scored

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
    cases: int  # The independent rows that the held-out cases are worth.
    specificity: float | None  # On the held-out rows.
    follows_grade: bool = False  # Whether a row that is graded as a case is referred in any event.

    @property
    def cut(self) -> Cut:
        return Cut(self.at_least, self.is_low)

    @property
    def given_sensitivity(self) -> float | None:
        """None if the user has left it to Rung."""
        return None if self.follows_grade else self.sensitivity

    def refers(self, decisions: Decisions) -> Any:
        # A row like the one that set the threshold must not fall under it by rounding.
        is_likely = decisions.chance(self.cut) >= self.threshold * (1 - 1e-5)
        return is_likely | self.cut.is_case(decisions.grades) if self.follows_grade else is_likely

    def described(self, levels: Sequence[object]) -> dict[str, Any]:
        return self.model_dump(exclude={"is_low"}) | self.cut.ends(levels)

    def warnings(self, cases: str) -> list[str]:
        """`cases` says in words which rows are cases."""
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
    # Where rows that are graded as cases are referred too. Formats 2 and 3 lack it.
    specificities_with_grade: Array = field(default_factory=lambda: np.empty(0, np.float32))

    @classmethod
    def fit(cls, kinds: Sequence[Scored], is_from_folds: bool) -> Self:
        """Thresholds that hold for each of these kinds of held-out row."""
        by_cut = [chances_by_cut(kind.decisions).T for kind in kinds]
        curves = [
            _curve(kinds, [chances[place] for chances in by_cut], cut)
            for place, cut in enumerate(cuts_of(kinds[0].level_count))
        ]
        return cls(
            cases=np.array([curve.cases for curve in curves]),
            thresholds=np.array([curve.thresholds for curve in curves]),
            specificities=np.array([curve.cleared for curve in curves], np.float32),
            is_from_folds=is_from_folds,
            specificities_with_grade=np.array(
                [curve.cleared_with_grade for curve in curves], np.float32
            ),
        )

    def referral(self, cut: Cut, level_count: int, given: float | None) -> Referral | None:
        """None if no held-out row was a case.

        Unless a sensitivity is given, it is the usual one, and a row that is graded as a case is
        referred too. A good model's threshold would else rise until it misses its allowed share.
        """
        sensitivity = given or USUAL_PROMISE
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
        if given is None and self.specificities_with_grade.size:
            specificity = float(self.specificities_with_grade[place, step])
        return Referral(
            at_least=cut.above,
            is_low=cut.is_low,
            sensitivity=sensitivity,
            confidence=min(1 - risks[misses], CONFIDENCE),
            threshold=self.thresholds[place, step],
            cases=cases,
            specificity=None if np.isnan(specificity) else specificity,
            follows_grade=given is None,
        )


class _Curve(NamedTuple):
    cases: int
    thresholds: Array
    cleared: Array  # The share of the other rows, at each threshold.
    cleared_with_grade: Array


def _curve(kinds: Sequence[Scored], chances: Sequence[Array], cut: Cut) -> _Curve:
    """Each figure is the least that any of the kinds has. `chances` has an array for each."""
    counts = []
    steps = []
    for kind, own in zip(kinds, chances, strict=True):
        is_case = cut.is_case(kind.labels)
        if is_case.any():
            cases = kind.observations.take(is_case)
            counts.append(min(cases.effective_size, cases.effective_size_of_tail(own[is_case])))
            steps.append(cases.quantile(own[is_case], np.arange(_STEPS) / _STEPS))
    thresholds = np.min(steps, axis=0) if steps else np.zeros(_STEPS)
    cleared = []
    cleared_with_grade = []
    for kind, own in zip(kinds, chances, strict=True):
        is_other = ~cut.is_case(kind.labels)
        others = kind.observations.take(is_other)
        cleared.append(others.share_below(own[is_other], thresholds))
        unless_graded = np.where(cut.is_case(kind.grades), np.inf, own)
        cleared_with_grade.append(others.share_below(unless_graded[is_other], thresholds))
    return _Curve(
        min(counts, default=0), thresholds, np.min(cleared, 0), np.min(cleared_with_grade, 0)
    )


def chances_by_cut(decisions: Decisions) -> Array:
    """Each row's chance of being a case, with a column for each of `cuts_of`."""
    if decisions.chances is not None:
        return decisions.chances
    probs = decisions.probs
    return np.hstack([probs[:, ::-1].cumsum(1)[:, -2::-1], probs.cumsum(1)[:, :-1]])


def _binomial(count: int, chance: float) -> Array:
    """The binomial probabilities of 0 to `count` hits. The slim install lacks SciPy's."""
    hits = np.arange(count + 1)
    ways = np.r_[0, np.log((count - hits[:-1]) / hits[1:]).cumsum()]
    return np.asarray(np.exp(ways + hits * np.log(chance) + (count - hits) * np.log1p(-chance)))
