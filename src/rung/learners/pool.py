"""The base models of several inputs, and nothing else: a weighted product of their probabilities.

It has one weight for each, so few rows suffice, and it can fall back on the best one alone.
That keeps an input that says nothing from making a blend worse.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from rung._core.arrays import Array, namespace, sigmoid, softmax
from rung.inputs.table import Slot
from rung.learners.base import ArrayPredictor, Fitted, Learner, Task


@dataclass(frozen=True)
class PooledScores(ArrayPredictor):
    places: Array  # In the matrix, of each base model's log odds of being above each level.
    centre: Array
    spread: Array
    weights: Array
    bias: Array

    def evidence(self, matrix: Any) -> Any:
        """The log probabilities, as (rows, base models, levels)."""
        xp = namespace(matrix)
        scaled = xp.astype(xp.take(matrix, xp.reshape(self.places, (-1,)), axis=1), xp.float64)
        below = sigmoid(-(xp.reshape(scaled, (-1, *self.places.shape)) * self.spread + self.centre))
        edge = xp.zeros_like(below[:, :, :1])
        padded = xp.concat([edge, below, edge + 1], axis=2)
        return xp.log(xp.clip(padded[:, :, 1:] - padded[:, :, :-1], 0.0, 1.0) + 1e-3)

    def probabilities(self, *arrays: Any) -> Any:
        weighted = self.evidence(arrays[0]) * self.weights[:, None]
        return softmax(namespace(weighted).sum(weighted, axis=1) + self.bias)


class Pool(Learner):
    predictor = PooledScores
    keeps_directions: ClassVar = True  # It reads none of the table's own columns.
    needs_base_models: ClassVar = True

    def fit(self, task: Task) -> Fitted:
        from scipy.optimize import minimize

        assert task.table
        table, count = task.table[1], task.level_count
        names = [
            part
            for column in table.numbers
            if column.name in task.scored_columns
            for part in column.parts
        ]
        odds = np.reshape(names, (-1, count))[:, 1:]  # Each one's first score is their mean.
        places = np.array([[table.slots[Slot("number", name)] for name in each] for each in odds])
        scales = np.array([[table.unscaled(name) for name in each] for each in odds])
        start = np.r_[np.full(len(odds), 1 / len(odds)), np.zeros(count)]
        blank = PooledScores(places, scales[..., 0], scales[..., 1], *np.split(start, [len(odds)]))
        evidence = blank.evidence(task.matrix)

        def fitted_on(rows: Array) -> PooledScores:
            usual, weights = evidence[rows].mean(0), task.training_weights[rows, None]
            own, truth = evidence[rows] - usual, np.eye(count)[task.labels[rows]] * weights
            level = usual.mean(0)  # So that the weights turn about the mean evidence.

            def objective(values: Array) -> tuple[float, Array]:
                probs = softmax(values[: len(odds)] @ own + level + values[len(odds) :])
                error, offset = probs * weights - truth, values - start
                slope = np.r_[np.einsum("nrk,nk->r", own, error), error.sum(0)] + offset
                return offset @ offset / 2 - (truth * np.log(probs + 1e-300)).sum(), slope

            bounds = [(0, None)] * len(odds) + [(None, None)] * count
            best, bias = np.split(
                minimize(objective, start, jac=True, bounds=bounds).x, [len(odds)]
            )
            return replace(blank, weights=best, bias=level + bias - best @ usual)

        held_out = task.per_fold(
            lambda rows, held, _: fitted_on(rows).probabilities(task.matrix[held])
        )
        return Fitted(fitted_on(task.training_rows), task.pooled(held_out))
