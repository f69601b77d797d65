"""What another model's outputs say before any calibration."""

from collections.abc import Sequence

import numpy as np

from rung._core.arrays import Array
from rung.data.dataset import Dataset
from rung.decisions.scored import Decisions
from rung.scales.scale import Scale


def as_given(dataset: Dataset, columns: Sequence[str], rows: Array) -> Decisions | None:
    """What the outputs say by themselves. A score says something only in the levels' own units."""
    names = [dataset.schema.input_named(name, "its outputs") for name in columns]
    outputs = dataset.inputs[names].to_numpy(float)
    if names[1:]:
        probs = np.nan_to_num(outputs[rows]).clip(1e-12)
        return Decisions(probs / probs.sum(1, keepdims=True), probs.argmax(1))
    if not _is_on_scale(outputs[:, 0], dataset.labels, dataset.scale):
        return None
    scores = np.nan_to_num(outputs[rows, 0], nan=np.nanmedian(outputs))
    return Decisions(np.empty((len(rows), 0)), nearest_levels(scores, dataset.scale))


def _is_on_scale(scores: Array, labels: Array, scale: Scale) -> bool:
    """Whether a score is meant as the label itself: it rises with it, and has its size."""
    if not scale.is_numeric:
        return False
    is_filled = ~np.isnan(scores)
    scores = scores[is_filled]
    true = np.array(scale.levels, float)[labels[is_filled]]
    is_near = abs(scores.mean() - true.mean()) < true.std()
    is_as_wide = 0.3 * true.std() < scores.std() < 1.6 * true.std()
    return bool(is_near and is_as_wide and (scores - scores.mean()) @ true > 0)


def nearest_levels(values: Array, scale: Scale) -> Array:
    """On a scale of numbers. Halfway between two levels, the even place wins, as in rounding."""
    numbers = np.array(scale.levels, float)
    order = numbers.argsort()
    return np.asarray(np.interp(values, numbers[order], order).round().astype(int))
