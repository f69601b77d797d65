"""What a sample of a column's cells shows."""

import numpy as np
import pandas as pd

from rung.reading import cells
from rung.reading.held_images import is_in_memory
from rung.reading.pictures import SUFFIXES
from rung.reading.table import Table
from rung.reading.values import read_numbers

_SAMPLE = 2000
_SAMPLE_OF_FRACTIONS = 20  # They are slow to write, and can be nothing but numbers.


def spread_rows(count: int) -> slice:
    """A few thousand of so many rows, from all over."""
    return slice(None, None, max(1, count // _SAMPLE))


def sample_of(values: pd.Series) -> pd.Series:
    """Some non-missing cells as text, from all over the column."""
    some = values.iloc[spread_rows(len(values))]
    if some.dtype in (np.float64, np.float32) and (np.modf(some.to_numpy())[0] > 0).any():
        some = some.dropna().drop_duplicates()[:_SAMPLE_OF_FRACTIONS]
    text = cells.as_text(some).str.strip()
    return text[~text.str.lower().isin(cells.MISSING)]


def holds_images(values: pd.Series) -> bool:
    return values.dtype == object and any(map(is_in_memory, values.dropna().iloc[:1]))


def looks_like_images(values: pd.Series) -> bool:
    if holds_images(values):
        return True
    if pd.api.types.is_numeric_dtype(values):
        return False
    sample = sample_of(values)
    return len(sample) > 0 and sample.str.lower().str.endswith(SUFFIXES).mean() > 0.8


def looks_like_prose(values: pd.Series) -> bool:
    sample = sample_of(values)
    if sample.nunique() < max(8, len(sample) / 10):
        return False
    # Chinese, Japanese and Thai are written without spaces.
    words = sample.str.count(r"\s+") + 1 + sample.str.count("[\u0e00-\u0e7f\u3040-\u9fff]") / 2
    return bool(words.mean() >= 3)


def looks_like_phrases(values: pd.Series) -> bool:
    """Titles are too short for prose and too varied for categories."""
    sample = sample_of(values)
    is_varied = sample.nunique() > max(50, len(sample) / 2)
    return bool(is_varied and sample.str.contains(" ").mean() > 0.3)


def decimal_mark(table: Table) -> str | None:
    """The mark that the table's clear columns agree on, for the others to follow."""
    sample = table.cells.iloc[spread_rows(len(table.cells)), :200]
    texts = [each for _, each in sample.items() if not pd.api.types.is_numeric_dtype(each)]
    marks = {
        mark
        for readings in read_numbers([cells.as_text(each) for each in texts])
        for mark in readings.proofs
        if not np.isnan(readings.by_convention[mark][readings.present]).any()
    }
    return marks.pop() if len(marks) == 1 else None
