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

from rung._core.arrays import Array, namespace, product, sigmoid, softmax
from rung._core.range import Range
from rung._core.threads import allowed_threads
from rung.inputs.base import ArrayFeed
from rung.learners.base import Epoch, Fitted, Learner, Task, history_of
from rung.learners.chain_rule import log_probabilities
from rung.learners.trees import Trees, packed

_MOST_BANDS = 16  # The trees see neighbouring cuts as one, so many levels cost no more than 17.
_BINS, _SAMPLED_ROWS = 255, 50_000
_DEPTH = 14
_SMALL_TABLE, _MANY_EXAMPLES = 5000, 40_000
_MOST_CELLS = 250_000_000  # Of the examples of one fold, at eight bytes each.
_HIGHEST_RATE, _HIGHEST_QUICK_RATE = 0.25, 0.35
_QUICK_WORK = 5_000_000  # Examples times trees.
_EPOCHS = 5  # Of the learning curve.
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
    ranks: Array  # As `_category_ranks` gives them.

    def probabilities(self, *arrays: Any) -> Any:
        endings = np.arange(self.band_count, dtype=np.float32)[:, None]
        sums = self.sums(_with_ranks(arrays[0], self.ranks), endings)
        logits = namespace(sums).take(sums, self.bands, axis=1) + self.biases
        return softmax(log_probabilities(sigmoid(logits)))


def _category_ranks(task: Task) -> Array:
    """Each value's rank by its mean level, as (values of all categories, categories).

    A tree takes as long for each 0-or-1 column as for a whole category's ranks. A small table keeps
    those columns, since its ranks would tell too much about the validation rows.
    """
    rows = task.training_rows
    if not task.table or not task.table[1].categories or len(rows) < _SMALL_TABLE:
        return np.empty((0, 0), np.float32)
    sizes = [len(values) for values in task.table[1].categories.values()]
    sample = _sample(rows)
    has_value = task.matrix[sample, -sum(sizes) :]
    means = task.labels[sample] @ has_value / has_value.sum(0).clip(1)
    ranks = np.zeros((sum(sizes), len(sizes)), np.float32)
    for category, (start, end) in enumerate(pairwise([0, *np.cumsum(sizes)])):
        # An unknown value has no 1, so its rank is 0. That lies in the middle.
        ranks[start:end, category] = means[start:end].argsort().argsort() - (end - start - 1.5) / 2
    return ranks


def _with_ranks(matrix: Any, ranks: Any) -> Any:
    """The matrix with a column of ranks in the place of each category's 0-or-1 columns."""
    if not ranks.shape[0]:
        return matrix
    first = matrix.shape[1] - ranks.shape[0]
    parts = [matrix[:, :first], product(matrix[:, first:], ranks)]
    return namespace(matrix).concat(parts if first else parts[1:], axis=1)


def _sample(rows: Array) -> Array:
    return np.random.default_rng(0).permutation(rows)[:_SAMPLED_ROWS]


class Examples(NamedTuple):
    rows: Array
    cuts: Array
    is_above: Array
    weights: Array

    def at_most(self, count: int) -> "Examples":
        if len(self.rows) <= count:
            return self
        kept = np.random.default_rng(0).choice(len(self.rows), count, replace=False)
        return Examples(*(each[kept] for each in self))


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
    def of(cls, matrix: Array, sample: Array, bands: Array) -> Self:
        limits = np.full((matrix.shape[1] + 1, _BINS - 1), np.inf, np.float32)
        limits[-1] = np.arange(_BINS - 1)
        bins = np.empty(matrix.shape, np.uint8)
        for place, column in enumerate(matrix.T):
            values = np.unique(column[sample])
            if len(values) > _BINS:
                shares = np.linspace(0, 1, _BINS)
                values = np.unique(np.quantile(column[sample], shares, method="lower"))
            middles = (values[:-1] + values[1:]) / 2
            limits[place, : len(middles)] = middles
            bins[:, place] = middles.searchsorted(column)
        return cls(bins, bands, limits)

    def matrix_of(self, examples: Examples) -> Array:
        bands = self.bands.astype(np.uint8)[examples.cuts]
        return np.column_stack([self.bins.take(examples.rows, axis=0), bands]).astype(float)


class CornTrees(Learner):
    predictor = CornTreesModel
    search_space: ClassVar = {"rate": Range(0.03, 0.3, log=True), "leaves": Range(4, 64, log=True)}

    # By default, these follow the effort and the number of rows.
    rate: float | None = Field(None, gt=0, le=1)
    leaves: float | None = Field(None, ge=2, le=4096)
    rounds: int | None = Field(None, ge=1, le=100_000)  # The most trees per fold.

    def fit(self, task: Task) -> Fitted:
        cuts = _cut_fields(task)
        ranks = _category_ranks(task)
        matrix = _with_ranks(task.matrix, ranks)
        binned = Binned.of(matrix, _sample(task.training_rows), cuts["bands"])

        def model_of(folds: Sequence[list[_Tree]]) -> CornTreesModel:
            trees = [tree for fold in folds for tree in fold]
            values = [tree.values[:, None] / len(folds) for tree in trees]
            return CornTreesModel(**packed(trees, values), **cuts, ranks=ranks)

        def fold(rows: Array, held: Array, seed: int) -> list[_Tree]:
            training, validation = (stacked_examples(task, each, seed) for each in (rows, held))
            training = training.at_most(_MOST_CELLS // len(binned.limits))
            return self._grown(task, binned, training, validation, seed)

        per_fold = task.per_fold(fold)
        feed = ArrayFeed(task.matrix)

        def epoch(share: float) -> Epoch:
            """With this share of each fold's trees."""
            models = [model_of([trees[: math.ceil(share * len(trees))]]) for trees in per_fold]
            rows = _sample(task.folds[0][0])[:_SMALL_TABLE]
            return Epoch(task.loss(models[0].over(feed, rows), rows), task.over_folds(models, feed))

        def history() -> list[dict[str, float]]:
            earlier = (epoch(number / _EPOCHS) for number in range(1, _EPOCHS))
            return history_of(task, [*earlier, last])

        last = epoch(1)
        return Fitted(
            model_of(per_fold), last.held_out, None if task.is_quick else history, _EPOCHS
        )

    def _grown(
        self, task: Task, binned: Binned, training: Examples, held: Examples, seed: int
    ) -> list[_Tree]:
        """One fold's trees, as far as they lower the loss of its validation rows."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        usual = _usual_growth(task, len(training.rows))
        rate = self.rate or usual.rate
        booster = HistGradientBoostingClassifier(
            learning_rate=rate,
            max_iter=self.rounds or usual.rounds,
            max_leaf_nodes=round(self.leaves or usual.leaves),
            max_depth=_DEPTH,
            min_samples_leaf=min(_LEAF_EXAMPLES, len(training.rows) // 20 + 1),
            l2_regularization=_L2,
            max_features=_COLUMN_SHARE,
            early_stopping=True,
            n_iter_no_change=math.ceil(_PATIENCE / rate),
            tol=_LEAST_GAIN * (5 if len(task.training_rows) < _SMALL_TABLE else 1),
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


class _Growth(NamedTuple):
    rate: float
    leaves: int
    rounds: int


def _usual_growth(task: Task, examples: int) -> _Growth:
    rows = len(task.training_rows)
    # With more examples, a tree's values are surer, so a longer step loses next to nothing.
    rate = min(0.1 * max(1, examples / _MANY_EXAMPLES) ** 0.5, _HIGHEST_RATE)
    rate, leaves = (0.2, 12) if rows < _SMALL_TABLE else (rate, 63)
    if task.is_quick:
        rounds = max(rows // 500, min(_QUICK_WORK // examples, 120), 40)
        return _Growth(min(2 * rate, _HIGHEST_QUICK_RATE), leaves, min(rounds, 1000))
    return _Growth(rate, leaves, 1000)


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
