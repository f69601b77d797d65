"""Several targets on one featuriser, and what each may borrow from the others.

Each target has a blend of its own. One that borrows tilts its probabilities p by all targets'
expected levels m, with weights that were fitted on held-out rows:

    softmax(sharpness * log p_k + (m . weights) * k + bias_k)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rung._core.arrays import Array, ArrayRecord, Arrays, Stored, namespace, prefixed, softmax
from rung._predictor import Predictor
from rung.data.splits import folds_of_all
from rung.inputs.base import Feed
from rung.learners.base import Task
from rung.learners.blend import Blend

_FLOOR = 1e-4
_FOLDS, _FEWEST_ROWS, _MOST_CELLS = 5, 40, 200_000
_WEIGHT_SD = 1.0  # Of the prior, for levels and expected levels in units of their spread.


def expected_levels(probs: Sequence[Any]) -> Any:
    """Each target's expected level, as (rows, targets)."""
    xp = namespace(probs[0])
    scales = (xp.asarray(np.arange(each.shape[1], dtype=np.float64)[:, None]) for each in probs)
    return xp.concat([each @ scale for each, scale in zip(probs, scales, strict=True)], axis=1)


@dataclass(frozen=True)
class CrossTargetAdjustment(ArrayRecord):
    """What one target takes from the others."""

    sharpness: float
    weights: Array  # (targets, levels)
    bias: Array

    def apply(self, own: Any, levels: Any) -> Any:
        xp = namespace(own)
        tilt = levels @ xp.asarray(self.weights) + xp.asarray(self.bias)
        return softmax(self.sharpness * xp.log(own + _FLOOR) + tilt)

    @classmethod
    def fit(cls, own: Array, levels: Array, labels: Array, weights: Array) -> Self:
        from scipy.optimize import minimize

        (rows, count), width = own.shape, levels.shape[1]
        centre, spread = levels.mean(0), levels.std(0).clip(1e-3)
        scores, evidence = (levels - centre) / spread, np.log(own + _FLOOR)
        heights = (np.arange(count) - labels.mean()) / max(labels.std(), 0.1)
        truth = np.eye(count)[labels] * weights[:, None]
        start = np.r_[1, np.zeros(width + count)]
        precision = np.r_[4, np.full(width, _WEIGHT_SD**-2), np.ones(count)]

        def objective(values: Array) -> tuple[float, Array]:
            sharpness, slopes, bias = np.split(values, [1, 1 + width])
            probs = softmax(sharpness * evidence + np.outer(scores @ slopes, heights) + bias)
            error, offset = probs * weights[:, None] - truth, values - start
            slope = np.r_[(error * evidence).sum(), error @ heights @ scores, error.sum(0)]
            loss = precision @ offset**2 / 2 - (truth * np.log(probs + 1e-300)).sum()
            return loss / rows, (slope + precision * offset) / rows

        best = minimize(objective, start, jac=True, method="L-BFGS-B").x
        tilts = np.outer(best[1 : 1 + width] / spread, heights)
        return cls(float(best[0]), tilts, best[1 + width :] - centre @ tilts)


def loan_if_it_pays(
    task: Task, units: Array, own: Array, levels: Array, place: int
) -> CrossTargetAdjustment | None:
    """A loan for the target at `place`, if that lowers the RPS in a cross-validation.

    `own` and `levels` are held-out results for the task's validation rows. The rival is the same
    model without the other targets, so that a mere calibration does not count as a gain.
    """
    kept = np.random.default_rng(0).permutation(len(own))[: _MOST_CELLS // task.level_count]
    rows, own, levels = task.validation_rows[kept], own[kept], levels[kept]
    labels, weights, units = task.labels[rows], task.training_weights[rows], units[rows]
    if len(np.unique(units)) < _FEWEST_ROWS:
        return None
    is_reached = labels[:, None] <= np.arange(task.level_count)

    def errors(scores: Array) -> Array:
        probs = np.empty(own.shape)
        for held in folds_of_all(labels, units, _FOLDS, task.seed):
            rest = np.setdiff1d(np.arange(len(rows)), held)
            loan = CrossTargetAdjustment.fit(own[rest], scores[rest], labels[rest], weights[rest])
            probs[held] = loan.apply(own[held], scores[held])
        return np.asarray(weights * np.square(probs.cumsum(1) - is_reached).sum(1))

    gains = np.bincount(units, errors(levels[:, [place]]) - errors(levels))
    is_beyond_chance = gains.sum() > 0.5 * np.linalg.norm(gains)  # By half a standard error.
    return CrossTargetAdjustment.fit(own, levels, labels, weights) if is_beyond_chance else None


@dataclass(frozen=True)
class SideBySide(Blend):
    """The probabilities of all targets in one row, each target's after the last's."""

    blends: tuple[Blend, ...]
    loans: tuple[CrossTargetAdjustment | None, ...]
    level_counts: tuple[int, ...]

    @classmethod
    def of(
        cls,
        blends: Sequence[Blend],
        loans: Sequence[CrossTargetAdjustment | None],
        counts: Sequence[int],
    ) -> Self:
        named = [(f"target{place}", each) for place, each in enumerate(blends)]
        return cls(
            {f"{key}.{name}": one for key, each in named for name, one in each.members.items()},
            {f"{key}.{name}": one for key, each in named for name, one in each.shares.items()},
            tuple(blends),
            tuple(loans),
            tuple(counts),
        )

    def per_target(self, probabilities_of: Callable[[str], Any]) -> list[Any]:
        def own(place: int) -> Any:
            return self.blends[place].mixed(lambda name: probabilities_of(f"target{place}.{name}"))

        probs = [own(place) for place in range(len(self.blends))]
        if not any(self.loans):
            return probs
        # An exported graph may not know the widths by itself.
        probs = [
            namespace(each).reshape(each, (-1, count))
            for each, count in zip(probs, self.level_counts, strict=True)
        ]
        levels = expected_levels(probs)
        pairs = zip(probs, self.loans, strict=True)
        return [loan.apply(each, levels) if loan else each for each, loan in pairs]

    def mixed(self, probabilities_of: Callable[[str], Any]) -> Any:
        probs = self.per_target(probabilities_of)
        return namespace(probs[0]).concat(probs, axis=1)

    def stored(self) -> Stored:
        stored = super().stored()
        for place, loan in enumerate(self.loans):
            stored |= prefixed(f"target{place}.loan", loan.stored()) if loan else {}
        return stored


@dataclass(frozen=True)
class Borrowing(Blend):
    """One target's blend, with what it borrows."""

    everyone: SideBySide
    place: int

    @property
    def has_one_peak(self) -> bool:  # type: ignore[override]
        return False

    def probabilities(self, *arrays: Any) -> Any:
        members = self.everyone.members
        return self.everyone.per_target(lambda name: members[name].probabilities(*arrays))[
            self.place
        ]

    def over_with_features(
        self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None
    ) -> tuple[Array, Arrays]:
        return Predictor.over_with_features(self, feed, rows, advance)
