"""Deciding, once and from the training rows, what each column is and how it is written."""

import re
from collections.abc import Collection
from datetime import date
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from rung._arrays import Array
from rung._errors import RungError, listing
from rung._settings import FileSettings
from rung.reading import cells
from rung.reading.held_images import is_in_memory
from rung.reading.pictures import SUFFIXES
from rung.reading.tables import Table
from rung.reading.values import Readings, is_date, is_number, read_dates, read_numbers, short_years
from rung.reading.vectors import MOST_NUMBERS

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|index|idx)$|^id[\W_]|^unnamed: ?0$)|[a-z](ID|Id)$"
)
_SAMPLE = 2000


class Column(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: Literal["number", "category", "date", "vector", "text", "image", "identifier", "empty"]
    convention: str | None = None  # The decimal mark or date order seen in training.
    width: int | None = Field(None, ge=1, le=MOST_NUMBERS)  # Of a vector.
    # These two tell how likely `2.053` is to mean 2053.
    is_coarse: bool | None = None  # With two decimals at most.
    has_thousands: bool | None = None
    percent: Literal["points", "share"] | None = None  # Whether 12% is 12 or 0.12.
    first_year: int | None = None  # Of the hundred that two digits can mean.
    distinct: tuple[str, ...] = ()  # Categories that are matched by their exact spelling.
    # The category that a statistics file stores as each code; None where numbers are categories.
    codes: dict[str, str] | None = {}

    @property
    def parts(self) -> list[str]:
        """The names under which it is read: one, or one per number of a vector."""
        return [f"{self.name}[{i}]" for i in range(self.width)] if self.width else [self.name]


def sample_of(values: pd.Series) -> pd.Series:
    """Some non-missing cells as text, from all over the column."""
    text = cells.as_text(values.iloc[:: max(1, len(values) // _SAMPLE)]).str.strip()
    return text[~text.str.lower().isin(cells.MISSING)]


def holds_images(values: pd.Series) -> bool:
    return values.dtype == object and any(map(is_in_memory, values.dropna().iloc[:1]))


def looks_like_images(values: pd.Series) -> bool:
    if holds_images(values):
        return True
    sample = sample_of(values)
    return len(sample) > 0 and sample.str.lower().str.endswith(SUFFIXES).mean() > 0.8


def looks_like_prose(values: pd.Series) -> bool:
    sample = sample_of(values)
    if sample.nunique() < max(8, len(sample) / 10):
        return False
    # Chinese, Japanese and Thai are written without spaces.
    words = sample.str.count(r"\s+") + 1 + sample.str.count("[\u0e00-\u0e7f\u3040-\u9fff]") / 2
    return bool(words.mean() >= 3)


def first_year_of_format_1() -> int:
    return date.today().year - 50


def decimal_mark(table: Table) -> str | None:
    """The mark that the table's clear columns agree on, for the others to follow."""
    sample = table.cells.iloc[:: max(1, len(table.cells) // _SAMPLE), :200]
    texts = [each for _, each in sample.items() if not pd.api.types.is_numeric_dtype(each)]
    marks = {
        mark
        for readings in read_numbers([cells.as_text(each) for each in texts])
        for mark in readings.proofs
        if not np.isnan(readings.by_convention[mark][readings.present]).any()
    }
    return marks.pop() if len(marks) == 1 else None


def _proven(readings: Readings) -> str | None:
    return next((name for name, _ in readings.proofs.most_common()), None)


def describe(
    table: Table, name: str, settings: FileSettings, usual_mark: str | None, notes: list[str]
) -> Column:
    values = table.cells[name]
    is_declared = isinstance(values.dtype, pd.CategoricalDtype) or name in table.declared
    if is_declared or table.is_labelled(name) or pd.api.types.is_bool_dtype(values):
        return as_category(table, name, settings.missing, notes)
    if looks_like_images(values):
        return Column(name=name, kind="image")
    sample = values.iloc[:: max(1, len(values) // _SAMPLE)]
    numbers = next(read_numbers([sample], settings.missing))
    if numbers.present.sum() > 100 and np.isnan([*numbers.by_convention.values()]).all():
        return _without_numbers(table, name, sample[numbers.present], settings, notes)
    numbers = next(read_numbers([values], settings.missing))
    mark = settings.decimal or _proven(numbers) or usual_mark
    # A flag that contradicts a column gives an error at its cell, not a column of categories.
    everything = numbers.by_convention[_proven(numbers) or mark or "."]
    read, filled = everything[~np.isnan(everything)], int(numbers.present.sum())
    if not filled and cells.keys(values, settings.missing).nunique() < 2:
        return Column(name=name, kind="empty")
    whole = bool((read == np.floor(read)).all())
    distinct = len(np.unique(read if whole else read[: 10 * _SAMPLE]))
    named_id = is_named_as_id(name)

    if filled and (len(read) == filled or (len(read) >= 0.8 * filled and distinct >= 8)):
        unique = whole and distinct == filled >= 10
        # A counter in the first column numbers the rows. Elsewhere it may be a real quantity.
        counts_rows = (
            unique
            and np.ptp(read) == filled - 1
            and read.min() in (0, 1)
            and name == table.cells.columns[0]
        )
        # pandas saves its index under no name, and the index of a sorted table leaks the label.
        is_unnamed = name == "c1" and table.has_header and "c2" not in table.cells
        padded = whole and bool(sample_of(values).str.fullmatch(r"0\d+").any())
        if (
            counts_rows
            or (unique and (padded or is_unnamed))
            or (named_id and whole and distinct > min(20, filled / 2))
        ):
            return Column(name=name, kind="identifier")
        if padded or (named_id and whole):
            return as_category(table, name, settings.missing, notes)
        if not mark:
            _question_dots(table, name, numbers, notes)
        return Column(
            name=name,
            kind="number",
            convention=mark,
            is_coarse=bool((read.round(2) == read).all()),
            has_thousands=bool((abs(read) >= 1000).any()),
            percent="points"
            if np.any(numbers.in_points)
            else "share"
            if np.any(numbers.as_share)
            else None,
        )

    column = _without_numbers(table, name, values[numbers.present], settings, notes)
    if column.kind == "category" and len(read) > filled / 2:
        position = int((numbers.present & np.isnan(everything)).argmax())
        notes.append(
            f"{table.place(position, name)}: {values.iloc[position]!r} is no number, so the "
            "column is read as categories."
        )
    return column


def is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.search(name)) and not re.search(r"(?i)\w[\W_]index$", name)


def _without_numbers(
    table: Table, name: str, filled: pd.Series, settings: FileSettings, notes: list[str]
) -> Column:
    sample = sample_of(filled)
    if len(sample) and np.mean([is_date(text) for text in sample[:200]]) > 0.8:
        return Column(name=name, kind="date", **_date_conventions(table, name, settings, notes))
    if looks_like_prose(table.cells[name]):
        return Column(name=name, kind="text")
    sample = sample_of(table.cells[name])
    share = 0.2 if is_named_as_id(name) else 0.9
    if sample.nunique() >= 10 and sample.nunique() > share * len(sample):
        return Column(name=name, kind="identifier")
    return as_category(table, name, settings.missing, notes)


def as_category(table: Table, name: str, missing: Collection[str], notes: list[str]) -> Column:
    values, absent = table.cells[name], set(map(cells.key, missing))
    distinct = tuple(code for code in cells.distinct_codes(values) if cells.key(code) not in absent)
    if distinct:
        notes.append(f"In {name!r}, {listing(map(repr, distinct), 6)} count as written.")
    if merged := [each for each in cells.shared_keys(values).values() if each[0] not in distinct]:
        notes.append(f"In {name!r}, {listing(map(repr, merged[0]), 4)} count as one category.")
    is_numeric = all(map(is_number, sample_of(values).unique()))
    codes = table.value_labels[name] if table.is_labelled(name) else None if is_numeric else {}
    return Column(name=name, kind="category", distinct=distinct, codes=codes)


def _question_dots(table: Table, name: str, numbers: Readings, notes: list[str]) -> None:
    """Say how `2.053` is read where nothing proves it, or refuse if it looks like thousands."""
    ambiguous, values = numbers.ambiguous, numbers.by_convention["."]
    dotted = ambiguous & (abs(values) < 1000)
    if dotted.any():
        position = int(dotted.argmax())
        where = f"{table.place(position, name)}: {table.cells[name].iloc[position]!r}"
        # Real decimals would not always have three digits, if some have none.
        if dotted.sum() >= 10 and (abs(values[~ambiguous]) >= 10).any():
            raise RungError(
                f"{where} can be read in two ways. Say which with --decimal ',' or --decimal '.'."
            )
        notes.append(f"{where} is read with a decimal point; --decimal overrides.")


def _date_conventions(
    table: Table, name: str, settings: FileSettings, notes: list[str]
) -> dict[str, Any]:
    values = table.cells[name]
    years = short_years(values)
    first_year = settings.first_year or _tightest_century(years)
    if len(years) and not settings.first_year:
        notes.append(
            f"In {name!r}, years of two digits are read as {first_year} to {first_year + 99}; "
            "--first-year overrides."
        )
    dates = read_dates(values, first_year, settings.missing)
    order = settings.dates or _proven(dates)
    if not order and dates.ambiguous.any() and is_dotted(values[dates.ambiguous]).all():
        order = "day-first"
        notes.append(f"In {name!r}, dates with dots are read day first; --dates overrides.")
    days = dates.by_convention[order or "day-first"]
    if not (len(years) or settings.first_year or np.isnan(days).all()):
        first_year = int(1970 + np.nanmedian(days) / 365.25) - 50
    return {"convention": order, "first_year": first_year}


def is_dotted(dates: pd.Series) -> Array:
    """Nobody writes the month first with dots."""
    return np.asarray(cells.as_text(dates).str.match(r"\s*\d+\."))


def _tightest_century(years: Array) -> int:
    """The start of the hundred years that keep these closest together, and none far ahead."""
    if not len(years):
        return first_year_of_format_1()
    gaps = np.diff(years, append=years[0] + 100)
    furthest = date.today().year + 25
    latest = furthest - (furthest - years[gaps.argmax()]) % 100
    return int(latest + gaps.max() // 2 - 99)
