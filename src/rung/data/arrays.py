"""Inputs and labels that come apart, as scikit-learn's X and y, joined into one table."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rung._core.errors import RungError
from rung.reading.frames import as_frame
from rung.reading.held_images import images_in


def with_labels(inputs: Any, labels: Any) -> tuple[pd.DataFrame, str]:
    """The table, and the name of its column of labels. Rows are paired by position."""
    if isinstance(inputs, str | Path):
        raise RungError(f"With the file {inputs}, give the name of its column of labels as target.")
    images = [] if isinstance(inputs, pd.DataFrame) else images_in(inputs)
    frame = pd.DataFrame({"image": pd.Series(images, dtype=object)}) if images else as_frame(inputs)
    column = _as_column(labels)
    if len(column) != len(frame):
        raise RungError(
            f"There are {len(frame)} rows and {len(column)} labels. Give one label for each row, "
            "or the name of the column of labels."
        )
    if not any(frame.columns != ""):  # As the columns of a file without a header are named.
        frame = frame.set_axis([f"c{place + 1}" for place in range(frame.shape[1])], axis=1)
    name = column.name if isinstance(column.name, str) and column.name else "label"
    if name in frame.columns:
        raise RungError(
            f"The inputs have a column {name!r}, as the labels do. Drop or rename it, or give its "
            "name as target."
        )
    return frame.assign(**{name: column.array}), name


def _as_column(labels: Any) -> pd.Series:
    if hasattr(labels, "to_pandas"):
        labels = labels.to_pandas()
    if np.ndim(labels) == 2 and np.shape(labels)[1] == 1:
        return pd.DataFrame(labels).iloc[:, 0]
    if np.ndim(labels) != 1:
        raise RungError("Give the labels as one column, with one label for each row.")
    return pd.Series(labels)
