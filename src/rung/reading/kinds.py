"""Finding, once and from the training rows, what each column is and how it is written."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import listing
from rung._core.threads import on_all_cores
from rung._settings import FileSettings
from rung.reading import cells
from rung.reading.columns import Column
from rung.reading.identifiers import (
    are_codes,
    is_named_as_id,
    is_named_as_postal_code,
    numbers_the_rows,
)
from rung.reading.samples import (
    decimal_mark,
    looks_like_images,
    looks_like_prose,
    sample_of,
    spread_rows,
)
from rung.reading.table import Table
from rung.reading.values import (
    Readings,
    is_date,
    is_dotted,
    is_failed_number,
    is_number,
    read_numbers,
    short_years,
    usual_first_year,
)
from rung.reading.vectors import vector_width

_MOST_SPELLINGS = 50_000
_MOST_NOMINAL_VALUES = 30
_MOST_COUNTED = 20_000  # Of a column's fractions, to tell how many differ.
_READABLE_SHARE = 0.8
_MISSING_CODES = {-9999, -999, -99, -9, 99, 999, 9999, 99999}


@dataclass
class Finding:
    """What one column is. Its notes and its fault matter only if the column is used."""

    column: Column
    sample: pd.Series  # Some of its filled cells, as text.
    notes: list[str] = field(default_factory=list)
    fault: str = ""  # Why it cannot be read without the user's word.
    worded_numbers: dict[str, str] = field(default_factory=dict)  # Value labels, by their code.


def find_kinds(
    table: Table, names: Sequence[str], settings: FileSettings, categories: Collection[str] = ()
) -> dict[str, Finding]:
    """`categories` names the columns that are such whatever they hold."""
    mark = decimal_mark(table)

    def found(name: str) -> Finding:
        finder = _Finder(table, name, settings, mark)
        column = finder.category() if name in categories else finder.any_kind()
        labels = table.value_labels.get(name, {}) if column.kind == "number" else {}
        used = set(table.keys(name, settings.missing)) if labels else set()
        worded = {code: words for code, words in labels.items() if code in used}
        return Finding(column, finder.sample, finder.notes, finder.fault, worded)

    return dict(zip(names, on_all_cores(found, names), strict=True))


def spellings_of(table: Table, name: str, found: pd.Series) -> dict[str, str]:
    """How the user first wrote each of a category's most frequent values. `found` has its keys."""
    codes, values = pd.factorize(found)
    usual = np.bincount(codes).argsort()[::-1][:_MOST_SPELLINGS]
    firsts = np.flatnonzero(~found.duplicated())[usual]
    words = table.value_labels.get(name, {})
    texts = (
        words.get(cells.key(cell), cells.tidy(cell)) for cell in table.cells[name].iloc[firsts]
    )
    return {value: text for value, text in zip(values[usual], texts, strict=True) if value}


class _Finder:
    def __init__(
        self, table: Table, name: str, settings: FileSettings, usual_mark: str | None
    ) -> None:
        self.table, self.name, self.settings, self.usual_mark = table, name, settings, usual_mark
        self.values = table.cells[name]
        self.sample = sample_of(self.values)
        self.notes: list[str] = []
        self.fault = ""

    def any_kind(self) -> Column:
        table, name, values, missing = self.table, self.name, self.values, self.settings.missing
        if width := vector_width(values, missing):
            return Column(name=name, kind="vector", width=width)
        is_declared = isinstance(values.dtype, pd.CategoricalDtype) or name in table.declared
        if is_declared or table.is_labelled(name) or pd.api.types.is_bool_dtype(values):
            return self.category()
        if looks_like_images(values):
            return Column(name=name, kind="image")
        if is_named_as_postal_code(name) and len(self.sample):
            return self._without_numbers(values)
        some = values.iloc[spread_rows(len(values))]
        numbers = next(read_numbers([some], missing))
        if numbers.present.sum() > 100 and np.isnan([*numbers.by_convention.values()]).all():
            return self._without_numbers(some[numbers.present])
        return self._with_some_numbers(table.numbers([name], missing)[0])

    def _with_some_numbers(self, numbers: Readings) -> Column:
        name, values, filled = self.name, self.values, int(numbers.present.sum())
        if not filled and self.table.keys(name, self.settings.missing).nunique() < 2:
            return Column(name=name, kind="empty")
        mark = self.settings.decimal or numbers.proven or self.usual_mark
        # A flag that contradicts a column gives an error at its cell, not a column of categories.
        everything = numbers.by_convention[numbers.proven or mark or "."]
        read, is_unread = everything[~np.isnan(everything)], numbers.present & np.isnan(everything)
        is_whole = bool((read == np.floor(read)).all())
        distinct = len(np.unique(read if is_whole else read[:_MOST_COUNTED]))
        # An infinity or a spreadsheet's #DIV/0! shows a column of numbers, however many there are.
        words = int((~is_failed_number(values[is_unread])).sum()) if is_unread.any() else 0
        if len(read) and (not words or (words <= (1 - _READABLE_SHARE) * filled and distinct >= 8)):
            column = self._code(read, distinct, filled) if is_whole else None
            if not column and words and is_whole and are_codes(read):
                self.fault = (
                    f"{self._cell(is_unread)} is no number, and the others look like codes. To use "
                    f"the column, pass --category {shlex.quote(name)}, or correct that cell."
                )
                return Column(name=name, kind="unreadable")
            return column or self._number(numbers, read, mark)
        column = self._without_numbers(values[numbers.present])
        if column.kind == "category" and (
            len(read) > filled / 2 or distinct > _MOST_NOMINAL_VALUES
        ):
            self.notes.append(
                f"{self._cell(is_unread)} is no number, so the column is read as categories."
            )
        return column

    def _code(self, read: Array, distinct: int, filled: int) -> Column | None:
        """The column, if its whole numbers stand for rows or for categories."""
        name, named_id = self.name, is_named_as_id(self.name)
        is_padded = bool(self.sample.str.fullmatch(r"0\d+").any())
        if (
            numbers_the_rows(self.table, name, read, distinct)
            or (is_padded and distinct == filled >= 10)
            or (named_id and distinct > min(20, filled / 2))
        ):
            return Column(name=name, kind="identifier")
        if name in self.table.nominal and 2 < distinct <= _MOST_NOMINAL_VALUES:
            self.notes.append(f"The file marks {name!r} as nominal, so its numbers are categories.")
            return self.category()
        return self.category() if is_padded or named_id else None

    def _number(self, numbers: Readings, read: Array, mark: str | None) -> Column:
        if not mark:
            self._question_dots(numbers)
        if self.name not in self.table.value_labels:  # Or else those get a note.
            self._question_codes(read)
        percent: Any = None
        if np.any(numbers.in_points):
            percent = "points"
        elif np.any(numbers.as_share):
            percent = "share"
        return Column(
            name=self.name,
            kind="number",
            convention=mark,
            is_coarse=bool((read.round(2) == read).all()),
            has_thousands=bool((abs(read) >= 1000).any()),
            percent=percent,
        )

    def _question_codes(self, values: Array) -> None:
        """Name a value such as -99 or 999 that recurs, far from all others."""
        for code in {values.min(), values.max()} & _MISSING_CODES:
            others = values[values != code]
            gap = max(others.min(initial=np.inf) - code, code - others.max(initial=-np.inf))
            if min(len(others), len(values) - len(others)) >= 3 and gap > np.ptp(others) > 0:
                self.notes.append(
                    f"In {self.name!r}, {code:g} lies far from the other values, and is read as a "
                    f"number. If it stands for a missing one, pass --missing={code:g}."
                )

    def _question_dots(self, numbers: Readings) -> None:
        """Say how `2.053` is read where nothing proves it, or ask if it looks like thousands."""
        ambiguous, values = numbers.ambiguous, numbers.by_convention["."]
        dotted = ambiguous & (abs(values) < 1000)
        # Real decimals would not always have three digits, if some have none.
        if dotted.sum() >= 10 and (abs(values[~ambiguous]) >= 10).any():
            self.fault = (
                f"{self._cell(dotted)} can be read in two ways. Say which with --decimal ',' or "
                "--decimal '.'."
            )
        elif dotted.any():
            self.notes.append(
                f"{self._cell(dotted)} is read with a decimal point; --decimal overrides."
            )

    def _cell(self, marks: Array) -> str:
        """The place and the text of the first marked cell."""
        position = int(marks.argmax())
        text = cells.cell_text(self.values.iloc[position])[:60]
        return f"{self.table.place(position, self.name)}: {text!r}"

    def _without_numbers(self, filled: pd.Series) -> Column:
        some = sample_of(filled)[:200]
        if len(some) and np.mean([is_date(text) for text in some]) > _READABLE_SHARE:
            return self._date()
        if looks_like_prose(self.sample):
            return Column(name=self.name, kind="text")
        share = 0.2 if is_named_as_id(self.name) else 0.9
        if self.sample.nunique() >= 10 and self.sample.nunique() > share * len(self.sample):
            return Column(name=self.name, kind="identifier")
        return self.category()

    def category(self) -> Column:
        table, name = self.table, self.name
        texts = pd.Series(cells.as_text(self.values).unique())
        absent = set(map(cells.key, self.settings.missing))
        distinct = tuple(
            code for code in cells.distinct_codes(texts) if cells.key(code) not in absent
        )
        if distinct:
            listed = listing(map(repr, distinct), 6)
            self.notes.append(f"In {name!r}, each of these is a category as written: {listed}.")
        if merged := [
            each for each in cells.shared_keys(texts).values() if each[0] not in distinct
        ]:
            self.notes.append(
                f"In {name!r}, {listing(map(repr, merged[0]), 4)} count as one category."
            )
        codes: dict[str, str] | None = {}
        if table.is_labelled(name):
            codes = table.value_labels[name]
        elif all(map(is_number, self.sample.unique())):
            codes = None
        return Column(name=name, kind="category", distinct=distinct, codes=codes)

    def _date(self) -> Column:
        name, settings = self.name, self.settings
        years = short_years(self.values)
        first_year = settings.first_year or _tightest_century(years)
        dates = self.table.dates(name, first_year, settings.missing)
        is_unread = dates.present & np.isnan([*dates.by_convention.values()]).all(0)
        if is_unread.sum() > (1 - _READABLE_SHARE) * dates.present.sum():
            self.fault = f"{self._cell(is_unread)} is not a usable date. Write it like 2024-01-31."
            return Column(name=name, kind="unreadable")
        if len(years) and not settings.first_year:
            self.notes.append(
                f"In {name!r}, years of two digits are read as {first_year} to {first_year + 99}; "
                "--first-year overrides."
            )
        order = settings.dates or dates.proven
        if not order and dates.ambiguous.any() and is_dotted(self.values[dates.ambiguous]).all():
            order = "day-first"
            self.notes.append(
                f"In {name!r}, dates with dots are read day first; --dates overrides."
            )
        days = dates.by_convention[order or "day-first"]
        if not (len(years) or settings.first_year or np.isnan(days).all()):
            first_year = int(1970 + np.nanmedian(days) / 365.25) - 50
            self.table.keep_dates(name, first_year, settings.missing, dates)
        return Column(name=name, kind="date", convention=order, first_year=first_year)


def _tightest_century(years: Array) -> int:
    """The start of the hundred years that keep these closest together, and none far ahead."""
    if not len(years):
        return usual_first_year()
    gaps = np.diff(years, append=years[0] + 100)
    furthest = date.today().year + 25
    latest = furthest - (furthest - years[gaps.argmax()]) % 100
    return int(latest + gaps.max() // 2 - 99)
