"""Telling titles, headers, data and totals apart."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from rung.reading.cells import PLAIN_NUMBER, key, tidy
from rung.reading.values import MISSING_AMONG_NUMBERS, is_date, is_number, read_numbers

Cells = list[str]

_TOTAL = r"(grand |sub)?totals?|sum|summe|gesamt|totale|totaal"
_STATISTIC = r"average|avg|mean|median|count|min|max|sd|se|std|stdev|mittelwert|moyenne|promedio"
_RESPONSE = {
    "Response",
    "Open-Ended Response",
    "Respuesta",
    "Resposta",
    "Réponse",
    "Antwort",
    "Risposta",
    "Reactie",
}
_MOST_COLUMNS = 200  # Those that are looked at.
_SHARE_OF_VALUES = 0.8  # A column with so many numbers or dates is one of those.
_ENOUGH_ROWS = 20  # With fewer, a column's values do not show what is foreign to it.


class Top(NamedTuple):
    titles: int  # Rows above the table.
    headers: int  # Up to 3, since survey tools add some.


def reach(cells: Cells) -> int:
    """The width of a row without its empty tail."""
    return max((place + 1 for place, cell in enumerate(cells) if cell.strip()), default=0)


def find_top(rows: list[Cells], header: bool | None, expected: Collection[str]) -> Top:
    """`expected` holds names of columns that the caller will ask for."""
    wanted = {key(name) for name in expected}
    width = Counter(map(reach, rows[len(rows) // 2 :])).most_common(1)[0][0]
    usual_length = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]

    def names_wanted(row: Cells) -> bool:
        return bool(wanted & {key(cell) for cell in row})

    def is_title(row: Cells, below: Cells) -> bool:
        """As `Survey of 2024,,,` is above `id,age,sex,grade`: a few words, where a row has many."""
        if row[0].startswith("#") and reach(row) < width:
            return True
        if len(row) >= usual_length and names_wanted(row):
            return False
        filled = [cell for cell in row if cell.strip()]
        if len(filled) <= min(2, width / 2) and names_wanted(below) and all(below[:width]):
            return True
        short = reach(row) <= width / 2 or (len(filled) == 1 and width > 2) or len(row) < width - 1
        return short and bool(filled) and not _is_value(filled[0])

    titles = 0
    while titles < len(rows) - 2 and is_title(*rows[titles : titles + 2]):
        titles += 1
    first, below = rows[titles], rows[titles + 1 :]
    if header is None:
        header = names_wanted(first) or _is_header(first, below)
    if not header:
        # With no header to mark the table's start, a short row of full length is data.
        return Top(sum(len(row) < usual_length for row in rows[:titles]), 0)
    if imported := [n for n, row in enumerate(below[:2]) if re.match(r"{.ImportId", row[0])]:
        return Top(titles, 2 + imported[0])  # Qualtrics ends its header with a row of these.
    return Top(titles, 2 if _is_second_header(first, below) else 1)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _evidence(row: Cells, below: list[Cells]) -> Iterator[bool]:
    """Whether each of the row's cells is foreign to the column below it.

    `age` is foreign to numbers, and `sex` to a column of `f` and `m`. A column of free text or of
    names shows nothing either way, and gets no entry.
    """
    for place, cell in enumerate(row[:_MOST_COLUMNS]):
        column = [key(each[place]) for each in below if place < len(each)]
        column = [each for each in column if each not in MISSING_AMONG_NUMBERS]
        if not column or key(cell) in MISSING_AMONG_NUMBERS:
            continue
        if sum(map(_is_value, column)) >= _SHARE_OF_VALUES * len(column):
            yield not _is_value(cell) and key(cell) not in column
        elif key(cell).startswith("__label__") or key(cell) in column:
            yield False
        elif len(set(column)) <= len(column) / 4:
            yield True


def _is_header(row: Cells, below: list[Cells]) -> bool:
    """Whether the row names the columns: most of its cells are foreign, or none can tell."""
    if len(row) > 2 and row == [str(place) for place in range(len(row))]:
        return True  # What pandas writes for unnamed columns.
    if not below:
        return not all(map(_is_value, row))
    foreign = list(_evidence(row, below))
    # A header may name most columns by number, as for years, but then it repeats no name.
    distinct = len({key(cell) for cell in row if cell.strip()}) == sum(
        bool(cell.strip()) for cell in row
    )
    return (
        not foreign
        or sum(foreign) >= len(foreign) / 2
        or (
            any(foreign)
            and distinct
            and any(map(_is_value, row))
            and _words_over_numbers(row, below) > 0
        )
    )


def _words_over_numbers(row: Cells, below: list[Cells]) -> int:
    return sum(
        key(cell) not in MISSING_AMONG_NUMBERS
        and not _is_value(cell)
        and all(place < len(each) and _is_value(each[place]) for each in below)
        for place, cell in enumerate(row[:_MOST_COLUMNS])
    )


def _is_second_header(first: Cells, rows: list[Cells]) -> bool:
    """Whether `rows[0]` is a header too, as the questions' wordings are under `Q1,Q2,Q3`."""
    if len(rows) < 2:
        return False
    second, body = rows[0], rows[1:]
    is_qualtrics = ("ResponseId", "Response ID") in zip(first, second, strict=False)
    # SurveyMonkey leaves it empty under the first names, or repeats those.
    is_surveymonkey = bool(_RESPONSE & set(second)) if not second[0] else second[0] == first[0]
    is_surveymonkey = is_surveymonkey and second != first
    if is_qualtrics or (is_surveymonkey and not any(map(_is_value, second))):
        return True
    if any(map(_is_value, second[:_MOST_COLUMNS])) and len(rows) < _ENOUGH_ROWS:
        return False
    if not all(_evidence(second, body)):
        return False
    if len(rows) < _ENOUGH_ROWS:
        return _words_over_numbers(second, body) >= 3
    return sum(_evidence(second, body)) >= 3


def merged_header(first: Cells, second: Cells) -> Cells:
    """One header from two rows. A question's later columns add their option to its name."""
    names, question = [], ""
    for upper, lower in zip(map(tidy, first), map(tidy, second), strict=True):
        spans = not upper or upper == question
        question = upper or question
        names.append(" - ".join(filter(None, (question, lower))) if spans and lower else upper)
    return names


def is_summary(rows: list[Cells], certain: int, header: Cells, expected: Collection[str]) -> bool:
    """Whether the last row is a total or the like. `Average` may as well be a category.

    The first `certain` rows are data.
    """
    row, above = rows[-1], rows[:certain]
    words = [place for place, cell in enumerate(row) if key(cell) and not is_number(cell)]
    if len(words) != 1 or len(above) < 2 or words[0] >= len(header):
        return False
    place, word = words[0], re.sub(r":$| ?\(.*", "", key(row[words[0]]))
    if not re.fullmatch(f"{_TOTAL}|{_STATISTIC}", word) or any(map(key, row[:place])):
        return False
    column = [key(each[place]) for each in above if place < len(each) and key(each[place])]
    if all(map(_is_value, column)):  # `Total` below years or amounts.
        return True
    if word == "max" and not _is_largest(row, above):  # Also a name.
        return False
    is_wanted = key(header[place]) in set(map(key, expected))
    is_identifier = len(set(column)) == len(column)
    is_total = bool(re.fullmatch(_TOTAL, word)) and word not in column
    if not is_wanted and (is_identifier or is_total):  # `Average` below names that never repeat.
        return True
    # Among categories, the word may be one of them, so the row's numbers must prove it.
    data = [each for each in rows[:-1] if not _names_a_summary(each[place : place + 1])]
    return word not in column and _sums_up(row, data, is_total)


def _names_a_summary(cells: Cells) -> bool:
    return any(re.fullmatch(f"({_TOTAL}|{_STATISTIC}):?", key(cell)) for cell in cells)


def _sums_up(row: Cells, data: list[Cells], is_total: bool) -> bool:
    """Whether one of its numbers is the sum or the mean of a column. `data` may be only its end."""
    for place, cell in enumerate(row[:_MOST_COLUMNS]):
        column = [each[place] for each in data if place < len(each)]
        readings = next(read_numbers([pd.Series([cell, *column])]))
        own, *others = readings.by_convention[readings.proven or "."]
        values = np.array(others)[~np.isnan(others)]
        if len(set(values)) < 3:
            continue
        if np.isclose(own, values.sum() if is_total else values.mean(), rtol=1e-3):
            return True
        if is_total and values.min() >= 0 and own > values.sum():
            return True
    return False


def _is_largest(row: Cells, above: list[Cells]) -> bool:
    pairs = (pair for other in above for pair in zip(row, other, strict=False))
    numbers = (pair for pair in pairs if all(re.fullmatch(PLAIN_NUMBER, each) for each in pair))
    return all(float(own) >= float(other) for own, other in numbers)
