"""Standard scores of a task's matrix, for the learners that are upset by outliers."""

from typing import Any

import numpy as np

from rung._core.arrays import Array, namespace
from rung.learners.base import Task

_MOST_SAMPLED_CELLS = 2**24


def centre_and_spread(task: Task) -> tuple[Array, Array]:
    rows, width = np.random.default_rng(0).permutation(task.training_rows), task.matrix.shape[1]
    sample = task.matrix[rows[: _MOST_SAMPLED_CELLS // width]]
    # The floor keeps a nearly constant feature from turning rounding noise into signal.
    spread = sample.std(0).clip(0.05 * np.median(sample.std(0)) + 1e-6)
    # A column of 0 and 1 keeps its scale, or its rare value would count as an outlier.
    spread[((sample == 0) | (sample == 1)).all(0)] = 0.5
    return sample.mean(0), spread


def softened(matrix: Any, centre: Any, spread: Any) -> Any:
    """Near the standard score for usual values, and within 4 for any outlier."""
    xp = namespace(matrix)
    scaled = xp.clip((matrix - centre) / spread, -1e4, 1e4)
    return scaled / xp.sqrt(1 + scaled * scaled / 16)
