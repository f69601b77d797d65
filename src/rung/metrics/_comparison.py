"""Paired differences between methods, with the uncertainty of both the test rows and the seeds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rung.metrics._confusion import Array, confusion_matrix, reduce
from rung.metrics._evaluation import MOST_LEVELS_FOR_AUOC, resample


class Difference(NamedTuple):
    mean: float
    row_variance: float  # Of the mean, had other test rows been drawn.
    seed_variance: float  # Of the mean, had other seeds been drawn.
    seeds: int


def paired_differences(
    metric: str,
    true: Array,
    predictions: Mapping[str, Mapping[int, Array]],
    reference: str,
    count: int,
    groups: Array | None,
) -> dict[str, Difference]:
    """Each method minus the reference, over the seeds that both have."""
    runs = [(name, seed) for name, seeds in predictions.items() for seed in seeds]
    grades = [predictions[name][seed] for name, seed in runs]
    values = reduce(metric, np.stack([confusion_matrix(true, each, count) for each in grades]))
    is_slow = metric == "auoc" and count > MOST_LEVELS_FOR_AUOC
    draws = (
        30 if is_slow else int(np.clip(1e9 / (len(runs) * (len(true) + 10 * count**2)), 50, 500))
    )
    sampled = np.stack(
        [reduce(metric, each) for each in resample(true, grades, count, groups, draws)]
    )

    differences = {}
    for name, seeds in predictions.items():
        shared = sorted(seeds.keys() & predictions[reference].keys())
        if name != reference and shared:
            mine, theirs = (
                [runs.index((each, seed)) for seed in shared] for each in (name, reference)
            )
            by_seed = values[mine] - values[theirs]
            by_draw = (sampled[:, mine] - sampled[:, theirs]).mean(1)
            by_draw = by_draw[np.isfinite(by_draw)]
            differences[name] = Difference(
                float(by_seed.mean()),
                float(by_draw.var(ddof=1)) if len(by_draw) > 1 else np.nan,
                float(by_seed.var(ddof=1)) / len(shared) if len(shared) > 1 else 0.0,
                len(shared),
            )
    return differences


def averaged(parts: Sequence[Difference]) -> Difference:
    """The mean over independent data sets."""
    mean, rows, seeds, _ = np.mean(parts, axis=0).tolist()
    return Difference(
        mean, rows / len(parts), seeds / len(parts), min(each.seeds for each in parts)
    )
