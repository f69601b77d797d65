"""Means of rows that come in units, such as patients, with their uncertainty."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array


class Mean(NamedTuple):
    value: float
    pulls: Array  # How far each unit moves it. Their squares add up to its variance.
    units: float  # Kish's effective number of them.


def mean_of(values: Array, weights: Array, units: Array) -> Mean:
    """A weight of 0 leaves a row out."""
    shares = weights / weights.sum()
    value = float(shares @ values)
    pulls = np.bincount(units, shares * (values - value))
    return Mean(value, pulls, float(1 / np.square(np.bincount(units, shares)).sum()))


def t_quantile(share: float, degrees: float) -> float:
    """Student's t, by inverting Wallace's approximation (1959). The slim install lacks SciPy."""
    degrees = max(degrees, 1)
    normal = NormalDist().inv_cdf(share) * (8 * degrees + 3) / (8 * degrees + 1)
    return math.sqrt(degrees * math.expm1(normal**2 / degrees))


def interval_of(mean: Mean, least_step: float = 0.0) -> list[float]:
    """The 95% interval. One unit is imagined off by `least_step`, so that none has no width."""
    variance = (mean.pulls @ mean.pulls) * mean.units / max(mean.units - 1, 1)
    half = t_quantile(0.975, mean.units - 1) * math.sqrt(variance + (least_step / mean.units) ** 2)
    return [mean.value - half, mean.value + half]
