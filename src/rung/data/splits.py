"""Stratified splits that keep each group on one side."""

import shlex
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array, union_of
from rung._core.errors import RungError, counted, warn
from rung.data.dataset import Dataset
from rung.data.folders import SPLITS
from rung.data.observations import Observations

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
    outputs: tuple[str, ...] = ()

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
        return union_of(*(train for train, _ in self.folds))

    @property
    def validation(self) -> Array:
        """The rows that any fold holds out."""
        return union_of(*(held for _, held in self.folds))

    def folds_for(self, unseen: Array | None) -> list[tuple[Array, Array]]:
        """Those of the validation rows, or else one fold that holds out these rows alone."""
        return (
            self.folds if unseen is None else [(np.union1d(self.fitting, self.validation), unseen)]
        )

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
    refers_later_rows = splitting.refer is not None and dataset.roles.time is not None
    # Another model's outputs are only calibrated, so their validation rows can set intervals too.
    needs_own_rows = splitting.coverage and (not splitting.outputs or dataset.roles.time)
    if needs_own_rows or (refers_later_rows and validates_by_folds):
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
        places = _places(dataset.observations.take(pool), seed, count)
        fold = np.where(places < 0, -1, places * count // 1)
        folds = [(pool[fold != each], pool[fold == each]) for each in range(count)]
        folds = [fold for fold in folds if len(fold[1])]
    if not folds or not all(len(train) > 1 and len(held) for train, held in folds):
        groups = dataset.observations.group_count
        raise RungError(
            f"{dataset.name} has too few rows to split: {len(dataset.labels)} labelled, in "
            f"{groups} groups or distinct inputs. Add data, or give --valid."
        )
    return Split(folds, interval, test)


def latest_held_out(dataset: Dataset, split: Split) -> Array | None:
    """Under `--time`, held-out rows that are later than all training rows, if there are any.

    A given validation set counts as such. The test rows never do: no promise rests on them.
    """
    if len(split.interval):
        return split.interval
    if len(split.folds) == 1 or "valid" in dataset.official:
        return split.folds[0][1]
    return None


def folds_of_all(observations: Observations, count: int, seed: int) -> list[Array]:
    """Stratified folds that hold every row once, and every group whole."""
    places = _places(observations, seed, count, spares_sole_holders=False)
    folds = (np.flatnonzero(places * count // 1 == each) for each in range(count))
    return [rows for rows in folds if len(rows)]


def outer_folds(dataset: Dataset, splitting: Splitting) -> list[Array]:
    """The test rows of each fit of `--test-folds`."""
    if (dataset.official != "train").any():
        column = dataset.roles.split
        remedy = f"pass --drop {shlex.quote(column)}" if column else "give the training rows alone"
        raise RungError(
            f"--test-folds makes its own test sets, and {dataset.name} comes with validation or "
            f"test rows. Leave out --test-folds, or {remedy}."
        )
    if dataset.roles.time is not None:
        raise RungError(
            "--test-folds would train on later rows than --time tests. Pass one of them."
        )
    if (given := dataset.test_folds) is None:
        count = int(splitting.test_folds or 1)
        return folds_of_all(dataset.observations, count, splitting.test_seed)
    pairs = np.unique(np.c_[dataset.observations.groups, given], axis=0)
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
    if dataset.roles.time is not None:
        return _hold_out_latest(dataset, rows, share, seed)
    own = dataset.observations.take(rows)
    labels = own.labels
    counts = np.unique(labels, return_counts=True)[1]
    if not own.is_grouped and counts.min() * min(share, 1 - share) >= 1:
        # scikit-learn's own split where it applies, so that published splits can be repeated.
        kept, held = train_test_split(rows, test_size=share, random_state=seed, stratify=labels)
        return np.sort(kept), np.sort(held)
    places = _places(own, seed, 1 / share)
    is_held = (places >= 0) & (places < share)
    return rows[~is_held], rows[is_held]


def latest_share(times: Array, share: float) -> Array:
    """Which rows come after the cut that is nearest to this share. None do if all times are one."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < 2:
        return np.zeros(len(times), bool)
    cut = distinct[np.abs(counts.cumsum()[:-1] - (1 - share) * len(times)).argmin()]
    return np.asarray(times > cut)


def _hold_out_latest(dataset: Dataset, rows: Array, share: float, seed: int) -> tuple[Array, Array]:
    """Every held-out row is later than every kept one, and no group has rows on both sides.

    So a group that spans the cut goes to one side, and its rows on the other are not used.
    """
    own = dataset.observations.take(rows)
    times = own.times
    is_late = latest_share(times, share)
    if not is_late.any():
        raise RungError(
            f"Too few different times in {dataset.roles.time!r} to hold out the latest. Give a "
            "finer column for --time, or leave out --coverage and --refer."
        )
    groups = own.group_numbers
    late = np.bincount(groups, is_late)
    late_share = late / np.bincount(groups)
    is_held = late_share > 0.5
    # Where every group has a row each year, none lies mostly after the cut.
    order = np.lexsort((np.random.default_rng(seed).random(len(late)), -late_share))
    is_held[order[: np.searchsorted(late[order].cumsum(), late.sum() / 3) + 1]] = True
    if is_held[groups[~is_late]].mean() > 0.5:  # As with two years, of which the last is longer.
        is_held[order[len(order) // 2 :]] = False
    return rows[~is_late & ~is_held[groups]], rows[is_late & is_held[groups]]


def _places(
    observations: Observations, seed: int, period: float, spares_sole_holders: bool = True
) -> Array:
    """For each row, its group's place in [0, 1) when groups are dealt out in order of level.

    Every `period` groups fill that range once, so any slice of it is stratified. A group that
    holds all rows of a level gets -1 if it is spared, and stays in training.
    """
    generator = np.random.default_rng(seed)
    labels = observations.labels
    groups = observations.group_numbers
    sizes = np.bincount(groups)
    some_holder = np.zeros(labels.max() + 1, int)
    some_holder[labels] = groups
    has_other_holders = np.bincount(labels, groups != some_holder[labels]) > 0
    is_sole = np.zeros(len(sizes), dtype=bool)
    is_sole[groups[~has_other_holders[labels]]] = spares_sole_holders

    level = np.round(np.bincount(groups, labels) / sizes)
    order = np.lexsort((generator.random(len(sizes)), level))
    order = order[~is_sole[order]]
    places = np.full(len(sizes), -1.0)
    places[order] = (
        (np.arange(len(order)) + 0.5 + generator.integers(np.ceil(period))) / period
    ) % 1
    return np.asarray(places[groups])
