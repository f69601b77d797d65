"""Metrics of predicted distributions, given as an array of shape (N, K)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rung._core.arrays import Array
from rung._core.errors import RungError, warn
from rung.metrics.confusion import as_array, indices

_ECE_BINS = 15


def _distributions(probs: ArrayLike, num_classes: int | None) -> Array:
    array = np.asarray(as_array(probs), np.float64)
    if array.ndim != 2 or array.shape[1] != (num_classes or array.shape[1]):
        raise RungError(f"probs has shape {array.shape}. Give one row of K probabilities per row.")
    off = ~((array >= -1e-6).all(1) & (np.abs(array.sum(1) - 1) < 1e-2))
    if off.any():
        raise RungError(
            f"probs[{off.argmax()}] is not a distribution. Give probabilities that add up to 1, "
            "such as head.probs(outputs)."
        )
    return array


def _paired(y_true: ArrayLike, probs: ArrayLike, num_classes: int | None) -> tuple[Array, Array]:
    array = _distributions(probs, num_classes)
    true = indices(y_true, array.shape[1], "y_true")
    if len(true) != len(array):
        raise RungError(f"y_true has {len(true)} rows and probs {len(array)}. Give the same rows.")
    return true, array


def _average(name: str, values: Array) -> float:
    if not len(values):
        warn(f"{name} is undefined: no rows.")
        return math.nan
    return float(values.mean())


def _squared_gaps(true: Array, probs: Array) -> Array:
    true_cdf = np.arange(probs.shape[1]) >= true[:, None]
    return np.asarray(np.square(probs.cumsum(1) - true_cdf).sum(1))


def _surprises(true: Array, probs: Array) -> Array:
    return np.asarray(-np.log(np.maximum(probs[np.arange(len(true)), true], 1e-15)))


def overconfidence(true: Array, probs: Array, weights: Array | float = 1.0) -> Array:
    """Each row's part of ECE: its confidence less its hit, with the sign of its bin's sum.

    |sum of a bin| = sum of (sign of that sum * each gap), so the mean over all rows is ECE.
    """
    confidence = probs.max(1)
    bins = np.clip(np.ceil(confidence * _ECE_BINS).astype(int) - 1, 0, _ECE_BINS - 1)
    gaps = confidence - (probs.argmax(1) == true)
    return np.asarray(gaps * np.sign(np.bincount(bins, gaps * weights))[bins])


def has_one_peak(probs: Array) -> Array:
    steps = np.diff(probs, axis=1)
    has_fallen = np.logical_or.accumulate(steps < -1e-7, axis=1)
    return np.asarray(~(has_fallen & (steps > 1e-7)).any(1))


def rps(y_true: ArrayLike, probs: ArrayLike, num_classes: int | None = None) -> float:
    """Ranked probability score: the squared distance between cumulative distributions.

        mean over rows of sum_k (P(level <= k) - [true <= k])^2

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        probs: The predicted probabilities, of shape (rows, K).
        num_classes: K, if it is to be checked.

    Returns:
        0 or more. Lower is better.

    Examples:
        >>> round(rung.metrics.rps([0, 2], [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]]), 2)
        0.3
    """
    return _average("rps", _squared_gaps(*_paired(y_true, probs, num_classes)))


def nll(y_true: ArrayLike, probs: ArrayLike, num_classes: int | None = None) -> float:
    """Negative log-likelihood of the true levels.

        mean(-log(max(P(true level), 1e-15)))

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        probs: The predicted probabilities, of shape (rows, K).
        num_classes: K, if it is to be checked.

    Returns:
        0 or more. Lower is better.

    Examples:
        >>> round(rung.metrics.nll([0, 2], [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]]), 2)
        0.78
    """
    return _average("nll", _surprises(*_paired(y_true, probs, num_classes)))


def ece(y_true: ArrayLike, probs: ArrayLike, num_classes: int | None = None) -> float:
    """Expected calibration error of the most probable level, over 15 equal bins of confidence.

        sum over bins of the bin's share of rows * |its accuracy - its mean confidence|

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        probs: The predicted probabilities, of shape (rows, K).
        num_classes: K, if it is to be checked.

    Returns:
        From 0 to 1. Lower is better.

    Examples:
        >>> round(rung.metrics.ece([0, 2], [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]]), 2)
        0.45
    """
    return _average("ece", overconfidence(*_paired(y_true, probs, num_classes)))


def unimodal_share(probs: ArrayLike, num_classes: int | None = None) -> float:
    """The share of distributions with one peak.

        mean([the probabilities never rise again once they have fallen])

    Args:
        probs: The predicted probabilities, of shape (rows, K).
        num_classes: K, if it is to be checked.

    Returns:
        From 0 to 1.

    Examples:
        >>> round(rung.metrics.unimodal_share([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]]), 2)
        1.0
    """
    return _average("unimodal_share", has_one_peak(_distributions(probs, num_classes)))


# Each row's part in the two scores that are plain means.
ROW_LOSSES = {"rps": _squared_gaps, "nll": _surprises}
