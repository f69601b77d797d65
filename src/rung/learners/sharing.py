"""Several targets on one featuriser, and what each may borrow from the others.

Each target has a blend of its own. One that borrows tilts its probabilities p by all targets'
expected levels m, with weights that were fitted on held-out rows:

    softmax(sharpness * log p_k + (m . weights) * k + bias_k)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rung._core.arrays import Array, ArrayRecord, Stored, namespace, prefixed, product, softmax
from rung.data.splits import folds_of_all
from rung.decisions.scored import Scored
from rung.learners.base import Task
from rung.learners.blend import Blend

_FLOOR = 1e-4
_FOLDS, _FEWEST_ROWS, _MOST_CELLS = 5, 40, 200_000
_WEIGHT_SD = 1.0  # Of the prior, for levels and expected levels in units of their spread.


def expected_levels(probs: Sequence[Any]) -> Any:
    """Each target's expected level, as (rows, targets)."""
    xp = namespace(probs[0])
    scales = (xp.asarray(np.arange(each.shape[1], dtype=np.float64)[:, None]) for each in probs)
    return xp.concat(
        [product(each, scale) for each, scale in zip(probs, scales, strict=True)], axis=1
    )


@dataclass(frozen=True)
class CrossTargetAdjustment(ArrayRecord):
    """What one target takes from the others."""

    sharpness: float
    weights: Array  # (targets, levels)
    bias: Array

    def apply(self, own: Any, levels: Any) -> Any:
        xp = namespace(own)
        tilt = product(levels, xp.asarray(self.weights)) + xp.asarray(self.bias)
        return softmax(self.sharpness * xp.log(own + _FLOOR) + tilt)

    @classmethod
    def fit(cls, scored: Scored, levels: Array) -> Self:
        from scipy.optimize import minimize

        rows, count = scored.probs.shape
        width = levels.shape[1]
        labels = scored.labels
        weights = scored.observations.weights
        centre = levels.mean(0)
        spread = levels.std(0).clip(1e-3)
        scores = (levels - centre) / spread
        evidence = np.log(scored.probs + _FLOOR)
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


def adjustment_if_it_pays(
    task: Task, own: Array, levels: Array, place: int
) -> CrossTargetAdjustment | None:
    """One for the target at `place`, if that lowers the RPS in a cross-validation.

    `own` and `levels` are held-out results for the task's validation rows. The rival is the same
    model without the other targets, so that a mere calibration does not count as a gain.
    """
    kept = np.random.default_rng(0).permutation(len(own))[: _MOST_CELLS // task.level_count]
    weights = task.training_weights[task.validation_rows]
    scored = Scored.of_probs(task.validation.with_weights(weights), own).take(kept)
    observations = scored.observations
    levels = levels[kept]
    if observations.group_count < _FEWEST_ROWS:
        return None

    def losses(scores: Array) -> Array:
        probs = np.empty(scored.probs.shape)
        for held in folds_of_all(observations, _FOLDS, task.seed):
            rest = np.setdiff1d(np.arange(len(scored)), held)
            adjustment = CrossTargetAdjustment.fit(scored.take(rest), scores[rest])
            probs[held] = adjustment.apply(scored.probs[held], scores[held])
        return Scored.of_probs(observations, probs).row_losses("rps")

    by_row = observations.weights * (losses(levels[:, [place]]) - losses(levels))
    gains = np.bincount(observations.group_numbers, by_row)
    is_beyond_chance = gains.sum() > 0.5 * np.linalg.norm(gains)  # By half a standard error.
    return CrossTargetAdjustment.fit(scored, levels) if is_beyond_chance else None


@dataclass(frozen=True)
class SideBySide(Blend):
    """The probabilities of all targets in one row, each target's after the last's."""

    blends: tuple[Blend, ...]
    adjustments: tuple[CrossTargetAdjustment | None, ...]
    level_counts: tuple[int, ...]

    def per_target(self, probabilities_of: Callable[[str], Any]) -> list[Any]:
        def own(place: int) -> Any:
            return self.blends[place].mixed(lambda name: probabilities_of(f"target{place}.{name}"))

        probs = [own(place) for place in range(len(self.blends))]
        if not any(self.adjustments):
            return probs
        # An exported graph may not know the widths by itself.
        probs = [
            namespace(each).reshape(each, (-1, count))
            for each, count in zip(probs, self.level_counts, strict=True)
        ]
        levels = expected_levels(probs)
        pairs = zip(probs, self.adjustments, strict=True)
        return [
            adjustment.apply(each, levels) if adjustment else each for each, adjustment in pairs
        ]

    def mixed(self, probabilities_of: Callable[[str], Any]) -> Any:
        probs = self.per_target(probabilities_of)
        return namespace(probs[0]).concat(probs, axis=1)

    def stored(self) -> Stored:
        stored = super().stored()
        for place, adjustment in enumerate(self.adjustments):
            stored |= prefixed(f"target{place}.loan", adjustment.stored()) if adjustment else {}
        return stored


def joined_blends(
    blends: Sequence[Blend],
    adjustments: Sequence[CrossTargetAdjustment | None],
    level_counts: Sequence[int],
) -> Blend:
    """The blend whose probabilities are those of all targets. A sole target's is its own."""
    if len(blends) == 1:
        return blends[0]
    named = [(f"target{place}", blend) for place, blend in enumerate(blends)]
    return SideBySide(
        {f"{key}.{name}": one for key, blend in named for name, one in blend.members.items()},
        {f"{key}.{name}": one for key, blend in named for name, one in blend.shares.items()},
        tuple(blends),
        tuple(adjustments),
        tuple(level_counts),
    )
