"""`POST /read`: an uploaded table as the page shows it, with each row's inputs ready to grade.

How a number or a date is written can only be told from the whole file. So it is read once here, and
the page can then send its rows in parts.
"""

import base64
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rung._core.errors import RungError, listing
from rung._settings import ReadSettings
from rung.data.downloads import GRADED_ON, page_columns
from rung.data.schema import Schema
from rung.grading.parts import Parts
from rung.reading.archives import mend_names
from rung.reading.cells import MISSING, cell_text, key
from rung.reading.columns import Column
from rung.reading.conventions import TWO_READINGS, ColumnReader
from rung.reading.encodings import WINDOWS_PAGES, encoding_of_file, text_blocks
from rung.reading.held_images import file_content
from rung.reading.packing import check_unpacked_size
from rung.reading.samples import looks_like_images
from rung.reading.sheets import sheet_names
from rung.reading.signatures import format_of
from rung.reading.table import Table, Upload, joined
from rung.serving import limits
from rung.serving.limits import Refusal
from rung.serving.page_table import days_of, grade_column, name_column, shown, style_of
from rung.serving.requests import without_flags

Question = dict[str, Any]
_ORDERS = [("day-first", "The day comes first"), ("month-first", "The month comes first")]
_MARKS = [(".", "The decimal mark is a point"), (",", "The decimal mark is a comma")]
_HEADERS = [("true", "It names the columns"), ("false", "It is the first case")]
_TEXTS = [
    ("file", "The whole file is one text"),
    ("table", "It has a text on each line, or is a table"),
]
_NO_COLUMN = " none"  # No column's name starts with a space.
_NOTHING: dict[str, Any] = {
    "header": [],
    "written": [],
    "identifier": None,
    "gradeColumns": [],
    "days": {},
    "separator": ",",
    "decimal": ".",
    "isDownload": False,
    "isText": False,
    "rows": [],
    "notes": [],
}


def sheet_of(
    parts: Parts, added: Sequence[str], upload: Upload, answers: Mapping[str, str]
) -> dict[str, Any]:
    """`added` has a download's columns of the model. `answers` are to an earlier reading."""
    try:
        if format_of(upload) == "zip":
            return _NOTHING | {"questions": [], "files": list(_files_in(upload))}
        return _read(parts, added, upload, answers)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        raise Refusal(422, f"{upload} cannot be unpacked. Unpack it yourself.") from None
    except RungError as error:
        raise Refusal(422, without_flags(error)) from None


def _files_in(archive: Upload) -> Iterator[dict[str, str]]:
    with zipfile.ZipFile(io.BytesIO(archive.content)) as opened:
        mend_names(opened.infolist())
        entries = [each for each in opened.infolist() if not each.is_dir()]
        check_unpacked_size(archive, sum(max(each.file_size, 4096) for each in entries))
        for entry in entries:
            if not entry.filename.lower().endswith(".zip"):  # It could hold itself.
                content = base64.b64encode(opened.read(entry)).decode()
                yield {"name": entry.filename, "content": content}


def _question(name: str, text: str, options: list[tuple[str, str]]) -> Question:
    return {"name": name, "text": text, "options": options}


def _read(
    parts: Parts, added: Sequence[str], upload: Upload, answers: Mapping[str, str]
) -> dict[str, Any]:
    schema = parts.schema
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
    text = _text_of(schema, upload)
    if text is not None:
        questions.append(_question("text", "To read it in another way, choose that.", _TEXTS))
    is_text = text is not None and answers.get("text") != "table"
    first_line = _question("header", "What is its first line?", _HEADERS)
    try:
        table = (
            _table_of_text(schema, upload, str(text))
            if is_text
            else _whole(schema, upload, settings)
        )
    except RungError as error:
        if "--no-header" not in str(error) or "header" in answers:
            raise
        return _NOTHING | {"notes": [without_flags(error)], "questions": [*questions, first_line]}
    questions += [first_line] if "header" in answers else []
    earlier = page_columns(table.names, added)
    photographs = [shown(table.cells[name]) for name in earlier if name.endswith(GRADED_ON)]
    table = table.with_cells(table.cells.drop(columns=earlier))
    inputs, used = {}, {table.find(each.name) for each in schema.inputs}
    for column in schema.inputs:
        answer = answers.get(f"column {column.name}")
        found = _column_for(schema, column, table)
        if not found:
            options = [(each, each) for each in table.names if each not in used]
            if schema.inputs[1:]:
                options.append((_NO_COLUMN, "None of them. Leave it empty"))
            questions.append(
                _question(
                    f"column {column.name}",
                    f"Which of its columns is \u201c{column.name}\u201d?",
                    options,
                )
            )
        if not found and answer == _NO_COLUMN:
            table = table.with_cells(table.cells.assign(**{column.name: ""}))
            found = column.name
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
    grades = [grade_column(table, target, bool(earlier)) for target in parts.targets]
    new = [column.name for column in grades if column.name not in table.cells]
    table = table.with_empty_columns(new)
    rows = zip(
        table.spreadsheet_rows().tolist(),
        range(len(table.cells)),
        zip(*(shown(table.cells[name]) for name in table.names), strict=True),
        _values(schema, own, reader, faults),
        [faults.get(place, "") for place in range(len(table.cells))],
        zip(*(column.levels for column in grades), strict=True),
        photographs[0] if photographs else [""] * len(table.cells),
        strict=True,
    )
    fields = ("number", "place", "cells", "values", "fault", "recorded", "gradedOn")
    # A column that was matched by hand gets the model's name, so that the model reads the download.
    renamed = {own: name for name, own in inputs.items() if f"column {name}" in answers}
    taken = {*inputs.values(), *(column.name for column in grades)}
    return {
        "header": table.names,
        "written": [renamed.get(name, name) for name in table.names],
        "identifier": name_column(schema, table, taken),
        "gradeColumns": [column.name for column in grades],
        "days": days_of(table, settings.dates),
        **style_of(table, settings.decimal),
        "isDownload": bool(earlier),
        "isText": is_text,
        "rows": [dict(zip(fields, row, strict=True)) for row in rows],
        "questions": questions,
        "notes": [without_flags(each) for each in table.notes],
    }


def _text_of(schema: Schema, upload: Upload) -> str | None:
    """The content of a text file that may be one essay, since its first line is no header."""
    if not (schema.sole_text and upload.name.lower().endswith(".txt")):
        return None
    file: Any = upload
    text = "".join(text_blocks(file, encoding_of_file(file, WINDOWS_PAGES))).replace("\r\n", "\n")
    cells = re.split("[\t,;|]", text[:10_000].partition("\n")[0].replace('"', ""))
    return None if key(schema.sole_text.name) in map(key, cells) else text.strip()


def _table_of_text(schema: Schema, upload: Upload, text: str) -> Table:
    name = schema.inputs[0].name
    cells = {"file name" if key(name) == "file" else "file": [upload.name], name: [text]}
    return Table(pd.DataFrame(cells, [1]), upload.name)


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


def _values(
    schema: Schema, table: Table, reader: ColumnReader, faults: Mapping[int, str]
) -> list[dict[str, Any]]:
    """Each row's inputs, in a form that can be read in one way only."""
    sound = np.setdiff1d(np.arange(len(table.cells)), list(faults))
    read = reader.read(table.take(sound)) if len(sound) else None
    columns = {}
    for column in schema.inputs:
        values = np.array(shown(table.cells[column.name]), object)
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
