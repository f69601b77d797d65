"""Joining groupings. A *grouping* has a number for each row, which the rows of one group share."""

import numpy as np
import pandas as pd

from rung._core.arrays import Array


def components(count: int, first: Array, second: Array) -> Array:
    """The grouping of so many rows in which each pair is together, numbered by first appearance.

    SciPy has this, but the slim install lacks SciPy.
    """
    leaders = np.arange(count)
    while (is_apart := leaders[first] != leaders[second]).any():
        first = first[is_apart]
        second = second[is_apart]
        ends = np.array([leaders[first], leaders[second]])
        np.minimum.at(leaders, ends.max(0), ends.min(0))
        while (leaders != leaders[leaders]).any():
            leaders = leaders[leaders]
    return np.asarray((leaders == np.arange(count)).cumsum()[leaders] - 1)


def first_rows(grouping: Array) -> Array:
    """The first row of each group, in the order of the groups' numbers."""
    return np.unique(grouping, return_index=True)[1]


def has_repeats(grouping: Array) -> bool:
    """Whether any group has two rows. Sorting tells this far more quickly than hashing."""
    is_sorted = (grouping[1:] >= grouping[:-1]).all()
    ordered = grouping if is_sorted else np.sort(grouping)
    return bool((ordered[1:] == ordered[:-1]).any())


def merged(*groupings: Array) -> Array:
    """The finest grouping that keeps together whatever any of the groupings does."""
    count = len(groupings[0])
    tying = [pd.factorize(each)[0] for each in groupings if has_repeats(each)]
    if len(tying) < 2:
        return np.asarray(tying[0]) if tying else np.arange(count)
    leaders = np.concatenate([first_rows(each)[each] for each in tying])
    return components(count, np.tile(np.arange(count), len(tying)), leaders)


def linked(codes_per_column: Array) -> Array:
    """A number per row, shared by rows that have a code in common, in whichever column."""
    columns, count = codes_per_column.shape
    rows = np.tile(np.arange(count), columns)
    codes = count + codes_per_column.ravel()
    return components(codes.max() + 1, rows, codes)[:count]


def is_shared(places: Array, owners: Array) -> Array:
    """For each thing, whether two owners have it. One thing and owner for each use.

    What a single patient has, such as a name, may be learnt by heart, and must not be kept.
    """
    count = int(places.max(initial=-1)) + 1
    some_owner = np.zeros(count, owners.dtype)
    some_owner[places] = owners
    return np.bincount(places[owners != some_owner[places]], minlength=count) > 0
