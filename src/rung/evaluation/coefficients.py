"""The measures of agreement that are asked for beside alpha. A rater's first rating counts.

The first four follow Gwet (2014) and his package irrCAC, for items with any number of ratings.
"""

from typing import Any

import numpy as np

from rung._core.arrays import Array
from rung.data.observations import UNNAMED, Observations
from rung.evaluation.agreement import level_counts, without_repeats
from rung.evaluation.blocks import block_sums, blocks_of, interval_of, resampled
from rung.metrics.confusion import distances, ratio

_MOST_RATERS_OF_A_PANEL = 200  # In a larger crowd, a rater's habit is just more noise.


def agreement_of(ratings: Observations) -> dict[str, Any]:
    """Each coefficient by its name, and its 95% interval as `NAME_interval`."""
    ratings = without_repeats(ratings)
    counts = level_counts(ratings.items, ratings.labels, ratings.level_count)
    units = np.zeros(len(counts), int)
    units[ratings.items] = ratings.groups
    blocks = blocks_of(units)
    paired_units = int(np.count_nonzero(np.bincount(units, counts.sum(1) > 1)))
    found: dict[str, Any] = {}
    for sums, coefficients in (
        (_pair_sums(counts, blocks), _of_pairs),
        (_square_sums(ratings, counts, blocks), _icc),
    ):
        samples = coefficients(resampled(sums))
        for name, value in coefficients(sums.sum(0)).items():
            interval = interval_of(samples[name], paired_units, highest=1)
            if interval and name in ("exact", "within_one"):
                # Samples know only the disagreements that occurred, and full agreement has none.
                interval[0] = float(np.clip(interval[0], 0, value * 0.025 ** (1 / paired_units)))
            found |= {name: float(value), f"{name}_interval": interval}
    return found


def _quadratic_weights(level_count: int) -> Array:
    return np.asarray(1 - (distances(level_count) / (level_count - 1)) ** 2)


def _pair_sums(counts: Array, blocks: Array) -> Array:
    """Of each item: whether it has a pair, how its pairs agree in three ways, and its shares."""
    level_count = counts.shape[1]
    counts = counts.astype(float)
    sizes = counts.sum(1)
    gaps = distances(level_count)
    agreeing = [
        (np.einsum("ik,ik->i", counts @ weights, counts) - sizes) / (sizes * (sizes - 1)).clip(1)
        for weights in (gaps == 0, gaps <= 1, _quadratic_weights(level_count))
    ]
    return block_sums(np.array([sizes > 1, *agreeing, *(counts.T / sizes)]).T, blocks)


def _of_pairs(sums: Array) -> dict[str, Array]:
    """Both coefficients are (agreement - chance) / (1 - chance). With the levels' shares p:

    Fleiss' kappa:  chance = sum(p^2)
    Gwet's AC2:     chance = sum(weights) / (K (K - 1)) * sum(p (1 - p))
    """
    exact, within_one, weighted = (ratio(sums[..., place], sums[..., 0]) for place in (1, 2, 3))
    shares = sums[..., 4:] / sums[..., 4:].sum(-1, keepdims=True)
    count = shares.shape[-1]
    alike = np.square(shares).sum(-1)
    by_gwet = _quadratic_weights(count).sum() / (count * (count - 1)) * (1 - alike)
    return {
        "exact": exact,
        "within_one": within_one,
        "ac2": ratio(weighted - by_gwet, 1 - by_gwet),
        "fleiss_kappa": ratio(exact - alike, (1 - alike).round(12)),
    }


def _square_sums(ratings: Observations, counts: Array, blocks: Array) -> Array:
    """Of the items with two ratings or more: six sums, and then each rater's count and total."""
    scale = np.arange(ratings.level_count)
    counts = counts * (counts.sum(1, keepdims=True) > 1)
    sizes, totals = counts.sum(1), counts @ scale
    of_items = sizes > 0, sizes, sizes**2, totals, counts @ scale**2, totals**2 / sizes.clip(1)
    sums = block_sums(np.array(of_items).T, blocks)
    rater_count = len(ratings.rater_names)
    if (ratings.raters == UNNAMED).any() or rater_count > _MOST_RATERS_OF_A_PANEL:
        return sums
    cells = blocks[ratings.items] * rater_count + ratings.raters
    is_paired = sizes[ratings.items] > 0
    by_rater = (
        np.bincount(cells, values, len(sums) * rater_count).reshape(len(sums), -1)
        for values in (is_paired, is_paired * ratings.labels)
    )
    return np.hstack([sums, *by_rater])


def _icc(sums: Array) -> dict[str, Array]:
    """The items' share of a single rating's variance, by Henderson's (1953) first method.

    Where every rater rates every item, that is Shrout and Fleiss's ICC(2,1), and without the
    raters' names it is their ICC(1,1).
    """
    items, count, size_squares, total, squares, of_items = np.moveaxis(sums[..., :6], -1, 0)
    overall = squares - ratio(total**2, count)
    within = ratio(squares - of_items, count - items)  # The variance of raters and of noise.
    item_weight = count - ratio(size_squares, count)
    if sums.shape[-1] == 6:
        between = ratio(overall - (count - 1) * within, item_weight)
    else:
        given, totals = np.split(sums[..., 6:], 2, axis=-1)
        of_raters = (totals**2 / given.clip(1)).sum(-1)
        # The variance of items and of noise.
        per_rater = ratio(squares - of_raters, count - np.count_nonzero(given, axis=-1))
        rater_weight = count - ratio((given**2).sum(-1), count)
        left = item_weight * per_rater + rater_weight * within - overall
        between = per_rater - ratio(left, item_weight + rater_weight - count + 1)
    return {"icc": ratio(between, (between + within).round(12))}
