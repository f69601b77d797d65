"""Stratified splits that keep groups, and copies of an image or text, on one side."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, warn
from rung.data.dataset import Dataset
from rung.data.folders import SPLITS

_INTERVAL_SHARE = 0.15
_MOST_HELD_OUT = 20_000  # More rows than this would steady no choice any further.


class Splitting(NamedTuple):
    """The settings that decide which rows are held out."""

    test_share: float = 0.2
    valid_share: float | None = None
    split_seed: int | None = None
    folds: int | None = None
    test_folds: int | str | None = None
    seed: int = 0
    coverage: float | None = None
    refer: str | None = None

    @property
    def test_seed(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed


@dataclass(frozen=True)
class Split:
    """Row numbers. A fold is (training, validation) rows."""

    folds: list[tuple[Array, Array]]
    interval: Array  # These set the intervals and, under `--time`, the threshold of `--refer`.
    test: Array

    @property
    def fitting(self) -> Array:
        """The rows that any fold trains on."""
        return np.unique(np.concatenate([train for train, _ in self.folds]))

    @property
    def row_count(self) -> int:
        return sum(map(len, (*self.folds[0], self.interval, self.test)))


def make_split(dataset: Dataset, splitting: Splitting, test_fold: Array | None = None) -> Split:
    """Official splits are left alone, and the missing ones are cut from the training rows."""
    pool, valid, test = (np.flatnonzero(dataset.official == part) for part in SPLITS)
    seed, count = splitting.seed, splitting.folds or 1
    if test_fold is not None:
        pool, test = np.setdiff1d(pool, test_fold), test_fold
    elif not len(test) and not splitting.test_folds:
        pool, test = _hold_out(dataset, pool, splitting.test_share, splitting.test_seed)
    interval = pool[:0]
    validates_by_folds = count > 1 and not len(valid)
    refers_later_rows = splitting.refer is not None and dataset.times is not None
    if splitting.coverage or (refers_later_rows and validates_by_folds):
        pool, interval = _hold_out(
            dataset, pool, min(_INTERVAL_SHARE, _MOST_HELD_OUT / len(pool)), seed
        )
    if len(valid):
        folds = [(pool, valid)] * count
    elif count == 1:
        share = splitting.valid_share or min(
            0.2 if len(pool) < 10_000 else 0.1, _MOST_HELD_OUT / len(pool)
        )
        folds = [_hold_out(dataset, pool, share, seed)]
    else:
        places = _places(dataset.labels[pool], dataset.units[pool], seed, count)
        fold = np.where(places < 0, -1, places * count // 1)
        folds = [(pool[fold != each], pool[fold == each]) for each in range(count)]
        folds = [fold for fold in folds if len(fold[1])]
    if not folds or not all(len(train) > 1 and len(held) for train, held in folds):
        units = len(np.unique(dataset.units))
        raise RungError(
            f"{dataset.name} has too few rows to split: {len(dataset.labels)} labelled, in {units} "
            "groups or distinct inputs. Add data, or give --valid."
        )
    return Split(folds, interval, test)


def latest_held_out(dataset: Dataset, split: Split) -> Array | None:
    """Under `--time`, held-out rows that are later than all training rows, if there are any.

    A given validation set counts as such. The test rows come last, and never a given test set.
    """
    if len(split.interval):
        return split.interval
    if len(split.folds) == 1 or "valid" in dataset.official:
        return split.folds[0][1]
    if len(split.test) and "test" not in dataset.official:
        return split.test
    return None


def folds_of_all(labels: Array, units: Array, count: int, seed: int) -> list[Array]:
    """Stratified folds that hold every row once, and every unit whole."""
    places = _places(labels, units, seed, count, spares_sole_holders=False)
    folds = (np.flatnonzero(places * count // 1 == each) for each in range(count))
    return [rows for rows in folds if len(rows)]


def outer_folds(dataset: Dataset, splitting: Splitting) -> list[Array]:
    """The test rows of each fit of `--test-folds`."""
    if (dataset.official != "train").any():
        raise RungError(
            f"--test-folds makes its own test sets, and {dataset.name} comes with validation or "
            "test rows. Leave out --test-folds, or give the training rows alone."
        )
    if dataset.times is not None:
        raise RungError(
            "--test-folds would train on later rows than --time tests. Pass one of them."
        )
    if (given := dataset.test_folds) is None:
        count = int(splitting.test_folds or 1)
        return folds_of_all(dataset.labels, dataset.units, count, splitting.test_seed)
    pairs = np.unique(np.c_[dataset.units, given], axis=0)
    if shared := int((np.bincount(pairs[:, 0]) > 1).sum()):
        warn(
            f"Rows that belong together, as a group or as copies, are in different folds of "
            f"{splitting.test_folds!r} in {counted(shared, 'instance')}. That flatters the results."
        )
    return [np.flatnonzero(given == fold) for fold in np.unique(given)]


def _hold_out(dataset: Dataset, rows: Array, share: float, seed: int) -> tuple[Array, Array]:
    from sklearn.model_selection import train_test_split

    if share == 0:
        return rows, rows[:0]
    if dataset.times is not None:
        return _hold_out_latest(dataset, dataset.times[rows], rows, share, seed)
    labels = dataset.labels[rows]
    counts = np.unique(labels, return_counts=True)[1]
    independent = len(np.unique(dataset.units[rows])) == len(rows)
    if independent and counts.min() * min(share, 1 - share) >= 1:
        # scikit-learn's own split where it applies, so that published splits can be repeated.
        kept, held = train_test_split(rows, test_size=share, random_state=seed, stratify=labels)
        return np.sort(kept), np.sort(held)
    places = _places(labels, dataset.units[rows], seed, 1 / share)
    is_held = (places >= 0) & (places < share)
    return rows[~is_held], rows[is_held]


def _hold_out_latest(
    dataset: Dataset, times: Array, rows: Array, share: float, seed: int
) -> tuple[Array, Array]:
    """Every held-out row is later than every kept one, and no unit has rows on both sides.

    So a unit that spans the cut goes to one side, and its rows on the other are not used.
    """
    counts = np.unique(times, return_counts=True)[1]
    if len(counts) < 2:
        raise RungError(
            f"Too few different times in {dataset.schema.time!r} to hold out the latest. Give a "
            "finer column for --time, or leave out --coverage and --refer."
        )
    cut = np.unique(times)[np.abs(counts.cumsum()[:-1] - (1 - share) * len(rows)).argmin()]
    is_late, units = times > cut, np.unique(dataset.units[rows], return_inverse=True)[1]
    late = np.bincount(units, is_late)
    late_share = late / np.bincount(units)
    is_held = late_share > 0.5
    # Where every group has a row each year, none lies mostly after the cut.
    order = np.lexsort((np.random.default_rng(seed).random(len(late)), -late_share))
    is_held[order[: np.searchsorted(late[order].cumsum(), late.sum() / 3) + 1]] = True
    if is_held[units[~is_late]].mean() > 0.5:  # As with two years, of which the last is longer.
        is_held[order[len(order) // 2 :]] = False
    return rows[~is_late & ~is_held[units]], rows[is_late & is_held[units]]


def _places(
    labels: Array, units: Array, seed: int, period: float, spares_sole_holders: bool = True
) -> Array:
    """For each row, its unit's place in [0, 1) when units are dealt out in order of level.

    Every `period` units fill that range once, so any slice of it is stratified. A unit that
    holds all rows of a level gets -1 if it is spared, and stays in training.
    """
    generator = np.random.default_rng(seed)
    units = np.unique(units, return_inverse=True)[1]
    sizes = np.bincount(units)
    holders = np.unique(np.column_stack([labels, units]), axis=0)
    is_sole = np.zeros(len(sizes), dtype=bool)
    is_sole[holders[np.bincount(holders[:, 0])[holders[:, 0]] == 1, 1]] = spares_sole_holders

    level = np.round(np.bincount(units, labels) / sizes)
    order = np.lexsort((generator.random(len(sizes)), level))
    order = order[~is_sole[order]]
    places = np.full(len(sizes), -1.0)
    places[order] = (
        (np.arange(len(order)) + 0.5 + generator.integers(np.ceil(period))) / period
    ) % 1
    return np.asarray(places[units])
