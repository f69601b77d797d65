"""Metrics of predicted distributions, given as an array of shape (N, K)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rung._arrays import Array
from rung._errors import RungError, warn
from rung.metrics.confusion import indices

_ECE_BINS = 15


def _distributions(probs: ArrayLike, num_classes: int | None) -> Array:
    array = np.asarray(probs, dtype=np.float64)
    if array.ndim != 2 or array.shape[1] != (num_classes or array.shape[1]):
        raise RungError(f"probs has shape {array.shape}. Give one row of K probabilities per row.")
    off = ~((array >= -1e-6).all(1) & (np.abs(array.sum(1) - 1) < 1e-2))
    if off.any():
        raise RungError(
            f"probs[{off.argmax()}] is not a distribution. Pass head.probs(outputs), not outputs."
        )
    return array


def _paired(y_true: ArrayLike, probs: ArrayLike, num_classes: int | None) -> tuple[Array, Array]:
    array = _distributions(probs, num_classes)
    true = indices(y_true, array.shape[1], "y_true")
    if len(true) != len(array):
        raise RungError(f"y_true has {len(true)} rows and probs {len(array)}. Give the same rows.")
    return true, array


def _average(name: str, total: float, rows: int) -> float:
    if not rows:
        warn(f"{name} is undefined: no rows.")
        return math.nan
    return float(total / rows)


def rps(y_true: ArrayLike, probs: ArrayLike, num_classes: int | None = None) -> float:
    """Ranked probability score: the summed squared distance between CDFs, averaged over rows."""
    true, array = _paired(y_true, probs, num_classes)
    reached = np.arange(array.shape[1]) >= true[:, None]
    return _average("rps", np.square(array.cumsum(1) - reached).sum(), len(true))


def nll(y_true: ArrayLike, probs: ArrayLike, num_classes: int | None = None) -> float:
    """Mean negative log probability of the true level, which is floored at 1e-15."""
    true, array = _paired(y_true, probs, num_classes)
    given = array[np.arange(len(true)), true]
    return _average("nll", -np.log(np.maximum(given, 1e-15)).sum(), len(true))


def ece(y_true: ArrayLike, probs: ArrayLike, num_classes: int | None = None) -> float:
    """Expected calibration error of the most probable level, over 15 equal bins."""
    true, array = _paired(y_true, probs, num_classes)
    confidence = array.max(1)
    bins = np.clip(np.ceil(confidence * _ECE_BINS).astype(int) - 1, 0, _ECE_BINS - 1)
    gaps = np.bincount(bins, weights=confidence - (array.argmax(1) == true))
    return _average("ece", np.abs(gaps).sum(), len(true))


def unimodal_share(probs: ArrayLike, num_classes: int | None = None) -> float:
    """The share of rows that never rise again once they have fallen."""
    steps = np.diff(_distributions(probs, num_classes), axis=1)
    has_fallen = np.logical_or.accumulate(steps < -1e-7, axis=1)
    return _average("unimodal_share", (~(has_fallen & (steps > 1e-7)).any(1)).sum(), len(steps))


def probability_summary(y_true: Array, probs: Array) -> dict[str, float]:
    scores = {metric.__name__: metric(y_true, probs) for metric in (rps, nll, ece)}
    return {**scores, "unimodal_share": unimodal_share(probs)}
