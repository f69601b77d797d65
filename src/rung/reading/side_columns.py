"""Parsing the columns that `Roles` names: weights, counts, times and cases."""

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, listing, warn
from rung._settings import FileSettings
from rung.reading.arrow import TEXT
from rung.reading.cells import (
    as_text,
    cell_text,
    codes_of,
    group_keys,
    keys,
    shared_keys,
    tidied,
)
from rung.reading.columns import Column
from rung.reading.conventions import ColumnReader
from rung.reading.kinds import find_kinds
from rung.reading.samples import decimal_mark
from rung.reading.table import Table

_PERIOD = r"^(\d{4})[-/ ]?(?:[qhmw]|(?<=[-/]))(\d{1,2})$"  # 2024-03, 2024Q1, 2024-W07


def _read(table: Table, column: Column, settings: FileSettings) -> Array:
    values = ColumnReader((column,), settings, lambda: [table]).read(table)[column.name]
    return np.asarray(values.to_numpy(np.float64))


def numbers_in(table: Table, name: str, settings: FileSettings, remedy: str) -> Array:
    readings = table.numbers([name], settings.missing)[0]
    _refuse(
        table,
        name,
        np.isnan(readings.by_convention["."]) & np.isnan(readings.by_convention[","]),
        remedy,
    )
    return _read(table, Column(name=name, kind="number", convention=decimal_mark(table)), settings)


def _refuse(table: Table, name: str, is_faulty: Array, remedy: str) -> None:
    if is_faulty.any():
        position = int(is_faulty.argmax())
        text = cell_text(table.cells[name].iloc[position])[:60]
        raise RungError(
            f"{table.place(position, name)} {f'is {text!r}' if text else 'is empty'}. {remedy}"
        )


def weights_in(table: Table, name: str, settings: FileSettings) -> Array:
    remedy = "--weights needs a number of 0 or more in each row."
    weights = numbers_in(table, name, settings, remedy)
    _refuse(table, name, ~(weights >= 0), remedy)
    return weights


def counts_in(table: Table, name: str, settings: FileSettings) -> Array:
    remedy = "--counts needs a whole number of 0 or more in each row. Fractions go in --weights."
    counts = numbers_in(table, name, settings, remedy)
    _refuse(table, name, ~(counts >= 0) | (counts != np.floor(counts)), remedy)
    return counts


def times_in(table: Table, name: str, settings: FileSettings) -> Array:
    """Numbers that sort as the column's dates, periods or numbers do."""
    remedy = "--time needs a date, a number or a period such as 2024-Q1 in each row."
    if table.cells[name].dtype.kind not in "iufM":
        periods = keys(table.cells[name]).str.extract(_PERIOD).to_numpy(np.float64)
        if not np.isnan(periods).all():
            _refuse(table, name, np.isnan(periods[:, 0]), remedy)
            return np.asarray(periods @ [100, 1])
    found = find_kinds(table, [name], settings)[name]
    if (column := found.column).kind == "unreadable":
        raise RungError(found.fault)
    if column.kind != "date":
        return numbers_in(table, name, settings, remedy)
    times = _read(table, column, settings)
    _refuse(table, name, np.isnan(times), remedy)
    return times


def cases_in(table: Table, name: str, flag: str = "--per") -> Array:
    """Numbered from 0, in the order in which they first appear.

    Only the same spelling is the same case, since merging 007 and 7 would make one vanish.
    """
    places, distinct = pd.factorize(as_text(table.cells[name]))
    texts = pd.Series(distinct, dtype=TEXT)
    is_empty = (group_keys(texts) == "").to_numpy()[places]
    _refuse(table, name, is_empty, f"{flag} needs a value in every row. Fill it in.")
    if merged := next(iter(shared_keys(texts).values()), None):
        warn(
            f"In {name!r}, {listing(map(repr, merged), 4)} are different cases, since they are "
            "written differently. If they are one, write them alike."
        )
    return np.asarray(codes_of(without_point_zero(tidied(texts)))[places])


def without_point_zero(names: pd.Series) -> pd.Series:
    """A program that writes whole numbers as 7.0 does so in some rows or files only."""
    return names.str.replace(r"^(\d+)\.0$", r"\1", regex=True)
