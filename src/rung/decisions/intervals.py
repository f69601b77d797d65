"""Split-conformal intervals: from the first to the last level whose probability clears a bar."""

import math
from collections.abc import Sequence

import numpy as np

from rung._core.arrays import Array, cumulative, namespace
from rung._core.errors import listing
from rung.data.observations import Observations
from rung.decisions.scored import Scored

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


def _bar_of(observations: Observations, heights: Array, coverage: float) -> float:
    """The highest bar that a new row clears with the promised probability.

    Of n independent rows, that is the height at rank floor((1 - coverage) (n + 1)). With weights
    or groups, n is their effective number.
    """
    count = observations.effective_size_of_tail(heights)
    misses = math.floor((1 - coverage) * (count + 1) + 1e-9)
    return float(observations.quantile(heights, (misses - 0.5) / count)) if misses else 0.0


def _heights(scored: Scored) -> Array:
    """The highest bar at which each row's interval would hold its label."""
    return np.asarray(_envelope(scored.probs)[np.arange(len(scored)), scored.labels])


def fit_bar(scored: Scored, coverage: float) -> float:
    return _bar_of(scored.observations, _heights(scored), coverage)


def fit_level_bars(scored: Scored, coverage: float) -> Array:
    """A bar for each level, from the rows that are truly at it.

    An interval holds the median and has no gaps, so a level may be inside thanks to another. Such
    rows need no help from its own bar, which can then be higher. The bars thus depend on each
    other, and are fitted in turn, from the ends inwards.
    """
    count = scored.level_count
    bars = np.full(count, fit_bar(scored, coverage))  # Kept by a level that no row has.
    present = sorted(np.unique(scored.labels), key=lambda level: min(level, count - 1 - level))
    rows_at = {level: scored.take(scored.labels == level) for level in present}

    def bar_for(level: int) -> float:
        own = rows_at[level].probs
        inside = (own >= bars) & (np.arange(count) != level)
        inside[np.arange(len(own)), _median(own)] = True
        is_helped = inside[:, : level + 1].any(1) & inside[:, level:].any(1)
        heights = np.where(is_helped, OUT_OF_REACH, own[:, level])
        # With too few rows, a bar of 0 would put this level into every interval.
        return max(_bar_of(rows_at[level].observations, heights, coverage), float(heights.min()))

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


def warnings(
    scored: Scored, levels: Sequence[object], coverage: float, per_level: bool
) -> list[str]:
    """Whether the intervals rest on too few rows, or on rows of too few groups."""
    observations = scored.observations
    if per_level:
        return _level_warnings(observations, levels, coverage)
    needed = rows_needed(coverage)
    worth = observations.effective_size_of_tail(_heights(scored))
    if worth < needed:
        cause = "groups" if observations.is_grouped else "weights"
        independent = f", which by their {cause} count as {worth}," if worth < len(scored) else ""
        return [
            f"Too few rows for {coverage:.0%} intervals: {len(scored)} were set aside{independent} "
            f"and {needed} are needed, so every interval is the whole scale."
        ]
    spread = 2 * (coverage * (1 - coverage) / observations.effective_size) ** 0.5
    if spread <= _MOST_SPREAD:
        return []
    basis = f"rows ({len(scored)})"
    # A few copies make groups too, of which the user knows nothing.
    if observations.group_count < 0.9 * len(scored):
        basis = f"groups ({observations.group_count}, with {len(scored)} rows)"
    elif observations.is_weighted:
        basis = (
            f"rows ({len(scored)}, which by their weights count as {observations.effective_size})"
        )
    return [
        f"Intervals rest on too few {basis} to be exact: their true coverage may be "
        f"{100 * spread:.0f} points off {coverage:.0%}. Only more of those would help."
    ]


def _level_warnings(
    observations: Observations, levels: Sequence[object], coverage: float
) -> list[str]:
    enough = max(rows_needed(coverage), _ROUGH)
    few = []
    for index, level in enumerate(levels):
        count = observations.take(observations.labels == index).effective_size
        if count < enough:
            few.append(f"{level} ({count})")
    if not few:
        return []
    things = "groups" if observations.is_grouped else "rows"
    return [
        f"Too few held-out {things} to promise {coverage:.0%} coverage at the level "
        f"{listing(few)}. Add {things}, or merge a rare level with --relabel."
    ]
