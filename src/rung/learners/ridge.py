"""Ridge regression of "is the level above k?" for every k, and a small model that turns its K - 1
answers into probabilities. The penalty and that model are both fitted on held-out rows.

A narrow table also gets random cosines of its columns (Rahimi and Recht 2007). They do what a
kernel would, without keeping any training row in the model.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from rung._arrays import Array, namespace, softmax
from rung._range import Range
from rung.inputs.text import Tokens
from rung.learners import words
from rung.learners.base import ArrayPredictor, Fitted, Learner, Predictor, Stored, Task
from rung.learners.closed_form import dense_solver, fit_answers

_WAVES = 512
_FREEDOM = 3
_STRAIGHT_SHARE = 0.3  # The variance of all columns together, where that of the waves is 1.
_REFINEMENTS = 3
# On wide data, grades come out better with less than the penalty of least squared error.
_LIGHTER_WITHOUT_WAVES = 0.3
_MOST_CURVED_COLUMNS = 200
_MOST_ROWS_FOR_SCALES = 3000


@dataclass(frozen=True)
class RidgeModel(ArrayPredictor):
    """Logits that are linear in the standardised columns, and in any waves over those."""

    centre: Array
    spread: Array
    frequencies: Array
    phases: Array
    weights: Array
    bias: Array

    def expanded(self, matrix: Any) -> Any:
        xp = namespace(matrix)
        scaled = xp.clip((matrix - self.centre) / self.spread, -1e4, 1e4)
        # Near the identity for usual values, and within 4 for any outlier.
        scaled = scaled / xp.sqrt(1 + scaled * scaled / 16)
        if not self.phases.shape[0]:
            return scaled
        waves = xp.cos(scaled @ self.frequencies + self.phases) * (2 / self.phases.shape[0]) ** 0.5
        return xp.concat([scaled * (_STRAIGHT_SHARE / self.centre.shape[0]) ** 0.5, waves], axis=1)

    def probabilities(self, *arrays: Any) -> Any:
        xp = namespace(arrays[0])
        return softmax(xp.astype(self.expanded(arrays[0]), xp.float64) @ self.weights + self.bias)

    def column_slopes(self, matrix: Array, direction: Array) -> Array:
        """For each row, the slope of `expanded @ direction` by each softened column."""
        width = len(self.centre)
        if not len(self.phases):
            return np.broadcast_to(direction, matrix.shape)
        factor = (_STRAIGHT_SHARE / width) ** 0.5
        angles = self.expanded(matrix)[:, :width] / factor @ self.frequencies + self.phases
        by_wave = -np.sin(angles) * (direction[width:] * (2 / len(self.phases)) ** 0.5)
        return np.asarray(factor * direction[:width] + by_wave @ self.frequencies.T)

    def slope(self, features: Array) -> Array:
        (probs,) = self.probabilities(features)
        levels = np.arange(len(probs))
        direction = self.weights @ (probs * (levels - probs @ levels))
        return np.asarray(self.column_slopes(features, direction) / self.spread)


class Ridge(Learner):
    predictor = RidgeModel
    search_space: ClassVar = {"shrinkage": Range(0.1, 10, log=True)}

    shrinkage: float = Field(1, gt=0, le=1e6)  # A factor on the penalty that validates best.
    waves: int | None = Field(None, ge=0, le=8192)  # Random cosines, which let it follow curves.

    @classmethod
    def restored(cls, stored: Stored) -> Predictor:
        return (words.WordModel if "rarity" in stored else RidgeModel).restored(stored)

    def fit(self, task: Task) -> Fitted:
        if isinstance(task.as_matrix(*task.feed.take(task.training_rows[:1])), Tokens):
            return words.fit_words(task, self.shrinkage)
        model = self._expansion(task)
        solver = dense_solver(lambda rows: model.expanded(task.matrix[rows]), task)
        factor = self.shrinkage * (1 if len(model.phases) else _LIGHTER_WITHOUT_WAVES)
        weights, bias, held_out = fit_answers(solver, task, factor)
        return Fitted(replace(model, weights=weights, bias=bias), held_out)

    def _expansion(self, task: Task) -> RidgeModel:
        generator = np.random.default_rng(task.seed)
        rows = generator.permutation(task.training_rows)
        sample, width = task.matrix[rows[: 2**24 // task.matrix.shape[1]]], task.matrix.shape[1]
        centre, spread = sample.mean(0), sample.std(0)
        # A column of 0 and 1 is left as it is, or its rare value would count as an outlier.
        is_mark = ((sample == 0) | (sample == 1)).all(0)
        # The floor keeps a nearly constant feature from turning rounding noise into signal.
        spread = np.where(is_mark, np.float32(0.5), spread.clip(0.05 * np.median(spread) + 1e-6))
        count = _WAVES * int(width <= _MOST_CURVED_COLUMNS) if self.waves is None else self.waves
        # Student's t gives a Matern kernel, which is less smooth than the Gaussian one.
        directions = generator.normal(size=(width, count)) / np.sqrt(
            generator.chisquare(_FREEDOM, count) / _FREEDOM
        )
        phases = generator.uniform(0, 2 * np.pi, count).astype(np.float32)

        def with_relevance(relevance: Array) -> RidgeModel:
            scales = np.sqrt(relevance / relevance.sum())
            frequencies = (directions * scales[:, None]).astype(np.float32)
            return RidgeModel(centre, spread, frequencies, phases, np.empty(0), np.empty(0))

        model = with_relevance(np.ones(width))
        rows = rows[:_MOST_ROWS_FOR_SCALES]
        # Waves are shortened along the columns on which a trial fit depends, as in the recursive
        # feature machines of Radhakrishnan et al. This sees validation rows, but learns little.
        for _ in range(_REFINEMENTS if count else 0):
            expanded = model.expanded(task.matrix[rows])
            expanded -= expanded.mean(0)
            gram = (expanded.T @ expanded).astype(np.float64)
            direction = np.linalg.solve(gram + np.eye(len(gram)), expanded.T @ task.labels[rows])
            relevance = np.square(model.column_slopes(task.matrix[rows], direction)).mean(0)
            model = with_relevance((relevance + 1e-12) ** 0.8)
        return model
