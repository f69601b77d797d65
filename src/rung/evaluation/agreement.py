"""How well raters agree with each other, and a model with them. Each row is a rating."""

from itertools import combinations
from typing import Any

import numpy as np

from rung._core.arrays import Array
from rung.data.grouping import first_rows
from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.evaluation.uncertainty import FEWEST_GROUPS
from rung.metrics.confusion import distances, ratio, reduce, weighted_matrix

Interval = list[float] | None

_DRAWS = 1000
_MOST_BLOCKS, _MOST_CELLS = 2000, 20_000_000


def level_counts(items: Array, levels: Array, level_count: int) -> Array:
    """How often each item got each level, as (items, levels)."""
    cells = np.bincount(items * level_count + levels, minlength=(items.max() + 1) * level_count)
    return cells.reshape(-1, level_count)


def _blocks(units: Array, most: int = _MOST_BLOCKS) -> Array:
    """Each row's block for the bootstrap. Very many units are dealt into fewer blocks at random."""
    distinct, places = np.unique(units, return_inverse=True)
    return np.asarray(np.random.default_rng(0).permutation(len(distinct))[places] % most)


def _resampled(sums: Array) -> Array:
    """The total of the blocks' sums in each sample of the bootstrap."""
    count = len(sums)
    times = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _DRAWS)
    return np.tensordot(times.astype(np.float64), sums, 1)


def _interval(samples: Array, blocks: int) -> Interval:
    """The middle 95% of the samples, widened as Student's t widens it for few blocks."""
    if blocks < FEWEST_GROUPS or np.isnan(samples).mean() > 0.05:
        return None
    low, middle, high = np.nanquantile(samples, [0.025, 0.5, 0.975])
    widening = 1 + 2 / blocks
    return [middle - widening * (middle - low), middle + widening * (high - middle)]


def ordinal_alpha(ratings: Observations) -> tuple[float, Interval]:
    """Krippendorff's alpha with the ordinal distance, and its 95% interval.

    alpha = 1 - disagreement within items / disagreement among all ratings
    """
    counts = level_counts(ratings.items, ratings.labels, ratings.level_count)
    units = ratings.groups[first_rows(ratings.items)]
    sizes, level_count = counts.sum(1), counts.shape[1]
    counts, units, sizes = counts[sizes > 1], units[sizes > 1], sizes[sizes > 1]
    blocks = _blocks(units, min(_MOST_BLOCKS, _MOST_CELLS // level_count**2))
    order = blocks.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(blocks[order])) + 1

    def coincidences(rows: Array) -> Array:
        shares = counts[rows] / (sizes[rows, None] - 1)
        return np.asarray(shares.T @ counts[rows] - np.diag(shares.sum(0)))

    sums = np.array([coincidences(rows) for rows in np.split(order, starts)])
    interval = _interval(_alpha_of(_resampled(sums)), len(sums))
    return float(_alpha_of(sums.sum(0))), interval and [min(end, 1) for end in interval]


def _alpha_of(coincidences: Array) -> Array:
    """The distance between two levels is that between their middle ranks, squared."""
    totals = coincidences.sum(-1)
    ranks = totals.cumsum(-1) - totals / 2
    gaps = (ranks[..., :, None] - ranks[..., None, :]) ** 2
    by_chance = (totals[..., :, None] * totals[..., None, :] * gaps).sum((-2, -1))
    observed = (coincidences * gaps).sum((-2, -1)) * (totals.sum(-1) - 1)
    return 1 - ratio(observed, by_chance)


def pairwise_kappas(ratings: Observations, chosen: Array) -> list[dict[str, Any]]:
    """Quadratic weighted kappa for each pair of the chosen raters who share two items or more.

    Where a rater has rated an item again, the first rating counts.
    """
    units = ratings.groups[first_rows(ratings.items)]
    own = {}
    for rater in chosen.tolist():
        rows = np.flatnonzero(ratings.raters == rater)
        rated, firsts = np.unique(ratings.items[rows], return_index=True)
        own[rater] = rated, ratings.labels[rows[firsts]]

    found = []
    for pair in combinations(own, 2):
        (rated, given), (others_rated, others_given) = (own[each] for each in pair)
        shared, here, there = np.intersect1d(rated, others_rated, True, return_indices=True)
        if len(shared) > 1:
            first, second = given[here], others_given[there]
            kappa = reduce("qwk", weighted_matrix(first, second, ratings.level_count, None))
            moments = _moments(first, first**2, second, np.abs(first - second), first * second)
            sums = _block_sums(moments, _blocks(units[shared], _MOST_BLOCKS // 10))
            interval = _interval(_scores(_resampled(sums))["qwk"], len(sums))
            interval = interval and [min(end, 1) for end in interval]
            found.append(
                {"raters": pair, "items": len(shared), "kappa": kappa, "interval": interval}
            )
    return found


def _moments(first: Array, first_squared: Array, second: Array, gap: Array, both: Array) -> Array:
    """The columns whose sums over pairs of grades give the MAE and the kappa."""
    ones = np.ones(len(first))
    return np.column_stack([ones, first, first_squared, second, second**2, gap, both])


def _block_sums(values: Array, blocks: Array) -> Array:
    return np.column_stack([np.bincount(blocks, column) for column in values.T])


def _scores(sums: Array) -> dict[str, Array]:
    _, first, first_squared, second, second_squared, gap, both = (sums / sums[..., :1]).T
    squares = first_squared + second_squared
    by_chance = squares - 2 * first * second
    return {"mae": gap, "qwk": 1 - ratio(squares - 2 * both, by_chance.round(12))}


def model_against_raters(scored: Scored) -> dict[str, Any] | None:
    """How near another rater comes to each rating, and how near the model comes in their place.

    Every ordered pair of ratings of one item by different raters counts, and each item counts
    by its weight. The model's grade is that of the other rater's row. None if no item has two
    raters.
    """
    ratings = scored.observations
    items = np.unique(ratings.items, return_inverse=True)[1]
    if items.max() + 1 == len(items):
        return None
    raters = ratings.raters
    levels = ratings.labels
    level_count = ratings.level_count
    # Ratings by raters who are not named are taken to be by different people.
    people = np.where(raters < 0, -1 - np.arange(len(raters)), raters)
    own = np.unique(np.c_[items, people], axis=0, return_inverse=True)[1].ravel()

    def of_others(values: Array) -> Array:
        """For each rating, how often the other raters' rows of its item have each level."""
        whole, mine = (level_counts(each, values, level_count)[each] for each in (items, own))
        return np.asarray(whole - mine)

    partners = of_others(levels).sum(1)
    if not (is_paired := partners > 0).any():
        return None
    shares_of_item = partners / np.bincount(items, partners).clip(1)[items]
    weights = (ratings.weights * shares_of_item)[is_paired, None]
    blocks = _blocks(ratings.groups[is_paired])
    scale = np.arange(level_count)
    true = levels[is_paired]

    def block_sums(values: Array) -> Array:
        shares = of_others(values)[is_paired] / partners[is_paired, None]
        gaps, means = (shares * distances(level_count)[true]).sum(1), shares @ scale
        moments = _moments(means, shares @ scale**2, true, gaps, means * true)
        is_level = true[:, None] == scale
        return _block_sums(weights * np.c_[is_level, is_level * gaps[:, None], moments], blocks)

    def scores(sums: Array) -> dict[str, Array]:
        counts, gaps, moments = np.split(sums, [level_count, 2 * level_count], axis=-1)
        return _scores(moments) | {"amae": np.nanmean(ratio(gaps, counts), axis=-1)}

    sums = block_sums(scored.grades), block_sums(levels)
    model, panel = (scores(each.sum(0)) for each in sums)
    model_samples, panel_samples = (scores(_resampled(each)) for each in sums)
    result: dict[str, Any] = {"items": len(np.unique(items[is_paired]))}
    for name in model:
        interval = _interval(model_samples[name] - panel_samples[name], len(sums[0]))
        result[name] = {
            "model": model[name],
            "raters": panel[name],
            "difference": model[name] - panel[name],
            "interval": interval,
            "finding": _finding(interval, is_higher_better=name == "qwk"),
        }
    clear = {result[name]["finding"] for name in model} - {"unclear"}
    if len(clear) > 1:
        return result | {"finding": "mixed"}
    return result | {"finding": clear.pop() if clear else "unclear"}


def _finding(difference: Interval, is_higher_better: bool) -> str:
    low, high = difference or (0, 0)
    if low <= 0 <= high:
        return "unclear"
    return "better" if (low > 0) == is_higher_better else "worse"
