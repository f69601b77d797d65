"""Cells that each hold a list of numbers, such as the embedding of a text."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.reading.cells import MISSING, cell_text, tidy
from rung.reading.table import Fault, Table

MOST_NUMBERS = 20_000
_FEWEST_NUMBERS = 8  # Shorter lists are more often codes or choices than measurements.
_FEWEST_DISTINCT = 20


def vector_in(cell: object, missing: Iterable[str] = ()) -> Array | None:
    """The numbers of a list, or of its text. None if missing, and a ValueError if no vector."""
    if not isinstance(cell, list | tuple | np.ndarray):
        text = cell_text(cell).strip()
        if text.lower() in MISSING or text in missing:
            return None
        cell = re.sub(r"^[\[({]|[\])}]$", "", text).replace(",", " ").split()
    try:
        with np.errstate(over="ignore"):
            vector = np.asarray(cell, np.float32)
    except TypeError as error:
        raise ValueError from error
    if vector.ndim != 1 or np.isinf(vector).any():
        raise ValueError
    return vector if len(vector) else None


def vector_width(values: pd.Series, missing: Iterable[str]) -> int | None:
    """The length of a column's vectors, or None unless every cell holds one or is missing."""
    if pd.api.types.is_numeric_dtype(values):
        return None
    widths, distinct, count = set(), set(), 0
    try:
        for vector in (vector_in(cell, missing) for cell in values):
            if vector is not None:
                widths.add(len(vector))
                if len(widths) > 1 or not _FEWEST_NUMBERS <= len(vector) <= MOST_NUMBERS:
                    return None
                distinct.add(hash(vector.tobytes()))
                count += 1
    except ValueError:
        return None
    # A few lists that come again and again are categories.
    return widths.pop() if len(distinct) > min(_FEWEST_DISTINCT, count / 2) else None


def read_vectors(table: Table, name: str, width: int, missing: Iterable[str]) -> Array:
    vectors = np.full((len(table.cells), width), np.nan, np.float32)
    for position, cell in enumerate(table.cells[name]):
        try:
            if (vector := vector_in(cell, missing)) is not None:
                vectors[position] = vector.reshape(width)
        except ValueError:
            reason = (
                f"{tidy(cell)[:40]!r} is not a list of {width} numbers, as the others are. Correct "
                "it, or leave the cell empty."
            )
            table.reject(table.cells.index[position], Fault(reason, name))
    return vectors
