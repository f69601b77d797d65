"""Ordinal gradient boosting: trees add up to one score, and raise the likelihood of a cumulative
link model on it. The link's cuts are fitted on held-out scores, again after every few trees."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from rung._core.arrays import Array
from rung._core.range import Range
from rung._core.threads import on_allowed_cores
from rung.decisions.link import fit_link, link_probabilities, tails
from rung.learners.base import Epoch, Fitted, Learner, Task, history_of, seed_for
from rung.learners.trees import MOST_DEPTH, Trees, grown, packed

_ROW_SHARE, _COLUMN_SHARE = 0.6, 0.5  # For each tree, and for each split.
_LEAF_ROWS = 5
_DAMPING, _LARGEST_STEP = 0.3, 2.0
_TREES_PER_EPOCH = 10
_PATIENCE, _LEAST_GAIN = 2, 1e-3  # It stops when so many epochs lower the loss by less.
_MOST_ROWS = 20_000  # Per tree, and for fitting the link.
_MOST_COLUMNS = 40  # Tried per split.


@dataclass(frozen=True)
class BoostedTrees(Trees):
    cuts: Array

    def probabilities(self, *arrays: Any) -> Any:
        return link_probabilities(self.sums(arrays[0])[:, 0], self.cuts)


class _Fold:
    """The trees of one fold, and the scores that they give its rows."""

    def __init__(self, task: Task, rows: Array, held: Array, seed: int) -> None:
        self.matrix, self.held_matrix = task.matrix[rows], task.matrix[held]
        self.labels, self.weights = task.labels[rows], task.training_weights[rows]
        self.scores, self.held_scores = np.zeros(len(rows)), np.zeros(len(held))
        self.directions = task.column_directions
        self.generator = np.random.RandomState(seed)
        self.trees: list[Any] = []
        self.values: list[Array] = []

    def grow(self, count: int, cuts: Array, rate: float, leaves: int) -> None:
        total, width = self.matrix.shape
        for _ in range(count):
            rows = self.generator.permutation(total)[: min(int(_ROW_SHARE * total) + 1, _MOST_ROWS)]
            below, above = tails(self.scores[rows], cuts, self.labels[rows])
            gradients = self.weights[rows] * (below - above)
            curvature = self.weights[rows] * (below * (1 - below) + above * (1 - above) + 1e-3)
            tree = grown(
                self.matrix[rows],
                gradients / curvature,
                curvature,
                self.generator,
                max_depth=min(MOST_DEPTH, leaves.bit_length() + 3),
                max_leaf_nodes=leaves,
                max_features=min(max(2, round(_COLUMN_SHARE * width)), width, _MOST_COLUMNS),
                min_samples_leaf=min(_LEAF_ROWS, total // 20 + 1),
                monotonic_cst=self.directions,
            )
            # A Newton step, damped where a leaf's rows say little.
            mass = tree.weighted_n_node_samples
            values = rate * tree.value[:, 0, 0] * mass / (mass + _DAMPING)
            if self.directions is not None:  # Damping by leaf could undo the leaves' order.
                values = rate * tree.value[:, 0, 0].clip(-_LARGEST_STEP, _LARGEST_STEP)
            self.scores += values[tree.apply(self.matrix)]
            self.held_scores += values[tree.apply(self.held_matrix)]
            self.trees.append(tree)
            self.values.append(values)


class Boosting(Learner):
    predictor = BoostedTrees
    search_space: ClassVar = {"rate": Range(0.04, 0.5, log=True), "leaves": Range(3, 64, log=True)}
    keeps_directions: ClassVar = True

    rate: float = Field(0.2, gt=0, le=1)
    leaves: float = Field(12, ge=2, le=4096)
    rounds: int = Field(1000, ge=1, le=100_000)  # The most trees per fold.

    def fit(self, task: Task) -> Fitted:
        """The folds grow side by side, so that their pooled validation rows say when to stop."""
        folds = [
            _Fold(task, *fold, seed_for(task.seed, index)) for index, fold in enumerate(task.folds)
        ]
        valid, count = task.validation_rows, task.level_count
        labels, weights = task.labels[valid], task.training_weights[valid]
        first = folds[0]
        cuts = fit_link(np.zeros((len(first.labels), 0)), first.labels, first.weights, count)[1]
        epochs: list[Epoch] = []
        links, losses, rising = [], [], np.ones(1) if task.directions else None
        for done in range(0, self.rounds, _TREES_PER_EPOCH):
            size = min(_TREES_PER_EPOCH, self.rounds - done)
            on_allowed_cores(
                partial(
                    _Fold.grow, count=size, cuts=cuts, rate=self.rate, leaves=round(self.leaves)
                ),
                folds,
            )
            scores = task.pooled([fold.held_scores for fold in folds])
            (stretch,), own_cuts = fit_link(scores[:, None], labels, weights, count, 0.01, rising)
            held_out = link_probabilities(stretch * scores, own_cuts)
            sample = task.folds[0][0][:_MOST_ROWS]
            trained = link_probabilities(stretch * first.scores[:_MOST_ROWS], own_cuts)
            epochs.append(Epoch(task.loss(trained, sample), held_out))
            links.append((stretch, own_cuts))
            losses.append(task.loss(held_out, valid))
            earlier = min(losses[:-_PATIENCE], default=np.inf)
            if min(losses[-_PATIENCE:]) > earlier - _LEAST_GAIN:
                break
            cuts = own_cuts / max(stretch, 0.1)

        best = int(np.argmin(losses))
        kept, (stretch, cuts) = (best + 1) * _TREES_PER_EPOCH, links[best]
        trees = [tree for fold in folds for tree in fold.trees[:kept]]
        values = [
            each[:, None] * stretch / len(folds) for fold in folds for each in fold.values[:kept]
        ]
        model = BoostedTrees(**packed(trees, values), cuts=cuts)
        return Fitted(model, epochs[best].held_out, lambda: history_of(task, epochs), best + 1)
