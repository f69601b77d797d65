"""A user's table as the page shows it and gives it back: its texts, names and earlier grades."""

import re
from datetime import datetime, time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.errors import counted, listing
from rung.data.downloads import CHECKED, label_columns
from rung.data.entities import names_entity
from rung.data.schema import Schema
from rung.grading.target import Target
from rung.reading.cells import as_text, cell_text
from rung.reading.held_images import is_in_memory
from rung.reading.identifiers import is_named_as_id
from rung.reading.samples import decimal_mark, looks_like_prose, sample_of
from rung.reading.table import Table
from rung.reading.values import Share, is_date, is_dotted, is_number, usual_first_year
from rung.scales.labels import Labels

_NAME = re.compile(r"(?i)(?<![a-z])(name|student|pupil|author|file)(?![a-z])")
_MOST_SORTED_COLUMNS = 40
_OFF_THE_SCALE = -1  # As the page knows it.


class GradeColumn(NamedTuple):
    """Where a person's grades of one target go."""

    name: str
    levels: list[int | None]  # For each row, the place of the grade that is there already.


def shown(cells: pd.Series) -> list[str]:
    """Each cell as a spreadsheet shows it."""
    if isinstance(cells.dtype, pd.StringDtype):
        return list(as_text(cells))
    return [_shown(cell) for cell in cells.astype(object)]


def _shown(cell: Any) -> str:
    if is_in_memory(cell) and np.ndim(cell) != 1:  # One of those is a vector.
        return "(image)"
    if isinstance(cell, Share):
        return f"{100 * cell:.12g}%"
    if isinstance(cell, datetime) and cell is not pd.NaT and cell.time() == time():
        return cell.date().isoformat()
    return cell_text(cell)


def style_of(table: Table, decimal: str | None) -> dict[str, str]:
    """How to write CSV like this file."""
    separator = table.separator if table.separator in (";", "\t", "|") else ","
    if table.unit != "line":
        return {"separator": separator, "decimal": "."}
    usual = "," if separator == ";" else "."
    return {"separator": separator, "decimal": decimal or decimal_mark(table) or usual}


def name_column(schema: Schema, table: Table, taken: set[str]) -> str | None:
    """The column that says whose each row is. `taken` has the inputs and the grades."""
    free = [name for name in table.names if name not in taken and len(sample_of(table.cells[name]))]
    saved = (schema.id_column, schema.roles.per, schema.roles.group)
    known = [found for name in saved if name and (found := table.find(name)) in free]
    named = [name for name in free if names_entity(name) or _NAME.search(name)]
    numbered = [name for name in free if is_named_as_id(name)]
    first = [name for name in free[:1] if _holds_names(table, name)]
    return next(iter([*known, *named, *numbered, *first]), None)


def _holds_names(table: Table, name: str) -> bool:
    cells = table.cells[name]
    is_word = not all(map(is_number, sample_of(cells)[:20]))
    return (
        name == table.names[0] and is_word and table.is_unique(name) and not looks_like_prose(cells)
    )


def grade_column(table: Table, target: Target, is_download: bool) -> GradeColumn:
    """A download's latest column of labels holds the person's. Any other file's labels stay."""
    nothing: list[int | None] = [None] * len(table.cells)
    versions = label_columns(table.names, target.name)
    if not versions:
        return GradeColumn(target.name, nothing)
    name = versions[-1]
    if not any(cell.strip() for cell in shown(table.cells[name])):
        return GradeColumn(name, nothing)
    if not (is_download or len(name) > len(target.name)):
        return GradeColumn(CHECKED + name, nothing)
    labels = Labels(table, name, (), {}, target.scale.levels, {})
    found = [target.scale.find(text) for text in labels.distinct]
    for place, text in enumerate(labels.distinct):
        if found[place] is None and text.strip():
            found[place] = _OFF_THE_SCALE
    pairs = zip(labels.distinct, found, strict=True)
    if strays := [text for text, level in pairs if level == _OFF_THE_SCALE]:
        rows = np.isin(labels.rows, list(map(labels.distinct.index, strays))).sum()
        table.note(
            f"In {name!r}, {listing(map(repr, strays), 5)} is not on the scale, which leaves "
            f"{counted(int(rows), 'row')} undecided. The text stays until you give a grade."
        )
    return GradeColumn(name, [found[place] for place in labels.rows])


def days_of(table: Table, order: str | None) -> dict[str, list[float | None]]:
    """For each column of dates, the numbers by which it sorts."""
    found = {}
    for name in table.names[:_MOST_SORTED_COLUMNS]:
        sample = sample_of(table.cells[name])[:20]
        if (
            len(sample)
            and not all(map(is_number, sample))
            and np.mean(list(map(is_date, sample))) > 0.5
        ):
            dates = table.dates(name, usual_first_year(), ())
            usual = "day-first" if is_dotted(sample).any() else "month-first"
            days = dates.by_convention[dates.proven or order or usual]
            found[name] = [None if np.isnan(day) else day for day in days.tolist()]
    return found
