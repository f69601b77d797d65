"""Extremely randomised trees (Geurts et al. 2006) that give the distribution of a leaf's labels."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from rung._core.arrays import Array
from rung._core.range import Range
from rung.inputs.base import ArrayFeed
from rung.learners.base import Fitted, Learner, Task
from rung.learners.trees import Trees, grown, packed

_DEPTH = 16
_MOST_ROWS = 50_000  # Per tree, as is the next. They bound the time and the size of the model.
_MOST_VALUES = 50_000
_MOST_COLUMNS = 50  # Tried per split.
_IMAGINED_SHARE = 0.002  # Spread over all levels, so that none is impossible.


@dataclass(frozen=True)
class ForestModel(Trees):
    def probabilities(self, *arrays: Any) -> Any:
        shares = self.total(arrays[0]) / self.roots.shape[0]
        return (1 - _IMAGINED_SHARE) * shares + _IMAGINED_SHARE / self.values.shape[1]


class Forest(Learner):
    predictor = ForestModel
    search_space: ClassVar = {"leaf_rows": Range(1, 30, log=True)}

    trees: int = Field(200, ge=1, le=10_000)  # Over all folds.
    leaf_rows: float = Field(3, ge=1)

    def fit(self, task: Task) -> Fitted:
        matrix, count = task.matrix, task.level_count

        def fold(rows: Array, held: Array, seed: int) -> tuple[list[Any], list[Array], Array]:
            generator, trees, values = np.random.RandomState(seed), [], []
            for _ in range(math.ceil(self.trees / len(task.folds))):
                chosen = rows if len(rows) <= _MOST_ROWS else generator.choice(rows, _MOST_ROWS)
                part, labels = matrix[chosen], task.labels[chosen]
                weights = task.training_weights[chosen]
                tree = grown(
                    part,
                    labels,
                    weights,
                    generator,
                    splitter="random",
                    max_depth=_DEPTH,
                    max_features=min(matrix.shape[1], _MOST_COLUMNS),
                    min_samples_leaf=max(
                        round(self.leaf_rows), len(chosen) * count // _MOST_VALUES
                    ),
                )
                cells = tree.apply(part) * count + labels
                totals = np.bincount(cells, weights, tree.node_count * count).reshape(-1, count)
                trees.append(tree)
                values.append(totals / totals.sum(1, keepdims=True).clip(1e-300))
            model = ForestModel(**packed(trees, values))
            return trees, values, ArrayFeed(matrix).map(model.probabilities, held)

        trees, values, held_out = zip(*task.per_fold(fold), strict=True)
        model = ForestModel(**packed(list(chain(*trees)), list(chain(*values))))
        return Fitted(model, task.pooled(held_out))
