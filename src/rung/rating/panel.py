"""An ordinal model of a panel of raters, fitted by expectation-maximisation (EM).

Each item has an unknown true level. A rater sees it stretched, shifted and blurred, and gives the
nearest level, or now and then slips and gives any:

    rating = round(middle + slope * (true level - middle) + shift + blur * normal noise)

A combination of shift, slope, blur and slip is a *style*. The model learns how common each style
is, so a rater with few ratings counts as a usual one. A rater with many may depart from every
style, as one does who never gives some level. Without styles, this is Dawid and Skene's model.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rung._core.arrays import Array, softmax
from rung._core.errors import RungError

# Shifts and blurs are in steps. A step is one level, or a sixth of a long scale.
_SHIFTS = np.arange(-2, 2.01, 0.25)
_BLURS = (0.15, 0.3, 0.45, 0.65, 0.9, 1.3, 2.0)
_SLOPES = (1.0, 0.6, 1.5)
_SLIPS = (0.005, 0.1, 0.25, 0.5)  # The chance that a rater gives any level at all.
_USUAL_SHIFT = 0.4

# The priors, each as strong as so many imagined observations.
_IMAGINED_RATERS, _IMAGINED_ITEMS, _IMAGINED_RATINGS = 3.0, 10.0, 20.0

_MOST_ROUNDS, _LEAST_GAIN = 100, 3e-5  # In the log-likelihood of one rating.
_MOST_CELLS = 100_000_000
_RATERS_AT_ONCE = 500


@dataclass(frozen=True)
class Panel:
    probs: Array  # (items, levels): each item's chance of each true level.
    severity: Array  # By how many levels each rater grades above the mean rater.
    severity_error: Array  # Its standard error.
    noise: Array  # The standard deviation of each rater's errors, in levels.


class _Styles(NamedTuple):
    chances: Array  # (styles, given level, true level)
    prior: Array


def fit_panel(
    items: Array, raters: Array, levels: Array, weights: Array, level_count: int
) -> Panel:
    """Each rating has a weight, and an item, a rater and a level that are numbered from 0."""
    from scipy.sparse import csr_array

    item_count, rater_count = int(items.max()) + 1, int(raters.max()) + 1
    _require_room(item_count, rater_count, level_count)
    step, scale = max(1.0, (level_count - 1) / 6), np.arange(level_count)
    styles = _styles(level_count, step)
    given = csr_array(
        (weights, (items, raters * level_count + levels)),
        shape=(item_count, rater_count * level_count),
    )

    means = np.bincount(items, weights * levels) / np.bincount(items, weights)
    probs = softmax(-0.5 * ((scale - means[:, None]) / (0.4 * step)) ** 2)
    style_shares, last_fit = styles.prior, -np.inf
    for _ in range(_MOST_ROUNDS):
        counts = (given.T @ probs).reshape(rater_count, level_count, level_count)
        chances, style_shares = _raters_chances(counts, styles, style_shares)
        prior = (probs.sum(0) + _IMAGINED_ITEMS / level_count) / (item_count + _IMAGINED_ITEMS)
        probs, fit = _posterior(given, chances, prior)
        if abs(fit - last_fit) < _LEAST_GAIN * weights.sum():
            break
        last_fit = fit

    # Ratings that lie further apart than their raters' habits explain are weaker evidence.
    discord = _discord(items, raters, levels, weights, probs.argmax(1), chances)
    probs = softmax(_evidence(given, chances) / discord[:, None] + np.log(prior))

    # Each rater is judged on the same mix of items, whichever they happened to get.
    errors, shares = scale[:, None] - scale, chances * prior
    bias = (shares * errors).sum((1, 2))
    variance = ((shares * errors**2).sum((1, 2)) - bias**2).clip(0)
    uncertainty = (probs @ scale**2 - (probs @ scale) ** 2).mean()
    error = np.sqrt((variance + uncertainty) / np.bincount(raters, weights))
    return Panel(probs, bias - bias.mean(), error, np.sqrt(variance))


def _require_room(items: int, raters: int, levels: int) -> None:
    styles = len(_SHIFTS) * len(_SLOPES) * len(_BLURS) * len(_SLIPS)
    if max(items, raters * levels, styles * levels) * levels > _MOST_CELLS:
        raise RungError(
            f"{items:,} items, {raters:,} raters and {levels} levels are too many for one model of "
            "the raters. Split the file, or merge levels with --relabel."
        )


def _styles(level_count: int, step: float) -> _Styles:
    from scipy.special import ndtr

    careful = product(_SHIFTS, _SLOPES, _BLURS, _SLIPS)
    backwards = product([0], [-1], _BLURS, _SLIPS[:1])
    constant = product(_SHIFTS[::4], [0], _BLURS[::3], _SLIPS[:1])
    guessing = (0, 0, 1, 1)
    styles = np.array([*careful, *backwards, *constant, guessing])
    shift, slope, blur, slip = styles.T[:, :, None, None]

    middle, borders = (level_count - 1) / 2, np.arange(level_count - 1)[:, None] + 0.5
    seen = middle + slope * (np.arange(level_count) - middle) + step * shift
    below = ndtr((borders - seen) / (step * blur))
    chances = (1 - slip) * np.diff(below, axis=1, prepend=0, append=1) + slip / level_count

    # Before any rating is seen, most raters are taken to use the whole scale, and with care.
    prior = np.exp(-0.5 * (shift / _USUAL_SHIFT) ** 2)
    prior *= np.where(slope == 1, 1, 0.15) * np.where(slip == _SLIPS[0], 1, 0.3)
    prior[-1] = 0.02 * prior.sum()
    return _Styles(chances, prior.ravel() / prior.sum())


def _raters_chances(counts: Array, styles: _Styles, shares: Array) -> tuple[Array, Array]:
    """Each rater's chance of each rating at each true level, and the styles' new shares.

    `counts` says how often each rater is believed to have given each rating at each true level.
    """
    flat = styles.chances.reshape(len(shares), -1)
    logs, prior = np.log(flat).T, np.log(shares)
    by_style, raters_of_style = [], _IMAGINED_RATERS * styles.prior
    for start in range(0, len(counts), _RATERS_AT_ONCE):
        some = counts[start : start + _RATERS_AT_ONCE]
        evidence = some.reshape(len(some), -1) @ logs + prior
        # The floor spares the processor numbers so small that they are slow.
        belief = np.exp((evidence - evidence.max(1, keepdims=True)).clip(-50))
        belief /= belief.sum(1, keepdims=True)
        by_style.append((belief @ flat).reshape(some.shape))
        raters_of_style = raters_of_style + belief.sum(0)
    chances = counts + _IMAGINED_RATINGS * np.concatenate(by_style)
    return chances / chances.sum(1, keepdims=True), raters_of_style / raters_of_style.sum()


def _discord(
    items: Array, raters: Array, levels: Array, weights: Array, best: Array, chances: Array
) -> Array:
    """For each item, its ratings' variance about its `best` level over the usual, or at least 1."""
    scale = np.arange(chances.shape[1])
    means = scale @ chances
    variances = scale**2 @ chances - means**2
    seen = np.bincount(items, weights * (levels - means[raters, best[items]]) ** 2)
    return np.asarray(seen / np.bincount(items, weights * variances[raters, best[items]])).clip(1)


def _evidence(given: Any, chances: Array) -> Array:
    """The log-likelihood of each item's ratings at each true level."""
    return np.asarray(given @ np.log(chances).reshape(-1, chances.shape[-1]))


def _posterior(given: Any, chances: Array, prior: Array) -> tuple[Array, float]:
    """Each item's chance of each true level, and the log-likelihood of all ratings."""
    logs = _evidence(given, chances) + np.log(prior)
    top = logs.max(1, keepdims=True)
    probs = np.exp(logs - top)
    totals = probs.sum(1, keepdims=True)
    return probs / totals, float((top + np.log(totals)).sum())
