"""A request's rows, each checked alone. No cell is ever taken as a path or a URL."""

import base64
import json
import re
from dataclasses import dataclass
from typing import Any

from rung._core.errors import RungError, listing
from rung.data.schema import Schema
from rung.reading.cells import MISSING, cell_text, key
from rung.reading.columns import Column
from rung.reading.pictures import is_picture, pixel_count
from rung.reading.table import Upload
from rung.serving import limits
from rung.serving.limits import Refusal
from rung.serving.uploads import UploadedImages

_TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".json", ".jsonl", ".arff", ".gz", ".xlsx", ".xls", ".ods"),
    *(".parquet", ".arrow", ".feather", ".sav", ".dta", ".sas7bdat", ".xpt", ".rds", ".rdata"),
)
_IN_WORDS = {
    "--decimal ','": "a decimal comma",
    r"--decimal '\.'": "a decimal point",
    "--dates day-first": "the day first",
    "--dates month-first": "the month first",
}
_FLAG = re.compile(r"(?<![\w'-])--[a-z]")
_FORM = 'Send JSON of the form {"rows": [{"COLUMN": VALUE}]}, or files as multipart/form-data.'


@dataclass
class Row:
    cells: dict[str, Any]
    name: tuple[str, str] | None = None  # The identifier's column and its value.
    error: str = ""


def rows_of_json(schema: Schema, body: bytes) -> list[Row]:
    limits.require_few_pieces(body)
    try:
        content = json.loads(body)
    except (ValueError, RecursionError):
        raise Refusal(400, f"The body is no JSON. {_FORM}") from None
    if not isinstance(content, dict) or not isinstance(content.get("rows"), list):
        raise Refusal(422, _FORM)
    limits.require_few(len(content["rows"]), limits.most_rows(schema))
    return [_checked(schema, each, None) for each in content["rows"]]


def rows_of_files(schema: Schema, files: list[Upload]) -> tuple[list[Row], list[str]]:
    """A table, with any images that it names; or images alone. Also the notes on reading it."""
    tables = [
        each
        for each in files
        if each.name.lower().endswith(_TABLE_SUFFIXES) and not is_picture(each.content)
    ]
    if not tables and files and schema.sole_image:
        limits.require_few(len(files), limits.most_rows(schema))
        name = schema.inputs[0].name
        rows = [_checked(schema, {name: each.content}, None) for each in files]
        return [
            Row(row.cells, (name, each.name), row.error)
            for row, each in zip(rows, files, strict=True)
        ], []
    if len(tables) != 1:
        raise Refusal(422, "Upload one table, with any images that its rows name.")
    limits.require_few_pieces(tables[0].content)
    records: list[dict[str, Any]] = []
    try:
        for table, names in schema.named_cells(tables[0]):
            limits.require_few(len(records) + len(table.cells), limits.most_rows(schema))
            columns = (table.cells[own].tolist() for own in names.values())
            records += [dict(zip(names, each, strict=True)) for each in zip(*columns, strict=True)]
    except RungError as error:
        raise Refusal(422, without_flags(error)) from None
    named = (
        cell_text(record[column.name])
        for column in schema.inputs
        if column.kind == "image"
        for record in records
    )
    images = UploadedImages([each for each in files if each is not tables[0]], named)
    notes = [*map(without_flags, table.notes), *images.warnings()]
    return [_checked(schema, each, images) for each in records], notes


def without_flags(error: RungError | str) -> str:
    """A client cannot pass the command line's flags."""
    text = re.sub(r" \([^()]*--[a-z][^()]*\)", "", str(error))
    for flag, words in _IN_WORDS.items():
        text = re.sub(rf"(with|under) {flag}", rf"\1 {words}", text)
    first, *others = re.split(r"(?<=[.;?]) ", text)
    kept = [first, *(each for each in others if not _FLAG.search(each))]
    return re.sub(r"; (?=[A-Z])", ". ", " ".join(kept)).rstrip(".;?") + "."


def _checked(schema: Schema, given: Any, images: UploadedImages | None) -> Row:
    if not isinstance(given, dict):
        return Row({}, error="A row must be an object of columns and their values.")
    names = [column.name for column in schema.inputs]
    if not all(name in given for name in names):
        by_key = {key(name): value for name, value in given.items()}
        given = {name: by_key[key(name)] for name in names if key(name) in by_key} | given
    row = Row({})
    identifier = given.get(schema.id_column)
    if isinstance(identifier, str | int | float):
        row.name = str(schema.id_column), cell_text(identifier).strip()
    elif images is not None and schema.sole_image:
        row.name = names[0], cell_text(given[names[0]])
    if absent := [repr(name) for name in names if name not in given]:
        row.error = f"This row lacks {listing(absent)}. Add every column; a value may be null."
        return row
    for column in schema.inputs:
        try:
            row.cells[column.name] = _cell(
                column, given[column.name], images, schema.has_several_inputs
            )
        except RungError as error:
            row.error = f"{column.name}: {error}"
            break
    return row


def _cell(column: Column, value: Any, images: UploadedImages | None, is_optional: bool) -> Any:
    if column.kind == "image":
        is_absent = value is None or (
            isinstance(value, str) and len(value) < 9 and key(value) in MISSING
        )
        return "" if is_absent and is_optional else _image(value, images)
    if isinstance(value, list) and column.kind == "vector":
        if all(each is None or isinstance(each, int | float) for each in value):
            return json.dumps(value).replace("null", "nan")
    elif isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can hold half of a character.
    elif value is None or isinstance(value, float | bool):
        return value
    elif isinstance(value, int):
        return value if abs(value) < 2**53 else str(value)
    raise RungError("give a single number, text or null.")


def _image(value: Any, images: UploadedImages | None) -> bytes:
    if images is not None:
        value = images.content(cell_text(value))
    elif isinstance(value, str):
        text = value.partition(",")[2] if value.startswith("data:") else value
        try:
            value = base64.b64decode("".join(text.split()), validate=True)
        except ValueError:
            value = None
    if not isinstance(value, bytes):
        raise RungError("give the image's file in base64. Paths and URLs are not read.")
    if (pixels := pixel_count(value)) is None:
        raise RungError("this is no JPEG, PNG, TIFF, BMP, WebP, GIF, HEIC or DICOM image.")
    if pixels > limits.PIXELS:
        raise RungError(f"this image has over {limits.PIXELS // 10**6} megapixels. Reduce it.")
    return value
