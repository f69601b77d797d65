"""Telling titles, headers and data apart in the first rows of a file."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from rung.reading.cells import MISSING_AMONG_NUMBERS, is_date, is_number, key

Cells = list[str]


class Top(NamedTuple):
    titles: int  # Rows above the table.
    headers: int  # 0, 1, or 2 where a survey tool adds a second one.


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

    def is_title(row: Cells) -> bool:
        if row[0].startswith("#") and reach(row) < width:
            return True
        if len(row) >= usual_length and names_wanted(row):
            return False
        filled = [cell for cell in row if cell.strip()]
        short = reach(row) <= width / 2 or (len(filled) == 1 and width > 2) or len(row) < width - 1
        return short and not _is_value(filled[0] if filled else "0")

    titles = 0
    while titles < len(rows) - 2 and is_title(rows[titles]):
        titles += 1
    first, below = rows[titles], rows[titles + 1 :]
    if header is None:
        header = names_wanted(first) or _is_header(first, below)
    if not header:
        # With no header to mark the table's start, a short row of full length is data.
        return Top(sum(len(row) < usual_length for row in rows[:titles]), 0)
    return Top(titles, 2 if _is_second_header(below) else 1)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _evidence(row: Cells, below: list[Cells]) -> list[bool]:
    """For each regular column, whether the row's cell is foreign to it."""
    foreign = []
    for place, cell in enumerate(row[:200]):
        column = [key(each[place]) for each in below if place < len(each)]
        column = [each for each in column if each not in MISSING_AMONG_NUMBERS]
        if not column or key(cell) in MISSING_AMONG_NUMBERS:
            continue
        if sum(map(_is_value, column)) >= 0.8 * len(column):
            foreign.append(not _is_value(cell) and key(cell) not in column)
        elif key(cell).startswith("__label__") or key(cell) in column:
            foreign.append(False)
        elif len(set(column)) <= len(column) / 4:
            foreign.append(True)
    return foreign


def _is_header(row: Cells, below: list[Cells]) -> bool:
    if len(row) > 2 and row == [str(place) for place in range(len(row))]:
        return True  # What pandas writes for unnamed columns.
    if not below:
        return not all(map(_is_value, row))
    foreign = _evidence(row, below)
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
            and _word_over_numbers(row, below)
        )
    )


def _word_over_numbers(row: Cells, below: list[Cells]) -> bool:
    return any(
        key(cell) not in MISSING_AMONG_NUMBERS
        and not _is_value(cell)
        and all(place < len(each) and _is_value(each[place]) for each in below)
        for place, cell in enumerate(row)
    )


def _is_second_header(rows: list[Cells]) -> bool:
    if len(rows) < 20:
        return False
    foreign = _evidence(rows[0], rows[1:])
    return len(foreign) >= 3 and all(foreign)
