"""Which way a column pushes the grade: its partial dependence (Friedman 2001)."""

from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.dataset import Dataset
from rung.grading.explaining import expected_of_arrays
from rung.grading.parts import Parts

_MOST_COLUMNS = 6
_MOST_VALUES = 8
_QUANTILES = np.linspace(0.025, 0.975, 12)


def effects(dataset: Dataset, parts: Parts, rows: Array, ranked: list[str]) -> list[dict[str, Any]]:
    """The mean expected level of these rows, were each to have one value of the column."""
    kinds = {column.name: column.kind for column in dataset.schema.inputs}
    found = []
    # A random intercept's values are patients, and its own table has their effects.
    groupings = {column.name for column in dataset.schema.inputs if column.is_grouping}
    for name in (name for name in ranked if name not in groupings):
        column = dataset.inputs[name] if kinds[name] != "vector" else pd.Series()
        if kinds[name] == "category":
            counts = column.value_counts().drop(dataset.private_values(name))
            values = counts.index[:_MOST_VALUES].tolist()
            shown = [dataset.spellings[name].get(value, "missing") for value in values]
        else:
            values = shown = column.quantile(_QUANTILES, "nearest").dropna().unique().tolist()
        if len(values) < 2:
            continue
        varied = dataset.inputs.iloc[np.tile(rows, len(values))].copy()
        varied[name] = np.repeat(values, len(rows))
        arrays = parts.preprocessing.feed(varied).take(np.arange(len(varied)))
        levels = expected_of_arrays(parts, *arrays).reshape(len(values), -1).mean(1)
        found.append({"column": name, "kind": kinds[name], "values": shown, "levels": levels})
        if len(found) == _MOST_COLUMNS:
            break
    return found
