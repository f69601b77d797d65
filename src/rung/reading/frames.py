"""Tables from sources whose cells have types already: DataFrames, and files that read as one."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from rung._core.errors import RungError
from rung.reading.cells import tidy
from rung.reading.fields import with_inner_fields
from rung.reading.table import Table, column_names, no_rows


def is_lazy(source: Any) -> bool:
    """Whether it is Dask's."""
    return hasattr(source, "__dask_graph__")


def as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if is_lazy(source):
        return as_frame(source.compute())
    if isinstance(source, dict) and not any(map(pd.api.types.is_list_like, source.values())):
        source = [source]
    elif isinstance(source, dict):  # A stack of images is a column of them.
        source = {k: list(v) if getattr(v, "ndim", 0) > 2 else v for k, v in source.items()}
    try:
        frame = pd.DataFrame(source.to_pandas() if hasattr(source, "to_pandas") else source)
    except (TypeError, ValueError):
        raise RungError(
            f"Cannot read a {type(source).__name__}. Give a path, a DataFrame or a list of dicts."
        ) from None
    if isinstance(frame.columns, pd.RangeIndex):
        frame.columns = [""] * frame.shape[1]
    return frame


def frame_chunks(
    frames: Iterable[pd.DataFrame], blank: Table, expected: Collection[str]
) -> Iterator[Table]:
    start = 1
    table = None
    for frame in frames:
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        frame = with_inner_fields(frame, expected)
        cells = frame.set_axis(column_names(list(frame.columns), blank, expected), axis=1)
        cells.index = pd.RangeIndex(start, start + len(cells))
        start += len(cells)
        table = replace(blank, cells=cells, has_header=any(map(tidy, frame.columns)))
        if cells.size:
            yield table
    if start == 1:
        raise no_rows(blank.source, table)
    if not cells.shape[1]:
        raise no_rows(blank.source)
