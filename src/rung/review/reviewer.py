"""Deciding which rows a person should review, because they are unlike the training rows.

A `Norm` summarises the training rows, and gives a new row a score on each of several *checks*, such
as "too dark" or "values out of range". Higher is stranger. The Reviewer holds a *limit* for each
check, and sends a row for review if any score is above its limit.

Limits come from the scores of held-out training rows. With q(p) their p-quantile,

    limit = max(q(0.99), q(0.9) + 1.5 * (q(0.9) - q(0.5)), the check's own least limit)

So each check flags about 1% of ordinary rows, or fewer. The second term stands in for a tail that
few rows cannot show. For a normal distribution it is 3.2 standard deviations above the mean.
A check whose scores are bounded does without it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rung._core.arrays import Array, Stored, part_of, prefixed
from rung.review.base import CUT_SHORT, EMPTY, IN_DOUBT, UNLIKE, UNPROVEN, Check, Norm, Sample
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
_FLAGGED_SHARE = 0.01
_FLAGGED_SHARE_AT_A_NEW_SITE = 0.1  # Its rows may hold strays, which must not raise the limits.
_TAIL = 1.5
ANOTHER_SOURCE_ROWS, ANOTHER_SOURCE_SHARE = 5, 0.2
ORDINARY_REVIEWS = (CUT_SHORT, IN_DOUBT, UNPROVEN)
# A row that fails the first check of a pair mostly fails the second too, which then goes unsaid.
_IMPLIED = {("sparse", "missing"), ("dark", "blur"), ("repeats", "order"), ("repeats", "topic")}
_IMPLIED |= {("unknown", "order"), ("unknown", "topic")}


class Reviews(NamedTuple):
    reasons: Array  # The empty text for a row that needs no review.
    is_empty: Array


@dataclass(frozen=True)
class Reviewer:
    """A summary of the training rows, and each check's limit."""

    norm: Norm
    limits: dict[str, float]

    @classmethod
    def fit(
        cls, kind: str, sample: Sample, folds: Sequence[tuple[Array, Array]]
    ) -> tuple[Self, Reviews]:
        """Fit a reviewer, and review each held-out row by the norm of a fold that did not see it.

        Each fold has the places in `sample` of its training rows and of its held-out rows.
        """
        fold_norms = [NORMS[kind].fit(sample.part(train)) for train, _ in folds]
        fold_checks = [
            norm.checks(sample.part(held))
            for norm, (_, held) in zip(fold_norms, folds, strict=True)
        ]
        norm = fold_norms[0]
        if len(folds) > 1:
            all_training = np.unique(np.concatenate([train for train, _ in folds]))
            norm = NORMS[kind].fit(sample.part(all_training))
        reviewer, count = cls(norm, _limits(fold_checks, _FLAGGED_SHARE)), len(sample.rows)
        reviews = Reviews(np.full(count, "", object), np.zeros(count, bool))
        for checks, (_, held) in zip(fold_checks, folds, strict=True):
            reviews.reasons[held], reviews.is_empty[held] = reviewer.reviews_of(checks)
        return reviewer, reviews

    def with_limits_for(self, checked: Sequence[dict[str, Check]]) -> Self:
        """A copy whose limits are raised to suit a new site, given the checks of its rows."""
        risen = _limits(checked, _FLAGGED_SHARE_AT_A_NEW_SITE)
        limits = {name: max(self.limits.get(name, new), new) for name, new in risen.items()}
        return replace(self, limits=limits)

    def reviews(self, sample: Sample) -> Reviews:
        return self.reviews_of(self.norm.checks(sample))

    def reviews_of(self, checks: dict[str, Check]) -> Reviews:
        """Compare the scores with the limits, and put each row's failed checks into words."""
        # A model that was saved before a check existed has no limit of its own for it.
        fails = {
            name: check.scores > self.limits.get(name, check.least_limit)
            for name, check in checks.items()
        }
        reasons = np.full(len(fails[EMPTY]), "", object)
        for row in np.flatnonzero(np.any(list(fails.values()), axis=0)).tolist():
            failed = [name for name in fails if fails[name][row]]
            said = [name for name in failed if not any(_implies(each, name) for each in failed)]
            reasons[row] = "; ".join(checks[name].reason(row) for name in said)
        return Reviews(reasons, fails[EMPTY])

    def stored(self) -> Stored:
        limits = {name: np.asarray(limit) for name, limit in self.limits.items()}
        return prefixed("norm", self.norm.stored()) | prefixed("limit", limits)

    @classmethod
    def restored(cls, kind: str, stored: Stored) -> Self:
        limits = {name: float(each) for name, each in part_of(stored, "limit").items()}
        return cls(NORMS[kind].restored(part_of(stored, "norm")), limits)


def _implies(first: str, second: str) -> bool:
    """Whether the second check says nothing new about a row that fails the first.

    With several inputs, a check's name is "input/check". `EMPTY` alone means that all are empty.
    `UNLIKE` is the general distance from the training rows, which any other fault explains.
    """
    if first == second:
        return False
    if first == EMPTY:
        return True
    first_input, _, first_check = first.rpartition("/")
    second_input, _, second_check = second.rpartition("/")
    if first_input != second_input:
        return False
    if first_check == "cut":
        return False
    return first_check == EMPTY or second_check == UNLIKE or (first_check, second_check) in _IMPLIED


def _limits(checked: Sequence[dict[str, Check]], flagged_share: float) -> dict[str, float]:
    """Each check's limit, from the checks of several sets of held-out rows."""
    scores = {name: np.concatenate([each[name].scores for each in checked]) for name in checked[0]}
    empty_checks = [name for name in scores if name.endswith(EMPTY)]
    limits = {name: _limit_for_empty(scores[name]) for name in empty_checks}
    for name in (name for name in scores if name not in empty_checks):
        if checked[0][name].is_fixed:
            limits[name] = checked[0][name].least_limit
            continue
        # An empty or missing input has no score that says anything.
        is_usable = ~np.isnan(scores[name])
        for empty in empty_checks:
            if _implies(empty, name):
                is_usable &= ~(scores[empty] > limits[empty])
        limits[name] = _limit(scores[name][is_usable], checked[0][name], flagged_share)
    return limits


def _limit_for_empty(scores: Array) -> float:
    """0 flags an empty input, which scores 1. But where most are empty, that is normal."""
    is_usual = (scores == 1).sum() > (scores == 0).sum()
    return 1.0 if is_usual else 0.0


def _limit(scores: Array, check: Check, flagged_share: float) -> float:
    """The formula at the top of this file."""
    if not len(scores):
        return check.least_limit
    shares = [0.5, 0.9, 1 - flagged_share]
    middle, high, top = np.quantile(scores.astype(np.float64), shares, method="lower")
    tail = _TAIL * (high - middle) if check.has_tail else 0
    return float(max(check.least_limit, top, high + tail))


def with_reason(reasons: Array, rows: Array, reason: str) -> Array:
    """The reviews, with a further reason in the rows of this mask."""
    found = reasons.copy()
    found[rows] = [f"{earlier}; {reason}" if earlier else reason for earlier in reasons[rows]]
    return found


def count_strange(reasons: Iterable[str]) -> int:
    """How many of these reviews call a row unlike the training rows. A long or hard one is not."""
    return sum(
        any(each and not each.endswith(ORDINARY_REVIEWS) for each in review.split("; "))
        for review in reasons
    )


def source_warnings(flagged: int, rows: int) -> list[str]:
    """A warning if so many of a file's rows need review that it seems to come from elsewhere."""
    if flagged < max(ANOTHER_SOURCE_ROWS, ANOTHER_SOURCE_SHARE * rows):
        return []
    return [
        f"{flagged} of {rows} rows need review, so this looks like another source than the "
        "training data, and its probabilities, intervals and referrals cannot be trusted. Read "
        "their reasons, and check how the data was recorded. If the rows are sound, label about "
        "100 of them and run rung calibrate."
    ]
