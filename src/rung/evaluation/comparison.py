"""Paired differences between methods, with the uncertainty of both the test rows and the seeds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung.data.means import interval_of, mean_of, t_quantile
from rung.evaluation.uncertainty import (
    MOST_LEVELS_FOR_AUOC,
    too_few_groups,
    units_of,
    weighted_matrices,
)
from rung.metrics.confusion import GRADE_METRICS, reduce, weighted_matrix
from rung.metrics.probabilities import row_losses


class Difference(NamedTuple):
    mean: float
    row_variance: float  # Of the mean, had other test rows been drawn.
    seed_variance: float  # Of the mean, had other seeds been drawn.
    seeds: int
    draws: int  # From which `row_variance` was estimated.
    why_no_interval: str


def paired_differences(
    metric: str,
    true: Array,
    predictions: Mapping[str, Mapping[int, Array]],
    reference: str,
    count: int,
    groups: Array | None,
    weights: Array | None = None,
) -> dict[str, Difference]:
    """Each method minus the reference, over the seeds that both have.

    The luck of the test rows is how far the difference moves when the two methods swap their
    predictions for random rows or groups. Unlike a bootstrap, that holds for a level of few rows.
    """
    seed_count = len(predictions[reference])
    is_slow = metric == "auoc" and count > MOST_LEVELS_FOR_AUOC
    work = len(predictions) * max(seed_count, 1) * (len(true) + 50 * count**2)
    draws = 30 if is_slow else int(np.clip(5e8 / work, 30, 500))
    units, own = units_of(groups, len(true)), 1 if weights is None else weights

    def scored(mine: Array, theirs: Array) -> tuple[float, Array]:
        generator = np.random.default_rng(0)  # The same swaps for every seed.
        swaps = (own * generator.integers(2, size=units.max() + 1)[units] for _ in range(draws))
        swapped = weighted_matrices([true * count + mine, true * count + theirs], count, swaps)
        whole = np.stack([weighted_matrix(true, each, count, weights) for each in (mine, theirs)])
        values = reduce(metric, np.concatenate([whole[None], whole - swapped + swapped[:, ::-1]]))
        gaps = values[:, 0] - values[:, 1]
        return float(gaps[0]), gaps[1:]

    differences = {}
    for name, seeds in predictions.items():
        shared = sorted(seeds.keys() & predictions[reference].keys())
        if name != reference and shared:
            pairs = [scored(seeds[seed], predictions[reference][seed]) for seed in shared]
            by_seed, by_draw = (np.array(each) for each in zip(*pairs, strict=True))
            by_luck = by_draw.mean(0)[np.isfinite(by_draw).all(0)]
            differences[name] = Difference(
                float(by_seed.mean()),
                float(np.square(by_luck).mean()) if len(by_luck) > 1 else np.nan,
                float(by_seed.var(ddof=1)) / len(shared) if len(shared) > 1 else 0.0,
                len(shared),
                draws,
                too_few_groups(groups),
            )
    return differences


def averaged(parts: Sequence[Difference]) -> Difference:
    """The mean over independent data sets."""
    mean, rows, seeds = np.mean([each[:3] for each in parts], axis=0).tolist()
    return Difference(
        mean,
        rows / len(parts),
        seeds / len(parts),
        min(each.seeds for each in parts),
        min(each.draws for each in parts),
        max(each.why_no_interval for each in parts),
    )


def differences_of_two(
    true: Array,
    grades: tuple[Array, Array],
    probs: tuple[Array, Array],
    groups: Array | None,
    weights: Array | None,
    names: Sequence[str] = GRADE_METRICS,
) -> dict[str, dict[str, float]]:
    """The first model's metrics minus the second's on the same rows, with 95% intervals."""
    count, found = probs[0].shape[1], {}
    units, own = units_of(groups, len(true)), np.ones(len(true)) if weights is None else weights
    predictions = {"first": {0: grades[0]}, "second": {0: grades[1]}}
    reach = t_quantile(0.975, mean_of(own, own, units).units - 1)
    for name in names:
        (each,) = paired_differences(
            name, true, predictions, "second", count, groups, weights
        ).values()
        half = reach * each.row_variance**0.5
        found[name] = _with_ends(each.mean, [each.mean - half, each.mean + half], groups)
    first, second = (row_losses(true, each) for each in probs)
    return found | {
        name: mean_difference(first[name] - second[name], own, groups) for name in first
    }


def mean_difference(gaps: Array, weights: Array, groups: Array | None) -> dict[str, float]:
    """The mean of the rows' differences. A weight of 0 leaves a row out."""
    if not weights.any():
        return _with_ends(np.nan, [np.nan, np.nan], groups)
    mean = mean_of(gaps, weights, units_of(groups, len(gaps)))
    return _with_ends(mean.value, interval_of(mean), groups)


def _with_ends(difference: float, ends: list[float], groups: Array | None) -> dict[str, float]:
    lower, upper = [np.nan, np.nan] if too_few_groups(groups) else ends
    return {"difference": difference, "lower": lower, "upper": upper}
