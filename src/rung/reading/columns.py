"""Deciding what each column is, and reading it as that."""

import re
import shlex
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from rung._arrays import Array
from rung._errors import RungError
from rung._settings import FileSettings
from rung.reading import cells
from rung.reading.pictures import SUFFIXES
from rung.reading.tables import Table
from rung.reading.vectors import MOST_NUMBERS, vector_in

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

    @property
    def parts(self) -> list[str]:
        """The names under which it is read: one, or one per number of a vector."""
        return [f"{self.name}[{i}]" for i in range(self.width)] if self.width else [self.name]


def sample_of(values: pd.Series) -> pd.Series:
    """Some non-missing cells as text, from all over the column."""
    text = cells.as_text(values.iloc[:: max(1, len(values) // _SAMPLE)]).str.strip()
    return text[~text.str.lower().isin(cells.MISSING)]


def looks_like_images(values: pd.Series) -> bool:
    sample = sample_of(values)
    return len(sample) > 0 and sample.str.lower().str.endswith(SUFFIXES).mean() > 0.8


def looks_like_prose(values: pd.Series) -> bool:
    sample = sample_of(values)
    if sample.nunique() < max(8, len(sample) / 10):
        return False
    # Chinese, Japanese and Thai are written without spaces.
    words = sample.str.count(r"\s+") + 1 + sample.str.count("[\u0e00-\u0e7f\u3040-\u9fff]") / 2
    return bool(words.mean() >= 3)


def describe(table: Table, name: str, settings: FileSettings, notes: list[str]) -> Column:
    values = table.cells[name]
    if isinstance(values.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(values):
        return Column(name=name, kind="category")
    numbers = cells.parse_numbers(values, table.decimal, settings.missing)
    read = numbers.values[~np.isnan(numbers.values)]
    filled = len(read) + int(numbers.unreadable.sum())
    if not filled and cells.keys(values, settings.missing).nunique() < 2:
        return Column(name=name, kind="empty")
    distinct = len(np.unique(read))
    named_id = bool(_ID_NAME.search(name)) and not re.search(r"(?i)\w[\W_]index$", name)

    if filled and (not numbers.unreadable.any() or (len(read) >= 0.8 * filled and distinct >= 8)):
        whole = bool((read == np.floor(read)).all())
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
            return Column(name=name, kind="category")
        return Column(name=name, kind="number", convention=numbers.convention or table.decimal)

    sample = sample_of(values)
    if len(sample) and np.mean([cells.is_date(text) for text in sample[:200]]) > 0.8:
        order = cells.parse_dates(values, settings.dates, settings.missing).convention
        return Column(name=name, kind="date", convention=order or settings.dates)
    if looks_like_prose(values):
        return Column(name=name, kind="text")
    if (
        len(sample) >= 10
        and sample.nunique() > (0.2 if named_id else 0.9) * len(sample)
        and sample.nunique() >= 10
    ):
        return Column(name=name, kind="identifier")
    if len(read) > filled / 2:
        position = int(numbers.unreadable.argmax())
        notes.append(
            f"{table.place(position, name)}: {values.iloc[position]!r} is no number, so the "
            "column is read as categories."
        )
    return Column(name=name, kind="category")


def read_column(table: Table, column: Column, settings: FileSettings) -> dict[str, pd.Series]:
    """Numbers, dates and vectors as floats with NaN; categories as keys; anything else as text."""
    if column.width:
        vectors = _read_vectors(table, column.name, column.width, settings.missing)
        return dict(pd.DataFrame(vectors, table.cells.index, column.parts).items())
    return {column.name: _read_values(table, column, settings)}


def _read_vectors(table: Table, name: str, width: int, missing: tuple[str, ...]) -> Array:
    name = table.column(name, "an input of the model")
    vectors = np.full((len(table.cells), width), np.nan, np.float32)
    for position, cell in enumerate(table.cells[name]):
        try:
            if (vector := vector_in(cell, missing)) is not None:
                vectors[position] = vector.reshape(width)
        except ValueError:
            raise RungError(
                f"{table.place(position, name)}: {cells.tidy(cell)[:40]!r} is not a list of "
                f"{width} numbers, as the others are. Correct it, or leave the cell empty."
            ) from None
    return vectors


def _read_values(table: Table, column: Column, settings: FileSettings) -> pd.Series:
    name = table.column(column.name, "an input of the model")
    values = table.cells[name]
    if column.kind == "category":
        return cells.keys(values, settings.missing)
    if column.kind == "number":
        parsed = cells.parse_numbers(values, table.decimal or column.convention, settings.missing)
        remedy = "Say which with --decimal ',' or --decimal '.'"
    elif column.kind == "date":
        parsed = cells.parse_dates(values, settings.dates or column.convention, settings.missing)
        remedy = "Say which with --dates day-first or --dates month-first"
    else:
        return cells.as_text(values)

    if parsed.unreadable.any():
        position = int(parsed.unreadable.argmax())
        text = cells.tidy(values.iloc[position])[:60]
        raise RungError(
            f"{table.place(position, name)}: {text!r} is not a usable {column.kind}. Correct it, "
            f"pass --missing {shlex.quote(text)} if it means a missing value, or train with "
            f"--category {shlex.quote(name)}."
        )
    if parsed.ambiguous.any():
        position = int(parsed.ambiguous.argmax())
        raise RungError(
            f"{table.place(position, name)}: {values.iloc[position]!r} can be read in two ways. "
            f"{remedy}."
        )
    return pd.Series(parsed.values, index=values.index)
