"""Paired differences between methods, with the uncertainty of both the test rows and the seeds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rung._core import results
from rung._core.arrays import Array
from rung.data.means import t_quantile
from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.evaluation.uncertainty import MOST_LEVELS_FOR_AUOC, too_few_groups, weighted_matrices
from rung.metrics.confusion import GRADE_METRICS, reduce
from rung.metrics.probabilities import ROW_LOSSES

_FEWEST_DRAWS, _MOST_DRAWS = 30, 500
_CELLS_AT_ONCE = 2**19


class Difference(NamedTuple):
    mean: float
    row_variance: float  # Of the mean, had other test rows been drawn.
    seed_variance: float  # Of the mean, had other seeds been drawn.
    seeds: int
    draws: int  # From which `row_variance` was estimated.
    why_no_interval: str


def paired_differences(
    metric: str,
    observations: Observations,
    predictions: Mapping[str, Mapping[int, Array]],
    reference: str,
) -> dict[str, Difference]:
    """Each method minus the reference, over the seeds that both have."""
    fits = len(predictions) * max(len(predictions[reference]), 1)
    draws = {metric: _draws(metric, observations, fits)}
    differences = {}
    for name, seeds in predictions.items():
        shared = sorted(seeds.keys() & predictions[reference].keys())
        if name != reference and shared:
            gaps = [
                _gaps(observations, seeds[seed], predictions[reference][seed], draws)[metric]
                for seed in shared
            ]
            differences[name] = _difference(observations, np.array(gaps))
    return differences


def _draws(metric: str, observations: Observations, fits: int) -> int:
    count = observations.level_count
    if metric == "auoc" and count > MOST_LEVELS_FOR_AUOC:
        return _FEWEST_DRAWS
    work = fits * (len(observations) + 50 * count**2)
    return int(np.clip(5e8 / work, _FEWEST_DRAWS, _MOST_DRAWS))


def _gaps(
    observations: Observations, mine: Array, theirs: Array, draws: Mapping[str, int]
) -> dict[str, Array]:
    """By metric, the difference of two methods: as it is, and then in each of so many draws.

    The luck of the test rows is how far the difference moves when the two methods swap their
    predictions for random rows or groups. Unlike a bootstrap, that holds for a level of few rows.
    """
    true = observations.labels
    count = observations.level_count
    groups = observations.group_numbers
    group_count = groups.max() + 1
    generator = np.random.default_rng(0)  # The same swaps for every seed.
    cells = [true * count + mine, true * count + theirs]
    whole = np.stack([Scored.of_grades(observations, each).matrix for each in (mine, theirs)])
    values = {name: [reduce(name, whole[None])] for name in draws}
    most = max(draws.values(), default=0)
    step = max(1, _CELLS_AT_ONCE // whole.size)
    for start in range(0, most, step):
        swaps = (
            observations.weights * generator.integers(2, size=group_count)[groups]
            for _ in range(min(step, most - start))
        )
        swapped = weighted_matrices(cells, count, swaps)
        matrices = whole - swapped + swapped[:, ::-1]
        for name in (name for name in draws if draws[name] > start):
            values[name].append(reduce(name, matrices[: draws[name] - start]))
    return {name: np.concatenate(own) @ [1, -1] for name, own in values.items()}


def _difference(observations: Observations, gaps: Array) -> Difference:
    """`gaps` has a row for each seed."""
    observed = gaps[:, 0]
    by_draw = gaps[:, 1:]
    by_luck = by_draw.mean(0)[np.isfinite(by_draw).all(0)]
    seeds, draws = by_draw.shape
    return Difference(
        float(observed.mean()),
        float(np.square(by_luck).mean()) if len(by_luck) > 1 else np.nan,
        float(observed.var(ddof=1)) / seeds if seeds > 1 else 0.0,
        seeds,
        draws,
        too_few_groups(observations),
    )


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
    first: Scored, second: Scored, names: Sequence[str] = GRADE_METRICS
) -> dict[str, results.Difference]:
    """The first model's metrics minus the second's on the same rows, with 95% intervals."""
    observations = first.observations
    draws = {name: _draws(name, observations, fits=2) for name in names}
    gaps = _gaps(observations, first.grades, second.grades, draws)
    reach = t_quantile(0.975, observations.mean(observations.weights).groups - 1)
    found = {}
    for name in names:
        paired = _difference(observations, gaps[name][None])
        half = reach * paired.row_variance**0.5
        found[name] = _with_ends(
            observations, paired.mean, [paired.mean - half, paired.mean + half]
        )
    for name in ROW_LOSSES:
        found[name] = mean_difference(
            observations, first.row_losses(name) - second.row_losses(name)
        )
    return found


def mean_difference(observations: Observations, gaps: Array) -> results.Difference:
    """The mean of the rows' differences. A weight of 0 leaves a row out."""
    if not observations.weights.any():
        return _with_ends(observations, np.nan, [np.nan, np.nan])
    mean = observations.mean(gaps)
    return _with_ends(observations, mean.value, mean.interval())


def _with_ends(
    observations: Observations, difference: float, ends: list[float]
) -> results.Difference:
    lower, upper = [np.nan, np.nan] if too_few_groups(observations) else ends
    return results.Difference(difference=difference, lower=lower, upper=upper)
