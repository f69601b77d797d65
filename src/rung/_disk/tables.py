"""Writing a table for people, as CSV or for Excel. `predict` and the page both use this."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import IO, Any

import numpy as np
import pandas as pd

from rung._core.errors import RungError, require
from rung._disk.spreadsheets import csv_text, spreadsheet_text

_MOST_DIGITS = 15  # Excel rounds any further ones away.
_DATE = re.compile(r"(19|2\d)\d\d-\d\d-\d\d( \d\d:\d\d:\d\d)?")


def write_csv(
    table: pd.DataFrame,
    file: IO[str],
    header: bool = True,
    separator: str = ",",
    decimal: str = ".",
) -> None:
    columns = [_csv_cells(column, decimal) for _, column in table.items()]
    if header:
        file.write(csv_text([map(spreadsheet_text, table.columns)], separator))
    file.write(csv_text(zip(*columns, strict=True), separator))


def python_values(column: pd.Series, missing: Any) -> list[Any]:
    cells: list[Any]
    if column.dtype == np.float32:  # As a Python number, 0.1 would get eight more digits.
        cells = list(map(float, column.to_numpy().astype(str)))
    else:
        cells = column.tolist()
    for place in np.flatnonzero(column.isna()):
        cells[place] = missing
    return cells


def _csv_cells(column: pd.Series, decimal: str) -> list[Any]:
    cells = python_values(column, missing="")
    if not pd.api.types.is_numeric_dtype(column):
        cells = list(map(spreadsheet_text, cells))
    if decimal == ".":
        return cells
    return [str(cell).replace(".", decimal) if type(cell) is float else cell for cell in cells]


def write_xlsx(
    table: pd.DataFrame, file: IO[bytes], decimal: str = ".", codes: Collection[str] = ()
) -> None:
    """A text that spells a number or a date becomes one, and looks just as it did.

    The columns in `codes` stay texts, since 250.10 and 250.1 may be two codes.
    """
    require("xlsxwriter")
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:  # A server writes no file.
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        style_of = cache(lambda shown: shown and book.add_format({"num_format": shown}))
        for column, (name, cells) in enumerate(table.items()):
            sheet.write_string(0, column, str(name))
            values = cells.tolist()
            for row in np.flatnonzero(cells.notna() & (cells != "")).tolist():
                value, shown = (
                    (values[row], None) if name in codes else _typed(values[row], decimal)
                )
                if not isinstance(value, str):
                    sheet.write(row + 1, column, value, style_of(shown))
                elif sheet.write_string(row + 1, column, value):  # It is never taken for a formula.
                    raise RungError(f"Row {row + 2} has a text too long for Excel. Write CSV.")
            is_dated = _DATE.fullmatch(str(cells.iat[0])) if len(cells) else None
            if is_dated:  # Or else Excel would show only hash signs.
                sheet.set_column(column, column, len(is_dated[0]) + 2)


def _typed(value: Any, decimal: str) -> tuple[Any, str | None]:
    """The value for a cell, and the format that shows it as it was written."""
    if not isinstance(value, str):
        return value, None
    if _DATE.fullmatch(value):
        with suppress(ValueError):  # There is no 30 February.
            return datetime.fromisoformat(value), "yyyy-mm-dd hh:mm:ss"[: len(value)]
    found = re.fullmatch(rf"(-?(?:0|[1-9][0-9]*))(?:{re.escape(decimal)}([0-9]+))?(%?)", value)
    if not found:
        return value, None
    whole, fraction, percent = found.groups("")
    if len(whole + fraction) > _MOST_DIGITS:
        return value, None
    number = float(f"{whole}.{fraction}")
    digits = f"0.{'0' * len(fraction)}".rstrip(".")
    return (number / 100, f"{digits}%") if percent else (number, digits)
