"""Conversions that pyarrow makes far quicker. It is 190 MB, so the slim install does without."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array

_IS_PRESENT = find_spec("pyarrow") is not None
# pandas 2 has no such type of text, and would turn "str" into NumPy's, which is of fixed width.
TEXT = "str" if pd.Series([""]).dtype == "str" else "object"
_IS_ARROW_TEXT = _IS_PRESENT and TEXT == "str"


def text_array(cells: list[str]) -> Any:
    if not _IS_ARROW_TEXT:
        return pd.array(cells, TEXT)
    import pyarrow

    return pd.array(pyarrow.array(cells, pyarrow.large_string()), "str")


def integers_as_text(column: pd.Series) -> pd.Series:
    if _IS_ARROW_TEXT:
        column = column.astype("int64[pyarrow]").astype("string[pyarrow]")
    return column.astype(str)


def floats(text: pd.Series) -> Array:
    """A ValueError unless all are plain numbers."""
    if _IS_ARROW_TEXT:
        import pyarrow

        return np.asarray(pyarrow.array(text).cast(pyarrow.float64()))
    if text.str.contains("[^!-^`-~]").any():  # Python also reads 1_000, and any script's digits.
        raise ValueError
    return np.asarray(text.to_numpy(object).astype(np.float64))
