"""Shapley values against one typical row (Sundararajan and Najmi 2020).

A row is reached from the typical one by changing a column at a time, and each column gets the mean
of its steps over many orders. Every order ends at the row, so the values add up exactly however few
are tried. Each is paired with its reverse, which is exact for interactions of two columns.
"""

from collections.abc import Callable
from functools import cache
from itertools import permutations

import numpy as np

from rung._core.arrays import Array, Arrays

Places = dict[str, tuple[int, slice]]
_MOST_EXACT_COLUMNS = 6
_STEPS_PER_ROW = 100
_CELLS_AT_ONCE = 2**21


@cache
def _paths(count: int) -> tuple[Array, Array, Array]:
    """The sets of columns to evaluate, and for each order and column, the set before and after."""
    if count <= _MOST_EXACT_COLUMNS:
        ranks = np.array(list(permutations(range(count))))
    else:
        generator = np.random.default_rng(0)
        drawn = [generator.permutation(count) for _ in range(max(1, _STEPS_PER_ROW // (2 * count)))]
        ranks = np.r_[drawn, count - 1 - np.array(drawn)]
    sets = ranks[:, None, :] < np.arange(count + 1)[:, None]
    distinct, places = np.unique(
        np.packbits(sets, 2).reshape(len(ranks) * (count + 1), -1), axis=0, return_inverse=True
    )
    steps = places.reshape(len(ranks), count + 1)
    before, after = (np.take_along_axis(steps, ranks + shift, 1) for shift in (0, 1))
    return np.unpackbits(distinct, 1, count).astype(bool), before, after


def contributions(
    outcome: Callable[..., Array], arrays: Arrays, typical: Arrays, places: Places
) -> Array:
    """Shapley values, (rows, columns, ...), of each number that `outcome` gives for a row.

    A row's add up to its outcome less the typical row's.
    """
    sets, before, after = _paths(len(places))
    owners = [np.zeros(array.shape[1], int) for array in arrays]
    for column, (which, place) in enumerate(places.values()):
        owners[which][place] = column
    count = len(arrays[0])
    total = count * len(sets)
    values = []
    step = max(1, _CELLS_AT_ONCE // sum(map(len, owners)))
    for start in range(0, total, step):
        rows, chosen = np.divmod(np.arange(start, min(start + step, total)), len(sets))
        mixed = (
            np.where(sets[chosen][:, owner], array[rows], usual)
            for array, usual, owner in zip(arrays, typical, owners, strict=True)
        )
        values.append(outcome(*mixed))
    by_set = np.concatenate(values).reshape(count, len(sets), *values[0].shape[1:])
    steps = (by_set[:, end] - by_set[:, begin] for begin, end in zip(before, after, strict=True))
    return np.asarray(sum(steps) / len(before))
