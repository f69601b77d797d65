"""Adding up small trees without walking them, as QuickScorer does (Lucchese et al. 2015).

A tree's leaves are the bits of one integer, from left to right. A split that sends a row to the
right rules out the leaves on its left, and the row ends in the first leaf that no split rules out.
What a column rules out depends only on the two limits between which its value lies. That is looked
up, for many trees at once, which NumPy does far more quickly than it walks.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from rung._core.arrays import Array

_MOST_LEAVES = 64
_BLOCK = 128  # Trees. Each block has a table of its own limits, which then fits the cache.
_MASKS_AT_ONCE = 2**18
_LOWEST = -1e300


class Leaves(NamedTuple):
    """For each node: its tree, and the place of its first leaf and the number of its leaves."""

    tree: Array
    first: Array
    number: Array

    @classmethod
    def of(cls, roots: Array, children: Array, depth: int) -> Self:
        left, right = children[::2], children[1::2]
        tree, first, count = np.zeros((3, len(left)), np.int64)
        tree[roots] = np.arange(len(roots))
        splits_by_depth = []
        nodes = roots
        for _ in range(depth):
            splits = nodes[left[nodes] != nodes]
            splits_by_depth.append(splits)
            nodes = np.r_[left[splits], right[splits]]
        count += 1
        for splits in reversed(splits_by_depth):
            count[splits] = count[left[splits]] + count[right[splits]]
        for splits in splits_by_depth:
            tree[left[splits]] = tree[right[splits]] = tree[splits]
            first[left[splits]] = first[splits]
            first[right[splits]] = first[splits] + count[left[splits]]
        return cls(tree, first, count)

    @property
    def fit_in_masks(self) -> bool:
        return bool(self.number.max() <= _MOST_LEAVES)


@dataclass(frozen=True)
class LeafMasks:
    columns: Array  # Those that any tree splits on.
    # Each range's column and lower limit, as one complex number. NumPy sorts those part by part.
    ranges: Array
    mask_rows: Array  # (ranges, blocks): the row in `masks`.
    masks: Array  # (rows, trees of a block)
    values: Array  # (blocks, trees of a block, leaves)

    @classmethod
    def of(cls, leaves: Leaves, left: Array, column: Array, limit: Array, value: Array) -> Self:
        """Each array has an entry for each node."""
        is_leaf = leaves.number == 1
        block, place = np.divmod(leaves.tree, _BLOCK)
        values = np.zeros((block.max() + 1, _BLOCK, leaves.number.max()))
        values[block[is_leaf], place[is_leaf], leaves.first[is_leaf]] = value[is_leaf]

        splits = np.flatnonzero(~is_leaf)
        kind = np.min_scalar_type(2 ** values.shape[2] - 1)
        ones = (kind.type(1) << leaves.number[left[splits]].astype(kind)) - kind.type(1)
        kept = ~(ones << leaves.first[splits].astype(kind))
        columns = np.unique(column[splits])
        keys = np.r_[columns + 1j * _LOWEST, column[splits] + 1j * limit[splits].astype(float)]
        ranges, own_ranges = np.unique(keys, return_inverse=True)
        starts, own_ranges = np.split(own_ranges, [len(columns)])

        tables: list[Array] = []
        mask_rows = np.empty((len(ranges), len(values)), np.int32)
        for number in range(len(values)):
            own = block[splits] == number
            used = np.union1d(starts, own_ranges[own])
            table = np.full((len(used), _BLOCK), np.iinfo(kind).max, kind)
            cells = used.searchsorted(own_ranges[own]), place[splits[own]]
            np.bitwise_and.at(table, cells, kept[own])
            for start, end in pairwise([*used.searchsorted(starts), len(used)]):
                np.bitwise_and.accumulate(table[start:end], out=table[start:end])
            rows = used.searchsorted(np.arange(len(ranges)), side="right") - 1
            mask_rows[:, number] = sum(map(len, tables)) + rows
            tables.append(table)
        return cls(columns, ranges, mask_rows, np.concatenate(tables), values)

    def sums(self, matrix: Array, endings: Array) -> Array:
        """As `Trees.sums`."""
        width = matrix.shape[1]
        block_count, _, leaf_count = self.values.shape
        of_rows = self._ranges_of(matrix, self.columns[self.columns < width], 0)
        of_endings = self._ranges_of(endings, self.columns[self.columns >= width], width)
        ending_masks = np.bitwise_and.reduce(self.masks[self.mask_rows[of_endings]])
        before_first_leaf = np.arange(-1, self.values.size - 1, leaf_count).reshape(-1, _BLOCK)

        # One block's rows follow each other, so that its table stays in the cache.
        blocks, rows = np.divmod(np.arange(block_count * len(matrix)), max(len(matrix), 1))
        sums = np.empty((len(endings), len(rows)))
        step = max(8, _MASKS_AT_ONCE // _BLOCK // (len(of_rows) + 4 * len(endings)))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            mask_rows = self.mask_rows[of_rows[:, rows[part]], blocks[part]]
            masks = np.bitwise_and.reduce(self.masks.take(mask_rows, axis=0))
            masks = masks & ending_masks.take(blocks[part], axis=1)
            masks ^= masks - masks.dtype.type(1)  # All bits up to the lowest that was set.
            places = before_first_leaf[blocks[part]] + np.bitwise_count(masks)
            sums[:, part] = self.values.take(places).sum(2)
        return np.asarray(sums.reshape(len(endings), block_count, -1).cumsum(1)[:, -1].T)

    def _ranges_of(self, matrix: Array, columns: Array, first_column: int) -> Array:
        """The range that holds each value, as (columns, rows)."""
        keys = np.empty((len(columns), len(matrix)), complex)
        keys.real = columns[:, None]
        keys.imag = matrix.T[columns - first_column]
        return np.asarray(self.ranges.searchsorted(keys) - 1)
