"""Labels with all that travels with them: weights, groups, cases, times, items and raters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.grouping import first_rows, merged
from rung.data.means import Mean
from rung.scales.scale import UNLABELLED

UNNAMED = -1  # A rater.
_PER_ROW = ("labels", "weights", "groups", "cases", "times", "items", "raters")
_TAIL = 0.2  # Promises rest on about this share of the rows: those that the model finds hardest.
_ROUNDING = 1e-10


@dataclass(frozen=True)
class Observations:
    """Nothing is optional. By default a row weighs 1, and is its own group, case and item."""

    labels: Array  # Places on the scale. Of several targets, a row may be UNLABELLED for some.
    level_count: int
    weights: Array
    # The rows that belong together: those of one patient, case or item, and copies. Splits keep a
    # group on one side, and no interval or promise takes its rows to be independent.
    groups: Array
    cases: Array  # The rows that get one grade together.
    times: Array
    items: Array  # The rows that are ratings of one thing.
    raters: Array  # Places in `rater_names`, or UNNAMED.
    rater_names: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        labels: Array,
        level_count: int,
        weights: Array | None = None,
        groups: Array | None = None,
    ) -> Self:
        alone = np.arange(len(labels))
        return cls(
            labels=labels,
            level_count=level_count,
            weights=np.ones(len(labels)) if weights is None else weights,
            groups=alone if groups is None else groups,
            cases=alone,
            times=np.zeros(len(labels)),
            items=alone,
            raters=np.full(len(labels), UNNAMED),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Parts that were taken from one whole, one after the other."""
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _PER_ROW
        }
        return cls(**arrays, level_count=parts[0].level_count, rater_names=parts[0].rater_names)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array | slice) -> Self:
        """Some rows, by a mask, positions or a slice."""
        return replace(self, **{name: getattr(self, name)[rows] for name in _PER_ROW})

    def with_labels(self, labels: Array, level_count: int) -> Self:
        return replace(self, labels=labels, level_count=level_count)

    def with_weights(self, weights: Array) -> Self:
        return replace(self, weights=weights)

    def tied_by(self, grouping: Array) -> Self:
        """A copy in which the rows that share a number there belong together too."""
        return replace(self, groups=merged(grouping, self.groups))

    def pooled(self, pool: str) -> Self:
        """One row for each case, whose label is the highest, the lowest or the mean of its own."""
        cases = pd.factorize(self.cases)[0]
        known = pd.Series(np.where(self.is_labelled, self.labels, np.nan))
        pooling = {"highest": "max", "lowest": "min", "mean": "mean"}[pool]
        labels = np.floor(known.groupby(cases).agg(pooling) + 0.5).fillna(UNLABELLED)
        firsts = self.take(first_rows(cases))
        return replace(
            firsts,
            labels=labels.to_numpy(np.int64),
            weights=np.bincount(cases, self.weights) / np.bincount(cases),
            items=firsts.cases,
            raters=np.full(len(firsts), UNNAMED),
        )

    @property
    def is_labelled(self) -> Array:
        return np.asarray(self.labels != UNLABELLED)

    @cached_property
    def is_weighted(self) -> bool:
        """Weights that are all alike change nothing."""
        return bool((self.weights != self.weights[:1]).any())

    @cached_property
    def group_numbers(self) -> Array:
        """Each row's group, numbered from 0 without gaps."""
        return np.asarray(np.unique(self.groups, return_inverse=True)[1])

    @property
    def group_count(self) -> int:
        return int(self.group_numbers.max(initial=-1)) + 1

    @property
    def is_grouped(self) -> bool:
        return self.group_count < len(self)

    def level_weights(self) -> Array:
        return np.bincount(self.labels, self.weights, self.level_count)

    def average(self, values: Array) -> float:
        """The weighted mean, or NaN if there are no rows."""
        total = self.weights.sum()
        return float(self.weights @ values / total) if total else np.nan

    def mean(self, values: Array) -> Mean:
        """The weighted mean, with its uncertainty. A weight of 0 leaves a row out."""
        shares = self.weights / self.weights.sum()
        value = float(shares @ values)
        pulls = np.bincount(self.group_numbers, shares * (values - value))
        return Mean(value, pulls, _kish(np.bincount(self.group_numbers, shares)))

    def quantile(self, values: Array, shares: Array | float) -> Array:
        """The highest of the values that has at most this share of the weight below it."""
        order = values.argsort()
        reached = self.weights[order].cumsum()
        places = reached.searchsorted(np.multiply(shares, reached[-1] * (1 + _ROUNDING)), "right")
        return np.asarray(values[order][np.minimum(places, len(values) - 1)])

    def share_below(self, values: Array, limits: Array) -> Array:
        """For each limit, the share of the weight whose values are under it. NaN without rows."""
        order = values.argsort()
        reached = np.r_[0, self.weights[order].cumsum()]
        return np.asarray(reached[values[order].searchsorted(limits)] / (reached[-1] or np.nan))

    @property
    def effective_size(self) -> int:
        """The number of independent rows that these are worth, if a group's rows are all alike."""
        return _whole(_kish(np.bincount(self.group_numbers, self.weights)))

    def effective_size_of_tail(self, values: Array) -> int:
        """The number of independent rows that these are worth for a low quantile of the values.

        That is p (1 - p) over the variance of p, the share of the weight in the tail. It is small
        if the tail has the heavy rows, or if the rows of a group fall into it together.
        """
        if not len(self) or not (self.is_weighted or self.is_grouped):
            return len(self)
        ranks = np.unique(values, return_inverse=True)[1]
        distinct = pd.factorize(self.group_numbers * len(self) + ranks)[0]
        most = _kish(np.bincount(distinct, self.weights))
        share = self.mean(values <= self.quantile(values, _TAIL))
        if share.variance < _ROUNDING**2:  # All values are alike, or all rows are one group.
            return self.effective_size
        return max(_whole(min(most, share.value * (1 - share.value) / share.variance)), 1)


def _kish(weights: Array) -> float:
    """Kish's effective sample size (1965)."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _whole(size: float) -> int:
    return int(size * (1 + _ROUNDING))
