"""Split-conformal intervals: from the first to the last level whose probability clears a bar."""

import math
from collections.abc import Sequence

import numpy as np

from rung._core.arrays import Array, cumulative, namespace
from rung._core.errors import listing

_SWEEPS = 4
_MOST_SPREAD = 0.04  # Of the coverage, as two standard errors.
OUT_OF_REACH = 2.0  # A bar that no probability clears.
_ROUGH = 20  # With fewer rows than this, a level's own coverage is little more than a guess.


def rows_needed(coverage: float) -> int:
    """The fewest rows with which an interval narrower than the scale can promise the coverage."""
    return math.ceil(coverage / (1 - coverage) - 1e-9)


def _envelope(probs: Array) -> Array:
    """The least distribution-like curve above `probs` that has one peak."""
    from_left = np.maximum.accumulate(probs, axis=1)
    return np.minimum(from_left, np.maximum.accumulate(probs[:, ::-1], axis=1)[:, ::-1])


def _bar_of(heights: Array, coverage: float) -> float:
    """The highest bar that a new row clears with the promised probability."""
    misses = math.floor((1 - coverage) * (len(heights) + 1) + 1e-9)
    return float(np.sort(heights)[misses - 1]) if misses else 0.0


def fit_bar(probs: Array, true: Array, coverage: float) -> float:
    return _bar_of(_envelope(probs)[np.arange(len(true)), true], coverage)


def fit_level_bars(probs: Array, true: Array, coverage: float) -> Array:
    """A bar for each level, from the rows that are truly at it.

    An interval holds the median and has no gaps, so a level may be inside thanks to another. Such
    rows need no help from its own bar, which can then be higher. The bars thus depend on each
    other, and are fitted in turn, from the ends inwards.
    """
    count = probs.shape[1]
    bars = np.full(count, fit_bar(probs, true, coverage))  # Kept by a level that no row has.
    present = sorted(np.unique(true), key=lambda level: min(level, count - 1 - level))
    rows_at = {level: probs[true == level] for level in present}

    def bar_for(level: int) -> float:
        own = rows_at[level]
        inside = (own >= bars) & (np.arange(count) != level)
        inside[np.arange(len(own)), _median(own)] = True
        is_helped = inside[:, : level + 1].any(1) & inside[:, level:].any(1)
        heights = np.where(is_helped, OUT_OF_REACH, own[:, level])
        # With too few rows, a bar of 0 would put this level into every interval.
        return max(_bar_of(heights, coverage), float(heights.min()))

    for sweep in range(_SWEEPS):
        for level in present:
            # The last sweep only lowers bars, so it cannot undo another level's promise.
            bars[level] = min(bar_for(level), bars[level] if sweep == _SWEEPS - 1 else np.inf)
    return bars


def _median(probs: Array) -> Array:
    xp = namespace(probs)
    is_below = cumulative(probs) < 0.5
    return xp.sum(xp.astype(is_below, xp.int64), axis=1)  # type: ignore[no-any-return]


def bounds(
    probs: Array, bar: float | tuple[float, ...], predicted: Array, count: int
) -> tuple[Array, Array]:
    """Widening to hold the prediction only adds coverage, so the bars serve every rule."""
    xp = namespace(probs)
    levels = xp.asarray(np.arange(count))
    # A bar is some row's probability, so rows like that one would fall on either side of it by
    # rounding alone, which differs with the size of a batch.
    loosened = xp.asarray(np.array(bar, np.float64) * (1 - 1e-3))
    inside = (probs >= loosened) | (levels == predicted[:, None])
    if isinstance(bar, tuple):
        inside = inside | (levels == _median(probs)[:, None])
    lower = xp.min(xp.where(inside, levels, count), axis=1)
    return lower, xp.max(xp.where(inside, levels, 0), axis=1)


def effective_count(units: Array) -> int:
    """Kish's effective number of rows, as if all rows of a group were caught or missed together."""
    sizes = np.unique(units, return_counts=True)[1]
    return len(units) ** 2 // max(int(sizes @ sizes), 1)


def warnings(
    true: Array, units: Array, levels: Sequence[object], coverage: float, per_level: bool
) -> list[str]:
    """Whether the intervals rest on too few rows, or on rows of too few groups."""
    if per_level:
        return _level_warnings(true, units, levels, coverage)
    needed, count = rows_needed(coverage), effective_count(units)
    if len(true) < needed:
        return [
            f"Too few rows for {coverage:.0%} intervals: {len(true)} were set aside and "
            f"{needed} are needed, so every interval is the whole scale."
        ]
    spread = 2 * (coverage * (1 - coverage) / count) ** 0.5
    if spread <= _MOST_SPREAD:
        return []
    basis = f"rows ({len(true)})"
    if count < len(true):
        basis = f"groups ({len(np.unique(units))}, with {len(true)} rows)"
    return [
        f"Intervals rest on too few {basis} to be exact: their true coverage may be "
        f"{100 * spread:.0f} points off {coverage:.0%}. Only more of those would help."
    ]


def _level_warnings(
    true: Array, units: Array, levels: Sequence[object], coverage: float
) -> list[str]:
    counts = [effective_count(units[true == index]) for index in range(len(levels))]
    enough = max(rows_needed(coverage), _ROUGH)
    few = [
        f"{level} ({count})" for level, count in zip(levels, counts, strict=True) if count < enough
    ]
    if not few:
        return []
    things = "rows" if sum(counts) == len(true) else "groups"
    return [
        f"Too few held-out {things} to promise {coverage:.0%} coverage at the level "
        f"{listing(few)}. Add {things}, or merge a rare level with --relabel."
    ]
