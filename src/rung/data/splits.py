"""Stratified splits that keep groups, and copies of an image or text, on one side."""

from dataclasses import dataclass

import numpy as np

from rung._arrays import Array
from rung._errors import RungError
from rung._settings import FitSettings
from rung.data.dataset import Dataset

_INTERVAL_SHARE = 0.15
_MOST_HELD_OUT = 20_000  # More rows than this would steady no choice any further.


@dataclass(frozen=True)
class Split:
    """Row numbers. A fold is (training, validation) rows."""

    folds: list[tuple[Array, Array]]
    interval: Array
    test: Array

    @property
    def fitting(self) -> Array:
        """The rows that any fold trains on."""
        return np.unique(np.concatenate([train for train, _ in self.folds]))


def make_split(dataset: Dataset, settings: FitSettings) -> Split:
    """Official splits are left alone, and the missing ones are cut from the training rows."""
    pool, valid, test = (
        np.flatnonzero(dataset.official == part) for part in ("train", "valid", "test")
    )
    seed, count = settings.seed, settings.folds or 1
    if not len(test):
        test_seed = seed if settings.split_seed is None else settings.split_seed
        pool, test = _hold_out(dataset, pool, settings.test_share, test_seed)
    interval = pool[:0]
    if settings.coverage:
        pool, interval = _hold_out(
            dataset, pool, min(_INTERVAL_SHARE, _MOST_HELD_OUT / len(pool)), seed
        )
    if len(valid):
        folds = [(pool, valid)] * count
    elif count == 1:
        share = settings.valid_share or min(
            0.2 if len(pool) < 10_000 else 0.1, _MOST_HELD_OUT / len(pool)
        )
        folds = [_hold_out(dataset, pool, share, seed)]
    else:
        places = _places(dataset, pool, seed, count)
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


def _hold_out(dataset: Dataset, rows: Array, share: float, seed: int) -> tuple[Array, Array]:
    from sklearn.model_selection import train_test_split

    if share == 0:
        return rows, rows[:0]
    labels = dataset.labels[rows]
    counts = np.unique(labels, return_counts=True)[1]
    independent = len(np.unique(dataset.units[rows])) == len(rows)
    if independent and counts.min() * min(share, 1 - share) >= 1:
        # scikit-learn's own split where it applies, so that published splits can be repeated.
        kept, held = train_test_split(rows, test_size=share, random_state=seed, stratify=labels)
        return np.sort(kept), np.sort(held)
    places = _places(dataset, rows, seed, 1 / share)
    is_held = (places >= 0) & (places < share)
    return rows[~is_held], rows[is_held]


def _places(dataset: Dataset, rows: Array, seed: int, period: float) -> Array:
    """For each row, its unit's place in [0, 1) when units are dealt out in order of level.

    Every `period` units fill that range once, so any slice of it is stratified. A unit that
    holds all rows of a level gets -1, and stays in training.
    """
    generator = np.random.default_rng(seed)
    units = np.unique(dataset.units[rows], return_inverse=True)[1]
    labels, sizes = dataset.labels[rows], np.bincount(units)
    holders = np.unique(np.column_stack([labels, units]), axis=0)
    is_sole = np.zeros(len(sizes), dtype=bool)
    is_sole[holders[np.bincount(holders[:, 0])[holders[:, 0]] == 1, 1]] = True

    level = np.round(np.bincount(units, labels) / sizes)
    order = np.lexsort((generator.random(len(sizes)), level))
    order = order[~is_sole[order]]
    places = np.full(len(sizes), -1.0)
    places[order] = (
        (np.arange(len(order)) + 0.5 + generator.integers(np.ceil(period))) / period
    ) % 1
    return np.asarray(places[units])
