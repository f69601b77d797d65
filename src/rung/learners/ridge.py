"""Ridge regression of "is the level above k?" for every k, and a small model that turns its K - 1
answers into probabilities. The penalty and that model are both fitted on held-out rows.

A narrow table also gets random Fourier features, cos(w . x + b) with random w and b (Rahimi and
Recht 2007). They do what a kernel would, without keeping any training row in the model.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from rung._core.arrays import Array, Stored, namespace, product, softmax
from rung._core.range import Range
from rung._predictor import Predictor
from rung.inputs.text import Tokens
from rung.learners.base import ArrayPredictor, Fitted, Learner, Task
from rung.learners.closed_form import Solution, cumulative_targets, fit_logits, solve_dense
from rung.learners.hashed_words import HashedWords
from rung.learners.scaling import centre_and_spread, softened
from rung.learners.words import TermModel, Words

_FOURIER_FEATURES = 512  # Per fold.
_FOURIER_SCALE = 1 / 16  # At which that many have a variance of 1 together.
_LINEAR_SHARE = 0.3  # The variance of the columns themselves, together.
_DEGREES_OF_FREEDOM = 3
_MOST_FOURIER_COLUMNS = 200
_TRIALS, _TRIAL_FOURIER_FEATURES, _TRIAL_ROWS = 3, 256, 1500


@dataclass(frozen=True)
class RidgeModel(ArrayPredictor):
    """Logits that are linear in the standardised columns, and in any Fourier features."""

    centre: Array
    spread: Array
    frequencies: Array
    phases: Array
    weights: Array
    bias: Array

    def softened(self, matrix: Any) -> Any:
        return softened(matrix, self.centre, self.spread)

    @property
    def _linear_scale(self) -> float:
        return float((_LINEAR_SHARE / self.centre.shape[0]) ** 0.5) if self.phases.shape[0] else 1

    def expanded(self, matrix: Any) -> Any:
        xp, scaled = namespace(matrix), self.softened(matrix)
        if not self.phases.shape[0]:
            return scaled
        fourier = xp.cos(product(scaled, self.frequencies) + self.phases)
        return xp.concat([self._linear_scale * scaled, _FOURIER_SCALE * fourier], axis=1)

    def probabilities(self, *arrays: Any) -> Any:
        xp = namespace(arrays[0])
        return softmax(
            product(xp.astype(self.expanded(arrays[0]), xp.float64), self.weights) + self.bias
        )

    def column_slopes(self, matrix: Array, direction: Array) -> Array:
        """For each row, the slope of `expanded @ direction` by each softened column."""
        linear, fourier = np.split(direction, [len(self.centre)])
        by_feature = -np.sin(self.softened(matrix) @ self.frequencies + self.phases) * fourier
        return np.asarray(
            self._linear_scale * linear + _FOURIER_SCALE * by_feature @ self.frequencies.T
        )

    def slope(self, features: Array) -> Array:
        (probs,) = self.probabilities(features)
        levels = np.arange(len(probs))
        direction = self.weights @ (probs * (levels - probs @ levels))
        return np.asarray(self.column_slopes(features, direction) / self.spread)


class Ridge(Learner):
    predictor = RidgeModel
    search_space: ClassVar = {"shrinkage": Range(0.1, 10, log=True)}

    shrinkage: float = Field(1, gt=0, le=1e6)  # A factor on the penalty that validates best.
    waves: int | None = Field(None, ge=0, le=8192)  # Fourier features per fold.

    @classmethod
    def restored(cls, stored: Stored) -> Predictor:
        if "rarity" in stored:
            return HashedWords.restored(stored)
        return (TermModel if "terms" in stored else RidgeModel).restored(stored)

    def fit(self, task: Task) -> Fitted:
        if isinstance(task.featuriser.as_matrix(*task.feed.take(task.training_rows[:1])), Tokens):
            return Words(shrinkage=self.shrinkage).fit(task)
        plain, targets, width = _standardiser(task), cumulative_targets(task), task.matrix.shape[1]
        count = self.waves
        if count is None:
            count = _FOURIER_FEATURES if width <= _MOST_FOURIER_COLUMNS else 0

        def fold(rows: Array, held: Array, seed: int) -> tuple[RidgeModel, Solution]:
            model = _with_fourier_features(plain, count, task, rows, seed) if count else plain
            return model, solve_dense(
                lambda some: model.expanded(task.matrix[some]),
                targets,
                task.training_weights,
                rows,
                held,
            )

        models, solutions = zip(*task.per_fold(fold), strict=True)
        per_fold, bias, held_out = fit_logits(task, solutions, self.shrinkage)
        # The folds share the columns, and each brings Fourier features of its own.
        weights = np.vstack(
            [sum(each[:width] for each in per_fold), *(each[width:] for each in per_fold)]
        )
        joined = replace(
            plain,
            frequencies=np.hstack([each.frequencies for each in models]),
            phases=np.concatenate([each.phases for each in models]),
            weights=weights / len(models),
            bias=bias,
        )
        return Fitted(joined, held_out)


def _standardiser(task: Task) -> RidgeModel:
    nothing = np.empty(0, np.float32)
    frequencies = nothing.reshape(task.matrix.shape[1], 0)
    return RidgeModel(*centre_and_spread(task), frequencies, nothing, nothing, nothing)


def _with_fourier_features(
    plain: RidgeModel, count: int, task: Task, rows: Array, seed: int
) -> RidgeModel:
    """The model with `count` Fourier features drawn for these rows.

    Their frequencies are higher along the columns on which a trial fit depends, as in the recursive
    feature machines of Radhakrishnan et al.
    """
    generator = np.random.default_rng(seed)

    def drawn(count: int, relevance: Array) -> RidgeModel:
        # Student's t gives a Matern kernel, which is less smooth than the Gaussian one.
        directions = generator.normal(size=(len(relevance), count))
        directions /= np.sqrt(generator.chisquare(_DEGREES_OF_FREEDOM, count) / _DEGREES_OF_FREEDOM)
        frequencies = directions * np.sqrt(relevance / relevance.sum())[:, None]
        phases = generator.uniform(0, 2 * np.pi, count).astype(np.float32)
        return replace(plain, frequencies=frequencies.astype(np.float32), phases=phases)

    rows, relevance = generator.permutation(rows)[:_TRIAL_ROWS], np.ones(len(plain.centre))
    matrix, weights = task.matrix[rows], task.training_weights[rows, None].astype(np.float32)
    for _ in range(_TRIALS):
        trial = drawn(_TRIAL_FOURIER_FEATURES, relevance)
        expanded = trial.expanded(matrix)
        expanded -= np.average(expanded, 0, weights[:, 0])
        gram = expanded.T @ (weights * expanded) + 0.5 * np.eye(expanded.shape[1])
        direction = np.linalg.solve(gram, (weights * expanded).T @ task.labels[rows])
        slopes = trial.column_slopes(matrix, direction.astype(np.float32))
        relevance = (np.square(slopes, dtype=np.float64).mean(0) + 1e-12) ** 0.8
    return drawn(count, relevance)
