"""Tables from the rows of a text file or a sheet, among which are titles, headers and totals."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from rung.reading import arrow, formats
from rung.reading.cells import cell_text, key, tidy
from rung.reading.formats import Row
from rung.reading.headers import find_top, is_summary, merged_header, reach
from rung.reading.table import MAX_COLUMNS, Fault, Table, chunk_rows, column_names, no_rows

_MOST_SUMMARIES = 8


def _is_blank(cells: list[Any]) -> bool:
    return not any(cell_text(cell).strip() for cell in cells)


def filled_rows(rows: Iterator[Row], table: Table, narrowest: int | None) -> Iterator[Row]:
    """Without blank rows, but for those with `narrowest` cells or more that lie in the table.

    Several at the end are what a spreadsheet leaves below its data.
    """
    held: list[Row] = []
    first_dropped, has_begun = 0, False
    for row in rows:
        cells = row[1]
        if (cells and type(cells[0]) is str and cells[0].strip()) or not _is_blank(cells):
            if first_dropped > 0:
                table.note(
                    f"{table.source}: blank rows, as at {table.unit} {first_dropped}, are not data."
                )
                first_dropped = -1
            if held:
                yield from held
                held = []
            has_begun = True
            yield row
        elif narrowest and len(cells) >= narrowest and (has_begun or narrowest == 1):
            held.append(row)
        else:
            first_dropped = first_dropped or row[0]
    if len(held) > 1 and narrowest != 1:
        table.note(f"{table.source}: the {len(held)} empty rows at its end are not data.")
    else:
        yield from held


def row_chunks(
    rows: Iterator[Row],
    blank: Table,
    has_header: bool | None,
    expected: Collection[str],
    separator: str | None,
) -> Iterator[Table]:
    source, unit = blank.source, blank.unit
    sample = list(islice(rows, 1))
    if sample and len(sample[0][1]) > MAX_COLUMNS:
        column_names(sample[0][1][: reach(list(map(cell_text, sample[0][1])))], blank, ())
    sample += islice(rows, formats.SAMPLE_ROWS)
    texts = [list(map(cell_text, cells)) for _, cells in sample]
    places = [n for n, cells in enumerate(texts) if reach(cells) or separator == formats.ONE_COLUMN]
    if not places:
        raise no_rows(source)
    top = find_top([texts[n] for n in places], has_header, expected)
    heads = places[top.titles : top.titles + top.headers]
    start = heads[-1] + 1 if heads else places[top.titles]
    first, body = texts[places[top.titles]], texts[start:]
    if not body:
        raise no_rows(source)
    if top.titles:
        number = sample[places[top.titles]][0]
        blank.note(f"{source}: the table starts at {unit} {number}; what is above is a title.")
    for place in heads[1:]:
        blank.note(f"{source}: {unit} {sample[place][0]} is a second header, not data.")

    width = max(reach(first), *map(reach, body), 1)
    if separator and top.headers and _lacks_name_of_row_names(first, body):
        first = ["", *first]
    if separator:
        width = min(width, len(first))
    if first[-2:] == ["Approve", "Reject"] and all(len(row) < len(first) for row in body):
        width = len(first) - 2  # Mechanical Turk names these two for its requester to fill in.
    header = (first + [""] * width)[:width] if top.headers else [""] * width
    second = (texts[heads[1]] + [""] * width)[:width] if top.headers > 1 else [""] * width
    names = column_names(
        merged_header(header, second) if top.headers > 1 else header, blank, expected
    )
    if top.headers > 1:
        blank.aliases.update(zip(map(key, second), names, strict=True))
        blank.aliases.update({f"c{n + 1}": names[n] for n in range(width) if not header[n]})
        joint = (key(f"{upper} - {lower}") for upper, lower in zip(header, second, strict=True))
        blank.aliases.update(zip(joint, names, strict=True))
        blank.aliases.pop("", None)
    if not top.headers:
        blank.note(f"{source} has no header, so its columns are c1 to c{width}.")

    def frame_of(chunk: Iterable[Row]) -> pd.DataFrame:
        # One flat list, since the garbage collector would visit a list per row again and again.
        numbers, cells = [], []
        for number, row in chunk:
            if len(row) != width:
                if not _is_blank(row[width:]) or (separator and len(row) < width and any(row)):
                    reason = (
                        f"{len(row)} cells where the table has {width}. Mend or remove the row, "
                        "quote cells that hold the separator, or name the separator with --sep."
                    )
                    blank.reject(number, Fault(reason))
                row = (row + [""] * width)[:width]
            if row == header and top.headers:
                blank.note(f"{source}: {unit} {number} repeats the header and is not data.")
            else:
                numbers.append(number)
                cells += row
        index = pd.Index(np.array(numbers, np.int64))
        if not separator:
            grid = np.fromiter(cells, object, len(cells)).reshape(-1, width)
            return pd.DataFrame(grid, index, names, dtype=object)
        flat = arrow.text_array(cells)
        return pd.DataFrame({name: flat[n::width] for n, name in enumerate(names)}, index)

    batches = _without_summaries(chain(sample[start:], rows), blank, names, expected)
    stream, is_empty = chain.from_iterable(batches), True
    for row in stream:
        cells = frame_of(chain([row], islice(stream, chunk_rows(width) - 1)))
        if len(cells):
            is_empty = False
            yield replace(blank, cells=cells, has_header=bool(top.headers))
    if is_empty:
        raise no_rows(source)


def _without_summaries(
    rows: Iterator[Row], table: Table, names: list[str], expected: Collection[str]
) -> Iterator[list[Row]]:
    """Batches, without the rows of totals and averages at the end."""
    last: list[Row] = []
    while following := list(islice(rows, 200)):
        last += following
        yield last[: -5 * _MOST_SUMMARIES]
        del last[: -5 * _MOST_SUMMARIES]
    tail = [list(map(cell_text, cells)) for _, cells in last]
    certain = max(2, len(tail) - _MOST_SUMMARIES)
    while len(names) > 1 and len(tail) > certain and is_summary(tail, certain, names, expected):
        word = next(filter(None, map(tidy, tail.pop())))
        table.note(
            f"{table.source}: {table.unit} {last.pop()[0]}, {word!r}, is a summary, not data."
        )
    yield last


def _lacks_name_of_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R writes no name above its row names. Unquoted decimal commas look the same, but repeat."""
    return (
        all(len(row) == len(header) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows) > 1
        and not header[0].strip().lower().endswith("id")
    )
