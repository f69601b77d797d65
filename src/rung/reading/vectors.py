"""Cells that each hold a list of numbers, such as the embedding of a text."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from rung._arrays import Array
from rung.reading.cells import MISSING, cell_text

MOST_NUMBERS = 20_000
_FEWEST_NUMBERS = 8  # Shorter lists are more often codes or choices than measurements.
_SAMPLE = 50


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
    """The usual length of a column's vectors, or None if it holds something else."""
    if pd.api.types.is_numeric_dtype(values):
        return None
    try:
        present = values.dropna()
        sample = present.iloc[:: max(1, len(present) // _SAMPLE)]
        widths = [len(each) for cell in sample if (each := vector_in(cell, missing)) is not None]
    except ValueError:
        return None
    width = int(np.median(widths)) if widths else 0
    is_usual = widths.count(width) > 0.8 * len(widths)
    return width if is_usual and _FEWEST_NUMBERS <= width <= MOST_NUMBERS else None
