"""Encoding a category of many values from the labels (Micci-Barreca 2001).

A value's *effect* is the mean of what the other such categories leave of its rows' targets:

    effect = sum(residuals) / (rows + variance within values / variance between values)

So a value with few rows is drawn towards 0, and a category that tells nothing is all but 0. There
are two targets: the level, and its distance from the mean level.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rung._core.arrays import Array, Arrays, Stored
from rung._predictor import Predictor
from rung.data.dataset import Dataset
from rung.data.observations import Observations
from rung.data.splits import folds_of_all
from rung.inputs.base import ArrayFeed, Feed
from rung.inputs.effects import EffectLookup
from rung.inputs.table import TableInput

_MOST_PLAIN_VALUES = 50
_MOST_PLAIN_VALUES_IF_WIDE = 10
_MOST_PLAIN_WIDTH = 200
_PASSES = 3
_FOLDS = 5
_DECIMALS = 3


def categories_to_encode(sizes: Mapping[str, int]) -> list[str]:
    """Those that have too many values for a column each."""
    is_wide = sum(size for size in sizes.values() if size <= _MOST_PLAIN_VALUES) > _MOST_PLAIN_WIDTH
    most = _MOST_PLAIN_VALUES_IF_WIDE if is_wide else _MOST_PLAIN_VALUES
    return [name for name, size in sizes.items() if size > most]


def with_effects(
    table: TableInput, datasets: Sequence[Dataset], rows: Array, seed: int
) -> tuple[TableInput, Feed | None]:
    """The table with its large categories encoded from these rows, and the feed to learn from.

    A row's own label must not show in its effects. So in that feed, each of these rows has those
    of a fit without its fold. There is none if no category is large.
    """
    inputs = datasets[0].inputs
    names = categories_to_encode({name: len(own) for name, own in table.categories.items()})
    if not names:
        return table, None
    values = {name: tuple(sorted(inputs[name].iloc[rows].unique())) for name in names}
    table = table.changed(categories=table.categories | values)
    numbers, codes = table.arrays(inputs)
    own_codes = codes.T[np.isin(list(table.categories), names)]
    sizes = [len(own) for own in values.values()]

    def fitted_on(rows: Array) -> TableInput:
        by_target = (
            _effects(own_codes[:, rows], sizes, each.observations.take(rows)) for each in datasets
        )
        by_category = (np.concatenate(each) for each in zip(*by_target, strict=True))
        effects = (each.round(_DECIMALS).tolist() for each in by_category)
        return table.changed(effects=dict(zip(names, effects, strict=True)))

    whole = fitted_on(rows)
    extended, plain_codes = EffectLookup(whole).arrays(numbers, codes)
    # With several targets, the first may lack some labels, so the folds ignore them.
    unlabelled = datasets[0].observations.take(rows).with_labels(np.zeros(len(rows), int), 1)
    for places in folds_of_all(unlabelled, _FOLDS, seed):
        held = rows[places]
        lookup = EffectLookup(fitted_on(np.delete(rows, places)))
        extended[held] = lookup.arrays(numbers[held], codes[held])[0]
    return whole, ArrayFeed(extended, plain_codes)


@dataclass(frozen=True)
class WithEffects(Predictor):
    """A predictor of the plain table, as one of the table's own arrays."""

    lookup: EffectLookup
    inner: Predictor

    @property
    def has_one_peak(self) -> bool:  # type: ignore[override]
        return self.inner.has_one_peak

    def probabilities(self, *arrays: Any) -> Any:
        return self.inner.probabilities(*self.lookup.arrays(*arrays))

    def stored(self) -> Stored:
        return self.inner.stored()

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return self.inner.traced(self.lookup.arrays(*symbols), self.lookup.arrays(*examples))

    def representation(self, *arrays: Array) -> Array:
        return self.inner.representation(*self.lookup.arrays(*arrays))

    def contradicts(self, *arrays: Array) -> Array | None:
        return self.inner.contradicts(*self.lookup.arrays(*arrays))


def _effects(codes: Array, sizes: list[int], observations: Observations) -> list[Array]:
    """For each category, an array of the shape (2, values)."""
    weights = observations.weights * observations.is_labelled
    if not weights.any():
        return [np.zeros((2, size)) for size in sizes]
    weights = weights / weights[weights > 0].mean()
    levels = _standardised(observations.labels, weights)
    targets = levels, _standardised(np.abs(levels), weights)
    by_target = [_backfitted(codes, sizes, each, weights) for each in targets]
    return [np.array(each) for each in zip(*by_target, strict=True)]


def _standardised(values: Array, weights: Array) -> Array:
    centred = values - np.average(values, weights=weights)
    return np.asarray(centred / (np.average(centred**2, weights=weights) ** 0.5 + 1e-9))


def _backfitted(codes: Array, sizes: list[int], targets: Array, weights: Array) -> list[Array]:
    """Each category in turn is fitted to what the others leave."""
    effects = [np.zeros(size) for size in sizes]
    residuals = targets.copy()
    for _ in range(_PASSES if sizes[1:] else 1):
        for place, (own, size) in enumerate(zip(codes, sizes, strict=True)):
            residuals += effects[place][own]
            effects[place] = _shrunk_means(own, size, residuals, weights)
            residuals -= effects[place][own]
    return effects


def _shrunk_means(codes: Array, size: int, targets: Array, weights: Array) -> Array:
    """The two variances are those of a one-way analysis of variance with random effects."""
    counts = np.bincount(codes, weights, size)
    sums = np.bincount(codes, weights * targets, size)
    total = counts.sum()
    value_count = np.count_nonzero(counts)
    explained = np.sum(sums**2 / counts.clip(1e-12))
    within = (weights @ targets**2 - explained + 1) / (max(total - value_count, 0) + 1)
    between = (explained - value_count * within) / max(total - counts @ counts / total, 1)
    return np.asarray(sums / (counts + within / max(between, 1e-3 * within)))
