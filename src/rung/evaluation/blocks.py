"""A bootstrap of items or groups, for statistics that are made of sums."""

from functools import lru_cache

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.evaluation.uncertainty import FEWEST_GROUPS

Interval = list[float] | None

MOST_BLOCKS = 2000
_DRAWS = 1000


def blocks_of(units: Array, most: int = MOST_BLOCKS) -> Array:
    """Each row's block. Very many units are dealt into fewer blocks at random."""
    places, distinct = pd.factorize(units, sort=True)
    return np.asarray(np.random.default_rng(0).permutation(len(distinct))[places] % most)


def block_sums(values: Array, blocks: Array) -> Array:
    return np.column_stack([np.bincount(blocks, column) for column in values.T])


def resampled(sums: Array) -> Array:
    """The total of the blocks' sums in each sample."""
    return np.tensordot(_times_drawn(len(sums)), sums, 1)


@lru_cache(2)
def _times_drawn(count: int) -> Array:
    drawn = np.random.default_rng(0).integers(count, size=(_DRAWS, count))
    cells = drawn + count * np.arange(_DRAWS)[:, None]
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(np.float64)


def interval_of(samples: Array, blocks: int, highest: float = np.inf) -> Interval:
    """The middle 95% of the samples, widened as Student's t widens it for few blocks."""
    is_undefined = np.isnan(samples)
    if blocks < FEWEST_GROUPS or is_undefined.mean() > 0.05:
        return None
    low, middle, high = np.quantile(samples[~is_undefined], [0.025, 0.5, 0.975])
    widening = 1 + 2 / blocks
    return [middle - widening * (middle - low), min(middle + widening * (high - middle), highest)]
