"""Whose ratings are opinions of their own, and what those can show about their raters.

Agreement is the only evidence of a good rater. So before any model is fitted, copies become one
*voice*, a voice that says nothing about the items is set aside, and voices that the ratings cannot
tell apart are marked.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.grouping import components, has_repeats
from rung.data.observations import UNNAMED, Observations
from rung.metrics.confusion import ratio

FEWEST_ITEMS = 10  # For any finding about a voice.
_FEWEST_MISSES = 6  # Where nearly all items are alike, a good rater may give one level only.
BEYOND_CHANCE = 3  # Standard errors.


@dataclass(frozen=True)
class Opinions:
    """A row for each rating. Voices are numbered as their first rater, and the unnamed one last."""

    items: Array
    voices: Array
    levels: Array
    numbers: Array  # A voice's ratings of one item are one opinion, and share a number.
    shares: Array  # Each rating's part of its opinion, or 0 if that is set aside.
    voice_count: int

    @classmethod
    def of(cls, ratings: Observations, voices_of_raters: Array) -> Self:
        """`voices_of_raters` has a last entry for the raters who are not named."""
        voices = voices_of_raters[ratings.raters]
        count = len(voices_of_raters)
        alone = -1 - np.arange(len(voices))
        pairs = np.where(ratings.raters == UNNAMED, alone, ratings.items * count + voices)
        numbers = pd.factorize(pairs)[0] if has_repeats(pairs) else np.arange(len(pairs))
        shares = 1 / np.bincount(numbers)[numbers]
        return cls(ratings.items, voices, ratings.labels, numbers, shares, count)

    def by_item(self, values: Any = 1) -> Array:
        return np.bincount(self.items, self.shares * values)

    def by_voice(self, values: Any = 1) -> Array:
        return np.bincount(self.voices, self.shares * values, self.voice_count)

    def of_others(self, values: Array) -> Array:
        """For each rating, the sum over the other opinions of its item."""
        own = self.shares * values
        totals = np.bincount(self.items, own)[self.items]
        if self.numbers[-1] < len(own) - 1:  # Some opinion has several ratings.
            own = np.bincount(self.numbers, own)[self.numbers]
        return np.asarray(totals - own)

    def in_company(self) -> Self:
        """Without the opinions that are the only one of their item."""
        return replace(self, shares=self.shares * (self.by_item()[self.items] > 1.5))


@dataclass(frozen=True)
class Following:
    """How each voice's ratings follow the other opinions of the same items."""

    correlation: Array
    items: Array  # The number on which that rests.
    misses: Array  # The sum of its squared distances from the others' mean.
    trust: Array  # From 0 to 1: its weight among the others.

    @classmethod
    def of(cls, opinions: Opinions) -> Self:
        """A voice that follows the others counts for more among them in the next round."""
        trust = np.ones(opinions.voice_count)
        own = opinions.levels.astype(float)
        squares = own * own
        is_active = opinions.by_voice() > 0
        for _ in range(3):
            weights = trust[opinions.voices]
            total = opinions.of_others(weights)
            others = opinions.of_others(weights * own) / total.clip(1e-9)
            weights = total.clip(0, 1).round(9)
            moments = (1, own, others, squares, others * others, own * others)
            weighted = replace(opinions, shares=opinions.shares * weights)
            sums = [weighted.by_voice(each) for each in moments]
            correlation = correlation_of(*sums)
            items = np.nan_to_num(ratio(sums[0] ** 2, weighted.by_voice(weights)))
            trust = ((items * correlation + 2.5) / (items + 5)).clip(0.05) ** 2
            trust = (trust / np.quantile(trust[is_active], 0.9)).clip(max=1)
        misses = items * ratio(sums[3] + sums[4] - 2 * sums[5], sums[0])
        return cls(correlation, items, np.nan_to_num(misses), trust)

    @property
    def is_evident(self) -> Array:
        return fisher_z(self.correlation, self.items) > BEYOND_CHANCE


def correlation_of(count: Array, *sums: Array) -> Array:
    """From the sums of x, y, xx, yy and xy. It is 0 where either does not vary."""
    x, y, xx, yy, xy = (each / count.clip(1e-12) for each in sums)
    variances = (xx - x * x).round(9) * (yy - y * y).round(9)
    return np.asarray(np.nan_to_num(ratio(xy - x * y, np.sqrt(variances.clip(0)))))


def fisher_z(correlation: Any, count: Any) -> Array:
    """Fisher's: the correlation in its standard errors."""
    return np.asarray(
        np.arctanh(np.clip(correlation, -0.99, 0.99)) * np.sqrt(np.clip(count - 3, 0, None))
    )


def is_uninformative(opinions: Opinions, following: Following) -> Array:
    """For each voice, whether it gives one level or guesses, where others tell the items apart."""
    correlation, items = following.correlation, following.items
    is_judged = items >= FEWEST_ITEMS
    is_judged[-1] = False
    if (is_judged & following.is_evident).sum() < 2:
        return is_judged & (items >= 2 * FEWEST_ITEMS) & _is_constant_beside_variety(opinions)
    usual = np.median(correlation[is_judged & following.is_evident])
    own = np.abs(fisher_z(correlation, items))  # A rater who has the scale backwards tells much.
    is_near_zero = (own < 2.5) | (np.abs(correlation) < 0.15)
    is_unusual = (own < fisher_z(usual, items) / 2 - 0.5) & (following.misses >= _FEWEST_MISSES)
    return np.asarray(is_judged & is_near_zero & is_unusual)


def uninformative_raters(ratings: Observations) -> Array:
    """For each named rater, whether they give one level or guess."""
    opinions = Opinions.of(ratings, np.arange(len(ratings.rater_names) + 1))
    return is_uninformative(opinions, Following.of(opinions))[:-1]


def _is_constant_beside_variety(opinions: Opinions) -> Array:
    """Whether a voice gives one level only, while the others spread their ratings."""
    level_count = opinions.levels.max() + 1
    cells = opinions.voices * level_count + opinions.levels
    counts = np.bincount(cells, minlength=opinions.voice_count * level_count)
    counts = counts.reshape(-1, level_count)
    is_constant = np.count_nonzero(counts, axis=1) == 1
    varied = counts[~is_constant].sum(0)
    return np.asarray(is_constant & (varied.max() < 0.6 * varied.sum()))


def is_told_apart(opinions: Opinions) -> Array:
    """For each voice, whether its own noise can be told from that of the others.

    Two raters' differences show only the sum of their noises. It takes a third rater of the same
    items, or any ring of an odd number of raters, to take that sum apart.
    """
    count = opinions.voice_count
    pairs = np.sort((opinions.items * count + opinions.voices)[opinions.shares > 0])
    items, voices = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], count)
    is_pair = items[1:] == items[:-1]
    first, second = voices[:-1][is_pair], voices[1:][is_pair]
    teams = components(count, first, second)
    thirds = voices[2:][items[2:] == items[:-2]]
    odd_links = np.bincount(teams[thirds], minlength=count)
    is_open = odd_links[teams[first]] < FEWEST_ITEMS
    first, second = first[is_open], second[is_open]
    sides = _two_sides(count, first, second)
    odd_links += np.bincount(teams[first[sides[first] == sides[second]]], minlength=count)
    return np.asarray(odd_links[teams] >= FEWEST_ITEMS)


def _two_sides(count: int, first: Array, second: Array) -> Array:
    """A side for each voice, such that the most frequent of these pairs lie on different sides."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    ends = first.astype(np.int32), second.astype(np.int32)
    tree = minimum_spanning_tree(coo_array((-np.ones(len(first)), ends), (count, count)).tocsr())
    one, other = tree.nonzero()
    # Each voice has a twin on the other side, which joins its neighbours.
    parts = components(2 * count, np.r_[one, other], count + np.r_[other, one])
    return np.asarray(parts[:count] < parts[count:])


def items_differ(opinions: Opinions) -> bool:
    """An F test of the items, once each voice's mean is allowed for."""
    from scipy.special import fdtrc

    def without_voices(values: Array) -> Array:
        means = opinions.by_voice(values) / opinions.by_voice().clip(1e-9)
        return np.asarray(values - means[opinions.voices])

    sizes = opinions.by_item()
    left = without_voices(opinions.levels)
    before = opinions.shares @ left**2
    for _ in range(20):
        left = without_voices(left - (opinions.by_item(left) / sizes.clip(1e-9))[opinions.items])
    after = opinions.shares @ left**2
    between = np.count_nonzero(sizes) - 1
    within = sizes.sum() - between - np.count_nonzero(opinions.by_voice())
    if min(between, within) < 10 or after < 1e-9:
        return True  # Too few to tell, or all agree.
    return bool(fdtrc(between, within, (before - after) / between / (after / within)) < 0.05)
