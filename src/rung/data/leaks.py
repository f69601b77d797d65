"""Columns that give the label away, alone or as a sum, a mean, a highest or a lowest value."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, listing
from rung._settings import ReadSettings
from rung.data.rows import Rows
from rung.data.schema import Schema
from rung.reading.columns import Column
from rung.scales.scale import Scale

_MOST_ROWS, _FIRST_ROWS = 5000, 400
_FEWEST_UNUSUAL_ROWS = 10  # Those that lack the commonest label.
_MISSED_SHARE = 0.02  # Of those.
_MOST_CANDIDATES = 60  # The columns that follow the label most closely.
_NEARLY_FULL, _PARTLY_FULL = 0.9, 0.3  # Shares of a column's cells.
_MOST_TERMS = 40
_MOST_EXTREMES = 6
_ROWS_PER_TERM = 10
_MOST_LEFT = 0.1  # Of the spread of the labels, as rounding might leave.


class Leak(NamedTuple):
    columns: tuple[str, ...]
    share: float  # Of the rows, whose label it gives.
    is_banded: bool = False  # Whether it gives only the band that the label lies in.

    def warning(self) -> str:
        drops = " ".join(f"--drop {shlex.quote(name)}" for name in self.columns)
        names, rows = listing(map(repr, self.columns), 20), f"{self.share:.0%} of the rows"
        if self.is_banded:
            return (
                f"The column {names} is the label in bands, in {rows}. If it is not known until "
                f"the label is, pass {drops}."
            )
        if len(self.columns) == 1:
            return (
                f"The column {names} alone gives the label in {rows}. If it is not known until "
                f"the label is, pass {drops}."
            )
        return (
            f"The columns {names} together give the label in {rows}. If they are not known until "
            f"the label is, pass {drops}."
        )


def find_leaks(
    schema: Schema,
    left_out: Sequence[Column],
    rows: Rows,
    labels: Array,
    scale: Scale,
    settings: ReadSettings,
) -> list[Leak]:
    """The columns that give the label away: a table's inputs, or those beside a text or image."""
    # Shuffled, or else a file that is sorted by its label would decide the ties below.
    sample = np.random.default_rng(0).permutation(len(labels))[:_MOST_ROWS]
    columns = left_out if schema.sole_column else schema.inputs
    columns = [each for each in columns if each.kind in ("number", "category")]
    if schema.sole_column:
        table = rows.chunk.table
        reader = replace(schema.column_reader(settings, [rows.chunk].copy), columns=tuple(columns))
        try:
            values = reader.read(table.take(sample))
        except RungError:  # A fault in a column that is no input must not stop the fit.
            return []
    else:
        values = rows.inputs.iloc[sample]
    labels = labels[sample]
    found = [leak for each in columns if (leak := _alone(each, values[each.name], labels))]
    known = {leak.columns[0] for leak in found}
    numbers = [each.name for each in columns if each.kind == "number" and each.name not in known]
    if together := _together(values[numbers], labels, scale):
        found.append(together)
    return found


def _allowed_misses(labels: Array) -> float:
    """Negative where too few rows differ for a match to mean anything."""
    unusual = len(labels) - np.bincount(labels).max(initial=0)
    return _MISSED_SHARE * unusual if unusual >= _FEWEST_UNUSUAL_ROWS else -1


def _alone(column: Column, values: pd.Series, labels: Array) -> Leak | None:
    filled = (values.notna() & (values != "")).to_numpy()
    present, known = values.to_numpy()[filled], labels[filled]
    if _allowed_misses(known) < 0:
        return None
    misses = _misses_by_value(present, known, min(len(known) / 5, 3 * (known.max() + 1)))
    if column.kind == "number":
        misses = min(misses, _misses_by_rank(present, known))
    if misses <= _allowed_misses(known):
        return Leak((column.name,), (len(known) - misses) / len(labels))
    bands, distinct = pd.factorize(present)
    if 2 <= len(distinct) <= known.max():
        # The label gives the column, where above the column gave the label.
        misses = _misses_by_value(known, bands, most_values=len(known) / 5)
        if misses <= _allowed_misses(bands):
            return Leak((column.name,), (len(known) - misses) / len(labels), is_banded=True)
    return None


def _together(numbers: pd.DataFrame, labels: Array, scale: Scale) -> Leak | None:
    filled = numbers.notna().mean()
    nearly_full = numbers.loc[:, filled >= _NEARLY_FULL]
    leak = _combined(nearly_full, labels, scale)
    gappy = numbers.loc[:, filled >= _PARTLY_FULL]
    if leak or gappy.shape == nearly_full.shape:
        return leak
    # A mean over earlier years has gaps in its terms, so it shows only in the rows without any.
    is_whole = gappy.notna().all(axis=1).to_numpy()
    leak = _combined(gappy[is_whole], labels[is_whole], scale)
    return leak._replace(share=leak.share * is_whole.mean()) if leak else None


def _combined(numbers: pd.DataFrame, labels: Array, scale: Scale) -> Leak | None:
    if numbers.shape[1] < 2 or _allowed_misses(labels) < 0:
        return None
    matrix = numbers.fillna(numbers.mean()).to_numpy()
    centred = matrix - matrix.mean(0)
    closeness = np.abs(labels @ centred) / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    ranked = np.argsort(-closeness, kind="stable")[:_MOST_CANDIDATES]
    # A score may skip levels, so the sum is of the labels themselves where they are numbers.
    target = labels if isinstance(scale.levels[0], str) else scale.labels(labels).astype(float)
    is_present = numbers.notna().to_numpy().T.copy()
    for places, score in _combinations(np.asfortranarray(matrix[:, ranked]), target):
        columns = np.sort(ranked[places])
        filled = is_present[columns].all(axis=0)
        known = labels[filled]
        if len(known) < _ROWS_PER_TERM * len(places):
            continue
        if (misses := _misses_by_rank(score[filled], known)) <= _allowed_misses(known):
            return Leak(tuple(numbers.columns[columns]), (len(known) - misses) / len(labels))
    return None


def _combinations(matrix: Array, target: Array) -> Iterator[tuple[list[int], Array]]:
    """Sets of columns, each with a score that would sort the rows by their label if it leaked."""
    for pair in map(list, combinations(range(min(matrix.shape[1], _MOST_EXTREMES)), 2)):
        for pool in (np.sum, np.max, np.min):
            yield pair, pool(matrix[:, pair], axis=1)
    for count in range(3, min(matrix.shape[1], _MOST_EXTREMES) + 1):
        for pool in (np.max, np.min):
            yield list(range(count)), pool(matrix[:, :count], axis=1)
    yield from _sums(matrix, target)
    yield from _solved_for(matrix, target)


def _solved_for(matrix: Array, target: Array) -> Iterator[tuple[list[int], Array]]:
    """The columns that least squares needs, if all together leave next to nothing of the target.

    That finds a column which holds the label, such as a mean of it and of two other columns.
    """
    centred = matrix - matrix.mean(0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    wanted = target - target.mean()
    slopes = np.linalg.lstsq(centred, wanted)[0]
    left = np.linalg.norm(wanted - centred @ slopes)
    needed = np.flatnonzero(np.abs(slopes) > max(left, 1e-6 * np.linalg.norm(wanted)))
    if left < _MOST_LEFT * np.linalg.norm(wanted) and len(needed) > 1:
        yield needed.tolist(), centred[:, needed] @ slopes[needed]


def _sums(matrix: Array, target: Array) -> Iterator[tuple[list[int], Array]]:
    """Ever more columns, each the one that least squares gains the most from."""
    rest, left = matrix - matrix.mean(0), target - target.mean()
    floor, chosen, signs = 1e-9 * np.square(rest).sum(0) + 1e-300, [], []
    for _ in range(min(matrix.shape[1], _MOST_TERMS)):
        energy = np.square(rest).sum(0)
        gains = np.where(energy > floor, np.square(left @ rest) / np.maximum(energy, floor), 0)
        if gains.max() <= 0.01 * (left @ left):
            return
        best = int(gains.argmax())
        chosen.append(best)
        axis = rest[:, best] / np.sqrt(energy[best])
        signs.append(np.sign(left @ axis))
        rest, left = rest - np.outer(axis, axis @ rest), left - axis * (axis @ left)
        if len(chosen) > 1:
            # A questionnaire's bands are cut from the plain sum, which least squares only nears.
            yield chosen.copy(), matrix[:, chosen] @ signs
            yield chosen.copy(), target - left


def _misses_by_value(values: Array, labels: Array, most_values: float) -> int:
    """The rows whose label is not the commonest one of their value, if there are few values."""
    codes, distinct = pd.factorize(values)
    if len(distinct) > most_values:
        return len(labels)
    counts = np.zeros((len(distinct), labels.max() + 1), int)
    np.add.at(counts, (codes, labels), 1)
    return int(len(labels) - counts.max(1).sum())


def _misses_by_rank(values: Array, labels: Array) -> int:
    """The rows whose label is out of place when they are sorted by the value."""
    if len(labels) > 3 * _FIRST_ROWS:  # The rows are shuffled, so a few rule out most columns.
        first = labels[:_FIRST_ROWS]
        far_too_many = _FEWEST_UNUSUAL_ROWS + 20 * _allowed_misses(first)
        if 0 < far_too_many < _misses_by_rank(values[:_FIRST_ROWS], first):
            return len(labels)
    by_value, in_order = labels[values.argsort(kind="stable")], np.sort(labels)
    return int(min((by_value != in_order).sum(), (by_value != in_order[::-1]).sum()))
