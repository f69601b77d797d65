"""CORN (Shi, Cao and Raschka 2023) with gradient-boosted trees in the place of its network.

A row at level y is an example for each cut k up to y, with k as a further column and the answer to
"is y above k?". One classifier learns from all these examples, and the chain rule turns its answers
into the levels' probabilities.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from rung._core.arrays import Array, namespace, sigmoid, softmax
from rung._core.range import Range
from rung._core.threads import allowed_threads
from rung.inputs.base import ArrayFeed
from rung.learners.base import Fitted, Learner, Task
from rung.learners.chain_rule import log_probabilities
from rung.learners.trees import Trees, packed

_MOST_BANDS = 16  # The trees see neighbouring cuts as one, so many levels cost no more than 17.
_BINS, _SAMPLED_ROWS = 255, 50_000
_DEPTH = 14
_USUAL, _QUICK = (0.1, 63), (0.25, 31)  # The rate and the leaves.
_SMALL_TABLE, _LEAVES_IF_SMALL = 5000, 12
_LEAF_EXAMPLES = 20
_L2 = 1.0
_COLUMN_SHARE = 0.5  # For each split.
# It stops when trees whose rates add up to this have lowered the loss by less than that.
_PATIENCE, _LEAST_GAIN = 2.2, 3e-4


@dataclass(frozen=True)
class CornTreesModel(Trees):
    bands: Array  # For each cut, the value of the further column.
    biases: Array  # For each cut, how far its log odds lie from those of its band.
    band_count: int

    def probabilities(self, *arrays: Any) -> Any:
        endings = np.arange(self.band_count, dtype=np.float32)[:, None]
        sums = self.sums(arrays[0], endings)
        logits = namespace(sums).take(sums, self.bands, axis=1) + self.biases
        return softmax(log_probabilities(sigmoid(logits)))


class Examples(NamedTuple):
    rows: Array
    cuts: Array
    is_above: Array
    weights: Array


class _Tree(NamedTuple):
    """In the form that `packed` takes."""

    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array
    values: Array
    node_count: int
    max_depth: int


def stacked_examples(task: Task, rows: Array, seed: int) -> Examples:
    """A row passes the cuts far below its level with ease, so a sample of those stands for all.

    It has one cut from each of the distances 1, 2, 3 to 4, 5 to 8, and so on.
    """
    generator = np.random.default_rng(seed)
    stopped = rows[task.labels[rows] < task.level_count - 1]
    parts = [(stopped, task.labels[stopped], np.ones(len(stopped)))]
    for nearer, furthest in pairwise([0, *2 ** np.arange(task.level_count.bit_length() + 1)]):
        own = rows[task.labels[rows] > nearer]
        choices = task.labels[own].clip(max=furthest) - nearer
        distances = nearer + 1 + generator.integers(choices)
        parts.append((own, task.labels[own] - distances, choices))
    rows, cuts, counts = map(np.concatenate, zip(*parts, strict=True))
    return Examples(rows, cuts, task.labels[rows] > cuts, counts * task.training_weights[rows])


class Binned(NamedTuple):
    """The rows in bins. With weights, scikit-learn takes longer to find those than to grow."""

    bins: Array
    bands: Array
    limits: Array  # For each column and bin, its highest value. The last column is the band.

    @classmethod
    def of(cls, task: Task, bands: Array) -> Self:
        sample = np.random.default_rng(0).permutation(task.training_rows)[:_SAMPLED_ROWS]
        limits = np.full((task.matrix.shape[1] + 1, _BINS - 1), np.inf, np.float32)
        limits[-1] = np.arange(_BINS - 1)
        bins = np.empty(task.matrix.shape, np.uint8)
        for place, column in enumerate(task.matrix.T):
            values = np.unique(column[sample])
            if len(values) > _BINS:
                shares = np.linspace(0, 1, _BINS)
                values = np.unique(np.quantile(column[sample], shares, method="lower"))
            middles = (values[:-1] + values[1:]) / 2
            limits[place, : len(middles)] = middles
            bins[:, place] = middles.searchsorted(column)
        return cls(bins, bands, limits)

    def matrix_of(self, examples: Examples) -> Array:
        return np.column_stack([self.bins[examples.rows], self.bands[examples.cuts].astype(float)])


class CornTrees(Learner):
    predictor = CornTreesModel
    search_space: ClassVar = {"rate": Range(0.03, 0.3, log=True), "leaves": Range(4, 64, log=True)}

    # By default, these two follow the effort and the number of rows.
    rate: float | None = Field(None, gt=0, le=1)
    leaves: float | None = Field(None, ge=2, le=4096)
    rounds: int = Field(1000, ge=1, le=100_000)  # The most trees per fold.

    def fit(self, task: Task) -> Fitted:
        cuts = _cut_fields(task)
        binned = Binned.of(task, cuts["bands"])

        def model_of(folds: Sequence[list[_Tree]]) -> CornTreesModel:
            trees = [tree for fold in folds for tree in fold]
            values = [tree.values[:, None] / len(folds) for tree in trees]
            return CornTreesModel(**packed(trees, values), **cuts)

        def fold(rows: Array, held: Array, seed: int) -> tuple[list[_Tree], Array]:
            training, validation = (stacked_examples(task, each, seed) for each in (rows, held))
            trees = self._grown(task, binned, training, validation, seed)
            return trees, model_of([trees]).over(ArrayFeed(task.matrix), held)

        per_fold, held_out = zip(*task.per_fold(fold), strict=True)
        return Fitted(model_of(per_fold), task.pooled(held_out))

    def _grown(
        self, task: Task, binned: Binned, training: Examples, held: Examples, seed: int
    ) -> list[_Tree]:
        """One fold's trees, as far as they lower the loss of its validation rows."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        rate, leaves = _QUICK if task.featuriser.options.effort == "quick" else _USUAL
        rate = self.rate or rate
        if len(task.training_rows) < _SMALL_TABLE:
            leaves = _LEAVES_IF_SMALL
        booster = HistGradientBoostingClassifier(
            learning_rate=rate,
            max_iter=self.rounds,
            max_leaf_nodes=round(self.leaves or leaves),
            max_depth=_DEPTH,
            min_samples_leaf=min(_LEAF_EXAMPLES, len(training.rows) // 20 + 1),
            l2_regularization=_L2,
            max_features=_COLUMN_SHARE,
            early_stopping=True,
            n_iter_no_change=math.ceil(_PATIENCE / rate),
            tol=_LEAST_GAIN,
            random_state=seed,
        )
        with threadpool_limits(max(1, allowed_threads() // len(task.folds)), "openmp"):
            booster.fit(
                binned.matrix_of(training),
                training.is_above,
                training.weights,
                X_val=binned.matrix_of(held),
                y_val=held.is_above,
                sample_weight_val=held.weights,
            )
        return _trees_of(booster, binned.limits)


def _cut_fields(task: Task) -> dict[str, Any]:
    rows = task.training_rows
    counts = np.bincount(task.labels[rows], task.training_weights[rows], task.level_count) + 0.1
    stopping = counts[:-1]
    passing = counts[::-1].cumsum()[::-1][1:]
    bands = np.arange(len(passing))
    if len(bands) > _MOST_BANDS:
        # Half by their number and half by their rows, so that a long tail gets bands too.
        shares = (bands / len(bands) + 1 - (passing + stopping) / counts.sum()) / 2
        bands = np.unique(np.floor(shares * _MOST_BANDS), return_inverse=True)[1]
    odds_of_bands = np.bincount(bands, passing) / np.bincount(bands, stopping)
    biases = np.log(passing / stopping / odds_of_bands[bands])
    return {"bands": bands, "biases": biases, "band_count": len(odds_of_bands)}


def _trees_of(booster: Any, limits: Array) -> list[_Tree]:
    """scikit-learn has no public view of these trees. The first takes in the starting value."""
    count = 1 + booster.validation_score_[1:].argmax()
    trees: list[_Tree] = []
    for (predictor,) in booster._predictors[:count]:
        nodes = predictor.nodes
        left, right = (
            np.where(nodes["is_leaf"], -1, nodes[side].astype(int)) for side in ("left", "right")
        )
        start = 0 if trees else booster._baseline_prediction.item()
        trees.append(
            _Tree(
                children_left=left,
                children_right=right,
                feature=nodes["feature_idx"],
                threshold=limits[nodes["feature_idx"], nodes["num_threshold"].astype(int)],
                values=nodes["value"] + start,
                node_count=len(nodes),
                max_depth=int(nodes["depth"].max()),
            )
        )
    return trees
