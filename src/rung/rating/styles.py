"""How a rater turns an item's true level into a rating.

A rater sees the level stretched, shifted and blurred, and gives the nearest one, or now and then
slips and gives any:

    rating = round(middle + slope * (true level - middle) + shift + blur * normal noise)

A combination of shift, slope, blur and slip is a *style*. The model learns how common each style
is, so a rater with few ratings counts as a usual one. A rater with many may depart from every
style, as one does who never gives some level. Without styles, this is Dawid and Skene's model.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array

# Shifts and blurs are in steps.
_SHIFTS = tuple(np.arange(-2, 2.01, 0.25))
_BLURS = (0.15, 0.3, 0.45, 0.65, 0.9, 1.3, 2.0)
_SLOPES = (1.0, 0.6, 1.5)
_SLIPS = (0.005, 0.1, 0.25, 0.5)  # The chance that a rater gives any level at all.
_USUAL_SHIFT = 0.4
MOST_STYLES = len(_SHIFTS) * len(_SLOPES) * len(_BLURS) * len(_SLIPS)

# The priors, each as strong as so many imagined observations.
_IMAGINED_RATERS = 3.0
_IMAGINED_RATINGS = 20.0  # Or four for each level of a longer scale.
_RATERS_AT_ONCE = 500


class Styles(NamedTuple):
    chances: Array  # (styles, given level, true level)
    logs: Array  # Of those, as (cells, styles).
    prior: Array
    kinds: Array  # Styles that differ only in the sign of their shift share a number.


def step_of(level_count: int) -> float:
    """One level, or a sixth of a long scale."""
    return max(1.0, (level_count - 1) / 6)


def styles_of(level_count: int, are_plain: bool = False) -> Styles:
    """Plain styles have no shift and no slope of their own."""
    from scipy.special import ndtr

    step = step_of(level_count)
    # A long scale has room for a finer blur, and a slip there is far more telling.
    blurs, slips = (_BLURS, _SLIPS) if step < 3 else ((0.07, *_BLURS), _SLIPS[::2])
    careful = product(_SHIFTS, _SLOPES, blurs)
    backwards = product([0], [-1], blurs)
    habits = np.array([(0, 1, each) for each in blurs] if are_plain else [*careful, *backwards])
    shift, slope, blur = habits.T[:, :, None, None]
    middle, borders = (level_count - 1) / 2, np.arange(level_count - 1)[:, None] + 0.5
    seen = middle + slope * (np.arange(level_count) - middle) + step * shift
    below = ndtr(((borders - seen) / (step * blur)).astype(np.float32))
    steady = np.diff(below, axis=1, prepend=np.float32(0), append=np.float32(1)).clip(0)
    guessing = np.full_like(steady[:1], 1 / level_count)
    chances = np.concatenate([*((1 - each) * steady + each * guessing for each in slips), guessing])

    # Before any rating is seen, most raters are taken to use the whole scale, and with care.
    usual = (np.exp(-0.5 * (shift / _USUAL_SHIFT) ** 2) * np.where(slope == 1, 1, 0.15)).ravel()
    prior = np.outer([1, *[0.3] * len(slips[1:])], usual).ravel()
    prior = np.r_[0.98 * prior / prior.sum(), 0.02]
    habits[:, 0] = np.abs(habits[:, 0])
    kinds = np.unique(habits, axis=0, return_inverse=True)[1].ravel()
    kinds = np.add.outer(np.arange(len(slips)) * len(kinds), kinds).ravel()
    logs = np.log(chances.reshape(len(prior), -1)).T
    return Styles(chances, logs, prior, np.r_[kinds, kinds.max() + 1])


def raters_chances(counts: Array, styles: Styles, shares: Array) -> tuple[Array, Array]:
    """Each rater's chance of each rating at each true level, and the styles' new shares.

    `counts` says how often each rater is believed to have given each rating at each true level.
    """
    level_count = counts.shape[1]
    counts = counts.reshape(-1, level_count**2)
    flat = styles.chances.reshape(len(shares), -1)
    prior = np.log(shares, dtype=np.float32)
    by_style, raters_of_style = [], _IMAGINED_RATERS * styles.prior
    for start in range(0, len(counts), _RATERS_AT_ONCE):
        some = counts[start : start + _RATERS_AT_ONCE]
        # These floors spare the processor numbers so small that they are slow.
        evidence = some.clip(1e-12).astype(np.float32) @ styles.logs + prior
        belief = np.exp((evidence - evidence.max(1, keepdims=True)).clip(-40))
        belief /= belief.sum(1, keepdims=True)
        by_style.append(belief @ flat)
        raters_of_style = raters_of_style + (some.sum(1) > 0) @ belief
    # A panel may show how far raters lie apart, but not that most of them are too high.
    totals = np.bincount(styles.kinds, raters_of_style) / np.bincount(styles.kinds).clip(1)
    chances = counts + max(_IMAGINED_RATINGS, 4 * level_count) * np.concatenate(by_style)
    chances = chances.reshape(-1, level_count, level_count)
    return chances / chances.sum(1, keepdims=True), totals[styles.kinds] / raters_of_style.sum()
