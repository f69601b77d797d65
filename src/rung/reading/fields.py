"""A record's fields as a row's cells. A field within another is named as `scores.fluency`."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from rung._core.text import well_formed
from rung.reading.cells import key

Record = dict[str, Any]
_IMAGE = {"bytes", "path"}  # As Hugging Face's data sets store one.


def cells_of(record: Record, whole: Collection[str] = (), prefix: str = "") -> Record:
    """A list of records gives a list for each field. The names in `whole` are not taken apart."""
    cells = {}
    for field, value in record.items():
        name = prefix + well_formed(str(field))
        if not isinstance(value, dict | list):
            cells[name] = well_formed(value) if isinstance(value, str) else value
        elif not value:
            cells[name] = None
        elif _has_fields(value) and key(name) not in whole:
            cells |= _inner_cells(value, whole, f"{name}.")
        else:
            cells[name] = _well_formed_list(value) if isinstance(value, list) else value
    return cells


def _well_formed_list(values: list[Any]) -> list[Any]:
    return [well_formed(value) if isinstance(value, str) else value for value in values]


def _has_fields(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_is_record, value))
    return _is_record(value)


def _is_record(value: object) -> bool:
    return isinstance(value, dict) and value.keys() != _IMAGE


def _inner_cells(value: Record | list[Record], whole: Collection[str], prefix: str) -> Record:
    if isinstance(value, dict):
        return cells_of(value, whole, prefix)
    rows = [cells_of(record, whole, prefix) for record in value]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def with_inner_fields(frame: pd.DataFrame, expected: Collection[str]) -> pd.DataFrame:
    """A typed table, in which each column of records gives way to their fields."""
    whole = set(map(key, expected))
    parts = {}
    for place, kind in enumerate(frame.dtypes):
        name = str(frame.columns[place])
        if kind == "object" and key(name) not in whole:
            column = frame.iloc[:, place]
            if _has_fields(_plain(column.iloc[column.notna().argmax()]) if len(column) else None):
                rows = [cells_of({name: _plain(cell)}, whole) for cell in column]
                fields = pd.DataFrame(rows, frame.index, dtype=object)
                parts[place] = fields.drop(columns=name, errors="ignore")
    if not parts:
        return frame
    columns = (parts.get(place, frame.iloc[:, [place]]) for place in range(frame.shape[1]))
    return pd.concat(columns, axis=1)


def _plain(cell: Any) -> Any:
    """Arrow hands over a list as an array."""
    return cell.tolist() if getattr(cell, "dtype", None) == "object" else cell
