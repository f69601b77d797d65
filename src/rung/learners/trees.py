"""Trees as plain arrays, whoever grew them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rung._core.arrays import Array, gather, namespace, picked
from rung.learners.base import ArrayPredictor
from rung.learners.leaf_masks import LeafMasks, Leaves

MOST_DEPTH = 20
_VALUES_AT_ONCE = 2048  # Per row.
_ROWS_OF_A_BATCH = 256
_COLUMNS_OF_A_STEP = 30
_NO_ENDING = np.empty((1, 0), np.float32)


@dataclass(frozen=True)
class Trees(ArrayPredictor):
    """Nodes are numbered through all trees. A leaf is its own child, so a row waits there."""

    roots: Array
    column: Array
    limit: Array
    children: Array  # At twice a node's number for values up to its limit, and next for the rest.
    leaf: Array  # A leaf's row in `values`.
    values: Array
    depth: int

    def __post_init__(self) -> None:
        if not 0 <= self.depth <= MOST_DEPTH:
            raise ValueError(f"its trees have a depth of {self.depth}")

    def sums(self, matrix: Any, endings: Array = _NO_ENDING) -> Any:
        """For trees with one number in a leaf: `total` of each row with each of the `endings`.

        Those are rows of further columns. The result has the shape (rows, endings).
        """
        if not isinstance(matrix, np.ndarray):
            return self._traced_sums(matrix, endings)
        if self._masks:
            return self._masks.sums(matrix, endings)
        whole = (np.hstack([matrix, np.tile(each, (len(matrix), 1))]) for each in endings)
        return np.hstack([self.total(each) for each in whole])

    @cached_property
    def _masks(self) -> LeafMasks | None:
        leaves = Leaves.of(self.roots, self.children, self.depth)
        # A mask is looked up for every column, so over many of those a walk is quicker.
        if not leaves.fit_in_masks or len(np.unique(self.column)) > _COLUMNS_OF_A_STEP * self.depth:
            return None
        values = self.values[self.leaf, 0]
        return LeafMasks.of(leaves, self.children[::2], self.column, self.limit, values)

    def _traced_sums(self, matrix: Any, endings: Array) -> Any:
        """By ONNX's own operator for trees. It takes every node as a split, a sole leaf too."""
        from spox.opset.ai.onnx.ml import v5

        constants: Any = self.roots, self.column, self.limit, self.children, self.leaf, self.values
        roots, column, limit, children, leaf, values = (each.unwrap_numpy() for each in constants)
        is_leaf = children[::2] == np.arange(len(column))
        splits = np.union1d(np.flatnonzero(~is_leaf), roots)
        left, right = children[2 * splits], children[2 * splits + 1]
        numbers = np.where(is_leaf, leaf, splits.searchsorted(np.arange(len(column))))
        xp = namespace(matrix)
        whole = xp.astype(matrix, xp.float64)[:, None, :]
        if endings.size:
            padded = np.pad(endings.astype(float), [(0, 0), (matrix.shape[1], 0)])
            zeros = xp.zeros_like(whole[:, :, :1]) + xp.asarray(np.zeros(endings.shape[1]))
            whole = xp.concat([whole, zeros], axis=2) + xp.asarray(padded)
        sums = v5.tree_ensemble(
            xp.reshape(whole, (-1, matrix.shape[1] + endings.shape[1])).unwrap_spox(),
            tree_roots=splits.searchsorted(roots).tolist(),
            nodes_featureids=column[splits].tolist(),
            nodes_splits=limit[splits].astype(float),
            nodes_modes=np.zeros(len(splits), np.uint8),  # The true branch is for "up to".
            nodes_truenodeids=numbers[left].tolist(),
            nodes_trueleafs=is_leaf[left].astype(int).tolist(),
            nodes_falsenodeids=numbers[right].tolist(),
            nodes_falseleafs=is_leaf[right].astype(int).tolist(),
            leaf_weights=values[:, 0].astype(float),
            leaf_targetids=[0] * len(values),
            n_targets=1,
        )
        return xp.reshape(xp.asarray(sums), (-1, len(endings)))

    def total(self, matrix: Any) -> Any:
        """The sum of the values of the leaves that each row reaches, as (rows, width)."""
        xp, total = namespace(matrix), 0.0
        # With few rows, as a server has, each step's fixed cost counts for more than its memory.
        at_once = int(np.clip(_VALUES_AT_ONCE // self.values.shape[1], 1, 128))
        at_once *= max(1, _ROWS_OF_A_BATCH // max(len(matrix), 1)) if xp is np else 4
        zeros = xp.zeros_like(matrix[:, :1], dtype=xp.int32)
        for start in range(0, self.roots.shape[0], at_once):
            nodes = zeros + self.roots[start : min(start + at_once, self.roots.shape[0])]
            for _ in range(self.depth):
                is_above = picked(matrix, gather(self.column, nodes)) > gather(self.limit, nodes)
                nodes = gather(self.children, nodes + nodes + is_above.astype(xp.int32))
            reached = gather(self.values, gather(self.leaf, nodes))
            total = total + xp.sum(reached, axis=1, dtype=xp.float64)
        return total


def packed(trees: Sequence[Any], values: Sequence[Array]) -> dict[str, Any]:
    """The fields of `Trees`, from scikit-learn's `tree_` objects and a row of values per node."""
    sizes = np.array([tree.node_count for tree in trees])
    roots = sizes.cumsum() - sizes
    left, right, column, limit = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold")
    )
    is_leaf = left < 0
    children = np.column_stack([left, right]) + roots.repeat(sizes)[:, None]
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    # Rounded down, so that a float32 value falls on the side on which it fell in training.
    rounded = limit.astype(np.float32)
    rounded = np.where(rounded > limit, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return {
        "roots": roots.astype(np.int32),
        "column": column.clip(min=0).astype(np.int32),
        "limit": rounded,
        "children": children.ravel().astype(np.int32),
        "leaf": (is_leaf.cumsum() - 1).clip(min=0).astype(np.int32),
        "values": np.concatenate(values)[is_leaf].astype(np.float32),
        "depth": max(tree.max_depth for tree in trees),
    }


def grown(
    matrix: Array, targets: Array, weights: Array, generator: np.random.RandomState, **shape: Any
) -> Any:
    """One regression tree. The input is not checked again, which takes as long as a small tree."""
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    with config_context(skip_parameter_validation=True, assume_finite=True):
        tree = DecisionTreeRegressor(random_state=generator, **shape)
        return tree.fit(matrix, targets, weights, check_input=False).tree_
