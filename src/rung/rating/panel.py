"""What a panel's ratings show: each item's level, and each rater's habits."""

from dataclasses import dataclass, replace

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung.data.observations import Observations
from rung.data.opinions import Following, Opinions, is_told_apart, is_uninformative, items_differ
from rung.rating.copies import find_copies
from rung.rating.model import RaterModel
from rung.rating.styles import MOST_STYLES

_MOST_CELLS = 100_000_000


@dataclass(frozen=True)
class Panel:
    """But for `probs`, each array has an entry for each named rater."""

    probs: Array  # (items, levels): each item's chance of each true level.
    severity: Array  # By how many levels a rater grades above the mean rater.
    severity_error: Array  # Its standard error.
    noise: Array  # The standard deviation of a rater's errors, in levels.
    usual_noise: float
    is_uninformative: Array
    is_told_apart: Array  # Whether that noise is the rater's own, or one for several raters.
    copies: list[list[int]]
    has_signal: bool  # Whether the items differ beyond chance.


def fit_panel(ratings: Observations) -> Panel:
    rater_count = len(ratings.rater_names)
    _require_room(int(ratings.items.max()) + 1, rater_count, ratings.level_count)
    copies = find_copies(ratings)
    voices = np.arange(rater_count + 1)
    for each in copies:
        if len(each) < rater_count:  # Or else nothing would be left to compare.
            voices[each] = each[0]
    offered = Opinions.of(ratings, voices)
    following = Following.of(offered)
    is_void = is_uninformative(offered, following)
    opinions = replace(offered, shares=offered.shares * ~is_void[offered.voices])
    is_distinct = is_told_apart(opinions)
    # Voices that cannot be told apart are modelled as one kind of rater, with those not named.
    kinds = np.where(is_distinct, np.arange(rater_count + 1), rater_count)
    model = RaterModel(
        replace(opinions, voices=kinds[opinions.voices]),
        ratings.level_count,
        following.trust[opinions.voices],
    )
    probs = model.probabilities()

    compared = offered.in_company()
    bias, variance = _errors(model.chances_of(compared, probs), probs.mean(0))
    variance[~is_distinct & ~is_void] = _errors(model.chances[-1:], probs.mean(0))[1][0]
    is_counted = opinions.by_voice() > 0
    usual_variance = np.median(variance[is_counted])
    # A rater is measured against the others of each item, and is part of the mean rater.
    sizes = compared.by_voice().clip(1)
    of_others = compared.by_voice(1 / opinions.of_others(np.ones(len(ratings))).clip(1)) / sizes
    own_part = is_counted / max(is_counted[:-1].sum(), 2)
    error = (1 - own_part) * np.sqrt((variance + usual_variance * of_others) / sizes)
    named = voices[:-1]
    return Panel(
        probs=probs,
        severity=(bias - bias[is_counted].mean())[named],
        severity_error=error[named],
        noise=np.sqrt(variance)[named],
        usual_noise=float(np.sqrt(usual_variance)),
        is_uninformative=is_void[named],
        is_told_apart=is_distinct[named],
        copies=copies,
        has_signal=following.is_evident.sum() > 1 or items_differ(opinions),
    )


def _errors(chances: Array, mix: Array) -> tuple[Array, Array]:
    """The mean and the variance of each rater's errors, all on the same mix of true levels."""
    scale = np.arange(len(mix))
    errors = scale[:, None] - scale
    bias = (chances * mix * errors).sum((1, 2))
    return bias, ((chances * mix * errors**2).sum((1, 2)) - bias**2).clip(0)


def _require_room(items: int, raters: int, levels: int) -> None:
    if max(items, raters * levels, MOST_STYLES * levels) * levels > _MOST_CELLS:
        raise RungError(
            f"{items:,} items, {raters:,} raters and {levels} levels are too many for one model of "
            "the raters. Split the file, or merge levels with --relabel."
        )
