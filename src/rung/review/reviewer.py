"""Limits for the checks, set on held-out rows, and the reasons that they give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rung._core.arrays import Array, Stored, part_of, prefixed
from rung.review.base import EMPTY, UNLIKE, Check, Norm, Sample
from rung.review.image import ImageNorm
from rung.review.mixed import MixedNorm
from rung.review.table import TableNorm
from rung.review.text import TextNorm

NORMS: dict[str, type[Norm]] = {
    "table": TableNorm,
    "image": ImageNorm,
    "text": TextNorm,
    "mixed": MixedNorm,
}
_FLAGGED_SHARE = 0.01  # The most, of held-out rows, by each check.
_TAIL = 1.5  # For a bell curve, that is 3.2 deviations above the mean.
_ANOTHER_SOURCE_ROWS, _ANOTHER_SOURCE_SHARE = 5, 0.2
_IMPLIED = {("sparse", "missing"), ("dark", "blur")}


class Reviews(NamedTuple):
    reasons: Array  # The empty text for a row that needs no review.
    is_empty: Array


@dataclass(frozen=True)
class Reviewer:
    norm: Norm
    limits: dict[str, float]

    @classmethod
    def fit(
        cls, kind: str, sample: Sample, folds: Sequence[tuple[Array, Array]]
    ) -> tuple[Self, Reviews]:
        """Folds are (training, held-out) places in the sample. The latter get their reviews."""
        trainings = [train for train, _ in folds]
        norms = [NORMS[kind].fit(sample.part(train)) for train in trainings]
        checked = [
            norm.checks(sample.part(held)) for norm, (_, held) in zip(norms, folds, strict=True)
        ]
        whole = np.unique(np.concatenate(trainings))
        norm = norms[0] if len(folds) == 1 else NORMS[kind].fit(sample.part(whole))
        reviewer, count = cls(norm, _limits(checked)), len(sample.rows)
        reviews = Reviews(np.full(count, "", object), np.zeros(count, bool))
        for checks, (_, held) in zip(checked, folds, strict=True):
            reviews.reasons[held], reviews.is_empty[held] = reviewer.reviews_of(checks)
        return reviewer, reviews

    def with_limits_for(self, checked: Sequence[dict[str, Check]]) -> Self:
        """A limit rises with the bulk of a new site's rows, and never for a few strays."""
        risen = _limits(checked, flagged_share=0.1)
        limits = {name: max(self.limits.get(name, new), new) for name, new in risen.items()}
        return replace(self, limits=limits)

    def reviews(self, sample: Sample) -> Reviews:
        return self.reviews_of(self.norm.checks(sample))

    def reviews_of(self, checks: dict[str, Check]) -> Reviews:
        # A model that was saved before a check existed has no limit of its own for it.
        flags = {
            name: check.scores > self.limits.get(name, check.least_limit)
            for name, check in checks.items()
        }
        reasons = np.full(len(flags[EMPTY]), "", object)
        for row in np.flatnonzero(np.any(list(flags.values()), axis=0)).tolist():
            found = [name for name in flags if flags[name][row]]
            named = (name for name in found if not any(_implies(each, name) for each in found))
            reasons[row] = "; ".join(checks[name].reason(row) for name in named)
        return Reviews(reasons, flags[EMPTY])

    def stored(self) -> Stored:
        limits = {name: np.asarray(limit) for name, limit in self.limits.items()}
        return prefixed("norm", self.norm.stored()) | prefixed("limit", limits)

    @classmethod
    def restored(cls, kind: str, stored: Stored) -> Self:
        limits = {name: float(each) for name, each in part_of(stored, "limit").items()}
        return cls(NORMS[kind].restored(part_of(stored, "norm")), limits)


def _implies(first: str, second: str) -> bool:
    """Whether the second check says nothing new about a row that the first has flagged."""
    (section, _, one), (other_section, _, other) = first.rpartition("/"), second.rpartition("/")
    is_within = section == other_section and (
        one == EMPTY or other == UNLIKE or (one, other) in _IMPLIED
    )
    return first != second and (first == EMPTY or is_within)


def _limits(
    checked: Sequence[dict[str, Check]], flagged_share: float = _FLAGGED_SHARE
) -> dict[str, float]:
    scores = {name: np.concatenate([each[name].scores for each in checked]) for name in checked[0]}
    # Where most inputs count as empty, as with plain colours, that is what the data is like.
    limits = {
        name: float((each == 1).sum() > (each == 0).sum())
        for name, each in scores.items()
        if name.endswith(EMPTY)
    }
    is_empty = {name: scores.pop(name) > limit for name, limit in limits.items()}
    for name, own in scores.items():
        skipped = [each for empty, each in is_empty.items() if _implies(empty, name)]
        limits[name] = _limit(
            own[~np.any([np.isnan(own), *skipped], axis=0)],
            checked[0][name].least_limit,
            flagged_share,
        )
    return limits


def _limit(scores: Array, least: float, flagged_share: float) -> float:
    """Few rows do not show their own tail, so it is also drawn out from the bulk of them."""
    if not len(scores):
        return least
    shares = [0.5, 0.9, 1 - flagged_share]
    middle, high, top = np.quantile(scores.astype(np.float64), shares, method="lower")
    return float(max(least, top, high + _TAIL * (high - middle)))


def source_warnings(flagged: int, rows: int) -> list[str]:
    if flagged < max(_ANOTHER_SOURCE_ROWS, _ANOTHER_SOURCE_SHARE * rows):
        return []
    return [
        f"{flagged} of {rows} rows need review, so this looks like another source than the "
        "training data, and its probabilities, intervals and referrals cannot be trusted. Check "
        "the units and columns, or the camera. If they are right, label about 100 of these rows "
        "and run rung calibrate."
    ]
