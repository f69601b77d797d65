"""Split-conformal intervals: from the first to the last level whose probability clears a bar."""

import math

import numpy as np

from rung._arrays import Array, namespace


def rows_needed(coverage: float) -> int:
    """With fewer rows than this, only the whole scale can promise the coverage."""
    return math.ceil(coverage / (1 - coverage) - 1e-9)


def _envelope(probs: Array) -> Array:
    """The least distribution-like curve above `probs` that has one peak."""
    from_left = np.maximum.accumulate(probs, axis=1)
    return np.minimum(from_left, np.maximum.accumulate(probs[:, ::-1], axis=1)[:, ::-1])


def fit_bar(probs: Array, true: Array, coverage: float) -> float:
    """The highest bar that the true level's interval clears with the promised probability."""
    heights = np.sort(_envelope(probs)[np.arange(len(true)), true])
    misses = math.floor((1 - coverage) * (len(true) + 1) + 1e-9)
    return float(heights[misses - 1]) if misses else 0.0


def _loosened(bar: float) -> float:
    """The bar is some row's probability, so rows like that one would fall on either side of it
    by rounding alone, which differs with the size of a batch."""
    return bar * (1 - 1e-3)


def bounds(probs: Array, bar: float, predicted: Array, count: int) -> tuple[Array, Array]:
    """Widening to hold the prediction only adds coverage, so the bar serves every rule."""
    xp = namespace(probs)
    levels = xp.asarray(np.arange(count))
    inside = (probs >= _loosened(bar)) | (levels == predicted[:, None])
    lower = xp.min(xp.where(inside, levels, count), axis=1)
    return lower, xp.max(xp.where(inside, levels, 0), axis=1)
