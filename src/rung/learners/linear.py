"""A cumulative link model by maximum likelihood: the proportional odds model."""

from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import Field

from rung._arrays import Array, namespace
from rung._range import Range
from rung.learners.base import ArrayPredictor, Fitted, Learner, Task
from rung.learners.link import fit_link, link_probabilities


@dataclass(frozen=True)
class LinearModel(ArrayPredictor):
    coefficients: Array
    cuts: Array

    def probabilities(self, *arrays: Any) -> Any:
        xp = namespace(matrix := arrays[0])
        scores = xp.astype(matrix, xp.float64) @ self.coefficients[:, None]
        return link_probabilities(scores[:, 0], self.cuts)


class Linear(Learner):
    predictor = LinearModel
    search_space: ClassVar = {"penalty": Range(1e-3, 100, log=True)}

    # By default just enough to keep the estimates finite where a column separates the levels.
    penalty: float = Field(1e-3, gt=0)

    def fit(self, task: Task) -> Fitted:
        matrix, weights = task.matrix, task.training_weights

        def fitted_on(rows: Array) -> LinearModel:
            data = matrix[rows], task.labels[rows], weights[rows]
            return LinearModel(*fit_link(*data, task.level_count, self.penalty))

        held_out = task.per_fold(lambda rows, held, _: fitted_on(rows).probabilities(matrix[held]))
        return Fitted(fitted_on(task.training_rows), task.pooled(held_out))
