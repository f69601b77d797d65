"""95% intervals for metrics, from Rubin's Bayesian bootstrap of the test rows or groups.

Random weights stand in for random repeats, which would often drop a rare level. A bootstrap knows
only the mistakes that it has seen, so 13 right out of 13 would look certain. Each end of an
interval therefore adds a little of an imagined row, wrong for one end and right for the other, as
Clopper and Pearson's interval for a share does. `benchmarks/coverage.py` measures the result.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from statistics import NormalDist

import numpy as np

from rung._core.arrays import Array
from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.metrics.confusion import (
    CORRELATIONS,
    distances,
    error_per_level,
    ratio,
    reduce,
    weighted_matrix,
)

Interval = list[float]
Counting = Callable[[Array], tuple[Array, Array]]  # Matrices to numbers of hits and of rows.

FEWEST_GROUPS = 10
# Beyond this many levels, the path search of A_UOC is too slow to repeat for every sample.
MOST_LEVELS_FOR_AUOC = 32
_FEWEST_ROWS_FOR_MMAE = 3
_TAIL = 0.025
_ENOUGH_FOR_PERCENTILES = 1000
_OVER_LEVELS = ("amae", "balanced_accuracy", "auoc")
_SHARES = {"accuracy": 0, "off_by_one": 1}  # The largest distance that counts as a hit.


def too_few_groups(observations: Observations) -> str:
    """The reason why no interval can be given, or the empty text."""
    count = observations.group_count
    if count >= FEWEST_GROUPS or not observations.is_grouped:
        return ""
    return f"the rows form {count} groups, and an interval needs {FEWEST_GROUPS}"


def weighted_matrices(cells: Sequence[Array], count: int, weights: Iterator[Array]) -> Array:
    """Confusion matrices (draws, len(cells), K, K). A row's cell is true * K + predicted."""
    flat = [[np.bincount(each, weight, count**2) for each in cells] for weight in weights]
    return np.reshape(flat, (-1, len(cells), count, count))


class Uncertainty:
    """The intervals of one set of predictions. One that is left out is [NaN, NaN]."""

    def __init__(self, scored: Scored) -> None:
        observations = scored.observations
        true = scored.labels
        count = scored.level_count
        self._generator = np.random.default_rng(0)
        self._count = count
        self._no_interval = too_few_groups(observations)
        self._rows = np.bincount(true, minlength=count)
        draws = int(np.clip(2e6 / count**2, 60, 4000))
        if not (observations.is_grouped or observations.is_weighted):
            # Rows of one cell are alike, so the time does not depend on the number of rows.
            self._matrix = weighted_matrix(true, scored.grades, count, None)
            self._samples = self._generator.gamma(self._matrix, size=(draws, count, count))
            self._unit_size = 1.0
            self._level_sizes = np.ones(count)
            return
        self._matrix = scored.matrix
        units = observations.group_numbers
        own = observations.weights
        unit_count = units.max() + 1
        drawn = (
            own * self._generator.exponential(size=unit_count)[units]
            for _ in range(min(draws, _ENOUGH_FOR_PERCENTILES))
        )
        self._samples = weighted_matrices([true * count + scored.grades], count, drawn)[:, 0]
        # A whole group errs together at worst, so more than a row is imagined: half of a group.
        self._unit_size = float(np.average(own + np.bincount(units, own)[units], weights=own)) / 2
        pairs = np.unique(units * count + true, return_inverse=True)[1]
        halves = (own + np.bincount(pairs, own)[pairs]) / 2
        typical = ratio(np.bincount(true, own * halves, count), self._matrix.sum(1))
        self._level_sizes = np.nan_to_num(typical, nan=1)

    def why_left_out(self, name: str) -> str:
        if name == "auoc" and self._count > MOST_LEVELS_FOR_AUOC:
            return f"it takes too long above {MOST_LEVELS_FOR_AUOC} levels"
        if name == "mmae" and self._rows[self._rows > 0].min() < _FEWEST_ROWS_FOR_MMAE:
            return f"a level has fewer than {_FEWEST_ROWS_FOR_MMAE} rows"
        return self._no_interval

    def of_metric(self, name: str) -> Interval:
        value = float(reduce(name, self._matrix))
        if self.why_left_out(name) or np.isnan(value):
            return [np.nan, np.nan]
        if name in _SHARES:
            is_hit = distances(self._count) <= _SHARES[name]
            return self.of_shares(
                lambda each: (
                    (each * is_hit).sum((-2, -1))[..., None],
                    each.sum((-2, -1))[..., None],
                ),
                np.array([self._unit_size]),
            )[0]
        if name == "mmae":
            return self._of_worst_level(value)
        samples = self._for_level_means if name in _OVER_LEVELS else self._for_row_means
        if name == "auoc":
            samples = samples[:, : _ENOUGH_FOR_PERCENTILES if self._count <= 6 else 150]
        values = reduce(name, samples).T
        low, high = _quantile(values, _TAIL).min(), _quantile(values, 1 - _TAIL).max()
        least, most = (-1, 1) if name in CORRELATIONS else (0, self._count - 1)
        most = 1 if name in ("balanced_accuracy", "auoc") else most
        return [float(np.clip(low, least, value)), float(np.clip(high, value, most))]

    def of_shares(self, counting: Counting, imagined: Array | None = None) -> list[Interval]:
        """Mid-P intervals: in half of the samples the imagined row is a hit, in half a miss."""
        hits, rows = counting(self._samples)
        if imagined is None:
            sized = self._matrix * self._level_sizes[:, None]
            imagined = np.nan_to_num(ratio(counting(sized)[1], counting(self._matrix)[1]))
        extra = self._generator.exponential(size=hits.shape) * imagined
        shares = (hits + extra * (np.arange(len(hits)) % 2)[:, None]) / (rows + extra + 1e-300)
        value = ratio(*counting(self._matrix))
        low = np.clip(_quantile(shares, _TAIL), 0, value)
        high = np.clip(_quantile(shares, 1 - _TAIL), value, 1)
        ends = np.column_stack([low, high]) * (np.nan if self._no_interval else 1)
        return list(ends.tolist())

    def _of_worst_level(self, value: float) -> Interval:
        """The largest of several noisy errors is too large, so each level is bounded alone."""
        present = self._matrix.any(1)
        worse, better = error_per_level(self._imagining(0.5 * self._level_sizes))[..., present]
        low = _quantile(better, 2.5 * _TAIL / present.sum()).max()
        return [float(np.clip(low, 0, value)), max(float(_quantile(worse, 0.96).max()), value)]

    @cached_property
    def _for_row_means(self) -> Array:
        return self._imagining(np.full(self._count, self._unit_size / self._matrix.any(1).sum()))

    @cached_property
    def _for_level_means(self) -> Array:
        return self._imagining(self._level_sizes / np.sqrt(self._matrix.any(1).sum()))

    def _imagining(self, rows_per_level: Array) -> Array:
        """The samples with wrong rows added, and with half as many right ones."""
        distance, wrong_rows = distances(self._count), self._matrix * (1 - np.eye(self._count))
        usual_miss = max((wrong_rows * distance).sum() / max(wrong_rows.sum(), 1), 1)
        wrong = np.exp(-distance / (2 * usual_miss)) * (distance > 0)
        added = np.stack([wrong / wrong.sum(1, keepdims=True), np.eye(self._count) / 2])
        amounts = (rows_per_level * self._matrix.any(1))[:, None]
        sizes = self._level_sizes[:, None]
        shape = (2, *self._samples.shape)
        return np.asarray(
            self._samples
            + sizes * self._generator.gamma((added * amounts / sizes)[:, None], size=shape)
        )


def _quantile(samples: Array, share: float) -> Array:
    """Along the first axis. Few samples say little about their tails, so they count as normal."""
    if len(samples) >= _ENOUGH_FOR_PERCENTILES:
        return np.asarray(np.quantile(samples, share, axis=0))
    return np.asarray(samples.mean(0) + NormalDist().inv_cdf(share) * samples.std(0, ddof=1))
