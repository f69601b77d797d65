"""Means of rows that come in groups, such as patients, with their uncertainty."""

import math
from statistics import NormalDist
from typing import NamedTuple

from rung._core.arrays import Array


class Mean(NamedTuple):
    value: float
    pulls: Array  # How far each group moves it. Their squares add up to its variance.
    groups: float  # Kish's effective number of them.

    @property
    def variance(self) -> float:
        return float(self.pulls @ self.pulls) * self.groups / max(self.groups - 1, 1)

    def interval(self, least_step: float = 0.0, tail: float = 0.025) -> list[float]:
        """By default of 95%. One group is imagined off by `least_step`, so that it has a width."""
        error = math.sqrt(self.variance + (least_step / self.groups) ** 2)
        half = t_quantile(1 - tail, self.groups - 1) * error
        return [self.value - half, self.value + half]


def t_quantile(share: float, degrees: float) -> float:
    """Student's t, by inverting Wallace's approximation (1959). The slim install lacks SciPy."""
    degrees = max(degrees, 1)
    normal = NormalDist().inv_cdf(share) * (8 * degrees + 3) / (8 * degrees + 1)
    return math.sqrt(degrees * math.expm1(normal**2 / degrees))
