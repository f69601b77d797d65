"""`POST /read`: an uploaded table as the page shows it, with each row's inputs ready to grade.

How a number or a date is written can only be told from the whole file. So it is read once here, and
the page can then send its rows in parts.
"""

import base64
import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rung._core.errors import RungError, listing
from rung._settings import ReadSettings
from rung.data.schema import Schema
from rung.reading.cells import MISSING, as_text, cell_text, key
from rung.reading.columns import Column
from rung.reading.conventions import TWO_READINGS, ColumnReader
from rung.reading.held_images import file_content, is_in_memory
from rung.reading.packing import check_unpacked_size
from rung.reading.samples import looks_like_images
from rung.reading.sheets import sheet_names
from rung.reading.signatures import format_of
from rung.reading.table import Table, Upload, joined
from rung.serving import limits
from rung.serving.limits import Refusal
from rung.serving.requests import without_flags

Question = dict[str, Any]
_ORDERS = [("day-first", "The day comes first"), ("month-first", "The month comes first")]
_MARKS = [(".", "The decimal mark is a point"), (",", "The decimal mark is a comma")]
_HEADERS = [("true", "It names the columns"), ("false", "It is the first case")]
_NOTHING: dict[str, Any] = {"header": [], "identifier": None, "inputs": {}, "rows": [], "notes": []}


def sheet_of(schema: Schema, upload: Upload, answers: Mapping[str, str]) -> dict[str, Any]:
    """`answers` are to the questions of an earlier reading, by their names."""
    try:
        if format_of(upload) == "zip":
            return _NOTHING | {"questions": [], "files": list(_files_in(upload))}
        return _read(schema, upload, answers)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        raise Refusal(422, f"{upload} cannot be unpacked. Unpack it yourself.") from None
    except RungError as error:
        raise Refusal(422, without_flags(error)) from None


def _files_in(archive: Upload) -> Iterator[dict[str, str]]:
    with zipfile.ZipFile(io.BytesIO(archive.content)) as opened:
        entries = [each for each in opened.infolist() if not each.is_dir()]
        check_unpacked_size(archive, sum(max(each.file_size, 4096) for each in entries))
        for entry in entries:
            if not entry.filename.lower().endswith(".zip"):  # It could hold itself.
                content = base64.b64encode(opened.read(entry)).decode()
                yield {"name": entry.filename, "content": content}


def _question(name: str, text: str, options: list[tuple[str, str]]) -> Question:
    return {"name": name, "text": text, "options": options}


def _read(schema: Schema, upload: Upload, answers: Mapping[str, str]) -> dict[str, Any]:
    settings = ReadSettings.of(
        {name: answers.get(name) for name in ("sheet", "header", "dates", "decimal")}
    )
    questions = []
    if len(sheets := sheet_names(upload)) > 1:
        questions.append(
            _question(
                "sheet", "To read another sheet, choose it.", [(each, each) for each in sheets]
            )
        )
    first_line = _question("header", "What is its first line?", _HEADERS)
    try:
        table = _whole(schema, upload, settings)
    except RungError as error:
        if "--no-header" not in str(error) or "header" in answers:
            raise
        return _NOTHING | {"notes": [without_flags(error)], "questions": [*questions, first_line]}
    questions += [first_line] if "header" in answers else []
    inputs, used = {}, {table.find(each.name) for each in schema.inputs}
    for column in schema.inputs:
        answer = answers.get(f"column {column.name}")
        found = _column_for(schema, column, table)
        if not found:
            options = [(each, each) for each in table.names if each not in used]
            questions.append(
                _question(
                    f"column {column.name}",
                    f"Which of its columns is \u201c{column.name}\u201d?",
                    options,
                )
            )
        if found := found or (answer and table.find(answer)):
            inputs[column.name] = found
    if absent := [repr(each.name) for each in schema.inputs if each.name not in inputs]:
        lack = f"{upload} lacks {listing(absent, len(absent))}. Choose below, or mend the file."
        return _NOTHING | {"notes": [lack], "questions": questions}

    own = replace(
        table.with_cells(pd.DataFrame({name: table.cells[each] for name, each in inputs.items()})),
        value_labels={
            name: table.value_labels[each]
            for name, each in inputs.items()
            if each in table.value_labels
        },
    )
    reader = ColumnReader(
        schema.table_columns, settings.changed(missing=schema.missing), lambda: [own]
    )
    faults = reader.faults(own)
    for name, kind, options in (("dates", "date", _ORDERS), ("decimal", "number", _MARKS)):
        starts = tuple(f"{each.name}: " for each in schema.inputs if each.kind == kind)
        unclear = [
            each for each in faults.values() if each.startswith(starts) and TWO_READINGS in each
        ]
        if unclear or name in answers:
            example = (
                f"{unclear[0].partition(TWO_READINGS)[0]}can be read in two ways. "
                if unclear
                else ""
            )
            questions.append(_question(name, f"{example}How are its {kind}s written?", options))
    cells = zip(*(_shown(table.cells[name]) for name in table.names), strict=True)
    rows = zip(_row_numbers(table), cells, _values(schema, own, reader, faults), strict=True)
    return {
        "header": table.names,
        "identifier": schema.id_column and table.find(schema.id_column),
        "inputs": inputs,
        "rows": [
            {"number": number, "cells": texts, "values": values, "error": faults.get(place, "")}
            for place, (number, texts, values) in enumerate(rows)
        ],
        "questions": questions,
        "notes": [without_flags(each) for each in table.notes],
    }


def _whole(schema: Schema, upload: Upload, settings: ReadSettings) -> Table:
    limits.require_few_pieces(upload.content)
    tables, rows = [], 0
    for table in schema.tables(upload, settings):
        tables.append(table)
        rows += len(table.cells)
        if rows > limits.READ_ROWS or rows * len(table.names) > limits.READ_CELLS:
            raise Refusal(
                413,
                f"{upload} is too large for the page, which takes {limits.READ_ROWS:,} rows and "
                f"{limits.READ_CELLS:,} cells. Split it.",
            )
    return joined(tables)


def _column_for(schema: Schema, column: Column, table: Table) -> str | None:
    if found := table.find(column.name):
        return found
    if schema.sole_text and len(table.names) == 1:
        return table.names[0]
    named = [
        name for name in table.names if schema.sole_image and looks_like_images(table.cells[name])
    ]
    return named[0] if len(named) == 1 else None


def _shown(cells: pd.Series) -> list[str]:
    if cells.dtype == object:
        cells = cells.map(lambda each: "(image)" if _is_image(each) else each)
    return list(as_text(cells))


def _is_image(cell: Any) -> bool:
    return is_in_memory(cell) and np.ndim(cell) != 1  # One of those is a vector.


def _row_numbers(table: Table) -> list[int]:
    """A text file counts lines, and a spreadsheet counts a cell of several lines once."""
    numbers = table.cells.index.to_numpy()
    if table.unit == "line":
        breaks = sum(
            as_text(table.cells[name]).str.count("\n").to_numpy(int) for name in table.names
        )
        further = np.minimum(np.asarray(breaks)[:-1], np.diff(numbers) - 1).clip(
            0
        )  # JSON has none.
        numbers = numbers - np.r_[0, further.cumsum()]
    return list(numbers.tolist())


def _values(
    schema: Schema, table: Table, reader: ColumnReader, faults: Mapping[int, str]
) -> list[dict[str, Any]]:
    """Each row's inputs, in a form that can be read in one way only."""
    sound = np.setdiff1d(np.arange(len(table.cells)), list(faults))
    read = reader.read(table.take(sound)) if len(sound) else None
    columns = {}
    for column in schema.inputs:
        values = np.array(_shown(table.cells[column.name]), object)
        words = table.value_labels.get(column.name, column.codes)
        is_coded = column.kind == "category" and column.codes is not None and bool(words)
        if column.kind == "image":
            values[:] = [_image_value(each, schema) for each in table.cells[column.name]]
        elif read is not None and (column.kind in ("number", "date", "vector") or is_coded):
            values[sound] = _plain(column, read)
        columns[column.name] = values.tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _plain(column: Column, read: pd.DataFrame) -> list[Any]:
    if column.kind == "vector":
        return [str(each) for each in read[column.parts].to_numpy().tolist()]
    values = [each if each == each else None for each in read[column.name].tolist()]
    if column.kind != "date":
        return values
    moments = (
        each if each is None else str(np.datetime64(round(each * 86_400), "s")) for each in values
    )
    return [each and each.replace("T", " ").removesuffix(" 00:00:00") for each in moments]


def _image_value(cell: Any, schema: Schema) -> str | None:
    """The name of a file, or an image that the table itself holds."""
    if isinstance(content := file_content(cell), bytes):
        return "data:," + base64.b64encode(content).decode()
    is_absent = key(content) in MISSING | set(map(key, schema.missing))
    return None if is_absent else cell_text(content)
