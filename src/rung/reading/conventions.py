"""Reading a file's columns as training settled them.

A flag always wins. Otherwise a column keeps its saved convention, unless the file as a whole is
plainly in the other one. So no value depends on the order of the rows or on the size of a chunk.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._settings import FileSettings
from rung.reading import cells
from rung.reading.columns import Column
from rung.reading.table import Fault, Table
from rung.reading.values import Readings, is_dotted, usual_first_year
from rung.reading.vectors import read_vectors

_OTHER = {".": ",", ",": ".", "day-first": "month-first", "month-first": "day-first"}
_FLAGS = {each: f"--decimal '{each}'" if each in ".," else f"--dates {each}" for each in _OTHER}
TWO_READINGS = "has two readings"
_AT_STAKE = "at stake"  # Cells that make sense as they are, and that the other convention changes.
_ENOUGH_PROOFS = 3  # Fewer could be slips of the hand.

# For each column, how many cells prove each convention, and how many are at stake.
Evidence = Mapping[str, Mapping[str, int]]


def summed(pieces: Iterable[Evidence]) -> Evidence:
    total: dict[str, Counter[str]] = defaultdict(Counter)
    for evidence in pieces:
        for name, counts in evidence.items():
            total[name].update(counts)
    return {name: dict(+counts) for name, counts in total.items() if +counts}


def _saved(column: Column) -> str:
    return column.convention or ("." if column.kind == "number" else "day-first")


def _doubtful(column: Column, values: pd.Series, readings: Readings) -> Array:
    """The ambiguous cells for which training gives no reason to keep the saved convention."""
    ambiguous = readings.ambiguous
    if not ambiguous.any():
        return ambiguous
    if column.kind == "date":
        return ambiguous & (column.convention is None) & ~is_dotted(values)
    as_thousands = abs(readings.by_convention[_saved(column)]) >= 1000
    return ambiguous & np.where(
        as_thousands,
        column.convention is None or column.has_thousands is False,
        bool(column.is_coarse and column.has_thousands),
    )


@dataclass
class ColumnReader:
    """Reads the typed columns of one file. If a chunk leaves a doubt, it reads `whole_file`."""

    columns: tuple[Column, ...]
    settings: FileSettings
    whole_file: Callable[[], Iterable[Table]]
    surveyed: Evidence | None = None  # Of the whole, if that is known and need not be read.

    def read(self, table: Table) -> pd.DataFrame:
        """Numbers, dates and vectors as floats with NaN, and categories as keys."""
        missing, index = self.settings.missing, table.cells.index
        parsed = {each[0].name: self._values(table, *each) for each in self._readings(table)}
        found: dict[str, Any] = {}
        for column in self.columns:
            if column.name in parsed:
                found[column.name] = parsed[column.name]
            elif column.width:
                vectors = read_vectors(table, _name_in(table, column), column.width, missing)
                found |= zip(column.parts, vectors.T, strict=True)
            else:
                name = _name_in(table, column)
                values = table.cells[name]
                if column.codes is not None and (
                    words := table.value_labels.get(name, column.codes)
                ):
                    values = cells.keys(values, missing).map(words).fillna(cells.as_text(values))
                found[column.name] = cells.keys(values, missing, column.distinct).array
        return pd.DataFrame(found, index)

    def _readings(self, table: Table) -> Iterator[tuple[Column, pd.Series, Readings]]:
        numbers = [column for column in self.columns if column.kind == "number"]
        names = [_name_in(table, column) for column in numbers]
        values = (table.cells[name] for name in names)
        yield from zip(numbers, values, table.numbers(names, self.settings.missing), strict=True)
        for column in self.columns:
            if column.kind == "date":
                name = _name_in(table, column)
                year = self.settings.first_year or column.first_year or usual_first_year()
                yield column, table.cells[name], table.dates(name, year, self.settings.missing)

    def evidence_in(self, table: Table) -> Evidence:
        found = {}
        for column, values, readings in self._readings(table):
            at_stake = readings.ambiguous & ~_doubtful(column, values, readings)
            found[column.name] = {**readings.proofs, _AT_STAKE: int(at_stake.sum())}
        return found

    @cached_property
    def _evidence(self) -> dict[str, tuple[Counter[str], Counter[str]]]:
        """For each column, its own and that of all columns that were written like it."""
        whole = self.surveyed
        if whole is None:
            whole = summed(map(self.evidence_in, self.whole_file()))
        pools: dict[str, Counter[str]] = defaultdict(Counter)
        found = {}
        for column in self.columns:
            own = Counter(whole.get(column.name, {}))
            pools[_saved(column)].update(own)
            found[column.name] = own, pools[_saved(column)]
        return found

    def convention_of_whole(self, column: Column) -> tuple[str, bool]:
        """The convention, and whether the file as a whole vouches for it."""
        saved = _saved(column)
        other = _OTHER[saved]
        own, pooled = self._evidence[column.name]
        proofs = own if own[saved] or (pooled[saved] and pooled[other]) else pooled
        if proofs[saved] or proofs[other] < (_ENOUGH_PROOFS if own[_AT_STAKE] else 1):
            return saved, bool(proofs[saved])
        return other, True

    def _convention(self, table: Table, column: Column, readings: Readings) -> tuple[str, bool]:
        """The convention, and whether a flag or the file vouches for it."""
        if flag := self.settings.decimal if column.kind == "number" else self.settings.dates:
            return flag, True
        saved = _saved(column)
        here = readings.proofs
        if here[saved] or not (here[_OTHER[saved]] or readings.ambiguous.any()):
            return saved, True
        convention, is_vouched = self.convention_of_whole(column)
        if convention != saved:
            table.note(
                f"{table.source} has {column.kind}s written another way than in training, so they "
                f"are read as with {_FLAGS[convention]}."
            )
        return convention, is_vouched

    def _judged(
        self, table: Table, column: Column, texts: pd.Series, readings: Readings
    ) -> tuple[str, Array, Array]:
        """The convention, the cells that it cannot read, and those with the doubtful ones too."""
        convention, is_vouched = self._convention(table, column, readings)
        unreadable = readings.present & np.isnan(readings.by_convention[convention])
        doubtful = False if is_vouched else _doubtful(column, texts, readings)
        return convention, unreadable, unreadable | doubtful

    def faults(self, table: Table) -> dict[int, str]:
        """By position, every row for whose number or date `read` would refuse the table."""
        found: dict[int, str] = {}
        for column, texts, readings in self._readings(table):
            convention, unreadable, faulty = self._judged(table, column, texts, readings)
            plain = "1234.5" if column.kind == "number" else "2024-01-31"
            for position in np.flatnonzero(faulty).tolist():
                reason = f"is not a usable {column.kind}. Write it like {plain}."
                if not np.isnan(readings.by_convention[_OTHER[convention]][position]):
                    doubt = "is written unlike the others" if unreadable[position] else TWO_READINGS
                    reason = f"{doubt}. Write it like {plain}."
                text = str(texts.iloc[position])[:60]
                found.setdefault(position, f"{column.name}: {text!r} {reason}")
        return found

    def _values(self, table: Table, column: Column, texts: pd.Series, readings: Readings) -> Array:
        convention, unreadable, faulty = self._judged(table, column, texts, readings)
        values = readings.by_convention[convention]
        is_assumed = convention == "month-first" and not self.settings.dates
        if is_assumed and is_dotted(texts[readings.ambiguous]).any():
            table.note(f"{column.name!r} is read month first, as in training; --dates overrides.")
        if faulty.any():
            has_other = ~np.isnan(readings.by_convention[_OTHER[convention]])
            bad = zip(texts[faulty].items(), unreadable[faulty], has_other[faulty], strict=True)
            for (number, cell), is_unreadable, fits_other in bad:
                text = cells.tidy(cell)[:60]
                reason = self._reason(column, convention, text, is_unreadable, fits_other)
                table.reject(number, Fault(f"{text!r} {reason}.", str(texts.name)))
            values = np.where(faulty, np.nan, values)
        elif column.kind == "number" and convention == _saved(column) and not self.settings.decimal:
            _note_doubtful_number(table, column, texts, readings)
        return _in_saved_percent(table, column, readings, values)

    def _reason(
        self, column: Column, convention: str, text: str, is_unreadable: bool, fits_other: bool
    ) -> str:
        if not is_unreadable:
            flags = f"{_FLAGS[convention]} or {_FLAGS[_OTHER[convention]]}"
            return f"can be read in two ways. Say which with {flags}"
        if fits_other:
            return self._unlike_the_others(column, convention)
        return (
            f"is not a usable {column.kind}. Correct it, pass --missing {shlex.quote(text)} if "
            "it means a missing value, or, if the column holds categories, train with "
            f"--category {shlex.quote(column.name)}"
        )

    def _unlike_the_others(self, column: Column, convention: str) -> str:
        """A flag holds for every column, so it is advised only if it would read them all."""
        other, counts = _OTHER[convention], Counter[str]()
        for own, _ in self._evidence.values():
            counts.update(own)
        is_flagged = convention in (self.settings.decimal, self.settings.dates)
        if not counts[convention]:
            remedy = f"Correct it, or pass {_FLAGS[other]} if the whole file is written that way"
        elif is_flagged and counts[other] > counts[convention]:
            remedy = "Most of the file is written the other way, so leave out that flag"
        else:
            plain = f"1234{convention}5" if column.kind == "number" else "2024-01-31"
            remedy = f"Other cells are written that way, so correct this one to the form {plain}"
        return f"is not a usable {column.kind} under {_FLAGS[convention]}. {remedy}"


def _note_doubtful_number(
    table: Table, column: Column, texts: pd.Series, readings: Readings
) -> None:
    """Say how a cell is read that only the rest of its file decides."""
    if (doubtful := _doubtful(column, texts, readings)).any() and not readings.proofs:
        first, mark = int(doubtful.argmax()), _saved(column)
        value = readings.by_convention[mark][first]
        table.note(
            f"In {column.name!r}, {cells.tidy(texts.iloc[first])!r} is read as {value:g}, since "
            f"other columns have the decimal mark {mark!r}."
        )


def _name_in(table: Table, column: Column) -> str:
    return table.column(column.name, "an input of the model")


def _in_saved_percent(table: Table, column: Column, readings: Readings, values: Array) -> Array:
    is_marked = readings.in_points | readings.as_share
    if column.percent is None:
        if np.any(is_marked) and column.is_coarse is not None:
            example = "12" if np.any(readings.in_points) else "0.12"
            table.note(f"{column.name!r} had no percentages in training. 12% is read as {example}.")
        return values
    if np.any(np.logical_not(is_marked) & (abs(values) > 0)):
        example = "12" if column.percent == "points" else "0.12"
        table.note(
            f"In {column.name!r}, a number with no percent sign is read so: {example} is 12%."
        )
    if column.percent == "points":
        return np.where(readings.as_share, np.round(100 * values, 10), values)
    return np.where(readings.in_points, np.round(values / 100, 12), values)
