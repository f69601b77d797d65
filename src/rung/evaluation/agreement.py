"""How well raters agree with each other, and a model with them. Each row is a rating."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.grouping import first_rows, has_repeats
from rung.data.observations import UNNAMED, Observations
from rung.data.opinions import uninformative_raters
from rung.decisions.scored import Scored
from rung.evaluation.blocks import (
    MOST_BLOCKS,
    Interval,
    block_sums,
    blocks_of,
    interval_of,
    resampled,
)
from rung.metrics.confusion import distances, ratio

_MOST_CELLS = 20_000_000
_BLOCKS_OF_A_PAIR = 200


def level_counts(items: Array, levels: Array, level_count: int) -> Array:
    """How often each item got each level, as (items, levels)."""
    cells = np.bincount(items * level_count + levels, minlength=(items.max() + 1) * level_count)
    return cells.reshape(-1, level_count)


def without_repeats(ratings: Observations) -> Observations:
    """Each named rater's first rating of an item."""
    pairs = ratings.items * (len(ratings.rater_names) + 1) + ratings.raters
    if not has_repeats(pairs):
        return ratings
    return ratings.take(~pd.Series(pairs).duplicated().to_numpy() | (ratings.raters == UNNAMED))


def ordinal_alpha(ratings: Observations) -> tuple[float, Interval]:
    """Krippendorff's alpha with the ordinal distance, and its 95% interval.

    alpha = 1 - disagreement within items / disagreement among all ratings
    """
    counts = level_counts(ratings.items, ratings.labels, ratings.level_count)
    units = ratings.groups[first_rows(ratings.items)]
    sizes, level_count = counts.sum(1), counts.shape[1]
    counts, units, sizes = counts[sizes > 1], units[sizes > 1], sizes[sizes > 1]
    blocks = blocks_of(units, min(MOST_BLOCKS, _MOST_CELLS // level_count**2))
    order = blocks.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(blocks[order])) + 1
    counts = counts[order].astype(float)
    shares = counts / (sizes[order, None] - 1)
    pieces = zip(np.split(shares, starts), np.split(counts, starts), strict=True)
    # Each block's coincidences, without those of a rating with itself.
    sums = np.array([first.T @ second for first, second in pieces])
    diagonal = np.arange(level_count)
    sums[:, diagonal, diagonal] -= np.add.reduceat(shares, np.r_[0, starts])
    interval = interval_of(_alpha_of(resampled(sums)), len(sums), highest=1)
    return float(_alpha_of(sums.sum(0))), interval


def _alpha_of(coincidences: Array) -> Array:
    """The distance between two levels is that between their middle ranks, squared."""
    totals = coincidences.sum(-1)
    ranks = totals.cumsum(-1) - totals / 2
    count = totals.sum(-1)
    ranks -= count[..., None] / 2  # So that their mean is 0, and the squares expand simply.
    squares = (totals * ranks**2).sum(-1)
    products = (ranks[..., None, :] @ coincidences @ ranks[..., None])[..., 0, 0]
    return 1 - ratio((squares - products) * (count - 1), (count * squares).round(6))


def pairwise_kappas(ratings: Observations, chosen: Array) -> list[dict[str, Any]]:
    """How each pair of the chosen raters agree, if they share two items or more.

    Where a rater has rated an item again, the first rating counts.
    """
    is_chosen = np.isin(ratings.raters, chosen)
    ratings = without_repeats(ratings if is_chosen.all() else ratings.take(is_chosen))
    places = pd.factorize(ratings.items)[0]
    given = np.full((len(chosen), places.max(initial=0) + 1), -1, np.int16)
    given[chosen.searchsorted(ratings.raters), places] = ratings.labels
    units = np.zeros(given.shape[1], int)
    units[places] = ratings.groups
    blocks = blocks_of(units, _BLOCKS_OF_A_PAIR)
    is_given = given >= 0

    found = []
    for one, other in combinations(range(len(chosen)), 2):
        shared = np.flatnonzero(is_given[one] & is_given[other])
        if len(shared) < 2:
            continue
        first, second = (given[each][shared].astype(float) for each in (one, other))
        gaps = np.abs(first - second)
        moments = _moments(first, first**2, second, gaps, first * second)
        own = blocks[shared]
        if np.count_nonzero(np.bincount(own)) < _BLOCKS_OF_A_PAIR:
            own = blocks_of(units[shared], _BLOCKS_OF_A_PAIR)  # So few units each get their own.
        sums = block_sums(moments, own)
        found.append(
            {
                "raters": (chosen[one], chosen[other]),
                "items": len(shared),
                "kappa": _scores(sums.sum(0))["qwk"],
                "interval": interval_of(_scores(resampled(sums))["qwk"], len(sums), highest=1),
                "exact": (gaps == 0).mean(),
                "within_one": (gaps <= 1).mean(),
            }
        )
    return found


def _moments(first: Array, first_squared: Array, second: Array, gap: Array, both: Array) -> Array:
    """The columns whose sums over pairs of grades give the MAE and the kappa."""
    ones = np.ones(len(first))
    return np.stack([ones, first, first_squared, second, second**2, gap, both]).T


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
    if np.bincount(ratings.items).max() < 2:
        return None
    # A model easily beats a rater who guesses.
    void = np.flatnonzero(uninformative_raters(ratings))
    scored = scored.take(~np.isin(ratings.raters, void))
    ratings = scored.observations
    items = np.unique(ratings.items, return_inverse=True)[1]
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
    blocks = blocks_of(ratings.groups[is_paired])
    scale = np.arange(level_count)
    true = levels[is_paired]

    def sums_of(values: Array) -> Array:
        shares = of_others(values)[is_paired] / partners[is_paired, None]
        gaps, means = (shares * distances(level_count)[true]).sum(1), shares @ scale
        moments = _moments(means, shares @ scale**2, true, gaps, means * true)
        is_level = true[:, None] == scale
        return block_sums(weights * np.c_[is_level, is_level * gaps[:, None], moments], blocks)

    def scores(sums: Array) -> dict[str, Array]:
        counts, gaps, moments = np.split(sums, [level_count, 2 * level_count], axis=-1)
        return _scores(moments) | {"amae": np.nanmean(ratio(gaps, counts), axis=-1)}

    sums = sums_of(scored.grades), sums_of(levels)
    model, panel = (scores(each.sum(0)) for each in sums)
    model_samples, panel_samples = (scores(resampled(each)) for each in sums)
    result: dict[str, Any] = {"items": len(np.unique(items[is_paired]))}
    result["left_out"] = [ratings.rater_names[each] for each in void]
    for name in model:
        interval = interval_of(model_samples[name] - panel_samples[name], len(sums[0]))
        result[name] = {
            "model": model[name],
            "raters": panel[name],
            "difference": model[name] - panel[name],
            "interval": interval,
            "finding": _finding(interval, is_higher_better=name == "qwk"),
        }
    clear = {result[name]["finding"] for name in model} - {"unclear", "too_few"}
    if result["mae"]["finding"] == "too_few":
        return result | {"finding": "too_few"}
    if len(clear) > 1:
        return result | {"finding": "mixed"}
    return result | {"finding": clear.pop() if clear else "unclear"}


def _finding(difference: Interval, is_higher_better: bool) -> str:
    if difference is None:
        return "too_few"
    low, high = difference
    if low <= 0 <= high:
        return "unclear"
    return "better" if (low > 0) == is_higher_better else "worse"
